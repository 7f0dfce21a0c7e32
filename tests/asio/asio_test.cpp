#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <redislock/asio.hpp>
#include <redislock/redislock.hpp>
#include <stdexcept>
#include <thread>

#include "support/suite.hpp"

#ifdef REDISLOCK_USE_BOOST_ASIO
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#ifdef REDISLOCK_ASIO_HAS_SLOTS
#include <boost/asio/bind_cancellation_slot.hpp>
#endif
namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using SystemError = boost::system::system_error;
#define SUITE BoostAsio
#else
#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/io_context.hpp>
#include <asio/io_context_strand.hpp>
#include <asio/strand.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
using ErrorCode = std::error_code;
using SystemError = std::system_error;
#define SUITE Asio
#endif

namespace redislock::testing {
namespace {

// One type of handler for most tests, since each type instantiates a good part of Asio.
using Acquired = std::function<void(ErrorCode, LockGuard)>;
using Finished = std::function<void(std::exception_ptr, Once)>;

class SUITE : public OneServer {
 protected:
  auto on_strand(Acquired handler) { return asio::bind_executor(strand, std::move(handler)); }

  asio::io_context loop;
  asio::strand<asio::io_context::executor_type> strand{loop.get_executor()};
  RedisLock lock{client, "name"};
  RedisLock rivals{rival, "name"};
};

TEST_F(SUITE, HandlerRunsOnItsExecutorWhichHasWorkUntilThen) {
  LockGuard holder{rivals};
  int calls = 0;
  aio::async_acquire(lock, forever, on_strand([&](ErrorCode error, LockGuard guard) {
                       EXPECT_FALSE(error);
                       EXPECT_TRUE(guard.held());
                       EXPECT_TRUE(strand.running_in_this_thread());
                       ++calls;
                     }));
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  loop.poll();
  EXPECT_FALSE(loop.stopped());

  holder.release();
  loop.run();
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(eventually([&] { return !exists(server, "name"); }));
}

TEST_F(SUITE, OlderStrandIsAnExecutorToo) {
  asio::io_context::strand older{loop};
  bool on_strand = false;
  aio::async_acquire(lock, 0s, asio::bind_executor(older, [&](ErrorCode, LockGuard guard) {
                       on_strand = guard.held() && older.running_in_this_thread();
                     }));
  loop.run();
  EXPECT_TRUE(on_strand);
}

TEST_F(SUITE, PlainCallbackNeedsNoLoop) {
  const LockGuard holder{rivals};
  std::promise<ErrorCode> result;
  auto future = result.get_future();
  aio::async_acquire(lock, 0s, [result = std::move(result)](ErrorCode error, LockGuard) mutable {
    result.set_value(error);
  });
  const ErrorCode error = future.get();
  EXPECT_TRUE(error == Errc::timeout);
  EXPECT_FALSE(error == Errc::unavailable);
  EXPECT_EQ(error.message(), make_error_code(Errc::timeout).message());
}

TEST_F(SUITE, PlainCallbackMayThrow) {
  std::promise<void> called;
  aio::async_acquire(lock, 0s, Acquired{[&](ErrorCode, LockGuard) {
                       called.set_value();
                       throw std::domain_error{"declined"};
                     }});
  called.get_future().wait();
  EXPECT_TRUE(rivals.try_acquire(default_timeout));
}

TEST_F(SUITE, FutureGivesTheGuardOrThrows) {
  const LockGuard guard = aio::async_acquire(lock, 0s, asio::use_future).get();
  EXPECT_TRUE(guard.held());
  try {
    aio::async_acquire(rivals, 0s, asio::use_future).get();
    ADD_FAILURE() << "the lock was busy";
  } catch (const SystemError& failure) {
    EXPECT_TRUE(failure.code() == Errc::timeout);
  }
}

TEST_F(SUITE, StopTokenAbortsTheWait) {
  const LockGuard holder{rivals};
  std::stop_source stop;
  ErrorCode result;
  aio::async_acquire(lock, forever, stop.get_token(),
                     on_strand([&](ErrorCode error, LockGuard) { result = error; }));
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  stop.request_stop();
  loop.run();
  EXPECT_EQ(result, asio::error::operation_aborted);
  EXPECT_TRUE(has_waiters(rival, "name", 0));
}

TEST_F(SUITE, DestroyingTheContextCancelsItsCalls) {
  const LockGuard holder{rivals};
  const LockGuard other_holder{RedisLock{rival, "job"}};
  const auto captured = std::make_shared<int>();
  {
    asio::io_context brief;
    const auto its_strand = asio::make_strand(brief);
    aio::async_acquire(lock, forever,
                       asio::bind_executor(its_strand, Acquired{[captured](auto...) { ADD_FAILURE(); }}));
    aio::async_run_once(client, "job", 1h, std::function<void()>{[captured] { ADD_FAILURE(); }}, forever,
                        asio::bind_executor(its_strand, Finished{[captured](auto...) { ADD_FAILURE(); }}));
    ASSERT_TRUE(has_waiters(rival, "name", 1));
    ASSERT_TRUE(has_waiters(rival, "job", 1));
  }
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_TRUE(has_waiters(rival, "name", 0));
  EXPECT_TRUE(has_waiters(rival, "job", 0));
}

TEST_F(SUITE, ACallMadeWhileTheContextIsDestroyedIsCancelledToo) {
  const LockGuard holder{rivals};
  const auto captured = std::make_shared<int>();
  for (const bool first_call : {true, false}) {
    {
      asio::io_context brief;
      const auto call = [&, its_strand = asio::make_strand(brief)](void* /*null*/) {
        aio::async_acquire(lock, forever,
                           asio::bind_executor(its_strand, Acquired{[captured](auto...) { ADD_FAILURE(); }}));
      };
      if (!first_call) call(nullptr);
      asio::post(brief, [calls_when_destroyed = std::shared_ptr<void>{nullptr, call}] {});
    }
    ASSERT_EQ(captured.use_count(), 1) << first_call;
    EXPECT_TRUE(has_waiters(rival, "name", 0));
  }
}

TEST_F(SUITE, DestroyingTheContextReleasesAGrantThatItNeverRan) {
  for (int round = 0; round < 50; ++round) {
    {
      asio::io_context brief;
      aio::async_acquire(lock, forever,
                         asio::bind_executor(asio::make_strand(brief), Acquired{[](auto...) {}}));
      std::this_thread::sleep_for(round * 20us);
    }
    ASSERT_TRUE(rivals.try_acquire(default_timeout)) << round;
  }
}

TEST_F(SUITE, RunOnceWorksOnTheExecutorAndReportsWhatItThrew) {
  int runs = 0;
  const std::function<void()> work = [&] {
    EXPECT_TRUE(strand.running_in_this_thread());
    if (++runs == 1) throw std::domain_error{"declined"};
  };
  const auto deliver = [&] {
    std::promise<Once> result;
    aio::async_run_once(client, "job", 1h, work, 0s,
                        asio::bind_executor(strand, Finished{[&](std::exception_ptr failure, Once outcome) {
                                              failure ? result.set_exception(failure)
                                                      : result.set_value(outcome);
                                            }}));
    loop.restart();
    loop.run();
    return result.get_future().get();
  };
  EXPECT_THROW(deliver(), std::domain_error);
  EXPECT_EQ(deliver(), Once::ran);
  EXPECT_EQ(deliver(), Once::duplicate);
  EXPECT_EQ(runs, 2);
}

TEST_F(SUITE, AHoldThatEndsInAStalledLoopIsAFailureAndStartsNoWork) {
  const LockOptions brief{.max_hold = 200ms};
  ErrorCode result;
  std::exception_ptr failure;
  aio::async_acquire(RedisLock{client, "name", brief}, forever,
                     on_strand([&](ErrorCode error, LockGuard) { result = error; }));
  aio::async_run_once(
      client, "job", 1h, std::function<void()>{[] { ADD_FAILURE(); }}, forever, brief, {},
      asio::bind_executor(strand, Finished{[&](std::exception_ptr given, Once) { failure = given; }}));
  ASSERT_TRUE(eventually([&] { return client.metrics().total().lost == 2; }));
  loop.run();
  EXPECT_TRUE(result == Errc::lost);
  ASSERT_TRUE(failure);
  EXPECT_FAILS(std::rethrow_exception(failure), Errc::lost);
  EXPECT_TRUE(eventually([&] { return keys(server).empty(); }));
}

TEST_F(SUITE, NorDoesSpawnedWorkStartIfTheLoopStallsAfterTheSpawn) {
  const auto work = [](const LockGuard& guard) -> asio::awaitable<void> {
    EXPECT_TRUE(guard.held());
    co_return;
  };
  aio::async_run_once(client, "job", 1h, work, forever, {.max_hold = 200ms}, {},
                      asio::bind_executor(strand, Finished{[](auto...) {}}));
  loop.run_one();
  std::this_thread::sleep_for(210ms);
  loop.run();
}

#ifdef REDISLOCK_ASIO_HAS_SLOTS
TEST_F(SUITE, CancellationSlotAbortsTheWaitOrGivesTheGuard) {
  const std::array types{asio::cancellation_type::terminal, asio::cancellation_type::partial,
                         asio::cancellation_type::total};
  asio::cancellation_signal signal;
  for (int round = 0; round < 60; ++round) {
    LockGuard holder{rivals};
    int calls = 0;
    bool granted = false;
    aio::async_acquire(
        lock, forever,
        asio::bind_cancellation_slot(signal.slot(), on_strand([&](ErrorCode error, LockGuard guard) {
                                       ++calls;
                                       granted = guard.held();
                                       EXPECT_EQ(error, granted ? ErrorCode{}
                                                                : ErrorCode{asio::error::operation_aborted});
                                     })));
    ASSERT_TRUE(has_waiters(rival, "name", 1));

    const bool racing = round >= 3;
    if (racing) holder.async_release();
    std::this_thread::sleep_for(round * 10us);
    signal.emit(types.at(round % 3));
    loop.restart();
    loop.run();

    ASSERT_EQ(calls, 1);
    ASSERT_TRUE(racing || !granted);
    ASSERT_TRUE(has_waiters(rival, "name", 0));
    holder.release();
    ASSERT_TRUE(eventually([&] { return !exists(server, "name"); })) << round;
  }
}
#endif

TEST_F(SUITE, CoroutineResumesOnItsExecutorAfterEveryCall) {
  const CountDownLatch latch{client, "latch"};
  latch.arm(1);
  latch.count_down();
  std::uint64_t job_token = 0;
  const auto work = [&](const LockGuard& guard) -> asio::awaitable<void> {
    job_token = co_await aio::async_fencing_token(guard, asio::use_awaitable);
    EXPECT_TRUE(strand.running_in_this_thread());
  };
  const auto script = [&]() -> asio::awaitable<void> {
    LockGuard guard = co_await aio::async_acquire(lock, 1s, asio::use_awaitable);
    EXPECT_TRUE(strand.running_in_this_thread());
    const std::uint64_t token = co_await aio::async_fencing_token(guard, asio::use_awaitable);
    EXPECT_EQ(token, guard.fencing_token());
    co_await aio::async_extend(guard, 1h, asio::use_awaitable);
    EXPECT_GT(time_to_live(server, "name"), 50min);
    const Release release = co_await aio::async_release(guard, asio::use_awaitable);
    EXPECT_EQ(release, Release::released);
    co_await aio::async_wait(latch, 1s, asio::use_awaitable);

    const Once first = co_await aio::async_run_once(client, "job", 1h, work, asio::use_awaitable);
    const Once second = co_await aio::async_run_once(client, "job", 1h, work, asio::use_awaitable);
    EXPECT_EQ(first, Once::ran);
    EXPECT_EQ(second, Once::duplicate);
    EXPECT_TRUE(strand.running_in_this_thread());
  };
  asio::co_spawn(strand, script(), [](std::exception_ptr failure) {
    if (failure) std::rethrow_exception(failure);
  });
  loop.run();
  EXPECT_GT(job_token, 0U);
}

}  // namespace
}  // namespace redislock::testing
