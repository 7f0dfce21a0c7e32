#include "net/vetting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "net/replication.hpp"
#include "support/text.hpp"

namespace redislock::net {
namespace {

/// Asks what the server is free to keep to itself: a refusal of just this command gives nil.
Result<Reply> inquire(Connection& connection, std::initializer_list<std::string_view> words,
                      Reply::Type expected, const Settings& settings, const std::stop_token& stop) {
  auto reply = connection.call(words, Clock::now() + settings.options.command_timeout, stop);
  if (!reply || reply->is(expected)) return reply;
  const std::string_view command = *words.begin();
  if (!reply->is(Reply::Type::error)) {
    return Failure{Errc::protocol_error, fmt::format("the reply to {} makes no sense", command)};
  }
  if (reply->text.starts_with("NOAUTH")) {
    return Failure{Errc::denied, "the server requires a password (NOAUTH), and none was given"};
  }
  Failure failure = to_failure(*reply, command);
  if (failure.code == Errc::unavailable || reply->text.starts_with("DENIED")) return failure;
  return Reply{};
}

std::optional<TimePoint> start_time(std::string_view info) {
  const auto uptime = to_integer(info_field(info, "uptime_in_seconds"));
  if (!uptime) return std::nullopt;
  // The server subtracts whole seconds, which can overstate its age by almost one.
  return Clock::now() -
         (std::max<std::chrono::nanoseconds>(Duration{std::chrono::seconds{*uptime}}, 1s) - 1s);
}

/// SET alone would grant a lock that could be neither renewed nor released.
Result<Done> check_scripting(Connection& connection, const Settings& settings, const std::stop_token& stop) {
  const auto reply =
      connection.call({"EVAL", "return 1", "0"}, Clock::now() + settings.options.command_timeout, stop);
  if (!reply) return reply.failure();
  if (!reply->is(Reply::Type::error)) return Done{};
  Failure failure = to_failure(*reply, "EVAL");
  if (failure.code == Errc::denied) return failure;
  return Done{};
}

}  // namespace

Result<Done> check_role(std::string_view info) {
  if (info_field(info, "redis_mode") == "sentinel" || info_field(info, "server_mode") == "sentinel") {
    return Failure{Errc::invalid_argument, "the server is a sentinel; use redis+sentinel://host:port/name"};
  }
  if (info_field(info, "loading") == "1") return Failure{Errc::unavailable, "the server is loading its data"};
  if (const std::string_view role = info_field(info, "role"); role == "slave" || role == "replica") {
    return Failure{Errc::unavailable, "the server is a replica"};
  }
  return Done{};
}

Result<MemorySettings> memory_settings(std::string_view info, Connection& connection,
                                       const Settings& settings, const std::stop_token& stop) {
  MemorySettings memory{std::string{info_field(info, "maxmemory")},
                        std::string{info_field(info, "maxmemory_policy")}};
  if (memory.known()) return memory;
  const auto config =
      inquire(connection, {"CONFIG", "GET", "maxmemory*"}, Reply::Type::array, settings, stop);
  if (!config) return config.failure();
  for (std::size_t at = 0; at < config->elements.size(); at += 2) {
    const std::string& name = (*config)[at].text;
    if (name == "maxmemory") memory.limit = (*config)[at + 1].text;
    if (name == "maxmemory-policy") memory.policy = (*config)[at + 1].text;
  }
  return memory;
}

Result<ServerFacts> vet(Connection& connection, const Settings& settings, const std::stop_token& stop) {
  const auto reply = inquire(connection, {"INFO"}, Reply::Type::string, settings, stop);
  if (!reply) return reply.failure();
  const std::string_view info = reply->text;
  if (const auto role = check_role(info); !role) return role.failure();
  if (const auto scripting = check_scripting(connection, settings, stop); !scripting) {
    return scripting.failure();
  }

  ServerFacts facts{.run_id = std::string{info_field(info, "run_id")},
                    .replication_id = std::string{info_field(info, "master_replid")},
                    .started = start_time(info)};
  if (settings.options.eviction == Eviction::allow) return facts;

  const auto memory = memory_settings(info, connection, settings, stop);
  if (!memory) return memory.failure();
  if (!memory->known()) {
    facts.warning =
        "cannot check whether the server evicts keys, as neither INFO nor CONFIG GET tells; make sure that "
        "maxmemory-policy is noeviction";
  } else if (!memory->safe()) {
    return Failure{
        Errc::unsafe_server,
        fmt::format("the server may evict a held lock (maxmemory-policy is {}); set it to noeviction, or "
                    "accept the risk with eviction=allow in the URL or Eviction::allow in ClientOptions",
                    printable(memory->policy.substr(0, 40)))};
  }
  return facts;
}

Result<unsigned> cluster_replicas(Connection& connection, const Address& address, const Settings& settings,
                                  const std::stop_token& stop) {
  const auto nodes = inquire(connection, {"CLUSTER", "NODES"}, Reply::Type::string, settings, stop);
  if (!nodes) return nodes.failure();
  if (nodes->is(Reply::Type::string)) return own_replicas_in_nodes(nodes->text);
  const auto slots = inquire(connection, {"CLUSTER", "SLOTS"}, Reply::Type::array, settings, stop);
  if (!slots) return slots.failure();
  return own_replicas_in_slots(*slots, address);
}

}  // namespace redislock::net
