#include "supervisor.hpp"

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <exception>
#include <stdexcept>
#include <utility>

#include "descendants.hpp"
#include "exit_status.hpp"
#include "output.hpp"

namespace redislock::cli {
namespace {

/// Those that the tool was told to ignore, as by nohup, stay ignored.
sigset_t signals_to_pass_on() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) ::sigaddset(&signals, number);
  }
  return signals;
}

Order::Source source_of(const signalfd_siginfo& signal) {
  const bool typed =
      signal.ssi_code == SI_KERNEL && (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGQUIT);
  return typed ? Order::Source::keyboard : Order::Source::other;
}

}  // namespace

Supervisor::Supervisor(std::vector<std::string> command, Duration grace)
    : grace_{grace}, adopts_orphans_{!has_children()} {
  Job job{std::move(command), grace};
  const sigset_t passed_on = signals_to_pass_on();
  ::sigprocmask(SIG_BLOCK, &passed_on, &job.signal_mask);
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, no exit status could be read
  if (adopts_orphans_) adopt_orphans();
  start_keeper(job);

  closing_ = Descriptor{checked(::eventfd(0, EFD_CLOEXEC), "eventfd")};
  signals_ = Descriptor{checked(::signalfd(-1, &passed_on, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
  relay_ = std::jthread{[this] { relay(); }};
}

Supervisor::~Supervisor() {
  ::eventfd_write(closing_.get(), 1);
  ::shutdown(link_.get(), SHUT_RDWR);
  ::waitpid(keeper_, nullptr, 0);
}

void Supervisor::start_keeper(const Job& job) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  link_ = Descriptor{ends[0]};
  const Descriptor theirs{ends[1]};
  keeper_ = checked(::fork(), "fork");
  if (keeper_ != 0) return;

  link_ = {};
  try {
    send(theirs, keep(job, theirs));
  } catch (const std::exception& error) {
    complain(error.what());
  }
  ::_exit(0);
}

void Supervisor::relay() {
  while (!await_input({}, closing_)) {
    await_input(Clock::time_point::max(), signals_, closing_);
    pass_on_signals();
  }
}

void Supervisor::pass_on_signals() {
  const std::scoped_lock lock{passing_on_};
  for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;) {
    last_signal_ = static_cast<int>(signal.ssi_signo);
    interrupted_.request_stop();
    send(link_, Order{.kind = Order::Kind::signal, .signal = signal.ssi_signo, .source = source_of(signal)});
  }
}

Ending Supervisor::run(const LockGuard& guard) {
  const std::uint64_t fencing_token = guard.fencing_token();
  if (interrupted_.stop_requested()) return {Ending::Cause::exited, exit_status::of_signal(last_signal_)};

  const std::stop_callback on_loss{guard.lost(), [this] { send(link_, Order{Order::Kind::stop}); }};
  Clock::time_point next_order;
  do {
    const Clock::time_point now = Clock::now();
    const Duration remaining = guard.remaining();
    send(link_, Order{Order::Kind::run_until, now + remaining, fencing_token});
    next_order = now + std::max<Duration>(remaining / 8, std::chrono::milliseconds{5});
  } while (!await_input(next_order, link_));

  for (Ending ending; receive(link_, ending);) {
    if (ending.cause != Ending::Cause::undecided) return ending;
    pass_on_signals();
    send(link_, Order{Order::Kind::caught_up});
  }
  if (adopts_orphans_) end_descendants(Clock::now() + grace_);
  throw std::runtime_error{"the process that watched the command was killed, so the command was stopped"};
}

}  // namespace redislock::cli
