#include <redislock/error.hpp>

namespace redislock {
namespace {

const char* describe(Errc code) noexcept {
  switch (code) {
    case Errc::invalid_argument:
      return "invalid argument";
    case Errc::timeout:
      return "the lock stayed busy";
    case Errc::cancelled:
      return "cancelled";
    case Errc::unavailable:
      return "Redis is unavailable";
    case Errc::not_replicated:
      return "too few replicas acknowledged";
    case Errc::lost:
      return "the hold is lost";
    case Errc::deadlock:
      return "the wait would deadlock";
    case Errc::closed:
      return "the client is closed";
    case Errc::wrong_type:
      return "the key holds another kind of value";
    case Errc::limit_mismatch:
      return "the semaphore has another limit";
    case Errc::no_latch:
      return "no such latch";
    case Errc::denied:
      return "access denied";
    case Errc::unsafe_server:
      return "the server is unsafe for locks";
    case Errc::server_error:
      return "Redis reported an error";
    case Errc::protocol_error:
      return "protocol error";
    case Errc::tls:
      return "TLS failure";
    case Errc::forked:
      return "the client belongs to the parent process";
    case Errc::overloaded:
      return "too many pending calls";
  }
  return "unknown error";
}

class Category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "redislock"; }

  std::string message(int code) const override { return describe(static_cast<Errc>(code)); }

  /// Lets generic code compare with the `std::errc` that means the same.
  std::error_condition default_error_condition(int code) const noexcept override {
    switch (static_cast<Errc>(code)) {
      case Errc::invalid_argument:
        return std::errc::invalid_argument;
      case Errc::timeout:
        return std::errc::timed_out;
      case Errc::cancelled:
        return std::errc::operation_canceled;
      case Errc::deadlock:
        return std::errc::resource_deadlock_would_occur;
      default:
        return {code, *this};
    }
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  // Never destroyed, as a static client may fail while the process exits.
  static const Category* const category = new Category;
  return *category;
}

}  // namespace redislock
