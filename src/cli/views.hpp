#pragma once

// Locks and findings as text, in whole lines.

#include <redislock/diagnose.hpp>
#include <redislock/lock_info.hpp>
#include <string>
#include <vector>

namespace redislock::cli {

/// One row for each lock.
[[nodiscard]] std::string overview(const std::vector<LockInfo>& locks);
[[nodiscard]] std::string details(const LockInfo& lock);
[[nodiscard]] std::string holder_table(const std::vector<Holder>& holders);
[[nodiscard]] std::string report(const std::vector<Finding>& findings);

template <class Item>
[[nodiscard]] std::string json_array(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ",") + to_json(item);
  return '[' + text + "]\n";
}

}  // namespace redislock::cli
