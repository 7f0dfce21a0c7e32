#pragma once

#include <string>
#include <string_view>

#include "net/url.hpp"

namespace redislock::net {

// The options' half of `parse_url`. Each function throws `BadSetting`.

/// Why a URL or an option cannot be used. It quotes nothing that may be part of a password.
struct BadSetting {
  std::string reason;
};

/// Decodes once, and leaves `+` alone. `part` names the text in a refusal.
[[nodiscard]] std::string percent_decoded(std::string_view text, std::string_view part);

[[nodiscard]] int database_number(std::string_view text);

/// Applies `name=value&...`.
void apply_query(std::string_view query, Settings& settings);

/// Checks the options, wherever they came from.
void check_options(const Settings& settings);

}  // namespace redislock::net
