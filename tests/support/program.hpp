// Runs another program, and collects what it prints.
//
//   Program jq{{"jq", "length"}};
//   jq.finish_input("[1, 2]");
//   EXPECT_EQ(jq.wait(), 0);
//   EXPECT_EQ(jq.output(), "2\n");
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/eventually.hpp"
#include "testing/process.hpp"

namespace redislock::testing {

class Program {
 public:
  /// `environment` holds NAME=value entries to add or override. The program is killed with this object.
  explicit Program(std::vector<std::string> arguments, std::vector<std::string> environment = {});

  detail::Process& process() { return *process_; }

  void write(std::string_view input) const { input_.write(input); }
  void finish_input(std::string_view input = {});

  /// Standard output and standard error so far.
  std::string output() const { return directory_.read("output"); }
  [[nodiscard]] bool prints(std::string_view text) const;

  /// The exit code, or 128 plus the fatal signal. Throws if the time passes first.
  int wait(std::chrono::nanoseconds timeout = 3 * default_timeout);

 private:
  detail::TempDir directory_;
  detail::Socket input_;
  std::optional<detail::Process> process_;
};

}  // namespace redislock::testing
