#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/detail/faces.hpp>
#include <redislock/display.hpp>
#include <span>

#include "inspect_reading.hpp"
#include "inspect_scan.hpp"
#include "scripts.hpp"
#include "session.hpp"

namespace redislock {
namespace {

/// Requests that leave together become one script call, which must stay short.
constexpr std::size_t batch_size = 50;

struct Call {
  std::string_view name;
  net::Command command;
};

void run_batch(Core& core, std::span<const Call> calls, std::vector<net::Reply>& replies) {
  std::vector<std::optional<Result<net::Reply>>> results(calls.size());
  std::atomic<std::size_t> pending{calls.size()};
  detail::block_on<Done>([&](auto wake) {
    for (std::size_t index = 0; index < calls.size(); ++index) {
      core.run(calls[index].name, calls[index].command, forever, {},
               [&, index, wake](Result<net::Reply> result) {
                 results[index].emplace(std::move(result));
                 if (--pending == 0) wake(Done{});
               });
    }
  });
  for (auto& result : results) replies.push_back(std::move(*result).or_throw());
}

/// Pipelines the calls, and throws the first failure.
std::vector<net::Reply> run_all(Core& core, std::span<const Call> calls) {
  std::vector<net::Reply> replies;
  while (replies.size() < calls.size()) {
    run_batch(core, calls.subspan(replies.size(), std::min(batch_size, calls.size() - replies.size())),
              replies);
  }
  return replies;
}

Call next_page(const Reading& reading) {
  return {reading.name(),
          {.script = &scripts::inspect,
           .arguments = {reading.lock_cursor(), reading.queue_cursor()},
           .helper = net::Helper::queue}};
}

std::vector<Reading> read_all(Core& core, const std::vector<std::string>& names) {
  std::vector<Reading> readings(names.begin(), names.end());
  std::vector<Call> calls;
  for (const Reading& reading : readings) calls.push_back(next_page(reading));
  const std::vector<net::Reply> first_pages = run_all(core, calls);
  for (std::size_t index = 0; index < readings.size(); ++index) {
    Reading& reading = readings[index];
    reading.add(first_pages[index]);
    while (!reading.complete()) reading.add(run_all(core, std::array{next_page(reading)})[0]);
  }
  return readings;
}

Reading read_one(Core& core, std::string_view name) {
  detail::check_name(name);
  return std::move(read_all(core, {std::string{name}})[0]);
}

bool can_name_a_lock(const std::string& name) {
  std::error_code error;
  detail::capture(error, [&] { detail::check_name(name); });
  return !error;
}

/// A key that is no lock matters if someone waits for it.
bool worth_listing(const LockInfo& info) {
  return (info.kind != LockKind::free && info.kind != LockKind::not_a_lock) || !info.waiters.empty();
}

void refuse_unless_lock(const LockInfo& info) {
  const std::string_view content = info.kind == LockKind::not_a_lock ? "other data"
                                   : info.kind == LockKind::latch    ? "a latch"
                                   : info.kind == LockKind::done     ? "the marker of a finished job"
                                                                     : "";
  if (content.empty()) return;
  throw Error{Errc::wrong_type, fmt::format("{} is not a lock, and was left alone: its key holds {}",
                                            printable(info.name), content)};
}

}  // namespace

LockInfo Client::inspect(std::string_view name) const { return read_one(*session_->core(), name).info(); }

std::vector<LockInfo> Client::list(std::string_view pattern) const {
  Core& core = *session_->core();
  if (core.forked()) throw Error{Errc::forked, "cannot list locks with the client of the parent process"};

  std::map<std::string, LockInfo> found;
  scan_names(core, pattern, [&](std::vector<std::string> names) {
    std::erase_if(names, std::not_fn(can_name_a_lock));
    for (const Reading& reading : read_all(core, names)) {
      if (LockInfo info = reading.info(); worth_listing(info)) found[reading.name()] = std::move(info);
    }
  });
  std::vector<LockInfo> locks;
  for (auto& [name, info] : found) locks.push_back(std::move(info));
  return locks;
}

std::vector<Holder> Client::force_unlock(std::string_view name) const {
  Core& core = *session_->core();
  const Reading reading = read_one(core, name);
  const LockInfo info = reading.info();
  refuse_unless_lock(info);

  // Java may be waiting for any hash, whatever this client's dialect.
  const std::string channel =
      info.kind == LockKind::reentrant ? net::Keyspace::redisson_channel(core.keyspace().key_of(name)) : "";
  const std::vector<Reading::Sighting> sightings = reading.sightings();
  std::vector<Call> calls;
  for (const Reading::Sighting& sighting : sightings) {
    calls.push_back({name,
                     {.script = &scripts::evict,
                      .arguments = {sighting.token, sighting.deadline.count(), channel},
                      .helper = net::Helper::queue}});
  }

  const std::vector<net::Reply> replies = run_all(core, calls);
  std::vector<Holder> evicted;
  for (std::size_t index = 0; index < sightings.size(); ++index) {
    if (replies[index].integer == 1) evicted.push_back(sightings[index].holder);
  }
  return evicted;
}

}  // namespace redislock
