#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "net/address.hpp"
#include "net/connection.hpp"
#include "net/resolver.hpp"
#include "net/tls.hpp"
#include "net/url.hpp"

namespace redislock::net {

enum class Peer { data_server, sentinel };

/// Opens connections as the settings say. Any thread may use it.
class Dialer {
 public:
  /// Loads the TLS files, if any. Throws `Errc::tls`.
  explicit Dialer(Settings settings);

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }

  /// Resolves the host afresh, tries each of its addresses, then does TLS, AUTH and SELECT. It blocks for
  /// the lesser of `connect_timeout` and `limit` at most, and returns at once when `stop` fires. The
  /// credentials callback runs first, on this thread and outside that time: on a detached one it could
  /// outlive what it refers to.
  [[nodiscard]] Result<ConnectionPtr> dial(const Address& address, Peer peer, const std::stop_token& stop,
                                           Duration limit = forever) const;

 private:
  Result<Credentials> credentials_for(Peer peer) const;
  Result<ConnectionPtr> connect(const Address& address, TimePoint deadline,
                                const std::stop_token& stop) const;

  Settings settings_;
  std::unique_ptr<TlsContext> tls_;
  mutable Resolver resolver_;
  mutable std::mutex callback_mutex_;  ///< Spares the user's callback from being thread-safe.
};

}  // namespace redislock::net
