// Two kinds of primitive on one name never both grant: the second waits, or gets a clear error.
#include <mutex>
#include <redislock/count_down_latch.hpp>
#include <redislock/run_once.hpp>
#include <set>
#include <thread>

#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

const std::vector<std::string> kinds{"lock", "reentrant", "read", "write", "permit", "multi", "redlock"};

bool share(const std::string& one, const std::string& other) {
  return one == other && (one == "read" || one == "permit");
}

/// The table in docs/primitives.md. No error means that `second` waits.
std::error_code refusal(const std::string& first, const std::string& second) {
  const auto family = [](const std::string& kind) { return kind == "write" ? "read" : kind; };
  const bool counts_shares = family(first) == "read" || first == "permit" || first == "latch";
  return counts_shares && family(first) != family(second) ? Errc::wrong_type : std::error_code{};
}

class MixedKinds : public OneServer {
 protected:
  static void expect_kept_out(const std::string& first, const std::string& second, const Client& through) {
    SCOPED_TRACE(second + " after " + first);
    for (const Duration wait : {0ms, 5ms}) {
      std::error_code error;
      EXPECT_FALSE(primitive(second, {through}).try_acquire(wait, error));
      EXPECT_EQ(error, refusal(first, second));
    }
  }

  void expect_no_job_runs(const std::string& first) const {
    std::error_code error;
    const Once outcome = run_once(
        rival, "name", 1h, [] { ADD_FAILURE() << "the job ran"; }, error);
    EXPECT_EQ(outcome, Once::in_progress);
    EXPECT_EQ(error, refusal(first, "job"));
  }

  const CountDownLatch latch{rival, "name"};
};

TEST_F(MixedKinds, NoPairOfLocksBothGrant) {
  for (const std::string& first : kinds) {
    LockGuard guard{primitive(first, {client}), default_timeout};
    // On a thread of their own, since a reentrant holder may let its own thread in.
    std::jthread{[&] {
      for (const std::string& second : kinds) {
        if (share(first, second)) continue;
        expect_kept_out(first, second, rival);
        expect_kept_out(first, second, client);
      }
    }}.join();
    EXPECT_EQ(guard.release(), Release::released) << first;
  }
}

TEST_F(MixedKinds, ALockKeepsOutLatchesAndJobs) {
  for (const std::string& kind : kinds) {
    SCOPED_TRACE(kind);
    LockGuard guard{primitive(kind, {client}), default_timeout};
    EXPECT_FAILS(latch.arm(1), Errc::wrong_type, "name");
    EXPECT_FAILS(latch.count_down(), Errc::wrong_type, "name");
    EXPECT_FAILS(latch.wait(), Errc::wrong_type, "name");
    expect_no_job_runs(kind);
    EXPECT_EQ(guard.release(), Release::released);
  }
}

TEST_F(MixedKinds, ALatchKeepsOutEverythingElse) {
  latch.arm(1);
  for (const std::string& kind : kinds) {
    EXPECT_FAILS(primitive(kind, {client}).try_acquire(), Errc::wrong_type, "name") << kind;
  }
  expect_no_job_runs("latch");
  EXPECT_EQ(latch.count(), 1);
}

TEST_F(MixedKinds, AJobKeepsOutEverythingElse) {
  const Once outcome = run_once(client, "name", 1h, [&] {
    for (const std::string& kind : kinds) expect_kept_out("job", kind, rival);
    EXPECT_FAILS(latch.arm(1), Errc::wrong_type, "name");
  });
  EXPECT_EQ(outcome, Once::ran);
}

TEST_F(MixedKinds, AKilledHolderMakesWayForAnotherKind) {
  for (const auto& [dead, next] : {std::pair{"lock", "read"}, {"permit", "lock"}, {"write", "permit"}}) {
    Holding child{dead, {server.url()}, 300ms};
    ASSERT_TRUE(child.holds());
    child.kill();
    const Lockable lock = primitive(next, {client});
    std::error_code error;
    EXPECT_TRUE(eventually([&] { return lock.try_acquire(error).has_value(); })) << next << " after " << dead;
  }
}

TEST_F(MixedKinds, NeverOverlapUnderLoad) {
  std::mutex mutex;
  std::multiset<std::string> inside;
  const auto contend = [&](const std::string& kind, const Client& through) {
    const Lockable lock = primitive(kind, {through});
    for (int grants = 0; grants < 20;) {
      std::error_code error;
      const LockGuard guard{lock, 60s, error};
      ASSERT_TRUE(!error || error == Errc::wrong_type) << kind << ": " << error.message();
      if (error) continue;
      ++grants;
      std::unique_lock locked{mutex};
      for (const std::string& other : inside) EXPECT_TRUE(share(kind, other)) << kind << " beside " << other;
      const auto entry = inside.insert(kind);
      locked.unlock();
      std::this_thread::sleep_for(200us);
      locked.lock();
      inside.erase(entry);
    }
  };
  std::vector<std::jthread> threads;
  for (const std::string& kind : kinds) {
    threads.emplace_back(contend, kind, client);
    threads.emplace_back(contend, kind, rival);
  }
}

}  // namespace
}  // namespace redislock::testing
