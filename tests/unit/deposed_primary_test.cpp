// A grant that a deposed primary has published, with the test in the place of the network.

#include <gtest/gtest.h>

#include <deque>

#include "lease/engine.hpp"
#include "lease/lock.hpp"

namespace redislock::lease {
namespace {

class DeposedPrimary : public ::testing::Test, private Host, private route::Transport {
 protected:
  DeposedPrimary() {
    make_lock(engine_, "name", {}, {.fair = true}, Reporting::quiet)
        ->acquire({.wait = forever}, [this](const Result<detail::HoldPtr>& hold) { granted = !!hold; });
    const auto entry = std::get<std::string_view>(requests.front().command.arguments[0]);
    id_ = entry.substr(entry.find('-') - 8, uuid_length);
  }

  ~DeposedPrimary() override {
    engine_->drain(0s);
    engine_->stop();
    const Failure closed{Errc::closed, "the test is over"};
    while (!requests.empty()) answer({.failure = &closed});
  }

  void answer_busy(net::Acks acks, std::int64_t ticket = 2) {
    const auto number = [](std::int64_t value) { return net::Reply{net::Reply::Type::integer, value}; };
    const net::Reply busy{net::Reply::Type::array, 0, {}, {number(ticket), number(server_time), number(-1)}};
    has_counted_replicas |= acks != net::Acks::none;
    answer({.reply = &busy, .acks = acks});
  }

  void publish_grant() { engine_->heard("", id_ + ' ' + std::to_string(server_time + 2000)); }

  void await_request() {
    while (requests.empty()) {
      now_ += 1ms;
      engine_->tick();
    }
  }

  std::deque<net::Request> requests;
  bool has_counted_replicas{false};
  bool granted{false};

 private:
  static constexpr std::int64_t server_time = 1'000'000;

  void answer(const net::Response& response) {
    net::Request request = std::move(requests.front());
    requests.pop_front();
    request.done(response);
  }

  TimePoint now() const noexcept override { return now_; }
  void wake_at(TimePoint /*time*/) override {}
  void announce_loss(std::stop_source /*lost*/) override {}
  bool forked() const noexcept override { return false; }
  bool in_handler() const noexcept override { return false; }
  detail::KeepAlive keep_alive() override { return {}; }
  detail::Dispatcher& dispatcher() override { throw std::logic_error{"there are no handlers to run"}; }

  void submit(net::Request&& request) override { requests.push_back(std::move(request)); }
  std::string_view tag_for(std::string_view /*key*/) override { return {}; }
  bool counted_replicas() const noexcept override { return has_counted_replicas; }
  void listen(const std::string& /*channel*/) override {}
  void unlisten(const std::string& /*channel*/) override {}

  TimePoint now_{1h};
  std::string id_;
  const ClientOptions options_;
  const net::Keyspace keyspace_{""};
  observe::Monitor monitor_{{.enabled = false}, {}};
  const std::shared_ptr<Engine> engine_ =
      std::make_shared<Engine>(Engine::Parts{*this, *this, monitor_, keyspace_, options_, "script"});
};

TEST_F(DeposedPrimary, CannotBeOneThatNeverHadReplicas) {
  answer_busy(net::Acks::none);
  publish_grant();
  EXPECT_TRUE(granted);
}

TEST_F(DeposedPrimary, IsNotBelievedWhenARetryIsReroutedToItsSuccessor) {
  answer_busy(net::Acks::incomplete);
  await_request();
  publish_grant();
  answer_busy(net::Acks::none);
  EXPECT_FALSE(granted);
  EXPECT_EQ(requests.size(), 1U);
}

TEST_F(DeposedPrimary, IsNotBelievedWhenOnlyOtherTrafficHasSeenItsReplicas) {
  answer_busy(net::Acks::none);
  has_counted_replicas = true;
  publish_grant();
  EXPECT_FALSE(granted);
  EXPECT_EQ(requests.size(), 1U);
}

TEST_F(DeposedPrimary, IsNotBelievedWhenItHasRestartedAndSaysBusy) {
  answer_busy(net::Acks::none);
  await_request();
  answer_busy(net::Acks::none, 0);  // the poll finds the queue empty
  publish_grant();
  answer_busy(net::Acks::none);
  EXPECT_FALSE(granted);
  EXPECT_EQ(requests.size(), 1U);
}

}  // namespace
}  // namespace redislock::lease
