#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "net/password_file.hpp"
#include "net/vetting.hpp"
#include "support/child.hpp"
#include "support/dial.hpp"
#include "support/fake_server.hpp"
#include "support/suite.hpp"
#include "testing/process.hpp"

namespace redislock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

FakeServer::Script always(std::string bytes, FakeServer::Then then = FakeServer::Then::keep_open) {
  return [=](const Command&) { return FakeServer::Answer{bytes, then}; };
}

ServerOptions secured_by(net::Security security) {
  if (security == net::Security::plain) return {};
  return {.tls = Certificates{}};
}

class AnyConnection : public ::testing::TestWithParam<net::Security> {
 protected:
  Server server{secured_by(GetParam())};
  net::ConnectionPtr connection = dial(server.url());
};

INSTANTIATE_TEST_SUITE_P(Plain, AnyConnection, ::testing::Values(net::Security::plain));
#if REDISLOCK_WITH_TLS
INSTANTIATE_TEST_SUITE_P(Tls, AnyConnection, ::testing::Values(net::Security::tls));
#endif

TEST_P(AnyConnection, CarriesABurstLargerThanEveryBufferWithOnlyPollToGoBy) {
  constexpr std::size_t commands = 8000;
  const auto word = [](std::size_t index) { return std::to_string(index) + std::string(index % 3000, '\n'); };
  // Redis 7.0 hangs up, with "bad length" in its log, when TLS replies fill its socket.
  const auto echoes = [](std::size_t index) {
    return GetParam() == net::Security::plain || index % 200 == 0;
  };
  for (std::size_t index = 0; index < commands; ++index)
    connection->append({echoes(index) ? "ECHO" : "TYPE", word(index)});

  std::vector<net::Reply> replies;
  while (replies.size() < commands) {
    connection->flush().or_throw();
    pollfd watched{connection->descriptor(),
                   static_cast<short>(POLLIN | (connection->has_output() ? POLLOUT : 0)), 0};
    ASSERT_EQ(::poll(&watched, 1, 10'000), 1) << "after " << replies.size() << " replies";
    connection->receive(replies, net::Patience::none).or_throw();
  }
  for (std::size_t index = 0; index < commands; ++index) {
    ASSERT_EQ(replies[index].text, echoes(index) ? word(index) : "none");
  }
}

TEST_P(AnyConnection, NeverBlocksOnAFrozenServerAndLosesNothingToATimeoutOrAStop) {
  const std::string large(std::size_t{16} << 20, 'x');
  server.pause();
  connection->append({"EXISTS", large});
  connection->append({"ECHO", "second"});
  EXPECT_FAILS(connection->await_reply(Clock::now() + 20ms, {}).or_throw(), Errc::unavailable, "in time");
  EXPECT_TRUE(connection->has_output());
  std::vector<net::Reply> none;
  connection->receive(none, net::Patience::brief).or_throw();
  EXPECT_TRUE(none.empty());
  {
    const std::jthread waiter{[&](const std::stop_token& stop) {
      EXPECT_FAILS(connection->await_reply(never, stop).or_throw(), Errc::cancelled);
    }};
    std::this_thread::sleep_for(20ms);
  }
  server.resume();
  EXPECT_TRUE(connection->await_reply(in_good_time(), {})->is(net::Reply::Type::integer));
  EXPECT_EQ(connection->await_reply(in_good_time(), {})->text, "second");
}

const ChildProgram writer{"writes-to-a-closed-socket", [](const Arguments& arguments) {
                            std::signal(SIGPIPE, SIG_DFL);
                            const net::ConnectionPtr connection = dial(arguments.at(0));
                            tell_parent(call(connection, {"PING"}).text);
                            hear_parent();
                            // The first failure may be a reset. Only later ones would raise the signal.
                            for (int failures = 0; failures < 3;) {
                              connection->append({"PING"});
                              failures += connection->flush().failed_with(Errc::unavailable);
                            }
                            return std::signal(SIGPIPE, SIG_DFL) == SIG_DFL ? 0 : 2;
                          }};

TEST_P(AnyConnection, ToAClosedSocketFailsWithoutSigpipe) {
  Child child{writer, {server.url()}};
  ASSERT_EQ(child.read_line(), "PONG");
  server.kill();
  child.write_line("go");
  EXPECT_EQ(child.wait(), 0);
  EXPECT_FAILS(call(connection, {"PING"}), Errc::unavailable);
}

TEST(Connection, HasNoDelayAndKeepalive) {
  const FakeServer server{always("")};
  const net::ConnectionPtr connection = dial(server.url());
  for (const auto& [level, option] :
       {std::pair<int, int>{IPPROTO_TCP, TCP_NODELAY}, {SOL_SOCKET, SO_KEEPALIVE}}) {
    int value = 0;
    socklen_t size = sizeof value;
    ::getsockopt(connection->descriptor(), level, option, &value, &size);
    EXPECT_NE(value, 0) << option;
  }
}

TEST(Connection, IsEndedByItsOwnerThoughACopyIsOpenAndNeverByAForkedChild) {
  const Server server;
  net::ConnectionPtr connection = dial(server.url());
  const pid_t child = ::fork();
  if (child == 0) {
    connection.reset();
    ::_exit(0);
  }
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  const std::string id = std::to_string(call(connection, {"CLIENT", "ID"}).integer);
  const auto listed = [&] { return !server.command({"CLIENT", "LIST", "ID", id}).text.empty(); };
  EXPECT_TRUE(listed());

  const net::Descriptor copy{::fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0)};
  connection.reset();
  EXPECT_TRUE(eventually([&] { return !listed(); }));
}

TEST(Connection, TellsGarbageFromAHangUp) {
  for (const char* garbage : {"$99999999999\r\n", "*2147483647\r\n", "\x15\x03\x03", "SSH-2.0\r\n"}) {
    const FakeServer server{always(garbage)};
    EXPECT_FAILS(call(dial(server.url()), {"PING"}), Errc::protocol_error) << garbage;
  }
  const FakeServer server{always("+first\r\n+second\r\n$5\r\nab", FakeServer::Then::close)};
  const net::ConnectionPtr connection = dial(server.url());
  EXPECT_EQ(call(connection, {"PING"}).text, "first");
  std::vector<net::Reply> replies;
  EXPECT_TRUE(eventually(
      [&] { return connection->receive(replies, net::Patience::brief).failed_with(Errc::unavailable); }));
  EXPECT_EQ(replies.at(0).text, "second");
}

TEST(Dialer, EndsAtARefusalItsTimeoutOrAStop) {
  const detail::Port unused;
  EXPECT_FAILS(dial("redis://127.0.0.1:" + std::to_string(unused.number())), Errc::unavailable, "refused");

  std::stop_source stop;
  const FakeServer silent{[&](const Command& command) {
    if (command[1] == "stop") stop.request_stop();
    return FakeServer::Answer{};
  }};
  const std::string address = "@127.0.0.1:" + std::to_string(silent.port());
  EXPECT_FAILS(dial("redis://:wait" + address + "?connect_timeout=50ms"), Errc::unavailable, "in time");
  EXPECT_FAILS(dial(dialer_for("redis://:stop" + address + "?connect_timeout=1h"), stop.get_token()),
               Errc::cancelled);
}

TEST(Dialer, GivesSentinelsTheirOwnCredentialsAndNoDatabase) {
  const Server server{{.password = "watch"}};
  Proxy proxy{server};
  const ClientOptions rotating{.credentials = [] { return Credentials{"data", "secret"}; }};
  const net::Address address{"127.0.0.1", proxy.port()};
  for (const char* query : {"", "?sentinel_user=default&sentinel_password=watch"}) {
    EXPECT_TRUE(dialer_for(std::string{"redis+sentinel://:secret@unused/main/3"} + query, rotating)
                    .dial(address, net::Peer::sentinel, {}));
  }
  EXPECT_EQ(proxy.commands(), (std::vector<Command>{{"AUTH", "default", "watch"}}));
}

TEST(Dialer, DoesNotRepeatAPasswordThatTheServerEchoes) {
  for (const char* echo : {"-ERR unknown command 'AUTH', with args beginning with: 'hunter2hunter2'\r\n",
                           "-ERR bad token hunter2h...\r\n"}) {
    const FakeServer server{always(echo)};
    const auto outcome = dialer_for("redis://:hunter2hunter2@unused")
                             .dial({"127.0.0.1", server.port()}, net::Peer::data_server, {});
    ASSERT_TRUE(outcome.failed_with(Errc::denied));
    EXPECT_THAT(outcome.failure().message, AllOf(HasSubstr("AUTH"), Not(HasSubstr("hunter"))));
  }
}

TEST(PasswordFile, WorksAsEditorsSaveItOrSaysWhatIsAmbiguous) {
  const detail::TempDir directory;
  const auto read = [&](const std::string& contents) {
    directory.write("password", contents);
    return net::read_password_file(directory.file("password")).or_throw();
  };
  for (const char* contents : {"p w", "p w\n", "p w\r\n", "p w\r", " \np w\n\t\n", "\xef\xbb\xbfp w\r\n"}) {
    EXPECT_EQ(read(contents), "p w");
  }
  EXPECT_FAILS(read("\r\n"), Errc::invalid_argument, "password_file", "empty");
  EXPECT_FAILS(read("user\npw\n"), Errc::invalid_argument, "more than one line");
  EXPECT_FAILS(read("\tpw"), Errc::invalid_argument, "white space");
  EXPECT_FAILS(read("pw \r\n"), Errc::invalid_argument, "white space");
  EXPECT_FAILS(read({"\xff\xfep\0w\0", 6}), Errc::invalid_argument, "UTF-16");
  EXPECT_FAILS(read(std::string(65537, 'x')), Errc::invalid_argument, "64 KiB");
  EXPECT_FAILS(net::read_password_file(directory.file("pipe")).or_throw(), Errc::invalid_argument,
               "No such file");
  ASSERT_EQ(::mkfifo(directory.file("pipe").c_str(), 0600), 0);
  EXPECT_FAILS(net::read_password_file(directory.file("pipe")).or_throw(), Errc::invalid_argument,
               "regular file");
}

net::ServerFacts vetted(const std::string& url) {
  const net::Dialer dialer = dialer_for(url);
  return net::vet(*dial(dialer), dialer.settings(), {}).or_throw();
}

TEST(Vetting, AsksTwoThingsAndNeverOverstatesTheServersAge) {
  const TimePoint before = Clock::now();
  const Server server;
  Proxy proxy{server};
  ASSERT_TRUE(eventually([&] { return server.info("uptime_in_seconds") != "0"; }));
  const net::ServerFacts facts = vetted(proxy.url());
  EXPECT_EQ(facts.run_id, server.info("run_id"));
  EXPECT_GE(facts.started.value(), before);
  EXPECT_EQ(facts.warning, "");
  EXPECT_EQ(proxy.commands(), (std::vector<Command>{{"INFO"}, {"EVAL", "return 1", "0"}}));
}

TEST(Vetting, ReadsRoleLoadingAndUptime) {
  const auto with_info = [](const std::string& info) {
    const FakeServer server{always("$" + std::to_string(info.size()) + "\r\n" + info + "\r\n")};
    return vetted(server.url());
  };
  EXPECT_FAILS(with_info("role:slave\r\n"), Errc::unavailable, "replica");
  EXPECT_FAILS(with_info("role:master\r\nloading:1\r\n"), Errc::unavailable, "loading");
  EXPECT_FAILS(with_info("redis_mode:sentinel\r\n"), Errc::invalid_argument, "redis+sentinel://");

  const TimePoint before = Clock::now();
  const TimePoint started = with_info("maxmemory:0\r\nuptime_in_seconds:100\r\n").started.value();
  EXPECT_GE(started, before - 99s);
  EXPECT_LE(started, Clock::now() - 99s);

  const FakeServer odd{always(":1\r\n")};
  EXPECT_FAILS(vetted(odd.url()), Errc::protocol_error, "INFO");
}

TEST(Vetting, FallsBackOnConfigAndThenOnAWarning) {
  const Server server{{.arguments = {"--maxmemory-policy", "allkeys-lru"}}};
  const std::string url = "redis://app:pw@" + server.address();
  for (const char* rule : {"+info", "-info"}) {
    server.command({"ACL", "SETUSER", "app", "on", ">pw", "+@all", rule});
    server.command({"CONFIG", "SET", "maxmemory", "0"});
    EXPECT_EQ(vetted(url).warning, "");
    server.command({"CONFIG", "SET", "maxmemory", "1gb"});
    EXPECT_FAILS(vetted(url), Errc::unsafe_server, "allkeys-lru", "noeviction", "eviction=allow") << rule;
    EXPECT_EQ(vetted(url + "?eviction=allow").warning, "");
  }
  server.command({"CONFIG", "SET", "maxmemory-policy", "noeviction"});
  EXPECT_EQ(vetted(url).warning, "");

  server.command({"ACL", "SETUSER", "app", "-config"});
  const net::ServerFacts facts = vetted(url);
  EXPECT_THAT(facts.warning, HasSubstr("noeviction"));
  EXPECT_EQ(facts.started, std::nullopt);
}

#if REDISLOCK_WITH_TLS

std::string ping(const std::string& url) { return call(dial(url), {"PING"}).text; }

TEST(Tls, RefusesATrustedCertificateForAnotherNameUnlessToldToExpectIt) {
  const Server server{{.tls = Certificates{"redis.test"}}};
  EXPECT_FAILS(ping(server.url()), Errc::tls, "not for \"127.0.0.1\"", "server_name");
  EXPECT_FAILS(ping(server.url() + "&server_name=other.test"), Errc::tls, "not for \"other.test\"");
  EXPECT_FAILS(ping(server.url() + "&server_name=.test"), Errc::tls, "not a host name");
  EXPECT_EQ(ping(server.url() + "&server_name=Redis.Test."), "PONG");
  EXPECT_EQ(ping(server.url() + "&verify=chain"), "PONG");
}

TEST(Tls, RefusesAnUnknownAuthority) {
  const Certificates certificates;
  const Certificates strangers;
  const Server server{{.tls = certificates}};
  const std::string url = "rediss://localhost:" + std::to_string(server.port());
  EXPECT_FAILS(ping(url), Errc::tls, "not trusted", "ca_file");
  EXPECT_FAILS(ping(url + "?verify=chain&ca_file=" + strangers.ca_file()), Errc::tls, "not trusted");
  EXPECT_EQ(ping(url + "?ca_file=" + certificates.ca_file()), "PONG");
  EXPECT_EQ(ping(url + "?verify=none"), "PONG");
}

const ChildProgram pinger{"pings",
                          [](const Arguments& arguments) { return ping(arguments.at(0)) == "PONG" ? 0 : 2; }};

TEST(Tls, TrustsTheSystemsStoreByDefault) {
  const Certificates certificates;
  const Server server{{.tls = certificates}};
  EXPECT_EQ(
      Child(pinger, {"rediss://" + server.address()}, {"SSL_CERT_FILE=" + certificates.ca_file()}).wait(), 0);
}

TEST(Tls, SendsNamesAsSniButNoAddress) {
  const auto hello = [](const std::string& host, const std::string& server_name) {
    const auto context =
        net::TlsContext::load({.server_name = server_name, .verify = TlsVerify::none}).or_throw();
    net::ByteQueue wire;
    EXPECT_FALSE(context->open(host).or_throw()->shake_hands(wire).or_throw());
    return std::string{wire.bytes()};
  };
  EXPECT_THAT(hello("redis.test", ""), HasSubstr("redis.test"));
  EXPECT_THAT(hello("127.0.0.1", "other.test"), HasSubstr("other.test"));
  EXPECT_THAT(hello("127.0.0.1", ""), Not(HasSubstr("127.0.0.1")));
}

TEST(Tls, NamesAFileThatCannotBeUsed) {
  const Certificates files;
  const auto load = [](TlsOptions tls) { dialer_for("rediss://unused", {.tls = std::move(tls)}); };
  EXPECT_FAILS(load({.ca_file = files.ca_file() + ".missing"}), Errc::tls, "ca_file", ".missing",
               "No such file");
  EXPECT_FAILS(load({.cert_file = files.client_key_file()}), Errc::tls, "cert_file");
  EXPECT_FAILS(load({.cert_file = files.client_cert_file(), .key_file = files.server_key_file()}), Errc::tls,
               files.server_key_file(), "mismatch");
}

TEST(Tls, AHandshakeThatGetsNoAnswerEndsInTime) {
  const detail::Port port;
  const detail::Socket silent = detail::Socket::listen(port.number());
  EXPECT_FAILS(dial("rediss://127.0.0.1:" + std::to_string(port.number()) + "?connect_timeout=1s"),
               Errc::unavailable, "in time during the TLS handshake");
}

#else

TEST(Tls, IsAClearErrorInABuildWithoutIt) {
  EXPECT_FAILS(dialer_for("rediss://unused"), Errc::tls, "REDISLOCK_WITH_TLS");
}

#endif

}  // namespace
}  // namespace redislock::testing
