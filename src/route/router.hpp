#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "net/breaker.hpp"
#include "net/node.hpp"
#include "observe/monitor.hpp"
#include "route/directory.hpp"
#include "route/topology.hpp"
#include "route/transport.hpp"

namespace redislock::route {

/// Takes each request to the primary that has its key. It follows redirects, and sends a request once more
/// if its connection breaks; riding out an outage is left to the caller, who knows how long that may take.
///
/// router.cpp has the requests, and router_scout.cpp the thread that keeps the map up to date.
class Router final : public Transport, private net::Node::Owner {
 public:
  /// All of these outlive `stop`. There is no I/O before the first request.
  Router(const net::Dialer& dialer, const net::Keyspace& keyspace, net::Reactor& reactor,
         net::Courier& courier, observe::Monitor& monitor, Listener& listener);

  void submit(net::Request&& request) override;
  [[nodiscard]] std::string_view tag_for(std::string_view key) override;
  [[nodiscard]] bool counted_replicas() const noexcept override { return counted_replicas_; }
  void listen(const std::string& channel) override;
  void unlisten(const std::string& channel) override;
  void await_message(std::string_view key) override;

  /// Outside a cluster, listens for as long as the client lasts, so that its first waiter misses nothing.
  void listen_unless_clustered(std::string channel) { standing_channel_ = std::move(channel); }

  [[nodiscard]] net::Health health(std::string_view key);

  /// Claims that have yet to be sent, or sent again, fail with `Errc::closed` from now on.
  void drop_claims();

  /// Ends its threads. Requests fail with `Errc::closed`.
  void stop();

 private:
  [[nodiscard]] static Failure shut() { return {Errc::closed, "the client is closed"}; }

  void answered(net::Node& node, net::Request&& request, const net::Response& response) override;
  void answer_together(const std::function<void()>& answer) override { listener_.answer_together(answer); }
  void came_up(const net::Node& node) override;
  void went_down(const net::Node& node, const Failure& cause) override;
  void unreachable(const net::Node& node, const Failure& cause) override;
  void interrupted() override { listener_.reconnected(); }
  void heard(std::string_view channel, std::string_view message) override;
  void subscribed(std::string_view channel) override { listener_.subscribed(channel); }
  void misplaced() override;
  void warn(std::string_view message) override;

  void report(EventKind kind, const std::string& server, const Failure& cause);

  /// These two return whether they have sent the request again.
  [[nodiscard]] bool retry_failure(const net::Node& node, net::Request& request,
                                   const net::Response& response);
  [[nodiscard]] bool retry_error(net::Node& node, net::Request& request, const net::Reply& error);

  // These need the mutex.
  [[nodiscard]] bool too_late_for(const net::Request& request) const noexcept;
  void send(net::Request&& request);
  static void refuse(net::Request&& request, Failure cause);
  void want_new_map();

  void scout(const std::stop_token& stop);
  [[nodiscard]] bool await_need(const std::stop_token& stop);
  void discover(const std::stop_token& stop);
  void install(const Map& map, const std::stop_token& stop);

  const net::Settings& settings_;
  observe::Monitor& monitor_;
  Listener& listener_;
  const std::unique_ptr<Topology> topology_;
  std::string standing_channel_;
  std::atomic<std::size_t> under_way_{0};
  std::atomic<bool> counted_replicas_{false};
  std::atomic<bool> missed_a_node_{false};

  std::mutex mutex_;
  Directory directory_;
  std::vector<net::Request> unrouted_;  ///< Waiting for the first map.
  net::Breaker breaker_;                ///< For the first map.
  TimePoint silent_since_{never};       ///< The same.
  bool stale_{false};
  bool claims_dropped_{false};
  bool stopped_{false};
  TimePoint next_discovery_;
  std::set<std::string, std::less<>> warnings_;
  std::stop_source nap_;
  std::jthread scout_;
};

}  // namespace redislock::route
