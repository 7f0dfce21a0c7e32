// The ways to reach a server, through the public API.

#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <fstream>
#include <redislock/redislock.hpp>
#include <set>
#include <sstream>

#include "support/child.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"
#include "testing/process.hpp"

namespace redislock::testing {
namespace {

using ::testing::ElementsAre;

/// Waits, so that a call which meets a reconnect rides it out.
Release lock_and_release(const Client& client) {
  return LockGuard{RedisLock{client, "name"}, default_timeout}.release();
}

Release lock_and_release(const std::string& url) { return lock_and_release(Client{url}); }

/// A waiter needs the client's subscription as well as its other connections.
void expect_hand_over(const std::string& url) {
  const Client client{url};
  LockGuard holder{RedisLock{client, "name"}, default_timeout};
  Contender waiter{RedisLock{Client{url}, "name"}};
  ASSERT_TRUE(has_waiters(client, "name", 1));
  EXPECT_EQ(holder.release(), Release::released);
  EXPECT_EQ(waiter.get().release(), Release::released);
}

/// Also ends the connections that were made with the old one.
void rotate_password(const Server& server, const std::string& password) {
  server.command({"ACL", "SETUSER", "app", "on", "resetpass", ">" + password, "~*", "allchannels", "+@all"});
  server.command({"CLIENT", "KILL", "USER", "app"});
}

TEST(Connecting, OverIpv6) { expect_hand_over(Server{{.transport = Transport::ipv6}}.url()); }

TEST(Connecting, OverAUnixSocket) {
  expect_hand_over(Server{{.password = "pw", .transport = Transport::unix_socket}}.url());
}

TEST(Connecting, WithAPasswordOfEverySpecialCharacter) {
  expect_hand_over(Server{{.password = "@:/+=%#[ ?&%41"}}.url());
}

TEST(Connecting, AsAUser) {
  const Server server{{.password = "other"}};
  rotate_password(server, "pw");
  expect_hand_over("redis://app:pw@" + server.address());
}

TEST(Connecting, WithWrongOrNoCredentialsIsDenied) {
  const Server server{{.password = "right"}};
  EXPECT_FAILS(lock_and_release("redis://" + server.address()), Errc::denied, "password", server.address());
  try {
    lock_and_release("redis://:hunter2@" + server.address());
    ADD_FAILURE() << "the password was accepted";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Errc::denied);
    EXPECT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("hunter2")));
  }
}

TEST(Connecting, DatabasesAndPrefixesKeepLocksApart) {
  const Server server;
  const LockGuard plain{RedisLock{Client{server.url()}, "name"}, default_timeout};
  const LockGuard numbered{RedisLock{Client{server.url() + "/3"}, "name"}, default_timeout};
  const LockGuard prefixed{RedisLock{Client{server.url() + "?prefix=shop:"}, "name"}, default_timeout};
  EXPECT_THAT(keys(server), ElementsAre("name", "shop:name"));
  EXPECT_EQ(server.pipeline({{"SELECT", "3"}, {"EXISTS", "name"}}).at(1).integer, 1);
  expect_hand_over(server.url() + "/4?prefix={shop}");
  EXPECT_FAILS(lock_and_release(server.url() + "/16"), Errc::invalid_argument, "no database 16");
}

TEST(Connecting, AsksForCredentialsAgainAndKeepsItsHolds) {
  const Server server{{.password = "other"}};
  rotate_password(server, "first");
  std::atomic<const char*> password{"first"};
  const std::thread::id caller = std::this_thread::get_id();
  const Client client{server.url(), {.credentials = [&] {
                        EXPECT_NE(std::this_thread::get_id(), caller);
                        return Credentials{"app", password.load()};
                      }}};
  LockGuard guard{RedisLock{client, "held"}};

  password = "second";
  rotate_password(server, "second");
  EXPECT_EQ(lock_and_release(client), Release::released);
  EXPECT_EQ(guard.release(), Release::released);
}

TEST(Connecting, ACredentialsCallbackMayLeaveTheUserToTheUrl) {
  const Server server{{.password = "other"}};
  rotate_password(server, "first");
  const ClientOptions options{.credentials = [] { return Credentials{.password = "first"}; }};
  EXPECT_EQ(lock_and_release(Client{"redis://app@" + server.address(), options}), Release::released);
}

TEST(Connecting, ACredentialsCallbackThatThrowsIsAnOutage) {
  const Server server{{.password = "pw"}};
  std::atomic<bool> sealed{true};
  const Client client{"redis://" + server.address(), {.credentials = [&] {
                        if (sealed) throw std::runtime_error{"the vault is sealed"};
                        return Credentials{.password = "pw"};
                      }}};
  EXPECT_FAILS(RedisLock(client, "name").try_acquire(), Errc::unavailable, "the vault is sealed");
  sealed = false;
  EXPECT_EQ(lock_and_release(client), Release::released);
}

