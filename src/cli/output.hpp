#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace redislock::cli {

/// Writes to standard output at once. Throws if that fails, so that a full disk is not a success.
void print(std::string_view text);

/// Writes one line to standard error.
void complain(std::string_view message);

using Row = std::vector<std::string>;

/// Lines up the cells, which must be printable already. An empty cell is shown as a dash.
[[nodiscard]] std::string table(const std::vector<Row>& rows);

}  // namespace redislock::cli
