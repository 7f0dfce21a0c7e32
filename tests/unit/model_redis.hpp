#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

#include "net/request.hpp"
#include "support/uuid.hpp"

namespace redislock::simulation {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

/// A command that owns its text, since a copy may run after its sender has gone.
struct Call {
  explicit Call(const net::Command& command)
      : verb{command.script != nullptr ? command.script->name : command.verb},
        key{command.key},
        text{std::get<std::string_view>(command.arguments[0])} {
    const auto* number = std::get_if<std::int64_t>(&command.arguments[verb == "SET" ? 3 : 1]);
    span = milliseconds{number != nullptr ? *number : 0};
  }

  std::string verb;
  std::string key;
  std::string text;   ///< A token, a queue entry or a client.
  milliseconds span;  ///< The lease of the hold, or that of the client's waiters.
};

/// A way for the model to break its word, to show that the checks notice.
enum class Flaw { none, expires_early, repeats_fencing_tokens, ignores_withdrawals, never_admits };

/// What Redis and the scripts of lua/ do for exclusive locks. Functions are named after their originals.
class ModelRedis {
 public:
  using Publish = std::function<void(const std::string& client, const std::string& message)>;

  ModelRedis(const nanoseconds& clock, Flaw flaw, Publish publish)
      : clock_{clock}, flaw_{flaw}, publish_{std::move(publish)} {}

  net::Reply run(const Call& call) {
    Name& name = find(call.key);
    const std::string id = call.text.substr(0, uuid_length);
    if (call.verb == "SET") return set(name, id, call.span);
    if (call.verb == "acquire") return acquire(name, Claim{call.text}, call.span);
    if (call.verb == "poll") return poll(name, call.text, call.span);
    if (call.verb == "renew") return integer(prolong(name, id, call.span));
    if (call.verb == "release") return integer(release(name, id));
    if (call.verb == "withdraw") return withdraw(name, Claim{call.text}.id);
    if (call.verb == "fence") return integer(name.holder == id ? draw() : 0);
    throw std::logic_error{"the model lacks " + call.verb};
  }

  /// How much longer `id` holds `key` if nothing more is sent; zero if it does not.
  [[nodiscard]] nanoseconds time_left(const std::string& key, std::string_view id) {
    const Name& name = find(key);
    return name.holder == id ? name.held_until + 1ms - clock_ : 0ns;
  }

  [[nodiscard]] bool has_trace_of(const std::string& key) {
    const Name& name = find(key);
    return !name.holder.empty() || !name.queue.empty();
  }

 private:
  struct Claim {
    explicit Claim(const std::string& entry) {
      std::string skipped;
      std::int64_t count = 0;
      std::istringstream{entry} >> skipped >> count >> skipped >> id >> skipped >> skipped >> client;
      lease = milliseconds{count};
    }

    std::string id;
    std::string client;
    milliseconds lease{};
    std::int64_t ticket{0};
  };

  /// A lock key and its queue.
  struct Name {
    std::string holder;
    milliseconds held_until{};
    std::deque<Claim> queue;
    milliseconds queue_until{};
    std::map<std::string, milliseconds> alive_until;
  };

  [[nodiscard]] milliseconds now() const { return std::chrono::floor<milliseconds>(clock_); }

  /// Redis keeps a key to the end of its last millisecond.
  Name& find(const std::string& key) {
    Name& name = names_[key];
    if (now() > name.held_until) name.holder.clear();
    if (now() > name.queue_until) name.queue.clear();
    if (name.queue.empty()) name.alive_until.clear();
    return name;
  }

  static net::Reply integer(std::int64_t number) { return {net::Reply::Type::integer, number}; }

  [[nodiscard]] net::Reply status(std::int64_t ticket, milliseconds next_expiry) const {
    return {.type = net::Reply::Type::array,
            .elements = {integer(ticket), integer(now().count()), integer(next_expiry.count())}};
  }

