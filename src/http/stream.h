// A connected socket, with or without encryption.
#pragma once

#include <memory>
#include <span>

#include "base/async.h"

namespace berth::http {

// Works on a non-blocking socket, and says what it waits for.
class Cipher {
 public:
  enum class Status { kDone, kWantRead, kWantWrite, kFailed };
  struct Step {
    Status status = Status::kDone;
    size_t bytes = 0;  // For a read, none means the end.
  };

  virtual ~Cipher() = default;
  virtual Step Read(std::span<char> buffer) = 0;
  virtual Step Write(std::string_view data) = 0;
  virtual void Shutdown() = 0;
  // Whether the peer has neither closed nor sent anything.
  virtual bool Quiet() = 0;
};

// One task may read while another writes.
struct Stream {
  // Gives 0 at the end.
  Task<Result<size_t>> Read(std::span<char> buffer);
  // Adds what arrives next to `unread`. Fails at the end.
  Task<Result<>> ReadAhead();
  Task<Result<std::string>> ReadExactly(size_t size);
  Task<Result<>> Write(std::string_view data);
  // Waits for what a cipher wants. Fails if it has failed.
  Task<Result<>> Await(Cipher::Status status);

  // Tells the peer that nothing more will be written.
  void Shutdown();
  // Closes it so that the peer sees an error, and not an end.
  void Reset();
  // Whether every close does that, and so drops what the kernel has yet to deliver.
  void ResetOnClose(bool reset);
  // Sends each write at once, and notices in time if the peer vanishes.
  void Tune();

  Socket socket;
  std::unique_ptr<Cipher> cipher;
  std::string unread;               // Read gives this first.
  std::shared_ptr<void> companion;  // Whatever serves its other end, if that must go with it.
};

Failure Broken(const boost::system::error_code& error);

}  // namespace berth::http
