#include <gmock/gmock.h>

#include <fstream>
#include <redislock/metrics.hpp>
#include <redislock/redis_lock.hpp>

#include "observe/monitor.hpp"
#include "support/program.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;

void acquire(observe::Monitor& monitor, std::string_view name, Duration wait = {}) {
  monitor.record(monitor.tally_of(name), {.kind = EventKind::acquired, .wait = wait});
}

using ClientMetrics = OneServer;

TEST_F(ClientMetrics, CountEachOutcomeInTheGroupOfItsName) {
  const LockGuard taken{RedisLock{rival, "order:2"}};
  EXPECT_TRUE(RedisLock(client, "order:1").try_acquire());
  EXPECT_FALSE(RedisLock(client, "order:2").try_acquire());
  EXPECT_FALSE(RedisLock(client, "order:2").try_acquire(30ms));
  server.command({"RPUSH", "user:1", "data"});
  EXPECT_FAILS(RedisLock(client, "user:1", {.reentrant = true}).try_acquire(), Errc::wrong_type);

  const Metrics metrics = client.metrics();
  ASSERT_THAT(metrics.groups, ElementsAre(Key("order"), Key("user")));
  const GroupMetrics& orders = metrics.groups.at("order");
  EXPECT_THAT((std::array{orders.acquired, orders.busy, orders.timed_out, orders.released}),
              ElementsAre(1, 1, 1, 1));
  EXPECT_EQ(orders.lost + orders.errors, 0);
  EXPECT_EQ(orders.wait.count(), 2);
  EXPECT_GE(orders.wait.sum, 30ms);
  EXPECT_EQ(orders.hold.count(), 1);
  EXPECT_EQ(metrics.groups.at("user").errors, 1);
  EXPECT_EQ(metrics.total().errors, 1);
  EXPECT_GE(metrics.connects, 1);
}

TEST_F(ClientMetrics, CountALostHoldOnceAndNotAsReleased) {
  LockGuard guard{RedisLock{client, "job:1", {.lease = 900ms}}};
  ASSERT_TRUE(eventually([&] { return client.metrics().total().renewed > 0; }));
  server.command({"DEL", "job:1"});
  ASSERT_TRUE(fires(guard.lost()));
  guard.release();

  const GroupMetrics jobs = client.metrics().total();
  EXPECT_EQ(jobs.lost, 1);
  EXPECT_EQ(jobs.released, 0);
  EXPECT_EQ(jobs.hold.count(), 1);
  EXPECT_GE(jobs.hold.sum, 200ms);
}

TEST_F(ClientMetrics, CountFailedAttemptsToReachAServer) {
  EXPECT_TRUE(RedisLock(client, "name").try_acquire(default_timeout));
  EXPECT_EQ(client.metrics().connection_errors, 0U);
  server.kill();
  const Client latecomer{server.url()};
  for (const Client& one : {client, latecomer}) {
    EXPECT_FAILS(RedisLock(one, "name").try_acquire(), Errc::unavailable);
    EXPECT_TRUE(eventually([&] { return one.metrics().connection_errors > 0; }));
  }
}

TEST_F(ClientMetrics, CanBeTurnedOff) {
  const Client quiet{server.url(), {.metrics = {.enabled = false}}};
  EXPECT_TRUE(RedisLock(quiet, "order:1").try_acquire());
  EXPECT_TRUE(quiet.metrics().groups.empty());
}

