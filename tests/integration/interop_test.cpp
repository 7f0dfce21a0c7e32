#include <gmock/gmock.h>

#include <redislock/redis_lock.hpp>

#include "support/program.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

class RedisPy : public OneServer {
 protected:
  /// Debian's python3-redis is for Debian's Python, which may not be the first on the PATH.
  Program python(const std::string& task, int rounds = 0) const {
    const std::string peer = REDISLOCK_SOURCE_DIR "/tests/integration/redis_py_peer.py";
    return Program{{"/usr/bin/python3", peer, server.url(), task, std::to_string(rounds)}};
  }

  RedisLock lock{client, "name"};
};

TEST_F(RedisPy, AndAPlainLockExcludeEachOther) {
  Program holder = python("try");
  ASSERT_TRUE(holder.prints("held")) << holder.output();
  EXPECT_FALSE(lock.try_acquire());
  EXPECT_EQ(client.inspect("name").holders.at(0).id, server.command({"GET", "name"}).text);
  Contender contender{lock};
  ASSERT_TRUE(has_waiters(client, "name", 1));
  holder.finish_input();
  const LockGuard guard = contender.get();
  EXPECT_EQ(holder.wait(), 0) << holder.output();

  Program latecomer = python("try");
  EXPECT_TRUE(latecomer.prints("busy")) << latecomer.output();
}

TEST_F(RedisPy, AndAPlainLockLoseNoUpdateUnderContention) {
  constexpr int python_rounds = 300;
  server.command({"SET", "count", "0"});
  Program counter = python("count", python_rounds);
  int rounds = 0;
  while (!counter.process().wait({})) {
    if (const auto guard = lock.try_acquire()) {
      const int count = std::stoi(server.command({"GET", "count"}).text);
      server.command({"SET", "count", std::to_string(count + 1)});
      ++rounds;
    }
    std::this_thread::sleep_for(200us);  // redis-py has no place in the queue, and needs a gap
  }
  ASSERT_EQ(counter.wait(), 0) << counter.output();
  EXPECT_GT(rounds, 0);
  EXPECT_EQ(server.command({"GET", "count"}).text, std::to_string(python_rounds + rounds));
}

TEST_F(RedisPy, ItsAbandonedLockCanBeFoundAndFreed) {
  ASSERT_EQ(python("abandon").wait(), 0);
  EXPECT_EQ(client.list().at(0).kind, LockKind::lock);
  EXPECT_EQ(lock.time_left(), forever);
  EXPECT_TRUE(lock.force_unlock());
  EXPECT_TRUE(lock.try_acquire());
}

}  // namespace
}  // namespace redislock::testing
