// The threads that find servers and keep connections up.

#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <redislock/redislock.hpp>
#include <stdexcept>
#include <thread>

#include "net/node.hpp"
#include "support/child.hpp"
#include "support/cork.hpp"
#include "support/dial.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

/// While it lasts no thread can start, since none can have its stack. Unlike a limit, this binds root too.
class ThreadShortage {
 public:
  ThreadShortage() {
    pthread_getattr_default_np(&before_);
    pthread_attr_t vast;
    pthread_attr_init(&vast);
    pthread_attr_setstacksize(&vast, SIZE_MAX / 4 + 1);
    pthread_setattr_default_np(&vast);
    pthread_attr_destroy(&vast);
  }
  ~ThreadShortage() {
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
  }

  ThreadShortage(const ThreadShortage&) = delete;
  ThreadShortage& operator=(const ThreadShortage&) = delete;

 private:
  pthread_attr_t before_{};
};

using OutOfThreads = ProxiedServer;

TEST_F(OutOfThreads, MakingAClientFailsLikeAnyCall) {
  const ThreadShortage shortage;
  EXPECT_FAILS(Client{server.url()}, Errc::unavailable, "cannot start a thread");
  EXPECT_FAILS(Client(server.url(), {.observer = [](const Event&) {}}), Errc::unavailable);
  std::error_code error;
  EXPECT_FALSE(make<Client>(error, server.url()));
  EXPECT_EQ(error, Errc::unavailable);
}

TEST(OutOfThreadsAlone, AReactorLeavesNoDescriptorOpen) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  const auto before = descriptors();
  const ThreadShortage shortage;
  EXPECT_FAILS(net::Reactor{}, Errc::unavailable, "cannot start a thread");
  EXPECT_EQ(descriptors(), before);
}

TEST_F(OutOfThreads, TheFirstCallFailsAndALaterOneWorks) {
  const RedisLock lock{client, "name"};
  {
    const ThreadShortage shortage;
    EXPECT_FAILS(lock.try_acquire(), Errc::unavailable, "cannot start a thread");
  }
  EXPECT_TRUE(lock.try_acquire(default_timeout));
}

TEST_F(OutOfThreads, ACallToANewlyFoundServerFailsAndALaterOneWorks) {
  const RedisLock lock{client, "name"};
  proxy.refuse();
  EXPECT_FAILS(lock.try_acquire(), Errc::unavailable);
  {
    const ThreadShortage shortage;
    proxy.accept();
    const auto attempt = [&] { static_cast<void>(lock.try_acquire()); };
    EXPECT_TRUE(eventually([&] { return fails(attempt, {Errc::unavailable, "cannot start a thread"}); }));
  }
  EXPECT_TRUE(lock.try_acquire(default_timeout));
}

TEST_F(OutOfThreads, AClientCanBeDestroyedWhereItCannotWait) {
  std::optional<Client> last{std::in_place, server.url()};
  const ThreadShortage shortage;
  const Cork cork;
  last.reset();
}

int make_clients_without_descriptors(const Arguments& arguments) {
  // UBSan needs a pipe for its first look at each type, so it meets them all beforehand.
  std::error_code error;
  if (!make<Client>(error, arguments.at(0)) || make<Client>(error, "no://url")) return 2;
  static_cast<void>(std::generic_category().message(EMFILE));

  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  // In some rounds the threads that did start are asleep by the time of the failure, and in some not.
  bool refused = true;
  for (int round = 0; refused && round < 500; ++round) {
    refused = !make<Client>(error, arguments.at(0)) && error == Errc::unavailable;
  }
  ::setrlimit(RLIMIT_NOFILE, &usual);
  return refused && RedisLock(Client{arguments.at(0)}, "name").try_acquire(default_timeout) ? 0 : 1;
}
const ChildProgram without_descriptors{"without_descriptors", make_clients_without_descriptors};

TEST(OutOfDescriptors, MakingAClientFailsAndALaterOneWorks) {
  const Server server;
  EXPECT_EQ(Child(without_descriptors, {server.url()}).wait(3 * default_timeout), 0);
}

using Keeper = ProxiedServer;

TEST_F(Keeper, LetsTheCredentialsCallbackTakeALockOfAnotherClient) {
  // Each lane that opens would write what a cork holds back.
  EXPECT_TRUE(RedisLock(client, "vault").try_acquire(default_timeout));
  ASSERT_TRUE(eventually([&] { return proxy.open_connections() >= 6; }));
  const Client guarded{server.url(), {.credentials = [&] {
                         const LockGuard guard{RedisLock{client, "vault"}};
                         return Credentials{};
                       }}};
  EXPECT_TRUE(RedisLock(guarded, "name").try_acquire(default_timeout));
}

TEST_F(Keeper, OpensALaneBeforeItRetriesASubscriberThatWasSlowToFail) {
  // The keeper dials a lane, then the subscriber. Of its later dials, only the next succeeds.
  const auto credentials = [] {
    thread_local int dials = 0;
    if (++dials == 2) std::this_thread::sleep_for(100ms);
    if (dials == 2 || dials > 3) throw std::runtime_error{"the vault is sealed"};
    return Credentials{};
  };
  const Client hampered{proxy.url(),
                        {.connect_timeout = 1min, .command_timeout = 1min, .credentials = credentials}};
  EXPECT_TRUE(RedisLock(hampered, "name").try_acquire(default_timeout));
  const auto vets_a_lane = [](const Command& command) { return command == Command{"EVAL", "return 1", "0"}; };
  EXPECT_TRUE(eventually([&] { return proxy.count(vets_a_lane) == 2; }));
}

struct CountingOwner final : net::Node::Owner {
  void answer_together(const std::function<void()>& answer) override { answer(); }
  void answered(net::Node&, net::Request&&, const net::Response&) override {}
  void came_up(const net::Node&) override { ++ups; }
  void went_down(const net::Node&, const Failure&) override { ++downs; }
  void unreachable(const net::Node&, const Failure&) override {}
  void interrupted() override {}
  void heard(std::string_view, std::string_view) override {}
  void subscribed(std::string_view) override {}
  void misplaced() override {}
  void warn(std::string_view) override {}

  std::atomic<int> ups{0};
  std::atomic<int> downs{0};
};

TEST_F(Keeper, ReportsNoOutageToAnOwnerThatHasRetiredTheNode) {
  const net::Dialer dialer = dialer_for(server.url());
  const net::Keyspace keyspace{""};
  CountingOwner owner;
  net::Reactor reactor;
  std::atomic<std::size_t> under_way{0};
  std::atomic<bool> counted_replicas{false};
  net::Courier courier{reactor, redislock::detail::detached_dispatcher()};
  const auto node = std::make_shared<net::Node>(
      net::Node::Shared{dialer, keyspace, reactor, courier, owner, under_way, counted_replicas},
      dialer.settings().addresses.front(), net::PubSub::classic);
  {
    const Cork cork;
    node->listen("channel");
  }
  EXPECT_TRUE(eventually([&] { return owner.ups > 0; }));
  {
    const Cork cork;
    node->reconnect({Errc::unavailable, "a write failed"});
    node->retire({Errc::closed, "the client is closed"});
  }
  EXPECT_EQ(owner.downs, 0);
}

}  // namespace
}  // namespace redislock::testing