TEST(MetricsGroups, AreCappedAndLoseNoCount) {
  observe::Monitor monitor{{.max_groups = 3}, {}};
  for (int id = 0; id < 100'000; ++id) acquire(monitor, std::to_string(id) + ":order");
  const Metrics metrics = monitor.snapshot();
  EXPECT_THAT(metrics.groups, ElementsAre(Key("(other)"), Key("0"), Key("1"), Key("2")));
  EXPECT_EQ(metrics.total().acquired, 100'000);
}

TEST(MetricsGroups, KeepHalfOfTheRoomFromNamesWithoutAColon) {
  observe::Monitor monitor{{.max_groups = 4}, {}};
  for (int id = 0; id < 1000; ++id) acquire(monitor, "id" + std::to_string(id));
  for (const char* name : {"order:1", "user:1", "late:1"}) acquire(monitor, name);
  EXPECT_THAT(monitor.snapshot().groups,
              ElementsAre(Key("(other)"), Key("id0"), Key("id1"), Key("order"), Key("user")));
}

TEST(MetricsGroups, FollowTheUsersFunctionEvenIfItThrows) {
  observe::Monitor monitor{{.group = [](std::string_view name) { return std::string{name.substr(4)}; }}, {}};
  acquire(monitor, "eu/.orders");
  acquire(monitor, "x");
  acquire(monitor, std::string(4096, 'a'));
  EXPECT_THAT(monitor.snapshot().groups,
              ElementsAre(Key("(other)"), Key(std::string(128, 'a')), Key("orders")));
}

TEST(MetricsGroups, AreExactUnderManyThreads) {
  observe::Monitor monitor{{.max_groups = 20}, {}};
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 12; ++thread) {
    threads.emplace_back([&] {
      for (int call = 0; call < 2000; ++call) acquire(monitor, std::to_string(call % 20) + ":x", 1ms);
      EXPECT_GE(monitor.snapshot().total().acquired, 2000);
    });
  }
  threads.clear();

  const Metrics metrics = monitor.snapshot();
  EXPECT_EQ(metrics.groups.size(), 20);
  for (const auto& [label, group] : metrics.groups) {
    EXPECT_EQ(group.acquired, 1200) << label;
    EXPECT_NEAR(group.wait.sum.count(), 1.2, 1e-9) << label;
  }
}

TEST(MetricsSnapshots, AddUp) {
  observe::Monitor monitor{{}, {}};
  acquire(monitor, "a:1", forever);
  monitor.record({.kind = EventKind::disconnected});
  Metrics sum = monitor.snapshot();
  for (int call = 0; call < 3; ++call) acquire(monitor, "a:2", forever);
  acquire(monitor, "b:1");
  sum += monitor.snapshot();

  EXPECT_EQ(sum.groups.at("a").wait.buckets.back(), 5);
  EXPECT_DOUBLE_EQ(sum.groups.at("a").wait.sum / forever, 5);  // past 64 bits of nanoseconds
  EXPECT_EQ(sum.groups.at("b").acquired, 1);
  EXPECT_EQ(sum.disconnects, 2);
}

TEST(Prometheus, BucketsAreCumulativeAndIncludeTheirBound) {
  observe::Monitor monitor{{}, {}};
  for (const Duration wait : {Duration{500ms}, Duration{501ms}, Duration{1h}}) acquire(monitor, "a:1", wait);
  const std::string text = to_prometheus(monitor.snapshot());
  EXPECT_THAT(text, HasSubstr("redislock_acquired_total{group=\"a\"} 3\n"));
  EXPECT_THAT(text, HasSubstr("redislock_wait_seconds_bucket{group=\"a\",le=\"0.25\"} 0\n"
                              "redislock_wait_seconds_bucket{group=\"a\",le=\"0.5\"} 1\n"
                              "redislock_wait_seconds_bucket{group=\"a\",le=\"1\"} 2\n"));
  EXPECT_THAT(text, HasSubstr("le=\"+Inf\"} 3\n"
                              "redislock_wait_seconds_sum{group=\"a\"} 3601.001\n"
                              "redislock_wait_seconds_count{group=\"a\"} 3\n"));
}

TEST(Prometheus, PromtoolAcceptsTheTextWhateverTheNames) {
  using namespace std::string_view_literals;
  observe::Monitor monitor{{}, {}};
  for (const auto name :
       {"order:1"sv, "a\"b} 1\nc:"sv, "back\\:"sv, "\xff:"sv, "\\xff:"sv, "\0:"sv, ":"sv, "é:"sv}) {
    acquire(monitor, name);
  }
  const std::string text = to_prometheus(monitor.snapshot());
  EXPECT_THAT(text, HasSubstr(R"({group="é"} 1)"));
  EXPECT_THAT(text, HasSubstr(R"({group="\\xff"} 1)"));
  EXPECT_THAT(text, HasSubstr(R"({group="\\\\xff"} 1)"));

  Program promtool{{"promtool", "check", "metrics"}};
  promtool.finish_input(text);
  EXPECT_EQ(promtool.wait(), 0) << promtool.output();
}

TEST(Prometheus, AlertsFireJustOverTheirThresholdsAndNotUnder) {
  Program promtool{{"promtool", "test", "rules", REDISLOCK_SOURCE_DIR "/tests/integration/alerts_test.yml"}};
  EXPECT_EQ(promtool.wait(), 0) << promtool.output();
}

TEST(Prometheus, AlertsUseOnlyMetricsThatExist) {
  observe::Monitor monitor{{}, {}};
  acquire(monitor, "a:1");
  const std::string text = to_prometheus(monitor.snapshot());

  constexpr std::string_view in_a_name = "abcdefghijklmnopqrstuvwxyz_";
  int checked = 0;
  std::ifstream rules{REDISLOCK_SOURCE_DIR "/docs/alerts.yml"};
  for (std::string rest; std::getline(rules, rest, '(');) {
    if (!rest.starts_with("redislock_")) continue;
    EXPECT_THAT(text, HasSubstr('\n' + rest.substr(0, rest.find_first_not_of(in_a_name)) + '{'));
    ++checked;
  }
  EXPECT_GE(checked, 8);
}

}  // namespace
}  // namespace redislock::testing
