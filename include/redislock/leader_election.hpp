#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/detail/stop_relay.hpp>
#include <redislock/detail/work.hpp>
#include <redislock/redis_lock.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {

/// How a campaign ended.
enum class Term {
  not_elected,  ///< The wait ran out, or the candidate withdrew. The work did not run.
  served,       ///< The candidate led until its work returned.
  lost,         ///< The hold was lost first, so another leader may have overlapped with the work.
};

/// One candidate for a post that one process holds at a time. Candidates succeed in order of arrival: at
/// once when the leader steps down, and within its lease when it crashes. `Dialect::redisson` has no
/// queue, so there they race.
///
///     redislock::LeaderElection election{client, "scheduler", {.lease = 5s, .label = "node-1"}};
///     election.campaign([&](std::stop_token deposed) {
///       while (!deposed.stop_requested()) schedule_next();
///     });
///
/// It is a cheap handle: copies are the same candidate, and any thread may call any member.
class LeaderElection {
 public:
  /// No I/O. `LockOptions::label` is how `leader` shows this candidate. Throws `Errc::invalid_argument`, also
  /// for `LockOptions::reentrant`.
  LeaderElection(const Client& client, std::string_view name, LockOptions options = {})
      : client_{client},
        name_{name},
        post_{RedisLock{client, name, for_election(client, name, std::move(options))}.owned_by(
            Owner::unique())} {}

  /// Waits to be elected, calls `work(std::stop_token)` on this thread, and steps down when that returns or
  /// throws. The token fires on a loss, on `resign` and on `stop`. `work` may take the `const LockGuard&`
  /// after it. Fails as `Lockable::try_acquire` does, except that `stop` is no failure, and with `Errc::lost`
  /// if the hold ends before `work` can start.
  template <detail::Work<std::stop_token> Work>
  Term campaign(Work&& work, Duration wait = forever, std::stop_token stop = {}) const {
    return serve(work, wait, std::move(stop), nullptr);
  }
  template <detail::Work<std::stop_token> Work>
  Term campaign(Work&& work, Duration wait, std::stop_token stop, std::error_code& error) const {
    return serve(work, wait, std::move(stop), &error);
  }
  template <detail::Work<std::stop_token> Work>
  Term campaign(Work&& work, Duration wait, std::error_code& error) const {
    return campaign(work, wait, {}, error);
  }
  template <detail::Work<std::stop_token> Work>
  Term campaign(Work&& work, std::error_code& error) const {
    return campaign(work, forever, error);
  }

  /// Ends the campaigns that are under way, and returns at once. One that waits withdraws. One that leads
  /// has its token fired, and keeps the post until its work returns, so that two leaders never overlap.
  void resign() const {
    std::stop_source current;
    {
      const std::scoped_lock guard{resignation_->mutex};
      current.swap(resignation_->source);
    }
    current.request_stop();
  }

  /// Whether this candidate holds the post right now. No I/O.
  [[nodiscard]] bool is_leader() const { return post_.hold_count() > 0; }

  /// Who holds the post, with their label, host and process id. It may have changed by the time it is read.
  [[nodiscard]] std::optional<Holder> leader() const {
    LockInfo info = client_.inspect(name_);
    if (info.holders.empty()) return std::nullopt;
    return std::move(info.holders.front());
  }
  [[nodiscard]] std::optional<Holder> leader(std::error_code& error) const {
    return detail::capture(error, [&] { return leader(); });
  }

 private:
  struct Resignation {
    std::mutex mutex;
    std::stop_source source;
  };

  static LockOptions for_election(const Client& client, std::string_view name, LockOptions options) {
    const detail::SessionPtr& session = detail::Access::session(client);
    detail::refuse_reentrant(session, name, options, "a leader election");
    if (detail::dialect_of(session) != Dialect::redisson) options.fair = true;
    return options;
  }

  [[nodiscard]] std::stop_token next_resignation() const {
    const std::scoped_lock guard{resignation_->mutex};
    return resignation_->source.get_token();
  }

  [[nodiscard]] std::optional<LockGuard> stand(Duration wait, std::stop_token withdrawn) const {
    try {
      return post_.try_acquire(wait, std::move(withdrawn));
    } catch (const Error& failure) {
      if (failure.code() != Errc::cancelled) throw;
      return std::nullopt;
    }
  }

  template <class Work>
  Term serve(Work& work, Duration wait, std::stop_token stop, std::error_code* error) const {
    const std::stop_source over;
    const detail::StopRelay on_stop{std::move(stop), over};
    const detail::StopRelay on_resignation{next_resignation(), over};

    auto guard = detail::report_to(error, [&] { return stand(wait, over.get_token()); });
    if (!guard || over.stop_requested()) return Term::not_elected;
    if (!detail::confirm_held(*guard, error)) return Term::not_elected;

    const detail::StopRelay on_loss{guard->lost(), over};
    detail::perform(work, *guard, over.get_token());
    return guard->release() == Release::lost ? Term::lost : Term::served;
  }

  Client client_;
  std::string name_;
  Lockable post_;
  std::shared_ptr<Resignation> resignation_{std::make_shared<Resignation>()};
};

}  // namespace redislock
