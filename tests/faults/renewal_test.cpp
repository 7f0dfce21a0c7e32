// The watchdog and the loss notice.
#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <latch>
#include <redislock/redislock.hpp>

#include "scripts.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

class Renewal : public ProxiedServer {
 protected:
  std::size_t renewals() const { return proxy.count(is_script(scripts::renew)); }

  /// The rival takes the lock as soon as Redis lets it, by when the holder must know.
  void expect_told_before_the_rival_gains(const LockGuard& guard) const {
    const std::stop_token lost = guard.lost();
    const LockGuard successor{RedisLock{rival, "name"}, default_timeout};
    EXPECT_FALSE(guard.held());
    EXPECT_TRUE(fires(lost));
  }
};

TEST_F(Renewal, ComesEveryThirdOfTheLeaseAndOnlyWithTheWatchdog) {
  const Stopwatch stopwatch;
  const LockGuard watched{RedisLock{client, "watched", {.lease = 1500ms}}};
  const LockGuard fixed{RedisLock{client, "fixed", {.lease = 1500ms, .watchdog = false}}};
  proxy.forget_commands();
  ASSERT_TRUE(eventually([&] { return !exists(server, "fixed") && renewals() >= 4; }));

  EXPECT_TRUE(watched.held());
  EXPECT_EQ(proxy.count(mentions("fixed")), 0U);
  // The first goes twice, by hash and then as source.
  EXPECT_LE(renewals(), static_cast<std::size_t>(stopwatch.elapsed() / 400ms) + 1);
}

TEST_F(Renewal, ManyHoldsShareFewCalls) {
  constexpr std::size_t holds = 1000;
  std::vector<LockGuard> guards;
  std::latch acquired{holds};
  for (std::size_t i = 0; i < holds; ++i) {
    RedisLock{client, std::to_string(i), {.lease = 6s}}.async_acquire(
        default_timeout, [&](std::error_code /*error*/, LockGuard guard) {
          guards.push_back(std::move(guard));
          acquired.count_down();
        });
  }
  acquired.wait();

  std::size_t renewed = 0;
  ASSERT_TRUE(eventually([&] { return (renewed = client.metrics().total().renewed) >= holds; }));
  EXPECT_LT(renewals(), renewed / 5);
  for (const LockGuard& guard : guards) EXPECT_TRUE(guard.held());
}

TEST_F(Renewal, DoesNotOutliveTheRelease) {
  const RedisLock lock{client, "name", {.lease = 300ms}};
  for (int round = 0; round < 40; ++round) {
    std::stop_source stop;
    lock.async_acquire(5s, stop.get_token(), [](std::error_code /*error*/, const LockGuard& /*guard*/) {});
    stop.request_stop();
    LockGuard guard{lock, default_timeout};
    // Some releases race with a renewal.
    if (round % 8 == 0) std::this_thread::sleep_for(99ms);
    if (round % 3 == 0) guard.async_release();
  }
  ASSERT_TRUE(eventually([&] { return keys(server).empty(); }));
  proxy.forget_commands();
  std::this_thread::sleep_for(600ms);
  EXPECT_EQ(renewals(), 0U);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Renewal, DoesNotOutliveAReleaseThatFails) {
  LockGuard guard{RedisLock{client, "name", {.lease = 1500ms}}};
  for (int i = 0; i < 1000; ++i) proxy.once(Fault::drop_request, is_script(scripts::release));
  EXPECT_EQ(guard.release(), Release::unconfirmed);
  EXPECT_FALSE(guard.held());
  EXPECT_TRUE(eventually([&] { return !exists(server, "name"); }));
}

TEST_F(Renewal, EndsAtTheHoldLimitAndTheHolderIsTold) {
  const Stopwatch stopwatch;
  LockGuard hung{RedisLock{client, "name", {.lease = 1500ms, .max_hold = 2s}}};
  EXPECT_TRUE(fires(hung.lost()));
  EXPECT_GE(stopwatch.elapsed(), 1900ms);
  expect_told_before_the_rival_gains(hung);
  EXPECT_FAILS(hung.extend(1min), Errc::lost);
  EXPECT_EQ(hung.release(), Release::lost);
}

TEST_F(Renewal, AHoldLimitShorterThanTheLeaseTellsTheHolderOnTime) {
  const LockGuard hung{RedisLock{client, "name", {.lease = 10min, .max_hold = 200ms}}};
  EXPECT_TRUE(fires(hung.lost()));
  EXPECT_FALSE(hung.held());
}

