// What happened in a chaos run, and the checker that judges it. Neither knows of Redis or the library.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace redislock::chaos {

/// Nanoseconds on the monotonic clock, which all processes of a machine share.
using Instant = std::int64_t;
Instant now();

/// One hold of one name. Holds may overlap while their weights add up to no more than the capacity.
struct Hold {
  std::string actor;  ///< The same for a thread and for the one that replaces it after a kill.
  std::string name;
  int weight{1};
  int capacity{1};
  Instant begin{0};        ///< When the guard was returned.
  Instant end{0};          ///< When its release began, or the validity that it had promised ran out.
  std::uint64_t token{0};  ///< 0 unless it was drawn before `end`.
};

struct Counter {
  std::int64_t value{0};
  std::int64_t acknowledged{0};  ///< Increments that the store accepted.
  std::uint64_t highest_token{0};
};

/// A caller was told that a latch is open.
struct Opening {
  std::string name;
  int count{0};        ///< What it was armed with.
  int count_downs{0};  ///< How many had been begun by then, whatever became of them.
};

/// A run of a job that was reported as `ran`.
struct Completion {
  std::string name;
  Instant begin{0};
  Instant remembered_until{0};
};

struct History {
  std::vector<Hold> holds;
  std::map<std::string, Counter> counters;
  std::int64_t fenced_off{0};    ///< Reads and writes that the store refused.
  std::set<std::string> actors;  ///< Each must get a hold, or succeed, after `healed`.
  Instant healed{0};
  std::vector<Opening> openings;
  std::multimap<std::string, Instant> runs;  ///< When jobs began, under a valid hold.
  std::vector<Completion> completions;
  std::map<std::string, Instant> successes;  ///< The latest of each actor that takes no holds.
};

/// The actors that have had no valid hold, and no success, since `healed`.
std::set<std::string> starved(const History& history);

/// Empty if all is well. Each line starts with `overlap`, `token`, `lost increment`, `opened early`, `ran
/// again` or `starved`.
std::vector<std::string> violations(const History& history);

/// The store that the locks protect, which also records the history. Thread-safe. It takes these requests,
/// in which `hold` is an id:
///
///   begin <hold> <actor> <name> <weight> <capacity> <instant>
///   valid <hold> <until> <token or 0>
///   end <hold> <instant>
///   count_down <latch>
///   open <latch> <count>
///   run <job> <instant>
///   ran <job> <instant of its run> <remembered until>
///   success <actor> <instant>
///   read <name> <token>             answered with the value, or `refused`
///   write <name> <token> <value>    answered with `ok` or `refused`
class Store {
 public:
  /// Returns the answer, which is empty for a request that has none.
  std::string serve(const std::string& request);

  History history() const;

 private:
  /// Returns false if the request is not about a latch or a job.
  bool record_recipe(const std::string& verb, const std::string& subject, std::istream& words);

  mutable std::mutex mutex_;
  History history_;
  std::map<std::string, std::size_t> open_;  ///< Indexes into the holds, by id.
  std::map<std::string, int> count_downs_;
};

}  // namespace redislock::chaos
