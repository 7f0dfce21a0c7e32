#include "report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hiredis/hiredis.h>
#include <sched.h>
#include <sys/utsname.h>

#include <fstream>
#include <redislock/testing.hpp>
#include <sstream>

#include "support/text.hpp"

namespace redislock::bench {
namespace {

struct Column {
  const char* title;
  int width;  ///< In the terminal.
};
using Table = std::vector<Column>;

const Table races{{"Row", 24},           {"Against", 18},      {"Pairs/s", 17},      {"Ratio", 6},
                  {"Target", 12},        {"p50 wait, ms", 15}, {"p99 wait, ms", 15}, {"Client CPU, us", 14},
                  {"Redis CPU, us", 13}, {"Round trips", 13},  {"Other targets", 0}};
const Table scales{{"Row", 24}, {"Figure", 40}, {"Measured", 10}, {"Target", 0}};
constexpr std::size_t against_column = 1;
constexpr std::size_t ratio_column = 3;
constexpr std::size_t target_column = 4;

constexpr std::string_view section_begin = "<!-- results begin -->\n";
constexpr std::string_view section_end = "<!-- results end -->";
constexpr std::string_view machine_lead = "Measured on ";

const Table& table_of(const Line& line) { return line.size() == races.size() ? races : scales; }

Line titles(const Table& table) {
  Line line;
  for (const Column& column : table) line.emplace_back(column.title);
  return line;
}

/// Three significant digits, or all before the point.
std::string number(double value) {
  std::string text = fmt::format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 0.1 ? 2 : 3);
  for (auto place = std::ssize(text) - 3; value >= 1000 && place > 0; place -= 3) text.insert(place, ",");
  return text;
}

std::string judge(const Limit& limit, const Figures& subject, const Figures& baseline) {
  const bool relative = limit.unit == Limit::Unit::of_baseline;
  const double value = subject.*limit.figure / (relative ? baseline.*limit.figure : 1);
  const char* unit = relative ? "x" : limit.unit == Limit::Unit::microseconds ? " us" : "";
  return verdict(fmt::format("{} {}{} <= {:.4g}{}", limit.label, number(value), unit,
                             std::round(limit.bound * 1000) / 1000, unit),
                 value <= limit.bound);
}

/// Cells give the subject, then the baseline. With no baseline there is no ratio.
Line line_of(const Row& row, const std::string& against, const std::vector<Figures>& sides) {
  const auto cell = [&](double Figures::*figure, double unit = 1) {
    std::vector<std::string> values;
    for (const Figures& side : sides) values.push_back(number(side.*figure / unit));
    return fmt::format("{}", fmt::join(values, " / "));
  };
  const bool judged = sides.size() == 2 && against == row.baselines.front().name;
  const double ratio = sides.front().pairs_per_second / sides.back().pairs_per_second;
  std::vector<std::string> others;
  for (const Limit& limit : row.limits) {
    if (judged) others.push_back(judge(limit, sides.front(), sides.back()));
  }
  return {row.name,
          against,
          cell(&Figures::pairs_per_second),
          sides.size() == 2 ? fmt::format("{:.2f}x", ratio) : "",
          judged && row.speed > 0 ? verdict(fmt::format("{}x", row.speed), ratio >= row.speed) : "",
          cell(&Figures::wait_p50, 1000),
          cell(&Figures::wait_p99, 1000),
          cell(&Figures::client_cpu),
          cell(&Figures::redis_cpu),
          cell(&Figures::round_trips),
          fmt::format("{}", fmt::join(others, "; "))};
}

std::string markdown(const Line& line) { return fmt::format("| {} |\n", fmt::join(line, " | ")); }

Line cells_of(std::string_view text) {
  Line line;
  for (take_word(text, '|'); !text.empty();) {
    const std::string_view cell = take_word(text, '|');
    const std::size_t first = cell.find_first_not_of(' ');
    line.emplace_back(first == cell.npos ? "" : cell.substr(first, cell.find_last_not_of(' ') + 1 - first));
  }
  return line;
}

/// A bar for each line with a speed target, from the baseline's 1x, on a logarithmic axis.
std::string chart(const std::vector<Line>& lines) {
  constexpr int left = 260;
  constexpr int top = 56;
  constexpr int step = 22;
  constexpr int doubling = 80;
  constexpr double least = 0.5;
  constexpr double most = 32;
  const auto x = [&](double ratio) {
    return left + doubling * std::log2(std::clamp(ratio, least, most) / least);
  };

  std::string bars;
  int y = top;
  for (const Line& line : lines) {
    if (&table_of(line) != &races || line[target_column].empty()) continue;
    const double end = x(std::stod(line[ratio_column]));
    const double target = x(std::stod(line[target_column]));
    const std::string against = line[against_column] == "recipe" ? "" : " against " + line[against_column];
    bars += fmt::format("<text x='{}' y='{}' text-anchor='end'>{}{}</text>\n", left - 8, y + 13, line[0],
                        against);
    bars += fmt::format("<rect x='{:.1f}' y='{}' width='{:.1f}' height='14' fill='{}'/>\n",
                        std::min(end, x(1)), y + 2, std::abs(end - x(1)),
                        line[target_column].ends_with("met") ? "#2b7bba" : "#e08214");
    bars += fmt::format("<path d='M{:.1f} {}v18' stroke='#000' stroke-width='2'/>\n", target, y);
    bars += fmt::format("<text x='{:.1f}' y='{}'>{}</text>\n", std::max({end, target, x(1)}) + 6, y + 13,
                        line[ratio_column]);
    y += step;
  }

  std::string grid;
  for (double ratio = least; ratio <= most; ratio *= 2) {
    grid += fmt::format(
        "<path d='M{0} {1}V{2}' stroke='#ddd'/><text x='{0}' y='{3}' text-anchor='middle'>{4}x</text>\n",
        x(ratio), top - 4, y, top - 10, ratio);
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='13'>\n"
      "<rect width='100%' height='100%' fill='#fff'/>\n"
      "<text x='10' y='20' font-weight='bold'>Pairs per second against the recipe. A black tick is the "
      "target, "
      "and an orange bar misses it.</text>\n{}{}</svg>\n",
      x(most) + 70, y + 10, grid, bars);
}

void write(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream{path} << text << std::flush)) throw std::runtime_error{"cannot write " + path.string()};
}

