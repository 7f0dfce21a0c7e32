#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <future>
#include <optional>
#include <redislock/redislock.hpp>

#include "route/slot.hpp"
#include "scripts.hpp"
#include "support/cork.hpp"
#include "support/fake_server.hpp"
#include "support/suite.hpp"
#include "support/write_off.hpp"
#include "testing/resp.hpp"

namespace redislock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// Names that fall on the first, second and third shard.
const std::vector<std::string> spread{"b", "c", "a"};

bool is_redis_6(const Server& server) { return server.info("redis_version").starts_with("6."); }

/// How many errors of this kind the nodes have sent.
int errors(Cluster& cluster, const std::string& kind) {
  int total = 0;
  for (const Server& node : cluster.nodes()) {
    const std::string stat = node.info("errorstat_" + kind);
    if (!stat.empty()) total += std::stoi(stat.substr(stat.find('=') + 1));
  }
  return total;
}

void expect_every_shard_works(Cluster& cluster, const Client& client) {
  for (const std::string& name : spread) {
    LockGuard guard{RedisLock{client, name}};
    EXPECT_TRUE(exists(cluster.owner(name), name));
    Contender waiter{RedisLock{Client{cluster.url()}, name}};
    ASSERT_TRUE(has_waiters(client, name, 1));
    const std::uint64_t token = guard.fencing_token();
    EXPECT_EQ(guard.release(), Release::released);
    EXPECT_GT(waiter.get().fencing_token(), token);
  }
}

class OnCluster : public ::testing::Test {
 protected:
  Cluster cluster;
  Client client{cluster.url()};
  Client rival{cluster.url()};
};

TEST_F(OnCluster, AllKeysOfALockShareASlotWhateverItsName) {
  const std::vector<std::string> names{"a{b",    "a}b",   "{}",  "a{}b{c}",
                                       "{a}{b}", "{{a}}", "a:b", {"\0\xff{", 3}};
  for (const std::string prefix : {"", "app:", "{app}:"}) {
    const Client holder{cluster.url(), {.prefix = prefix}};
    const Client other{cluster.url(), {.prefix = prefix}};
    for (const std::string& name : names) {
      SCOPED_TRACE(prefix + name);
      for (const Server& node : cluster.nodes()) node.command({"FLUSHALL"});
      LockGuard guard{RedisLock{holder, name}};
      const std::uint64_t token = guard.fencing_token();
      Contender waiter{RedisLock{other, name}};
      ASSERT_TRUE(has_waiters(holder, name, 1));

      const std::vector<std::string> made = keys(cluster.owner(prefix + name));
      EXPECT_EQ(made.size(), 3U);
      for (const std::string& key : made) EXPECT_EQ(cluster.slot_of(key), route::slot_of(prefix + name));
      EXPECT_EQ(guard.release(), Release::released);
      EXPECT_GT(waiter.get().fencing_token(), token);
    }
  }
  EXPECT_EQ(errors(cluster, "CROSSSLOT") + errors(cluster, "MOVED"), 0);

  const LockGuard bare{RedisLock{client, "x"}};
  EXPECT_TRUE(RedisLock(rival, "{x}").try_acquire());
  EXPECT_FAILS(RedisLock(client, ""), Errc::invalid_argument);
  EXPECT_FAILS(Client(cluster.url(), {.prefix = "open{"}), Errc::invalid_argument, "prefix");
}

TEST_F(OnCluster, APlainUrlWorksWhateverMayBeAsked) {
  for (const Command& denied : std::vector<Command>{{}, {"-info"}, {"-cluster"}, {"-info", "-cluster"}}) {
    SCOPED_TRACE(::testing::PrintToString(denied));
    Command user{"ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all"};
    user.insert(user.end(), denied.begin(), denied.end());
    for (const Server& node : cluster.nodes()) ASSERT_EQ(node.command(user).text, "OK");
    expect_every_shard_works(cluster, Client{"redis://app:secret@" + cluster.nodes()[1].address()});
  }
}

