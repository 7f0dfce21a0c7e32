// Feeds arbitrary replies to all that reads a deployment's description, and checks what the router relies on.

#include <bitset>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "net/census.hpp"
#include "route/replies.hpp"
#include "support/text.hpp"

namespace redislock::route {
namespace {

using net::Reply;

void require(bool condition) {
  if (!condition) std::abort();
}

/// A line for each value: `[` and `]` around an array, `:` before an integer, `-` before an error, `_` for
/// nil. Any other line is a string, in which `|` is a line break. Unlike RESP, every input is well formed.
Reply build(std::string_view& input, int depth) {
  Reply array{.type = Reply::Type::array};
  while (!input.empty()) {
    const std::string_view line = take_word(input, '\n');
    if (line == "]") break;
    Reply& value = array.elements.emplace_back();
    if (line == "[" && depth < 8) {
      value = build(input, depth + 1);
    } else if (line.starts_with(':')) {
      value = {.type = Reply::Type::integer, .integer = to_integer(line.substr(1)).value_or(0)};
    } else if (line.starts_with('-')) {
      value = {.type = Reply::Type::error, .text = std::string{line.substr(1)}};
    } else if (line != "_") {
      value.type = Reply::Type::string;
      for (const char c : line) value.text += c == '|' ? '\n' : c;
    }
  }
  return array;
}

void check(const net::Address& address) { require(!address.host.empty() && address.port != 0); }

void check_cluster(const Reply& reply) {
  const net::Address asked{"seed", 1};
  std::bitset<slot_count> owned;
  for (const ClusterShard& one : parse_slots(reply, asked)) {
    check(one.shard.primary);
    for (const net::Address& replica : one.replicas) check(replica);
    for (const SlotRange range : one.shard.slots) {
      require(range.first <= range.last && range.last < slot_count);
      for (std::size_t slot = range.first; slot <= range.last; ++slot) require(owned[slot].flip());
    }
  }
  if (const auto redirect = parse_redirect(reply.text, asked)) {
    check(redirect->target);
    require(redirect->slot < slot_count);
  }
  const std::string& nodes = reply[2].text;
  require(parse_testimony(nodes, reply, "id", 4s) == Testimony::unsound ||
          nodes.find("master") != std::string::npos);
}

void check_sentinel(const Reply& reply) {
  if (const auto primary = parse_primary_address(reply)) check(*primary);
  for (const Instance& instance : parse_instances(reply)) {
    check(instance.address);
    require(instance.silent >= 0s && instance.unlinked >= 0s);
  }
}

void check_all(std::string_view input) {
  net::Census census{std::nullopt};
  TimePoint now{};
  for (const Reply& reply : build(input, 0).elements) {
    check_cluster(reply);
    check_sentinel(reply);

    now += 1min;
    const unsigned before = census.required();
    static_cast<void>(census.answer(census.question(now), reply, now));
    require(census.required() >= before);  // Nothing that a primary says may lower the count.
    for (const net::Address& address : census.missing()) require(address.port != 0);
  }
}

}  // namespace
}  // namespace redislock::route

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  redislock::route::check_all({reinterpret_cast<const char*>(data), size});
  return 0;
}
