// This executable has its own getaddrinfo, which answers for names under .test without asking anyone.

#include <dlfcn.h>
#include <netdb.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <redislock/redis_lock.hpp>

#include "support/dial.hpp"
#include "support/suite.hpp"
#include "testing/socket.hpp"

namespace redislock::testing {
namespace {

int system_getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
  static const auto next = reinterpret_cast<decltype(&::getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
  return next(host, service, hints, found);
}

/// A name leads to ports on 127.0.0.1, whichever port was asked for: each stands for a machine.
class Zone {
 public:
  /// Never destroyed, as lookups run on detached threads.
  static Zone& instance() {
    static Zone* const zone = new Zone;
    return *zone;
  }

  void point(const std::string& name, std::vector<std::uint16_t> ports) {
    const std::scoped_lock lock{mutex_};
    ports_[name] = std::move(ports);
  }

  /// This many of the next lookups hang until `thaw`.
  void hang(std::size_t lookups = SIZE_MAX) {
    const std::scoped_lock lock{mutex_};
    to_hang_ = lookups;
  }

  void thaw() {
    const std::scoped_lock lock{mutex_};
    to_hang_ = hanging_ = 0;
    thawed_.notify_all();
  }

  std::size_t hanging() {
    const std::scoped_lock lock{mutex_};
    return hanging_;
  }

  int answer(const char* name, const addrinfo* hints, addrinfo** found) {
    std::unique_lock lock{mutex_};
    if (hanging_ < to_hang_) {
      ++hanging_;
      thawed_.wait(lock, [&] { return hanging_ == 0; });
    }
    *found = nullptr;
    addrinfo** last = found;
    for (const std::uint16_t port : ports_[name]) {
      system_getaddrinfo("127.0.0.1", std::to_string(port).c_str(), hints, last);
      while (*last) last = &(*last)->ai_next;
    }
    return *found ? 0 : EAI_NONAME;
  }

 private:
  std::mutex mutex_;
  std::condition_variable thawed_;
  std::map<std::string, std::vector<std::uint16_t>> ports_;
  std::size_t to_hang_{0};
  std::size_t hanging_{0};
};

class Dns : public ::testing::Test {
 protected:
  Dns() { zone.point("redis.test", {server.port()}); }
  ~Dns() override { zone.thaw(); }

  const std::string url = "redis://redis.test";
  Zone& zone = Zone::instance();
  Server server;
};

TEST_F(Dns, AnUnknownNameIsAnOutage) {
  EXPECT_FAILS(dial("redis://unknown.test"), Errc::unavailable, "cannot resolve");
}

TEST_F(Dns, EveryAddressIsTriedWhetherTheOthersRefuseOrStaySilent) {
  const detail::Port refusing;
  const detail::Port silent;
  // A listener whose backlog is full ignores further attempts.
  const detail::Socket listener = detail::Socket::listen(silent.number());
  ASSERT_EQ(::listen(listener.fd(), 0), 0);
  const detail::Socket filler = detail::Socket::connect(silent.number());
  zone.point("redis.test", {silent.number()});
  EXPECT_FAILS(dial(url + "?connect_timeout=50ms"), Errc::unavailable, "in time");

  zone.point("redis.test", {silent.number(), refusing.number(), refusing.number(), server.port()});
  EXPECT_EQ(call(dial(url + "?connect_timeout=4s"), {"PING"}).text, "PONG");
}

TEST_F(Dns, AHungResolverNeitherHoldsUpDialsNorPilesUpThreads) {
  const net::Dialer dialer = dialer_for(url + "?connect_timeout=5ms");
  zone.hang();
  for (int attempt = 0; attempt < 20; ++attempt)
    EXPECT_FAILS(dial(dialer), Errc::unavailable, "resolve", "in time");
  EXPECT_TRUE(eventually([&] { return zone.hanging() == net::Resolver::max_lookups; })) << zone.hanging();
}

TEST_F(Dns, AStopEndsTheWaitForALookupAndTheNextDialDoesNotInheritIt) {
  const net::Dialer dialer = dialer_for(url + "?connect_timeout=1h");
  zone.hang(1);
  {
    const std::jthread waiter{
        [&](const std::stop_token& stop) { EXPECT_FAILS(dial(dialer, stop), Errc::cancelled); }};
    ASSERT_TRUE(eventually([&] { return zone.hanging() == 1; }));
  }
  EXPECT_EQ(call(dial(dialer), {"PING"}).text, "PONG");
}

TEST_F(Dns, AClientFollowsTheNameToAServerThatStartsLate) {
  const RedisLock lock{Client{url}, "name"};
  EXPECT_TRUE(lock.try_acquire(default_timeout));
  Server successor;
  successor.kill();
  server.kill();
  zone.point("redis.test", {successor.port()});
  EXPECT_FAILS(lock.try_acquire(50ms), Errc::unavailable, "redis.test");

  successor.restart();
  const LockGuard guard{lock, default_timeout};
  EXPECT_TRUE(exists(successor, "name"));
}

TEST_F(Dns, AClientLeavesADemotedServerForTheNamesNewAddress) {
  const RedisLock lock{Client{url}, "name"};
  EXPECT_TRUE(lock.try_acquire(default_timeout));
  const Server successor;
  const detail::Port nowhere;
  zone.point("redis.test", {successor.port()});
  server.command({"REPLICAOF", "127.0.0.1", std::to_string(nowhere.number())});

  const LockGuard guard{lock, default_timeout};
  EXPECT_TRUE(exists(successor, "name"));
  // The one that remains is the one that asks.
  EXPECT_TRUE(eventually([&] { return server.info("connected_clients") == "1"; }))
      << server.command({"CLIENT", "LIST"}).text;
}

TEST_F(Dns, ASlowLookupStallsNeitherRenewalNorShutdown) {
  const Client client{url + "?connect_timeout=1h"};
  LockGuard guard{RedisLock{client, "name", {.lease = 3s}}};
  ASSERT_TRUE(eventually([&] { return server.info("pubsub_channels") == "1"; }));
  zone.hang();
  server.command({"CLIENT", "KILL", "TYPE", "pubsub"});  // so that it dials again
  ASSERT_TRUE(eventually([&] { return zone.hanging() > 0; }));

  ASSERT_TRUE(eventually([&] { return guard.remaining() < 2500ms; }));
  EXPECT_TRUE(eventually([&] { return guard.remaining() > 2500ms; }));
  EXPECT_EQ(guard.release(), Release::released);
}

#if REDISLOCK_WITH_TLS
TEST_F(Dns, TlsChecksTheNameThatWasDialledAndNotItsAddress) {
  const Certificates for_loopback;
  const Certificates for_name{"redis.test"};
  const Server impostor{{.tls = for_loopback}};
  const Server genuine{{.tls = for_name}};
  zone.point("redis.test", {impostor.port()});
  EXPECT_FAILS(dial("rediss://redis.test?ca_file=" + for_loopback.ca_file()), Errc::tls,
               "not for \"redis.test\"");
  zone.point("redis.test", {genuine.port()});
  EXPECT_EQ(call(dial("rediss://redis.test?ca_file=" + for_name.ca_file()), {"PING"}).text, "PONG");
}
#endif

}  // namespace
}  // namespace redislock::testing

extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
  const bool made_up = host && std::string_view{host}.ends_with(".test");
  if (!made_up) return redislock::testing::system_getaddrinfo(host, service, hints, found);
  if (hints && (hints->ai_flags & AI_NUMERICHOST)) return EAI_NONAME;
  return redislock::testing::Zone::instance().answer(host, hints, found);
}