TEST_F(OnCluster, NodesThatAnnounceNoHostAreReachedByTheSeedsHost) {
  if (is_redis_6(cluster.nodes()[0])) GTEST_SKIP() << "Redis 6 always announces a host";
  for (const Server& node : cluster.nodes()) {
    ASSERT_EQ(node.command({"CONFIG", "SET", "cluster-preferred-endpoint-type", "unknown-endpoint"}).text,
              "OK");
  }
  expect_every_shard_works(cluster, client);
  const Cluster::Migration migration = cluster.begin_migration("name");
  const LockGuard guard{RedisLock{client, "name"}};
  EXPECT_EQ(migration.target.command({"CLUSTER", "COUNTKEYSINSLOT", std::to_string(migration.slot)}).integer,
            1);
}

TEST_F(OnCluster, HoldsAreTakenRenewedAndReleasedInAHalfMigratedSlot) {
  const LockOptions brief{.lease = 2s};
  const auto every_kind = [&](const Client& by, const std::string& stem) {
    return std::vector<Lockable>{RedisLock{by, stem + "plain", brief},
                                 RedisLock{by, stem + "nested", {.lease = 2s, .reentrant = true}},
                                 ReadWriteLock{by, stem + "shared", brief},
                                 Semaphore{by, stem + "pool", 1, brief},
                                 MultiLock{by, {stem + "one", stem + "two"}, brief}};
  };
  std::deque<LockGuard> guards;
  for (const char* stem : {"{s}stays:", "{s}moves:"}) {
    for (const Lockable& lock : every_kind(client, stem)) guards.emplace_back(lock);
  }
  const std::uint64_t token = guards.front().fencing_token();
  const Cluster::Migration migration = cluster.begin_migration("s");
  for (const std::string& key : keys(migration.source)) {
    if (key.starts_with("{s}moves:")) cluster.move_key(migration, key);
  }
  for (const Lockable& lock : every_kind(client, "{s}new:")) guards.emplace_back(lock);

  // The target has then no script, so each is sent twice, and needs ASKING twice.
  migration.target.command({"SCRIPT", "FLUSH"});
  EXPECT_FALSE(fires(guards.back().lost(), 3s));
  EXPECT_GT(errors(cluster, "ASK"), 0);
  EXPECT_EQ(errors(cluster, "MOVED"), 0);

  for (const char* stem : {"{s}stays:", "{s}moves:", "{s}new:"}) {
    for (const Lockable& lock : every_kind(rival, stem)) {
      SCOPED_TRACE(stem + std::to_string(guards.size()));
      EXPECT_FALSE(lock.try_acquire());
      Contender waiter{lock};
      EXPECT_GE(guards.front().fencing_token(), token);
      EXPECT_EQ(guards.front().release(), Release::released);
      EXPECT_GT(waiter.get().fencing_token(), token);
      guards.pop_front();
    }
  }
  if (!is_redis_6(migration.source)) {
    EXPECT_GT(errors(cluster, "TRYAGAIN"), 0);
  }
}

TEST_F(OnCluster, AHeldLockIsNotGrantedOnTheTargetForSharingACallWithAFreeOne) {
  const Client redisson{cluster.url(), {.dialect = Dialect::redisson}};
  const LockOptions nested{.reentrant = true};
  EXPECT_TRUE(RedisLock(redisson, "{s}first", nested).try_acquire(default_timeout));
  const LockGuard holder{RedisLock{rival, "{s}held", nested}};
  cluster.begin_migration("s");

  const auto attempt = [&](const char* name) {
    const auto outcome = std::make_shared<std::promise<std::error_code>>();
    RedisLock{redisson, name, nested}.async_acquire(
        0s, [outcome](std::error_code error, LockGuard) { outcome->set_value(error); });
    return outcome->get_future();
  };
  std::optional<Cork> together{std::in_place};
  auto held = attempt("{s}held");
  auto free = attempt("{s}free");
  together.reset();
  EXPECT_EQ(held.get(), Errc::timeout);
  EXPECT_EQ(free.get(), std::error_code{});
}

