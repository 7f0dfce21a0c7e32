#include "lease/errand.hpp"

#include "lease/engine.hpp"
#include "lease/protocol.hpp"

namespace redislock::lease {

Errand::Errand(std::shared_ptr<Engine> engine, const net::Command& command, Purpose purpose,
               Completion<Answer> done)
    : Task{*engine, purpose == Purpose::cleanup ? Kind::background : Kind::call},
      shared_{std::move(engine)},
      command_{command},
      purpose_{purpose},
      done_{std::move(done)} {
  auto copy = text_.begin();
  command_.key = *copy = command.key;
  for (net::Argument& argument : command_.arguments) {
    if (auto* text = std::get_if<std::string_view>(&argument)) *text = *++copy = *text;
  }
}

void Errand::start(Duration patience) {
  std::optional<Failure> refusal = purpose_ == Purpose::call   ? engine_.refusal()
                                   : purpose_ == Purpose::hold ? engine_.overload()
                                                               : std::nullopt;
  if (!begin()) return;
  if (refusal) return finish(*std::move(refusal));
  deadline_ = engine_.now() + patience;
  send();
}

void Errand::send() {
  in_flight_ = true;
  sent_ = engine_.now();
  engine_.transport().submit({command_, [self = share(*this)](const net::Response& response) {
                                const Step step{self->engine_};
                                self->answered(response);
                              }});
}

void Errand::answered(const net::Response& response) {
  in_flight_ = false;
  if (concluded()) return;
  std::optional<Failure> failure =
      protocol::failure_of(response, command_.script ? "EVALSHA" : command_.verb);
  if (!failure) return finish(Answer{*response.reply, sent_});
  if (!may_pass(failure->code) || engine_.now() >= deadline_ || on_last_attempt()) {
    return finish(*std::move(failure));
  }
  engine_.timers().set(*this, std::min(deadline_, engine_.now() + backoff_.next()));
}

void Errand::finish(Result<Answer> result) {
  result_ = std::move(result);
  conclude();
}

void Errand::cancel() { finish(Failure{Errc::cancelled, "the call was cancelled"}); }

void Errand::close() {
  if (purpose_ == Purpose::call) return finish(*engine_.refusal());
  if (on_last_attempt()) retry_now();
}

bool Errand::on_last_attempt() const noexcept {
  return engine_.phase() >= (purpose_ == Purpose::cleanup ? Engine::Phase::draining : Engine::Phase::closed);
}

void Errand::retry_now() {
  if (in_flight_) return;
  engine_.timers().cancel(*this);
  send();
}

void Errand::deliver() {
  if (done_) std::exchange(done_, {})(*std::move(result_));
}

void keep_trying(const Terms& terms, const net::Command& command, const net::Response& first,
                 Duration lifetime) {
  const std::optional<Failure> failure = protocol::failure_of(first, "EVALSHA");
  if (!failure || !may_pass(failure->code) || terms.engine->phase() == Engine::Phase::draining) return;
  std::make_shared<Errand>(terms.engine, command, Errand::Purpose::cleanup, Completion<Answer>{})
      ->start(lifetime);
}

}  // namespace redislock::lease
