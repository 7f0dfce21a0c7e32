#include <algorithm>
#include <map>
#include <redislock/testing.hpp>
#include <set>
#include <stdexcept>

#include "testing/deployment.hpp"

namespace redislock::testing {
namespace {

using detail::await;
using detail::must;
using detail::running;

constexpr int shard_count = 3;
constexpr int slot_count = 16384;

/// The ports that serve a range of slots.
struct Shard {
  std::int64_t primary = 0;
  std::set<std::int64_t> replicas;

  bool operator==(const Shard&) const = default;
};

/// One node's view of the cluster, by the first slot of each range.
using SlotMap = std::map<std::int64_t, Shard>;

SlotMap slot_map(const Server& node) {
  SlotMap map;
  for (const Reply& range : must(node, {"CLUSTER", "SLOTS"}).elements) {
    Shard& shard = map[range.elements.at(0).integer];
    shard.primary = range.elements.at(2).elements.at(1).integer;
    for (std::size_t i = 3; i < range.elements.size(); ++i) {
      shard.replicas.insert(range.elements[i].elements.at(1).integer);
    }
  }
  return map;
}

std::int64_t owner_port(const Server& node, int slot) {
  const SlotMap map = slot_map(node);
  const auto next = map.upper_bound(slot);
  if (next == map.begin()) throw std::runtime_error{"slot " + std::to_string(slot) + " has no owner"};
  return std::prev(next)->second.primary;
}

std::string id_of(const Server& node) { return must(node, {"CLUSTER", "MYID"}).text; }

bool is_up(const Server& node) {
  return detail::field_of(must(node, {"CLUSTER", "INFO"}).text, "cluster_state") == "ok";
}

bool has_its_place(const Server& node, const SlotMap& map) {
  if (node.info("role") == "master") return true;
  const auto lists_node = [&](const auto& range) { return range.second.replicas.contains(node.port()); };
  return node.info("master_link_status") == "up" && std::any_of(map.begin(), map.end(), lists_node);
}

void assign_slots(const Server& node, int shard) {
  Command command{"CLUSTER", "ADDSLOTS"};
  for (int slot = shard * slot_count / shard_count; slot < (shard + 1) * slot_count / shard_count; ++slot) {
    command.push_back(std::to_string(slot));
  }
  must(node, command);
}

}  // namespace

Cluster::Cluster() : Cluster{ClusterOptions{}} {}

Cluster::Cluster(ClusterOptions options) : options_{std::move(options)} {
  // Nodes list a replica only once something has been replicated to it, for which a ping is enough.
  ServerOptions node = options_.server;
  node.arguments.insert(node.arguments.begin(),
                        {"--cluster-enabled", "yes", "--cluster-replica-validity-factor", "0",
                         "--cluster-allow-replica-migration", "no", "--repl-ping-replica-period", "1",
                         "--cluster-node-timeout", std::to_string(options_.node_timeout.count())});
  for (int i = 0; i < shard_count * (1 + options_.replicas); ++i) nodes_.emplace_back(node);
  join_nodes();
  attach_replicas();
  settle();
}

// Distinct epochs and a meeting of every pair leave nothing for gossip to work out.
void Cluster::join_nodes() {
  int index = 0;
  for (const Server& node : nodes_) {
    must(node, {"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(index + 1)});
    if (index < shard_count) assign_slots(node, index);
    ++index;
  }
  for (auto node = nodes_.begin(); node != nodes_.end(); ++node) {
    for (auto other = nodes_.begin(); other != node; ++other) {
      must(*node, {"CLUSTER", "MEET", "127.0.0.1", std::to_string(other->port())});
    }
  }
}

void Cluster::attach_replicas() {
  for (std::size_t i = shard_count; i < nodes_.size(); ++i) {
    const Command replicate{"CLUSTER", "REPLICATE", id_of(nodes_[i % shard_count])};
    await("a replica to meet its primary", [&] { return nodes_[i].command(replicate).text == "OK"; });
  }
}

std::string Cluster::url() const {
  return detail::make_url(options_.server, "+cluster", detail::addresses(nodes_));
}

std::vector<Server*> Cluster::primaries() {
  const SlotMap map = slot_map(*running(nodes_).front());
  std::vector<Server*> owners;
  for (Server& node : nodes_) {
    const auto is_owned = [&](const auto& range) { return range.second.primary == node.port(); };
    if (std::any_of(map.begin(), map.end(), is_owned)) owners.push_back(&node);
  }
  return owners;
}

int Cluster::slot_of(std::string_view key) {
  return static_cast<int>(must(*running(nodes_).front(), {"CLUSTER", "KEYSLOT", std::string{key}}).integer);
}

Server& Cluster::owner(std::string_view key) {
  return detail::with_port(nodes_, owner_port(*running(nodes_).front(), slot_of(key)));
}

Server* Cluster::agreed_owner(int slot) {
  std::set<std::int64_t> ports;
  for (const Server* node : running(nodes_)) {
    if (!is_up(*node)) return nullptr;
    ports.insert(owner_port(*node, slot));
  }
  return ports.size() == 1 ? &detail::with_port(nodes_, *ports.begin()) : nullptr;
}

Cluster::Migration Cluster::begin_migration(std::string_view key) {
  const std::vector<Server*> owners = primaries();
  const auto source = std::find(owners.begin(), owners.end(), &owner(key));
  const Migration migration{slot_of(key), **source,
                            source + 1 == owners.end() ? *owners.front() : *source[1]};
  const std::string slot = std::to_string(migration.slot);
  must(migration.target, {"CLUSTER", "SETSLOT", slot, "IMPORTING", id_of(migration.source)});
  must(migration.source, {"CLUSTER", "SETSLOT", slot, "MIGRATING", id_of(migration.target)});
  return migration;
}

void Cluster::move_key(const Migration& migration, std::string_view key) {
  Command command{"MIGRATE", "127.0.0.1", std::to_string(migration.target.port()), "", "0", "10000"};
  if (!options_.server.password.empty()) command.insert(command.end(), {"AUTH", options_.server.password});
  command.insert(command.end(), {"KEYS", std::string{key}});
  must(migration.source, command);
}

void Cluster::finish_migration(const Migration& migration) {
  const std::string slot = std::to_string(migration.slot);
  await("the keys of slot " + slot + " to move", [&] {
    const Reply keys = must(migration.source, {"CLUSTER", "GETKEYSINSLOT", slot, "1000"});
    for (const Reply& key : keys.elements) move_key(migration, key.text);
    return keys.elements.empty();
  });

  // The target goes first. Otherwise it and the source would for a moment redirect clients to each other.
  const Command assign{"CLUSTER", "SETSLOT", slot, "NODE", id_of(migration.target)};
  must(migration.target, assign);
  for (const Server* node : primaries()) {
    if (node != &migration.target && node->state() == Server::State::running) must(*node, assign);
  }
  await("the nodes to learn the owner of slot " + slot,
        [&] { return agreed_owner(migration.slot) == &migration.target; });
}

Server& Cluster::failover(const Server& primary) {
  for (const auto& [first_slot, shard] : slot_map(primary)) {
    if (shard.primary != primary.port()) continue;
    for (Server* replica : running(nodes_)) {
      if (!shard.replicas.contains(replica->port())) continue;
      const auto slot = static_cast<int>(first_slot);
      // Redis abandons an attempt after five seconds, as when the primaries have only just voted.
      auto next_attempt = std::chrono::steady_clock::now();
      await("a replica to take over from " + primary.address(), [&] {
        if (std::chrono::steady_clock::now() >= next_attempt) {
          replica->command({"CLUSTER", "FAILOVER"});
          next_attempt += std::chrono::seconds{6};
        }
        return agreed_owner(slot) == replica;
      });
      return *replica;
    }
  }
  throw std::runtime_error{primary.address() + " is not a primary with a running replica"};
}

Server& Cluster::await_successor(const Server& old, std::string_view key) {
  const int slot = slot_of(key);
  Server* successor = nullptr;
  await("the cluster to replace " + old.address(), [&] {
    successor = agreed_owner(slot);
    return successor != nullptr && successor != &old;
  });
  return *successor;
}

void Cluster::settle() {
  await("the cluster to settle", [&] {
    const std::vector<Server*> nodes = running(nodes_);
    const SlotMap map = slot_map(*nodes.front());
    return std::all_of(nodes.begin(), nodes.end(), [&](const Server* node) {
      return is_up(*node) && slot_map(*node) == map && has_its_place(*node, map);
    });
  });
}

}  // namespace redislock::testing
