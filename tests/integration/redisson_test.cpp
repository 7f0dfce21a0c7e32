// Dialect::redisson against a stand-in for Redisson 4.7's RLock, which does on the wire what that does.

#include <gmock/gmock.h>

#include <redislock/redis_lock.hpp>

#include "support/suite.hpp"
#include "testing/resp.hpp"
#include "testing/socket.hpp"

namespace redislock::testing {
namespace {

enum class PubSub { classic, sharded };

class JavaLock {
 public:
  /// `node` has the key `name`.
  JavaLock(const Server& node, std::string name, PubSub mode)
      : node_{node},
        name_{std::move(name)},
        channel_{"redisson_lock__channel:" + (name_.find('{') == name_.npos ? '{' + name_ + '}' : name_)},
        prefix_{mode == PubSub::sharded ? "S" : ""} {}

  /// Empty if it got the lock, or else the lock's time to live.
  std::optional<std::chrono::milliseconds> attempt() const {
    const Reply reply = run(R"(
      local taken = redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0
      if taken then return redis.call('PTTL', KEYS[1]) end
      redis.call('HINCRBY', KEYS[1], ARGV[1], 1)
      redis.call('PEXPIRE', KEYS[1], 30000))");
    if (reply.type == Reply::Type::nil) return std::nullopt;
    return std::chrono::milliseconds{reply.integer};
  }

  bool try_lock() const { return !attempt(); }

  void unlock() const {
    run(R"(
      if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return redis.error_reply('not the owner') end
      if redis.call('HINCRBY', KEYS[1], ARGV[1], -1) > 0 then return redis.call('PEXPIRE', KEYS[1], 30000) end
      redis.call('DEL', KEYS[1])
      return redis.call(ARGV[2], ARGV[3], '0'))");
  }

  /// The message of `unlock`, as if Java had then taken the lock again at once.
  void announce_release() const { node_.command({prefix_ + "PUBLISH", channel_, "0"}); }

  /// Only the library calls scripts by hash.
  int attempts_by_others() const {
    const std::string stat = node_.info("cmdstat_evalsha");
    return stat.empty() ? 0 : std::stoi(stat.substr(stat.find('=') + 1));
  }

  void subscribe() {
    subscription_ = detail::Socket::connect(node_.socket_path());
    subscription_.write(detail::encode_command({prefix_ + "SUBSCRIBE", channel_}));
    next_push();
  }

  /// Java does not poll: without a message it sleeps for the holder's whole lease. Empty if none comes.
  std::string next_message() {
    const Reply push = next_push();
    return push.elements.size() == 3 ? push.elements[2].text : "";
  }

  std::int64_t subscribers() const {
    return node_.command({"PUBSUB", prefix_.empty() ? "NUMSUB" : "SHARDNUMSUB", channel_})
        .elements.at(1)
        .integer;
  }

 private:
  Reply run(const std::string& script) const {
    const std::string owner = "6cf63ae4-deef-4fba-bb8e-c384aea8a595:1";
    Reply reply = node_.command({"EVAL", script, "1", name_, owner, prefix_ + "PUBLISH", channel_});
    if (reply.type == Reply::Type::error) throw std::runtime_error{"Java would throw: " + reply.text};
    return reply;
  }

  Reply next_push() {
    const auto deadline = detail::Clock::now() + default_timeout;
    for (;;) {
      detail::Frame frame = detail::parse_frame(unread_);
      if (frame.status == detail::Frame::Status::complete) {
        unread_.erase(0, frame.size);
        return std::move(frame.value);
      }
      if (subscription_.read(unread_, deadline) != detail::Socket::Read::data) return {};
    }
  }

