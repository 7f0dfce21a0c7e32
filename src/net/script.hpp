#pragma once

#include <string_view>

namespace redislock::net {

/// A file of lua/, as the build embeds it.
struct Script {
  std::string_view name;
  std::string_view source;
  std::string_view sha1;
};

}  // namespace redislock::net
