#include "views.hpp"

#include <fmt/format.h>

#include <optional>
#include <redislock/display.hpp>

#include "output.hpp"

namespace redislock::cli {
namespace {

std::string cell(std::optional<Duration> span) { return span ? format_duration(*span) : ""; }

/// Another library's holder has only its id.
std::string who(const Party& party) {
  return party.host.empty() ? printable(party.id) : fmt::format("{}:{}", printable(party.host), party.pid);
}

std::string role(const Party& party) {
  return printable(party.role) + (party.permits == 1 ? "" : fmt::format(" x{}", party.permits));
}

std::string kind(const LockInfo& lock) {
  if (lock.count) return fmt::format("latch({})", *lock.count);
  if (!lock.limit) return std::string{to_string(lock.kind)};
  std::int64_t used = 0;
  for (const Holder& holder : lock.holders) used += holder.permits;
  return fmt::format("semaphore({}/{})", used, *lock.limit);
}

Row summary(const LockInfo& lock) {
  const Holder first = lock.holders.empty() ? Holder{} : lock.holders[0];
  const std::string others = lock.holders.size() > 1 ? fmt::format(" +{}", lock.holders.size() - 1) : "";
  return {printable(lock.name),
          kind(lock),
          who(first) + others,
          cell(first.held_for),
          lock.time_left ? cell(lock.time_left) : "no end",
          std::to_string(lock.waiters.size()),
          lock.waiters.empty() ? "" : cell(lock.waiters[0].waiting_for),
          printable(first.label)};
}

std::string waiter_table(const std::vector<Waiter>& waiters) {
  std::vector<Row> rows{{"WAITER", "ROLE", "WAITED", "ID", "LABEL"}};
  for (const Waiter& waiter : waiters) {
    rows.push_back({who(waiter), role(waiter), cell(waiter.waiting_for), waiter.id, printable(waiter.label)});
  }
  return table(rows);
}

}  // namespace

std::string overview(const std::vector<LockInfo>& locks) {
  std::vector<Row> rows{{"NAME", "KIND", "HOLDER", "HELD", "LEFT", "WAITERS", "WAITED", "LABEL"}};
  for (const LockInfo& lock : locks) rows.push_back(summary(lock));
  return table(rows);
}

std::string holder_table(const std::vector<Holder>& holders) {
  std::vector<Row> rows{{"HOLDER", "ROLE", "HELD", "LEFT", "DEPTH", "ID", "LABEL"}};
  for (const Holder& holder : holders) {
    rows.push_back({who(holder), role(holder), cell(holder.held_for),
                    holder.time_left ? cell(holder.time_left) : "no end", std::to_string(holder.depth),
                    holder.host.empty() ? "" : holder.id, printable(holder.label)});
  }
  return table(rows);
}

std::string details(const LockInfo& lock) {
  std::string text = fmt::format("{}: {}", printable(lock.name), kind(lock));
  text += lock.time_left ? fmt::format(", expires in {}\n", cell(lock.time_left)) : "\n";
  if (lock.kind == LockKind::not_a_lock) {
    text += "The key holds other data, so nobody can take a lock of this name.\n";
  } else if (!lock.holders.empty()) {
    text += '\n' + holder_table(lock.holders);
  }
  return lock.waiters.empty() ? text : text + '\n' + waiter_table(lock.waiters);
}

std::string report(const std::vector<Finding>& findings) {
  std::string text;
  std::string_view server;
  for (const Finding& finding : findings) {
    if (finding.server != server) text += fmt::format("{}{}\n", text.empty() ? "" : "\n", finding.server);
    server = finding.server;
    text += fmt::format("  {:8} {:12} {}\n", to_string(finding.severity), finding.check, finding.message);
    if (!finding.advice.empty()) text += fmt::format("{:24}{}\n", "", finding.advice);
  }
  return text;
}

}  // namespace redislock::cli
