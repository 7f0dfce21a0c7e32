#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "net/address.hpp"
#include "net/replication.hpp"
#include "net/reply.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// How many replicas of one primary must acknowledge a write. It does no I/O: its questions travel with
/// the requests, so an idle client asks nothing. Any thread may use it.
///
/// A replica that has gone missing may be the new primary. So what the primary says can raise the count,
/// and only the topology can lower it.
class Census {
 public:
  /// `fixed` is `ClientOptions::replica_acks`. With it, the census never asks. `counted_any`, which several
  /// may share, is set before `required` is first positive.
  explicit Census(std::optional<unsigned> fixed, std::atomic<bool>* counted_any = nullptr);

  /// The count to WAIT for. Lock-free.
  [[nodiscard]] unsigned required() const noexcept { return required_; }

  /// What to send behind a batch of writes, if the count is too old to rely on; else empty. Lock-free.
  [[nodiscard]] std::span<const std::string_view> question(TimePoint now);

  enum class Verdict {
    counted,    ///< `required` is up to date.
    ask_again,  ///< The command was refused, and `question` has another.
    demoted,    ///< The server is not a primary, or cannot serve as one just now.
    unknowable  ///< Every way to ask is refused.
  };

  /// Takes the reply to `asked`, which `question` gave at `asked_at`.
  [[nodiscard]] Verdict answer(std::span<const std::string_view> asked, const Reply& reply,
                               TimePoint asked_at);

  /// What to tell a caller after `Verdict::unknowable`.
  [[nodiscard]] static Failure refusal();

  /// Takes the result of a WAIT for `wanted` replicas.
  void acknowledged(unsigned wanted, unsigned got, TimePoint now);

  /// Makes the count stale, as a reconnect must.
  void forget_freshness() noexcept;

  // The rest is for the topology.

  /// Takes the replicas that the deployment lists, which the primary may already have lost sight of.
  void expect(const std::vector<Address>& replicas);

  /// For a cluster node that only a redirect has named. Its count is not to be relied on until `expect` or
  /// `introduce` has been called.
  void mark_stranger();
  [[nodiscard]] bool stranger() const;
  /// Takes the number of replicas that a stranger's own view of the cluster gives it.
  void introduce(unsigned replicas);

  /// Since when WAITs have come up short; empty if all is well.
  [[nodiscard]] std::optional<TimePoint> short_since() const;

  /// Where to look for the replicas that are not keeping up.
  [[nodiscard]] std::vector<Address> missing() const;

  /// Stops counting the replicas that have been missing since `cutoff` or longer, until they are back.
  void write_off(TimePoint cutoff);

 private:
  struct Replica {
    Follower last_seen{};
    std::optional<TimePoint> missing_since{};  ///< Not listed, or behind and not moving.
    bool listed{true};
    bool written_off{false};
  };

  void take_roll(const Standing& state, TimePoint now);
  [[nodiscard]] unsigned on_roll() const noexcept;
  void publish() noexcept;

  const bool fixed_;
  std::atomic<bool>* const counted_any_;
  std::atomic<unsigned> required_{0};
  std::atomic<TimePoint> fresh_until_{TimePoint::min()};
  std::atomic<std::size_t> method_{0};  ///< The first way to ask that has not been refused.

  mutable std::mutex mutex_;
  std::vector<Replica> roll_;
  TimePoint rolled_at_{};
  std::vector<Address> expected_;  ///< Blank if only their number is known.
  bool stranger_{false};
  unsigned high_water_{0};  ///< From the sources that give only a number: the topology, and WAIT.
  unsigned probed_{0};      ///< The last answer, if it was only a number.
  std::optional<TimePoint> short_since_;
  TimePoint last_short_{};
  unsigned last_got_{0};
};

}  // namespace redislock::net
