#include <fmt/format.h>

#include <redislock/display.hpp>
#include <redislock/metrics.hpp>

#include "observe/counters.hpp"

namespace redislock {
namespace {

/// `printable` keeps labels apart and leaves valid UTF-8 on one line. The format escapes two more bytes.
std::string group_label(std::string_view group) {
  std::string text = "group=\"";
  for (const char byte : printable(group)) {
    if (byte == '\\' || byte == '"') text += '\\';
    text += byte;
  }
  return text + '"';
}

std::string heading(std::string_view family, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family, help, type);
}

std::string counter_family(std::string_view name) { return fmt::format("redislock_{}_total", name); }

std::string plain_counter(std::string_view name, std::string_view help, std::uint64_t value) {
  const std::string family = counter_family(name);
  return heading(family, "counter", help) + fmt::format("{} {}\n", family, value);
}

std::string grouped_counter(const Metrics& metrics, const observe::Counter<GroupMetrics>& counter) {
  const std::string family = counter_family(counter.name);
  std::string text = heading(family, "counter", counter.help);
  for (const auto& [group, counts] : metrics.groups) {
    text += fmt::format("{}{{{}}} {}\n", family, group_label(group), counts.*counter.field);
  }
  return text;
}

std::string upper_bound(std::size_t bucket) {
  if (bucket == Histogram::bounds.size()) return "+Inf";
  return fmt::format("{}", std::chrono::duration<double>{Histogram::bounds[bucket]}.count());
}

std::string grouped_histogram(const Metrics& metrics, Histogram GroupMetrics::*field, std::string_view family,
                              std::string_view help) {
  std::string text = heading(family, "histogram", help);
  for (const auto& [group, counts] : metrics.groups) {
    const Histogram& histogram = counts.*field;
    const std::string label = group_label(group);
    std::uint64_t so_far = 0;
    for (std::size_t bucket = 0; bucket < histogram.buckets.size(); ++bucket) {
      so_far += histogram.buckets[bucket];
      text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", family, label, upper_bound(bucket), so_far);
    }
    text += fmt::format("{}_sum{{{}}} {}\n", family, label, histogram.sum.count());
    text += fmt::format("{}_count{{{}}} {}\n", family, label, so_far);
  }
  return text;
}

}  // namespace

std::string to_prometheus(const Metrics& metrics) {
  std::string text;
  for (const auto& counter : observe::group_counters) text += grouped_counter(metrics, counter);
  text += grouped_histogram(metrics, &GroupMetrics::wait, "redislock_wait_seconds",
                            "How long the calls waited that got the lock or timed out.");
  text += grouped_histogram(metrics, &GroupMetrics::hold, "redislock_hold_seconds",
                            "How long the holds lasted that were released or lost.");
  for (const auto& counter : observe::client_counters) {
    text += plain_counter(counter.name, counter.help, metrics.*counter.field);
  }
  return text + plain_counter("dropped_events", "Events that the observer missed.", metrics.dropped_events);
}

}  // namespace redislock