TEST(Connecting, ReadsThePasswordFileAgain) {
  const Server server{{.password = "other"}};
  const detail::TempDir directory;
  const std::string url = "redis://app@" + server.address() + "?password_file=" + directory.file("password");
  EXPECT_FAILS(lock_and_release(url), Errc::invalid_argument, "password_file", "No such file");

  const Client client{url};
  for (const std::string password : {"first", "second"}) {
    directory.write("next", password + "\r\n");
    std::filesystem::rename(directory.file("next"), directory.file("password"));
    rotate_password(server, password);
    EXPECT_EQ(lock_and_release(client), Release::released) << password;
  }
}

TEST(Connecting, ToAServerThatMayEvictNeedsTheOptOut) {
  const Server server{{.arguments = {"--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"}}};
  const Client client{server.url()};
  EXPECT_FAILS(lock_and_release(client), Errc::unsafe_server, "noeviction", "eviction=allow",
               "Eviction::allow");
  EXPECT_EQ(server.info("cmdstat_set"), "");
  EXPECT_EQ(lock_and_release(server.url() + "?eviction=allow"), Release::released);
  EXPECT_EQ(lock_and_release(Client{server.url(), {.eviction = Eviction::allow}}), Release::released);

  server.command({"CONFIG", "SET", "maxmemory-policy", "noeviction"});
  EXPECT_TRUE(eventually([&] {
    std::error_code error;
    return RedisLock{client, "name"}.try_acquire(error).has_value();
  }));
}

TEST(Connecting, WarnsWhenEvictionCannotBeChecked) {
  const Server server;
  server.command({"ACL", "SETUSER", "app", "on", ">pw", "~*", "allchannels", "+@all", "-info", "-config"});
  std::atomic<bool> warned{false};
  const Client client{
      "redis://app:pw@" + server.address(), {.observer = [&](const Event& event) {
        if (event.kind == EventKind::warning && event.message.find("noeviction") != std::string::npos)
          warned = true;
      }}};
  EXPECT_EQ(lock_and_release(client), Release::released);
  EXPECT_TRUE(eventually([&] { return warned.load(); }));
}

/// Runs the first `count` ACL commands of the manual.
void grant_as_documented(const Server& server, int count) {
  std::ifstream page{REDISLOCK_SOURCE_DIR "/docs/connecting.md"};
  for (std::string line; count > 0 && std::getline(page, line);) {
    if (!line.starts_with("ACL SETUSER")) continue;
    std::istringstream words{line};
    ASSERT_EQ(server.command({std::istream_iterator<std::string>{words}, {}}).text, "OK") << line;
    --count;
  }
  ASSERT_EQ(count, 0);
}

/// Redis logs each refusal, also one that the client has worked round.
void expect_no_refusal(const Server& server) {
  for (const Reply& entry : server.command({"ACL", "LOG"}).elements) {
    ADD_FAILURE() << "refused " << entry.elements.at(3).text << " " << entry.elements.at(7).text;
  }
}

void use_every_primitive(const std::string& address) {
  const std::string url = "redis://locks:secret@" + address + "?prefix=shop:";
  const Client client{url};
  const Client rival{url};
  for (const char* kind : {"lock", "reentrant", "read", "write", "permits", "multi"}) {
    SCOPED_TRACE(kind);
    LockGuard holder{primitive(kind, {client}), default_timeout};
    Contender waiter{primitive(kind == std::string{"read"} ? "write" : kind, {rival})};
    ASSERT_TRUE(has_waiters(client, "name", 1));
    EXPECT_GT(holder.fencing_token(), 0U);
    holder.extend(1min);
    EXPECT_FALSE(client.list().empty());
    EXPECT_EQ(holder.release(), Release::released);
    EXPECT_EQ(waiter.get().release(), Release::released);
  }
  const LockGuard evicted{RedisLock{client, "name"}};
  EXPECT_FALSE(RedisLock(rival, "name").try_acquire(20ms));
  EXPECT_EQ(rival.force_unlock("name").size(), 1U);

  const CountDownLatch latch{client, "latch"};
  EXPECT_TRUE(latch.arm(1));
  EXPECT_FALSE(latch.wait_for(20ms));
  EXPECT_EQ(latch.count_down(), 0);
}

