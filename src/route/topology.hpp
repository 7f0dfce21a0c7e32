#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "net/address.hpp"
#include "net/census.hpp"
#include "net/dialer.hpp"
#include "route/slot.hpp"

namespace redislock::route {

struct SlotRange {
  Slot first{0};
  Slot last{0};

  friend bool operator==(const SlotRange&, const SlotRange&) = default;
};

struct Shard {
  net::Address primary{};
  std::vector<SlotRange> slots{};  ///< Empty outside a cluster.
  /// Changes when the address leads to another server, of which old connections and counts say nothing.
  unsigned incarnation{0};
  /// The replication id of the primary that this one has replaced, to which the address may still lead at
  /// times.
  std::string deposed{};
};

enum class Sharding { none, by_slot };

/// Which primary has which keys. Outside a cluster there is exactly one shard.
struct Map {
  Sharding sharding{Sharding::none};
  std::vector<Shard> shards{};
  std::string warning{};  ///< What had to be done without, because a command is denied.
};

/// Finds the primaries of one deployment. Its calls block, each for a bounded time or until `stop` fires,
/// and are made from one thread.
class Topology {
 public:
  virtual ~Topology() = default;

  [[nodiscard]] virtual Result<Map> discover(const std::stop_token& stop) = 0;

  /// Sleeps until `deadline`, or until `stop` fires. Returns whether the map is due to be discovered again:
  /// early if the deployment announced a change, and every few seconds if it can change unannounced.
  [[nodiscard]] virtual bool await_change(TimePoint deadline, const std::stop_token& stop) = 0;

  /// Tells the census of `primary` which replicas the last `discover` saw, and writes off those that have
  /// gone missing once none of them can be the new primary. It does no I/O while none is missing.
  /// A census must have had one review before its count is relied on.
  virtual void review(const net::Address& primary, net::Census& census, const std::stop_token& stop) = 0;
};

/// No I/O. A plain endpoint that turns out to be a cluster node is treated as a seed of its cluster.
/// `dialer` must outlive the topology.
[[nodiscard]] std::unique_ptr<Topology> make_topology(const net::Dialer& dialer);

/// The target of a MOVED or ASK error.
struct Redirect {
  enum class Kind { moved, ask };
  Kind kind{Kind::moved};
  Slot slot{0};
  net::Address target{};
};

/// Empty if `error` is no redirect, or names no usable target. `asked` is the server that sent it.
[[nodiscard]] std::optional<Redirect> parse_redirect(std::string_view error, const net::Address& asked);

}  // namespace redislock::route
