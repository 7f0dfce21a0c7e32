#pragma once

#include <functional>
#include <list>
#include <stop_token>
#include <string>
#include <vector>

#include "net/dialer.hpp"
#include "net/reply.hpp"
#include "support/basics.hpp"

namespace redislock::route {

using Question = std::vector<std::string>;

/// A call of a script that does not exist. It does nothing and needs no right that locks do not, yet a
/// cluster routes it by `keys`. The server that has them answers NOSCRIPT.
[[nodiscard]] Question where_are(const std::vector<std::string>& keys);

/// A server that is asked about the deployment, on a connection that carries no locks.
class Contact {
 public:
  /// `limit` bounds each dial and each round trip, as the client's timeouts also do.
  Contact(const net::Dialer& dialer, net::Address address, net::Peer peer, Duration limit = forever);

  [[nodiscard]] const net::Address& address() const noexcept { return address_; }

  /// Connects if need be, and returns one reply for each question, in one round trip.
  [[nodiscard]] Result<std::vector<net::Reply>> ask(const std::vector<Question>& questions,
                                                    const std::stop_token& stop);

  /// Hands over the connection of the last successful `ask`. The next one dials again.
  net::ConnectionPtr detach() noexcept { return std::move(connection_); }

  /// `failure`, with this server's name in front.
  [[nodiscard]] Failure blame(const Failure& failure) const;

 private:
  Result<std::vector<net::Reply>> exchange(const std::vector<Question>& questions, TimePoint deadline,
                                           const std::stop_token& stop);

  const net::Dialer& dialer_;
  net::Address address_;
  net::Peer peer_;
  Duration limit_;
  net::ConnectionPtr connection_;
};

/// Servers of which any one can answer. The last that did is asked first, and those that failed go to the
/// back, so a dead one costs time only once. Only the first stays connected.
class Contacts {
 public:
  /// Starts with the addresses in the URL.
  Contacts(const net::Dialer& dialer, net::Peer peer);

  /// Keeps the addresses in the URL and `others`, and forgets the rest.
  void update(const std::vector<net::Address>& others);

  /// Tries `attempt` on each in turn until it succeeds. If it never does, returns the most telling failure.
  [[nodiscard]] Result<Done> try_each(const std::function<Result<Done>(Contact&)>& attempt,
                                      const std::stop_token& stop);

  /// Sends the first to the back.
  void rotate();

 private:
  const net::Dialer& dialer_;
  net::Peer peer_;
  std::list<Contact> contacts_;
};

}  // namespace redislock::route
