#pragma once

#include <redislock/detail/core.hpp>
#include <stop_token>

#include "support/basics.hpp"

namespace redislock::lease {

/// The clock and the threads that the lease logic runs on. No call blocks, or calls back.
class Host {
 public:
  [[nodiscard]] virtual TimePoint now() const noexcept = 0;

  /// Asks for a call of `Engine::tick` at `time`, which is before any that is still to come.
  virtual void wake_at(TimePoint time) = 0;

  /// Fires `lost`, where its callbacks can take as long as they like.
  virtual void announce_loss(std::stop_source lost) = 0;

  /// Whether this is a child process, in which the engine must not be touched.
  [[nodiscard]] virtual bool forked() const noexcept = 0;

  /// Whether the caller is a handler, and so holds up all others.
  [[nodiscard]] virtual bool in_handler() const noexcept = 0;

  [[nodiscard]] virtual detail::KeepAlive keep_alive() = 0;
  [[nodiscard]] virtual detail::Dispatcher& dispatcher() = 0;

 protected:
  ~Host() = default;
};

}  // namespace redislock::lease
