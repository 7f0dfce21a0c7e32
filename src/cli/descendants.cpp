#include "descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cctype>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace redislock::cli {
namespace {

constexpr std::chrono::milliseconds between_looks{5};

/// Zero if the process has gone. The file reads `pid (name) state parent ...`, with any bytes in the name.
pid_t parent_of(const std::filesystem::path& process) {
  std::string text;
  std::getline(std::ifstream{process / "stat"}, text, '\0');
  std::istringstream fields{text.substr(text.rfind(')') + 1)};
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

/// Parents come before their children, so that a script is not told of a child's end and goes on.
std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const std::string name = entry.path().filename();
    if (std::isdigit(static_cast<unsigned char>(name[0]))) {
      children.emplace(parent_of(entry), std::stoi(name));
    }
  }

  std::vector<pid_t> family{::getpid()};
  for (std::size_t next = 0; next < family.size(); ++next) {
    while (const auto child = children.extract(family[next])) family.push_back(child.mapped());
  }
  return {family.begin() + 1, family.end()};
}

/// Returns whether the signal reached any.
bool signal_descendants(int number) {
  bool reached = false;
  for (const pid_t process : descendants()) reached |= ::kill(process, number) == 0;
  return reached;
}

bool any_left() {
  while (::waitpid(-1, nullptr, WNOHANG) > 0) {
  }
  return has_children();
}

}  // namespace

void adopt_orphans() { checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl"); }

bool has_children() {
  siginfo_t ignored{};
  return ::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void end_descendants(Clock::time_point deadline) {
  if (!any_left()) return;
  signal_descendants(SIGTERM);
  signal_descendants(SIGCONT);  // a suspended process would not see it
  while (any_left() && Clock::now() < deadline) std::this_thread::sleep_for(between_looks);
  while (any_left() && signal_descendants(SIGKILL)) std::this_thread::sleep_for(between_looks);
}

}  // namespace redislock::cli