std::string processor() {
  std::ifstream info{"/proc/cpuinfo"};
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "an unnamed processor";
}

}  // namespace

std::string describe_machine() {
  utsname system{};
  ::uname(&system);
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  const testing::Server server;
  const std::string valkey = server.info("valkey_version");
  const std::string peer = red_mutex_version();
  std::string_view kernel = system.release;
  return fmt::format("{} cores of {}, shared by clients and servers; {} {}; {}; hiredis {}.{}.{}; {}{}.",
                     CPU_COUNT(&cores), processor(), system.sysname, take_word(kernel, '-'),
                     valkey.empty() ? "Redis " + server.info("redis_version") : "Valkey " + valkey,
                     HIREDIS_MAJOR, HIREDIS_MINOR, HIREDIS_PATCH,
                     peer.empty() ? "" : "redis-plus-plus " + peer + "; ", REDISLOCK_BUILD);
}

std::vector<Line> lines_of(const Row& row, const std::vector<std::optional<Figures>>& figures) {
  const std::vector<Contender> contenders = row.contenders();
  const bool alone = std::count(figures.begin(), figures.end(), std::nullopt) + 1 == std::ssize(figures);
  std::vector<Line> lines;
  for (std::size_t index = 0; index < figures.size(); ++index) {
    if (!figures[index]) continue;
    if (alone) lines.push_back(line_of(row, contenders[index].name + " alone", {*figures[index]}));
    if (!alone && index > 0)
      lines.push_back(line_of(row, contenders[index].name, {*figures[0], *figures[index]}));
  }
  return lines;
}

void print(const Line& line) {
  static const Table* current = nullptr;
  const Table& table = table_of(line);
  if (std::exchange(current, &table) != &table) {
    fmt::print("\n");
    print(titles(table));
  }
  std::string text;
  for (std::size_t index = 0; index < line.size(); ++index)
    text += fmt::format("{:{}}  ", line[index], table[index].width);
  fmt::print("{}\n", text.substr(0, text.find_last_not_of(' ') + 1));
  std::fflush(stdout);
}

Page::Page(std::filesystem::path path) : path_{std::move(path)} {
  std::ostringstream content;
  content << std::ifstream{path_}.rdbuf();
  std::string text = content.str();
  std::erase(text, '\r');
  const std::size_t begin = text.find(section_begin);
  const std::size_t end = text.find(section_end, begin);
  if (end == text.npos) throw std::runtime_error{path_.string() + " is missing, or has no results section"};
  before_ = text.substr(0, begin + section_begin.size());
  after_ = text.substr(end);

  for (auto section = std::string_view{text}.substr(begin, end - begin); !section.empty();) {
    const std::string_view line = take_word(section, '\n');
    if (line.starts_with(machine_lead)) machine_ = line.substr(machine_lead.size());
    Line cells = cells_of(line);
    if (cells.size() == table_of(cells).size()) lines_.push_back(std::move(cells));
  }
}

void Page::start_over(std::string machine) {
  machine_ = std::move(machine);
  lines_.clear();
}

void Page::publish(const std::string& row, const std::vector<Line>& lines) {
  std::erase_if(lines_, [&](const Line& line) { return line.front() == row; });
  lines_.insert(lines_.end(), lines.begin(), lines.end());

  // Going by the known rows puts the lines in order, and drops headings and rows that no longer exist.
  std::vector<Line> ordered;
  const auto tabulate = [&](const Table& table, const auto& known_rows) {
    std::string text = markdown(titles(table)) + markdown(Line(table.size(), "---"));
    for (const auto& known : known_rows) {
      for (const Line& line : lines_) {
        if (line.front() == known.name) text += markdown(ordered.emplace_back(line));
      }
    }
    return text;
  };
  const std::string race_table = tabulate(races, rows());
  const std::string scale_table = tabulate(scales, scale_rows());

  const auto image = std::filesystem::path{path_}.replace_extension("svg");
  write(image, chart(ordered));
  write(path_,
        fmt::format("{}\n{}{}\n\n![Pairs per second against the recipe]({})\n\n{}\n{}\n{}", before_,
                    machine_lead, machine_, image.filename().string(), race_table, scale_table, after_));
}

}  // namespace redislock::bench
