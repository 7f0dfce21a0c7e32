#include "net/resolver.hpp"

#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <optional>
#include <string>
#include <system_error>

#include "support/thread.hpp"

namespace redislock::net {
namespace {

using Resolved = Result<std::vector<SocketAddress>>;

Failure unresolved(const std::string& why) { return {Errc::unavailable, "cannot resolve the host: " + why}; }

SocketAddress copy_of(const void* address, socklen_t size) {
  SocketAddress copy{.size = size};
  std::memcpy(&copy.storage, address, size);
  return copy;
}

Resolved unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return unresolved("the socket's path is too long");
  path.copy(address.sun_path, path.size());
  return std::vector{copy_of(&address, sizeof address)};
}

Resolved look_up(const Address& address, int flags) {
  const addrinfo hints{
      .ai_flags = flags | AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (error != 0) return unresolved(::gai_strerror(error));

  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, &::freeaddrinfo};
  std::vector<SocketAddress> found;
  for (const addrinfo* entry = first; entry; entry = entry->ai_next) {
    found.push_back(copy_of(entry->ai_addr, entry->ai_addrlen));
  }
  return found;
}

}  // namespace

struct Resolver::Lookup {
  explicit Lookup(Address wanted) : address{std::move(wanted)} {}

  void run() {
    Resolved found = look_up(address, 0);
    const std::scoped_lock lock{mutex};
    result = std::move(found);
    finished.notify_all();
  }

  bool done() {
    const std::scoped_lock lock{mutex};
    return result.has_value();
  }

  Resolved await(TimePoint deadline, const std::stop_token& stop) {
    std::unique_lock lock{mutex};
    if (finished.wait_until(lock, stop, deadline, [&] { return result.has_value(); })) return *result;
    return wait_ended(stop, "cannot resolve the host: no answer in time");
  }

  const Address address;
  std::mutex mutex;
  std::condition_variable_any finished;
  std::optional<Resolved> result;
};

Resolved Resolver::resolve(const Address& address, TimePoint deadline, const std::stop_token& stop) {
  if (address.port == 0) return unix_address(address.host);
  if (Resolved numeric = look_up(address, AI_NUMERICHOST)) return numeric;
  try {
    return start_or_share(address)->await(deadline, stop);
  } catch (const std::system_error& no_thread) {
    return unresolved(no_thread.what());
  }
}

std::shared_ptr<Resolver::Lookup> Resolver::start_or_share(const Address& address) {
  const std::scoped_lock lock{mutex_};
  std::erase_if(lookups_, [](const auto& lookup) { return lookup->done(); });
  std::size_t under_way = 0;
  for (const auto& lookup : lookups_) {
    if (lookup->address == address && ++under_way == max_lookups) return lookup;
  }
  const auto lookup = std::make_shared<Lookup>(address);
  start_thread("rl-resolver", [lookup](const std::stop_token&) { lookup->run(); }).detach();
  return lookups_.emplace_back(lookup);
}

}  // namespace redislock::net
