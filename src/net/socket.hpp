#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <stop_token>
#include <string_view>
#include <utility>

#include "support/basics.hpp"

namespace redislock::net {

/// Whether a read may sleep in the kernel when nothing has arrived.
enum class Patience {
  none,
  brief,  ///< For `brief_patience` at most. A reply then costs one system call, where `poll` makes it two.
};
inline constexpr std::chrono::milliseconds brief_patience{10};

/// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number) noexcept : number_{number} {}
  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  ~Descriptor();

  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] int get() const noexcept { return number_; }

 private:
  int number_;
};

/// An IPv4, IPv6 or unix address, as the kernel takes it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size{0};
};

/// The failure of a wait that `stop` or its deadline has ended.
[[nodiscard]] Failure wait_ended(const std::stop_token& stop, std::string_view timeout_message);

/// A connected stream that never raises SIGPIPE and is not inherited across exec. Failures are
/// `Errc::unavailable`, or `Errc::cancelled` for a stop token.
class Socket {
 public:
  enum class Await { input, room, input_or_room };

  [[nodiscard]] static Result<Socket> connect(const SocketAddress& address, TimePoint deadline,
                                              const std::stop_token& stop);

  Socket(Socket&&) noexcept = default;
  ~Socket();

  /// Never blocks. Returns how many bytes were taken.
  [[nodiscard]] Result<std::size_t> write(std::string_view bytes) const;
  /// Returns 0 if nothing has arrived. The end of the stream is a failure.
  [[nodiscard]] Result<std::size_t> read(std::span<char> buffer, Patience patience) const;
  /// Whether `read` would not block.
  [[nodiscard]] bool readable() const noexcept;
  [[nodiscard]] Result<Done> await(Await what, TimePoint deadline, const std::stop_token& stop) const;

  [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

 private:
  explicit Socket(Descriptor descriptor) noexcept;

  Descriptor descriptor_;
  pid_t opened_by_;
};

}  // namespace redislock::net
