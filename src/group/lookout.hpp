#pragma once

#include "group/ballot.hpp"
#include "group/roster.hpp"

namespace redislock::group {

/// Asks who holds a busy seat: `Answer::rival` or `Answer::foreign`.
void look_at(const Seat& seat, Completion<Answer> done);

}  // namespace redislock::group
