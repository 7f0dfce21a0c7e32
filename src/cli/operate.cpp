// The subcommands that look at locks and servers, and take no lock themselves.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <redislock/client.hpp>
#include <redislock/diagnose.hpp>
#include <redislock/display.hpp>
#include <thread>

#include "commands.hpp"
#include "exit_status.hpp"
#include "output.hpp"
#include "views.hpp"

namespace redislock::cli {
namespace {

/// Someone is waiting for the answer, and a server that evicts is the more worth a look.
Client connect(const Common& common) {
  return Client{common.url, {.outage_timeout = std::chrono::seconds{2}, .eviction = Eviction::allow}};
}

Duration longest_hold(const LockInfo& lock) {
  return lock.holders.empty() ? Duration{} : lock.holders[0].held_for.value_or(Duration{});
}

std::vector<LockInfo> first(std::int64_t rows, std::vector<LockInfo> locks) {
  locks.resize(std::min(locks.size(), static_cast<std::size_t>(rows)));
  return locks;
}

std::vector<LockInfo> by_longest_hold(std::vector<LockInfo> locks) {
  std::erase_if(locks, [](const LockInfo& lock) { return lock.holders.empty() && lock.waiters.empty(); });
  std::stable_sort(locks.begin(), locks.end(), [](const LockInfo& one, const LockInfo& other) {
    return longest_hold(one) > longest_hold(other);
  });
  return locks;
}

std::vector<LockInfo> by_longest_queue(std::vector<LockInfo> locks) {
  std::erase_if(locks, [](const LockInfo& lock) { return lock.waiters.empty(); });
  std::stable_sort(locks.begin(), locks.end(), [](const LockInfo& one, const LockInfo& other) {
    return one.waiters.size() > other.waiters.size();
  });
  return locks;
}

std::string top_frame(const Client& client, const Common& common, const Top& request) {
  const std::vector<LockInfo> in_use = by_longest_hold(client.list(request.pattern));
  const std::vector<LockInfo> queued = by_longest_queue(in_use);
  std::vector<LockInfo> holds = first(request.rows, in_use);
  const std::vector<LockInfo> queues = first(request.rows, queued);

  if (common.format == Format::json) {
    for (const LockInfo& queue : queues) {
      const auto same = [&](const LockInfo& hold) { return hold.name == queue.name; };
      if (std::none_of(holds.begin(), holds.end(), same)) holds.push_back(queue);
    }
    return json_array(holds);
  }
  constexpr std::string_view clear_screen = "\x1b[H\x1b[J";
  return fmt::format("{}Longest holds, of {}\n{}\nLongest queues, of {}\n{}\n",
                     ::isatty(STDOUT_FILENO) ? clear_screen : "", in_use.size(), overview(holds),
                     queued.size(), overview(queues));
}

}  // namespace

int execute(const Common& common, const List& request) {
  const std::vector<LockInfo> locks = connect(common).list(request.pattern);
  print(common.format == Format::json ? json_array(locks) : overview(locks));
  return exit_status::ok;
}

int execute(const Common& common, const Show& request) {
  const LockInfo lock = connect(common).inspect(request.name);
  print(common.format == Format::json ? to_json(lock) + '\n' : details(lock));
  return exit_status::ok;
}

int execute(const Common& common, const Top& request) {
  const Client client = connect(common);
  print(top_frame(client, common, request));
  int status = exit_status::ok;
  for (std::int64_t shown = 1; shown != request.count; ++shown) {
    std::this_thread::sleep_for(request.interval);
    try {
      print(top_frame(client, common, request));
      status = exit_status::ok;
    } catch (const Error& error) {
      complain(error.what());  // and carry on: a failover is just when one wants to watch
      status = exit_status::of_error(error.code());
    }
  }
  return status;
}

int execute(const Common& common, const Unlock& request) {
  const std::vector<Holder> evicted = connect(common).force_unlock(request.name);
  const std::string name = printable(request.name);
  if (common.format == Format::json) {
    print(json_array(evicted));
  } else {
    print(evicted.empty() ? fmt::format("Evicted nobody from {}.\n", name)
                          : fmt::format("Evicted from {}:\n{}", name, holder_table(evicted)));
  }
  return exit_status::ok;
}

int execute(const Common& common, const Doctor& /*request*/) {
  const std::vector<Finding> findings = diagnose(common.url);
  print(common.format == Format::json ? json_array(findings) : report(findings));
  const auto is_problem = [](const Finding& finding) { return finding.severity == Severity::problem; };
  return std::any_of(findings.begin(), findings.end(), is_problem) ? exit_status::problems_found
                                                                   : exit_status::ok;
}

}  // namespace redislock::cli
