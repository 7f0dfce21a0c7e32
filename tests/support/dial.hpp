// One connection without a client around it, for tests of the network layer.
#pragma once

#include <utility>

#include "net/dialer.hpp"
#include "support/eventually.hpp"

namespace redislock::testing {

inline TimePoint in_good_time() { return Clock::now() + default_timeout; }

inline net::Dialer dialer_for(std::string_view url, ClientOptions options = {}) {
  return net::Dialer{net::parse_url(url, std::move(options)).or_throw()};
}

/// Connects to the first address of the URL, or throws.
inline net::ConnectionPtr dial(const net::Dialer& dialer, const std::stop_token& stop = {}) {
  return dialer.dial(dialer.settings().addresses.front(), net::Peer::data_server, stop).or_throw();
}

inline net::ConnectionPtr dial(std::string_view url, ClientOptions options = {}) {
  return dial(dialer_for(url, std::move(options)));
}

inline net::Reply call(const net::ConnectionPtr& connection, std::initializer_list<std::string_view> words) {
  return connection->call(words, in_good_time(), {}).or_throw();
}

}  // namespace redislock::testing
