// What Server, Sentinel and Cluster share.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <redislock/testing.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace redislock::testing::detail {

inline constexpr std::chrono::seconds patience{30};

/// Polls until `done`; throws "timed out waiting for <what>" when patience runs out.
void await(std::string_view what, const std::function<bool()>& done);

/// Runs a command, and throws if the reply is an error.
Reply must(const Server& server, const Command& command);

/// The value of a "field:value" line, as in INFO and CLUSTER INFO; empty if there is none.
std::string field_of(const std::string& lines, std::string_view field);

std::vector<Server*> running(std::deque<Server>& servers);
Server& with_port(std::deque<Server>& servers, std::int64_t port);
/// "host:port,host:port,..."
std::string addresses(const std::deque<Server>& servers);

std::string percent_encoded(std::string_view text);
/// "redis[s]<topology>://[:password@]<location>[?<TLS files>]"
std::string make_url(const ServerOptions& options, std::string_view topology, std::string_view location);

}  // namespace redislock::testing::detail
