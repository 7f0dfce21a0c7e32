// Reads arbitrary bytes as a URL, and as the password in one.

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "net/url.hpp"
#include "support/text.hpp"

namespace redislock::net {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

/// Checks what the dialer relies on, and returns all that a user may be shown.
std::string shown_for(const std::string& url) {
  const auto settings = parse_url(url, {});
  if (!settings) {
    require(settings.failed_with(Errc::invalid_argument));
    require(printable(settings.failure().message) == settings.failure().message);
    return settings.failure().message;
  }
  require(settings->addresses.size() == 1 ||
          (settings->addresses.size() > 1 && settings->deployment != Deployment::endpoint));
  require(settings->service.empty() != (settings->deployment == Deployment::sentinel));
  const int database = settings->database.value_or(0);
  require(database == 0 || (database > 0 && settings->deployment != Deployment::cluster));
  require(settings->options.connect_timeout > 0s && settings->options.connect_timeout <= forever);
  for (const Address& address : settings->addresses) {
    require(!address.host.empty() && address.host.find('\0') == std::string::npos);
    require((address.port == 0) == address.host.starts_with('/'));
    if (address.port == 0) continue;
    const auto again = parse_url("redis://" + to_string(address), {});
    // The number of a zone can look like the escape of its %.
    require(again && (again->addresses.front() == address || address.host.find("%25") != std::string::npos));
  }
  return to_string(*settings);
}

}  // namespace
}  // namespace redislock::net

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using redislock::net::require;
  using redislock::net::shown_for;
  const std::string input{data, data + size};
  for (const char* start : {"", "redis://", "unix://", "rediss+sentinel://host/name?"})
    shown_for(start + input);

  const std::string password = input + "hunter" + input;
  require(shown_for("redis://:" + password + "@host").find("hunter") == std::string::npos);
  require(shown_for("unix://:" + password + "@/path").find("hunter") == std::string::npos);
  return 0;
}
