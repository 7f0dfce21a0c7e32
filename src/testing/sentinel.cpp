#include <algorithm>
#include <redislock/testing.hpp>
#include <stdexcept>

#include "testing/deployment.hpp"

namespace redislock::testing {
namespace {

using detail::await;
using detail::must;
using detail::running;

Reply ask(const Server& sentinel, const std::string& question) {
  return must(sentinel, {"SENTINEL", question, std::string{Sentinel::name}});
}

/// A value in a flat list of names and values.
std::string value_of(const Reply& pairs, std::string_view field) {
  for (std::size_t i = 0; i + 1 < pairs.elements.size(); i += 2) {
    if (pairs.elements[i].text == field) return pairs.elements[i + 1].text;
  }
  return {};
}

int primary_port(const Server& sentinel) {
  return std::stoi(ask(sentinel, "GET-MASTER-ADDR-BY-NAME").elements.at(1).text);
}

bool knows_replica(const Server& sentinel, const Server& replica, const Server& primary) {
  const Reply known = ask(sentinel, "REPLICAS");
  return std::any_of(known.elements.begin(), known.elements.end(), [&](const Reply& entry) {
    return value_of(entry, "port") == std::to_string(replica.port()) && value_of(entry, "flags") == "slave" &&
           value_of(entry, "master-port") == std::to_string(primary.port()) &&
           value_of(entry, "master-link-status") == "ok";
  });
}

bool is_in_sync(const Server& replica, const Server& primary) {
  return replica.info("master_port") == std::to_string(primary.port()) &&
         replica.info("master_link_status") == "up";
}

}  // namespace

Sentinel::Sentinel() : Sentinel{SentinelOptions{}} {}

Sentinel::Sentinel(SentinelOptions options) : options_{std::move(options)} {
  ServerOptions replica = options_.server;
  replica.replica_of = servers_.emplace_back(options_.server).port();
  // A sentinel finds the replicas that are there when it starts at once, and later ones only after a while.
  for (int i = 0; i < options_.replicas; ++i) servers_.emplace_back(replica);
  for (int i = 0; i < options_.sentinels; ++i) start_sentinel();
  introduce_sentinels();
  settle();
}

void Sentinel::start_sentinel() {
  const Server& sentinel = sentinels_.emplace_back(ServerOptions{
      .arguments = {"--sentinel"},
      .password = options_.sentinel_password,
      .tls = options_.server.tls,
      .client_certificate = options_.server.client_certificate,
  });
  if (options_.pace == SentinelPace::fast) {
    // Redis 6.2 refuses this command.
    // The tilt period is how long a sentinel idles after it was starved of CPU.
    sentinel.command(
        {"SENTINEL", "DEBUG", "info-period", "300", "publish-period", "200", "tilt-period", "1000"});
  }

  // The password must be in place before the sentinel first connects, so these go in one write.
  const std::string primary{name};
  const std::string quorum = std::to_string(options_.sentinels / 2 + 1);
  std::vector<Command> commands{
      {"SENTINEL", "MONITOR", primary, "127.0.0.1", std::to_string(servers_.front().port()), quorum},
      {"SENTINEL", "SET", primary, "down-after-milliseconds", std::to_string(options_.down_after.count()),
       "failover-timeout", "4000", "parallel-syncs", "16", "auth-pass", options_.server.password}};
  for (const Reply& reply : sentinel.pipeline(commands)) {
    if (reply.type == Reply::Type::error) throw std::runtime_error{"cannot set up a sentinel: " + reply.text};
  }
}

// Delivers the hello messages that would otherwise take two seconds to go round.
void Sentinel::introduce_sentinels() {
  for (const Server& sender : sentinels_) {
    const std::string hello = "127.0.0.1," + std::to_string(sender.port()) + "," +
                              must(sender, {"SENTINEL", "MYID"}).text + ",0," + std::string{name} +
                              ",127.0.0.1," + std::to_string(servers_.front().port()) + ",0";
    for (const Server& receiver : sentinels_) {
      if (&receiver != &sender) must(receiver, {"PUBLISH", "__sentinel__:hello", hello});
    }
  }
}

std::string Sentinel::url() const {
  const std::string url =
      detail::make_url(options_.server, "+sentinel", detail::addresses(sentinels_) + "/" + std::string{name});
  if (options_.sentinel_password.empty()) return url;
  return url + (options_.server.tls ? "&" : "?") +
         "sentinel_password=" + detail::percent_encoded(options_.sentinel_password);
}

Server& Sentinel::primary() {
  return detail::with_port(servers_, primary_port(*running(sentinels_).front()));
}

std::vector<Server*> Sentinel::replicas() {
  const Server& current = primary();
  std::vector<Server*> others;
  for (Server& server : servers_) {
    if (&server != &current) others.push_back(&server);
  }
  return others;
}

Server* Sentinel::agreed_primary() {
  Server& named = primary();
  for (const Server* sentinel : running(sentinels_)) {
    if (primary_port(*sentinel) != named.port()) return nullptr;
  }
  return &named;
}

Server& Sentinel::failover() {
  const Server& leader = *running(sentinels_).front();
  const Server& old = primary();
  // A sentinel refuses or abandons a failover while its news of the replicas is stale, so it is asked again.
  // With one under way, asking again would race with its end and start a second.
  await("the sentinel to promote a replica", [&] {
    const bool under_way = value_of(ask(leader, "MASTER"), "flags").find("failover") != std::string::npos;
    if (primary_port(leader) != old.port()) return true;
    if (!under_way) leader.command({"SENTINEL", "FAILOVER", std::string{name}});
    return false;
  });
  return await_successor(old);
}

Server& Sentinel::await_successor(const Server& old) {
  Server* successor = nullptr;
  await("the sentinels to agree on a new primary", [&] {
    successor = agreed_primary();
    return successor != nullptr && successor != &old;
  });
  return *successor;
}

void Sentinel::settle() {
  await("the sentinels and their replicas to settle", [&] {
    const Server* current = agreed_primary();
    if (current == nullptr || current->state() != Server::State::running) return false;
    for (const Server* sentinel : running(sentinels_)) {
      if (value_of(ask(*sentinel, "MASTER"), "flags") != "master") return false;
      for (const Server* replica : running(servers_)) {
        if (replica == current) continue;
        if (!is_in_sync(*replica, *current) || !knows_replica(*sentinel, *replica, *current)) return false;
      }
    }
    return true;
  });
}

}  // namespace redislock::testing
