#include <atomic>
#include <redislock/client.hpp>
#include <redislock/owner.hpp>

#include "session.hpp"

namespace redislock {

Client::Client(std::string_view url, ClientOptions options)
    : session_{detail::Session::open(url, std::move(options))} {}

void Client::close() const noexcept { session_->core()->close(); }

Metrics Client::metrics() const {
  Core& core = *session_->core();
  return core.forked() ? Metrics{} : core.monitor().snapshot();
}

Owner Owner::unique() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return Owner{++last};
}

Owner Owner::this_thread() noexcept {
  thread_local const Owner owner = unique();
  return owner;
}

namespace detail {

LockPtr make_lock(const SessionPtr& session, std::string_view name, const Claim& claim, LockOptions options) {
  return session->core()->make_lock(name, claim, std::move(options), lease::Reporting::events);
}

Failure about(const SessionPtr& session, std::string_view name, const Failure& cause) {
  return session->core()->about(name, cause);
}

Dispatcher& dispatcher_of(const SessionPtr& session) { return session->core()->dispatcher(); }

Dialect dialect_of(const SessionPtr& session) { return session->core()->dialer().settings().options.dialect; }

}  // namespace detail
}  // namespace redislock
