// The throwaway deployments of redislock::testing.
#include <gmock/gmock.h>

#include <filesystem>
#include <redislock/testing.hpp>

#include "support/child.hpp"
#include "support/eventually.hpp"
#include "testing/socket.hpp"

namespace redislock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

const std::string awkward_password = "p@ss \"word\\%";

/// Writes on the primary, and returns how many replicas have the write.
std::int64_t replicated_copies(const Server& primary, const std::string& key, int expected) {
  return primary.pipeline({{"SET", key, "1"}, {"WAIT", std::to_string(expected), "5000"}}).back().integer;
}

TEST(TestingServer, RestartsEmptyOnTheSamePort) {
  Server server;
  const std::string url = server.url();
  EXPECT_EQ(server.command({"SET", "key", "1"}).text, "OK");
  server.stop();
  EXPECT_FALSE(detail::Socket::connect(server.port()));
  EXPECT_THROW(server.command({"PING"}), std::runtime_error);

  server.restart();
  EXPECT_EQ(server.url(), url);
  EXPECT_EQ(server.info("process_id"), std::to_string(server.pid()));
  EXPECT_EQ(server.command({"GET", "key"}).type, Reply::Type::nil);
}

TEST(TestingServer, AnswersNothingWhilePaused) {
  Server server;
  const auto socket = detail::Socket::connect(server.port());
  server.pause();
  socket.write("PING\r\n");
  std::string answer;
  EXPECT_EQ(socket.read(answer, detail::Clock::now() + std::chrono::milliseconds{100}),
            detail::Socket::Read::timed_out);
  server.resume();
  socket.read(answer);
  EXPECT_EQ(answer, "+PONG\r\n");
}

TEST(TestingServer, ReportsWhyItCouldNotStart) {
  EXPECT_THAT(
      [] {
        Server({.arguments = {"--no-such-setting", "1"}});
      },
      ThrowsMessage<std::runtime_error>(HasSubstr("no-such-setting")));
}

TEST(TestingServer, EncodesThePasswordInItsUrl) {
  const Server server{{.password = awkward_password, .transport = Transport::unix_socket}};
  EXPECT_EQ(server.url(), "unix://:p%40ss%20%22word%5C%25@" + server.socket_path());
  EXPECT_EQ(server.command({"CONFIG", "GET", "requirepass"}).elements.at(1).text, awkward_password);
}

TEST(TestingServer, ReplicatesOverMutualTls) {
  ServerOptions options{.tls = Certificates{}, .client_certificate = ClientCertificate::required};
  const Server primary{options};
  options.replica_of = primary.port();
  const Server replica{options};
  EXPECT_THAT(primary.url(), StartsWith("rediss://127.0.0.1:"));
  EXPECT_EQ(replicated_copies(primary, "key", 1), 1);
}

TEST(TestingServer, OutlivesTheThreadThatStartedIt) {
  std::optional<Server> server;
  std::jthread{[&] { server.emplace(); }}.join();
  EXPECT_EQ(server->command({"PING"}).text, "PONG");
}

int own_a_server(const Arguments& /*arguments*/) {
  const Server server;
  tell_parent(std::to_string(server.port()));
  tell_parent(server.socket_path());
  hear_parent();
  return 0;
}
const ChildProgram server_owner{"server_owner", own_a_server};

TEST(TestingServer, GoesWithAKilledParent) {
  Child parent{server_owner};
  const auto port = static_cast<std::uint16_t>(std::stoi(parent.read_line()));
  const auto directory = std::filesystem::path{parent.read_line()}.parent_path();
  ASSERT_TRUE(detail::Socket::connect(port));
  parent.kill();
  EXPECT_TRUE(eventually([&] { return !detail::Socket::connect(port); }));
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(directory); }));
}

TEST(TestingSentinel, FailsOverOnRequest) {
  Sentinel sentinel{{.replicas = 2, .server = {.password = awkward_password}, .sentinel_password = "other"}};
  const Server& old = sentinel.primary();
  EXPECT_EQ(replicated_copies(old, "key", 2), 2);

  const Server& successor = sentinel.failover();
  EXPECT_NE(&successor, &old);
  sentinel.settle();
  EXPECT_EQ(old.info("role"), "slave");
  EXPECT_EQ(replicated_copies(successor, "key", 2), 2);
}

TEST(TestingSentinel, ReplacesADeadPrimary) {
  Sentinel sentinel{{.sentinels = 3}};
  Server& old = sentinel.primary();
  old.kill();
  EXPECT_EQ(sentinel.await_successor(old).info("role"), "master");
}

TEST(TestingCluster, MigratesASlot) {
  Cluster cluster{{.server = {.password = awkward_password}}};
  cluster.owner("{a}").pipeline({{"SET", "{a}1", "1"}, {"SET", "{a}2", "2"}});

  const Cluster::Migration migration = cluster.begin_migration("{a}");
  cluster.move_key(migration, "{a}1");
  EXPECT_THAT(migration.source.command({"GET", "{a}1"}).text, StartsWith("ASK"));
  EXPECT_EQ(migration.source.command({"GET", "{a}2"}).text, "2");

  cluster.finish_migration(migration);
  EXPECT_EQ(&cluster.owner("{a}"), &migration.target);
  EXPECT_EQ(migration.target.command({"GET", "{a}2"}).text, "2");
}

TEST(TestingCluster, FailsOverOnRequestAndOnACrash) {
  Cluster cluster{{.replicas = 1}};
  const Server& first = cluster.owner("key");
  EXPECT_EQ(replicated_copies(first, "key", 1), 1);

  Server& second = cluster.failover(first);
  cluster.settle();
  EXPECT_EQ(second.command({"GET", "key"}).text, "1");

  second.kill();
  EXPECT_EQ(&cluster.await_successor(second, "key"), &first);
}

}  // namespace
}  // namespace redislock::testing
