#include "lease/token.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "support/text.hpp"

namespace redislock::lease {
namespace {

constexpr std::size_t client_length = 16;

constexpr std::array<std::string_view, 7> role_names{"lock",  "redlock", "once", "read",
                                                     "write", "permit:", "latch"};

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  gethostname(buffer.data(), HOST_NAME_MAX);
  std::string name{buffer.data()};
  std::ranges::replace_if(
      name, [](char byte) { return byte <= ' '; }, '_');
  return name.empty() ? "_" : name;
}

void append(std::string& text, std::int64_t number) {
  const fmt::format_int digits{number};
  text.append(digits.data(), digits.size());
}

}  // namespace

std::optional<TokenFields> read_token(std::string_view text) noexcept {
  const std::string_view id = take_word(text);
  const auto since = to_integer(take_word(text));
  std::string_view claim = take_word(text);
  const std::string_view role = take_word(claim, ':');
  const std::string_view client = take_word(text);
  const auto pid = to_integer(take_word(text));
  const std::string_view host = take_word(text);
  if (!has_shape(id, uuid_shape) || !since || *since < 0 || !pid) return std::nullopt;
  return TokenFields{id, milliseconds{*since}, role, to_integer(claim).value_or(1), client, *pid, host, text};
}

Mint::Mint() {
  const std::string uuid = uuids_.next();
  origin_ = fmt::format("{}{} {} {}", uuid.substr(0, client_length / 2),
                        uuid.substr(uuid_length - client_length / 2), getpid(), host_name());
}

std::string_view Mint::client() const noexcept { return std::string_view{origin_}.substr(0, client_length); }

Token Mint::make(const Terms& terms, Companion companion) {
  Token token;
  std::string& entry = token.entry_;
  entry.reserve(72 + origin_.size() + terms.options.label.size() + companion.token.size());
  entry += static_cast<char>(terms.form);
  entry += ' ';
  append(entry, terms.lease.count());
  entry += ' ';
  append(entry, terms.claim.limit);
  entry += ' ';

  token.start_ = static_cast<std::uint16_t>(entry.size());
  uuids_.append_to(entry);
  entry += ' ';
  append(entry, std::chrono::system_clock::now().time_since_epoch() / 1ms);
  entry += ' ';
  entry += role_names[static_cast<std::size_t>(terms.claim.role)];
  if (terms.claim.role == Role::permit) append(entry, terms.claim.permits);
  entry += ' ';
  entry += origin_;
  entry += ' ';
  entry += terms.options.label;
  token.length_ = static_cast<std::uint16_t>(entry.size() - token.start_);

  if (!companion.token.empty()) entry += fmt::format("\n{} {}", companion.permits, companion.token);
  return token;
}

}  // namespace redislock::lease