TEST_F(OnCluster, RedirectsThatGoRoundInACircleEnd) {
  EXPECT_TRUE(RedisLock(client, "name").try_acquire(5s));
  const Cluster::Migration migration = cluster.begin_migration("name");
  migration.target.command({"CLUSTER", "SETSLOT", std::to_string(migration.slot), "STABLE"});
  EXPECT_FAILS(RedisLock(client, "name").try_acquire(500ms), Errc::unavailable, "name");
  EXPECT_LT(errors(cluster, "MOVED"), 500);
}

TEST_F(OnCluster, AHoldAndItsWaiterFollowTheirSlot) {
  LockGuard guard{RedisLock{client, "name"}};
  Contender waiter{RedisLock{rival, "name"}};
  ASSERT_TRUE(has_waiters(client, "name", 1));
  const Cluster::Migration migration = cluster.begin_migration("name");
  cluster.finish_migration(migration);

  if (!is_redis_6(migration.target)) {
    EXPECT_TRUE(eventually([&] {
      return !migration.target.command({"PUBSUB", "SHARDCHANNELS"}).elements.empty();
    }));
  }
  guard.extend(1min);
  EXPECT_TRUE(waiter.waiting());

  // This time the release falls in the gap that the lost subscription leaves.
  cluster.finish_migration(cluster.begin_migration("name"));
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_TRUE(waiter.get().held());

  const int redirects = errors(cluster, "MOVED");
  for (int i = 0; i < 50; ++i) EXPECT_TRUE(RedisLock(client, "{name}" + std::to_string(i)).try_acquire());
  EXPECT_LT(errors(cluster, "MOVED"), redirects + 10);
}

TEST_F(OnCluster, AWakeUpDoesNotCrossTheClusterBus) {
  const Server& owner = cluster.owner("name");
  if (is_redis_6(owner)) GTEST_SKIP() << "Redis 6 has no sharded channels";
  LockGuard guard{RedisLock{client, "name"}};
  Contender waiter{RedisLock{rival, "name"}};
  ASSERT_TRUE(has_waiters(client, "name", 1));
  ASSERT_TRUE(eventually([&] { return !owner.command({"PUBSUB", "SHARDCHANNELS"}).elements.empty(); }));
  guard.release();
  EXPECT_TRUE(waiter.get().held());

  EXPECT_THAT(owner.info("cmdstat_spublish"), HasSubstr("calls="));
  EXPECT_THAT(owner.command({"CLUSTER", "INFO"}).text, Not(HasSubstr("publish")));
}

/// A cluster of one node, which gives a proxy's address as its own.
class ProxiedCluster : public ::testing::Test {
 protected:
  void SetUp() override {
    proxy.retarget(node.port());
    Command assign{"CLUSTER", "ADDSLOTS"};
    for (std::size_t slot = 0; slot < route::slot_count; ++slot) assign.push_back(std::to_string(slot));
    ASSERT_EQ(node.command(assign).text, "OK");
    ASSERT_TRUE(eventually([&] { return node.command({"GET", "any"}).type == Reply::Type::nil; }, 30s));
  }

  Proxy proxy{std::uint16_t{0}};
  const std::string port = std::to_string(proxy.port());
  const Server node{{.arguments = {"--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1",
                                   "--cluster-announce-port", port}}};
  const std::string url = "redis+cluster://127.0.0.1:" + port;
  const Client client{url, {.command_timeout = 1min}};
};

