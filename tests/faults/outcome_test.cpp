// Requests whose outcome the client cannot know, because they or their replies are lost or late.
#include <gmock/gmock.h>

#include <redislock/redislock.hpp>

#include "scripts.hpp"
#include "support/handled.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::IsEmpty;

class UnknownOutcome : public ProxiedServer {
 protected:
  /// Well inside the default lease, so it is not expiry that empties Redis.
  [[nodiscard]] bool redis_empties() const {
    return eventually([&] { return keys(server).empty(); });
  }

  std::int64_t depth() const {
    const LockInfo info = rival.inspect("name");
    return info.holders.empty() ? 0 : info.holders.front().depth;
  }

  const RedisLock lock{client, "name"};
  const RedisLock reentrant{client, "name", {.reentrant = true}};
};

TEST_F(UnknownOutcome, AResentAcquireRecognisesItsOwnHoldAndCountsOnce) {
  for (const LockOptions& options : {LockOptions{}, {.reentrant = true}, {.fair = true}}) {
    for (const Fault fault : {Fault::drop_reply, Fault::drop_request}) {
      const Trap trap = proxy.once(fault, mentions("order:42"));
      LockGuard guard{RedisLock{client, "order:42", options}, 0s};
      EXPECT_TRUE(trap.sprung());
      EXPECT_TRUE(guard.held());
      EXPECT_EQ(guard.release(), Release::released);
      EXPECT_THAT(keys(server), IsEmpty());
    }
  }
}

