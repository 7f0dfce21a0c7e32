// Child processes and directories that do not outlive this process, however it ends. A forked copy of this
// process leaves them alone.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "testing/socket.hpp"

namespace redislock::testing::detail {

/// Runs a shell command, with `argument` as $1, if this process ends before the object is destroyed.
///
/// A shell waits for the end of a socket that only this process holds. PR_SET_PDEATHSIG would not do: it
/// fires when the spawning thread ends, and it cannot remove files.
class LastWill {
 public:
  LastWill(const std::string& command, const std::string& argument);
  ~LastWill();

  LastWill(const LastWill&) = delete;
  LastWill& operator=(const LastWill&) = delete;

 private:
  pid_t owner_ = ::getpid();
  pid_t shell_ = 0;
  Socket lifeline_;
};

class TempDir {
 public:
  TempDir();
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }
  void write(const std::string& name, const std::string& text) const;
  std::string read(const std::string& name) const;

 private:
  pid_t owner_ = ::getpid();
  std::string path_;
  LastWill will_;
};

struct Launch {
  /// The program, looked up on the PATH, and its arguments.
  std::vector<std::string> arguments;
  /// NAME=value entries that override this process's environment.
  std::vector<std::string> environment;
  /// Receives standard output and error; they are inherited if this is empty.
  std::string log_file;
  /// Becomes standard input if it is open.
  Socket input;
};

/// A child process, killed on destruction. An exit status is the exit code, or 128 plus the fatal signal.
class Process {
 public:
  explicit Process(const Launch& launch);
  ~Process();

  pid_t pid() const { return pid_; }

  /// Does nothing once the process has been seen to end.
  void signal(int number) const;
  /// Returns once the process is stopped.
  void pause() const;
  void kill();
  /// The exit status, or nothing if the process still runs at the deadline.
  std::optional<int> wait(Clock::time_point deadline);

 private:
  pid_t owner_ = ::getpid();
  pid_t pid_;
  std::optional<int> status_;
  std::optional<LastWill> will_;
};

}  // namespace redislock::testing::detail
