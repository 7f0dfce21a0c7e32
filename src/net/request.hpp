#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <string_view>
#include <variant>
#include <vector>

#include "net/reply.hpp"
#include "net/script.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// The key that a script needs beside the lock key.
enum class Helper : std::uint8_t { none, queue, counter };

enum class Durability : std::uint8_t {
  primary,
  replicas,  ///< The reply is held back until the replicas have the write, or have had time to get it.
};

enum class Traffic : std::uint8_t {
  ordinary,
  ordered,   ///< Reaches the server in the order of submission.
  handover,  ///< Likely to publish a grant, which is more urgent than its reply.
  renewal,   ///< Has a connection of its own, so that nothing holds it up.
};

enum class Intent : std::uint8_t {
  other,
  claim,  ///< It would take a lock, which a client that is shutting down could only give back.
};

using Argument = std::variant<std::monostate, std::string_view, std::int64_t>;

/// `verb key arguments...`, or a call of a script by the convention of lua/lib/each.lua. It must be safe to
/// send twice. It owns none of its text.
struct Command {
  const Script* script{nullptr};
  std::string_view verb{};
  std::string_view key{};
  std::array<Argument, 4> arguments{};
  Helper helper{Helper::none};
  Durability durability{Durability::primary};
  Traffic traffic{Traffic::ordinary};
  Intent intent{Intent::other};
};

/// Whether the replicas have a write.
enum class Acks : std::uint8_t {
  none,  ///< No replica has to acknowledge writes.
  complete,
  incomplete,  ///< Only for `Durability::replicas`: the write stands, but a failover could undo it.
};

[[nodiscard]] inline Failure unreplicated() {
  return {Errc::not_replicated,
          "not every replica acknowledges writes; to settle for fewer, set replica_acks"};
}

/// What became of a command. It is valid only during the call that is given it.
struct Response {
  const Reply* reply{nullptr};      ///< It may be an error. Null if there is a failure.
  const Failure* failure{nullptr};  ///< Why there is no reply.
  Acks acks{Acks::none};
  bool in_doubt{false};  ///< A copy was sent whose reply never came, so it may have run, or may yet.
};

/// A command on its way. `done` keeps the command's text alive.
struct Request {
  /// What earlier refusals have taught. Each stage includes the ones before.
  enum class Shape : std::uint8_t {
    mergeable,
    alone,    ///< In a call of its own.
    one_key,  ///< With the lock key only, or with the counter only.
  };

  Command command{};
  Function<void(const Response&)> done{};
  std::string_view tag{};  ///< In a cluster, the hash tag of the key's slot.
  Shape shape{Shape::mergeable};
  std::uint8_t hops{0};
  bool asking{false};
  bool in_doubt{false};
};

/// Requests are large, so they go from the backlog to a batch in the vectors that they were gathered in.
using Bundles = std::list<std::vector<Request>>;

}  // namespace redislock::net
