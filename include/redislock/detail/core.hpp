#pragma once

// What the compiled core offers the primitives: one asynchronous interface, free of Redis.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <redislock/detail/blocker.hpp>
#include <redislock/detail/dispatcher.hpp>
#include <redislock/detail/function.hpp>
#include <redislock/detail/result.hpp>
#include <redislock/duration.hpp>
#include <redislock/options.hpp>
#include <redislock/owner.hpp>
#include <redislock/release.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace redislock::detail {

/// A client's threads and connections run for as long as anyone shares its session.
class Session;
using SessionPtr = std::shared_ptr<Session>;

/// Shares one session or several.
using KeepAlive = std::shared_ptr<const void>;

/// What `lost` gives where nothing is held.
[[nodiscard]] inline std::stop_token fired_token() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

/// One tenure of a lock. It goes on until `release` has been called once per acquisition.
class Hold {
 public:
  virtual ~Hold() = default;

  /// Zero once the hold cannot be trusted.
  [[nodiscard]] virtual Duration remaining() const noexcept = 0;
  [[nodiscard]] virtual std::stop_token lost() = 0;
  [[nodiscard]] virtual bool covers(std::string_view name) const = 0;
  /// `cause`, with the name of the lock in front.
  [[nodiscard]] virtual Failure about(const Failure& cause) const = 0;

  virtual void fence(Completion<std::uint64_t> done) = 0;
  virtual void extend(Duration lease, Completion<Done> done) = 0;

  /// A positive `remember_for` leaves the done marker of `Role::once` in place of the hold.
  /// `done` may be empty, and otherwise follows the rules of a `Completion`.
  virtual void release(Duration remember_for, Function<void(Release)> done) noexcept = 0;

  /// Names the only thread that can release the hold, or nobody. Deadlock detection rests on it.
  virtual void pin(Owner thread) noexcept = 0;

  /// Empty if the client is already shutting down.
  [[nodiscard]] virtual KeepAlive keep_alive() = 0;
  [[nodiscard]] virtual Dispatcher& dispatcher() = 0;
};
using HoldPtr = std::shared_ptr<Hold>;

/// One call to acquire.
struct Attempt {
  Duration wait{};
  std::stop_token stop{};
  Owner owner{};
  /// The thread that does nothing until this call ends, if it waits without limit.
  Owner stuck{};
  /// A hold of the same name that the caller keeps meanwhile: the other side of a read/write lock.
  HoldPtr beside{};
  /// That of a blocking call. It lasts until the completion is called.
  Blocker* blocker{nullptr};

  // These are for a group that waits for one of its members.

  /// How much of an outage it has sat out already.
  Duration outage{};
  /// Called with some of the polls, for a look at other members, which may come free without this one. It is
  /// told for how long this one has failed. Only the deadline then ends the wait with an error of Redis.
  std::shared_ptr<Function<void(Duration)>> review{};
};

class Lock {
 public:
  virtual ~Lock() = default;

  /// Busy is `Errc::timeout`. A null hold means that the latch is open, or the job done.
  virtual void acquire(Attempt attempt, Completion<HoldPtr> done) = 0;

  /// How many acquisitions by `owner` are still held.
  [[nodiscard]] virtual std::size_t depth(Owner owner) const = 0;
  [[nodiscard]] virtual Dispatcher& dispatcher() = 0;
};
using LockPtr = std::shared_ptr<Lock>;

/// The rule that admits a waiter. It is all that sets one primitive apart from another.
enum class Role : std::uint8_t { lock, redlock, once, read, write, permit, latch };

struct Claim {
  Role role{Role::lock};
  std::int64_t permits{1};
  std::int64_t limit{0};  ///< Of a semaphore. For a latch, the round to wait for.
};

// These three do no I/O, and throw `Errc::invalid_argument`.
[[nodiscard]] LockPtr make_lock(const SessionPtr& session, std::string_view name, const Claim& claim,
                                LockOptions options);
[[nodiscard]] LockPtr make_multi_lock(const SessionPtr& session, std::vector<std::string> names,
                                      const LockOptions& options);
[[nodiscard]] LockPtr make_red_lock(const std::vector<SessionPtr>& sessions, std::string_view name,
                                    const LockOptions& options);

/// Throws `Errc::invalid_argument` if `name` cannot name a lock.
void check_name(std::string_view name);

/// `cause`, with the lock and the server in front.
[[nodiscard]] Failure about(const SessionPtr& session, std::string_view name, const Failure& cause);

[[nodiscard]] Dispatcher& dispatcher_of(const SessionPtr& session);
[[nodiscard]] Dialect dialect_of(const SessionPtr& session);

struct PoolState {
  std::int64_t limit{0};
  std::int64_t used{0};
};

/// Reads the semaphore that was declared with `limit`, after setting `new_limit` if that is positive.
void update_pool(const SessionPtr& session, std::string_view name, std::int64_t limit, std::int64_t new_limit,
                 Completion<PoolState> done);

enum class LatchAction : std::uint8_t { read, arm, count_down };

struct LatchRequest {
  LatchAction action{LatchAction::read};
  std::int64_t count{0};
  Duration time_to_live{};
  Duration patience{forever};  ///< How long to ride out an outage.
  std::stop_token stop{};
};

struct LatchState {
  std::int64_t round{0};
  std::int64_t count{0};
  bool changed{false};
};

void update_latch(const SessionPtr& session, std::string_view name, const LatchRequest& request,
                  Completion<LatchState> done);

/// Waits for the round that is current when the call reaches Redis. Still shut is `Errc::timeout`.
void await_latch(const SessionPtr& session, std::string_view name, Attempt attempt, Completion<Done> done);

/// Lets primitives and recipes reach what the public classes wrap.
struct Access {
  template <class T, class... Arguments>
  [[nodiscard]] static T make(Arguments&&... arguments) {
    return T{std::forward<Arguments>(arguments)...};
  }
  [[nodiscard]] static const SessionPtr& session(const auto& client) { return client.session_; }
  [[nodiscard]] static const LockPtr& lock(const auto& lockable) { return lockable.lock_; }
  [[nodiscard]] static Owner owner(const auto& lockable) { return lockable.owner_; }
  [[nodiscard]] static const std::string& name(const auto& latch) { return latch.name_; }
  [[nodiscard]] static HoldPtr hold(const auto& guard) { return guard.outcome_ ? nullptr : guard.hold_; }
  [[nodiscard]] static Failure nothing_held(const auto& guard) { return guard.nothing_held(); }
  [[nodiscard]] static Failure about(const auto& guard, const Failure& cause) { return guard.about(cause); }
  [[nodiscard]] static Release finish(auto& guard, Duration remember_for) {
    return guard.release(remember_for);
  }
  static void start_finish(auto& guard, Duration remember_for, Function<void(Release)> done) {
    guard.start_release(remember_for, std::move(done));
  }
  [[nodiscard]] static Dispatcher& dispatcher(const auto& guard) { return guard.dispatcher(); }
};

}  // namespace redislock::detail
