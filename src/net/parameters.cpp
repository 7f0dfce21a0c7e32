#include "net/parameters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <limits>
#include <redislock/parse_duration.hpp>
#include <utility>

#include "support/text.hpp"

namespace redislock::net {
namespace {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw BadSetting{fmt::format(format, std::forward<Arguments>(arguments)...)};
}

/// A parameter's decoded value, to be read as the type of its option.
struct Value {
  std::string_view name;
  std::string text;

  [[nodiscard]] int count() const {
    const auto number = to_integer(text);
    constexpr int most = std::numeric_limits<int>::max();
    if (!number || *number < 0 || *number > most) refuse("{} must be a number from 0 to {}", name, most);
    return static_cast<int>(*number);
  }

  [[nodiscard]] Duration duration() const {
    try {
      return parse_duration(text);
    } catch (const Error&) {
      refuse("{} must be a duration with a unit, such as 500ms, 1.5s, 2m or 1h", name);
    }
  }

  template <class Enum>
  [[nodiscard]] Enum one_of(std::initializer_list<std::pair<std::string_view, Enum>> choices) const {
    std::string names;
    for (const auto& [word, choice] : choices) {
      if (lower_case(text) == word) return choice;
      names.append(names.empty() ? "" : ", ").append(word);
    }
    refuse("{} must be one of: {}", name, names);
  }

  [[nodiscard]] std::optional<unsigned> replica_acks() const {
    const std::string word = lower_case(text);
    if (word == "all") return std::nullopt;
    if (word == "none") return 0;
    if (!to_integer(word)) refuse("{} must be all, none or a number", name);
    return count();
  }
};

struct Parameter {
  std::string_view name;
  void (*apply)(Settings& settings, const Value& value);
};

/// A URL that names a certificate but forgets the second `s` must not end up as plain text.
TlsOptions& tls(Settings& settings, const Value& value) {
  if (settings.security != Security::tls) refuse("{} is for TLS, which needs a rediss scheme", value.name);
  return settings.options.tls;
}

void set_database(Settings& settings, const Value& value) {
  if (settings.database && settings.database != value.count()) {
    refuse("db and the path name two databases");
  }
  settings.database = value.count();
}

using S = Settings&;
using V = const Value&;
constexpr std::array<Parameter, 17> parameters{{
    {"db", set_database},
    {"prefix", [](S s, V v) { s.options.prefix = v.text; }},
    {"outage_timeout", [](S s, V v) { s.options.outage_timeout = v.duration(); }},
    {"connect_timeout", [](S s, V v) { s.options.connect_timeout = v.duration(); }},
    {"command_timeout", [](S s, V v) { s.options.command_timeout = v.duration(); }},
    {"replica_acks", [](S s, V v) { s.options.replica_acks = v.replica_acks(); }},
    {"eviction",
     [](S s, V v) {
       s.options.eviction = v.one_of<Eviction>({{"refuse", Eviction::refuse}, {"allow", Eviction::allow}});
     }},
    {"dialect",
     [](S s, V v) {
       s.options.dialect = v.one_of<Dialect>({{"native", Dialect::native}, {"redisson", Dialect::redisson}});
     }},
    {"max_pending", [](S s, V v) { s.options.max_pending = static_cast<std::size_t>(v.count()); }},
    {"password_file", [](S s, V v) { s.options.password_file = v.text; }},
    {"sentinel_user", [](S s, V v) { s.options.sentinel_credentials.user = v.text; }},
    {"sentinel_password", [](S s, V v) { s.options.sentinel_credentials.password = v.text; }},
    {"ca_file", [](S s, V v) { tls(s, v).ca_file = v.text; }},
    {"cert_file", [](S s, V v) { tls(s, v).cert_file = v.text; }},
    {"key_file", [](S s, V v) { tls(s, v).key_file = v.text; }},
    {"server_name", [](S s, V v) { tls(s, v).server_name = v.text; }},
    {"verify",
     [](S s, V v) {
       tls(s, v).verify = v.one_of<TlsVerify>(
           {{"full", TlsVerify::full}, {"chain", TlsVerify::chain}, {"none", TlsVerify::none}});
     }},
}};

[[noreturn]] void refuse_unknown(std::string_view name, const std::vector<std::string_view>& earlier) {
  if (std::find(earlier.begin(), earlier.end(), "sentinel_password") != earlier.end()) {
    refuse("an unknown parameter follows sentinel_password; write an & in the password as %26");
  }
  std::string known;
  for (const Parameter& parameter : parameters) {
    known.append(known.empty() ? "" : ", ").append(parameter.name);
  }
  // What follows a mistyped `=` may be a password.
  name = name.substr(0, std::min<std::size_t>(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-"), 24));
  refuse("unknown parameter \"{}\" (known: {})", name, known);
}

/// Redis hashes what lies between the first `{` and the next `}`. A tag that the prefix only begins would
/// end inside the names, and put the keys of one lock in different slots.
bool breaks_hash_tags(std::string_view prefix) {
  const std::size_t open = prefix.find('{');
  if (open == std::string_view::npos) return false;
  const std::size_t close = prefix.find('}', open);
  return close == std::string_view::npos || close == open + 1;
}

}  // namespace

std::string percent_decoded(std::string_view text, std::string_view part) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() != 2) {
        refuse("{} has a % without two hex digits; write a % itself as %25", part);
      }
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

int database_number(std::string_view text) { return Value{"the database", std::string{text}}.count(); }

void apply_query(std::string_view query, Settings& settings) {
  std::vector<std::string_view> seen;
  while (!query.empty()) {
    const std::string_view pair = take_word(query, '&');
    if (pair.empty()) continue;
    std::string_view text = pair;
    const std::string name = lower_case(take_word(text, '='));
    const auto parameter = std::find_if(parameters.begin(), parameters.end(),
                                        [&](const Parameter& known) { return known.name == name; });
    if (parameter == parameters.end()) refuse_unknown(name, seen);
    if (name.size() == pair.size()) refuse("{} has no value", name);
    if (std::find(seen.begin(), seen.end(), name) != seen.end()) refuse("{} is given twice", name);
    seen.push_back(parameter->name);
    parameter->apply(settings, {name, percent_decoded(text, name)});
  }
}

void check_options(const Settings& settings) {
  const ClientOptions& options = settings.options;
  for (const auto& [name, timeout] : {std::pair{"outage_timeout", options.outage_timeout},
                                      std::pair{"connect_timeout", options.connect_timeout},
                                      std::pair{"command_timeout", options.command_timeout}}) {
    if (timeout <= 0s) refuse("{} must be positive", name);
  }
  for (const auto& [name, text] :
       {std::pair{"password_file", &options.password_file}, std::pair{"ca_file", &options.tls.ca_file},
        std::pair{"cert_file", &options.tls.cert_file}, std::pair{"key_file", &options.tls.key_file},
        std::pair{"server_name", &options.tls.server_name}}) {
    if (text->find('\0') != std::string::npos) refuse("{} has a NUL byte", name);
  }
  if (options.max_pending == 0) refuse("max_pending must be positive");
  if (breaks_hash_tags(options.prefix)) {
    refuse("prefix has a {{ that does not begin a whole hash tag, such as {{shop}}");
  }
  if (options.tls.cert_file.empty() && !options.tls.key_file.empty()) refuse("key_file needs cert_file");
  if (settings.deployment == Deployment::cluster && settings.database > 0) {
    refuse("a cluster has only database 0");
  }
}

}  // namespace redislock::net