TEST_F(Renewal, AnExtensionReachesTheHoldLimitAndKeepsNobodyOutBeyondIt) {
  const LockOptions limited{.lease = 1min, .watchdog = false, .max_hold = 1h};
  for (const Lockable& lock : std::vector<Lockable>{RedisLock{client, "name", limited},
                                                    MultiLock{client, {"name", "other"}, limited}}) {
    const Stopwatch stopwatch;
    const LockGuard guard{lock};
    guard.extend(24h);
    EXPECT_LT(time_to_live(server, "name"), 62min);
    const Duration remaining = guard.remaining();
    EXPECT_GE(remaining + stopwatch.elapsed(), 1h);
  }
}

TEST_F(Renewal, RidesOutSilenceForAThirdOfTheLease) {
  LockGuard guard{RedisLock{client, "name", {.lease = 4500ms}}};
  ASSERT_TRUE(eventually([&] { return guard.remaining() < 3500ms; }));
  proxy.drop();
  std::this_thread::sleep_for(1500ms);
  proxy.pass();

  EXPECT_TRUE(eventually([&] { return guard.remaining() > 3s; }));
  EXPECT_FALSE(guard.lost().stop_requested());
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Renewal, LeavesAConnectionThatHangsInTimeToKeepTheLock) {
  LockGuard guard{RedisLock{client, "name", {.lease = 2700ms}}};
  const Trap trap = proxy.once(Fault::hold_request, is_script(scripts::renew));
  ASSERT_TRUE(trap.wait());
  EXPECT_FALSE(fires(guard.lost(), 2500ms));
  EXPECT_TRUE(guard.held());
}

TEST_F(Renewal, LossIsSignalledWhileEverySocketHangs) {
  const Client patient{proxy.url(), {.connect_timeout = 60s, .command_timeout = 60s}};
  LockGuard guard{RedisLock{patient, "name", {.lease = 1s}}};
  proxy.hold();
  expect_told_before_the_rival_gains(guard);

  proxy.pass();
  EXPECT_EQ(guard.release(), Release::lost);
}

TEST_F(Renewal, LossIsSignalledIfOnlyTheRepliesVanish) {
  const LockGuard guard{RedisLock{client, "name", {.lease = 1s}}};
  proxy.drop(Direction::to_client);
  expect_told_before_the_rival_gains(guard);
  proxy.pass();
}

TEST_F(Renewal, AConfirmationThatComesTooLateDoesNotReviveTheHold) {
  const Client patient{proxy.url(), {.command_timeout = 60s}};
  LockGuard guard{RedisLock{patient, "name", {.lease = 1500ms}}};
  ASSERT_TRUE(eventually([&] { return renewals() >= 2; }));
  proxy.hold(Direction::to_client);
  ASSERT_TRUE(fires(guard.lost()));
  proxy.pass();

  EXPECT_TRUE(RedisLock(patient, "other").try_acquire(default_timeout));
  EXPECT_FALSE(guard.held());
  expect_told_before_the_rival_gains(guard);
}

TEST_F(Renewal, CountsFromWhenItWasSent) {
  const Client patient{proxy.url(), {.command_timeout = 60s}};
  const LockGuard guard{RedisLock{patient, "name", {.lease = 20s, .watchdog = false}}};
  proxy.delay(500ms, Direction::to_client);
  guard.extend(1min);
  const auto in_redis = time_to_live(server, "name");
  EXPECT_LT(guard.remaining(), in_redis - 500ms);
  EXPECT_GT(guard.remaining(), 40s);
  proxy.delay(0s);
}

TEST_F(Renewal, NoticesThatTheKeyIsGoneAndDoesNotRecreateIt) {
  const LockGuard guard{RedisLock{client, "name", {.lease = 6s}}};
  server.command({"DEL", "name"});
  EXPECT_TRUE(fires(guard.lost(), 5s));
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Renewal, OneKeyOfAForeignTypeCostsTheOtherHoldsNothing) {
  const LockGuard before{RedisLock{client, "before", {.lease = 1500ms}}};
  const LockGuard replaced{RedisLock{client, "replaced", {.lease = 1500ms}}};
  const LockGuard after{RedisLock{client, "after", {.lease = 1500ms}}};
  server.pipeline({{"DEL", "replaced"}, {"RPUSH", "replaced", "data"}});
  EXPECT_TRUE(fires(replaced.lost()));
  EXPECT_FALSE(fires(before.lost(), 1500ms));
  EXPECT_TRUE(after.held());
  EXPECT_EQ(time_to_live(server, "replaced"), -1ms);
}