TEST_F(ProxiedCluster, AShardedMessageWakesAWaiter) {
  if (is_redis_6(node)) GTEST_SKIP() << "Redis 6 has no sharded channels";
  LockGuard holder{RedisLock{Client{url}, "name"}};
  Contender waiter{RedisLock{client, "name"}};
  ASSERT_TRUE(eventually([&] { return !node.command({"PUBSUB", "SHARDCHANNELS"}).elements.empty(); }));
  // No poll follows one that is unanswered.
  ASSERT_TRUE(proxy.once(Fault::hold_request, is_script(scripts::poll)).wait());
  holder.release();
  const LockGuard granted = waiter.get();
  EXPECT_TRUE(granted.held());
  proxy.pass();
}

TEST_F(ProxiedCluster, AMultiLockInOneSlotCostsOneRoundTripEachWay) {
  const MultiLock lock{client, {"{t}a", "{t}b"}};
  ASSERT_TRUE(lock.try_acquire(default_timeout));  // connects, and loads the script

  // With every reply held back, only what the first round sends can reach the node.
  proxy.hold(Direction::to_client);
  Contender taker{lock};
  EXPECT_TRUE(eventually([&] { return keys(node).size() == 2; }));
  proxy.forget_commands();
  proxy.pass();
  LockGuard guard = taker.get();
  EXPECT_EQ(proxy.count(mentions("{t}")), 0U);
  proxy.hold(Direction::to_client);
  guard.async_release();
  EXPECT_TRUE(eventually([&] { return keys(node).empty(); }));
  proxy.pass();
}

TEST(ClusterFaults, ADeadNodeDoesNotStallTheOthers) {
  Cluster cluster{{.server = {.arguments = {"--cluster-require-full-coverage", "no"}}}};
  const Client client{cluster.url(), {.outage_timeout = 1min, .command_timeout = 1min}};
  expect_every_shard_works(cluster, client);
  const LockGuard stranded{RedisLock{client, "{b}held", {.lease = 2s}}};
  const LockGuard safe{RedisLock{client, "{a}held", {.lease = 2s}}};
  LockGuard passed{RedisLock{Client{cluster.url()}, "c"}};

  // It is the first seed, and the one that the client has asked for the map.
  Server& dead = cluster.owner("b");
  dead.pause();
  Contender stuck{RedisLock{client, "b"}};
  EXPECT_TRUE(fires(stranded.lost()));
  Contender waiter{RedisLock{client, "c"}};
  ASSERT_TRUE(has_waiters(client, "c", 1));
  passed.release();
  EXPECT_TRUE(waiter.get().held());
  EXPECT_TRUE(Contender(RedisLock(client, "a")).get().held());
  EXPECT_TRUE(safe.held());
  EXPECT_TRUE(stuck.waiting());

  dead.kill();
  EXPECT_TRUE(RedisLock(Client{cluster.url()}, "a").try_acquire(5s));
  EXPECT_FAILS(RedisLock(Client{cluster.url()}, "b").try_acquire(), Errc::unavailable);
}

TEST(ClusterFaults, AHoldAndItsWaiterOutlastAForcedFailoverAndThenACrash) {
  Cluster cluster{{.replicas = 1}};
  const Client client{cluster.url()};
  const Client rival{cluster.url(), {.outage_timeout = 30s}};
  LockGuard guard{RedisLock{client, "name", {.lease = 1min}}};
  const std::uint64_t token = guard.fencing_token();
  Contender waiter{RedisLock{rival, "name"}};
  ASSERT_TRUE(has_waiters(client, "name", 1));

  Server& second = cluster.failover(cluster.owner("name"));
  cluster.settle();
  guard.extend(2min);
  second.kill();
  const Server& third = cluster.await_successor(second, "name");
  guard.extend(3min);
  EXPECT_GT(time_to_live(third, "name"), 2min);
  EXPECT_TRUE(waiter.waiting());
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_GT(waiter.get().fencing_token(), token);
}

