// Loopback and unix sockets for the test rig. None raises SIGPIPE or is inherited across exec.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace redislock::testing::detail {

using Clock = std::chrono::steady_clock;

/// Owns a descriptor. False if it is closed or could not be opened.
class Socket {
 public:
  enum class Read { data, closed, timed_out };

  Socket() = default;
  explicit Socket(int fd) : fd_{fd} {}
  Socket(Socket&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Socket& operator=(Socket other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Socket();

  static Socket connect(const std::string& path);
  static Socket connect(std::uint16_t port);
  static Socket listen(std::uint16_t port);
  static std::pair<Socket, Socket> pair();

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }

  Socket accept() const;
  /// Blocks until all is written; false if the peer has gone.
  bool write(std::string_view bytes) const;
  /// Appends what has arrived, or the first that arrives before the deadline.
  Read read(std::string& buffer, Clock::time_point deadline = Clock::time_point::max()) const;

 private:
  int fd_ = -1;
};

/// A free TCP port that no other `Port`, in any process, gets while this one lives, even if nothing listens
/// on it. The port 10000 above it, where Redis puts its cluster bus, comes with it.
class Port {
 public:
  Port();

  std::uint16_t number() const { return number_; }

 private:
  Socket reservation_;
  std::uint16_t number_ = 0;
};

}  // namespace redislock::testing::detail
