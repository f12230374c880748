// Both ends of the network rows: an HTTP/1.1 upstream, and a client that runs in the guest. They
// share the processors with the proxy between them, so they do as little as they can.
//
//   traffic serve ADDRESS PORT KEY PEM
//   traffic JOB ADDRESS PORT KEY CA HOST ECHO ARGUMENT...
//
// An empty PEM or CA means no TLS. The upstream refuses a request that lacks its KEY, and starts
// each body and event with it. The client sends its own KEY, and fails unless it gets ECHO back.
// It prints one sample a line; `Run` lists the jobs.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Arguments = std::vector<std::string>;

constexpr size_t kBlockBytes = 256 << 10;
constexpr size_t kSmallBytes = 1000;
constexpr size_t kStalls = 10;
constexpr auto kEventGap = 5ms;

void Require(bool condition, std::string_view complaint) {
  if (!condition) throw std::runtime_error(std::string(complaint));
}

void Report(const std::exception& error) {
  std::printf("%s\n", error.what());
  ERR_print_errors_fp(stdout);
  std::fflush(stdout);
}

double Now() { return std::chrono::duration<double>(Clock::now().time_since_epoch()).count(); }

void Print(double sample) { std::printf("%.9g\n", sample); }

// Random text, in which a masker keeps meeting the first byte of the secret. Zeros would spare it.
const std::string& Filler() {
  static const std::string filler = [] {
    std::string text(kBlockBytes, ' ');
    for (char& letter : text) letter = static_cast<char>(' ' + random() % 95);
    return text;
  }();
  return filler;
}

sockaddr_in Address(const std::string& address, const std::string& port) {
  return {AF_INET, htons(std::stoi(port)), {inet_addr(address.c_str())}, {}};
}

std::string Field(const std::string& head, const std::string& name) {
  const std::string prefix = "\r\n" + name + ": ";
  const char* found = strcasestr(head.c_str(), prefix.c_str());
  if (found == nullptr) return "";
  found += prefix.size();
  return {found, std::strcspn(found, "\r")};
}

class Stream {
 public:
  explicit Stream(int fd) : socket_(BIO_new_socket(fd, BIO_CLOSE), BIO_free) {
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    // One system call then carries many TLS records. OpenSSL's own read-ahead would move all that
    // is unread for each of them.
    BIO_set_buffer_size(batching_.get(), kBlockBytes);
    BIO_push(batching_.get(), socket_.get());
  }

  // The handshake is the caller's.
  SSL* StartTls(SSL_CTX* context) {
    tls_.reset(SSL_new(context));
    BIO_up_ref(batching_.get());
    SSL_set_bio(tls_.get(), batching_.get(), batching_.get());
    return tls_.get();
  }

  // Sends `start`, and then `filler_bytes` of filler.
  void Send(std::string_view start, size_t filler_bytes = 0) {
    Write(start);
    while (filler_bytes > 0) {
      const auto block = std::string_view(Filler()).substr(0, filler_bytes);
      Write(block);
      filler_bytes -= block.size();
    }
    Require(BIO_flush(batching_.get()) == 1, "cannot send");
  }

  // At most `limit` bytes, valid until the next read.
  std::string_view ReadSome(size_t limit) {
    if (unread_.empty()) {
      const int count = tls_ ? SSL_read(tls_.get(), buffer_.data(), kBlockBytes)
                             : BIO_read(socket_.get(), buffer_.data(), kBlockBytes);
      Require(count > 0, "the connection ended");
      unread_ = {buffer_.data(), static_cast<size_t>(count)};
    }
    const std::string_view some = unread_.substr(0, limit);
    unread_.remove_prefix(some.size());
    return some;
  }

  std::string Read(size_t bytes) {
    std::string text;
    while (text.size() < bytes) text += ReadSome(bytes - text.size());
    return text;
  }

  std::string ReadThrough(std::string_view end) {
    std::string text;
    while (!text.ends_with(end)) text += ReadSome(1);
    return text;
  }

  // Stalls equally often whatever the size, so that every buffer on the way gets to fill.
  void Discard(size_t bytes, std::chrono::milliseconds stall = {}) {
    for (size_t parts = kStalls; parts > 0; --parts) {
      std::this_thread::sleep_for(stall);
      const size_t later = bytes - bytes / parts;
      while (bytes > later) bytes -= ReadSome(bytes - later).size();
    }
  }

 private:
  void Write(std::string_view data) {
    while (!data.empty()) {
      const int size = static_cast<int>(data.size());
      const int count = tls_ ? SSL_write(tls_.get(), data.data(), size)
                             : BIO_write(batching_.get(), data.data(), size);
      Require(count > 0, "cannot send");
      data.remove_prefix(count);
    }
  }

