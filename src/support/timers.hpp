#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "support/basics.hpp"

namespace redislock {

/// Something that has one time at which to act. It must be cancelled before it is destroyed.
class Timer {
 public:
  virtual ~Timer() = default;

  virtual void expire() = 0;

 private:
  friend class Timers;
  static constexpr std::uint32_t unset = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t position_{unset};
};

/// A heap of timers, in which one can be moved or cancelled in logarithmic time.
class Timers {
 public:
  /// Replaces the timer's time. `never` cancels it.
  void set(Timer& timer, TimePoint due);
  void cancel(Timer& timer) noexcept;

  /// Sets the timer unless it is due by then already.
  void hasten(Timer& timer, TimePoint due);

  [[nodiscard]] TimePoint next() const noexcept { return heap_.empty() ? never : heap_.front().due; }

  /// Cancels the earliest timer, and lets it act.
  void expire_next();

 private:
  struct Entry {
    TimePoint due;
    Timer* timer;
  };

  void settle(std::size_t position, Entry entry) noexcept;
  void place(std::size_t position, Entry entry) noexcept;

  std::vector<Entry> heap_;
};

/// `time`, rounded down so that timers that are due at about the same time act, and are sent, together.
[[nodiscard]] inline TimePoint on_grid(TimePoint time, std::chrono::nanoseconds spacing) noexcept {
  return time - time.time_since_epoch() % spacing;
}

}  // namespace redislock