TEST(ClusterFaults, ADeadReplicaIsWrittenOffOnlyOnTheWordOfAnotherPrimary) {
  // The nodes are slow to suspect each other, as in production, so the cluster stays up throughout.
  Cluster cluster{{.replicas = 1}};
  for (const Server& node : cluster.nodes()) node.command({"CONFIG", "SET", "cluster-node-timeout", "60000"});
  const RedisLock lock{Client{cluster.url()}, "b"};
  EXPECT_TRUE(lock.try_acquire(5s));
  for (const int index : {1, 2, 3}) cluster.nodes()[index].kill();
  EXPECT_FAILS(lock.try_acquire(7s), Errc::not_replicated);
  EXPECT_FAILS(RedisLock(Client{cluster.url()}, "b").try_acquire(), Errc::not_replicated);

  cluster.nodes()[1].restart();
  EXPECT_TRUE(lock.try_acquire(forever));
}

/// A cluster that gains a shard, of which its clients hear only by redirects.
class GrowingCluster : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const Server* node : {&cluster.nodes()[0], &cluster.nodes()[1], &source, &replica}) {
      ASSERT_EQ(node->command({"CLUSTER", "MEET", "127.0.0.1", std::to_string(newcomer.port())}).text, "OK");
    }
    ASSERT_TRUE(eventually([&] { return replica.command({"CLUSTER", "REPLICATE", id}).text == "OK"; }));
    ASSERT_TRUE(eventually([&] { return says(newcomer, "NODES", "slave " + id); }));
    ASSERT_TRUE(eventually([&] { return says(source, "NODES", id); }));
    replica.await_sync();
    // It serves only after one node timeout, so that is raised last. The replica's keeps its gossip frequent.
    const auto serves = [&] { return says(newcomer, "INFO", "cluster_state:ok"); };
    ASSERT_TRUE(eventually(serves));
    newcomer.command({"CONFIG", "SET", "cluster-node-timeout", "60000"});
    ASSERT_TRUE(eventually(serves));
  }

  static bool says(const Server& node, const std::string& question, const std::string& text) {
    return node.command({"CLUSTER", question}).text.find(text) != std::string::npos;
  }

  /// It has its map from the first node, and waits for that node for longer than the test lasts.
  static Client connect(const std::string& url) {
    const Client client{url, {.command_timeout = 2min}};
    EXPECT_TRUE(RedisLock(client, "c").try_acquire(default_timeout));
    return client;
  }

  void set_slot(const Server& node, const std::string& state, const std::string& other) const {
    EXPECT_EQ(node.command({"CLUSTER", "SETSLOT", slot, state, other}).text, "OK");
  }

  void expect_grants_to_await_the_replica(const std::vector<Client>& clients) {
    replica.pause();
    ASSERT_EQ(newcomer.command({"CLIENT", "KILL", "TYPE", "replica"}).integer, 1);
    std::deque<Contender> contenders;
    for (const Client& client : clients) {
      const Contender& contender =
          contenders.emplace_back(RedisLock{client, "{a}" + std::to_string(++names)});
      const std::string all = std::to_string(contenders.size());
      EXPECT_TRUE(
          eventually([&] { return newcomer.info("blocked_clients") == all || !contender.waiting(); }));
      EXPECT_TRUE(contender.waiting()) << "grant " << names << " counted without the replica";
    }
    replica.resume();
    for (Contender& contender : contenders) EXPECT_TRUE(contender.get().held());
  }

  const ServerOptions member{.arguments = {"--cluster-enabled", "yes", "--cluster-node-timeout", "2000",
                                           "--repl-ping-replica-period", "1"}};
  const Server newcomer{member};
  Server replica{member};
  Cluster cluster{{.node_timeout = 60s}};
  Server& source = cluster.owner("a");
  const std::string id = newcomer.command({"CLUSTER", "MYID"}).text;
  const std::string slot = std::to_string(cluster.slot_of("a"));
  int names = 0;
};

