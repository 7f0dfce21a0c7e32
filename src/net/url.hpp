#pragma once

#include <optional>
#include <redislock/options.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "net/address.hpp"
#include "support/basics.hpp"

namespace redislock::net {

enum class Deployment { endpoint, sentinel, cluster };
enum class Security { plain, tls };

/// All that a URL and the client's options say, checked.
struct Settings {
  Deployment deployment{Deployment::endpoint};
  Security security{Security::plain};
  std::vector<Address> addresses{};  ///< The endpoint, the sentinels, or the cluster's seeds.
  std::string service{};             ///< The name under which the sentinels know the primary.
  std::optional<int> database{};
  Credentials credentials{};
  ClientOptions options{};  ///< With the URL's query parameters applied.
};

/// Fails with `Errc::invalid_argument`, in words that name the cause and never quote a secret.
[[nodiscard]] Result<Settings> parse_url(std::string_view url, ClientOptions options);

/// For messages: the addresses, and no credentials.
[[nodiscard]] std::string to_string(const Settings& settings);

}  // namespace redislock::net
