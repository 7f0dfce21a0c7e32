// Results as text: for the terminal, and for the results section of docs/performance.md with its chart.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "row.hpp"

namespace redislock::bench {

/// The hardware and the versions, as one sentence.
std::string describe_machine();

/// One line for each baseline that ran.
std::vector<Line> lines_of(const Row& row, const std::vector<std::optional<Figures>>& figures);

/// Prints the table's heading too, if the line before was of the other table.
void print(const Line& line);

/// The page is its own results file: rows that are not run again are read back from its tables.
class Page {
 public:
  /// Throws if the file has no results section.
  explicit Page(std::filesystem::path path);

  /// Where its figures were measured; empty if it has none.
  [[nodiscard]] const std::string& machine() const { return machine_; }

  /// Forgets all figures.
  void start_over(std::string machine);

  /// Replaces the lines of one row, and writes the page and the chart beside it.
  void publish(const std::string& row, const std::vector<Line>& lines);

 private:
  std::filesystem::path path_;
  std::string before_;
  std::string after_;
  std::string machine_;
  std::vector<Line> lines_;
};

}  // namespace redislock::bench