TEST_F(GrowingCluster, ANodeMetByARedirectWaitsForAReplicaThatItHasLostSightOf) {
  const Command user{"ACL", "SETUSER", "app",   "on",       ">secret",
                     "~*",  "&*",      "+@all", "-cluster", "+cluster|slots"};
  for (const Server& node : cluster.nodes()) ASSERT_EQ(node.command(user).text, "OK");
  ASSERT_EQ(newcomer.command(user).text, "OK");
  const Client asked = connect(cluster.url());
  const Client moved = connect(cluster.url());
  const Client restricted = connect("redis+cluster://app:secret@" + cluster.nodes()[0].address());
  cluster.nodes()[0].pause();

  // While it imports its first slot, it is in no slot map.
  set_slot(newcomer, "IMPORTING", source.command({"CLUSTER", "MYID"}).text);
  set_slot(source, "MIGRATING", id);
  expect_grants_to_await_the_replica({asked});

  replica.await_sync();
  set_slot(newcomer, "NODE", id);
  set_slot(source, "NODE", id);
  ASSERT_TRUE(eventually([&] {
    return std::ranges::any_of(newcomer.command({"CLUSTER", "SLOTS"}).elements,
                               [](const Reply& range) { return range.elements.size() > 3; });
  }));
  expect_grants_to_await_the_replica({moved, restricted});
}

/// A cluster of two shards: a real server, and a peer whose clock reads 100 s and who gives this answer to
/// CLUSTER NODES.
class ClusterWitness : public ::testing::Test {
 protected:
  bool vouches(const std::string& nodes, Clock::duration missing_for = 5s) {
    const auto shard = [](const std::string& slot, std::uint16_t port, const std::string& id) {
      return "*3\r\n:" + slot + "\r\n:" + slot + "\r\n*3\r\n+127.0.0.1\r\n:" + std::to_string(port) +
             "\r\n+" + id + "\r\n";
    };
    std::atomic<std::uint16_t> port{0};
    const FakeServer peer{[&](const Command& command) -> FakeServer::Answer {
      if (command[0] == "TIME") return {detail::encode_command({"100", "0"})};
      if (command.at(1) == "NODES") return {nodes};
      if (command.at(1) == "INFO") return {"+cluster_state:ok\r\n"};
      return {"*2\r\n" + shard("0", primary.port(), "p") + shard("1", port, "q")};
    }};
    port = peer.port();
    return writes_off_a_replica("redis+cluster://127.0.0.1:" + std::to_string(port), missing_for);
  }

  static std::string shows(const std::string& ping_and_pong) {
    const std::string line = "p h:1@2 master - " + ping_and_pong + " 1 connected 0\n";
    return "$" + std::to_string(line.size()) + "\r\n" + line + "\r\n";
  }

  const Server primary;
};

TEST_F(ClusterWitness, VouchesOnlyForAPrimaryThatItHasHeardFromSinceTheReplicaWentMissing) {
  EXPECT_TRUE(vouches(shows("0 99000")));
  EXPECT_FALSE(vouches(shows("0 50000")));
  EXPECT_FALSE(vouches(shows("97000 96000")));
}

TEST_F(ClusterWitness, ThatMayNotListTheNodesVouchesOnlyOnceAFailoverWouldHaveShown) {
  const std::string denied = "-NOPERM no permissions\r\n";
  EXPECT_FALSE(vouches(denied));
  EXPECT_TRUE(vouches(denied, 1min));
}

TEST(ClusterFaults, ANodeThatIsBusyIsNotTakenForAnOrdinaryServer) {
  const FakeServer busy{[](const Command&) { return FakeServer::Answer{"-BUSY running a script\r\n"}; }};
  const net::Dialer dialer{net::parse_url(busy.url(), {}).or_throw()};
  EXPECT_FAILS(route::make_topology(dialer)->discover({}).or_throw(), Errc::unavailable, "BUSY");
}

TEST(ClusterFaults, AClusterUrlForAnOrdinaryServerIsRefused) {
  const Server server;
  EXPECT_FAILS(RedisLock(Client{"redis+cluster://" + server.address()}, "name").try_acquire(5s),
               Errc::invalid_argument, "not a cluster node");
}

}  // namespace
}  // namespace redislock::testing
