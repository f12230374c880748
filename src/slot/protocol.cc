#include "slot/protocol.h"

#include <sys/socket.h>

#include <cstring>

#include "base/text.h"

namespace berth::slot {
namespace {

constexpr size_t kMaxBytes = 32 * 1024;
constexpr size_t kMaxDescriptors = 8;
constexpr char kSucceeded = '+';
constexpr char kFailed = '-';

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

}  // namespace

Result<std::string> Name::Checked() const {
  std::string name(bytes_.data(), strnlen(bytes_.data(), bytes_.size()));
  if (name.empty() || name.size() == bytes_.size() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return Fail(Code::kInvalidArgument, "invalid name");
  }
  return name;
}

Result<> Send(int socket, std::string_view bytes, std::span<const int> descriptors) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (descriptors.size() > kMaxDescriptors) return Fail(Code::kInternal, "too many descriptors");
  if (!descriptors.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return Check(TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)), "call berth-helper");
}

Result<Message> Receive(int socket) {
  std::array<char, kMaxBytes> bytes;
  iovec data{bytes.data(), bytes.size()};
  Control control;
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (size <= 0) return Fail(Code::kInternal, "berth-helper did not answer");
  Message received{.bytes = std::string(bytes.data(), size)};
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      received.descriptors.emplace_back(fd);
    }
  }
  if (message.msg_flags & MSG_CTRUNC) return Fail(Code::kInternal, "out of file descriptors");
  return received;
}

Result<> SendReply(int socket, const Result<Message>& reply) {
  if (!reply) return Send(socket, kFailed + reply.error().message, {});
  std::vector<int> descriptors;
  for (const UniqueFd& fd : reply->descriptors) descriptors.push_back(fd.get());
  return Send(socket, kSucceeded + reply->bytes, descriptors);
}

Result<Message> ReceiveReply(int socket) {
  Message reply = TRY(Receive(socket));
  const bool succeeded = reply.bytes.front() == kSucceeded;
  reply.bytes.erase(0, 1);
  if (!succeeded) return Fail(Code::kInternal, "{}", reply.bytes);
  return reply;
}

std::string ReadLog(int log) {
  std::string text(1000, '\0');
  std::ignore = pread(log, text.data(), text.size(), 0);
  std::erase(text, '\0');
  std::erase(text, '\r');
  return std::string(Trim(text));
}

}  // namespace berth::slot
