// A server for a payment provider's callbacks, which may arrive several times and at any instance. One
// thread serves every connection, and never blocks on Redis.
//
// A request is an order's id on a line. The answer is "charged", "duplicate", "retry" or "refused".
#pragma once

#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read_until.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <iostream>
#include <redislock/asio.hpp>
#include <string>
#include <utility>

class PaymentServer {
 public:
  /// Throws if the charge fails. A real ledger also has a unique key on the order, or checks the token.
  using Charge = std::function<asio::awaitable<void>(std::string order, std::uint64_t fencing_token)>;

  /// Listens on a free port of the loopback interface.
  PaymentServer(asio::io_context& loop, redislock::Client client, Charge charge)
      : acceptor_{loop, {asio::ip::address_v4::loopback(), 0}},
        client_{std::move(client)},
        charge_{std::move(charge)} {
    asio::co_spawn(loop, accept(), [](std::exception_ptr failure) { std::rethrow_exception(failure); });
  }

  [[nodiscard]] asio::ip::tcp::endpoint endpoint() const { return acceptor_.local_endpoint(); }

 private:
  static constexpr std::size_t longest_request = 256;

  asio::awaitable<std::string> pay(std::string order) {
    using namespace std::chrono_literals;
    if (order.empty()) co_return "refused";
    const auto work = [&](const redislock::LockGuard& guard) -> asio::awaitable<void> {
      const std::uint64_t token = co_await redislock::aio::async_fencing_token(guard, asio::use_awaitable);
      co_await charge_(order, token);
    };
    const std::string key = "payment:" + order;
    try {
      const redislock::Once outcome =
          co_await redislock::aio::async_run_once(client_, key, 24h, work, 5s, asio::use_awaitable);
      if (outcome == redislock::Once::in_progress) co_return "retry";
      co_return outcome == redislock::Once::duplicate ? "duplicate" : "charged";
    } catch (const std::exception& failure) {
      std::clog << "a charge failed: " << failure.what() << '\n';
      co_return "retry";
    }
  }

  /// Ends by throwing, when the peer hangs up or its request is too long.
  asio::awaitable<void> serve(asio::ip::tcp::socket socket) {
    for (std::string received;;) {
      const std::size_t length = co_await asio::async_read_until(
          socket, asio::dynamic_buffer(received, longest_request), '\n', asio::use_awaitable);
      std::string order = received.substr(0, length);
      received.erase(0, length);
      order.erase(order.find_last_not_of(" \r\n") + 1);

      std::string answer = co_await pay(std::move(order));
      answer += '\n';
      co_await asio::async_write(socket, asio::buffer(answer), asio::use_awaitable);
    }
  }

  asio::awaitable<void> accept() {
    for (;;) {
      asio::ip::tcp::socket socket = co_await acceptor_.async_accept(asio::use_awaitable);
      asio::co_spawn(acceptor_.get_executor(), serve(std::move(socket)), asio::detached);
    }
  }

  asio::ip::tcp::acceptor acceptor_;
  redislock::Client client_;
  Charge charge_;
};
