#pragma once

#include <string>
#include <vector>

#include "support/program.hpp"
#include "support/suite.hpp"

namespace redislock::testing {

using Words = std::vector<std::string>;

/// The path of the built command.
extern const char* const tool_path;

struct Outcome {
  int status;
  std::string output;
};

/// Runs the command with the server in REDISLOCK_URL.
class Tool : public OneServer {
 protected:
  /// `launcher` goes in front of the command's path.
  Program start(const Words& arguments, Words launcher = {}) const {
    launcher.emplace_back(tool_path);
    launcher.insert(launcher.end(), arguments.begin(), arguments.end());
    return Program{std::move(launcher), {"REDISLOCK_URL=" + url}};
  }

  Outcome finish(const Words& arguments) const {
    Program program = start(arguments);
    const int status = program.wait();
    return {status, program.output()};
  }

  /// Whether it ends with `status`, and has printed `text` among the rest.
  ::testing::AssertionResult ends(const Words& arguments, int status, const std::string& text = "") const {
    const Outcome outcome = finish(arguments);
    if (outcome.status == status && outcome.output.find(text) != text.npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "it exited with " << outcome.status << ": " << outcome.output;
  }

  /// A launcher that makes the command a foreground job on a terminal, where the program's input is typed.
  static Words on_terminal() {
    return {"/usr/bin/python3", "-c",
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"};
  }

  std::string url{server.url()};
};

}  // namespace redislock::testing
