// The library as a user would call it: default options, and a new lock object for every pair.

#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <redislock/coro.hpp>
#include <redislock/redislock.hpp>

#ifdef REDISLOCK_WITH_ASIO
#include <asio/bind_executor.hpp>
#include <asio/io_context.hpp>
#include <redislock/asio.hpp>
#endif

#include "contender.hpp"
#include "crowd.hpp"
#include "support/detached.hpp"

namespace redislock::bench {
namespace {

using testing::Detached;

void expect_released(Release outcome) {
  if (outcome != Release::released) fail("a hold did not last until its release");
}

auto job_of(Lane& lane) {
  return [&lane] { lane.work_once(); };
}

void expect_done(const Lane& lane, Once outcome) {
  if (outcome != Once::ran && outcome != Once::duplicate)
    fail("a job ended as " + std::string{to_string(outcome)});
  if (!lane.is_done()) fail("a job counts as done and has not run");
}

class User {
 public:
  User(const Use& use, const Setup& setup) : use_{use}, setup_{setup} {
    for (const std::string& url : setup.urls) {
      clients_.emplace_back(url, ClientOptions{.metrics = {.enabled = use.metrics == Counting::on}});
    }
  }

  void play(std::span<Lane> lanes) const {
    std::vector<LockGuard> crowd = gather(use_.crowd, [&](int) { return lock(lanes.front()); });
    run(lanes);
    if (disperse(crowd) != 0) fail("some of the crowd lost their holds");
  }

 private:
  [[nodiscard]] const Client& client() const { return clients_.front(); }

  [[nodiscard]] bool reads(const Lane& lane) const {
    return use_.primitive == Primitive::read ||
           (use_.primitive == Primitive::read_write && (lane.pairs() + lane.index()) % 10 != 0);
  }

  [[nodiscard]] std::int64_t permits() const { return use_.crowd > 0 ? Lane::everyone : 8; }

  [[nodiscard]] Lockable lock(const Lane& lane) const {
    const std::string& name = lane.name();
    switch (use_.primitive) {
      case Primitive::lock:
        return RedisLock{client(), name};
      case Primitive::fair:
        return RedisLock{client(), name, {.fair = true}};
      case Primitive::reentrant:
        return RedisLock{client(), name, {.reentrant = true}};
      case Primitive::semaphore:
        return Semaphore{client(), name, permits()};
      case Primitive::multi_lock:
        return MultiLock{client(), {name, name + ":b", name + ":c"}};
      case Primitive::red_lock:
        return RedLock{clients_, name};
      default:
        const ReadWriteLock both{client(), name};
        return reads(lane) ? both.read() : both.write();
    }
  }

  void work(Lane& lane) const {
    lane.work(reads(lane) ? Lane::everyone : use_.primitive == Primitive::semaphore ? permits() : 1);
  }

  void run(std::span<Lane> lanes) const {
    const auto in_flight = [&](auto chain) {
      std::latch drained{std::ssize(lanes)};
      for (Lane& lane : lanes) (this->*chain)(lane, drained);
      drained.wait();
    };
    switch (use_.style) {
      case Style::callbacks:
        return in_flight(&User::call_back);
      case Style::coroutines:
        return in_flight(&User::await);
      case Style::run_once_callbacks:
        return in_flight(&User::call_back_job);
      case Style::run_once_coroutines:
        return in_flight(&User::await_job);
#ifdef REDISLOCK_WITH_ASIO
      case Style::asio:
      case Style::run_once_asio: {
        asio::io_context loop{1};
        for (Lane& lane : lanes)
          use_.style == Style::asio ? call_back_on(loop, lane) : call_back_job_on(loop, lane);
        loop.run();
        return;
      }
#endif
      default:
        return on_threads([this](Lane& lane) { pair(lane); })(lanes);
    }
  }

  void pair(Lane& lane) const {
    switch (use_.style) {
      case Style::scoped_lock: {
        const Lockable mutex = lock(lane);
        const std::scoped_lock guard{mutex};
        return work(lane);
      }
      case Style::with_lock:
        return with_lock(
            lock(lane), forever, [&] { work(lane); }, [](Refusal) { fail("with_lock fell back"); });
      case Style::run_once:
        return deliver(lane);
      case Style::load_once:
        return load(lane);
      case Style::election:
        return lead(lane);
      case Style::latch:
      case Style::latch_callback:
      case Style::latch_coroutine:
      case Style::latch_asio:
        return meet(lane);
      case Style::command:
      case Style::command_once_per:
        return command(lane);
      default:
        return guard(lane);
    }
  }

  void guard(Lane& lane) const {
    const Lockable mutex = lock(lane);
    LockGuard guard{mutex};
    if (use_.style == Style::fenced && guard.fencing_token() == 0) fail("a fencing token is zero");
    work(lane);
    use_.style == Style::async_release ? guard.async_release() : expect_released(guard.release());
  }

  void command(Lane& lane) const {
    std::vector<std::string> words{REDISLOCK_COMMAND, "run", "--url", setup_.urls.front()};
    if (use_.primitive == Primitive::read) words.emplace_back("--shared");
    if (use_.primitive == Primitive::write) words.emplace_back("--exclusive");
    if (use_.primitive == Primitive::semaphore) words.push_back("--semaphore=" + std::to_string(permits()));
    if (use_.style == Style::command_once_per) words.emplace_back("--once-per=1h");
    words.insert(words.end(), {lane.name(), "--", "true"});
    run_program(lane, std::move(words));
  }

