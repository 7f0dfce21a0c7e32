#include "net/connection.hpp"

#include <iterator>
#include <utility>

namespace redislock::net {

Connection::Connection(Socket socket) : socket_{std::move(socket)} {}

Result<Done> Connection::start_tls(std::unique_ptr<TlsStream> stream, TimePoint deadline,
                                   const std::stop_token& stop) {
  const auto interrupted = [](const Failure& failure) {
    return Failure{failure.code, failure.message + " during the TLS handshake"};
  };
  tls_ = std::move(stream);
  while (true) {
    const auto complete = tls_->shake_hands(wire_);
    // After a failure this sends the alert, which tells the server's log why.
    const auto flushed = flush();
    if (!complete) return complete.failure();
    if (!flushed) return interrupted(flushed.failure());
    if (*complete) return Done{};

    if (const auto ready = await_socket(deadline, stop); !ready) return interrupted(ready.failure());
    const auto count = socket_.read(input_, Patience::none);
    if (!count) return interrupted(count.failure());
    tls_->take({input_.data(), *count});
  }
}

void Connection::append(std::span<const std::string_view> words) {
  encode_command(words, tls_ ? plaintext_ : wire_);
}

Result<Done> Connection::flush() {
  if (!plaintext_.empty()) {
    if (auto encrypted = tls_->encrypt(plaintext_.bytes(), wire_); !encrypted) return encrypted;
    plaintext_.consume(plaintext_.bytes().size());
  }
  if (wire_.empty()) return Done{};
  const auto count = socket_.write(wire_.bytes());
  if (!count) return count.failure();
  wire_.consume(*count);
  return Done{};
}

bool Connection::has_output() const noexcept { return !wire_.empty() || !plaintext_.empty(); }

Result<std::size_t> Connection::receive(std::vector<Reply>& replies, Patience patience) {
  if (!early_.empty()) {
    std::move(early_.begin(), early_.end(), std::back_inserter(replies));
    early_.clear();
    patience = Patience::none;
  }
  auto count = socket_.read(input_, patience);
  if (!count || *count == 0) return count;
  if (const auto parsed = parse({input_.data(), *count}, replies); !parsed) return parsed.failure();
  return count;
}

Result<Done> Connection::parse(std::string_view bytes, std::vector<Reply>& replies) {
  if (!tls_) return parser_.feed(bytes, replies);
  tls_->take(bytes);
  while (true) {
    const auto count = tls_->decrypt(input_, wire_);
    if (!count) return count.failure();
    if (*count == 0) return Done{};
    if (auto fed = parser_.feed({input_.data(), *count}, replies); !fed) return fed;
  }
}

Result<Reply> Connection::await_reply(TimePoint deadline, const std::stop_token& stop) {
  auto flushed = flush();
  while (early_.empty()) {
    if (flushed) {
      if (const auto ready = await_socket(deadline, stop); !ready) return ready.failure();
    }
    // Also after a failed write: a server that hangs up may have said why, in a reply or a TLS alert.
    const auto received = receive(early_, Patience::none);
    if (!early_.empty()) break;
    if (!received) return received.failure();
    if (!flushed) return flushed.failure();
    flushed = flush();
  }
  Reply reply = std::move(early_.front());
  early_.erase(early_.begin());
  return reply;
}

Result<Reply> Connection::call(std::initializer_list<std::string_view> words, TimePoint deadline,
                               const std::stop_token& stop) {
  append(words);
  return await_reply(deadline, stop);
}

int Connection::descriptor() const noexcept { return socket_.descriptor(); }

Result<Done> Connection::await_socket(TimePoint deadline, const std::stop_token& stop) const {
  return socket_.await(has_output() ? Socket::Await::input_or_room : Socket::Await::input, deadline, stop);
}

}  // namespace redislock::net
