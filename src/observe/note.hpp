#pragma once

#include <redislock/duration.hpp>
#include <redislock/error.hpp>
#include <redislock/event.hpp>
#include <string_view>

namespace redislock::observe {

/// An `Event` that owns nothing, so that it is free to make when nobody observes.
struct Note {
  EventKind kind{};
  std::string_view name{};
  std::string_view owner{};
  std::string_view server{};
  Duration wait{};
  Duration hold{};
  Errc error{};  ///< Zero for none.
  std::string_view message{};
};

}  // namespace redislock::observe
