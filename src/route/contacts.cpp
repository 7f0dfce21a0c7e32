#include "route/contacts.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

namespace redislock::route {
namespace {

/// A refusal needs a person's attention, so it is not hidden behind a server that is merely down. But a
/// server that is down may be the one that knows the name in the URL.
int weight(const Failure& failure) noexcept {
  if (failure.code == Errc::invalid_argument) return 0;
  return failure.code == Errc::unavailable ? 1 : 2;
}

}  // namespace

Question where_are(const std::vector<std::string>& keys) {
  Question question{"EVALSHA", std::string(40, '0'), std::to_string(keys.size())};
  question.insert(question.end(), keys.begin(), keys.end());
  return question;
}

Contact::Contact(const net::Dialer& dialer, net::Address address, net::Peer peer, Duration limit)
    : dialer_{dialer}, address_{std::move(address)}, peer_{peer}, limit_{limit} {}

Result<std::vector<net::Reply>> Contact::ask(const std::vector<Question>& questions,
                                             const std::stop_token& stop) {
  // Another server may answer in its place, so a generous command timeout is no reason to wait longer.
  const ClientOptions& options = dialer_.settings().options;
  const Duration limit = std::min({limit_, options.command_timeout, options.connect_timeout});
  if (connection_) {
    const TimePoint deadline = Clock::now() + limit;
    auto replies = exchange(questions, deadline, stop);
    // A quick failure may only mean that the server has closed an idle connection.
    if (replies || Clock::now() >= deadline) return replies;
  }
  Result<net::ConnectionPtr> dialled = dialer_.dial(address_, peer_, stop, limit_);
  if (!dialled) return blame(dialled.failure());
  connection_ = std::move(*dialled);
  return exchange(questions, Clock::now() + limit, stop);
}

Result<std::vector<net::Reply>> Contact::exchange(const std::vector<Question>& questions, TimePoint deadline,
                                                  const std::stop_token& stop) {
  for (const Question& question : questions) {
    connection_->append(std::vector<std::string_view>{question.begin(), question.end()});
  }
  std::vector<net::Reply> replies;
  while (replies.size() < questions.size()) {
    Result<net::Reply> reply = connection_->await_reply(deadline, stop);
    if (!reply) {
      connection_.reset();
      return blame(reply.failure());
    }
    replies.push_back(std::move(*reply));
  }
  return replies;
}

Failure Contact::blame(const Failure& failure) const {
  const std::string kind = peer_ == net::Peer::sentinel ? "sentinel " : "";
  return {failure.code, kind + net::to_string(address_) + ": " + failure.message};
}

Contacts::Contacts(const net::Dialer& dialer, net::Peer peer) : dialer_{dialer}, peer_{peer} {
  for (const net::Address& address : dialer.settings().addresses) {
    contacts_.emplace_back(dialer, address, peer);
  }
}

void Contacts::update(const std::vector<net::Address>& others) {
  std::set<net::Address> wanted{others.begin(), others.end()};
  wanted.insert(dialer_.settings().addresses.begin(), dialer_.settings().addresses.end());
  contacts_.remove_if([&](const Contact& contact) { return wanted.erase(contact.address()) == 0; });
  for (const net::Address& address : wanted) contacts_.emplace_back(dialer_, address, peer_);
}

Result<Done> Contacts::try_each(const std::function<Result<Done>(Contact&)>& attempt,
                                const std::stop_token& stop) {
  std::optional<Failure> worst;
  for (std::size_t left = contacts_.size(); left > 0 && !stop.stop_requested(); --left) {
    const Result<Done> outcome = attempt(contacts_.front());
    if (outcome) return Done{};
    if (!worst || weight(outcome.failure()) > weight(*worst)) worst = outcome.failure();
    rotate();
  }
  return worst.value_or(Failure{Errc::closed, "the client is closed"});
}

void Contacts::rotate() {
  if (contacts_.size() < 2) return;
  contacts_.front().detach();
  contacts_.splice(contacts_.end(), contacts_, contacts_.begin());
}

}  // namespace redislock::route
