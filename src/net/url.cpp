#include "net/url.hpp"

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <utility>

#include "net/parameters.hpp"
#include "support/text.hpp"

// No refusal here quotes the URL: where a password lacks an escape, any part of it may be the password.

namespace redislock::net {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t longest_url = std::size_t{64} << 10;
constexpr std::size_t longest_host = 254;
constexpr std::string_view host_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";

struct Scheme {
  std::string_view name;
  Deployment deployment;
  Security security;
  std::uint16_t default_port;  ///< 0 for a unix socket.
};

constexpr std::array schemes{
    Scheme{"redis", Deployment::endpoint, Security::plain, 6379},
    Scheme{"rediss", Deployment::endpoint, Security::tls, 6379},
    Scheme{"unix", Deployment::endpoint, Security::plain, 0},
    Scheme{"redis+sentinel", Deployment::sentinel, Security::plain, 26379},
    Scheme{"rediss+sentinel", Deployment::sentinel, Security::tls, 26379},
    Scheme{"redis+cluster", Deployment::cluster, Security::plain, 6379},
    Scheme{"rediss+cluster", Deployment::cluster, Security::tls, 6379},
};

/// `scheme://login@hosts/path?query`, still percent-encoded. The path keeps its slash.
struct Parts {
  Scheme scheme;
  std::string_view login{};
  std::string_view hosts{};
  std::string_view path{};
  std::string_view query{};
};

Scheme take_scheme(std::string_view& url) {
  const std::size_t end = url.find("://");
  const std::string name = end == npos ? "" : lower_case(url.substr(0, end));
  for (const Scheme& scheme : schemes) {
    if (scheme.name != name) continue;
    url.remove_prefix(end + 3);
    return scheme;
  }
  throw BadSetting{
      "the URL must start with redis://, rediss://, unix://, redis+sentinel://, rediss+sentinel://, "
      "redis+cluster:// or rediss+cluster://"};
}

Parts split(std::string_view url) {
  if (url.empty()) throw BadSetting{"the URL is empty"};
  if (url.size() > longest_url) throw BadSetting{"the URL is longer than 64 KiB"};
  if (std::any_of(url.begin(), url.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7f; })) {
    throw BadSetting{"the URL has a line break or another control character in it"};
  }
  Parts parts{take_scheme(url)};
  if (url.find('#') != npos) throw BadSetting{"the URL has a #; write it as %23"};

  parts.hosts = url.substr(0, url.find_first_of("/?"));
  parts.query = url.substr(parts.hosts.size());
  if (parts.query.find('@') != npos) {
    throw BadSetting{
        "the URL has an @ after a / or ?; in a password write / as %2F and ? as %3F, elsewhere @ as %40"};
  }
  parts.path = take_word(parts.query, '?');
  if (const std::size_t at = parts.hosts.rfind('@'); at != npos) {
    parts.login = parts.hosts.substr(0, at);
    parts.hosts.remove_prefix(at + 1);
  }
  return parts;
}

Credentials parse_login(std::string_view login, const ClientOptions& options) {
  // Some clients read a lone word as the password, and others as the user.
  if (!login.empty() && login.find(':') == npos && options.password_file.empty() && !options.credentials) {
    throw BadSetting{
        "the word before the @ could be a user or a password; write :password@ or user:password@"};
  }
  const std::string_view user = take_word(login, ':');
  return {percent_decoded(user, "the user"), percent_decoded(login, "the password")};
}

std::string take_ipv6_host(std::string_view& text) {
  const std::size_t close = text.find(']');
  if (close == npos) throw BadSetting{"an IPv6 host lacks its closing ]"};
  std::string_view zone = text.substr(1, close - 1);
  text.remove_prefix(close + 1);

  std::string host = lower_case(take_word(zone, '%'));
  if (zone.size() > 2 && zone.starts_with("25")) zone.remove_prefix(2);
  in6_addr parsed{};
  if (::inet_pton(AF_INET6, host.c_str(), &parsed) != 1 ||
      lower_case(zone).find_first_not_of(host_characters) != npos) {
    throw BadSetting{"the host in brackets is not an IPv6 address"};
  }
  if (!zone.empty()) host.append("%").append(zone);
  return host;
}

std::string take_named_host(std::string_view& text) {
  if (std::count(text.begin(), text.end(), ':') > 1) {
    throw BadSetting{"the host has several colons; an IPv6 address goes in brackets, as in [::1]:6379"};
  }
  std::string host = lower_case(text.substr(0, text.find(':')));
  text.remove_prefix(host.size());
  // An unset variable in a URL must not quietly give each machine a lock server of its own.
  if (host.empty()) throw BadSetting{"the URL has no host"};
  if (host.size() > longest_host || host.find_first_not_of(host_characters) != npos) {
    throw BadSetting{"the host is neither a name nor an IP address"};
  }
  return host;
}

Address parse_address(std::string_view text, std::uint16_t default_port) {
  std::string host = text.starts_with('[') ? take_ipv6_host(text) : take_named_host(text);
  if (text.empty()) return {std::move(host), default_port};
  const auto port = text.starts_with(':') ? to_port(to_integer(text.substr(1))) : std::nullopt;
  if (!port) throw BadSetting{"the port must be a number from 1 to 65535"};
  return {std::move(host), *port};
}

void read_socket_path(const Parts& parts, Settings& settings) {
  std::string path = percent_decoded(parts.path, "the path");
  if (!parts.hosts.empty() || path.size() < 2 || path.find('\0') != npos) {
    throw BadSetting{"a unix URL has no host and an absolute path, as in unix:///run/redis.sock"};
  }
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    throw BadSetting{"the socket's path is longer than 107 bytes"};
  }
  settings.addresses.push_back({std::move(path), 0});
}

void read_hosts_and_path(const Parts& parts, Settings& settings) {
  std::string_view hosts = parts.hosts;
  do {
    settings.addresses.push_back(parse_address(trimmed(take_word(hosts, ',')), parts.scheme.default_port));
  } while (!hosts.empty());
  if (settings.deployment == Deployment::endpoint && settings.addresses.size() > 1) {
    throw BadSetting{"several hosts need the scheme redis+sentinel or redis+cluster"};
  }

  std::string_view path = parts.path;
  take_word(path, '/');
  if (settings.deployment == Deployment::sentinel) {
    settings.service = percent_decoded(take_word(path, '/'), "the primary's name");
    if (settings.service.empty()) {
      throw BadSetting{"the URL lacks the primary's name, as in redis+sentinel://host:26379/name"};
    }
  }
  if (path.ends_with('/')) path.remove_suffix(1);
  if (!path.empty()) settings.database = database_number(path);
}

}  // namespace

Result<Settings> parse_url(std::string_view url, ClientOptions options) {
  try {
    const Parts parts = split(trimmed(url));
    Settings settings{.deployment = parts.scheme.deployment,
                      .security = parts.scheme.security,
                      .options = std::move(options)};
    if (parts.scheme.default_port == 0) {
      read_socket_path(parts, settings);
    } else {
      read_hosts_and_path(parts, settings);
    }
    apply_query(parts.query, settings);
    settings.credentials = parse_login(parts.login, settings.options);
    check_options(settings);
    return settings;
  } catch (const BadSetting& bad) {
    return Failure{Errc::invalid_argument, bad.reason};
  }
}

std::string to_string(const Settings& settings) {
  std::string text;
  for (const Address& address : settings.addresses) {
    text.append(text.empty() ? "" : ",").append(to_string(address));
  }
  if (!settings.service.empty()) text.append("/").append(printable(settings.service));
  return text;
}

}  // namespace redislock::net
