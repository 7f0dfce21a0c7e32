#pragma once

// From sysexits.h, and from the shell's conventions.

#include <redislock/error.hpp>
#include <system_error>

namespace redislock::cli::exit_status {

inline constexpr int ok = 0;
inline constexpr int problems_found = 1;
inline constexpr int usage = 64;
inline constexpr int wrong_kind = 65;
inline constexpr int unavailable = 69;
inline constexpr int system_failure = 71;
inline constexpr int lost = 74;
inline constexpr int busy = 75;
inline constexpr int denied = 77;
inline constexpr int unsafe_server = 78;
inline constexpr int cannot_run = 126;
inline constexpr int not_found = 127;

constexpr int of_signal(int number) noexcept { return 128 + number; }

inline int of_error(std::error_code error) noexcept {
  if (error == Errc::invalid_argument) return usage;
  if (error == Errc::wrong_type || error == Errc::limit_mismatch) return wrong_kind;
  if (error == Errc::lost) return lost;
  if (error == Errc::timeout) return busy;
  if (error == Errc::denied || error == Errc::tls) return denied;
  if (error == Errc::unsafe_server) return unsafe_server;
  return unavailable;
}

}  // namespace redislock::cli::exit_status
