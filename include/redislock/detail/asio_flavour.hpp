#pragma once

// All that differs between standalone Asio and Boost.Asio. Each gets a namespace of its own, so that one
// program can use both.

#include <redislock/error.hpp>
#include <string>
#include <system_error>
#include <utility>  // Boost 1.74 uses std::exchange without it

#ifdef REDISLOCK_USE_BOOST_ASIO

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/version.hpp>
#include <boost/system/error_code.hpp>
#include <boost/version.hpp>

#define REDISLOCK_ASIO_NAMESPACE for_boost_asio
#ifdef BOOST_ASIO_HAS_CO_AWAIT
#define REDISLOCK_ASIO_HAS_AWAITABLE
#endif
#if BOOST_ASIO_VERSION >= 101900
#define REDISLOCK_ASIO_HAS_SLOTS
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

namespace redislock::detail::for_boost_asio {

namespace io = ::boost::asio;
using ErrorCode = ::boost::system::error_code;

#if BOOST_VERSION >= 107700
inline ErrorCode convert(std::error_code error) noexcept { return error ? ErrorCode{error} : ErrorCode{}; }
#else
// An older Boost cannot carry a `std::error_code`.
// Its base class has a public destructor that is not virtual.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-virtual-dtor"
class Category final : public ::boost::system::error_category {
 public:
  const char* name() const noexcept override { return redislock::error_category().name(); }
  std::string message(int code) const override { return redislock::error_category().message(code); }
  using ::boost::system::error_category::message;
};
#pragma GCC diagnostic pop

/// `error` is clear, or an `Errc`.
inline ErrorCode convert(std::error_code error) noexcept {
  static const Category category;
  return error ? ErrorCode{error.value(), category} : ErrorCode{};
}
#endif

}  // namespace redislock::detail::for_boost_asio

#if BOOST_VERSION < 107700
namespace redislock {
inline bool operator==(const ::boost::system::error_code& error, Errc code) noexcept {
  return error == detail::for_boost_asio::convert(code);
}
}  // namespace redislock
#endif

#else

#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/dispatch.hpp>
#include <asio/error.hpp>
#include <asio/execution.hpp>
#include <asio/execution_context.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/system_executor.hpp>
#include <asio/version.hpp>

#define REDISLOCK_ASIO_NAMESPACE for_asio
#ifdef ASIO_HAS_CO_AWAIT
#define REDISLOCK_ASIO_HAS_AWAITABLE
#endif
#if ASIO_VERSION >= 101900
#define REDISLOCK_ASIO_HAS_SLOTS
#include <asio/associated_cancellation_slot.hpp>
#endif

namespace redislock::detail::for_asio {

namespace io = ::asio;
using ErrorCode = std::error_code;

inline ErrorCode convert(std::error_code error) noexcept { return error; }

}  // namespace redislock::detail::for_asio

#endif
