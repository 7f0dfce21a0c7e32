#include "chaos/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <sstream>

namespace redislock::chaos {
namespace {

std::string describe(const Hold& hold) {
  return fmt::format("{} from {} to {} with token {}", hold.actor, hold.begin, hold.end, hold.token);
}

/// Takes the valid holds of one name.
void check_holds(std::vector<const Hold*> holds, std::vector<std::string>& found) {
  std::sort(holds.begin(), holds.end(), [](const Hold* a, const Hold* b) { return a->begin < b->begin; });
  std::vector<const Hold*> current;
  const Hold* highest = nullptr;  // Of those that have ended.
  for (const Hold* hold : holds) {
    int weight = hold->weight;
    for (const Hold* earlier : current) {
      if (earlier->end > hold->begin) {
        weight += earlier->weight;
      } else if (highest == nullptr || earlier->token > highest->token) {
        highest = earlier;
      }
    }
    std::erase_if(current, [&](const Hold* earlier) { return earlier->end <= hold->begin; });

    if (weight > hold->capacity) {
      found.push_back(fmt::format("overlap on {}: {}, during {}", hold->name, describe(*hold),
                                  describe(current.empty() ? *hold : *current.front())));
    }
    if (hold->token != 0 && highest != nullptr && hold->token <= highest->token) {
      found.push_back(fmt::format("token did not rise on {}: {}, after {}", hold->name, describe(*hold),
                                  describe(*highest)));
    }
    current.push_back(hold);
  }
}

void check_recipes(const History& history, std::vector<std::string>& found) {
  for (const auto& [name, count, count_downs] : history.openings) {
    if (count_downs < count)
      found.push_back(fmt::format("opened early: {} after {} of {} count-downs", name, count_downs, count));
  }
  for (const auto& [name, begin, remembered_until] : history.completions) {
    for (auto [run, last] = history.runs.equal_range(name); run != last; ++run) {
      if (run->second > begin && run->second < remembered_until)
        found.push_back(fmt::format("ran again: {} at {}, after {}", name, run->second, begin));
    }
  }
}

}  // namespace

Instant now() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

std::set<std::string> starved(const History& history) {
  std::set<std::string> actors = history.actors;
  for (const Hold& hold : history.holds) {
    if (hold.begin >= history.healed && hold.token != 0) actors.erase(hold.actor);
  }
  for (const auto& [actor, instant] : history.successes) {
    if (instant >= history.healed) actors.erase(actor);
  }
  return actors;
}

std::vector<std::string> violations(const History& history) {
  std::vector<std::string> found;
  std::map<std::string, std::vector<const Hold*>> by_name;
  for (const Hold& hold : history.holds) {
    if (hold.end > hold.begin) by_name[hold.name].push_back(&hold);
  }
  for (auto& [name, holds] : by_name) check_holds(std::move(holds), found);
  check_recipes(history, found);

  for (const auto& [name, counter] : history.counters) {
    if (counter.value == counter.acknowledged) continue;
    found.push_back(fmt::format("lost increment on {}: {} after {} increments", name, counter.value,
                                counter.acknowledged));
  }
  for (const std::string& actor : starved(history)) found.push_back("starved after healing: " + actor);
  return found;
}

std::string Store::serve(const std::string& request) {
  std::istringstream words{request};
  std::string verb;
  std::string subject;
  words >> verb >> subject;

  const std::scoped_lock lock{mutex_};
  if (record_recipe(verb, subject, words)) return {};
  if (verb == "begin") {
    open_[subject] = history_.holds.size();
    Hold& hold = history_.holds.emplace_back();
    words >> hold.actor >> hold.name >> hold.weight >> hold.capacity >> hold.begin;
    return {};
  }
  if (verb == "valid" || verb == "end") {
    Hold& hold = history_.holds[open_.at(subject)];
    Instant instant = 0;
    std::uint64_t token = 0;
    words >> instant >> token;
    hold.end = verb == "valid" ? std::max(hold.end, instant) : std::min(hold.end, instant);
    hold.token = std::max(hold.token, token);
    if (verb == "end") open_.erase(subject);
    return {};
  }

  // A read raises the bar too. Otherwise a stale holder could write between a new holder's read and write.
  Counter& counter = history_.counters[subject];
  std::uint64_t token = 0;
  words >> token;
  if (token < counter.highest_token) {
    ++history_.fenced_off;
    return "refused";
  }
  counter.highest_token = token;
  if (verb == "read") return std::to_string(counter.value);
  words >> counter.value;
  ++counter.acknowledged;
  return "ok";
}

bool Store::record_recipe(const std::string& verb, const std::string& subject, std::istream& words) {
  if (verb == "count_down") {
    ++count_downs_[subject];
  } else if (verb == "open") {
    history_.openings.push_back({.name = subject, .count_downs = count_downs_[subject]});
    words >> history_.openings.back().count;
  } else if (verb == "run") {
    words >> history_.runs.emplace(subject, 0)->second;
  } else if (verb == "ran") {
    history_.completions.push_back({.name = subject});
    words >> history_.completions.back().begin >> history_.completions.back().remembered_until;
  } else if (verb == "success") {
    words >> history_.successes[subject];
  } else {
    return false;
  }
  return true;
}

History Store::history() const {
  const std::scoped_lock lock{mutex_};
  return history_;
}

}  // namespace redislock::chaos
