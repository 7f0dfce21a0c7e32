#include "output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace redislock::cli {
namespace {

/// A longer cell pushes the rest of its own row aside, and not that of every row.
constexpr std::size_t widest_column = 60;

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error{errno, std::generic_category(), "cannot write the output"};
  }
}

void complain(std::string_view message) {
  std::fputs(fmt::format("redislock: {}\n", message).c_str(), stderr);
}

std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()), 1);
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (row[column].size() <= widest_column) widths[column] = std::max(widths[column], row[column].size());
    }
  }

  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = row[column].empty() ? "-" : row[column];
      text += column + 1 < row.size() ? fmt::format("{:{}}  ", cell, widths[column]) : cell + '\n';
    }
  }
  return text;
}

}  // namespace redislock::cli
