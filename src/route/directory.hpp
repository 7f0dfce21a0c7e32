#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "net/node.hpp"
#include "route/topology.hpp"

namespace redislock::route {

using NodePtr = std::shared_ptr<net::Node>;

/// Which node has which key and which channel. It is not thread-safe.
class Directory {
 public:
  explicit Directory(const net::Node::Shared& shared) : shared_{shared} {}

  [[nodiscard]] bool empty() const noexcept { return owners_.empty(); }
  [[nodiscard]] bool clustered() const noexcept { return owners_.size() > 1; }

  /// Zero outside a cluster.
  [[nodiscard]] Slot slot_for(std::string_view key) const noexcept { return clustered() ? slot_of(key) : 0; }

  /// Null if nobody is known to serve the slot.
  [[nodiscard]] net::Node* owner_of(Slot slot) const noexcept { return empty() ? nullptr : owners_[slot]; }

  /// The node for each shard of `map`: the present one, or a new one that is not in use before `install`.
  [[nodiscard]] std::vector<NodePtr> nodes_for(const Map& map) const;

  struct Change {
    bool keys_moved{false};
    std::vector<NodePtr> dropped{};  ///< For the caller to retire.
  };
  [[nodiscard]] Change install(const Map& map, const std::vector<NodePtr>& nodes);

  /// The target of a redirect. A MOVED also changes the owner of its slot.
  [[nodiscard]] net::Node& follow(const Redirect& redirect);

  [[nodiscard]] std::vector<NodePtr> nodes() const;

  void listen(const std::string& channel);
  void unlisten(const std::string& channel);

 private:
  struct Entry {
    NodePtr node;
    unsigned incarnation{0};
    /// A node that imports its first slot is in no map, so it stays for as long as redirects name it.
    bool wanted{false};
  };

  struct Subscription {
    std::size_t listeners{0};
    net::Node* node{nullptr};
  };

  void place(const std::string& channel, Subscription& subscription);

  const net::Node::Shared shared_;
  std::map<net::Address, Entry> entries_;
  std::vector<net::Node*> owners_;  ///< By slot.
  std::map<std::string, Subscription> subscriptions_;
};

}  // namespace redislock::route
