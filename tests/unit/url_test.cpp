#include "net/url.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <redislock/parse_duration.hpp>

#include "support/suite.hpp"

namespace redislock::net {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Settings parsed(std::string_view url, ClientOptions options = {}) {
  return parse_url(url, std::move(options)).or_throw();
}

std::string percent_encoded(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  return text;
}

TEST(Url, NamesEachDeploymentWithItsDefaultPort) {
  struct Case {
    std::string_view url;
    Deployment deployment;
    Security security;
    std::string_view shown;
    int database;
  };
  for (const Case& one : std::initializer_list<Case>{
           {"redis://host", Deployment::endpoint, Security::plain, "host:6379", 0},
           {"rediss://10.0.0.1:1/15", Deployment::endpoint, Security::tls, "10.0.0.1:1", 15},
           {"redis://[::1]", Deployment::endpoint, Security::plain, "[::1]:6379", 0},
           {"redis://[FE80::1%25eth0]:65535/?db=2", Deployment::endpoint, Security::plain,
            "[fe80::1%eth0]:65535", 2},
           {"unix://:pw@/run/My%20Redis.sock?db=3", Deployment::endpoint, Security::plain,
            "/run/My Redis.sock", 3},
           {"redis+sentinel://a,b:1/Main/4", Deployment::sentinel, Security::plain, "a:26379,b:1/Main", 4},
           {"rediss+sentinel://u:pw@a/7", Deployment::sentinel, Security::tls, "a:26379/7", 0},
           {"redis+cluster://a:1,[::2]:2/0", Deployment::cluster, Security::plain, "a:1,[::2]:2", 0},
           {"rediss+cluster://a", Deployment::cluster, Security::tls, "a:6379", 0}}) {
    const Settings settings = parsed(one.url);
    EXPECT_EQ(settings.deployment, one.deployment) << one.url;
    EXPECT_EQ(settings.security, one.security) << one.url;
    EXPECT_EQ(to_string(settings), one.shown);
    EXPECT_EQ(settings.database.value_or(0), one.database) << one.url;
  }
}

TEST(Url, AsPeopleTypeOrSaveItWorksLikeTheCleanForm) {
  const Settings settings = parsed(" \tREDIS+Sentinel://:Pw@Host-1, host_2:7/Main/2/?&Eviction=ALLOW&\r\n");
  EXPECT_THAT(settings.addresses, ElementsAre(Address{"host-1", 26379}, Address{"host_2", 7}));
  EXPECT_EQ(settings.service, "Main");
  EXPECT_EQ(settings.database, 2);
  EXPECT_EQ(settings.credentials.password, "Pw");
  EXPECT_EQ(settings.options.eviction, Eviction::allow);
}

TEST(Url, CredentialsAreDecodedOnceAndKeepTheirPlus) {
  const auto login = [](std::string_view url) {
    const Credentials credentials = parsed(url).credentials;
    return credentials.user + " " + credentials.password;
  };
  EXPECT_EQ(login("redis://:%40%3a%2F+=%25%23%5B@host"), " @:/+=%#[");
  EXPECT_EQ(login("redis://a%3Ab:%2540@host"), "a:b %40");
  EXPECT_EQ(login("redis://user:p@ss:w+=[d],&@[::1]:1"), "user p@ss:w+=[d],&");
  EXPECT_EQ(login("redis://user:@host"), "user ");
  EXPECT_EQ(login("redis://:@host"), " ");
  EXPECT_EQ(login("redis://user@host?password_file=/secret"), "user ");
}

TEST(Url, QueryParametersWinOverTheOptions) {
  const ClientOptions given{.prefix = "given:", .command_timeout = 9s, .replica_acks = 3};
  const ClientOptions options =
      parsed(
          "rediss://host?prefix={a+b}%26&outage_timeout=1m&connect_timeout=1.5s&command_timeout=250ms"
          "&replica_acks=2&eviction=allow&dialect=redisson&max_pending=7&password_file=/p&sentinel_user=su"
          "&sentinel_password=s=p&ca_file=/ca&cert_file=/cert&key_file=/key&server_name=name&verify=chain",
          given)
          .options;
  EXPECT_EQ(options.prefix, "{a+b}&");
  EXPECT_EQ(options.outage_timeout, 1min);
  EXPECT_EQ(options.connect_timeout, 1500ms);
  EXPECT_EQ(options.command_timeout, 250ms);
  EXPECT_EQ(options.replica_acks, 2U);
  EXPECT_EQ(options.eviction, Eviction::allow);
  EXPECT_EQ(options.dialect, Dialect::redisson);
  EXPECT_EQ(options.max_pending, 7U);
  EXPECT_EQ(options.password_file, "/p");
  EXPECT_EQ(options.sentinel_credentials.user, "su");
  EXPECT_EQ(options.sentinel_credentials.password, "s=p");
  EXPECT_EQ(options.tls.ca_file, "/ca");
  EXPECT_EQ(options.tls.cert_file, "/cert");
  EXPECT_EQ(options.tls.key_file, "/key");
  EXPECT_EQ(options.tls.server_name, "name");
  EXPECT_EQ(options.tls.verify, TlsVerify::chain);

  EXPECT_EQ(parsed("redis://host?replica_acks=all", given).options.replica_acks, std::nullopt);
  EXPECT_EQ(parsed("redis://host?replica_acks=none", given).options.replica_acks, 0U);
  EXPECT_EQ(parsed("redis://host?prefix=", given).options.command_timeout, 9s);
}

TEST(Url, ARefusalNamesTheCauseAndNoSecret) {
  for (const auto& [url, cause] : std::vector<std::pair<std::string, std::string>>{
           {" \n", "empty"},
           {"host:6379", "must start with redis://"},
           {"http://:secret@host", "must start with redis://"},
           {"redis://:secret@", "no host"},
           {"redis://:6379", "no host"},
           {"redis://user:secret", "port"},
           {"redis://secret@host", "user or a password"},
           {"redis://:secret/x@host", "%2F"},
           {"redis://:x?secret@host", "%3F"},
           {"redis://:secret#@host", "%23"},
           {"redis://:secret%@host", "%25"},
           {"redis://:secret%-1@host", "%25"},
           {"redis://:secret\n@host", "line break"},
           {"unix://:x@/secret@/path", "%2F"},
           {"redis://host:", "port"},
           {"redis://host:0", "port"},
           {"redis://host:65536", "port"},
           {"redis://[::1]6379", "port"},
           {"redis://::1", "brackets"},
           {"redis://[::1", "closing ]"},
           {"redis://[host]", "not an IPv6 address"},
           {"redis://${HOST}", "neither a name"},
           {"redis://a,b", "several hosts"},
           {"redis://host/-1", "database"},
           {"redis://host/2147483648", "database"},
           {"redis://host/1?db=2", "two databases"},
           {"redis://host/0?db=2", "two databases"},
           {"redis+sentinel://a/", "primary's name"},
           {"redis+cluster://a/1", "only database 0"},
           {"unix://redis.sock", "absolute path"},
           {"unix:///a%00b", "absolute path"},
           {"unix:///" + std::string(107, 'a'), "107 bytes"},
           {"redis://host?prefix=" + std::string(65536, 'a'), "64 KiB"},
           {"redis://host?password=secret", "unknown parameter \"password\""},
           {"redis://host?sentinel_password:secret", "unknown parameter"},
           {"redis://host?sentinel_password=x&secret", "%26"},
           {"redis://host?prefix", "prefix has no value"},
           {"redis://host?prefix=a&PREFIX=b", "prefix is given twice"},
           {"redis://host?prefix=a{b", "hash tag"},
           {"redis://host?prefix={}{a}", "hash tag"},
           {"redis://host?command_timeout=5", "command_timeout must be a duration with a unit"},
           {"redis://host?connect_timeout=0s", "connect_timeout must be positive"},
           {"redis://host?replica_acks=most", "all, none or a number"},
           {"redis://host?eviction=yes", "refuse, allow"},
           {"redis://host?max_pending=0", "max_pending must be positive"},
           {"redis://host?password_file=a%00b", "NUL"},
           {"redis://host?ca_file=/ca", "needs a rediss scheme"},
           {"rediss://host?key_file=/key", "key_file needs cert_file"}}) {
    const auto outcome = parse_url(url, {});
    ASSERT_TRUE(outcome.failed_with(Errc::invalid_argument)) << url;
    EXPECT_THAT(outcome.failure().message, AllOf(HasSubstr(cause), Not(HasSubstr("secret")))) << url;
  }
}

TEST(Url, OptionsFromCodeAreCheckedToo) {
  EXPECT_FAILS(parsed("redis://host", {.outage_timeout = -1s}), Errc::invalid_argument, "outage_timeout");
  EXPECT_FAILS(parsed("redis://host", {.command_timeout = 0s}), Errc::invalid_argument, "command_timeout");
  EXPECT_FAILS(parsed("redis://host", {.prefix = "}{"}), Errc::invalid_argument, "prefix");
  EXPECT_EQ(parsed("redis://host", {.prefix = "}{a}{"}).options.prefix, "}{a}{");
}

TEST(Url, AnyEncodedBytesSurvive) {
  std::mt19937 random{1};
  const auto bytes = [&] {
    std::string text(1 + random() % 12, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    return text;
  };
  for (int round = 0; round < 1000; ++round) {
    const std::string user = bytes(), password = bytes(), name = bytes(), other = bytes();
    const Settings settings =
        parsed(fmt::format("redis+sentinel://{}:{}@host/{}?sentinel_password={}", percent_encoded(user),
                           percent_encoded(password), percent_encoded(name), percent_encoded(other)));
    ASSERT_EQ(settings.credentials.user, user);
    ASSERT_EQ(settings.credentials.password, password);
    ASSERT_EQ(settings.service, name);
    ASSERT_EQ(settings.options.sentinel_credentials.password, other);
  }
}

TEST(Url, APasswordWithoutEscapesIsReadWholeOrRefusedAndNeverShown) {
  const std::vector<std::string> pieces{"zq", "zq", "6379", "@", ":", "/", "+", "=",
                                        "%z", "#",  "[",    "]", "?", "&", ",", "db="};
  std::mt19937 random{2};
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string password;
    for (auto count = 1 + random() % 6; count > 0; --count) password += pieces[random() % pieces.size()];
    const std::string url =
        round % 2 ? "redis://user:" + password + "@host" : "unix://:" + password + "@/host";
    const auto outcome = parse_url(url, {});
    ASSERT_THAT(outcome ? to_string(*outcome) : outcome.failure().message, Not(HasSubstr("zq"))) << url;
    if (!outcome) continue;
    ++accepted;
    ASSERT_EQ(outcome->credentials.password, password);
  }
  EXPECT_GT(accepted, 1000);
}

TEST(ParseDuration, ReadsWhatPeopleType) {
  for (const auto& [text, span] :
       std::vector<std::pair<std::string, Duration>>{{"500ms", 500ms},
                                                     {"1.5s", 1500ms},
                                                     {"2m", 2min},
                                                     {"1h", 1h},
                                                     {"2d4h", 52h},
                                                     {"850us", 850us},
                                                     {" 1 Min 30 SEC\r\n", 90s},
                                                     {".25s", 250ms},
                                                     {"2.01s", 2010ms},
                                                     {"0", 0s},
                                                     {"0s", 0s},
                                                     {"99999999999999999999999d", forever}}) {
    EXPECT_EQ(parse_duration(text), span) << text;
  }
}

TEST(ParseDuration, RefusesWhatIsAmbiguousOrWrong) {
  for (const auto& one : std::vector<std::pair<std::string, std::string>>{{"30", "\"30\" has no unit"},
                                                                          {"1m30", "no unit"},
                                                                          {"-1s", "negative"},
                                                                          {"", "not a duration"},
                                                                          {"s", "not a duration"},
                                                                          {"1,5s", "not a duration"},
                                                                          {"1.2.3s", "not a duration"},
                                                                          {"1 5s", "not a duration"},
                                                                          {"1e3s", "unknown unit"},
                                                                          {"3y", "unknown unit"},
                                                                          {"\x1b[2J", "\\x1b"}}) {
    EXPECT_FAILS(parse_duration(one.first), Errc::invalid_argument, one.second) << one.first;
  }
}

}  // namespace
}  // namespace redislock::net
