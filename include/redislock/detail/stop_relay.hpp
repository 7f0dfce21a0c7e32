#pragma once

#include <stop_token>
#include <utility>

namespace redislock::detail {

/// For as long as it lives, `from` firing fires `to`.
class StopRelay {
 public:
  StopRelay(std::stop_token from, std::stop_source to) : callback_{std::move(from), Fire{std::move(to)}} {}

 private:
  struct Fire {
    // The copy survives a callback of `target` that destroys this relay.
    void operator()() const noexcept { std::stop_source{target}.request_stop(); }
    std::stop_source target;
  };

  std::stop_callback<Fire> callback_;
};

}  // namespace redislock::detail
