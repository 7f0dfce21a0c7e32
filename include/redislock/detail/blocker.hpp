#pragma once

// How a thread tells the library when to send its requests.

#include <atomic>
#include <cstdint>

namespace redislock::detail {

/// Parks one thread for one call. What the call sends between construction and `wait` is held back, so
/// that the thread can do the I/O itself if a connection is idle.
class Blocker {
 public:
  Blocker() noexcept;
  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;
  ~Blocker();

  void wait() noexcept;
  void wake() noexcept;
  /// Says that `wake` is likely to come in a moment, so that the thread is up by then.
  void alert() noexcept;

 private:
  std::atomic<std::uint32_t> state_{0};
  bool corked_{true};
};

/// Says that this thread is running one of a series of handlers, whose requests had best leave together.
class Series {
 public:
  enum class Stage : std::uint8_t { none, last_handler, more_to_come };

  explicit Series(Stage stage) noexcept;
  Series(const Series&) = delete;
  Series& operator=(const Series&) = delete;
  ~Series();

 private:
  Stage outer_;
};

}  // namespace redislock::detail
