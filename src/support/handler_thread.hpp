#pragma once

#include <condition_variable>
#include <mutex>
#include <redislock/detail/dispatcher.hpp>
#include <thread>
#include <vector>

#include "support/basics.hpp"
#include "support/fork.hpp"

namespace redislock {

/// Whether the caller is a handler of any client. Whichever client it waits through, what it waits for may be
/// held by a grant that is queued behind it.
[[nodiscard]] bool on_handler_thread() noexcept;

/// The thread on which a client runs its users' handlers.
class HandlerThread final : public detail::Dispatcher {
 public:
  HandlerThread();
  ~HandlerThread() { stop(); }

  void post(Function<void()> handler) override;

  /// Waits for the handlers that have been posted.
  void catch_up();

  /// Runs the handlers that are left. Later ones go to `detail::detached_dispatcher`.
  void stop();

 private:
  enum class State { running, sleeping, stopped };

  void run(const std::stop_token& stop);

  ForkDetector fork_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Function<void()>> queue_;
  State state_{State::running};
  std::jthread thread_;
};

}  // namespace redislock
