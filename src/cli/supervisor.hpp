#pragma once

#include <atomic>
#include <mutex>
#include <redislock/guard.hpp>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "keeper.hpp"

namespace redislock::cli {

/// The tool's side of running a command: it starts the keeper, gives it orders, and passes on signals.
class Supervisor {
 public:
  /// It forks, so it must be made before any thread is.
  Supervisor(std::vector<std::string> command, Duration grace);
  ~Supervisor();

  /// Fires at the first signal, which should end the wait for the lock.
  [[nodiscard]] std::stop_token interrupted() const noexcept { return interrupted_.get_token(); }
  [[nodiscard]] int last_signal() const noexcept { return last_signal_; }

  /// Runs the command for as long as `guard` is held. It can be called once.
  [[nodiscard]] Ending run(const LockGuard& guard);

 private:
  void start_keeper(const Job& job);
  void relay();
  void pass_on_signals();

  Duration grace_;
  /// False if the tool inherited children, which it could not tell from those of the command.
  bool adopts_orphans_;
  pid_t keeper_{0};
  Descriptor link_;
  Descriptor closing_;
  Descriptor signals_;
  std::mutex passing_on_;  ///< From reading a signal to sending its order.
  std::stop_source interrupted_;
  std::atomic<int> last_signal_{0};
  std::jthread relay_;
};

}  // namespace redislock::cli
