#pragma once

#include <concepts>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/detail/work.hpp>
#include <redislock/redis_lock.hpp>
#include <stop_token>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock {
namespace detail {

template <class Find>
using Cached = std::optional<typename std::invoke_result_t<Find&>::value_type>;

/// Empty only if `error` is set.
template <class Find, class Load>
Cached<Find> load_once(const Client& client, std::string_view name, Find& find, Load& load, Duration wait,
                       LockOptions options, std::stop_token stop, std::error_code* error) {
  if (error != nullptr) error->clear();
  if (Cached<Find> value = find()) return value;

  std::optional<LockGuard> guard;
  try {
    guard.emplace(RedisLock{client, name, std::move(options)}, wait, std::move(stop));
  } catch (const Error& failure) {
    // The wait may have gone on those ahead in line, who only found the value.
    if (failure.code() == Errc::timeout) {
      if (Cached<Find> value = find()) return value;
    }
    if (error == nullptr) throw;
    *error = failure.code();
    return std::nullopt;
  }

  if (Cached<Find> value = find()) return value;
  if (!confirm_held(*guard, error)) return std::nullopt;
  return Cached<Find>{std::in_place, perform(load, *guard)};
}

}  // namespace detail

/// Returns a cached value, and lets only one of any number of concurrent misses load it.
///
///     const Price price = redislock::load_once(
///         client, "fill:price:7", [&] { return cache.find(7); },
///         [&] { return cache.store(7, database.price(7)); });
///
/// `find` returns a `std::optional`. After a miss it is called again under the lock `name`, which must not
/// be the key of the value. `load` runs if that misses too, and must store the value where `find` looks
/// before it returns it. It takes the `const LockGuard&`, or nothing. If it throws, or its process dies, the
/// next caller in line loads. A hit does not touch the lock. Fails as the constructor of `LockGuard` does,
/// except that a wait that runs out ends with one more `find`, without the lock.
template <std::invocable Find, detail::Work Load>
[[nodiscard]] auto load_once(const Client& client, std::string_view name, Find&& find, Load&& load,
                             Duration wait = forever, LockOptions options = {}, std::stop_token stop = {}) {
  return *detail::load_once(client, name, find, load, wait, std::move(options), std::move(stop), nullptr);
}

/// Returns a `std::optional`, which is empty if `error` is set. What `find` and `load` throw passes through.
template <std::invocable Find, detail::Work Load>
[[nodiscard]] auto load_once(const Client& client, std::string_view name, Find&& find, Load&& load,
                             Duration wait, LockOptions options, std::stop_token stop,
                             std::error_code& error) {
  return detail::load_once(client, name, find, load, wait, std::move(options), std::move(stop), &error);
}
template <std::invocable Find, detail::Work Load>
[[nodiscard]] auto load_once(const Client& client, std::string_view name, Find&& find, Load&& load,
                             Duration wait, LockOptions options, std::error_code& error) {
  return load_once(client, name, find, load, wait, std::move(options), {}, error);
}
template <std::invocable Find, detail::Work Load>
[[nodiscard]] auto load_once(const Client& client, std::string_view name, Find&& find, Load&& load,
                             Duration wait, std::error_code& error) {
  return load_once(client, name, find, load, wait, {}, {}, error);
}
template <std::invocable Find, detail::Work Load>
[[nodiscard]] auto load_once(const Client& client, std::string_view name, Find&& find, Load&& load,
                             std::error_code& error) {
  return load_once(client, name, find, load, forever, error);
}

}  // namespace redislock
