#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <redislock/diagnose.hpp>
#include <redislock/display.hpp>
#include <utility>

#include "net/dialer.hpp"
#include "net/keyspace.hpp"
#include "net/replication.hpp"
#include "net/vetting.hpp"
#include "route/topology.hpp"
#include "support/text.hpp"

namespace redislock {
namespace {

using Type = net::Reply::Type;
using Words = std::vector<std::string_view>;

struct Verdict {
  Severity severity;
  std::string message;
  std::string advice{};
};

std::int64_t number(std::string_view info, std::string_view field) {
  return to_integer(net::info_field(info, field)).value_or(0);
}

Verdict judge_version(std::string_view info) {
  std::string_view version = net::info_field(info, "redis_version");
  const std::string_view valkey = net::info_field(info, "valkey_version");
  const std::string product = valkey.empty() ? "Redis " + printable(version) : "Valkey " + printable(valkey);
  const auto major = to_integer(take_word(version, '.')).value_or(0);
  const auto minor = to_integer(take_word(version, '.')).value_or(0);
  if (std::pair{major, minor} >= std::pair<std::int64_t, std::int64_t>{6, 2}) return {Severity::ok, product};
  return {Severity::problem, product + " lacks commands that locks need", "Upgrade to Redis 6.2 or later."};
}

Verdict unchecked() { return {Severity::warning, "not checked, as INFO is refused", "Allow +info."}; }

Verdict judge_eviction(const net::MemorySettings& memory, const ClientOptions& options) {
  if (!memory.known()) return unchecked();
  const std::string policy = printable(memory.policy);
  const std::string advice = "Set maxmemory-policy to noeviction.";
  if (memory.never_evicts()) return {Severity::ok, "keys are never evicted"};
  if (memory.safe()) {
    return {Severity::warning, policy + " will evict locks once maxmemory is set", advice};
  }
  return {options.eviction == Eviction::allow ? Severity::warning : Severity::problem,
          policy + " evicts locks when memory is full", advice};
}

Verdict judge_persistence(std::string_view info, std::string_view appendfsync) {
  if (number(info, "aof_enabled") == 0) {
    return {Severity::warning, "a restart forgets locks whose holders are still at work",
            "Set appendonly to yes and appendfsync to always, or have your stores check fencing tokens."};
  }
  if (appendfsync == "always") return {Severity::ok, "every grant is on disk before it counts"};
  return {Severity::warning,
          appendfsync.empty()
              ? "appendonly is on, but appendfsync cannot be read"
              : "a power cut forgets the latest grants: appendfsync is " + printable(appendfsync),
          "Set appendfsync to always, or have your stores check fencing tokens."};
}

Verdict judge_replicas(std::string_view info, const ClientOptions& options) {
  if (const auto role = net::check_role(info); !role) {
    return {Severity::problem, role.failure().message,
            "Name a primary that is ready, or its sentinels, in the URL."};
  }
  const std::optional<net::Standing> standing = net::parse_replication_info(info);
  if (!standing) return {Severity::warning, "not checked, as INFO tells of no role"};
  const std::int64_t replicas = number(info, "connected_slaves");
  const std::int64_t needed = options.replica_acks ? *options.replica_acks : replicas;
  // A replica reports once a second.
  const std::int64_t in_step =
      std::ranges::count_if(standing->followers, [](const net::Follower& one) { return one.lag <= 2; });
  if (in_step < needed) {
    return {Severity::problem,
            fmt::format("replicas in step: {} of the {} that a grant needs", in_step, needed),
            "Repair or detach the others, or lower replica_acks."};
  }
  if (needed < replicas) {
    return {Severity::warning,
            fmt::format("grants wait for {} of {} replicas, so a failover can lose one", needed, replicas),
            "Leave replica_acks unset, or have your stores check fencing tokens."};
  }
  if (replicas == 0) return {Severity::ok, "none, so no failover can lose a lock"};
  return {Severity::ok, fmt::format("{} in step, and each grant waits for all", replicas)};
}

/// The checks of one primary. Its members throw `Error` when the connection fails.
class Examination {
 public:
  Examination(const net::Dialer& dialer, const route::Shard& shard, std::vector<Finding>& findings)
      : settings_{dialer.settings()},
        server_{to_string(shard.primary)},
        tag_{shard.slots.empty() ? "" : route::tag_of(shard.slots[0].first)},
        key_{keyspace_.key_of(tag_ + "a name that redislock doctor made up")},
        findings_{findings},
        connection_{dialer.dial(shard.primary, net::Peer::data_server, {}).or_throw()} {}

  void run() {
    const net::Reply info = ask({"INFO"});
    const bool told = info.is(Type::string);
    const auto memory = net::memory_settings(told ? info.text : "", *connection_, settings_, {}).or_throw();
    report("version", told ? judge_version(info.text) : unchecked());
    report("eviction", judge_eviction(memory, options_));
    report("persistence",
           told ? judge_persistence(info.text, ask({"CONFIG", "GET", "appendfsync"})[1].text) : unchecked());
    report("replicas", told ? judge_replicas(info.text, options_) : unchecked());
    report("writes", check_writes());
    report("round-trip", check_round_trip());
    report("acl", check_acl(info.text));  // last, as it subscribes
  }

 private:
  net::Reply ask(const Words& words) {
    connection_->append(words);
    return connection_->await_reply(Clock::now() + options_.command_timeout, {}).or_throw();
  }

  void report(std::string check, Verdict verdict) {
    findings_.push_back(
        {server_, std::move(check), verdict.severity, std::move(verdict.message), std::move(verdict.advice)});
  }

