#include "route/router.hpp"

#include <algorithm>

#include "support/thread.hpp"

namespace redislock::route {
namespace {

using Shape = net::Request::Shape;

/// The longest honest chain is MOVED, ASK twice, TRYAGAIN and ASK, with a broken connection on the way.
constexpr int max_hops = 8;

constexpr std::size_t max_warnings = 16;

Shape narrower(Shape shape) { return shape == Shape::mergeable ? Shape::alone : Shape::one_key; }

}  // namespace

Router::Router(const net::Dialer& dialer, const net::Keyspace& keyspace, net::Reactor& reactor,
               net::Courier& courier, observe::Monitor& monitor, Listener& listener)
    : settings_{dialer.settings()},
      monitor_{monitor},
      listener_{listener},
      topology_{make_topology(dialer)},
      directory_{{dialer, keyspace, reactor, courier, *this, under_way_, counted_replicas_}} {}

void Router::submit(net::Request&& request) {
  const std::scoped_lock lock{mutex_};
  send(std::move(request));
}

bool Router::too_late_for(const net::Request& request) const noexcept {
  return stopped_ || (claims_dropped_ && request.command.intent == net::Intent::claim);
}

void Router::send(net::Request&& request) {
  if (too_late_for(request)) return refuse(std::move(request), shut());
  if (directory_.empty()) {
    if (const Failure* cause = breaker_.admit(Clock::now())) return refuse(std::move(request), *cause);
    if (!scout_.joinable()) {
      silent_since_ = std::min(silent_since_, Clock::now());
      auto started = try_start_thread("rl-scout", [this](const std::stop_token& stop) { scout(stop); });
      if (!started) return refuse(std::move(request), started.failure());
      scout_ = std::move(*started);
    }
    unrouted_.push_back(std::move(request));
    nap_.request_stop();
    return;
  }

  const Slot slot = directory_.slot_for(request.command.key);
  net::Node* const owner = directory_.owner_of(slot);
  if (owner == nullptr) {
    want_new_map();
    return refuse(std::move(request), {Errc::unavailable, "no node serves slot " + std::to_string(slot)});
  }
  if (directory_.clustered()) request.tag = tag_of(slot);
  request.asking = false;
  owner->submit(std::move(request));
}

void Router::drop_claims() {
  const Cork cork;
  const std::scoped_lock lock{mutex_};
  net::Bundles unsent;
  unsent.push_back(std::exchange(unrouted_, {}));
  for (const NodePtr& node : directory_.nodes()) unsent.splice(unsent.end(), node->take_back());
  claims_dropped_ = true;
  for (std::vector<net::Request>& bundle : unsent) {
    for (net::Request& request : bundle) send(std::move(request));
  }
}

void Router::refuse(net::Request&& request, Failure cause) {
  Cork::defer([request = std::move(request), cause = std::move(cause)]() mutable {
    request.done({.failure = &cause, .in_doubt = request.in_doubt});
  });
}

void Router::answered(net::Node& node, net::Request&& request, const net::Response& response) {
  if (response.failure == nullptr) {
    if (response.reply->is(net::Reply::Type::error) && retry_error(node, request, *response.reply)) return;
    return request.done(response);
  }
  if (retry_failure(node, request, response)) return;
  Failure failure = *response.failure;
  if (settings_.addresses != std::vector{node.address()}) {
    failure.message.insert(0, to_string(node.address()) + ": ");
  }
  request.done({.failure = &failure, .in_doubt = response.in_doubt});
}

bool Router::retry_failure(const net::Node& node, net::Request& request, const net::Response& response) {
  if (response.failure->code != Errc::unavailable) return false;
  const std::scoped_lock lock{mutex_};
  want_new_map();
  const bool first_break = response.in_doubt && !std::exchange(request.in_doubt, true);
  const bool moved =
      directory_.owner_of(directory_.slot_for(request.command.key)) != &node && !request.asking;
  if (!(first_break || moved) || ++request.hops > max_hops) return false;
  send(std::move(request));
  return true;
}

bool Router::retry_error(net::Node& node, net::Request& request, const net::Reply& error) {
  const bool demoted = error.complains("READONLY") || error.complains("LOADING");
  // The server refuses these keys together, or one of them.
  const bool migrating = error.complains("TRYAGAIN") || error.complains("non local key");
  const bool forbidden = error.complains("NOPERM") && request.command.script != nullptr;
  const std::optional<Redirect> redirect = parse_redirect(error.text, node.address());

  if (demoted) node.reconnect(to_failure(error, "a write"));
  if (forbidden && request.shape == Shape::alone) {
    // Without its queue, a fair lock would not be one.
    if (request.command.helper != net::Helper::queue || request.command.traffic == net::Traffic::ordered) {
      return false;
    }
    warn("waiters poll, in no order, since the ACL refuses a script or its queue");
  }

  const std::scoped_lock lock{mutex_};
  if (demoted || error.complains("CLUSTERDOWN") || (redirect && redirect->kind == Redirect::Kind::moved)) {
    want_new_map();
  }
  if (too_late_for(request) || ++request.hops > (demoted ? 1 : max_hops)) return false;

  // Redis 6.2 says ASK if any key of a call is absent, so the owner may still have this request's. A call of
  // its own is safe to follow: with one key the ASK is about that key, and with two the target needs both.
  const bool ask = redirect && redirect->kind == Redirect::Kind::ask;
  const bool ambiguous = ask && request.command.script != nullptr && request.shape == Shape::mergeable;
  if (redirect && !ambiguous && directory_.clustered()) {
    request.asking = ask;
    directory_.follow(*redirect).submit(std::move(request));
    return true;
  }
  if ((migrating || ambiguous || forbidden) && request.shape != Shape::one_key) {
    request.shape = narrower(request.shape);
  } else if (!demoted) {
    return false;
  }
  send(std::move(request));
  return true;
}

std::string_view Router::tag_for(std::string_view key) {
  const std::scoped_lock lock{mutex_};
  return directory_.clustered() ? tag_of(slot_of(key)) : "";
}

void Router::listen(const std::string& channel) {
  const std::scoped_lock lock{mutex_};
  directory_.listen(channel);
}

void Router::unlisten(const std::string& channel) {
  const std::scoped_lock lock{mutex_};
  directory_.unlisten(channel);
}

void Router::await_message(std::string_view key) {
  std::unique_lock lock{mutex_};
  const net::Node* const owner = directory_.owner_of(directory_.slot_for(key));
  if (owner == nullptr) return;
  const std::shared_ptr<net::Subscriber> subscriber = owner->subscriber();
  lock.unlock();
  subscriber->attend();
}

net::Health Router::health(std::string_view key) {
  const std::scoped_lock lock{mutex_};
  net::Node* const owner = directory_.owner_of(directory_.slot_for(key));
  return owner != nullptr ? owner->health() : net::Health{.silent_since = silent_since_};
}

void Router::came_up(const net::Node& node) {
  monitor_.record({.kind = EventKind::connected, .server = to_string(node.address())});
  // The searches that the outage prompted may all have come too early to see who is in charge now.
  if (missed_a_node_.exchange(false)) misplaced();
  listener_.reconnected();
}

void Router::went_down(const net::Node& node, const Failure& cause) {
  report(EventKind::disconnected, to_string(node.address()), cause);
  misplaced();
}

void Router::unreachable(const net::Node& node, const Failure& cause) {
  missed_a_node_ = true;
  report(EventKind::error, to_string(node.address()), cause);
}

void Router::report(EventKind kind, const std::string& server, const Failure& cause) {
  monitor_.record({.kind = kind, .server = server, .error = cause.code, .message = cause.message});
}

void Router::heard(std::string_view channel, std::string_view message) { listener_.heard(channel, message); }

void Router::misplaced() {
  const std::scoped_lock lock{mutex_};
  want_new_map();
}

void Router::warn(std::string_view message) {
  const std::scoped_lock lock{mutex_};
  if (warnings_.size() < max_warnings && warnings_.emplace(message).second) {
    monitor_.record({.kind = EventKind::warning, .server = to_string(settings_), .message = message});
  }
}

}  // namespace redislock::route