  std::unique_ptr<BIO, int (*)(BIO*)> socket_;
  std::unique_ptr<BIO, int (*)(BIO*)> batching_{BIO_new(BIO_f_buffer()), BIO_free};
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, SSL_free};
  std::vector<char> buffer_ = std::vector<char>(kBlockBytes);
  std::string_view unread_;
};

void SendReply(Stream& stream, const std::string& start, size_t filler_bytes = 0) {
  const std::string length = std::to_string(start.size() + filler_bytes);
  stream.Send("HTTP/1.1 200 OK\r\nContent-Length: " + length + "\r\n\r\n" + start, filler_bytes);
}

void SendEvents(Stream& stream, const std::string& key, size_t count) {
  stream.Send(
      "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
  for (; count > 0; --count) {
    std::this_thread::sleep_for(kEventGap);
    const std::string event = "data: " + key + " " + std::to_string(Now()) + "\n\n";
    char size[32];
    std::snprintf(size, sizeof size, "%zx\r\n", event.size());
    stream.Send(size + event + "\r\n");
  }
  stream.Send("0\r\n\r\n");
}

void Answer(Stream& stream, const std::string& key) {
  const std::string head = stream.ReadThrough("\r\n\r\n");
  Require(Field(head, "X-Api-Key") == key, "a request lacks the key");
  const auto number = [&] { return std::stoull(head.substr(head.find('?') + 1)); };
  if (head.starts_with("GET /bytes?")) {
    SendReply(stream, key, number() - key.size());
  } else if (head.starts_with("POST /sink?")) {
    stream.Discard(std::stoull(Field(head, "Content-Length")), std::chrono::milliseconds(number()));
    SendReply(stream, key);
  } else if (head.starts_with("GET /events?")) {
    SendEvents(stream, key, number());
  } else {
    Require(head.starts_with("GET /clock "), "unknown request");
    SendReply(stream, key + std::to_string(Now()));
  }
}

void Serve(const Arguments& arguments) {
  const sockaddr_in address = Address(arguments.at(1), arguments.at(2));
  const std::string &key = arguments.at(3), &pem = arguments.at(4);
  SSL_CTX* context = pem.empty() ? nullptr : SSL_CTX_new(TLS_server_method());
  Require(!context || (SSL_CTX_use_certificate_chain_file(context, pem.c_str()) == 1 &&
                       SSL_CTX_use_PrivateKey_file(context, pem.c_str(), SSL_FILETYPE_PEM) == 1),
          "cannot load the certificate");
  const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  Require(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
              listen(listener, 128) == 0,
          "cannot listen");
  while (true) {
    const int fd = accept(listener, nullptr, nullptr);
    Require(fd >= 0, "cannot accept");
    std::thread([=] {
      try {
        Stream stream(fd);
        Require(!context || SSL_accept(stream.StartTls(context)) == 1, "the handshake failed");
        while (true) Answer(stream, key);
      } catch (const std::exception& error) {
        Report(error);
      }
    }).detach();
  }
}

struct Route {
  sockaddr_in address;
  std::string key, ca, host, echo;
};

class Client {
 public:
  explicit Client(Route route) : route_(std::move(route)), stream_(Dial(route_.address)) {
    if (!route_.ca.empty()) Handshake();
    Download(kSmallBytes);  // The clock then starts with a proxy's upstream connection open too.
  }

  void Download(size_t bytes, std::chrono::milliseconds stall = {}) {
    const size_t rest = Call("GET /bytes?" + std::to_string(bytes));
    Require(route_.echo.size() + rest == bytes, "the body has the wrong length");
    stream_.Discard(rest, stall);
  }

  void Upload(size_t bytes, std::chrono::milliseconds stall) {
    Require(Call("POST /sink?" + std::to_string(stall.count()), bytes) == 0, "a wrong reply");
  }

  // How far the upstream's clock is ahead, to within half of the shortest round trip.
  double ClockOffset() {
    std::pair best{1e9, 0.0};
    for (int trip = 0; trip < 200; ++trip) {
      const double sent = Now();
      const double theirs = std::stod(stream_.Read(Call("GET /clock")));
      const double received = Now();
      best = std::min(best, {received - sent, theirs - (sent + received) / 2});
    }
    return best.second;
  }

  void PrintEventDelays(size_t count, double clock_offset) {
    Ask("GET /events?" + std::to_string(count));
    const std::string start = "data: " + route_.echo + " ";
    std::string text;  // A proxy may cut the chunks anew.
    while (const size_t size = std::stoull(stream_.ReadThrough("\r\n"), nullptr, 16)) {
      text += stream_.Read(size);
      const double received = Now() + clock_offset;
      for (size_t end; (end = text.find("\n\n")) != text.npos; text.erase(0, end + 2), --count) {
        Require(text.starts_with(start), "a wrong event: " + text);
        Print(received - std::stod(text.substr(start.size())));
      }
      stream_.ReadThrough("\r\n");
    }
    Require(count == 0, "events are missing");
  }

 private:
  static int Dial(const sockaddr_in& address) {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    Require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "cannot connect");
    return fd;
  }

  void Handshake() {
    static SSL_CTX* const context = [&] {  // A process has one route with TLS.
      SSL_CTX* made = SSL_CTX_new(TLS_client_method());
      SSL_CTX_set_verify(made, SSL_VERIFY_PEER, nullptr);
      Require(SSL_CTX_load_verify_file(made, route_.ca.c_str()) == 1, "cannot load " + route_.ca);
      return made;
    }();
    SSL* tls = stream_.StartTls(context);
    SSL_set_tlsext_host_name(tls, route_.host.c_str());
    SSL_set1_host(tls, route_.host.c_str());
    Require(SSL_connect(tls) == 1, "the handshake failed");
  }

  // Returns the reply's head.
  std::string Ask(const std::string& line, size_t body_bytes = 0) {
    std::string head = line + " HTTP/1.1\r\nHost: " + route_.host + "\r\nX-Api-Key: " + route_.key;
    if (body_bytes > 0) head += "\r\nContent-Length: " + std::to_string(body_bytes);
    stream_.Send(head + "\r\n\r\n", body_bytes);
    head = stream_.ReadThrough("\r\n\r\n");
    Require(head.starts_with("HTTP/1.1 200 "), head);
    return head;
  }

  // Returns how much of the reply's body follows the echo.
  size_t Call(const std::string& line, size_t body_bytes = 0) {
    const std::string length = Field(Ask(line, body_bytes), "Content-Length");
    Require(!length.empty(), "the reply has no length");
    Require(stream_.Read(route_.echo.size()) == route_.echo, "the echo of the key is wrong");
    return std::stoull(length) - route_.echo.size();
  }

  Route route_;
  Stream stream_;
};