TEST_F(Renewal, AllHoldsAreCheckedAfterAReconnect) {
  const LockGuard kept{RedisLock{client, "kept", {.lease = 10min}}};
  const LockGuard gone{RedisLock{client, "gone", {.lease = 10min}}};
  const LockGuard fixed{RedisLock{client, "fixed", {.lease = 10min, .watchdog = false}}};
  server.command({"DEL", "gone", "fixed"});
  proxy.cut();

  EXPECT_TRUE(fires(gone.lost()));
  EXPECT_TRUE(fires(fixed.lost()));
  EXPECT_TRUE(kept.held());
}

TEST_F(Renewal, SoAreTheyIfTheSubscriptionWasNotOpenYet) {
  // The dials are the scout's, the first lane's and the subscriber's.
  std::promise<void> cut;
  const auto hold_up_the_third = [dials = std::make_shared<std::atomic<int>>(0),
                                  done = cut.get_future().share()] {
    if (++*dials == 3) done.wait();
    return Credentials{};
  };
  const LockGuard gone{
      RedisLock{Client{proxy.url(), {.credentials = hold_up_the_third}}, "gone", {.lease = 10min}}};
  server.command({"DEL", "gone"});
  proxy.cut();
  cut.set_value();
  EXPECT_TRUE(fires(gone.lost()));
}

TEST_F(Renewal, ASlowLossCallbackDelaysNoRenewalAndNoOtherNotice) {
  const LockGuard renewed{RedisLock{client, "renewed", {.lease = 1500ms}}};
  const LockGuard first{RedisLock{client, "first", {.lease = 500ms, .watchdog = false}}, 5s};
  const LockGuard second{RedisLock{client, "second", {.lease = 1s, .watchdog = false}}, 5s};
  const std::stop_token second_lost = second.lost();
  std::latch finish{1};
  const std::thread::id test_thread = std::this_thread::get_id();
  const std::stop_callback slow{first.lost(), [&] {
                                  if (std::this_thread::get_id() != test_thread) finish.wait();
                                }};

  EXPECT_TRUE(fires(second_lost));
  EXPECT_FALSE(RedisLock(rival, "renewed").try_acquire(1500ms));
  EXPECT_TRUE(renewed.held());
  finish.count_down();
}

TEST_F(Renewal, ManySlowLossCallbacksRunSideBySide) {
  constexpr std::size_t holds = 100;
  std::atomic<std::size_t> running = 0;
  std::atomic<std::size_t> most = 0;
  std::deque<LockGuard> guards;
  std::deque<std::stop_callback<std::function<void()>>> callbacks;
  for (std::size_t i = 0; i < holds; ++i) {
    callbacks.emplace_back(guards.emplace_back(RedisLock{client, std::to_string(i)}).lost(), [&] {
      most = std::max(most.load(), ++running);
      std::this_thread::sleep_for(1ms);
      --running;
    });
  }
  server.restart();
  for (const LockGuard& guard : guards) EXPECT_TRUE(fires(guard.lost()));
  EXPECT_GT(most, 1U);
}

TEST_F(Renewal, ALossCallbackMayReleaseItsGuardAndLockAgain) {
  LockGuard guard{RedisLock{client, "name", {.lease = 500ms, .watchdog = false}}, 5s};
  std::atomic<bool> locked_again = false;
  const std::stop_callback recover{guard.lost(), [&] {
                                     EXPECT_EQ(guard.release(), Release::lost);
                                     locked_again = RedisLock(client, "name").try_acquire(5s).has_value();
                                   }};
  EXPECT_TRUE(eventually([&] { return locked_again.load(); }));
}

TEST_F(Renewal, ALostHoldLetsInTheNextThreadOfItsOwnClient) {
  const LockGuard expiring{RedisLock{client, "name", {.lease = 500ms, .watchdog = false}}, 5s};
  const LockGuard successor = Contender{RedisLock{client, "name"}}.get();
  EXPECT_TRUE(successor.held());
  EXPECT_FALSE(expiring.held());
}

TEST_F(Renewal, AWaiterInsideTheClientDoesNotInheritALockThatWasTakenAway) {
  LockGuard stale{RedisLock{client, "name"}};
  Contender local{RedisLock{client, "name"}};
  EXPECT_FALSE(local.finishes(50ms));
  server.command({"SET", "name", "another"});
  EXPECT_EQ(stale.release(), Release::lost);
  EXPECT_FALSE(local.finishes(100ms));
}

}  // namespace
}  // namespace redislock::testing
