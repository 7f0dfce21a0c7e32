// The longest script while a whole crowd on one name is admitted, has expired or has died in the queue.

#include <future>
#include <redislock/count_down_latch.hpp>
#include <redislock/read_write_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <redislock/semaphore.hpp>

#include "crowd.hpp"
#include "row.hpp"
#include "stage.hpp"
#include "support/eventually.hpp"

namespace redislock::bench {
namespace {

constexpr std::string_view name = "bench:burst";
constexpr auto longest_burst = 60s;

/// Holders that stop renewing, as if their processes had died.
LockOptions doomed() { return {.lease = 1s, .watchdog = false}; }

class Burst {
 public:
  explicit Burst(int count) : count_{count} {}

  [[nodiscard]] const Client& client() const { return client_; }

  /// Queues the crowd for `lock`, and then releases `obstacle`.
  std::vector<Line> admit(const Lockable& lock, LockGuard obstacle) {
    std::vector<LockGuard> guards(count_);
    for (LockGuard& place : guards) {
      lock.async_acquire(forever, [this, &place](std::error_code error, LockGuard guard) {
        place = std::move(guard);
        pass(error);
      });
    }
    std::vector<Line> lines = open([&] { obstacle.release(); });
    if (disperse(guards) != 0) fail("some of the crowd lost their holds");
    return lines;
  }

  std::vector<Line> admit(const CountDownLatch& latch) {
    latch.arm(1);
    for (int index = 0; index < count_; ++index) {
      latch.async_wait(forever, [this](std::error_code error) { pass(error); });
    }
    return open([&] { latch.count_down(); });
  }

  /// Lets the crowd take `lock` and expire. `succeed` must be granted only once they are all gone.
  std::vector<Line> outlast(const Lockable& lock, const std::function<bool()>& succeed) const {
    const std::vector<LockGuard> guards = gather(count_, [&](int) { return lock; });
    std::this_thread::sleep_for(std::chrono::nanoseconds{doomed().lease} + 50ms);
    return measure("Holders expired", [&] {
      if (!succeed()) fail("expired holders kept a waiter out");
    });
  }

  /// Queues the crowd from a client that then falls silent, and a live waiter behind it.
  std::vector<Line> bury() const {
    const RedisLock lock{client_, name, {.fair = true}};
    LockGuard obstacle{lock};
    std::optional<DelayLine> link{std::in_place, stage_.port(), 1us};
    const RedisLock silenced{
        Client{"redis://127.0.0.1:" + std::to_string(link->port())}, name, {.fair = true}};
    for (int index = 0; index < count_; ++index)
      silenced.async_acquire(forever, [](std::error_code, LockGuard) {});
    await_queue();
    link.reset();
    auto behind = std::async(std::launch::async, [&] { return lock.try_acquire(longest_burst).has_value(); });
    std::this_thread::sleep_for(2500ms);  // a waiter's lease is 2 s
    return measure("Dead waiters", [&] {
      obstacle.release();
      if (!behind.get()) fail("dead waiters kept a live one out");
    });
  }

 private:
  void await_queue() const {
    if (!testing::eventually([&] { return std::ssize(client_.inspect(name).waiters) == count_; },
                             longest_burst)) {
      fail("the crowd is not queued in Redis");
    }
  }

  void pass(std::error_code error) {
    if (error) fail("a waiter of the crowd failed: " + error.message());
    passed_.count_down();
  }

  std::vector<Line> open(const std::function<void()>& let_in) const {
    await_queue();
    return measure("Waiters admitted", [&] {
      let_in();
      if (!testing::eventually([&] { return passed_.try_wait(); }, longest_burst))
        fail("a waiter was left out");
    });
  }

  std::vector<Line> measure(const std::string& figure, const std::function<void()>& event) const {
    static_cast<void>(stage_.longest_script());  // forgets those of the preparation
    const Clock::time_point start = Clock::now();
    event();
    const auto elapsed = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start);
    return {fact(figure, count_), fact("Milliseconds in all", static_cast<double>(elapsed.count())),
            bounded("Longest script, us", stage_.longest_script().count(), script_budget.count())};
  }

  const int count_;
  std::latch passed_{count_};
  const Stage stage_{Site{}};
  const Client client_{stage_.urls().front()};
};

std::vector<Line> admit_readers(Burst& burst, int /*count*/) {
  const ReadWriteLock lock{burst.client(), name};
  return burst.admit(lock.read(), LockGuard{lock.write()});
}

std::vector<Line> admit_permits(Burst& burst, int count) {
  const Semaphore pool{burst.client(), name, count};
  return burst.admit(pool, LockGuard{pool.permits(count)});
}

std::vector<Line> admit_latch(Burst& burst, int /*count*/) {
  return burst.admit(CountDownLatch{burst.client(), name});
}

// In these two, one holder lives on. Otherwise the key would expire as a whole, and leave scripts nothing to
// do.

std::vector<Line> expire_readers(Burst& burst, int /*count*/) {
  const ReadWriteLock lock{burst.client(), name};
  const LockGuard survivor{lock.read()};
  return burst.outlast(ReadWriteLock{burst.client(), name, doomed()}.read(),
                       [&] { return lock.try_upgrade(survivor, longest_burst).has_value(); });
}

std::vector<Line> expire_permits(Burst& burst, int count) {
  const Semaphore pool{burst.client(), name, count + 1};
  const LockGuard survivor{pool};
  return burst.outlast(Semaphore{burst.client(), name, count + 1, doomed()},
                       [&] { return pool.permits(count).try_acquire(longest_burst).has_value(); });
}

std::vector<Line> bury_waiters(Burst& burst, int /*count*/) { return burst.bury(); }

template <auto scene>
std::vector<Line> with_a_tenth(int crowd, std::chrono::duration<double> /*watch*/) {
  const int count = std::max(1, crowd / 10);
  Burst burst{count};
  return scene(burst, count);
}

}  // namespace

std::vector<ScaleRow> burst_rows() {
  return {{"burst/admit-readers", with_a_tenth<admit_readers>, {}},
          {"burst/admit-permits", with_a_tenth<admit_permits>, {}},
          {"burst/admit-latch", with_a_tenth<admit_latch>, {}},
          {"burst/expire-readers", with_a_tenth<expire_readers>, {}},
          {"burst/expire-permits", with_a_tenth<expire_permits>, {}},
          {"burst/dead-waiters", with_a_tenth<bury_waiters>, {}}};
}

}  // namespace redislock::bench
