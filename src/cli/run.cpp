#include <fmt/format.h>

#include <future>
#include <memory>
#include <redislock/display.hpp>
#include <redislock/read_write_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <redislock/run_once.hpp>
#include <redislock/semaphore.hpp>

#include "commands.hpp"
#include "exit_status.hpp"
#include "output.hpp"
#include "supervisor.hpp"

namespace redislock::cli {
namespace {

Lockable lock_for(const Client& client, const Run& request) {
  if (request.semaphore) {
    return Semaphore{client, request.name, *request.semaphore, request.options}.permits(request.permits);
  }
  if (request.side == Run::Side::none) return RedisLock{client, request.name, request.options};
  const ReadWriteLock both{client, request.name, request.options};
  return request.side == Run::Side::read ? both.read() : both.write();
}

/// Each period has a marker of its own. One marker that lasts for a period would still be there at the
/// next tick of cron, which would then be skipped.
std::string marker_of(const Run& request) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return fmt::format("{}:period:{}", request.name, now / *request.once_per);
}

Ending run_once_per_period(const Client& client, const Run& request, const std::string& marker,
                           const LockGuard& guard, Supervisor& supervisor) {
  const auto work = [&] {
    const Ending ending = supervisor.run(guard);
    // Throwing leaves the period open.
    if (ending.status != exit_status::ok) throw Ending{ending.cause, ending.status};
  };
  // Twice the period, for the hosts whose clocks are behind.
  const Duration remember_for = 2 * std::chrono::duration<double>{*request.once_per};
  try {
    const Once outcome =
        run_once(client, marker, remember_for, work, request.wait, request.options, supervisor.interrupted());
    if (outcome == Once::in_progress) throw Error{Errc::timeout, printable(marker) + " is being run"};
    if (outcome != Once::ran && outcome != Once::duplicate) {
      complain("the command ran, but Redis may not have recorded that");
    }
    return {Ending::Cause::exited, exit_status::ok};
  } catch (const Ending& failed) {
    return failed;
  }
}

/// Hands `cause` the reason for the loss of `name`, which only an event tells.
Observer watch_for_loss(std::string name, std::promise<std::string> cause) {
  return [name = std::move(name),
          cause = std::make_shared<std::promise<std::string>>(std::move(cause))](const Event& event) mutable {
    if (cause && event.kind == EventKind::lost && event.name == name) {
      std::exchange(cause, {})->set_value(event.message);
    }
  };
}

/// The keeper goes by the last deadline that it was told, so it may stop a command whose hold is still valid.
std::string why_lost(Release release, std::future<std::string>& cause) {
  const bool told =
      release == Release::lost && cause.wait_for(std::chrono::seconds{1}) == std::future_status::ready;
  return told ? cause.get() : "it was not renewed in time";
}

int run_locked(const Common& common, const Run& request, Supervisor& supervisor) {
  std::promise<std::string> loss;
  std::future<std::string> cause = loss.get_future();
  ClientOptions options;
  options.observer = watch_for_loss(request.name, std::move(loss));
  const Client client{common.url, std::move(options)};
  // Before the wait, which may last into the next period.
  const std::string marker = request.once_per ? marker_of(request) : std::string{};
  LockGuard guard{lock_for(client, request), request.wait, supervisor.interrupted()};
  const Ending ending = request.once_per ? run_once_per_period(client, request, marker, guard, supervisor)
                                         : supervisor.run(guard);

  const Release release = guard.release();
  const std::string name = printable(request.name);
  if (ending.cause == Ending::Cause::stopped) {
    complain(
        fmt::format("the lock {} was lost ({}), so the command was stopped", name, why_lost(release, cause)));
    return exit_status::lost;
  }
  if (release == Release::lost) {
    complain(fmt::format("the lock {} was lost ({}) while the command ran; it exited with {}", name,
                         why_lost(release, cause), ending.status));
    return exit_status::lost;
  }
  if (release == Release::unconfirmed) {
    complain(fmt::format("the lock {} may stay until its lease ends", name));
  }
  return ending.status;
}

}  // namespace

int execute(const Common& common, const Run& request) {
  Supervisor supervisor{request.command, request.grace};
  try {
    return run_locked(common, request, supervisor);
  } catch (const Error& error) {
    if (error.code() != Errc::cancelled) throw;
    return exit_status::of_signal(supervisor.last_signal());
  }
}

}  // namespace redislock::cli
