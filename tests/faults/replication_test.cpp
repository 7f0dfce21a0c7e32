// Replica acknowledgement, and one endpoint whose role changes.

#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <redislock/redislock.hpp>
#include <thread>

#include "support/suite.hpp"

namespace redislock::testing {
namespace {

/// Longer than a missing replica's grace, and within the default `outage_timeout`.
constexpr auto past_the_grace = 8s;

class Replication : public ::testing::Test {
 protected:
  Replication() {
    // The client has now seen the replica, and has its connections.
    LockGuard{RedisLock{client, "first"}}.release();
    endpoint.forget_commands();
  }

  void promote_replica() { ASSERT_EQ(replica.command({"REPLICAOF", "NO", "ONE"}).text, "OK"); }

  Server primary;
  Proxy stream{primary};
  Server replica{{.replica_of = stream.port()}};
  Proxy endpoint{primary};
  Client client{endpoint.url()};
  RedisLock lock{client, "name"};
};

TEST_F(Replication, AGrantWaitsForEveryReplica) {
  const Server prompt{{.replica_of = primary.port()}};
  stream.hold();
  const Client fresh{endpoint.url()};
  Contender contender{RedisLock{fresh, "name"}};
  ASSERT_TRUE(eventually([&] { return endpoint.count(is_command("WAIT")) >= 2; }));
  EXPECT_TRUE(contender.waiting());

  stream.pass();
  const LockGuard guard = contender.get();
  EXPECT_TRUE(exists(replica, "name"));
  EXPECT_TRUE(exists(prompt, "name"));
}

TEST_F(Replication, AGrantFromTheQueueWaitsForTheReplicaToo) {
  LockGuard holder{RedisLock{Client{primary.url()}, "name"}};
  Contender contender{lock};
  ASSERT_TRUE(has_waiters(client, "name", 1));
  stream.hold();
  EXPECT_EQ(holder.release(), Release::released);
  EXPECT_FALSE(contender.finishes(1s));

  stream.pass();
  const LockGuard guard = contender.get();
  EXPECT_EQ(replica.command({"GET", "name"}).text, primary.command({"GET", "name"}).text);
}

TEST_F(Replication, NoGrantIsMadeThatAFailoverWouldUndo) {
  stream.drop();
  EXPECT_FAILS(lock.try_acquire(300ms), Errc::not_replicated, "name", "replica_acks");
  EXPECT_TRUE(eventually([&] { return !exists(primary, "name"); }));

  promote_replica();
  EXPECT_TRUE(RedisLock(Client{replica.url()}, "name").try_acquire());
}

TEST_F(Replication, WithTheOptOutAHolderLearnsOfTheLossOnReconnecting) {
  stream.drop();
  const LockGuard guard{RedisLock{Client{endpoint.url() + "?replica_acks=0"}, "name", {.lease = 10min}}};
  EXPECT_EQ(endpoint.count(is_command("WAIT")), 0U);
  promote_replica();
  const LockGuard second{RedisLock{Client{replica.url()}, "name"}};

  endpoint.retarget(replica.port());
  primary.kill();
  EXPECT_TRUE(fires(guard.lost()));
  EXPECT_TRUE(second.held());
}

TEST_F(Replication, AFixedCountIsNeverLoweredAndAReleaseNeedsNoReplica) {
  const Client strict{primary.url(), {.replica_acks = 1}};
  LockGuard earlier{RedisLock{strict, "earlier"}};
  replica.pause();
  EXPECT_FAILS(RedisLock(strict, "name").try_acquire(), Errc::not_replicated, "name");
  EXPECT_EQ(earlier.release(), Release::released);

  replica.kill();
  EXPECT_FAILS(RedisLock(strict, "name").try_acquire(past_the_grace), Errc::not_replicated, "name");
  EXPECT_TRUE(eventually([&] { return keys(primary).empty(); }));
}

TEST_F(Replication, GrantsThatAreRolledBackInTurnDoNotLookLikeContention) {
  const ClientOptions options{.outage_timeout = 2s, .replica_acks = 1};
  replica.pause();
  Contender one{RedisLock{Client{primary.url(), options}, "name"}};
  Contender other{RedisLock{Client{primary.url(), options}, "name"}};
  EXPECT_FAILS(one.get(), Errc::not_replicated, "name");
  EXPECT_FAILS(other.get(), Errc::not_replicated, "name");
}

TEST_F(Replication, ALineDoesNotWaitForAMissingReplicaOneByOne) {
  // A WAIT of a second for each would take 100 s.
  const RedisLock strict{Client{primary.url(), {.outage_timeout = 500ms, .replica_acks = 1}}, "name"};
  replica.pause();
  std::deque<Contender> line;
  while (line.size() < 100) line.emplace_back(strict);
  EXPECT_FAILS(line.back().get(), Errc::not_replicated, "name");
}

TEST_F(Replication, ABacklogDoesNotWaitForAMissingReplicaBatchByBatch) {
  // A WAIT of 4 s for each three batches would take a minute.
  constexpr int calls = 12'000;
  const Client strict{primary.url(), {.command_timeout = 8s, .replica_acks = 1}};
  replica.pause();
  const auto refused = std::make_shared<std::atomic<int>>(0);
  for (int i = 0; i < calls; ++i) {
    RedisLock{strict, std::to_string(i)}.async_acquire(0ms,
                                                       [refused](std::error_code error, const LockGuard&) {
                                                         if (error == Errc::not_replicated) ++*refused;
                                                       });
  }
  EXPECT_TRUE(eventually([&] { return *refused == calls; }, 30s)) << *refused;
}

TEST_F(Replication, AFixedCountLeavesOutTheSlowest) {
  const Server prompt{{.replica_of = primary.port()}};
  replica.pause();
  const auto guard = RedisLock(Client{primary.url(), {.replica_acks = 1}}, "name").try_acquire(3s);
  EXPECT_TRUE(guard);
  EXPECT_TRUE(exists(prompt, "name"));
}

TEST_F(Replication, AnIdleHolderOnTheDefaultLeaseOutlastsADeadReplica) {
  const LockGuard guard{lock};
  replica.kill();
  ASSERT_TRUE(eventually([&] { return guard.remaining() < 20s; }, 15s));
  EXPECT_TRUE(eventually([&] { return guard.remaining() > 20s; }, 15s));
  EXPECT_FALSE(guard.lost().stop_requested());
}

TEST_F(Replication, AReplicaThatAnswersAsAPrimaryIsNotWrittenOff) {
  promote_replica();
  EXPECT_FAILS(lock.try_acquire(past_the_grace), Errc::not_replicated, "name");

  replica.command({"REPLICAOF", "127.0.0.1", std::to_string(primary.port())});
  replica.await_sync();
  // It may have been written off while it was catching up, but it counts again.
  EXPECT_TRUE(lock.try_acquire(forever));
  replica.pause();
  EXPECT_TRUE(eventually([&] {
    std::error_code error;
    return !lock.try_acquire(error) && error == Errc::not_replicated;
  }));
}

TEST_F(Replication, TheWaitIsRepeatedAfterNoscript) {
  const Client hasty{endpoint.url(), {.outage_timeout = 1s}};
  LockGuard guard{RedisLock{hasty, "held", {.reentrant = true}}};
  guard.extend(40s);
  stream.hold();

  // The WAIT behind a refused script has no write to wait for, and succeeds.
  primary.command({"SCRIPT", "FLUSH"});
  EXPECT_FAILS(RedisLock(hasty, "name", {.reentrant = true}).try_acquire(), Errc::not_replicated);
  primary.command({"SCRIPT", "FLUSH"});
  EXPECT_FAILS(guard.extend(10min), Errc::not_replicated);
  EXPECT_LE(guard.remaining(), 40s);
  primary.command({"SCRIPT", "FLUSH"});
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Replication, ARenewalDoesNotQueueBehindAnotherLocksWait) {
  const Client patient{endpoint.url(), {.command_timeout = 1min}};
  const LockGuard guard{RedisLock{patient, "held", {.lease = 3s}}};
  LockGuard leaving{RedisLock{patient, "leaving"}};

  // Grants that wait for replicas may take three of the four ordinary connections, and a release the last.
  std::deque<Contender> stuck;
  for (const char* name : {"stuck:1", "stuck:2", "stuck:3"}) {
    const Trap trap = endpoint.once(Fault::hold_reply, mentions(name));
    stuck.emplace_back(RedisLock{patient, name});
    ASSERT_TRUE(trap.wait());
  }
  const Trap trap = endpoint.once(Fault::hold_reply, mentions("leaving"));
  leaving.async_release();
  ASSERT_TRUE(trap.wait());

  EXPECT_FALSE(fires(guard.lost(), 4s));
  for (const Contender& contender : stuck) EXPECT_TRUE(contender.waiting());
  endpoint.pass();
}

TEST_F(Replication, OneWaitServesABatch) {
  constexpr std::size_t calls = 400;
  const auto granted = std::make_shared<std::atomic<std::size_t>>(0);
  endpoint.hold();
  for (std::size_t i = 0; i < calls; ++i) {
    RedisLock{client, "name:" + std::to_string(i)}.async_acquire(
        10s, [granted](std::error_code error, LockGuard) { *granted += error ? 0 : 1; });
  }
  endpoint.pass();
  ASSERT_TRUE(eventually([&] { return *granted == calls; }));
  EXPECT_THAT(endpoint.count(is_command("WAIT")), ::testing::AllOf(::testing::Gt(0U), ::testing::Lt(40U)));
}

TEST_F(Replication, AReadonlyServerIsLeftThoughItKeepsItsConnectionsOpen) {
  LockGuard guard{lock};
  const std::uint64_t before = guard.fencing_token();
  promote_replica();
  primary.command({"REPLICAOF", "127.0.0.1", std::to_string(replica.port())});
  // The address follows only after the client has come back to the old server and turned it down.
  const std::size_t connections = endpoint.total_connections();
  Contender contender{RedisLock{client, "other"}};
  ASSERT_TRUE(eventually([&] { return endpoint.total_connections() > connections; }));
  endpoint.retarget(replica.port());

  const LockGuard other = contender.get();
  EXPECT_TRUE(exists(replica, "other"));
  EXPECT_GT(other.fencing_token(), before);
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Replication, AnEndpointThatMovesToThePromotedReplicaDoesNotWaitForIt) {
  LockGuard guard{lock};
  primary.kill();
  promote_replica();
  endpoint.retarget(replica.port());

  EXPECT_TRUE(RedisLock(client, "other").try_acquire(past_the_grace));
  EXPECT_FALSE(RedisLock(Client{replica.url()}, "name").try_acquire());
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Replication, APrimaryThatRestartsFromASnapshotStillWaitsForItsReplica) {
  ASSERT_EQ(primary.command({"SAVE"}).text, "OK");
  promote_replica();
  primary.restart();
  std::error_code error;
  EXPECT_FALSE(lock.try_acquire(2s, error));
  EXPECT_THAT(error, ::testing::AnyOf(Errc::not_replicated, Errc::unavailable));
}

TEST_F(Replication, ADeposedPrimaryIsLeftThoughItStillTakesWrites) {
  promote_replica();
  endpoint.retarget(replica.port());
  const LockGuard guard{lock};
  EXPECT_TRUE(exists(replica, "name"));
}

TEST_F(Replication, AnEndpointThatSwingsBackToTheDeposedPrimaryGetsNothingThere) {
  promote_replica();
  endpoint.retarget(replica.port());
  ASSERT_TRUE(RedisLock(client, "other").try_acquire(past_the_grace));
  const LockGuard rival{RedisLock{Client{replica.url()}, "name"}};

  endpoint.retarget(primary.port());
  endpoint.cut();
  EXPECT_FAILS(lock.try_acquire(3s), Errc::unavailable, "replaced");
  endpoint.retarget(replica.port());
  EXPECT_TRUE(RedisLock(client, "other").try_acquire(default_timeout));
}

TEST_F(Replication, NorDoesAClientThatNeverSawItInCharge) {
  endpoint.retarget(replica.port());
  const auto connects = std::make_shared<std::atomic<int>>(0);
  const auto count = [connects](const Event& event) {
    *connects += event.kind == EventKind::connected ? 1 : 0;
  };
  const Client latecomer{endpoint.url(), {.observer = count}};
  EXPECT_FAILS(RedisLock(latecomer, "other").try_acquire(), Errc::unavailable);
  promote_replica();
  ASSERT_TRUE(RedisLock(latecomer, "other").try_acquire(default_timeout));
  // It connects anew once it has looked at the promoted server, unless it had looked before it connected.
  static_cast<void>(eventually([&] { return *connects > 1; }));

  endpoint.retarget(primary.port());
  endpoint.cut();
  EXPECT_FAILS(RedisLock(latecomer, "name").try_acquire(2s), Errc::unavailable, "replaced");
}

TEST_F(Replication, AnEndpointIsWatchedAfterItsReplicaWasWrittenOff) {
  replica.pause();
  ASSERT_TRUE(lock.try_acquire(forever));
  std::this_thread::sleep_for(1s);  // until the write-off's own look is over
  stream.cut();
  stream.refuse();
  replica.resume();
  promote_replica();
  endpoint.retarget(replica.port());
  EXPECT_TRUE(eventually([&] {
    const LockGuard guard{lock};
    return exists(replica, "name");
  }));
}

struct Absence {
  const char* name;
  void (Server::*strike)();
  Command denied;
};

class MissingReplica : public Replication, public ::testing::WithParamInterface<Absence> {};

TEST_P(MissingReplica, CostsOnePauseAndNoHold) {
  Command user{"ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all"};
  user.insert(user.end(), GetParam().denied.begin(), GetParam().denied.end());
  ASSERT_EQ(primary.command(user).text, "OK");
  const Client app{"redis://app:secret@" + primary.address()};
  LockGuard holder{RedisLock{app, "held"}};

  (replica.*GetParam().strike)();
  EXPECT_FAILS(RedisLock(app, "name").try_acquire(), Errc::not_replicated);
  EXPECT_TRUE(RedisLock(app, "name").try_acquire(forever));
  EXPECT_TRUE(RedisLock(app, "next").try_acquire());
  holder.extend(1min);
  EXPECT_EQ(holder.release(), Release::released);
}

INSTANTIATE_TEST_SUITE_P(Replication, MissingReplica,
                         ::testing::Values(Absence{"Frozen", &Server::pause, {}},
                                           Absence{"DeadWithoutRole", &Server::kill, {"-role"}},
                                           Absence{"FrozenWithWaitAlone", &Server::pause, {"-@dangerous"}}),
                         [](const auto& one) { return one.param.name; });

using NoReplicas = ProxiedServer;

TEST_F(NoReplicas, CostNoWaitAndOnlyAnOccasionalQuestion) {
  const Stopwatch stopwatch;
  for (int i = 0; i < 300; ++i) LockGuard{RedisLock{client, "name:" + std::to_string(i)}}.release();
  EXPECT_EQ(proxy.count(is_command("WAIT")), 0U);
  EXPECT_LE(static_cast<long>(proxy.count(is_command("ROLE"))), stopwatch.elapsed() / 250ms + 4);

  ASSERT_TRUE(is_fully_connected(proxy));
  proxy.forget_commands();
  std::this_thread::sleep_for(600ms);
  EXPECT_EQ(proxy.count(is_command("ROLE")) + proxy.count(is_command("INFO")), 0U);
}

TEST_F(NoReplicas, UntilOneJoinsWhichIsThenWaitedFor) {
  const RedisLock lock{client, "name"};
  EXPECT_TRUE(lock.try_acquire());
  Server replica{{.replica_of = server.port()}};
  replica.pause();
  EXPECT_TRUE(eventually([&] {
    std::error_code error;
    return !lock.try_acquire(error) && error == Errc::not_replicated;
  }));
}

}  // namespace
}  // namespace redislock::testing
