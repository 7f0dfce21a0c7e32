#include "inspect_reading.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <redislock/display.hpp>
#include <redislock/error.hpp>
#include <utility>

#include "lease/token.hpp"
#include "support/text.hpp"

namespace redislock {
namespace {

using lease::read_token;
using std::chrono::milliseconds;
using Type = net::Reply::Type;

constexpr std::string_view done_mark = "done ";
/// A time-based UUID without its dashes.
constexpr std::string_view redis_py_shape = "xxxxxxxxxxxx1xxxvxxxxxxxxxxxxxxx";
constexpr std::string_view digits = "0123456789";
/// The ticket of a waiter that goes ahead of all others. Every other ticket is a time.
constexpr std::int64_t front_ticket = 1;

Party party_of(const lease::TokenFields& token) {
  return {.id = std::string{token.id},
          .role = std::string{token.role},
          .host = std::string{token.host},
          .pid = token.pid,
          .label = std::string{token.label},
          .permits = token.permits};
}

// Nothing marks another library's lock as one, so these go by what sets most locks apart from most data: a
// lock expires soon and holds one short word. One that never expires must be in its library's very format.

bool is_leased_word(std::string_view value, std::optional<Duration> time_left) {
  const auto in_word = [](char byte) { return byte > ' ' && byte <= '~' && byte != '"' && byte != '<'; };
  return time_left && *time_left <= 24h && !value.empty() && value.size() <= 128 && value[0] != '{' &&
         value[0] != '[' && std::all_of(value.begin(), value.end(), in_word);
}

bool is_foreign_string_lock(std::string_view value, std::optional<Duration> time_left) {
  return has_shape(value, redis_py_shape) || is_leased_word(value, time_left);
}

/// An owner has a number in it, where the field of a counter, such as "visits", seldom has.
bool is_foreign_hash_lock(std::string_view owner, std::optional<Duration> time_left) {
  if (is_leased_word(owner, time_left) && owner.find_first_of(digits) != owner.npos) return true;
  return has_shape(take_word(owner, ':'), uuid_shape) && to_integer(owner);  // Redisson's
}

/// Redis writes a large score with an exponent.
std::int64_t to_score(std::string_view text) {
  double score = 0;
  std::from_chars(text.data(), text.data() + text.size(), score);
  return std::abs(score) < 0x1p62 ? static_cast<std::int64_t>(score) : 0;
}

}  // namespace

void Reading::Members::add(const net::Reply& page) {
  cursor = page[0].text;
  const net::Reply& members = page[1];
  for (std::size_t index = 0; index + 1 < members.elements.size(); index += 2) {
    scores[members[index].text] = to_score(members[index + 1].text);
  }
}

std::optional<std::int64_t> Reading::Members::score(std::string_view member) const {
  const auto found = scores.find(member);
  return found == scores.end() ? std::nullopt : std::optional{found->second};
}

void Reading::add(const net::Reply& reply) {
  const std::string& form = reply[0].text;
  const bool has_sole_holder = form == "s" || form == "h";
  if (form.empty() || !reply[1].is(Type::integer) || (has_sole_holder && reply[3][1].elements.size() != 2)) {
    throw Error{Errc::protocol_error, "cannot make sense of what Redis says of " + printable(name_)};
  }
  if (form_.empty()) {
    form_ = form;
    now_ = milliseconds{reply[1].integer};
    if (reply[2].integer >= 0) time_left_ = milliseconds{reply[2].integer};
  }
  // A key that has changed its form since the first page is another lock.
  form == form_ ? lock_.add(reply[3]) : lock_.cursor.clear();
  queue_.add(reply[4]);
}

LockKind Reading::kind() const {
  if (form_ == "none") return LockKind::free;
  if (form_ == "s" || form_ == "h") return kind_of_sole_hold();
  if (form_ == "z") return lock_.score("#limit") ? LockKind::semaphore : LockKind::read_write;
  return form_ == "l" ? LockKind::latch : LockKind::not_a_lock;
}

LockKind Reading::kind_of_sole_hold() const {
  const std::string_view token = lock_.scores.begin()->first;
  if (form_ == "h") {
    return read_token(token) || is_foreign_hash_lock(token, time_left_) ? LockKind::reentrant
                                                                        : LockKind::not_a_lock;
  }
  if (token.starts_with(done_mark) && read_token(token.substr(done_mark.size()))) return LockKind::done;
  return read_token(token) || is_foreign_string_lock(token, time_left_) ? LockKind::lock
                                                                        : LockKind::not_a_lock;
}

/// A client's clock may be ahead of the server's.
Duration Reading::age(milliseconds since) const { return std::max(now_ - since, milliseconds{0}); }

Reading::Sighting Reading::sole_holder() const {
  if (kind() == LockKind::not_a_lock) return {.holder{{}, std::nullopt, time_left_}};
  const auto& [token, depth] = *lock_.scores.begin();
  if (const auto ours = read_token(token)) {
    return {{party_of(*ours), age(ours->since), time_left_, depth}, token};
  }
  // With a millisecond for Redis's rounding.
  const milliseconds deadline = time_left_ ? now_ + ceil<milliseconds>(*time_left_) + 1ms : 0ms;
  return {{{.id = token}, std::nullopt, time_left_, depth}, token, deadline};
}

std::vector<Reading::Sighting> Reading::sharers() const {
  std::vector<Sighting> found;
  for (const auto& [member, deadline] : lock_.scores) {
    const auto token = deadline >= now_.count() ? read_token(member) : std::nullopt;
    if (!token) continue;
    const auto granted = lock_.score('@' + std::string{token->id});
    const milliseconds since = granted ? milliseconds{std::abs(*granted)} : token->since;
    found.push_back({{party_of(*token), age(since), milliseconds{deadline} - now_}, member});
  }
  std::stable_sort(found.begin(), found.end(), [](const Sighting& one, const Sighting& other) {
    return *one.holder.held_for > *other.holder.held_for;
  });
  return found;
}

std::vector<Reading::Sighting> Reading::sightings() const {
  if (form_ == "z") return sharers();
  if ((form_ == "s" || form_ == "h") && kind() != LockKind::done) return {sole_holder()};
  return {};
}

std::vector<Waiter> Reading::waiters() const {
  std::multimap<std::int64_t, Waiter> by_ticket;
  for (const auto& [member, ticket] : queue_.scores) {
    if (ticket < front_ticket) continue;
    std::string_view entry = member;
    for (int word = 0; word < 3; ++word) take_word(entry);  // form, lease and limit
    const auto token = read_token(take_word(entry, '\n'));
    if (!token || -queue_.score('~' + std::string{token->client}).value_or(0) <= now_.count()) continue;
    const milliseconds since = ticket == front_ticket ? token->since : milliseconds{ticket / 1000};
    by_ticket.emplace(ticket, Waiter{party_of(*token), age(since)});
  }
  std::vector<Waiter> line;
  for (auto& [ticket, waiter] : by_ticket) line.push_back(std::move(waiter));
  return line;
}

LockInfo Reading::info() const {
  LockInfo info{.name = name_, .kind = kind(), .waiters = waiters(), .time_left = time_left_};
  for (Sighting& sighting : sightings()) info.holders.push_back(std::move(sighting.holder));
  if (info.kind == LockKind::semaphore) info.limit = -*lock_.score("#limit");
  if (info.kind == LockKind::latch) info.count = -lock_.score("#count").value_or(0);
  return info;
}

}  // namespace redislock
