#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <redislock/duration.hpp>
#include <redislock/event.hpp>
#include <string>
#include <string_view>

namespace redislock {

/// The last argument of every primitive but the latch. A value that is out of range makes the primitive's
/// constructor throw `Errc::invalid_argument`.
///
///     redislock::RedisLock lock{client, "report", {.lease = 5s, .fair = true}};
struct LockOptions {
  /// Time to live of the hold in Redis: how long a crashed holder keeps others out. At least 1 ms.
  Duration lease{std::chrono::seconds{30}};
  /// Renew every third of the lease. Without it the hold ends with the lease.
  bool watchdog{true};
  /// The holding thread, or `Owner`, may lock again.
  bool reentrant{false};
  /// Strict arrival order over all threads of all processes. Refused where `Dialect::redisson` applies.
  bool fair{false};
  /// The hold is lost after this long: renewal ends, and `LockGuard::lost()` fires. At least 1 ms.
  std::optional<Duration> max_hold{};
  /// Shown beside the holder by `Client::inspect`. Up to 256 bytes, without control characters.
  std::string label{};
};

struct Credentials {
  std::string user{};  ///< Empty for the default user.
  std::string password{};
};

enum class TlsVerify {
  full,   ///< The chain and the host name.
  chain,  ///< The chain alone.
  none,
};

/// Applies to `rediss` URLs. Files are in PEM format.
struct TlsOptions {
  std::string ca_file{};    ///< Empty for the system's trust store.
  std::string cert_file{};  ///< The client's certificate, followed by its chain.
  std::string key_file{};   ///< Without a passphrase. Empty if the key is in `cert_file`.
  /// Sent as SNI and expected in the certificate, in place of the host that was dialled.
  std::string server_name{};
  TlsVerify verify{TlsVerify::full};
};

/// What to do with a server that may evict keys, and so locks, when its memory is full.
enum class Eviction { refuse, allow };

/// How a `RedisLock`, and each member of a `MultiLock`, is kept in Redis.
enum class Dialect {
  native,
  redisson,  ///< As a Java `RLock` is, so that the two exclude and wake each other.
};

struct MetricsOptions {
  bool enabled{true};
  /// The group that a name is counted in. By default, the name up to its first colon. It is called by each
  /// thread that makes a lock, so it must be thread-safe.
  std::function<std::string(std::string_view name)> group{};
  /// Names that would open more groups than this are counted together.
  std::size_t max_groups{100};
};

/// The last argument of `Client`. All but the callbacks and `metrics` can also be query parameters of the
/// URL, which then win.
struct ClientOptions {
  /// Goes in front of every key and channel.
  std::string prefix{};
  /// The longest that a call rides out an outage, however long its own wait.
  Duration outage_timeout{std::chrono::seconds{10}};
  /// For one connection: name lookup, TCP, TLS, AUTH and SELECT together.
  Duration connect_timeout{std::chrono::seconds{2}};
  /// How long Redis may take to answer. Even a call that does not wait can take this long.
  Duration command_timeout{std::chrono::seconds{2}};
  /// How many replicas must have a grant or renewal before it counts. Empty for all; 0 for none.
  std::optional<unsigned> replica_acks{};
  Eviction eviction{Eviction::refuse};
  Dialect dialect{Dialect::native};
  /// Asked for each new connection, in place of the URL's credentials, one call at a time. It runs on a
  /// background thread, or on the one that calls `Client::list` or `diagnose`. If it throws, that counts as
  /// an outage.
  std::function<Credentials()> credentials{};
  /// Read for each new connection, in place of the URL's password.
  std::string password_file{};
  /// For the sentinels themselves. All other credentials go to the data servers only.
  Credentials sentinel_credentials{};
  TlsOptions tls{};
  /// Past this many pending calls, a new one fails at once with `Errc::overloaded`.
  std::size_t max_pending{1'000'000};
  Observer observer{};
  MetricsOptions metrics{};
};

}  // namespace redislock
