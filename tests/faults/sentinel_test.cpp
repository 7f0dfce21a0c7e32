#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>
#include <redislock/redislock.hpp>

#include "route/contacts.hpp"
#include "route/topology.hpp"
#include "support/fake_server.hpp"
#include "support/suite.hpp"
#include "support/write_off.hpp"
#include "testing/resp.hpp"

namespace redislock::testing {
namespace {

/// A sentinel that names one server, come what may, and refuses all else.
FakeServer::Script names(const Server& server) {
  return [port = std::to_string(server.port())](const Command& command) -> FakeServer::Answer {
    if (command.at(1) != "GET-MASTER-ADDR-BY-NAME") return {"-NOPERM no permissions\r\n"};
    return {detail::encode_command({"127.0.0.1", port})};
  };
}

std::string url_of(const std::string& sentinels) { return "redis+sentinel://" + sentinels + "/main"; }

TEST(SentinelDiscovery, PassesOverDeadAndFrozenSentinelsAndThenDoesWithoutThem) {
  Sentinel deployment{{.sentinels = 3}};
  const Server& primary = deployment.primary();
  deployment.sentinels()[0].kill();
  deployment.sentinels()[1].pause();
  const Client client{deployment.url()};
  const LockGuard guard{RedisLock{client, "name"}};
  EXPECT_TRUE(exists(primary, "name"));

  deployment.sentinels()[2].kill();
  primary.command({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_TRUE(RedisLock(client, "other").try_acquire(forever));
  EXPECT_FAILS(RedisLock(Client{deployment.url(), {.connect_timeout = 200ms, .command_timeout = 200ms}}, "x")
                   .try_acquire(),
               Errc::unavailable);
}

TEST(SentinelDiscovery, UsesTheSentinelsOwnCredentials) {
  Sentinel deployment{{.server = {.password = "for-data"}, .sentinel_password = "for-sentinels"}};
  EXPECT_TRUE(RedisLock(Client{deployment.url()}, "name").try_acquire(5s));

  const std::string url = url_of(":for-data@" + deployment.sentinels()[0].address());
  EXPECT_FAILS(RedisLock(Client{url}, "name").try_acquire(5s), Errc::denied, "sentinel");
  EXPECT_FAILS(RedisLock(Client{url + "?sentinel_password=for-data"}, "name").try_acquire(5s), Errc::denied,
               "sentinel");
}

TEST(SentinelDiscovery, NamesAServiceThatNoSentinelKnows) {
  Sentinel deployment;
  const Client client{"redis+sentinel://" + deployment.sentinels()[0].address() + "/mian"};
  EXPECT_FAILS(RedisLock(client, "name").try_acquire(5s), Errc::invalid_argument, "mian");
}

TEST(SentinelDiscovery, PassesOverASentinelThatNamesAReplica) {
  Sentinel deployment;
  const FakeServer stale{names(*deployment.replicas()[0])};
  const Client client{
      url_of("127.0.0.1:" + std::to_string(stale.port()) + "," + deployment.sentinels()[0].address())};
  const LockGuard guard{RedisLock{client, "name"}};
  EXPECT_TRUE(exists(deployment.primary(), "name"));
}

TEST(SentinelDiscovery, GoesBackToAnOlderEpochOnlyOnTheWordOfAMajority) {
  const Server deposed;
  const Server promoted;
  const auto tells_of = [](const Server& server, const std::string& epoch) {
    return [=, otherwise = names(server)](const Command& command) -> FakeServer::Answer {
      if (command.at(1) != "MASTER") return otherwise(command);
      return {detail::encode_command({"ip", "127.0.0.1", "port", "1", "config-epoch", epoch})};
    };
  };
  std::atomic<bool> set_up_anew{false};
  std::optional<FakeServer> informed{tells_of(promoted, "2")};
  const FakeServer stale{tells_of(deposed, "1")};
  const FakeServer third{[&](const Command& command) {
    return set_up_anew ? tells_of(deposed, "1")(command) : FakeServer::Answer{"-LOADING not yet\r\n"};
  }};
  const std::string sentinels =
      fmt::format("127.0.0.1:{},127.0.0.1:{},127.0.0.1:{}", informed->port(), stale.port(), third.port());
  const net::Dialer dialer{net::parse_url(url_of(sentinels), {}).or_throw()};
  const auto topology = route::make_topology(dialer);
  const auto primary = [&] { return topology->discover({}).or_throw().shards.at(0).primary.port; };

  EXPECT_EQ(primary(), promoted.port());
  informed.reset();
  EXPECT_FAILS(primary(), Errc::unavailable);
  set_up_anew = true;
  EXPECT_EQ(primary(), deposed.port());
}

TEST(SentinelDiscovery, WarnsIfItMayAskOnlyForTheAddress) {
  const Server server;
  const FakeServer sentinel{names(server)};
  const auto warned = std::make_shared<std::atomic<bool>>(false);
  const auto observer = [warned](const Event& event) {
    if (event.kind == EventKind::warning && event.message.find("SENTINEL") != std::string::npos)
      *warned = true;
  };
  const Client client{url_of("127.0.0.1:" + std::to_string(sentinel.port())), {.observer = observer}};
  EXPECT_TRUE(RedisLock(client, "name").try_acquire(5s));
  EXPECT_TRUE(eventually([&] { return warned->load(); }));
}

TEST(SentinelDiscovery, HearsOfASwitchWithTheDocumentedRights) {
  Sentinel deployment;
  Server& sentinel = deployment.sentinels()[0];
  ASSERT_EQ(sentinel
                .command({"ACL", "SETUSER", "locks", "on", ">secret", "resetchannels", "&+switch-master",
                          "+subscribe", "+sentinel|get-master-addr-by-name", "+sentinel|master",
                          "+sentinel|replicas", "+sentinel|sentinels", "+sentinel|ckquorum"})
                .text,
            "OK");
  const net::Dialer dialer{
      net::parse_url(deployment.url(), {.sentinel_credentials = {"locks", "secret"}}).or_throw()};
  const auto topology = route::make_topology(dialer);
  EXPECT_EQ(topology->discover({}).or_throw().warning, "");

  const Server& successor = deployment.failover();
  const Stopwatch stopwatch;
  EXPECT_TRUE(topology->await_change(Clock::now() + 20s, {}));
  EXPECT_LT(stopwatch.elapsed(), 10s);
  EXPECT_EQ(topology->discover({}).or_throw().shards.at(0).primary.port, successor.port());
}

TEST(SentinelFailover, AFreshClientGetsNothingFromAPrimaryWhoseReplicaWasJustPromoted) {
  Sentinel deployment{{.pace = SentinelPace::stock}};
  deployment.replicas()[0]->command({"REPLICAOF", "NO", "ONE"});
  ASSERT_TRUE(eventually([&] { return deployment.primary().info("connected_slaves") == "0"; }));
  EXPECT_FAILS(RedisLock(Client{deployment.url()}, "name").try_acquire(1s), Errc::not_replicated);
}

TEST(SentinelFailover, ADeadReplicaIsWrittenOffOnlyOnTheWordOfAQuorum) {
  // The sentinels are slow to call each other down, so that the client must judge their silence itself.
  Sentinel deployment{{.sentinels = 3, .down_after = 1min}};
  const Client client{deployment.url()};
  const RedisLock lock{client, "name"};
  EXPECT_TRUE(lock.try_acquire(5s));
  deployment.sentinels()[1].kill();
  deployment.sentinels()[2].kill();
  deployment.replicas()[0]->kill();
  EXPECT_FAILS(lock.try_acquire(8s), Errc::not_replicated);
  EXPECT_FAILS(RedisLock(Client{deployment.url()}, "name").try_acquire(), Errc::not_replicated);

  deployment.sentinels()[1].restart();
  EXPECT_TRUE(lock.try_acquire(forever));
  // The sentinels still list it, but it has been gone for too long to hold up a new client.
  EXPECT_TRUE(RedisLock(Client{deployment.url()}, "other").try_acquire(2s));
}

std::string url_of(std::initializer_list<std::uint16_t> ports) {
  std::string sentinels;
  for (const std::uint16_t port : ports) sentinels += ",127.0.0.1:" + std::to_string(port);
  return url_of(sentinels.substr(1));
}

TEST(SentinelWitnesses, ThatMayOnlyNameThePrimaryVouchOnlyAsAMajority) {
  const Server primary;
  const FakeServer first{names(primary)};
  const FakeServer second{names(primary)};
  const detail::Port dead;
  const detail::Port also_dead;
  EXPECT_FALSE(writes_off_a_replica(url_of({first.port(), dead.number(), also_dead.number()})));
  EXPECT_TRUE(writes_off_a_replica(url_of({first.port(), dead.number(), second.port()})));
}

/// A sentinel that has this answer to CKQUORUM, and last heard from `server` this long ago.
FakeServer::Script watches(const Server& server, std::chrono::milliseconds silent,
                           const std::string& quorum) {
  return [=, port = std::to_string(server.port())](const Command& command) -> FakeServer::Answer {
    const std::string& topic = command.at(1);
    if (topic == "GET-MASTER-ADDR-BY-NAME") return {detail::encode_command({"127.0.0.1", port})};
    if (topic == "CKQUORUM") return {quorum + "\r\n"};
    if (topic != "MASTER") return {"*0\r\n"};
    return {detail::encode_command({"ip", "127.0.0.1", "port", port, "role-reported", "master",
                                    "last-ok-ping-reply", std::to_string(silent.count())})};
  };
}

TEST(SentinelWitnesses, DoNotVouchWhileOneWithAQuorumMissesThePrimary) {
  const Server primary;
  const FakeServer informed{watches(primary, 100ms, "+OK")};
  const FakeServer doubting{watches(primary, 5s, "+OK")};
  const FakeServer isolated{watches(primary, 5s, "-NOQUORUM")};
  EXPECT_FALSE(writes_off_a_replica(url_of({informed.port(), doubting.port()})));
  EXPECT_TRUE(writes_off_a_replica(url_of({informed.port(), isolated.port()})));
}

TEST(SentinelWitnesses, GetNoMoreThanTheirLimitToAcceptAConnection) {
  const FakeServer mute{[](const Command&) { return FakeServer::Answer{}; }};
  const net::Dialer dialer = dialer_for(url_of({mute.port()}) + "?sentinel_password=pw&connect_timeout=30s");
  route::Contact witness{dialer, dialer.settings().addresses.front(), net::Peer::sentinel, 50ms};
  const Stopwatch stopwatch;
  EXPECT_TRUE(witness.ask({{"PING"}}, {}).failed_with(Errc::unavailable));
  EXPECT_LT(stopwatch.elapsed(), 20s);
}

struct Takeover {
  const char* name;
  SentinelOptions options;
  void (Server::*strike)();  ///< Null for SENTINEL FAILOVER.
};

using SentinelTakeover = ::testing::TestWithParam<Takeover>;

TEST_P(SentinelTakeover, KeepsTheHoldItsWaiterAndTheOrderOfTokens) {
  Sentinel deployment{GetParam().options};
  const Client client{deployment.url()};
  const Client rival{deployment.url(), {.outage_timeout = 30s}};
  LockGuard guard{RedisLock{client, "name"}};
  const std::uint64_t token = guard.fencing_token();
  Contender waiter{RedisLock{rival, "name"}};
  ASSERT_TRUE(has_waiters(client, "name", 1));

  Server& old = deployment.primary();
  if (GetParam().strike != nullptr) (old.*GetParam().strike)();
  const Server& successor =
      GetParam().strike != nullptr ? deployment.await_successor(old) : deployment.failover();

  // At the stock pace, the old primary would take this write for ten more seconds.
  const LockGuard other{RedisLock{client, "other"}, 9s};
  EXPECT_TRUE(exists(successor, "other"));
  guard.extend(1min);
  EXPECT_TRUE(waiter.waiting());
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_GT(waiter.get().fencing_token(), token);
}

INSTANTIATE_TEST_SUITE_P(
    Sentinel, SentinelTakeover,
    ::testing::Values(Takeover{"ForcedWithOneReplica", {.pace = SentinelPace::stock}, nullptr},
                      Takeover{
                          "ForcedWithTwoReplicas", {.replicas = 2, .pace = SentinelPace::stock}, nullptr},
                      Takeover{"AfterACrash", {.sentinels = 3}, &Server::kill},
                      Takeover{"AfterAFreeze", {}, &Server::pause}),
    [](const auto& one) { return one.param.name; });

}  // namespace
}  // namespace redislock::testing
