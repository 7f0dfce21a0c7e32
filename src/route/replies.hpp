#pragma once

// What servers, sentinels and cluster nodes say of their deployment. Any reply at all is safe to parse.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/reply.hpp"
#include "route/topology.hpp"

namespace redislock::route {

/// A primary, a replica or another sentinel, as a sentinel sees it.
struct Instance {
  net::Address address{};
  std::string flags{};
  std::int64_t epoch{0};                  ///< Of a primary: rises with each failover.
  std::chrono::milliseconds silent{0};    ///< Since it last answered a ping.
  std::chrono::milliseconds unlinked{0};  ///< Of a replica: since it lost its primary.
  bool claims_primary{false};
  bool seen_following{false};  ///< Of a replica: whether it has named a primary since the last failover.
};

/// Each takes the reply to the SENTINEL subcommand that it names.
[[nodiscard]] std::optional<net::Address> parse_primary_address(const net::Reply& get_master_addr_by_name);
[[nodiscard]] std::optional<Instance> parse_instance(const net::Reply& master);
[[nodiscard]] std::vector<Instance> parse_instances(const net::Reply& replicas_or_sentinels);

struct ClusterShard {
  Shard shard{};
  std::string id{};  ///< Of the primary; empty if it is not known.
  std::vector<net::Address> replicas{};
};

/// Adds `range` to the shard that `primary` leads, which is created if need be.
ClusterShard& assign(std::vector<ClusterShard>& shards, const net::Address& primary, SlotRange range);

/// Takes the reply of `asked` to CLUSTER SLOTS. Ranges that make no sense, overlap earlier ones or have
/// no usable primary are left out.
[[nodiscard]] std::vector<ClusterShard> parse_slots(const net::Reply& reply, const net::Address& asked);

/// What one node of a cluster can say of another.
enum class Testimony {
  unsound,  ///< It is suspected, disconnected, or no primary with slots.
  unsure,   ///< Nothing is held against it, but suspicion takes `cluster-node-timeout` to arise.
  sound,
};

/// Takes a node's replies to CLUSTER NODES and TIME. Node `id` is sound only if it has answered a ping in
/// the time that `within` spans, and owes no answer.
[[nodiscard]] Testimony parse_testimony(std::string_view nodes, const net::Reply& time, std::string_view id,
                                        std::chrono::milliseconds within) noexcept;

}  // namespace redislock::route
