#include "net/keyspace.hpp"

#include <fmt/format.h>

namespace redislock::net {
namespace {

constexpr std::string_view escape = "redislock:name:";

}  // namespace

std::string Keyspace::key_of(std::string_view name) const {
  const std::string_view middle = name.starts_with(reserved) ? escape : "";
  std::string key;
  key.reserve(prefix_.size() + middle.size() + name.size());
  key.append(prefix_).append(middle).append(name);
  return key;
}

std::optional<std::string_view> Keyspace::name_of(std::string_view key) const {
  if (!key.starts_with(prefix_)) return std::nullopt;
  key.remove_prefix(prefix_.size());
  if (key.starts_with(escape)) return key.substr(escape.size());
  if (key.empty() || key.starts_with(reserved)) return std::nullopt;
  return key;
}

void Keyspace::append_helper_key(std::string& out, Helper helper, std::string_view key,
                                 std::string_view tag) const {
  out.append(prefix_).append(reserved).append(tag);
  if (helper == Helper::counter) {
    out.append("fence");
  } else {
    out.append("queue:").append(name_of(key).value_or(key));
  }
}

std::string Keyspace::channel_stem(std::string_view tag) const {
  return std::string{prefix_}.append(reserved).append("grants").append(tag);
}

std::string Keyspace::redisson_channel(std::string_view key) {
  if (key.find('{') != std::string_view::npos) return fmt::format("redisson_lock__channel:{}", key);
  return fmt::format("redisson_lock__channel:{{{}}}", key);
}

}  // namespace redislock::net