/// On a cluster a client has a channel for each slot in which it waits.
void expect_channels_to_come_and_go(Cluster& cluster) {
  const auto channels = [&] {
    std::size_t count = 0;
    for (const Server& node : cluster.nodes()) {
      for (const char* kind : {"CHANNELS", "SHARDCHANNELS"})
        count += node.command({"PUBSUB", kind}).elements.size();
    }
    return count;
  };
  const Client client{
      "redis://locks:secret@" + cluster.nodes()[0].address() + "?prefix=shop:",
      {.observer = [](const Event& event) { EXPECT_NE(event.kind, EventKind::warning) << event.message; }}};
  const std::size_t baseline = channels();
  std::deque<Crowd> waiters;
  for (int i = 0; i < 30; ++i) {
    const std::string name = std::to_string(i);
    cluster.owner("shop:" + name).command({"SET", "shop:" + name, "another"});
    waiters.emplace_back(RedisLock{client, name}, 1);
  }
  EXPECT_TRUE(eventually([&] { return channels() == baseline + waiters.size(); })) << channels();
  waiters.clear();
  EXPECT_TRUE(eventually([&] { return channels() == baseline; })) << channels();
}

TEST(MinimalAcl, IsEnoughForAServerWithAReplica) {
  const Server primary;
  const Server replica{{.replica_of = primary.port()}};
  grant_as_documented(primary, 3);
  use_every_primitive(primary.address());
  expect_no_refusal(primary);
}

TEST(MinimalAcl, IsEnoughForACluster) {
  Cluster cluster;
  const bool has_sharded_channels = !cluster.nodes()[0].info("redis_version").starts_with("6.");
  for (const Server& node : cluster.nodes()) grant_as_documented(node, has_sharded_channels ? 5 : 4);
  expect_channels_to_come_and_go(cluster);
  use_every_primitive(cluster.nodes()[0].address());
  for (const Server& node : cluster.nodes()) expect_no_refusal(node);
}

const ChildProgram descriptor_lister{
    "lists-descriptors", [](const Arguments&) {
      std::set<std::string> numbers;
      for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"})
        numbers.insert(entry.path().filename());
      tell_parent(::testing::PrintToString(numbers));
      return 0;
    }};

TEST(Connecting, LeavesNoDescriptorToAnotherProgram) {
  const Server server;
  const std::string before = Child{descriptor_lister}.read_line();
  const Client client{server.url()};
  const LockGuard holder{RedisLock{client, "name"}};
  const Contender waiter{RedisLock{Client{server.url()}, "name"}};
  ASSERT_TRUE(eventually([&] { return !server.command({"PUBSUB", "CHANNELS"}).elements.empty(); }));
  EXPECT_EQ(Child{descriptor_lister}.read_line(), before);
}

#if REDISLOCK_WITH_TLS

TEST(Connecting, WithAClientCertificate) {
  const Certificates certificates;
  const Server server{
      {.transport = Transport::ipv6, .tls = certificates, .client_certificate = ClientCertificate::required}};
  expect_hand_over(server.url());
  EXPECT_FAILS(lock_and_release("rediss://" + server.address() + "?ca_file=" + certificates.ca_file()),
               Errc::tls, "handshake");
}

TEST(Connecting, ToAnImpostorSendsNoPassword) {
  const Server server{{.password = "pw", .tls = Certificates{"redis.test"}}};
  server.command({"ACL", "LOG", "RESET"});
  const ClientOptions wrong{.credentials = [] { return Credentials{.password = "wrong"}; }};
  EXPECT_FAILS(lock_and_release(Client(server.url(), wrong)), Errc::tls, "server_name", server.address());
  EXPECT_TRUE(server.command({"ACL", "LOG"}).elements.empty());
}

TEST(Connecting, ToSentinelOverTls) {
  expect_hand_over(Sentinel{
      {.server = {.password = "data",
                  .tls = Certificates{},
                  .client_certificate = ClientCertificate::required},
       .sentinel_password =
           "watch"}}.url());
}

TEST(Connecting, ToAClusterOverTlsWhoseNodesAnnounceAddresses) {
  Cluster cluster{{.server = {.password = "pw", .tls = Certificates{"redis.test"}}}};
  EXPECT_FAILS(lock_and_release(cluster.url()), Errc::tls, "server_name");
  const Client client{cluster.url() + "&server_name=redis.test"};
  std::set<const Server*> reached;
  for (const char* name : {"a", "b", "c"}) {
    const LockGuard guard{RedisLock{client, name}, default_timeout};
    EXPECT_TRUE(exists(cluster.owner(name), name));
    reached.insert(&cluster.owner(name));
  }
  EXPECT_EQ(reached.size(), 3U);
}

#endif

}  // namespace
}  // namespace redislock::testing
