#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "net/reply.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// How many replicas of one primary must acknowledge a write. It does no I/O: its questions travel with
/// the requests, so an idle client asks nothing. Any thread may use it.
class Census {
 public:
  /// `fixed` is `ClientOptions::replica_acks`. With it, the census never asks.
  explicit Census(std::optional<unsigned> fixed);

  /// The count to WAIT for. Lock-free.
  [[nodiscard]] unsigned required() const noexcept;

  /// The command to send behind a batch of writes, if the count is too old to rely on; else empty.
  /// Lock-free while the count is fresh.
  [[nodiscard]] std::span<const std::string_view> question(TimePoint now);

  enum class Verdict {
    counted,    ///< `required` is up to date.
    ask_again,  ///< The command was refused, and `question` has another.
    demoted,    ///< The server is not a primary.
    unknowable  ///< Every way to ask is refused.
  };

  /// Takes the reply to `asked`, which `question` gave at `asked_at`.
  [[nodiscard]] Verdict answer(std::span<const std::string_view> asked, const Reply& reply,
                               TimePoint asked_at);

  /// Takes the result of a WAIT for `wanted` replicas.
  void acknowledged(unsigned wanted, unsigned got, TimePoint now);

  /// Makes the count stale, as a reconnect must.
  void forget_freshness() noexcept;
};

}  // namespace redislock::net
