#include <gmock/gmock.h>

#include <atomic>
#include <coroutine>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <redislock/coro.hpp>
#include <redislock/redislock.hpp>
#include <stdexcept>
#include <thread>

#include "support/suite.hpp"

namespace redislock::testing {
namespace {

/// A coroutine that starts at once, and is destroyed with this object if it has not ended.
class Task {
 public:
  struct promise_type {
    struct Finish : std::suspend_always {
      [[gnu::noinline]] void await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        std::promise<void> ended = std::move(self.promise().ended);
        ended.set_value();
      }
    };

    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    Finish final_suspend() const noexcept { return {}; }
    void return_void() const noexcept {}
    void unhandled_exception() noexcept { failure = std::current_exception(); }

    std::promise<void> ended;
    std::exception_ptr failure;
  };

  Task(Task&& other) noexcept : self_{std::exchange(other.self_, nullptr)}, ended_{std::move(other.ended_)} {}
  ~Task() { destroy(); }

  /// The failure stays in the frame, as ThreadSanitizer cannot see how threads share an exception.
  void join() {
    ended_.get();
    if (self_.promise().failure) std::rethrow_exception(self_.promise().failure);
  }
  [[nodiscard]] bool ended() const { return ended_.wait_for(0s) == std::future_status::ready; }
  void destroy() {
    if (self_) std::exchange(self_, nullptr).destroy();
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> self)
      : self_{self}, ended_{self.promise().ended.get_future()} {}

  std::coroutine_handle<promise_type> self_;
  std::future<void> ended_;
};

/// An event loop that runs only when the test says so.
class Loop {
 public:
  Scheduler scheduler() const {
    return [queue = queue_](std::function<void()> resume) {
      const std::scoped_lock guard{queue->mutex};
      queue->ready.push_back(std::move(resume));
    };
  }

  [[nodiscard]] bool has_work() const {
    const std::scoped_lock guard{queue_->mutex};
    return !queue_->ready.empty();
  }

  void poll() {
    std::deque<std::function<void()>> ready;
    {
      const std::scoped_lock guard{queue_->mutex};
      ready.swap(queue_->ready);
    }
    for (const auto& resume : ready) resume();
  }

  [[nodiscard]] bool run_until(const std::function<bool()>& condition) {
    return eventually([&] {
      poll();
      return condition();
    });
  }

 private:
  struct Queue {
    std::mutex mutex;
    std::deque<std::function<void()>> ready;
  };
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

/// Awaits `call` and stores its result.
template <class Call, class Value>
Task store(Call call, Value& value) {
  value = co_await call;
}

template <class Value, class Call>
Value await(Call call) {
  Value value{};
  store(std::move(call), value).join();
  return value;
}

using MaybeGuard = std::optional<LockGuard>;

class Coroutine : public ProxiedServer {
 protected:
  [[nodiscard]] bool becomes_free(const std::string& name) {
    return loop.run_until([&] { return !exists(server, name); }) && has_waiters(rival, name, 0);
  }

