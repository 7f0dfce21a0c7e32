#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "net/address.hpp"
#include "net/connection.hpp"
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
  /// `connect_timeout` at most, and returns at once when `stop` fires.
  [[nodiscard]] Result<ConnectionPtr> dial(const Address& address, Peer peer,
                                           const std::stop_token& stop) const;

 private:
  Settings settings_;
};

}  // namespace redislock::net
