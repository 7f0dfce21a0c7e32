#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <redislock/options.hpp>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace redislock::cli {

enum class Format { text, json };

struct Run {
  std::string name;
  std::vector<std::string> command;
  Duration wait{std::chrono::seconds{10}};
  Duration grace{std::chrono::seconds{2}};
  LockOptions options;
  enum class Side { none, read, write } side{Side::none};
  std::optional<std::int64_t> semaphore;
  std::int64_t permits{1};
  std::optional<Duration> once_per;
};

struct List {
  std::string pattern{"*"};
};

struct Show {
  std::string name;
};

struct Top {
  std::string pattern{"*"};
  Duration interval{std::chrono::seconds{1}};
  std::optional<std::int64_t> count;
  std::int64_t rows{8};
};

struct Unlock {
  std::string name;
};

struct Doctor {};

/// What every subcommand is told.
struct Common {
  std::string url;
  Format format{Format::text};
};

struct Invocation {
  Common common;
  std::variant<Run, List, Show, Top, Unlock, Doctor> request;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Empty if it was asked for help or the version, and has printed that. Throws `UsageError`.
[[nodiscard]] std::optional<Invocation> parse_arguments(std::vector<std::string> words);

}  // namespace redislock::cli