  Loop loop;
  RedisLock lock{client, "name"};
  RedisLock rivals{rival, "name"};
};

TEST_F(Coroutine, AcquiresFencesExtendsAndReleases) {
  const auto script = [&]() -> Task {
    auto guard = co_await co_acquire(lock, 1s);
    const std::uint64_t token = co_await co_fencing_token(guard.value());
    EXPECT_GT(token, 0U);
    EXPECT_EQ(token, guard->fencing_token());
    co_await co_extend(*guard, 1h);
    EXPECT_GT(time_to_live(server, "name"), 50min);
    const Release release = co_await co_release(*guard);
    EXPECT_EQ(release, Release::released);
    EXPECT_FALSE(exists(server, "name"));
  };
  script().join();
}

TEST_F(Coroutine, BusyIsEmptyAndFailuresThrowOrAreReported) {
  const LockGuard holder{rivals};
  std::error_code error = Errc::lost;
  EXPECT_FALSE(await<MaybeGuard>(co_acquire(lock, 0s)));
  EXPECT_FALSE(await<MaybeGuard>(co_acquire(lock, 20ms).report_to(error)));
  EXPECT_FALSE(error);

  server.command({"RPUSH", "groceries", "milk"});
  const RedisLock list{client, "groceries"};
  EXPECT_FAILS(await<MaybeGuard>(co_acquire(list, 0s)), Errc::wrong_type, "groceries");
  EXPECT_FALSE(await<MaybeGuard>(co_acquire(list, 0s).report_to(error)));
  EXPECT_EQ(error, Errc::wrong_type);
}

TEST_F(Coroutine, CallsOnAGuardThatHoldsNothingSayLost) {
  LockGuard guard{lock};
  server.command({"DEL", "name"});
  EXPECT_FAILS(await<std::uint64_t>(co_fencing_token(guard)), Errc::lost, "name");
  EXPECT_EQ(await<Release>(co_release(guard)), Release::lost);
  EXPECT_FAILS(await<std::uint64_t>(co_fencing_token(guard)), Errc::lost);

  const auto extend = [&]() -> Task { co_await co_extend(guard, 1h); };
  EXPECT_FAILS(extend().join(), Errc::lost);
}

TEST_F(Coroutine, NothingStartsBeforeTheAwaitOrTwice) {
  const auto twice = [&]() -> Task {
    auto call = co_acquire(RedisLock{client, "name"}, 0s);
    EXPECT_TRUE(rivals.try_acquire());
    EXPECT_EQ(proxy.count(is_command("SET")), 0U);
    const auto guard = co_await call;
    EXPECT_TRUE(guard);
    co_await call;
  };
  EXPECT_FAILS(twice().join(), Errc::invalid_argument, "once");
}

TEST_F(Coroutine, ReentersByOwnerAndNeverByThread) {
  const RedisLock reentrant{client, "name", {.reentrant = true}};
  const Lockable mine = reentrant.owned_by(Owner::unique());
  const auto outer = await<MaybeGuard>(co_acquire(mine, 0s));
  ASSERT_TRUE(outer);
  EXPECT_TRUE(await<MaybeGuard>(co_acquire(mine, 0s)));
  EXPECT_FALSE(await<MaybeGuard>(co_acquire(reentrant, 0s)));
}

TEST_F(Coroutine, StopTokenAndCloseEndTheWait) {
  const LockGuard holder{rivals};
  std::stop_source stop;
  MaybeGuard guard;
  Task stopped = store(co_acquire(lock, forever, stop.get_token()), guard);
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  stop.request_stop();
  EXPECT_FAILS(stopped.join(), Errc::cancelled);
  EXPECT_TRUE(has_waiters(rival, "name", 0));
  EXPECT_FAILS(await<MaybeGuard>(co_acquire(lock, forever, stop.get_token())), Errc::cancelled);

  Task closed = store(co_acquire(lock, forever), guard);
  client.close();
  EXPECT_FAILS(closed.join(), Errc::closed);
}

TEST_F(Coroutine, WaitsForALatch) {
  const CountDownLatch latch{client, "shards"};
  EXPECT_FAILS(await<bool>(co_wait(latch, 0s)), Errc::no_latch, "shards");
  latch.arm(1);
  EXPECT_FALSE(await<bool>(co_wait(latch, 0s)));

  bool open = false;
  Task waiter = store(co_wait(latch), open);
  ASSERT_TRUE(has_waiters(rival, "shards", 1));
  CountDownLatch{rival, "shards"}.count_down();
  waiter.join();
  EXPECT_TRUE(open);
}

TEST_F(Coroutine, ResumesWhereItIsToldTo) {
  MaybeGuard guard;
  Task task = store(co_acquire(lock, 1s).resume_on(loop.scheduler()), guard);
  ASSERT_TRUE(eventually([&] { return loop.has_work(); }));
  EXPECT_FALSE(task.ended());
  loop.poll();
  EXPECT_TRUE(task.ended());
  EXPECT_TRUE(guard);
}

TEST_F(Coroutine, AHoldThatEndsInAStalledLoopIsAFailureAndStartsNoWork) {
  const LockOptions brief{.max_hold = 200ms};
  MaybeGuard guard;
  Once outcome{};
  Task taker =
      store(co_acquire(RedisLock{client, "name", brief}, forever).resume_on(loop.scheduler()), guard);
  const auto work = [] { ADD_FAILURE(); };
  Task runner =
      store(co_run_once(client, "job", 1h, work, forever, brief).resume_on(loop.scheduler()), outcome);
  ASSERT_TRUE(eventually([&] { return client.metrics().total().lost == 2; }));
  ASSERT_TRUE(loop.run_until([&] { return taker.ended() && runner.ended(); }));
  EXPECT_FAILS(taker.join(), Errc::lost);
  EXPECT_FAILS(runner.join(), Errc::lost);
  EXPECT_TRUE(eventually([&] { return keys(server).empty(); }));
}

TEST_F(Coroutine, DestroyedWhileQueuedLeavesTheQueue) {
  LockGuard holder{rivals};
  MaybeGuard guard;
  Task task = store(co_acquire(lock, forever), guard);
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  task.destroy();
  EXPECT_TRUE(has_waiters(rival, "name", 0));
  holder.release();
  EXPECT_TRUE(becomes_free("name"));
  EXPECT_FALSE(guard);
}

TEST_F(Coroutine, DestroyedInALaterCallItCancelsOnlyThatOne) {
  const LockGuard holder{rivals};
  const RedisLock earlier{client, "earlier"};
  MaybeGuard kept;
  const auto both = [&]() -> Task {
    kept = co_await co_acquire(earlier, forever);
    co_await co_acquire(lock, forever);
  };
  Task task = both();
  ASSERT_TRUE(has_waiters(client, "name", 1));
  task.destroy();
  EXPECT_TRUE(has_waiters(client, "name", 0));
  EXPECT_TRUE(kept && kept->held());
}

TEST_F(Coroutine, DestroyedWithTheGrantOnTheWireReleasesIt) {
  const Trap trap = proxy.once(Fault::hold_reply, is_command("SET"));
  MaybeGuard guard;
  Task task = store(co_acquire(lock, forever), guard);
  ASSERT_TRUE(trap.wait());
  ASSERT_TRUE(eventually([&] { return exists(server, "name"); }));
  task.destroy();
  proxy.pass();
  EXPECT_TRUE(becomes_free("name"));
  EXPECT_FALSE(guard);
}

TEST_F(Coroutine, DestroyedWithTheGrantInItsLoopReleasesIt) {
  MaybeGuard guard;
  Task task = store(co_acquire(lock, forever).resume_on(loop.scheduler()), guard);
  ASSERT_TRUE(eventually([&] { return loop.has_work(); }));
  ASSERT_TRUE(exists(server, "name"));
  task.destroy();
  EXPECT_TRUE(eventually([&] { return !exists(server, "name"); }));  // though the loop does not run
  loop.poll();
  EXPECT_FALSE(guard);
}

TEST_F(Coroutine, OnceDestroyedItNeverCallsItsScheduler) {
  const LockGuard holder{rivals};
  MaybeGuard guard;
  Task task = store(co_acquire(lock, forever).resume_on(loop.scheduler()), guard);
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  task.destroy();
  ASSERT_TRUE(has_waiters(rival, "name", 0));
  EXPECT_TRUE(await<MaybeGuard>(co_acquire(RedisLock{client, "later"}, default_timeout)));
  EXPECT_FALSE(loop.has_work());
}

TEST_F(Coroutine, DestructionSweptAcrossTheGrantLeavesNothing) {
  for (int round = 0; round < 200; ++round) {
    LockGuard holder{rivals};
    MaybeGuard guard;
    Task task = store(co_acquire(lock, forever).resume_on(loop.scheduler()), guard);
    ASSERT_TRUE(has_waiters(rival, "name", 1));
    holder.async_release();
    std::this_thread::sleep_for(round * 5us);
    task.destroy();
    ASSERT_TRUE(becomes_free("name")) << round;
    ASSERT_FALSE(guard) << round;
  }
}

TEST_F(Coroutine, DestructionOnTheHandlerThreadSweptAcrossTheGrantLeavesNothing) {
  const RedisLock other{client, "other"};
  for (int round = 0; round < 100; ++round) {
    LockGuard holder{rivals};
    const auto hold = [&]() -> Task {
      const auto guard = co_await co_acquire(lock, forever);
      co_await std::suspend_always{};
    };
    Task task = hold();
    const auto destroy = [&]() -> Task {
      co_await co_acquire(other, forever);
      task.destroy();
    };
    ASSERT_TRUE(has_waiters(rival, "name", 1));
    holder.async_release();
    std::this_thread::sleep_for(round * 3us);
    destroy().join();
    ASSERT_TRUE(becomes_free("name")) << round;
  }
}

TEST_F(Coroutine, ThousandCoroutinesExcludeEachOther) {
  std::atomic<int> inside{0};
  std::atomic<int> total{0};
  const auto add = [&](Lockable side) -> Task {
    auto guard = co_await co_acquire(side, forever);
    EXPECT_EQ(++inside, 1);
    co_await co_fencing_token(guard.value());
    ++total;
    --inside;
    co_await co_release(*guard);
  };
  std::deque<Task> tasks;
  for (int index = 0; index < 1000; ++index) tasks.push_back(add(index % 2 == 0 ? lock : rivals));
  for (Task& task : tasks) task.join();
  EXPECT_EQ(total, 1000);
}

TEST_F(Coroutine, RunOnceRetriesFailedWorkThenSaysDuplicate) {
  int runs = 0;
  const auto work = [&] {
    if (++runs == 1) throw Error{Errc::timeout, "of the work"};
  };
  const auto script = [&]() -> Task {
    const Once first = co_await co_run_once(client, "job", 1h, work);
    const Once second = co_await co_run_once(rival, "job", 1h, work);
    EXPECT_EQ(first, Once::ran);
    EXPECT_EQ(second, Once::duplicate);
  };
  std::error_code error;
  EXPECT_FAILS(await<Once>(co_run_once(client, "job", 1h, work).report_to(error)), Errc::timeout,
               "of the work");
  script().join();
  EXPECT_EQ(runs, 2);

  EXPECT_FAILS(await<Once>(co_run_once(client, "job", 0s, work)), Errc::invalid_argument, "remember");
  EXPECT_EQ(await<Once>(co_run_once(client, "", 1h, work).report_to(error)), Once::in_progress);
  EXPECT_EQ(error, Errc::invalid_argument);
  client.close();
  EXPECT_EQ(await<Once>(co_run_once(client, "job", 1h, work).report_to(error)), Once::in_progress);
  EXPECT_EQ(error, Errc::closed);
}

TEST_F(Coroutine, RunOnceHoldsUntilAwaitedWorkEndsOrIsDestroyed) {
  const CountDownLatch gate{client, "gate"};
  gate.arm(1);
  struct Opening : Awaitable<bool> {
    void await_resume() { EXPECT_TRUE(Awaitable::await_resume()); }
  };
  const auto work = [&] { return Opening{co_wait(gate).resume_on(loop.scheduler())}; };
  Once outcome{};

  Task destroyed = store(co_run_once(client, "job", 1h, work).resume_on(loop.scheduler()), outcome);
  ASSERT_TRUE(loop.run_until([&] { return !rival.inspect("gate").waiters.empty(); }));
  EXPECT_EQ(run_once(rival, "job", 1h, [] {}), Once::in_progress);
  destroyed.destroy();
  ASSERT_TRUE(becomes_free("job"));
  EXPECT_TRUE(has_waiters(rival, "gate", 0));

  Task finished = store(co_run_once(client, "job", 1h, work).resume_on(loop.scheduler()), outcome);
  gate.count_down();
  ASSERT_TRUE(loop.run_until([&] { return finished.ended(); }));
  EXPECT_EQ(outcome, Once::ran);
  EXPECT_EQ(rival.inspect("job").kind, LockKind::done);
}

}  // namespace
}  // namespace redislock::testing