TEST_F(UnknownOutcome, AResentReentryCountsOnce) {
  LockGuard outer{reentrant};
  const Trap trap = proxy.once(Fault::drop_reply, is_script(scripts::renew));
  LockGuard inner{reentrant};
  EXPECT_TRUE(trap.sprung());
  EXPECT_EQ(depth(), 2);
  inner.release();
  EXPECT_EQ(outer.release(), Release::released);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(UnknownOutcome, AResentJoinTakesOnePlaceInTheQueue) {
  LockGuard holder{RedisLock{rival, "name"}};
  const Trap trap = proxy.once(Fault::drop_reply, is_script(scripts::acquire));
  Contender waiter{lock};
  ASSERT_TRUE(trap.wait());
  EXPECT_FALSE(waiter.finishes(200ms));
  EXPECT_EQ(rival.inspect("name").waiters.size(), 1U);

  holder.release();
  EXPECT_EQ(waiter.get().release(), Release::released);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(UnknownOutcome, GivingUpReleasesAGrantWhoseReplyNeverCame) {
  EXPECT_TRUE(lock.try_acquire());
  proxy.drop(Direction::to_client);
  EXPECT_FAILS(lock.try_acquire(), Errc::unavailable, "name");
  proxy.pass();
  EXPECT_TRUE(redis_empties());
}

TEST_F(UnknownOutcome, AnOrphanThatArrivesAfterTheCleanUpIsNeverRenewed) {
  const Client hasty{proxy.url(), {.command_timeout = 500ms}};
  const Trap trap = proxy.once(Fault::hold_request, is_command("SET"));
  std::stop_source stop;
  Handled<Acquired> pending =
      start_acquire(RedisLock{hasty, "name", {.lease = 1s}}, forever, stop.get_token());
  ASSERT_TRUE(trap.wait());
  stop.request_stop();
  EXPECT_EQ(pending.get().error, Errc::cancelled);
  // The clean-up follows the timeout, and ends with a deletion.
  ASSERT_TRUE(eventually([&] { return !server.info("cmdstat_del").empty(); }));

  proxy.pass();
  ASSERT_TRUE(eventually([&] { return server.info("expired_keys") == "1"; }));
  EXPECT_TRUE(redis_empties());
  EXPECT_EQ(proxy.count(is_script(scripts::renew)), 0U);
}

TEST_F(UnknownOutcome, AResentInnerReleaseRemovesOneLevel) {
  const LockGuard outer{reentrant};
  LockGuard inner{reentrant};
  const Trap trap = proxy.once(Fault::drop_reply, mentions("name"));
  EXPECT_NE(inner.release(), Release::lost);
  EXPECT_TRUE(trap.wait());
  outer.extend(1min);
  EXPECT_EQ(depth(), 1);
  EXPECT_TRUE(outer.held());
}

TEST_F(UnknownOutcome, AResentReleaseSparesTheNextHolderAndIsNotCalledLost) {
  for (const RedisLock& kind : {lock, reentrant}) {
    LockGuard guard{kind, default_timeout};
    Contender next{RedisLock{rival, "name"}};
    ASSERT_TRUE(has_waiters(rival, "name", 1));
    const Trap trap = proxy.once(Fault::drop_reply, is_script(scripts::release));
    EXPECT_EQ(guard.release(), Release::unconfirmed);
    EXPECT_TRUE(trap.sprung());

    LockGuard successor = next.get();
    EXPECT_FALSE(kind.try_acquire(200ms));
    EXPECT_EQ(successor.release(), Release::released);
  }
}

TEST_F(UnknownOutcome, AReleaseIsRetriedInTheBackground) {
  LockGuard guard{lock};
  proxy.refuse();
  proxy.cut();
  EXPECT_EQ(guard.release(), Release::unconfirmed);
  EXPECT_TRUE(exists(server, "name"));
  proxy.accept();
  EXPECT_TRUE(redis_empties());
}

TEST_F(UnknownOutcome, ALateReleaseSparesTheSameClientsNextHold) {
  const Client hasty{proxy.url(), {.command_timeout = 500ms}};
  const RedisLock again{hasty, "name"};
  EXPECT_TRUE(again.try_acquire(default_timeout));
  LockGuard first{again};
  const Trap trap = proxy.once(Fault::hold_request, is_script(scripts::release));
  EXPECT_NE(first.release(), Release::lost);
  ASSERT_TRUE(trap.sprung());

  LockGuard second{again, default_timeout};
  const std::string calls_before = server.info("cmdstat_mget");
  proxy.pass();
  ASSERT_TRUE(eventually([&] { return server.info("cmdstat_mget") != calls_before; }));
  EXPECT_TRUE(exists(server, "name"));
}

TEST_F(UnknownOutcome, AFencingTokenAndAnExtensionSurviveALostReply) {
  const LockGuard guard{lock};
  const Trap fence = proxy.once(Fault::drop_reply, is_script(scripts::fence));
  const std::uint64_t token = guard.fencing_token();
  const Trap renew = proxy.once(Fault::drop_reply, mentions("3600000"));
  guard.extend(1h);
  EXPECT_TRUE(fence.sprung() && renew.sprung());
  EXPECT_EQ(guard.fencing_token(), token);
  EXPECT_GT(guard.remaining(), 50min);
}

TEST_F(UnknownOutcome, CancellingWhileTheGrantIsOnTheWireWakesTheNextWaiter) {
  const Trap trap = proxy.once(Fault::hold_reply, is_command("SET"));
  Contender cancelled{lock};
  ASSERT_TRUE(trap.wait());
  Contender next{RedisLock{rival, "name"}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));

  cancelled.cancel();
  EXPECT_FAILS(cancelled.get(), Errc::cancelled);
  proxy.pass();
  EXPECT_TRUE(next.get().held());
}

TEST_F(UnknownOutcome, CancellingDoesNotWaitForAServerThatHangs) {
  const Client patient{proxy.url(), {.outage_timeout = 60s, .command_timeout = 60s}};
  const RedisLock slow{patient, "name"};
  EXPECT_TRUE(slow.try_acquire());
  const Trap trap = proxy.once(Fault::hold_reply, is_command("SET"));
  Contender cancelled{slow};
  ASSERT_TRUE(trap.wait());
  cancelled.cancel();
  EXPECT_TRUE(cancelled.finishes());
  proxy.pass();
  EXPECT_TRUE(redis_empties());
}

TEST_F(UnknownOutcome, CancelAndTimeoutSweptAcrossTheGrantLeaveNothing) {
  proxy.delay(1ms);
  int granted = 0;
  int refused = 0;
  for (int step = 0; step < 60 || granted == 0; ++step) {
    const auto offset = step / 2 * 200us;
    const bool cancels = step % 2 == 0;
    LockGuard holder{RedisLock{rival, "name"}, default_timeout};
    std::stop_source stop;
    Handled<Acquired> pending = start_acquire(lock, cancels ? 20s : 6ms + offset, stop.get_token());
    std::this_thread::sleep_for(8ms);
    holder.async_release();
    std::this_thread::sleep_for(offset);
    if (cancels) stop.request_stop();

    Acquired outcome = pending.get();
    if (outcome.error) {
      EXPECT_EQ(outcome.error, cancels ? Errc::cancelled : Errc::timeout);
      ++refused;
    } else {
      EXPECT_EQ(outcome.guard.release(), Release::released);
      ++granted;
    }
    ASSERT_TRUE(redis_empties()) << "step " << step;
  }
  EXPECT_GT(refused, 0);
  // A grant or a place that was left behind would have gone too, but by expiry.
  EXPECT_EQ(server.info("expired_keys"), "0");
}

TEST_F(UnknownOutcome, AGrantThatExpiredOnItsWayIsNotReturned) {
  const Client patient{proxy.url(), {.command_timeout = 60s}};
  const Trap trap = proxy.once(Fault::hold_reply, is_command("SET"));
  Contender slow{RedisLock{patient, "name", {.lease = 1s}}};
  ASSERT_TRUE(trap.wait());
  LockGuard successor{RedisLock{rival, "name"}, default_timeout};

  proxy.pass();
  EXPECT_FALSE(slow.finishes(300ms));
  EXPECT_EQ(successor.release(), Release::released);
  EXPECT_TRUE(slow.get().held());
}

TEST_F(UnknownOutcome, AGrantFromTheQueueThatExpiredOnItsWayIsNotReturned) {
  const Client patient{proxy.url(), {.command_timeout = 60s}};
  LockGuard holder{RedisLock{rival, "name"}};
  Contender slow{RedisLock{patient, "name"}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  ASSERT_TRUE(eventually([&] { return server.info("pubsub_channels") == "2"; }));
  proxy.hold();
  holder.release();
  LockGuard successor{RedisLock{rival, "name"}, default_timeout};

  proxy.pass(Direction::to_client);
  EXPECT_FALSE(slow.finishes(200ms));
  proxy.pass();
  EXPECT_FALSE(slow.finishes(200ms));
  EXPECT_EQ(successor.release(), Release::released);
  EXPECT_TRUE(slow.get().held());
}

TEST_F(UnknownOutcome, ValidityRunsFromWhenTheAcquireWasSent) {
  const Client patient{proxy.url(), {.command_timeout = 60s}};
  const Trap trap = proxy.once(Fault::hold_reply, is_command("SET"));
  Contender slow{RedisLock{patient, "name", {.watchdog = false}}};
  ASSERT_TRUE(trap.wait());
  std::this_thread::sleep_for(500ms);
  proxy.pass();

  const LockGuard guard = slow.get();
  const auto in_redis = time_to_live(server, "name");
  EXPECT_LT(guard.remaining(), in_redis);
}

TEST_F(UnknownOutcome, ValidityRunsFromTheWinningAttemptAfterAWaitOfManyLeases) {
  LockGuard holder{RedisLock{rival, "name"}};
  Contender waiter{RedisLock{client, "name", {.lease = 1s, .watchdog = false}}};
  EXPECT_FALSE(waiter.finishes(3s));
  holder.release();

  const LockGuard guard = waiter.get();
  const auto in_redis = time_to_live(server, "name");
  EXPECT_LT(guard.remaining(), in_redis);
  EXPECT_TRUE(guard.held());
}

TEST_F(UnknownOutcome, ALeaseShorterThanTheRoundTripIsAnErrorAndNotBusy) {
  EXPECT_TRUE(lock.try_acquire());
  proxy.delay(20ms);
  EXPECT_FAILS(RedisLock(client, "name", {.lease = 10ms}).try_acquire(200ms), Errc::unavailable, "lease");
}

}  // namespace
}  // namespace redislock::testing
