// The scenery that the examples share: a Redis, worker processes and a verdict. A program of your own needs
// none of it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <new>
#include <string>
#include <string_view>

namespace staging {

/// For `main`: calls `example` with $REDISLOCK_URL, or else with the URL of a throwaway server, and returns
/// the exit code. If it throws, the message is printed and the code is 1.
int run(const std::function<void(const std::string& url)>& example);

/// Fails the example unless `condition` holds.
void expect(bool condition, std::string_view expectation);

/// `name` with a tag of this run, so that on a shared server it meets no real data and no earlier run.
std::string unique(std::string_view name);

/// A forked process. It makes a `redislock::Client` of its own, and is killed if it outlasts this object.
class Worker {
 public:
  explicit Worker(const std::function<void()>& work);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { kill(); }

  /// In a worker: stops all its threads (SIGSTOP), as a long pause of its machine would.
  static void freeze();

  /// Waits until the worker has called `freeze`.
  void await_frozen();
  void resume() const;
  /// SIGKILL.
  void kill() noexcept;
  /// Waits for the end, and fails the example if `work` threw.
  void join();

 private:
  int next_status();

  pid_t pid_;  // 0 once it has ended
};

/// Runs `work` in `count` workers at once, and joins them.
void in_processes(int count, const std::function<void()>& work);

/// Runs `work` in `count` threads at once, and joins them. If one throws, so does this.
void in_threads(int count, const std::function<void()>& work);

/// Asks `condition` until it is true, and fails the example if that takes 30 seconds.
void await(const std::function<bool()>& condition);

/// Adds one to `arrived`, and waits until `count` callers have.
void meet(std::atomic<int>& arrived, int count);

void* shared_memory(std::size_t size);

/// A new `T` that this process shares with the workers that it starts later. It stands in for a database.
template <class T>
T& shared() {
  return *new (shared_memory(sizeof(T))) T{};
}

}  // namespace staging
