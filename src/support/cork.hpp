#pragma once

#include <memory>
#include <redislock/detail/blocker.hpp>

#include "support/basics.hpp"

namespace redislock {

using detail::Series;

/// Something that collects output, to be written when the cork comes out.
class Outlet : public std::enable_shared_from_this<Outlet> {
 public:
  virtual ~Outlet() = default;

  /// Writes without blocking.
  virtual void flush() = 0;

  /// As `flush`, on a thread that has nothing to do but wait for the reply, and so may read it too.
  virtual void serve() { flush(); }

  /// The series that it was noted for has no more to come. Called under a `Cork`.
  virtual void expect_no_more() {}
};

/// Holds back this thread's writes and callbacks until its outermost cork goes. So requests that are made
/// together leave in one write, and code that holds a mutex can start work that must run without it.
/// A corked thread must not block.
class Cork {
 public:
  Cork() noexcept;
  Cork(const Cork&) = delete;
  Cork& operator=(const Cork&) = delete;
  ~Cork();

  [[nodiscard]] static bool active() noexcept;

  // These two need an active cork.
  static void note(Outlet& outlet);
  static void defer(Function<void()> callback);

  /// If this thread is about to sleep in a blocking call, has it run `errand` first, which may `doze`.
  static void before_sleep(Function<void()> errand);
  /// Sleeps until `descriptor` is readable, the blocking call ends or `limit` passes. `bell` is a blocking
  /// eventfd that no other thread is dozing on.
  static void doze(int descriptor, int bell, std::chrono::milliseconds limit) noexcept;

  /// `Stage::none` outside a series, and while its handler makes a blocking call.
  [[nodiscard]] static Series::Stage series_stage() noexcept;
  /// Has `outlet` told when this thread reaches the last handler of its series. As the thread may block, or
  /// never get there, the outlet needs a timer of its own.
  static void note_for_series(Outlet& outlet);
};

}  // namespace redislock
