#pragma once

#include <string_view>

#include "route/topology.hpp"
#include "support/dial.hpp"

namespace redislock::testing {

/// Whether the deployment at `url` would now write off a replica of its first primary that has been missing
/// for this long. It does not wait for that time to pass.
inline bool writes_off_a_replica(std::string_view url, Clock::duration missing_for = 5s) {
  const net::Dialer dialer = dialer_for(url, {.connect_timeout = 30s, .command_timeout = 30s});
  const auto topology = route::make_topology(dialer);
  const route::Map map = topology->discover({}).or_throw();
  net::Census census{std::nullopt};
  const TimePoint since = Clock::now() - missing_for;
  census.acknowledged(0, 1, since);
  census.acknowledged(1, 0, since);
  topology->review(map.shards.at(0).primary, census, {});
  return census.required() == 0;
}

}  // namespace redislock::testing