  void deliver(Lane& lane) const {
    expect_done(lane, run_once(client(), lane.name(), 1min, job_of(lane), forever));
  }

  void load(Lane& lane) const {
    const auto find = [&] { return lane.is_done() ? std::optional{1} : std::nullopt; };
    const auto fill = [&] {
      lane.work_once();
      return 1;
    };
    static_cast<void>(load_once(client(), lane.name(), find, fill));
  }

  void lead(Lane& lane) const {
    const LeaderElection election{client(), lane.name()};
    if (election.campaign([&](const std::stop_token&) { lane.work(); }) != Term::served)
      fail("a term was cut short");
  }

  /// All who get the same name wait for each other. The last party of a round may stay incomplete.
  void meet(Lane& lane) const {
    const CountDownLatch latch{client(), lane.name()};
    latch.arm(setup_.load.names == Names::repeated ? deliveries : 1);
    latch.count_down();
    while (!opens(latch, 50ms) && lane.running()) continue;
  }

  [[nodiscard]] bool opens(const CountDownLatch& latch, Duration wait) const {
    if (use_.style == Style::latch) return latch.wait_for(wait);
    std::promise<bool> opened;
    std::future<bool> outcome = opened.get_future();
    if (use_.style == Style::latch_coroutine) {
      await_opening(latch, wait, std::move(opened));
      return outcome.get();
    }
    auto handler = [opened = std::move(opened)](std::error_code error) mutable {
      if (error && error != Errc::timeout) fail(error.message());
      opened.set_value(!error);
    };
#ifdef REDISLOCK_WITH_ASIO
    if (use_.style == Style::latch_asio) {
      aio::async_wait(latch, wait, std::move(handler));
      return outcome.get();
    }
#endif
    latch.async_wait(wait, std::move(handler));
    return outcome.get();
  }

  static Detached await_opening(CountDownLatch latch, Duration wait, std::promise<bool> opened) {
    opened.set_value(co_await co_wait(latch, wait));
  }

  void call_back(Lane& lane, std::latch& drained) const {
    if (!lane.begin()) return drained.count_down();
    lock(lane).async_acquire(forever, [this, &lane, &drained](std::error_code error, LockGuard guard) {
      if (error) fail(error.message());
      work(lane);
      guard.async_release([this, &lane, &drained](Release outcome) {
        expect_released(outcome);
        lane.end();
        call_back(lane, drained);
      });
    });
  }

  Detached await(Lane& lane, std::latch& drained) const {
    for (; lane.begin(); lane.end()) {
      const Lockable mutex = lock(lane);
      std::optional<LockGuard> guard = co_await co_acquire(mutex, forever);
      work(lane);
      expect_released(co_await co_release(guard.value()));
    }
    drained.count_down();
  }

  void call_back_job(Lane& lane, std::latch& drained) const {
    if (!lane.begin()) return drained.count_down();
    // After a failure the outcome is `in_progress`.
    async_run_once(client(), lane.name(), 1min, job_of(lane), forever,
                   [this, &lane, &drained](const std::exception_ptr&, Once outcome) {
                     expect_done(lane, outcome);
                     lane.end();
                     call_back_job(lane, drained);
                   });
  }

  Detached await_job(Lane& lane, std::latch& drained) const {
    for (; lane.begin(); lane.end()) {
      const Once outcome = co_await co_run_once(client(), lane.name(), 1min, job_of(lane), forever);
      expect_done(lane, outcome);
    }
    drained.count_down();
  }

#ifdef REDISLOCK_WITH_ASIO
  void call_back_on(asio::io_context& loop, Lane& lane) const {
    if (!lane.begin()) return;
    const auto released = [this, &loop, &lane](Release outcome) {
      expect_released(outcome);
      lane.end();
      call_back_on(loop, lane);
    };
    const auto acquired = [this, &loop, &lane, released](std::error_code error, LockGuard guard) {
      if (error) fail(error.message());
      work(lane);
      aio::async_release(guard, asio::bind_executor(loop, released));
    };
    aio::async_acquire(lock(lane), forever, asio::bind_executor(loop, acquired));
  }

  void call_back_job_on(asio::io_context& loop, Lane& lane) const {
    if (!lane.begin()) return;
    const auto finished = [this, &loop, &lane](const std::exception_ptr&, Once outcome) {
      expect_done(lane, outcome);
      lane.end();
      call_back_job_on(loop, lane);
    };
    aio::async_run_once(client(), lane.name(), 1min, job_of(lane), forever,
                        asio::bind_executor(loop, finished));
  }
#endif

  Use use_;
  Setup setup_;
  std::vector<Client> clients_;
};

}  // namespace

Contender library(const Use& use, std::string name) {
  const auto prepare = [use](const Setup& setup) -> Play {
    return [user = std::make_shared<const User>(use, setup)](std::span<Lane> lanes) { user->play(lanes); };
  };
  return {std::move(name), prepare, use.lanes};
}

}  // namespace redislock::bench
