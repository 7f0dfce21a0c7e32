#include "lease/room.hpp"

#include "lease/engine.hpp"
#include "lease/errand.hpp"
#include "lease/hold.hpp"
#include "lease/protocol.hpp"
#include "lease/vigil.hpp"
#include "lease/waiter.hpp"

namespace redislock::lease {
namespace {

/// How long the line waits for a holder whose turn has begun, before its head joins the queue in Redis.
constexpr auto line_patience = 10ms;

/// A line counts as moving for this long after a hold.
constexpr auto line_memory = 100ms;

}  // namespace

Room::Room(TermsPtr terms) : terms_{std::move(terms)} {}

Room::~Room() = default;

List<Waiter>& Room::list_at(Place place) noexcept {
  return place == Place::line ? line_ : place == Place::redis ? contenders_ : held_back_;
}

void Room::move(Waiter& waiter, Place place) {
  if (waiter.place_ == place) return;
  if (waiter.place_ != Place::none) list_at(waiter.place_).erase(waiter);
  waiter.place_ = place;
  if (place != Place::none) list_at(place).push_back(waiter);
  if (place == Place::none && leader_ == &waiter) leader_ = nullptr;
  terms_->engine->touch(*this);
}

Company Room::company(const detail::Attempt& attempt) const {
  bool own = false;
  for_each_hold([&](const Hold& hold) {
    own |= (attempt.owner && hold.owner() == attempt.owner) ||
           (attempt.stuck && hold.pinned_to() == attempt.stuck);
  });
  const bool moving = has_holds() || terms_->engine->now() < last_held_ + line_memory;
  return own ? Company::own : crowded() && moving ? Company::line : Company::none;
}

void Room::add(Hold& hold) { (hold.bystander() ? bystanders_ : holds_).push_back(hold); }

void Room::remove(Hold& hold) {
  (hold.bystander() ? bystanders_ : holds_).erase(hold);
  last_held_ = terms_->engine->now();
  terms_->engine->touch(*this);
}

void Room::end_release() {
  ++releases_ended_;
  terms_->engine->touch(*this);
}

void Room::withdraw(const TermsPtr& terms, const Token& token) {
  // The first attempt is all that local contenders wait for.
  const auto attempt = std::make_shared<Token>(token);
  terms->engine->transport().submit(
      {protocol::withdraw(*terms, *attempt), [this, terms, attempt](const net::Response& response) {
         const Step step{*terms->engine};
         end_release();
         keep_trying(*terms, protocol::withdraw(*terms, *attempt), response, terms->lease + waiter_lease);
       }});
}

Vigil& Room::vigil() {
  if (!vigil_) vigil_ = std::make_unique<Vigil>(*this);
  return *vigil_;
}

void Room::recheck() {
  for_each_hold([](Hold& hold) { hold.recheck(); });
  if (vigil_) vigil_->poll_soon();
}

void Room::settle() {
  while (!held_back_.empty() &&
         static_cast<std::int32_t>(releases_ended_ - held_back_.front().held_for_) >= 0) {
    held_back_.front().send();
  }
  if (leader_ != nullptr || line_.empty()) return;
  if (in_turn()) {
    Engine& engine = *terms_->engine;
    engine.timers().hasten(line_.front(), engine.now() + line_patience);
  } else {
    lead(line_.front());
    leader_->ask();
  }
}

bool Room::empty() const noexcept {
  return line_.empty() && contenders_.empty() && held_back_.empty() && !has_holds() && !releasing() &&
         !(vigil_ && vigil_->polling());
}

bool Room::in_turn() const noexcept { return !holds_.empty() && holds_.front().in_turn(); }

}  // namespace redislock::lease