  net::Reply set(Name& name, const std::string& id, milliseconds lease) {
    if (!name.holder.empty()) return {};
    take(name, id, lease);
    return {.type = net::Reply::Type::status, .text = "OK"};
  }

  net::Reply acquire(Name& name, const Claim& claim, milliseconds waiter_lease) {
    if (name.holder.empty()) admit(name);
    if (name.holder.empty() && name.queue.empty()) take(name, claim.id, claim.lease);
    const bool granted = prolong(name, claim.id, claim.lease);
    if (!granted && waiter_lease > 0ms) return status(join(name, claim, waiter_lease), next_expiry(name));
    if (leave(name, claim.id)) admit(name);
    return granted ? integer(1) : status(0, next_expiry(name));
  }

  net::Reply poll(Name& name, const std::string& client, milliseconds waiter_lease) {
    if (!name.queue.empty()) refresh(name, client, waiter_lease);
    if (name.holder.empty()) admit(name);
    return name.queue.empty() ? status(0, -1ms) : status(name.queue.front().ticket, next_expiry(name));
  }

  bool release(Name& name, const std::string& id) {
    const bool held = name.holder == id;
    if (held) name.holder.clear();
    admit(name);
    return held;
  }

  net::Reply withdraw(Name& name, const std::string& id) {
    if (flaw_ != Flaw::ignores_withdrawals) {
      leave(name, id);
      release(name, id);
    }
    return integer(1);
  }

  std::int64_t draw() {
    if (flaw_ == Flaw::repeats_fencing_tokens) return clock_ / 1s;
    return counter_ = std::max<std::int64_t>(clock_ / 1us, counter_ + 1);
  }

  void take(Name& name, const std::string& id, milliseconds lease) {
    name.holder = id;
    name.held_until = now();
    prolong(name, id, lease);
  }

  bool prolong(Name& name, const std::string& id, milliseconds lease) {
    if (name.holder != id) return false;
    name.held_until = std::max(name.held_until, now() + (flaw_ == Flaw::expires_early ? lease / 2 : lease));
    return true;
  }

  [[nodiscard]] milliseconds next_expiry(const Name& name) const {
    if (flaw_ == Flaw::never_admits) return -1ms;
    return name.holder.empty() ? 0ms : name.held_until - now();
  }

  void admit(Name& name) {
    if (flaw_ == Flaw::never_admits) return;
    for (bool granted = false; !granted && !name.queue.empty(); name.queue.pop_front()) {
      const Claim& head = name.queue.front();
      const milliseconds lease = std::min(name.alive_until[head.client] - now(), head.lease);
      if (lease <= 0ms) continue;
      granted = name.holder.empty();
      if (!granted && name.holder != head.id) return;
      if (granted) take(name, head.id, lease);
      publish_(head.client, fmt::format("{} {}", head.id, granted ? (now() + lease).count() : 0));
    }
  }

  std::int64_t join(Name& name, Claim claim, milliseconds waiter_lease) {
    refresh(name, claim.client, waiter_lease);
    const auto found = std::ranges::find(name.queue, claim.id, &Claim::id);
    if (found != name.queue.end()) return found->ticket;
    claim.ticket =
        std::max<std::int64_t>(clock_ / 1us, name.queue.empty() ? 0 : name.queue.back().ticket + 1);
    return name.queue.emplace_back(std::move(claim)).ticket;
  }

  void refresh(Name& name, const std::string& client, milliseconds waiter_lease) {
    name.queue_until = name.alive_until[client] = now() + waiter_lease;
  }

  static bool leave(Name& name, const std::string& id) {
    return std::erase_if(name.queue, [&](const Claim& claim) { return claim.id == id; }) > 0;
  }

  const nanoseconds& clock_;
  const Flaw flaw_;
  const Publish publish_;
  std::map<std::string, Name> names_;
  std::int64_t counter_{0};
};

}  // namespace redislock::simulation
