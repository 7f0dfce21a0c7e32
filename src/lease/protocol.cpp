#include "lease/protocol.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "scripts.hpp"
#include "support/text.hpp"

namespace redislock::lease::protocol {
namespace {

using net::Command;
using net::Durability;
using net::Helper;
using net::Reply;
using net::Traffic;

/// The errors that the scripts make themselves.
constexpr std::array<std::pair<std::string_view, Errc>, 6> refusals{{
    {"WRONGTYPE ", Errc::wrong_type},
    {"LIMIT ", Errc::limit_mismatch},
    {"PERMITS ", Errc::invalid_argument},
    {"NOLATCH ", Errc::no_latch},
    {"DEADLOCK ", Errc::deadlock},
    {"LOST ", Errc::lost},
}};

Helper queue_of(const Terms& terms) {
  return terms.dialect == Dialect::native ? Helper::queue : Helper::none;
}

/// The least that finds the hold.
std::string_view handle(const Terms& terms, const Token& token) {
  return terms.form == Form::shares ? token.text() : token.id();
}

}  // namespace

Command set(const Terms& terms, const Token& token) {
  return {.verb = "SET",
          .key = terms.key,
          .arguments = {token.text(), "NX", "PX", terms.lease.count()},
          .durability = Durability::replicas,
          .intent = net::Intent::claim};
}

Command acquire(const Terms& terms, const Token& token, IfBusy if_busy) {
  return {.script = &scripts::acquire,
          .key = terms.key,
          .arguments = {token.entry(), if_busy == IfBusy::queue ? waiter_lease.count() : 0},
          .helper = queue_of(terms),
          .durability = Durability::replicas,
          .traffic = terms.options.fair ? Traffic::ordered : Traffic::ordinary,
          .intent = net::Intent::claim};
}

Command poll(const Terms& terms, std::string_view client) {
  return {.script = &scripts::poll,
          .key = terms.key,
          .arguments = {client, waiter_lease.count()},
          .helper = Helper::queue};
}

Command withdraw(const Terms& terms, const Token& token) {
  if (terms.dialect == Dialect::redisson) return release(terms, token);
  return {
      .script = &scripts::withdraw, .key = terms.key, .arguments = {token.entry()}, .helper = Helper::queue};
}

Command release(const Terms& terms, const Token& token) {
  if (terms.dialect == Dialect::redisson) {
    return {
        .script = &scripts::release_redisson, .key = terms.key, .arguments = {token.id(), *terms.channel}};
  }
  return {.script = &scripts::release,
          .key = terms.key,
          .arguments = {handle(terms, token)},
          .helper = Helper::queue};
}

Command finish(const Terms& terms, const Token& token, milliseconds remember_for) {
  return {.script = &scripts::finish,
          .key = terms.key,
          .arguments = {token.id(), remember_for.count()},
          .helper = Helper::queue,
          .durability = Durability::replicas};
}

Command fence(const Terms& terms, const Token& token, std::uint64_t floor) {
  return {.script = &scripts::fence,
          .key = terms.key,
          .arguments = {handle(terms, token), static_cast<std::int64_t>(floor)},
          .helper = Helper::counter,
          .durability = Durability::replicas};
}

Command renew(const Terms& terms, const Token& token, milliseconds lease, std::uint32_t depth) {
  return {
      .script = &scripts::renew,
      .key = terms.key,
      .arguments = {handle(terms, token), lease.count(), std::int64_t{terms.form == Form::hash ? depth : 0}},
      .durability = lease > 0ms ? Durability::replicas : Durability::primary};
}

std::optional<Failure> failure_of(const net::Response& response, std::string_view verb) {
  if (response.failure != nullptr) return *response.failure;
  const Reply& reply = *response.reply;
  if (reply.is(Reply::Type::error)) {
    for (const auto& [code_word, code] : refusals) {
      if (reply.text.starts_with(code_word)) {
        return Failure{code, printable(reply.text.substr(code_word.size(), 200))};
      }
    }
    return net::to_failure(reply, verb);
  }
  if (response.acks == net::Acks::incomplete) return net::unreplicated();
  return std::nullopt;
}

Result<bool> read_held(const net::Response& response) {
  const bool counted = response.reply != nullptr && response.reply->is(Reply::Type::integer);
  if (counted && response.reply->integer == 0) return false;
  if (auto failure = failure_of(response, "EVALSHA")) return *std::move(failure);
  if (counted && response.reply->integer == 1) return true;
  return nonsense();
}

bool is_triple(const Reply& reply) {
  const auto is_integer = [](const Reply& part) { return part.is(Reply::Type::integer); };
  return reply.elements.size() == 3 && std::ranges::all_of(reply.elements, is_integer);
}

Result<Status> read_status(const net::Response& response) {
  // While the replicas lag, what makes a lock busy may be a grant that is about to be rolled back.
  if (auto failure = failure_of(response, "EVALSHA")) return *std::move(failure);
  const Reply& reply = *response.reply;
  if (!is_triple(reply) || reply[1].integer < 0) return nonsense();
  Status status{reply[0].integer, milliseconds{reply[1].integer}};
  if (reply[2].integer >= 0) status.next_expiry = std::min(milliseconds{reply[2].integer}, waiter_lease);
  return status;
}

std::optional<Grant> read_grant(std::string_view message) {
  const std::string_view id = take_word(message);
  const std::optional<std::int64_t> deadline = to_integer(message);
  if (!deadline || *deadline < 0) return std::nullopt;
  return Grant{id, milliseconds{*deadline}};
}

Failure nonsense() { return {Errc::protocol_error, "the server's reply makes no sense"}; }

}  // namespace redislock::lease::protocol
