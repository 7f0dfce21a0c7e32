#include "route/replies.hpp"

#include <algorithm>
#include <bitset>

#include "net/replication.hpp"
#include "support/text.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Reply;

/// A value in a flat list of names and values.
std::string_view value_of(const Reply& pairs, std::string_view name) noexcept {
  for (std::size_t i = 0; i < pairs.elements.size(); i += 2) {
    if (pairs[i].text == name) return pairs[i + 1].text;
  }
  return {};
}

std::chrono::milliseconds time_of(const Reply& pairs, std::string_view name) noexcept {
  // A link that has never been up is given as down for a negative time.
  constexpr std::int64_t ages = std::chrono::milliseconds{24h}.count();
  const std::int64_t time = to_integer(value_of(pairs, name)).value_or(0);
  return std::chrono::milliseconds{time < 0 ? ages : std::min(time, ages)};
}

/// Takes the reply to TIME.
std::optional<std::int64_t> milliseconds_of(const Reply& time) noexcept {
  constexpr std::int64_t far_future = std::int64_t{1} << 40;
  const std::optional<std::int64_t> seconds = to_integer(time[0].text);
  if (!seconds || *seconds < 0 || *seconds > far_future) return std::nullopt;
  return *seconds * 1000 + to_integer(time[1].text).value_or(0) / 1000;
}

std::optional<Address> make_address(std::string_view host, std::optional<std::int64_t> number) {
  const std::optional<std::uint16_t> port = net::to_port(number);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (!port || host.empty() || host == "?" || !std::all_of(host.begin(), host.end(), is_visible)) {
    return std::nullopt;
  }
  return Address{std::string{host}, *port};
}

/// A cluster node gives no host where it means the one by which it was reached.
std::optional<Address> node_address(std::string_view host, std::optional<std::int64_t> port,
                                    const Address& asked) {
  if (!host.empty()) return make_address(host, port);
  return make_address(asked.port == 0 ? std::string_view{"localhost"} : asked.host, port);
}

std::optional<Slot> to_slot(std::optional<std::int64_t> number) noexcept {
  if (!number || *number < 0 || *number >= static_cast<std::int64_t>(slot_count)) return std::nullopt;
  return static_cast<Slot>(*number);
}

std::optional<SlotRange> range_of(const Reply& entry) noexcept {
  if (!entry[0].is(Reply::Type::integer) || !entry[1].is(Reply::Type::integer)) return std::nullopt;
  const std::optional<Slot> first = to_slot(entry[0].integer);
  const std::optional<Slot> last = to_slot(entry[1].integer);
  if (!first || !last || *first > *last) return std::nullopt;
  return SlotRange{*first, *last};
}

/// Marks `range` as taken, unless part of it already is.
bool claim(std::bitset<slot_count>& taken, SlotRange range) {
  for (std::size_t slot = range.first; slot <= range.last; ++slot) {
    if (taken[slot]) return false;
  }
  for (std::size_t slot = range.first; slot <= range.last; ++slot) taken[slot] = true;
  return true;
}

}  // namespace

std::optional<Address> parse_primary_address(const Reply& get_master_addr_by_name) {
  return make_address(get_master_addr_by_name[0].text, to_integer(get_master_addr_by_name[1].text));
}

std::optional<Instance> parse_instance(const Reply& master) {
  std::optional<Address> address = make_address(value_of(master, "ip"), to_integer(value_of(master, "port")));
  if (!address) return std::nullopt;
  return Instance{.address = std::move(*address),
                  .flags = std::string{value_of(master, "flags")},
                  .epoch = to_integer(value_of(master, "config-epoch")).value_or(0),
                  .silent = time_of(master, "last-ok-ping-reply"),
                  .unlinked = time_of(master, "master-link-down-time"),
                  .claims_primary = value_of(master, "role-reported") == "master",
                  .seen_following = value_of(master, "master-host") != "?"};
}

std::vector<Instance> parse_instances(const Reply& replicas_or_sentinels) {
  std::vector<Instance> instances;
  for (const Reply& entry : replicas_or_sentinels.elements) {
    if (std::optional<Instance> instance = parse_instance(entry)) instances.push_back(std::move(*instance));
  }
  return instances;
}

ClusterShard& assign(std::vector<ClusterShard>& shards, const Address& primary, SlotRange range) {
  auto found = std::find_if(shards.begin(), shards.end(),
                            [&](const ClusterShard& known) { return known.shard.primary == primary; });
  if (found == shards.end()) found = shards.insert(found, ClusterShard{Shard{primary}});
  std::vector<SlotRange>& slots = found->shard.slots;
  if (!slots.empty() && slots.back().last + 1 == range.first) {
    slots.back().last = range.last;
  } else {
    slots.push_back(range);
  }
  return *found;
}

std::vector<ClusterShard> parse_slots(const Reply& reply, const Address& asked) {
  const auto address_of = [&](const Reply& node) {
    return node_address(node[0].text, node[1].integer, asked);
  };
  std::vector<ClusterShard> shards;
  std::bitset<slot_count> taken;
  for (const Reply& entry : reply.elements) {
    const std::optional<SlotRange> range = range_of(entry);
    const std::optional<Address> primary = address_of(entry[2]);
    if (!range || !primary || !claim(taken, *range)) continue;
    ClusterShard& shard = assign(shards, *primary, *range);
    shard.id = entry[2][2].text;
    shard.replicas.clear();
    for (std::size_t i = 3; i < entry.elements.size(); ++i) {
      if (std::optional<Address> replica = address_of(entry[i])) {
        shard.replicas.push_back(std::move(*replica));
      }
    }
  }
  return shards;
}

Testimony parse_testimony(std::string_view nodes, const Reply& time, std::string_view id,
                          std::chrono::milliseconds within) noexcept {
  while (!nodes.empty()) {
    // id, address, flags, primary, ping sent, pong received, epoch, link, slots...
    std::string_view line = take_word(nodes, '\n');
    if (take_word(line) != id) continue;
    take_word(line);
    const std::string_view flags = take_word(line);
    take_word(line);
    const bool owes_pong = take_word(line) != "0";
    const std::int64_t last_pong = to_integer(take_word(line)).value_or(0);
    take_word(line);
    const bool suspected = has_flag(flags, "fail") || has_flag(flags, "fail?");
    if (!has_flag(flags, "master") || suspected || take_word(line) != "connected" || line.empty()) break;
    const std::optional<std::int64_t> now = milliseconds_of(time);
    return !owes_pong && now && last_pong > *now - within.count() ? Testimony::sound : Testimony::unsure;
  }
  return Testimony::unsound;
}

std::optional<Redirect> parse_redirect(std::string_view error, const Address& asked) {
  const std::string_view kind = take_word(error);
  if (kind != "MOVED" && kind != "ASK") return std::nullopt;
  const std::optional<Slot> slot = to_slot(to_integer(take_word(error)));
  // An IPv6 host comes without brackets.
  const std::size_t colon = error.rfind(':');
  if (!slot || colon == std::string_view::npos) return std::nullopt;
  std::optional<Address> target =
      node_address(error.substr(0, colon), to_integer(error.substr(colon + 1)), asked);
  if (!target) return std::nullopt;
  return Redirect{kind == "ASK" ? Redirect::Kind::ask : Redirect::Kind::moved, *slot, std::move(*target)};
}

}  // namespace redislock::route
