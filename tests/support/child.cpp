#include "support/child.hpp"

#include <sys/socket.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <stdexcept>

namespace redislock::testing {
namespace {

using detail::Clock;
using detail::Socket;

constexpr std::string_view child_flag = "--child-program";

auto& programs() {
  static std::map<std::string, std::function<int(const Arguments&)>> registered;
  return registered;
}

/// A child's standard input is a socket, and carries both directions.
const Socket& parent_channel() {
  static const Socket channel{STDIN_FILENO};
  return channel;
}

std::optional<std::string> next_line(const Socket& channel, std::string& unread, Clock::time_point deadline) {
  while (unread.find('\n') == std::string::npos) {
    if (channel.read(unread, deadline) != Socket::Read::data) return std::nullopt;
  }
  std::string line = unread.substr(0, unread.find('\n'));
  unread.erase(0, line.size() + 1);
  return line;
}

}  // namespace

ChildProgram::ChildProgram(std::string name, std::function<int(const Arguments&)> function)
    : name_{std::move(name)} {
  if (!programs().emplace(name_, std::move(function)).second) {
    throw std::logic_error{"two child programs are named " + name_};
  }
}

void tell_parent(std::string_view line) {
  static std::mutex mutex;
  const std::scoped_lock lock{mutex};
  parent_channel().write(std::string{line} + '\n');
}

std::optional<std::string> hear_parent() {
  static std::string unread;
  return next_line(parent_channel(), unread, Clock::time_point::max());
}

std::optional<int> run_child_program(int argc, char** argv) {
  if (argc < 3 || argv[1] != child_flag) return std::nullopt;
  try {
    return programs().at(argv[2])(Arguments(argv + 3, argv + argc));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "child %s: %s\n", argv[2], error.what());
    return EXIT_FAILURE;
  }
}

Child::Child(const ChildProgram& program, const Arguments& arguments,
             const std::vector<std::string>& environment)
    : name_{program.name()} {
  auto [ours, theirs] = Socket::pair();
  channel_ = std::move(ours);
  Arguments command{std::filesystem::read_symlink("/proc/self/exe"), std::string{child_flag}, name_};
  command.insert(command.end(), arguments.begin(), arguments.end());
  process_.emplace(detail::Launch{
      .arguments = std::move(command), .environment = environment, .input = std::move(theirs)});
}

void Child::write_line(std::string_view line) {
  if (!channel_.write(std::string{line} + '\n')) throw std::runtime_error{"child " + name_ + " has ended"};
}

void Child::close_input() { ::shutdown(channel_.fd(), SHUT_WR); }

std::string Child::read_line(std::chrono::nanoseconds timeout) {
  if (auto line = try_read_line(timeout)) return std::move(*line);
  const auto status = process_->wait(Clock::now() + std::chrono::milliseconds{100});
  throw std::runtime_error{
      "child " + name_ +
      (status ? " ended with status " + std::to_string(*status) : " sent no line in time")};
}

std::optional<std::string> Child::try_read_line(std::chrono::nanoseconds timeout) {
  return next_line(channel_, unread_, Clock::now() + timeout);
}

void Child::kill() { process_->kill(); }
void Child::pause() { process_->pause(); }
void Child::resume() { process_->signal(SIGCONT); }

int Child::wait(std::chrono::nanoseconds timeout) {
  if (const auto status = process_->wait(Clock::now() + timeout)) return *status;
  throw std::runtime_error{"child " + name_ + " did not end in time"};
}

}  // namespace redislock::testing
