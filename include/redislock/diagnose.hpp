#pragma once

#include <redislock/error.hpp>
#include <redislock/options.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace redislock {

enum class Severity {
  ok,
  warning,  ///< Locks work, with a risk or less speed.
  problem,  ///< Locks fail, or cannot be trusted.
};

[[nodiscard]] std::string_view to_string(Severity severity) noexcept;

/// The result of one check of one server. Its text is safe to print.
struct Finding {
  std::string server{};
  /// connection, version, eviction, persistence, replicas, acl, writes or round-trip.
  std::string check{};
  Severity severity{Severity::ok};
  std::string message{};
  std::string advice{};  ///< What to change. Empty if all is well.
};

/// A JSON object on one line, with the same field names.
[[nodiscard]] std::string to_json(const Finding& finding);

/// Checks how fit each primary is to keep the locks of a `Client` with these arguments. It writes nothing,
/// and works on servers that a client would refuse.
///
///     for (const redislock::Finding& finding : redislock::diagnose(url)) std::cout << finding.advice;
///
/// Throws as the constructor of `Client` does, and `Errc::unavailable`, `Errc::denied` or `Errc::tls` if it
/// cannot find the primaries. It is `Errc::denied` too if they all refuse the credentials.
[[nodiscard]] std::vector<Finding> diagnose(std::string_view url, ClientOptions options = {});
[[nodiscard]] inline std::vector<Finding> diagnose(std::string_view url, ClientOptions options,
                                                   std::error_code& error) {
  return detail::capture(error, [&] { return diagnose(url, std::move(options)); });
}
[[nodiscard]] inline std::vector<Finding> diagnose(std::string_view url, std::error_code& error) {
  return diagnose(url, {}, error);
}

}  // namespace redislock
