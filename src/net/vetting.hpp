#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "net/connection.hpp"
#include "net/url.hpp"

namespace redislock::net {

/// What a server says of itself. It is empty as far as INFO is denied.
struct ServerFacts {
  std::string run_id{};
  std::string replication_id{};
  std::optional<TimePoint> started{};  ///< No earlier than the true start, and within about 2 s of it.
  std::string warning{};               ///< A check that could not be made, for the observer.
};

/// Empty as far as the server does not tell.
struct MemorySettings {
  std::string limit{};
  std::string policy{};

  [[nodiscard]] bool never_evicts() const { return policy == "noeviction"; }
  [[nodiscard]] bool safe() const { return limit == "0" || never_evicts(); }
  [[nodiscard]] bool known() const { return safe() || (!limit.empty() && !policy.empty()); }
};

/// Fails if the reply to INFO shows a sentinel, a replica, or a server that is still loading.
[[nodiscard]] Result<Done> check_role(std::string_view info);

/// From `info`, which is the reply to INFO or empty, or else from CONFIG GET.
[[nodiscard]] Result<MemorySettings> memory_settings(std::string_view info, Connection& connection,
                                                     const Settings& settings, const std::stop_token& stop);

/// Decides whether a fresh connection may carry locks, in two round trips where INFO is allowed. A replica
/// or a server that is still loading is `Errc::unavailable`. One that may evict keys is
/// `Errc::unsafe_server`, unless the settings allow that.
[[nodiscard]] Result<ServerFacts> vet(Connection& connection, const Settings& settings,
                                      const std::stop_token& stop);

/// How many replicas the cluster node at `address` has by its own view of the cluster, which, unlike ROLE,
/// includes one that has just been cut off. Zero if it may not be asked.
[[nodiscard]] Result<unsigned> cluster_replicas(Connection& connection, const Address& address,
                                                const Settings& settings, const std::stop_token& stop);

}  // namespace redislock::net
