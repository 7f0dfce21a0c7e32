#include "net/dialer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "net/password_file.hpp"
#include "support/text.hpp"

namespace redislock::net {
namespace {

/// Each address gets an equal share of the time that is left, so that a silent one cannot hide the rest.
Result<Socket> connect_to_any(std::span<const SocketAddress> addresses, TimePoint deadline,
                              const std::stop_token& stop) {
  for (; addresses.size() > 1; addresses = addresses.subspan(1)) {
    const TimePoint now = Clock::now();
    auto socket = Socket::connect(addresses.front(), now + (deadline - now) / std::ssize(addresses), stop);
    if (!socket.failed_with(Errc::unavailable)) return socket;
  }
  return Socket::connect(addresses.front(), deadline, stop);
}

Result<Done> check_ok(const Result<Reply>& reply, std::string_view command) {
  if (!reply) return reply.failure();
  if (reply->is(Reply::Type::error)) return to_failure(*reply, command);
  if (reply->is(Reply::Type::status)) return Done{};
  return Failure{Errc::protocol_error, fmt::format("the reply to {} makes no sense", command)};
}

Result<Done> authenticate(Connection& connection, const Credentials& credentials, TimePoint deadline,
                          const std::stop_token& stop) {
  const auto& [user, password] = credentials;
  if (user.empty() && password.empty()) return Done{};
  const auto reply = user.empty() ? connection.call({"AUTH", password}, deadline, stop)
                                  : connection.call({"AUTH", user, password}, deadline, stop);
  auto outcome = check_ok(reply, "AUTH");
  if (!reply || !reply->is(Reply::Type::error)) return outcome;

  Failure failure = outcome.failure();
  if (failure.code != Errc::unavailable) failure.code = Errc::denied;
  // A proxy may echo the password in words of its own, and cut it short.
  constexpr std::size_t telling_length = 6;
  if (!password.empty() && reply->complains(std::string_view{password}.substr(0, telling_length))) {
    failure.message = "AUTH failed: the server refused the credentials";
  }
  return failure;
}

Result<Done> select(Connection& connection, int database, TimePoint deadline, const std::stop_token& stop) {
  if (database == 0) return Done{};
  const std::string number = std::to_string(database);
  const auto reply = connection.call({"SELECT", number}, deadline, stop);
  auto outcome = check_ok(reply, "SELECT");
  if (reply && (reply->complains("out of range") || reply->complains("cluster mode"))) {
    return Failure{Errc::invalid_argument,
                   fmt::format("the server has no database {} ({})", number, outcome.failure().message)};
  }
  return outcome;
}

}  // namespace

Dialer::Dialer(Settings settings) : settings_{std::move(settings)} {
  if (settings_.security == Security::tls) tls_ = TlsContext::load(settings_.options.tls).or_throw();
}

Result<ConnectionPtr> Dialer::dial(const Address& address, Peer peer, const std::stop_token& stop,
                                   Duration limit) const {
  if (stop.stop_requested()) return wait_ended(stop, {});
  const auto credentials = credentials_for(peer);
  if (!credentials) return credentials.failure();

  const TimePoint deadline = Clock::now() + std::min(limit, settings_.options.connect_timeout);
  auto connection = connect(address, deadline, stop);
  if (!connection) return connection;
  auto ready = authenticate(**connection, *credentials, deadline, stop);
  if (ready && peer == Peer::data_server)
    ready = select(**connection, settings_.database.value_or(0), deadline, stop);
  if (!ready) return ready.failure();
  return connection;
}

Result<Credentials> Dialer::credentials_for(Peer peer) const {
  const ClientOptions& options = settings_.options;
  if (peer == Peer::sentinel) return options.sentinel_credentials;
  if (options.credentials) {
    // The service that it asks may come back, so this is an outage like any other.
    try {
      const std::scoped_lock lock{callback_mutex_};
      Credentials given = options.credentials();
      if (given.user.empty()) given.user = settings_.credentials.user;
      return given;
    } catch (const std::exception& error) {
      return Failure{Errc::unavailable, "the credentials callback threw: " + printable(error.what())};
    } catch (...) {
      return Failure{Errc::unavailable, "the credentials callback threw"};
    }
  }
  if (options.password_file.empty()) return settings_.credentials;
  auto password = read_password_file(options.password_file);
  if (!password) return password.failure();
  return Credentials{settings_.credentials.user, std::move(*password)};
}

Result<ConnectionPtr> Dialer::connect(const Address& address, TimePoint deadline,
                                      const std::stop_token& stop) const {
  const auto addresses = resolver_.resolve(address, deadline, stop);
  if (!addresses) return addresses.failure();
  auto socket = connect_to_any(*addresses, deadline, stop);
  if (!socket) return socket.failure();
  auto connection = std::make_unique<Connection>(std::move(*socket));
  if (!tls_) return connection;

  auto stream = tls_->open(address.host);
  if (!stream) return stream.failure();
  if (const auto secured = connection->start_tls(std::move(*stream), deadline, stop); !secured) {
    return secured.failure();
  }
  return connection;
}

}  // namespace redislock::net
