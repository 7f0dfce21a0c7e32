#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "net/backlog.hpp"
#include "net/batch.hpp"
#include "net/breaker.hpp"
#include "net/courier.hpp"
#include "net/dialer.hpp"
#include "net/health.hpp"
#include "net/reactor.hpp"
#include "net/subscriber.hpp"
#include "support/cork.hpp"
#include "support/mutex.hpp"

namespace redislock::net {

/// One primary, and the few connections that all requests to it share. Each connection is a lane that
/// carries one batch at a time, so batches grow by themselves while the lanes are busy. A caller that is
/// about to sleep anyway reads its own reply; otherwise the reactor does.
/// Any thread may use it, under a `Cork`.
///
/// node.cpp has the traffic, and node_keeper.cpp the thread that keeps the connections up.
class Node final : public Outlet {
 public:
  /// Called under a `Cork`, and never under the mutex that guards the node's requests.
  class Owner : public Subscriber::Audience {
   public:
    virtual void answered(Node& node, Request&& request, const Response& response) = 0;
    /// Runs `answer`, which calls `answered` for a whole batch.
    virtual void answer_together(const std::function<void()>& answer) = 0;
    virtual void came_up(const Node& node) = 0;
    virtual void went_down(const Node& node, const Failure& cause) = 0;
    virtual void unreachable(const Node& node, const Failure& cause) = 0;
    /// The server may have lost data, although no request has failed.
    virtual void interrupted() = 0;

   protected:
    ~Owner() = default;
  };

  /// What all nodes of a client share. It outlives their `retire`.
  struct Shared {
    const Dialer& dialer;
    const Keyspace& keyspace;
    Reactor& reactor;
    Courier& courier;
    Owner& owner;
    std::atomic<std::size_t>& under_way;  ///< The requests in all their batches.
    std::atomic<bool>& counted_replicas;  ///< Whether any of them ever has.
  };

  /// Connects on first use. A server with the replication id `deposed` is refused.
  Node(const Shared& shared, Address address, PubSub pub_sub, std::string deposed = {});

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] Census& census() noexcept { return census_; }
  [[nodiscard]] Health health();

  /// The request goes back to the owner exactly once, and never before this returns.
  void submit(Request&& request);

  [[nodiscard]] std::shared_ptr<Subscriber> subscriber() const noexcept { return subscriber_; }
  void listen(const std::string& channel);
  void unlisten(const std::string& channel) { subscriber_->unlisten(channel); }

  /// Drops every connection and makes new ones.
  void reconnect(const Failure& cause);

  /// Hands over the requests for the replicas that have not been sent. The owner hears no more of them.
  [[nodiscard]] Bundles take_back();

  /// Fails all requests, now and from now on, and waits for the keeper to end. It must be called once.
  void retire(const Failure& cause);

  void flush() override;
  void serve() override;
  void expect_no_more() override;

 private:
  struct Lane {
    enum class State {
      closed,
      idle,
      driven,  ///< One thread is using the connection and the batch, without the mutex.
      watched  ///< The batch waits for the reactor.
    };
    State state{State::closed};
    ConnectionPtr connection;
    std::unique_ptr<Batch> batch;
    std::vector<Reply> replies;
    unsigned generation{0};
    Reactor::Id watch{};
    TimePoint busy_since{never};
    std::size_t load{0};  ///< The requests in its batch.
    bool for_handlers{false};
    bool awaits_replicas{false};
    bool keeps_order{false};
  };

  static constexpr std::size_t ordinary_lanes = 4;

  // Traffic. Those that take a lane need it to be driven by the caller, and the mutex to be free.
  void send_batches(Patience patience);
  void drive(Lane& lane, Patience patience);
  [[nodiscard]] Result<std::size_t> exchange(Lane& lane, Patience patience);
  void resume(Lane& lane);
  void hand_to_reactor(Lane& lane);
  void complete(Lane& lane);
  void deliver(Batch& batch);
  void abandon(Lane& lane, const Failure& cause);
  void time_out(Lane& lane);
  void nudge();

  // These need the mutex.
  /// If so, this also sets the timer that ends the wait.
  [[nodiscard]] bool lets_backlog_grow();
  [[nodiscard]] std::size_t batch_worth_waiting_for() const;
  [[nodiscard]] Lane* load_a_lane(TimePoint now);
  [[nodiscard]] Bundles take_batch_for(Lane& lane);
  void vacate(Lane& lane, Lane::State state);
  void close(Lane& lane, const Failure& cause);
  void refuse(Bundles requests, const Failure& cause);

  // The keeper. These need the mutex too, and those that are given the lock release it.
  void start_keeper();
  void keep(const std::stop_token& stop);
  void open_lane(Lane& lane, std::unique_lock<Mutex>& lock, const std::stop_token& stop);
  void open_subscriber(std::unique_lock<Mutex>& lock, const std::stop_token& stop);
  void drop_connections(const Failure& cause);
  void give_up(const Failure& cause, TimePoint trying_since);
  void report(void (Owner::*news)(const Node&, const Failure&), const Failure& cause);

  const Shared shared_;
  const Address address_;
  const std::string deposed_;
  Census census_;
  const Batch::Context context_;
  const Batch::Recipient recipient_;
  const std::shared_ptr<Subscriber> subscriber_;

  std::mutex report_mutex_;  ///< Held around a `report`. Setting `retired_` takes both mutexes.
  Mutex mutex_;
  Backlog backlog_;
  Series::Stage backlog_source_{};              ///< The least among its requests.
  std::array<Lane, ordinary_lanes + 1> lanes_;  ///< The last is for renewals only.
  /// Rises whenever all connections are dropped, so that the failures which follow do not drop the new ones.
  unsigned generation_{0};
  Failure last_cause_;
  TimePoint last_answered_;  ///< When the latest batch that has been answered was sent.
  std::optional<Failure> retired_;
  Clock::duration quickest_answer_{Clock::duration::max()};
  bool congested_{false};     ///< The latest answer was slow, or callers outnumbered the lanes.
  TimePoint send_by_{never};  ///< Until when the backlog may be left to grow.
  bool overdue_{false};
  Reactor::Id nudge_{};

  Breaker breaker_;
  Health health_;
  bool up_{false};
  bool subscriber_up_{false};
  bool subscriber_lost_{false};
  TimePoint last_dial_;
  TimePoint next_dial_;
  TimePoint next_subscription_;
  Backoff subscriber_backoff_;
  std::condition_variable_any keeper_needed_;
  std::jthread keeper_;
};

}  // namespace redislock::net
