#include "support/primitives.hpp"

#include <unistd.h>

#include <algorithm>
#include <redislock/multi_lock.hpp>
#include <redislock/read_write_lock.hpp>
#include <redislock/red_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <redislock/semaphore.hpp>
#include <stdexcept>

namespace redislock::testing {
namespace {

int hold_until_told(const Arguments& arguments) {
  std::vector<Client> clients;
  for (std::size_t i = 2; i < arguments.size(); ++i) clients.emplace_back(arguments[i]);
  const std::chrono::milliseconds lease{std::stoll(arguments.at(1))};
  LockGuard guard{primitive(arguments.at(0), clients, {.lease = lease})};
  tell_parent("held");
  hear_parent();
  tell_parent(std::to_string(static_cast<int>(guard.release())));
  return 0;
}
const ChildProgram primitive_holder{"primitive_holder", hold_until_told};

Arguments joined(Arguments head, const Arguments& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

}  // namespace

Lockable primitive(std::string_view kind, const std::vector<Client>& clients, LockOptions options) {
  const Client& client = clients.at(0);
  if (kind == "reentrant") options.reentrant = true;
  if (kind == "lock" || kind == "reentrant") return RedisLock{client, "name", options};
  if (kind == "read") return ReadWriteLock{client, "name", options}.read();
  if (kind == "write") return ReadWriteLock{client, "name", options}.write();
  if (kind == "permit") return Semaphore{client, "name", 3, options};
  if (kind == "permits") return Semaphore{client, "name", 3, options}.permits(3);
  if (kind == "multi") return MultiLock{client, {"name", "other"}, options};
  if (kind == "redlock") return RedLock{clients, "name", options};
  throw std::invalid_argument{"no such kind of primitive: " + std::string{kind}};
}

Holding::Holding(const std::string& kind, const std::vector<std::string>& urls,
                 std::chrono::milliseconds lease)
    : Child{primitive_holder, joined({kind, std::to_string(lease.count())}, urls)} {}

Release Holding::release() {
  write_line("release");
  return static_cast<Release>(std::stoi(read_line()));
}

Duration time_left_to_child(const Server& server) {
  const LockInfo info = Client{server.url()}.inspect("name");
  const bool child_holds = !info.holders.empty() && info.holders.front().pid != ::getpid();
  return child_holds ? info.time_left.value_or(forever) : Duration{};
}

Crowd::Crowd(const Lockable& lock, std::size_t size) : waiting_{size} {
  for (std::size_t i = 0; i < size; ++i) {
    lock.async_acquire(forever, stop_.get_token(), [this](std::error_code error, LockGuard guard) {
      const std::scoped_lock locked{mutex_};
      if (!error) guards_.push_back(std::move(guard));
      --waiting_;
    });
  }
}

Crowd::~Crowd() {
  stop_.request_stop();
  const auto answered = [this] {
    const std::scoped_lock locked{mutex_};
    return waiting_ == 0;
  };
  while (!eventually(answered)) continue;
}

std::size_t Crowd::holding() const {
  const std::scoped_lock locked{mutex_};
  return static_cast<std::size_t>(
      std::count_if(guards_.begin(), guards_.end(), std::mem_fn(&LockGuard::held)));
}

bool Crowd::reaches(std::size_t holders) const {
  return eventually([&] { return holding() == holders; }, 3 * default_timeout);
}

void Crowd::release() {
  const std::scoped_lock locked{mutex_};
  guards_.clear();
}

}  // namespace redislock::testing