template <class Work>
double Time(Work work) {
  const double started = Now();
  work();
  return Now() - started;
}

double RequestsPerSecond(const Route& route, size_t connections, double seconds) {
  std::vector<Client> clients;
  while (clients.size() < connections) clients.emplace_back(route);
  std::atomic<int> requests = 0;
  const double elapsed = Time([&] {
    const double end = Now() + seconds;
    std::vector<std::jthread> threads;
    threads.reserve(clients.size());
    for (Client& client : clients) {
      threads.emplace_back([&requests, &client, end] {
        try {
          for (; Now() < end; ++requests) client.Download(kSmallBytes);
        } catch (const std::exception& error) {
          Report(error);
          _exit(1);
        }
      });
    }
  });
  return requests / elapsed;
}

void Run(const Arguments& arguments) {
  const std::string& job = arguments.at(0);
  if (job == "serve") return Serve(arguments);
  const Route route{Address(arguments.at(1), arguments.at(2)), arguments.at(3), arguments.at(4),
                    arguments.at(5), arguments.at(6)};
  const size_t amount = std::stoull(arguments.at(7));
  if (job == "rate") {  // CONNECTIONS SECONDS: small requests a second.
    return Print(RequestsPerSecond(route, amount, std::stod(arguments.at(8))));
  }
  Client client(route);
  if (job == "download" || job == "upload") {  // MEGABYTES STALL_MS: megabytes a second.
    const auto move = job == "download" ? &Client::Download : &Client::Upload;
    const std::chrono::milliseconds stall(std::stoi(arguments.at(8)));
    Print(amount / Time([&] { (client.*move)(amount * 1'000'000, stall); }));
  } else if (job == "requests") {  // COUNT: the seconds of each small request.
    for (size_t left = amount; left > 0; --left) Print(Time([&] { client.Download(kSmallBytes); }));
  } else {  // COUNT ADDRESS PORT KEY, of a plain upstream to set the clock by: each event's delay.
    Require(job == "events", "unknown job");
    const std::string& key = arguments.at(10);
    Client clock({Address(arguments.at(8), arguments.at(9)), key, "", route.host, key});
    client.PrintEventDelays(amount, clock.ClockOffset());
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    Report(error);
    return 1;
  }
}
