// Measures the library beside the usual hand-written lock. docs/performance.md has the method.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <getopt.h>
#include <sys/resource.h>

#include <stdexcept>

#include "report.hpp"
#include "row.hpp"
#include "support/child.hpp"
#include "support/text.hpp"

namespace redislock::bench {
namespace {

constexpr std::string_view usage = R"(usage: redislock_bench [OPTION...] [ROW...]

A ROW is a name (fresh/100), a group (fresh) or a pattern ('*/4x25'). The default is all but the matrix.

  --list           print the names of the rows and of their contenders
  --round-ms N     the length of a round, or how long a scale row watches
  --rounds N       the number of rounds of each contender
  --only NAME      run one contender, such as redislock or recipe, for a profiler
  --crowd N        the holds or waiters of a scale row (100000); a burst row has a tenth
  --publish[=PAGE] write the results into docs/performance.md, and its chart beside it

The exit status is 1 if a row fails, and 0 if it only misses a target.
)";

struct Options {
  enum class Action { run, list, help };

  Action action{Action::run};
  std::vector<std::string> patterns;
  std::optional<std::chrono::milliseconds> length;
  std::optional<int> rounds;
  std::string only;
  int crowd{100'000};
  std::optional<std::string> page;

  [[nodiscard]] bool selects(const std::string& name, Listing listing) const {
    if (patterns.empty()) return listing == Listing::published || action == Action::list;
    return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
      const int flags = FNM_CASEFOLD | FNM_LEADING_DIR;
      return ::fnmatch(pattern.c_str(), name.c_str(), flags) == 0 &&
             (listing == Listing::published || pattern[0] != '*');
    });
  }
};

int positive(const char* option, const char* text) {
  constexpr int most = 10'000'000;
  const std::int64_t value = to_integer(text).value_or(0);
  if (value >= 1 && value <= most) return static_cast<int>(value);
  throw std::invalid_argument{
      fmt::format("--{} needs a number from 1 to {}, not '{}'", option, most, printable(text))};
}

void check_patterns(const Options& options) {
  for (const std::string& pattern : options.patterns) {
    const Options single{.patterns = {pattern}};
    bool known = false;
    for (const Row& row : rows()) known |= single.selects(row.name, row.listing);
    for (const ScaleRow& row : scale_rows()) known |= single.selects(row.name, Listing::published);
    if (!known) throw std::invalid_argument{"no row matches '" + printable(pattern) + "'; see --list"};
  }
}

Options parse(int argc, char** argv) {
  const option known[] = {
      {"list", no_argument, nullptr, 'l'},           {"help", no_argument, nullptr, 'h'},
      {"round-ms", required_argument, nullptr, 'm'}, {"rounds", required_argument, nullptr, 'r'},
      {"only", required_argument, nullptr, 'o'},     {"crowd", required_argument, nullptr, 'c'},
      {"publish", optional_argument, nullptr, 'p'},  {}};
  Options options;
  for (int letter = 0; (letter = ::getopt_long(argc, argv, "h", known, nullptr)) != -1;) {
    if (letter == 'l') options.action = Options::Action::list;
    if (letter == 'h') options.action = Options::Action::help;
    if (letter == 'm') options.length.emplace(positive("round-ms", optarg));
    if (letter == 'r') options.rounds = positive("rounds", optarg);
    if (letter == 'o') options.only = optarg;
    if (letter == 'c') options.crowd = positive("crowd", optarg);
    if (letter == 'p') options.page = optarg != nullptr ? optarg : REDISLOCK_PAGE;
    if (letter == '?') throw std::invalid_argument{"see --help"};
  }
  options.patterns.assign(argv + optind, argv + argc);
  check_patterns(options);
  if (options.page && !options.only.empty()) throw std::invalid_argument{"--publish cannot go with --only"};
  return options;
}

std::vector<std::string> contender_names(const Row& row) {
  std::vector<std::string> names;
  for (const Contender& contender : row.contenders()) names.push_back(contender.name);
  return names;
}

void list(const Options& options) {
  for (const Row& row : rows()) {
    if (options.selects(row.name, row.listing))
      fmt::print("{:40}{}\n", row.name, fmt::join(contender_names(row), " "));
  }
  for (const ScaleRow& row : scale_rows()) {
    if (options.selects(row.name, Listing::published)) fmt::print("{}\n", row.name);
  }
}

/// A page never mixes the figures of two machines.
Page open_page(const Options& options, const std::string& machine) {
  Page page{*options.page};
  if (page.machine() == machine) return page;
  if (!page.machine().empty() && !options.patterns.empty()) {
    throw std::invalid_argument{"publish all rows, as those on the page are from " + page.machine()};
  }
  page.start_over(machine);
  return page;
}

int run(const Options& options) {
  const std::string machine = describe_machine();
  std::optional<Page> page;
  if (options.page) page = open_page(options, machine);
  fmt::print("{}\nCells with two figures give redislock's, then the baseline's. Costs are for one pair.\n",
             machine);

  const auto start = Clock::now();
  int failed = 0;
  int missed = 0;
  const auto attempt = [&](const std::string& name, Listing listing,
                           const std::function<std::vector<Line>()>& measure) {
    if (!options.selects(name, listing)) return;
    try {
      const std::vector<Line> lines = measure();
      for (const Line& line : lines) {
        print(line);
        if (fmt::format("{}", fmt::join(line, " ")).find("MISSED") != std::string::npos) ++missed;
      }
      if (page && listing == Listing::published) page->publish(name, lines);
    } catch (const std::exception& error) {
      fmt::print("{:24}  FAILED: {}\n", name, error.what());
      ++failed;
    }
  };

  for (const Row& row : rows()) {
    attempt(row.name, row.listing, [&] {
      const std::vector<std::string> names = contender_names(row);
      if (!options.only.empty() && std::count(names.begin(), names.end(), options.only) == 0) {
        throw std::invalid_argument{fmt::format("its contenders are {}", fmt::join(names, ", "))};
      }
      const Pace pace{options.length.value_or(row.pace.length), options.rounds.value_or(row.pace.rounds)};
      return lines_of(row, race(row, pace, options.only));
    });
  }
  for (const ScaleRow& row : scale_rows()) {
    attempt(row.name, Listing::published,
            [&] { return run_alone(row, options.crowd, options.length ? *options.length : row.watch); });
  }

  const auto seconds = std::chrono::ceil<std::chrono::seconds>(Clock::now() - start).count();
  fmt::print("\nRows failed: {}. Lines with a missed target: {}. Time: {} s.\n", failed, missed, seconds);
  return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/// The recipe needs a descriptor for each of a thousand threads. Workers inherit the limit.
void allow_many_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace
}  // namespace redislock::bench

int main(int argc, char** argv) {
  using namespace redislock::bench;
  if (const auto exit_code = redislock::testing::run_child_program(argc, argv)) return *exit_code;
  try {
    const Options options = parse(argc, argv);
    allow_many_connections();
    if (options.action == Options::Action::run) return run(options);
    options.action == Options::Action::list ? list(options) : fmt::print("{}", usage);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    fmt::print(stderr, "redislock_bench: {}\n", error.what());
    return 2;
  }
}
