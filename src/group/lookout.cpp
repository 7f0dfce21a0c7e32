#include "group/lookout.hpp"

#include <utility>

#include "lease/token.hpp"

namespace redislock::group {
namespace {

Answer holder_of(std::string_view value) {
  const auto token = lease::read_token(value);
  return token && token->role == "redlock" ? Answer::rival : Answer::foreign;
}

}  // namespace

void look_at(const Seat& seat, Completion<Answer> done) {
  auto on_string = [seat, done = std::move(done)](Result<net::Reply> value) mutable {
    if (value) return done(holder_of(value->text));
    if (!value.failed_with(Errc::wrong_type)) return done(value.failure());
    // A reentrant hold is a hash, whose one field is the token.
    seat.core->run(seat.name, {.verb = "HGETALL"}, {}, {},
                   [done = std::move(done)](Result<net::Reply> hash) mutable {
                     done(hash ? Result<Answer>{holder_of((*hash)[0].text)} : hash.failure());
                   });
  };
  seat.core->run(seat.name, {.verb = "GET"}, {}, {}, std::move(on_string));
}

}  // namespace redislock::group
