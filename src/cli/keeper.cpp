#include "keeper.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <redislock/display.hpp>

#include "descendants.hpp"
#include "exit_status.hpp"
#include "output.hpp"

namespace redislock::cli {
namespace {

[[noreturn]] void become_command(Job job, std::uint64_t fencing_token, pid_t keeper) {
  // The last resort, for when the tool and the keeper are killed together.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != keeper) ::_exit(exit_status::system_failure);

  ::setenv("REDISLOCK_FENCING_TOKEN", std::to_string(fencing_token).c_str(), 1);
  ::sigprocmask(SIG_SETMASK, &job.signal_mask, nullptr);
  std::vector<char*> arguments;
  for (std::string& word : job.command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execvp(arguments[0], arguments.data());

  const int error = errno;
  complain(fmt::format("cannot run {}: {}", printable(job.command[0]), std::strerror(error)));
  ::_exit(error == ENOENT ? exit_status::not_found : exit_status::cannot_run);
}

/// Blocks all signals, and returns a descriptor that can be read when a child has ended.
Descriptor watch_children() {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  return Descriptor{checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
}

bool tells_to_end(const Order& order) {
  return order.kind == Order::Kind::signal && (order.signal == SIGHUP || order.signal == SIGINT ||
                                               order.signal == SIGQUIT || order.signal == SIGTERM);
}

class Keeper {
 public:
  Keeper(const Job& job, const Descriptor& link) : job_{job}, link_{link} {}

  Ending run() {
    for (;;) {
      await_input(deadline_, link_, child_ended_);
      if (const auto ending = reap()) return *ending;
      while (await_input({}, link_)) {
        if (const auto ending = obey()) return *ending;
      }
      if (Clock::now() >= deadline_) return stop(after_grace());
    }
  }

 private:
  [[nodiscard]] Clock::time_point after_grace() const { return Clock::now() + job_.grace; }

  std::optional<Ending> obey() {
    Order order;
    // Without the tool nothing renews the lock, so the command must be gone before the lease is.
    if (!receive(link_, order)) return stop(std::min(after_grace(), deadline_));

    if (order.kind == Order::Kind::stop) return stop(after_grace());
    if (order.kind == Order::Kind::signal) return pass_on(order);
    deadline_ = order.deadline;
    if (command_ == 0 && Clock::now() < deadline_) start(order.fencing_token);
    return std::nullopt;
  }

  void start(std::uint64_t fencing_token) {
    const pid_t keeper = ::getpid();
    command_ = checked(::fork(), "fork");
    if (command_ == 0) become_command(job_, fencing_token, keeper);
    // The command stays in the tool's process group, and so in the terminal's foreground. The keeper leaves,
    // to survive what is done to that group.
    ::setsid();
  }

  std::optional<Ending> pass_on(const Order& order) {
    const int signal = static_cast<int>(order.signal);
    if (command_ == 0) return Ending{Ending::Cause::exited, exit_status::of_signal(signal)};
    told_to_end_ |= tells_to_end(order);
    // Many programs take a second Ctrl-C as "at any cost".
    const bool has_it = order.source == Order::Source::keyboard && ::getpgid(command_) == tools_group_;
    if (!has_it) ::kill(command_, signal);
    return std::nullopt;
  }

  /// A command can exit on a signal to its process group before the tool has told of that signal.
  bool was_told_to_end() {
    if (told_to_end_) return true;
    send(link_, Ending{Ending::Cause::undecided});
    for (Order order; await_input(deadline_, link_) && receive(link_, order);) {
      if (tells_to_end(order)) return true;
      if (order.kind == Order::Kind::caught_up) break;
    }
    return false;
  }

  std::optional<Ending> reap() {
    signalfd_siginfo notice{};
    if (::read(child_ended_.get(), &notice, sizeof notice) < 0) return std::nullopt;
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child != command_) continue;
      // What a finished command leaves running is its own business. What an interrupted one leaves is work
      // that would go on without the lock.
      if (has_children() && (WIFSIGNALED(status) || was_told_to_end())) end_descendants(after_grace());
      return Ending{Ending::Cause::exited,
                    WIFSIGNALED(status) ? exit_status::of_signal(WTERMSIG(status)) : WEXITSTATUS(status)};
    }
    return std::nullopt;
  }

  static Ending stop(Clock::time_point deadline) {
    end_descendants(deadline);
    return {Ending::Cause::stopped, exit_status::lost};
  }

  const Job& job_;
  const Descriptor& link_;
  const Descriptor child_ended_{watch_children()};
  const pid_t tools_group_{::getpgrp()};
  Clock::time_point deadline_{Clock::time_point::max()};
  pid_t command_{0};
  bool told_to_end_{false};
};

}  // namespace

Ending keep(const Job& job, const Descriptor& link) {
  ::prctl(PR_SET_NAME, "lock-keeper");  // so that killing the tool by name spares it
  adopt_orphans();
  return Keeper{job, link}.run();
}

}  // namespace redislock::cli
