#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

namespace redislock::cli {

/// The same in every process of the machine.
using Clock = std::chrono::steady_clock;

/// Returns the result of a system call, or throws if it failed.
inline int checked(int result, const char* call) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), call};
  return result;
}

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) noexcept : number_{number} {}
  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int get() const noexcept { return number_; }

 private:
  int number_{-1};
};

/// Sleeps until one of the descriptors can be read, and returns whether one can.
/// It may give up before `deadline`.
template <class... Descriptors>
bool await_input(Clock::time_point deadline, const Descriptors&... descriptors) {
  using std::chrono::milliseconds;
  const auto timeout = std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours{1});
  std::array polled{pollfd{descriptors.get(), POLLIN, 0}...};
  return ::poll(polled.data(), polled.size(), static_cast<int>(ceil<milliseconds>(timeout).count())) > 0;
}

}  // namespace redislock::cli