  /// XX makes it a write that changes nothing. Redis refuses it for the same reasons as any other.
  Verdict check_writes() {
    const net::Reply reply = ask({"SET", key_, "", "XX"});
    if (!reply.is(Type::error) || reply.complains("MOVED") || reply.complains("ASK")) {
      return {Severity::ok, "accepted"};
    }
    return {
        Severity::problem, net::to_failure(reply, "SET").message,
        reply.complains("OOM") ? "Raise maxmemory, or free some memory." : "Make the server take writes."};
  }

  Verdict check_round_trip() {
    std::array<Duration, 9> times;
    for (Duration& time : times) {
      const TimePoint start = Clock::now();
      ask({"PING"});  // a refusal makes the same trip
      time = Clock::now() - start;
    }
    std::sort(times.begin(), times.end());
    const Duration median = times[times.size() / 2];
    const std::string message = fmt::format("{}, the median of {}", format_duration(median), times.size());
    if (median < 10ms) return {Severity::ok, message};
    return {
        Severity::warning, message,
        "Each acquire and release takes this long. Move Redis closer, or look for load with SLOWLOG GET."};
  }

  /// The commands that the user may not run, as ACL rules. An error of any other kind has passed the ACL.
  std::string refused(const std::vector<Words>& probes) {
    std::string rules;
    for (const Words& words : probes) {
      const net::Reply reply = ask(words);
      if (reply.is(Type::error) && net::to_failure(reply, words[0]).code == Errc::denied) {
        rules += fmt::format(" +{}", words[0]);
      }
    }
    return rules;
  }

  /// Every command of the scripts, in a form that changes nothing.
  std::string refused_essentials() {
    std::string queue;
    keyspace_.append_helper_key(queue, net::Helper::queue, key_, tag_);
    const std::string no_script(40, '0');
    return refused({{"eval", "return 0", "0"},
                    {"evalsha", no_script, "0"},
                    {"time"},
                    {"type", key_},
                    {"exists", queue},
                    {"get", key_},
                    {"mget", key_},
                    {"set", key_, "", "XX"},
                    {"del", key_},
                    {"pttl", key_},
                    {"pexpire", key_, "1"},
                    {"hlen", key_},
                    {"hgetall", key_},
                    {"hset", key_, "field", "value", "a field without a value"},
                    {"zadd", key_, "XX", "1", ""},
                    {"zrem", key_, ""},
                    {"zscore", key_, ""},
                    {"zmscore", key_, ""},
                    {"zrange", key_, "0", "0"},
                    {"zrangebyscore", key_, "0", "0"},
                    {"zremrangebyscore", key_, "0", "0"}});
  }

  Verdict check_acl(std::string_view info) {
    const std::string prefix = printable(options_.prefix);
    std::string rules = refused_essentials();
    if (number(info, "connected_slaves") > 0 && options_.replica_acks != 0) {
      rules += refused({{"wait", "0", "1"}});
    }
    if (!tag_.empty()) rules += refused({{"asking"}});
    if (!rules.empty()) {
      return {Severity::problem, "the user lacks commands or keys that locks need",
              fmt::format("Allow ~{}*{}", prefix, rules)};
    }

    const std::string inspection =
        refused({{"scan", "0", "COUNT", "1"}, {"zscan", key_, "0"}, {"strlen", key_}});
    const bool sharded = !tag_.empty() && !net::info_field(info, "redis_version").starts_with("6.");
    const std::string_view publish = sharded ? "spublish" : "publish";
    const bool lacks_redisson = options_.dialect == Dialect::redisson &&
                                !refused({{publish, net::Keyspace::redisson_channel(key_), ""}}).empty();
    const std::string channel = keyspace_.channel_stem(tag_) + ":doctor";
    std::string wake_ups = refused({{publish, channel, ""}, {sharded ? "ssubscribe" : "subscribe", channel}});
    const std::string leaving = refused({{sharded ? "sunsubscribe" : "unsubscribe", channel}});
    if (!wake_ups.empty()) wake_ups.insert(0, fmt::format(" &{}*", prefix));
    if (lacks_redisson) wake_ups.insert(0, " &redisson_lock__channel:*");
    if (!wake_ups.empty()) {
      return {Severity::warning, "waiters have to poll, as the user lacks channels",
              "Allow" + wake_ups + leaving + inspection};
    }
    if (!leaving.empty()) {
      return {Severity::warning, "subscriptions pile up, as the user cannot end them",
              "Allow" + leaving + inspection};
    }
    if (!inspection.empty()) return {Severity::warning, "the user cannot list locks", "Allow" + inspection};
    return {Severity::ok, "the user has every command, key and channel"};
  }

  const net::Settings& settings_;
  const ClientOptions& options_{settings_.options};
  const net::Keyspace keyspace_{options_.prefix};
  const std::string server_;
  const std::string tag_;
  const std::string key_;
  std::vector<Finding>& findings_;
  const net::ConnectionPtr connection_;
};

}  // namespace

std::vector<Finding> diagnose(std::string_view url, ClientOptions options) {
  const net::Dialer dialer{net::parse_url(url, std::move(options)).or_throw()};
  const route::Map map = route::make_topology(dialer)->discover({}).or_throw();
  std::vector<Finding> findings;
  std::size_t refusals = 0;
  for (const route::Shard& shard : map.shards) {
    try {
      Examination{dialer, shard, findings}.run();
    } catch (const Error& error) {
      if (error.code() == Errc::denied && ++refusals == map.shards.size()) throw;
      findings.push_back(
          {to_string(shard.primary), "connection", Severity::problem, error.what(),
           "Check that the server runs, that this host can reach it, and that it knows the user."});
    }
  }
  return findings;
}

}  // namespace redislock
