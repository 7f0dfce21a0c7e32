#pragma once

#include <optional>
#include <set>
#include <string>
#include <thread>

#include "chaos/history.hpp"
#include "support/child.hpp"

namespace redislock::chaos {

/// A process whose threads take every kind of lock, over and over, and increment counters in `store`. Others
/// count latches down and run jobs.
class Worker {
 public:
  /// `urls` has the deployment, and then the servers of the RedLock.
  Worker(std::string name, unsigned seed, testing::Arguments urls, Store& store);
  ~Worker();

  [[nodiscard]] std::set<std::string> actors() const;

  /// Kills the process with whatever it holds. Throws if it had already ended.
  void stop();
  /// The same, and starts another.
  void replace();
  void pause() { child_->pause(); }
  void resume() { child_->resume(); }

 private:
  void serve(const std::stop_token& stop);

  std::string name_;
  unsigned seed_;
  testing::Arguments urls_;
  Store& store_;
  std::optional<testing::Child> child_;
  std::jthread server_;
};

}  // namespace redislock::chaos
