#pragma once

#include <optional>
#include <utility>

#include "support/backoff.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// Decides, while a server is out of reach, which requests fail at once and when to probe. It does no I/O.
///
/// A server that refuses quickly is cheap to probe, so a request may wait for a probe of its own, and never
/// fails on stale news. One that hangs is probed in the background, and nobody waits for that.
class Breaker {
 public:
  /// The reason to refuse a request; null if it should be queued, and a probe made if `next_probe` is due.
  [[nodiscard]] const Failure* admit(TimePoint now) {
    if (!failure_) return nullptr;
    if (hangs_ || now < quiet_until_) return &*failure_;
    demanded_ = true;
    next_probe_ = now;
    return nullptr;
  }

  /// Whether to try again before tripping. One connection can be cut as it opens, by a server that is well.
  [[nodiscard]] bool pardons(const Failure& failure, TimePoint started, TimePoint now) {
    return !failure_ && failure.code == Errc::unavailable && now - started < quick &&
           !std::exchange(pardoned_, true);
  }

  /// Takes the failure of an attempt that began at `started`.
  void trip(Failure failure, TimePoint started, TimePoint now) {
    const bool unreachable = failure.code == Errc::unavailable;
    failure_ = std::move(failure);
    hangs_ = unreachable && now - started >= quick;
    if (std::exchange(demanded_, false)) quiet_until_ = now + probe_spacing;
    next_probe_ = hangs_ ? now : unreachable ? now + backoff_.next() : never;
  }

  void reset() { *this = {}; }

  [[nodiscard]] TimePoint next_probe() const noexcept { return next_probe_; }

 private:
  static constexpr auto quick = 250ms;
  static constexpr auto probe_spacing = 10ms;

  std::optional<Failure> failure_;
  bool hangs_{false};
  bool demanded_{false};
  bool pardoned_{false};
  TimePoint quiet_until_;
  TimePoint next_probe_;
  Backoff backoff_;
};

}  // namespace redislock::net
