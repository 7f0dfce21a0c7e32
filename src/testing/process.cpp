#include "testing/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

namespace redislock::testing::detail {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& overrides) {
  std::vector<std::string> entries = overrides;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const auto same_name = [&](const std::string& other) {
      return other.starts_with(entry.substr(0, entry.find('=') + 1));
    };
    if (std::none_of(overrides.begin(), overrides.end(), same_name)) entries.emplace_back(entry);
  }
  return entries;
}

pid_t spawn(const Launch& launch) {
  const std::vector<std::string> environment = environment_with(launch.environment);
  const std::vector<char*> argv = pointers_to(launch.arguments);
  const std::vector<char*> envp = pointers_to(environment);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (launch.input) ::posix_spawn_file_actions_adddup2(&actions, launch.input.fd(), STDIN_FILENO);
  if (!launch.log_file.empty()) {
    ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, launch.log_file.c_str(),
                                       O_WRONLY | O_CREAT | O_APPEND, 0600);
    ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  }

  // In a process group of its own, a LastWill survives the Ctrl-C that ends this process.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv.front(), &actions, &attributes, argv.data(), envp.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error{error, std::generic_category(), "cannot run " + launch.arguments[0]};
  }
  return pid;
}

std::optional<int> reap(pid_t pid, int flags) {
  int status = 0;
  pid_t reaped = 0;
  do {
    reaped = ::waitpid(pid, &status, flags);
  } while (reaped < 0 && errno == EINTR);
  if (reaped == 0) return std::nullopt;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string make_directory() {
  std::string path = std::filesystem::absolute(std::filesystem::temp_directory_path()) / "redislock-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw std::system_error{errno, std::generic_category(), path};
  return path;
}

}  // namespace

LastWill::LastWill(const std::string& command, const std::string& argument) {
  auto [ours, theirs] = Socket::pair();
  lifeline_ = std::move(ours);
  shell_ = spawn({.arguments = {"/bin/sh", "-c", "read -r _; " + command, "redislock-cleanup", argument},
                  .log_file = "/dev/null",
                  .input = std::move(theirs)});
}

LastWill::~LastWill() {
  if (::getpid() != owner_) return;
  ::kill(shell_, SIGKILL);
  reap(shell_, 0);
}

// The first removal can fail while a server that is being killed still writes there.
TempDir::TempDir()
    : path_{make_directory()}, will_{R"(rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; })", path_} {}

TempDir::~TempDir() {
  std::error_code ignored;
  if (::getpid() == owner_) std::filesystem::remove_all(path_, ignored);
}

void TempDir::write(const std::string& name, const std::string& text) const {
  if (!(std::ofstream{file(name)} << text << std::flush)) {
    throw std::runtime_error{"cannot write " + file(name)};
  }
}

std::string TempDir::read(const std::string& name) const {
  std::ostringstream text;
  text << std::ifstream{file(name)}.rdbuf();
  return text.str();
}

Process::Process(const Launch& launch) : pid_{spawn(launch)} {
  try {
    will_.emplace(R"(kill -KILL "$1")", std::to_string(pid_));
  } catch (...) {
    kill();
    throw;
  }
}

Process::~Process() {
  if (::getpid() == owner_) kill();
}

void Process::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

void Process::pause() const {
  if (status_) return;
  signal(SIGSTOP);
  siginfo_t info{};
  while (::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT) < 0 &&
         errno == EINTR) {
  }
}

void Process::kill() {
  if (status_) return;
  signal(SIGKILL);
  will_.reset();
  status_ = reap(pid_, 0);
}

std::optional<int> Process::wait(Clock::time_point deadline) {
  while (!status_) {
    status_ = reap(pid_, WNOHANG);
    if (status_ || Clock::now() >= deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  // The id may now be given to another process.
  if (status_) will_.reset();
  return status_;
}

}  // namespace redislock::testing::detail