  const Server& node_;
  std::string name_;
  std::string channel_;
  std::string prefix_;
  detail::Socket subscription_;
  std::string unread_;
};

void expect_exclusion(const RedisLock& lock, const JavaLock& java) {
  ASSERT_TRUE(java.try_lock());
  ASSERT_TRUE(java.try_lock());
  EXPECT_FALSE(lock.try_acquire());
  java.unlock();
  EXPECT_FALSE(lock.try_acquire(20ms));
  java.unlock();

  const auto guard = lock.try_acquire(default_timeout);
  ASSERT_TRUE(guard);
  EXPECT_GT(guard->fencing_token(), 0);
  EXPECT_GT(java.attempt(), 0ms);
  EXPECT_THROW(java.unlock(), std::runtime_error);
}

void expect_java_to_be_woken(const RedisLock& lock, JavaLock java) {
  java.subscribe();
  LockGuard guard{lock};
  ASSERT_FALSE(java.try_lock());
  guard.release();
  ASSERT_EQ(java.next_message(), "0");
  ASSERT_TRUE(java.try_lock());

  EXPECT_TRUE(lock.force_unlock());
  EXPECT_EQ(java.next_message(), "0");
}

/// A waiter also polls, but ever more rarely: about 20 times in `default_timeout`. Only messages can make it
/// ask much more often.
void expect_to_be_woken_by_java(const RedisLock& lock, const JavaLock& java) {
  ASSERT_TRUE(eventually([&] { return java.try_lock(); }));
  Contender contender{lock};
  ASSERT_TRUE(eventually([&] { return java.subscribers() == 1; }));
  const int before = java.attempts_by_others();
  EXPECT_TRUE(eventually([&] {
    java.announce_release();
    return java.attempts_by_others() >= before + 40;
  }));
  java.unlock();
  EXPECT_TRUE(contender.get().held());
}

void expect_to_share(const Client& client, const Server& node, const std::string& name, PubSub mode) {
  SCOPED_TRACE(name);
  const RedisLock lock{client, name};
  expect_exclusion(lock, {node, name, mode});
  expect_to_be_woken_by_java(lock, {node, name, mode});
  expect_java_to_be_woken(lock, {node, name, mode});
}

class Redisson : public ::testing::Test {
 protected:
  Server server;
  Client client{server.url(), {.dialect = Dialect::redisson}};
  JavaLock java{server, "name", PubSub::classic};
};

TEST_F(Redisson, ExcludesAndWakesInBothDirections) {
  for (const char* name : {"order:1", "x{t}y", "a}b"}) expect_to_share(client, server, name, PubSub::classic);
}

TEST(RedissonCluster, ExcludesAndWakesInBothDirections) {
  Cluster cluster;
  const Client client{cluster.url(), {.dialect = Dialect::redisson}};
  for (const char* name : {"a", "x{b}y", "c"}) {  // one on each primary
    const Server& node = cluster.owner(name);
    const bool sharded =
        node.command({"PUBSUB", "SHARDNUMSUB"}).type != Reply::Type::error;  // as Java decides
    expect_to_share(client, node, name, sharded ? PubSub::sharded : PubSub::classic);
  }
}

TEST_F(Redisson, KeepsJavaOutUntilTheOutermostReleaseAndPastTheLease) {
  const RedisLock lock{client, "name", {.lease = 900ms, .reentrant = true}};
  LockGuard outer{lock};
  LockGuard{lock}.release();
  ASSERT_TRUE(eventually([&] {
    EXPECT_FALSE(java.try_lock());
    return client.metrics().total().renewed >= 4;
  }));
  EXPECT_EQ(outer.release(), Release::released);
  EXPECT_TRUE(java.try_lock());
}

TEST_F(Redisson, TakesTheLockOfAJavaHolderThatDiedAndDropsTheSubscription) {
  ASSERT_TRUE(java.try_lock());
  Contender contender{RedisLock{client, "name"}};
  ASSERT_TRUE(eventually([&] { return java.subscribers() == 1; }));
  server.command({"PEXPIRE", "name", "50"});
  EXPECT_TRUE(contender.get().held());
  EXPECT_TRUE(eventually([&] { return java.subscribers() == 0; }));
}

TEST_F(Redisson, APrefixIsPartOfJavasName) {
  const Client shop{server.url() + "?dialect=redisson&prefix=shop:"};
  expect_java_to_be_woken(RedisLock{shop, "name"}, {server, "shop:name", PubSub::classic});
}

TEST_F(Redisson, AForcedUnlockWakesJavaInAnyDialect) {
  ASSERT_TRUE(java.try_lock());
  java.subscribe();
  EXPECT_EQ(Client{server.url()}.force_unlock("name").size(), 1);
  EXPECT_EQ(java.next_message(), "0");
}

}  // namespace
}  // namespace redislock::testing
