#include "route/directory.hpp"

#include <algorithm>

namespace redislock::route {

std::vector<NodePtr> Directory::nodes_for(const Map& map) const {
  const auto pub_sub = map.sharding == Sharding::by_slot ? net::PubSub::sharded : net::PubSub::classic;
  std::vector<NodePtr> nodes;
  for (const Shard& shard : map.shards) {
    const auto known = entries_.find(shard.primary);
    const bool same = known != entries_.end() && known->second.incarnation == shard.incarnation;
    nodes.push_back(same ? known->second.node
                         : std::make_shared<net::Node>(shared_, shard.primary, pub_sub, shard.deposed));
  }
  return nodes;
}

Directory::Change Directory::install(const Map& map, const std::vector<NodePtr>& nodes) {
  std::map<net::Address, Entry> entries;
  std::vector<net::Node*> owners(map.sharding == Sharding::by_slot ? slot_count : 1);
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Shard& shard = map.shards[index];
    const Entry& entry =
        entries.try_emplace(shard.primary, Entry{nodes[index], shard.incarnation}).first->second;
    if (map.sharding == Sharding::none) owners.front() = entry.node.get();
    for (const SlotRange& range : shard.slots) {
      std::fill(owners.begin() + range.first, owners.begin() + range.last + 1, entry.node.get());
    }
  }

  Change change{.keys_moved = !empty() && owners != owners_};
  for (const auto& [address, old] : entries_) {
    if (old.wanted) entries.try_emplace(address, Entry{old.node, old.incarnation});
    const auto kept = entries.find(address);
    if (kept == entries.end() || kept->second.node != old.node) change.dropped.push_back(old.node);
  }
  entries_ = std::move(entries);
  owners_ = std::move(owners);
  for (auto& [channel, subscription] : subscriptions_) place(channel, subscription);
  return change;
}

net::Node& Directory::follow(const Redirect& redirect) {
  Entry& entry = entries_[redirect.target];
  if (!entry.node) {
    entry.node = std::make_shared<net::Node>(shared_, redirect.target, net::PubSub::sharded);
    entry.node->census().mark_stranger();
  }
  entry.wanted = true;
  if (redirect.kind == Redirect::Kind::moved) owners_[redirect.slot] = entry.node.get();
  return *entry.node;
}

std::vector<NodePtr> Directory::nodes() const {
  std::vector<NodePtr> nodes;
  for (const auto& [address, entry] : entries_) nodes.push_back(entry.node);
  return nodes;
}

void Directory::listen(const std::string& channel) {
  Subscription& subscription = subscriptions_[channel];
  if (subscription.listeners++ == 0) place(channel, subscription);
}

void Directory::unlisten(const std::string& channel) {
  const auto found = subscriptions_.find(channel);
  if (--found->second.listeners > 0) return;
  if (found->second.node != nullptr) found->second.node->unlisten(channel);
  subscriptions_.erase(found);
}

void Directory::place(const std::string& channel, Subscription& subscription) {
  net::Node* const owner = owner_of(slot_for(channel));
  if (subscription.node != nullptr && subscription.node != owner) subscription.node->unlisten(channel);
  subscription.node = owner;
  if (owner != nullptr) owner->listen(channel);
}

}  // namespace redislock::route
