// Runs part of a test in a real process, which the test can kill or freeze.
//
//   const ChildProgram holder{"holder", [](const Arguments& arguments) {
//     Client client{arguments.at(0)};
//     ...
//     tell_parent("held");
//     hear_parent();
//     return 0;
//   }};
//
//   Child child{holder, {server.url()}};
//   ASSERT_EQ(child.read_line(), "held");
//   child.kill();
//
// The child is a new run of this executable, not a fork, so threads and sanitizers work in it. It shares this
// process's standard output and error, and is killed when the Child is destroyed or this process ends.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/eventually.hpp"
#include "testing/process.hpp"

namespace redislock::testing {

using Arguments = std::vector<std::string>;

/// Registers a function, at namespace scope, under a name that is unique in the executable. Its result is the
/// child's exit code. If it throws, the message is printed and the exit code is 1.
class ChildProgram {
 public:
  ChildProgram(std::string name, std::function<int(const Arguments&)> function);

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

/// In a child: sends one line. Thread-safe.
void tell_parent(std::string_view line);
/// In a child: blocks for one line; nothing after `Child::close_input()`.
std::optional<std::string> hear_parent();

/// For `main`: if this process is a child, runs its program and returns the exit code.
std::optional<int> run_child_program(int argc, char** argv);

class Child {
 public:
  /// `environment` holds NAME=value entries to add or override.
  explicit Child(const ChildProgram& program, const Arguments& arguments = {},
                 const std::vector<std::string>& environment = {});

  pid_t pid() const { return process_->pid(); }

  void write_line(std::string_view line);
  void close_input();
  /// Throws if the child ends or the time passes first.
  std::string read_line(std::chrono::nanoseconds timeout = default_timeout);
  /// Returns nothing in those cases.
  std::optional<std::string> try_read_line(std::chrono::nanoseconds timeout);

  /// SIGKILL. Returns once the child is gone.
  void kill();
  /// SIGSTOP. Returns once the child is frozen.
  void pause();
  /// SIGCONT.
  void resume();
  /// The exit code, or 128 plus the fatal signal. Throws if the time passes first.
  int wait(std::chrono::nanoseconds timeout = default_timeout);

 private:
  std::string name_;
  detail::Socket channel_;
  std::string unread_;
  std::optional<detail::Process> process_;
};

}  // namespace redislock::testing
