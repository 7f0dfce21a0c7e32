#include "net/reply.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace redislock::net {
namespace {

struct Meaning {
  std::string_view words;
  Errc code;
};

constexpr std::array error_codes{
    Meaning{"NOAUTH", Errc::denied},           Meaning{"WRONGPASS", Errc::denied},
    Meaning{"NOPERM", Errc::denied},           Meaning{"DENIED", Errc::denied},
    Meaning{"LOADING", Errc::unavailable},     Meaning{"BUSY", Errc::unavailable},
    Meaning{"CLUSTERDOWN", Errc::unavailable}, Meaning{"MASTERDOWN", Errc::unavailable},
    Meaning{"TRYAGAIN", Errc::unavailable},    Meaning{"READONLY", Errc::unavailable},
    Meaning{"UNBLOCKED", Errc::unavailable},   Meaning{"MOVED", Errc::unavailable},
    Meaning{"ASK", Errc::unavailable},         Meaning{"NOREPLICAS", Errc::not_replicated},
    Meaning{"WRONGTYPE", Errc::wrong_type},    Meaning{"OOM", Errc::server_error},
    Meaning{"MISCONF", Errc::server_error},
};

/// For errors whose code is just ERR. In lower case.
constexpr std::array phrases{
    Meaning{"unknown command", Errc::denied},
    Meaning{"unknown subcommand", Errc::denied},
    Meaning{"unknown redis command", Errc::denied},
    Meaning{"unknown valkey command", Errc::denied},
    Meaning{"unsupported command", Errc::denied},
    Meaning{"not allowed", Errc::denied},
    Meaning{"disabled", Errc::denied},
    Meaning{"the user executing the script", Errc::denied},
    Meaning{"acl failure", Errc::denied},
    Meaning{"without any password configured", Errc::denied},
    Meaning{"invalid password", Errc::denied},
    Meaning{"max number of clients", Errc::unavailable},
};

/// The first word that is a known code decides, as Redis 6.2 wraps a script's error: `ERR ... -READONLY ...`.
Errc classify(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view word = take_word(rest);
    if (word.starts_with('-')) word.remove_prefix(1);
    for (const Meaning& meaning : error_codes) {
      if (word == meaning.words) return meaning.code;
    }
  }
  const std::string lower = lower_case(text);
  for (const Meaning& meaning : phrases) {
    if (lower.find(meaning.words) != std::string::npos) return meaning.code;
  }
  return Errc::server_error;
}

}  // namespace

const Reply& Reply::operator[](std::size_t index) const noexcept {
  // Never destroyed, as replies may still be read while the process exits.
  static const Reply* const nil = new Reply;
  return index < elements.size() ? elements[index] : *nil;
}

Failure to_failure(const Reply& error, std::string_view command) {
  constexpr std::size_t longest_quote = 300;
  // Redis echoes the arguments of a command that it does not know.
  const std::string_view text =
      std::string_view{error.text}.substr(0, std::min(error.text.find(", with args"), longest_quote));
  return {classify(text), fmt::format("{} failed: {}", command, printable(text))};
}

std::string_view info_field(std::string_view info, std::string_view field) noexcept {
  while (!info.empty()) {
    std::string_view line = take_word(info, '\n');
    if (take_word(line, ':') == field) return trimmed(line);
  }
  return {};
}

}  // namespace redislock::net
