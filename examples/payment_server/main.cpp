// Starts two instances of the payment server, and sends them several copies of every callback at once. The
// first charge is declined, so a later delivery has to make it.

// Asio 1.22 does not know that clang has the standard's coroutines.
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1

#include <fmt/format.h>

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <map>
#include <stdexcept>
#include <string>

#include "server.hpp"
#include "staging.hpp"

namespace {

using namespace std::chrono_literals;
using Counts = std::map<std::string, int>;

constexpr int orders = 25;
constexpr int copies = 8;

/// Does as a payment provider does: sends a callback until the answer is final.
asio::awaitable<void> deliver(asio::ip::tcp::endpoint server, std::string order, Counts& answers) {
  asio::ip::tcp::socket socket{co_await asio::this_coro::executor};
  co_await socket.async_connect(server, asio::use_awaitable);
  const std::string request = order + "\r\n";
  for (int tries = 0; tries < 3; ++tries) {
    std::string answer;
    co_await asio::async_write(socket, asio::buffer(request), asio::use_awaitable);
    co_await asio::async_read_until(socket, asio::dynamic_buffer(answer), '\n', asio::use_awaitable);
    answer.pop_back();
    ++answers[answer];
    if (answer != "retry") break;
  }
}

void example(const std::string& url) {
  asio::io_context loop;
  Counts charges;
  bool declined = false;
  const auto charge = [&](std::string order, std::uint64_t /*fencing_token*/) -> asio::awaitable<void> {
    asio::steady_timer gateway{loop, 20ms};
    co_await gateway.async_wait(asio::use_awaitable);
    if (!std::exchange(declined, true)) throw std::runtime_error{"the gateway declined (on purpose)"};
    ++charges[order];
  };
  // They share a thread, but only Redis tells one what the other is doing.
  PaymentServer first{loop, redislock::Client{url}, charge};
  PaymentServer second{loop, redislock::Client{url}, charge};

  Counts answers;
  int unanswered = orders * copies;
  for (int delivery = 0; delivery < orders * copies; ++delivery) {
    const PaymentServer& server = delivery % 2 == 0 ? first : second;
    const std::string order = staging::unique(fmt::format("order-{}", delivery / copies));
    asio::co_spawn(loop, deliver(server.endpoint(), order, answers), [&](std::exception_ptr failure) {
      if (failure) std::rethrow_exception(failure);
      if (--unanswered == 0) loop.stop();
    });
  }
  loop.run();

  int double_charges = 0;
  for (const auto& [order, count] : charges) double_charges += count - 1;
  fmt::print("orders={} deliveries={} charged={} duplicate={} retry={} double_charges={}\n", charges.size(),
             orders * copies, answers["charged"], answers["duplicate"], answers["retry"], double_charges);
  staging::expect(charges.size() == orders && double_charges == 0, "every order is charged once");
  staging::expect(answers["charged"] == orders && answers["duplicate"] == orders * (copies - 1),
                  "one delivery of each order charges it, and the others are duplicates");
  staging::expect(answers["retry"] > 0, "the declined delivery is told to retry");
}

}  // namespace

int main() { return staging::run(example); }
