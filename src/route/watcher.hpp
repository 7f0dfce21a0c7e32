#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "route/contacts.hpp"
#include "route/topology.hpp"

namespace redislock::route {

/// How long after the first WAIT that it fails, which itself takes a second, a replica can be written off. A
/// failover that has promoted it shows by then, and a call that waits it out stays within `outage_timeout`.
inline constexpr std::chrono::seconds replica_grace{4};

/// A missing replica that has been a primary for this long was detached, not promoted: by now clients would
/// have been sent to it.
inline constexpr std::chrono::seconds rival_patience{60};

/// What all topologies share: when to look again, and the rule for writing off replicas.
class Watcher : public Topology {
 public:
  [[nodiscard]] bool await_change(TimePoint deadline, const std::stop_token& stop) final;
  void review(const net::Address& primary, net::Census& census, const std::stop_token& stop) final;

 protected:
  explicit Watcher(const net::Dialer& dialer) : dialer_{dialer} {}

  [[nodiscard]] const net::Dialer& dialer() const noexcept { return dialer_; }

  /// A server whose silence is an answer too. It gets half the usual time, since grants wait meanwhile.
  [[nodiscard]] Contact witness(const net::Address& address, net::Peer peer = net::Peer::data_server) const;

  /// Empty if the server does not say.
  [[nodiscard]] std::optional<net::Role> role_of(const net::Address& address,
                                                 const std::stop_token& stop) const;

  /// Makes the map due for discovery once this time has passed.
  void look_again_in(Clock::duration time) noexcept { due_ = Clock::now() + time; }

  /// Sleeps until `deadline` or `stop`. Returns true, and may do so early, if a change was announced.
  [[nodiscard]] virtual bool listen(TimePoint deadline, const std::stop_token& stop);

 private:
  /// The replicas that the last discovery saw. Empty if it did not name `primary`.
  [[nodiscard]] virtual std::optional<std::vector<net::Address>> replicas_of(
      const net::Address& primary) const = 0;

  /// Whether the deployment, asked afresh, has `primary` in charge and is not about to replace it.
  /// `missing_for` is how long a replica of it has been missing.
  [[nodiscard]] virtual bool vouches_for(const net::Address& primary, Clock::duration missing_for,
                                         const std::stop_token& stop) = 0;

  const net::Dialer& dialer_;
  TimePoint due_{never};
};

[[nodiscard]] std::unique_ptr<Topology> make_endpoint(const net::Dialer& dialer);
[[nodiscard]] std::unique_ptr<Topology> make_sentinel(const net::Dialer& dialer);
[[nodiscard]] std::unique_ptr<Topology> make_cluster(const net::Dialer& dialer);

}  // namespace redislock::route
