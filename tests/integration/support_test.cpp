// The fault injectors of tests/support. A fault test proves nothing if its fault does not happen.
#include <gmock/gmock.h>

#include <csignal>

#include "support/child.hpp"
#include "support/fake_server.hpp"
#include "support/proxy.hpp"
#include "support/wall_clock.hpp"
#include "testing/resp.hpp"

namespace redislock::testing {
namespace {

using namespace std::chrono_literals;
using detail::Clock;
using detail::Socket;
using ::testing::HasSubstr;

void send(const Socket& socket, const Command& command) { socket.write(detail::encode_command(command)); }

/// The next bytes, "closed" or "silent".
std::string receive(const Socket& socket, std::chrono::milliseconds timeout = default_timeout) {
  std::string bytes;
  const Socket::Read result = socket.read(bytes, Clock::now() + timeout);
  if (result == Socket::Read::data) return bytes;
  return result == Socket::Read::closed ? "closed" : "silent";
}

class TestProxy : public ::testing::Test {
 protected:
  std::string counter() const { return server.command({"GET", "n"}).text; }

  Server server;
  Proxy proxy{server};
  Socket client = Socket::connect(proxy.port());
};

TEST_F(TestProxy, DelaysAndRecordsRequests) {
  proxy.delay(20ms);
  const auto start = Clock::now();
  send(client, {"incr", "n"});
  EXPECT_EQ(receive(client), ":1\r\n");
  EXPECT_GE(Clock::now() - start, 40ms);
  EXPECT_EQ(proxy.commands(), (std::vector<Command>{{"INCR", "n"}}));
}

TEST_F(TestProxy, CarriesMoreThanASocketBuffer) {
  const std::string value(8 << 20, 'x');
  send(client, {"SET", "n", value});
  EXPECT_EQ(receive(client), "+OK\r\n");
  EXPECT_EQ(counter().size(), value.size());
}

TEST_F(TestProxy, HoldsRepliesUntilTheyMayPass) {
  proxy.hold(Direction::to_client);
  send(client, {"INCR", "n"});
  EXPECT_TRUE(eventually([&] { return counter() == "1"; }));
  EXPECT_EQ(receive(client, 50ms), "silent");
  proxy.pass();
  EXPECT_EQ(receive(client), ":1\r\n");
}

TEST_F(TestProxy, CutsAConnectionThatLostBytes) {
  proxy.drop();
  send(client, {"INCR", "n"});
  ASSERT_TRUE(eventually([&] { return proxy.count(is_command("INCR")) == 1; }));
  EXPECT_EQ(receive(client, 50ms), "silent");
  proxy.pass();
  EXPECT_EQ(receive(client), "closed");
  EXPECT_EQ(counter(), "");
}

TEST_F(TestProxy, DropsTheReplyOfTheScriptThatRan) {
  const Trap trap = proxy.once(Fault::drop_reply, is_command("EVAL"));
  send(client, {"EVALSHA", std::string(40, '0'), "0"});
  EXPECT_THAT(receive(client), HasSubstr("NOSCRIPT"));
  send(client, {"EVAL", "return redis.call('INCR', KEYS[1])", "1", "n"});
  EXPECT_EQ(receive(client), "closed");
  EXPECT_TRUE(trap.wait());
  EXPECT_EQ(counter(), "1");
}

TEST_F(TestProxy, DropsARequest) {
  proxy.once(Fault::drop_request, mentions("n"));
  send(client, {"INCR", "n"});
  EXPECT_EQ(receive(client), "closed");
  EXPECT_EQ(counter(), "");
}

TEST_F(TestProxy, DeliversAHeldRequestAfterItsClientHasGone) {
  const Trap trap = proxy.once(Fault::hold_request, is_command("INCR"));
  send(client, {"INCR", "n"});
  ASSERT_TRUE(trap.wait());
  client = Socket{};
  ASSERT_TRUE(eventually([&] { return proxy.open_connections() == 0; }));
  EXPECT_EQ(counter(), "");
  proxy.pass();
  EXPECT_TRUE(eventually([&] { return counter() == "1"; }));
}

TEST_F(TestProxy, ReplacesAReply) {
  proxy.replace_reply(is_command("INCR"), "?");
  send(client, {"INCR", "n"});
  EXPECT_EQ(receive(client), "?");
}

TEST_F(TestProxy, DropsOnlyMessages) {
  proxy.drop_messages();
  send(client, {"SUBSCRIBE", "channel"});
  EXPECT_THAT(receive(client), HasSubstr("subscribe"));
  EXPECT_EQ(server.command({"PUBLISH", "channel", "lost"}).integer, 1);
  send(client, {"PING"});
  EXPECT_EQ(receive(client), "*2\r\n$4\r\npong\r\n$0\r\n\r\n");
}

TEST_F(TestProxy, CutsRefusesAndRetargets) {
  ASSERT_TRUE(eventually([&] { return proxy.total_connections() == 1; }));
  proxy.refuse();
  proxy.cut();
  EXPECT_EQ(receive(client), "closed");
  EXPECT_FALSE(Socket::connect(proxy.port()));

  const FakeServer fake{[](const Command& command) {
    return FakeServer::Answer{"garbage for " + command.front(), FakeServer::Then::close};
  }};
  proxy.retarget(fake.port());
  proxy.accept();
  client = Socket::connect(proxy.port());
  send(client, {"ping"});
  EXPECT_EQ(receive(client), "garbage for PING");
  EXPECT_EQ(receive(client), "closed");
}

int echo_lines(const Arguments& arguments) {
  while (const auto line = hear_parent()) tell_parent(arguments.at(0) + *line);
  return 7;
}
const ChildProgram line_echo{"line_echo", echo_lines};

TEST(TestChild, TalksPausesAndExits) {
  Child child{line_echo, {"heard "}};
  child.pause();
  child.write_line("this");
  EXPECT_EQ(child.try_read_line(50ms), std::nullopt);
  child.resume();
  EXPECT_EQ(child.read_line(), "heard this");
  child.close_input();
  EXPECT_EQ(child.wait(), 7);
}

TEST(TestChild, ReportsTheSignalThatKilledIt) {
  Child child{line_echo, {""}};
  child.kill();
  EXPECT_EQ(child.wait(), 128 + SIGKILL);
  EXPECT_THROW(child.read_line(), std::runtime_error);
}

TEST(TestWallClock, DecidesWhenKeysExpire) {
  WallClock clock;
  clock.freeze(1'000'000s);
  const Server server{{.environment = clock.environment()}};
  server.command({"SET", "key", "value", "PX", "5000"});

  clock.freeze(1'000'004s);
  EXPECT_EQ(server.command({"PTTL", "key"}).integer, 1000);
  clock.shift(0s);
  EXPECT_EQ(server.command({"EXISTS", "key"}).integer, 0);
}

}  // namespace
}  // namespace redislock::testing
