#include "lease/lock.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "lease/engine.hpp"
#include "lease/hold.hpp"
#include "lease/waiter.hpp"

namespace redislock {
namespace {

constexpr std::size_t longest_name = 4096;
constexpr std::size_t longest_label = 256;
constexpr std::int64_t most_permits = 1'000'000'000;

}  // namespace

void detail::check_name(std::string_view name) {
  if (name.empty()) throw Error{Errc::invalid_argument, "a lock's name must not be empty"};
  if (name.size() > longest_name) {
    throw Error{Errc::invalid_argument, fmt::format("a lock's name may have {} bytes, and this one has {}",
                                                    longest_name, name.size())};
  }
}

namespace lease {

namespace {

const char* fault_in(const detail::Claim& claim, const LockOptions& options, Dialect dialect) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  if (options.lease < 1ms) return "the lease must be at least 1 ms";
  if (options.max_hold && *options.max_hold < 1ms) return "max_hold must be at least 1 ms";
  if (options.label.size() > longest_label) return "the label may have 256 bytes at most";
  if (std::ranges::any_of(options.label, is_control)) return "the label must not contain control characters";
  if (options.fair && dialect == Dialect::redisson) {
    return "a lock that is shared with Redisson cannot be fair";
  }
  if (claim.role != Role::permit) return nullptr;
  if (claim.permits < 1 || claim.permits > most_permits) {
    return "the count of permits must be from 1 to the limit";
  }
  if (claim.limit < 1 || claim.limit > most_permits)
    return "a semaphore's limit must be from 1 to 1,000,000,000";
  return nullptr;
}

Form form_of(Role role, const LockOptions& options, Dialect dialect) {
  if (role == Role::once) return Form::once;
  if (role == Role::latch) return Form::latch;
  if (role != Role::lock && role != Role::redlock) return Form::shares;
  return options.reentrant || dialect == Dialect::redisson ? Form::hash : Form::string;
}

class KeyLock final : public detail::Lock, public Terms, public std::enable_shared_from_this<KeyLock> {
 public:
  void acquire(detail::Attempt attempt, Completion<detail::HoldPtr> done) override {
    if (engine->host().forked()) return done(engine->about(name, Engine::forked()));
    const auto waiter = std::make_shared<Waiter>(shared_from_this(), std::move(done));
    waiter->heed(attempt.stop);
    const Step step{*engine};
    waiter->start(attempt);
  }

  std::size_t depth(Owner owner) const override {
    if (engine->host().forked()) return 0;
    const Step step{*engine};
    std::size_t depth = 0;
    if (const Room* room = engine->find_room(key)) {
      room->for_each_hold([&](const Hold& hold) {
        if (hold.owner() == owner && hold.terms().claim.role == claim.role && hold.valid()) {
          depth += hold.depth();
        }
      });
    }
    return depth;
  }

  detail::Dispatcher& dispatcher() override { return engine->host().dispatcher(); }
};

}  // namespace

detail::LockPtr make_lock(std::shared_ptr<Engine> engine, std::string_view name, const detail::Claim& claim,
                          LockOptions options, Reporting reporting, Reporter reporter) {
  detail::check_name(name);
  const Dialect dialect = claim.role == Role::lock ? engine->options().dialect : Dialect::native;
  if (const char* fault = fault_in(claim, options, dialect)) {
    throw Error{Errc::invalid_argument, engine->about(name, {{}, fault}).message};
  }

  auto lock = std::make_shared<KeyLock>();
  lock->key = engine->keyspace().key_of(name);
  lock->name = std::string_view{lock->key}.substr(lock->key.size() - name.size());
  lock->claim = claim;
  lock->lease = std::chrono::ceil<milliseconds>(std::chrono::nanoseconds{options.lease});
  lock->form = form_of(claim.role, options, dialect);
  lock->options = std::move(options);
  lock->dialect = dialect;
  if (dialect == Dialect::redisson) {
    lock->channel = std::make_unique<std::string>(net::Keyspace::redisson_channel(lock->key));
  }
  if (reporting == Reporting::events && !engine->host().forked()) {
    lock->tally = &engine->monitor().tally_of(name);
  }
  if (reporter) lock->reporter = std::make_unique<Reporter>(std::move(reporter));
  lock->engine = std::move(engine);
  return lock;
}

}  // namespace lease
}  // namespace redislock
