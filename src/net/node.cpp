#include "net/node.hpp"

#include <algorithm>
#include <redislock/display.hpp>

namespace redislock::net {
namespace {

/// Below this, a round trip costs more in system calls than in waiting.
constexpr auto nearby = 200us;

/// Bounds the wait of a growing backlog, should the lane or the handler that it waits for be slow.
constexpr auto longest_delay = 2ms;

/// The replies to a smaller batch are not worth a place in the handlers' queue.
constexpr std::size_t worth_a_courier = 16;

}  // namespace

Node::Node(const Shared& shared, Address address, PubSub pub_sub, std::string deposed)
    : shared_{shared},
      address_{std::move(address)},
      deposed_{std::move(deposed)},
      census_{shared.dialer.settings().options.replica_acks, &shared.counted_replicas},
      context_{shared.keyspace, census_, shared.dialer.settings().options.command_timeout},
      recipient_{[this](Request&& request, const Response& response) {
        shared_.owner.answered(*this, std::move(request), response);
      }},
      subscriber_{std::make_shared<Subscriber>(shared.reactor, shared.owner, pub_sub)} {}

Health Node::health() {
  const std::scoped_lock lock{mutex_};
  Health health = health_;
  for (const Lane& lane : lanes_) health.silent_since = std::min(health.silent_since, lane.busy_since);
  return health;
}

void Node::submit(Request&& request) {
  const std::scoped_lock lock{mutex_};
  if (!up_) {
    if (const Failure* cause = retired_ ? &*retired_ : breaker_.admit(Clock::now())) {
      Bundles one(1);
      one.front().push_back(std::move(request));
      return refuse(std::move(one), *cause);
    }
  }
  const Series::Stage source = Cork::series_stage();
  backlog_source_ = backlog_.empty() ? source : std::min(backlog_source_, source);
  if (source == Series::Stage::more_to_come) Cork::note_for_series(*this);
  backlog_.push(std::move(request));
  if (!up_) start_keeper();
  if (!lets_backlog_grow()) Cork::note(*this);
}

Bundles Node::take_back() {
  const std::scoped_lock lock{mutex_};
  return backlog_.take_all({Backlog::durable, Backlog::ordered});
}

void Node::expect_no_more() {
  const std::scoped_lock lock{mutex_};
  backlog_source_ = std::min(backlog_source_, Series::Stage::last_handler);
  Cork::note(*this);
}

void Node::listen(const std::string& channel) {
  subscriber_->listen(channel);
  const std::scoped_lock lock{mutex_};
  if (!retired_) start_keeper();
}

void Node::flush() { send_batches(Patience::none); }

void Node::serve() { send_batches(Patience::brief); }

void Node::send_batches(Patience patience) {
  for (bool more = true; more;) {
    const TimePoint now = Clock::now();
    std::unique_lock lock{mutex_};
    Lane* const lane = load_a_lane(now);
    if (lane == nullptr) return;
    more = !backlog_.empty();
    lock.unlock();

    lane->batch->start(*lane->connection, now);
    if (patience == Patience::brief && !more) {
      drive(*lane, patience);
    } else if (const auto written = lane->connection->flush()) {
      hand_to_reactor(*lane);
    } else {
      abandon(*lane, written.failure());
    }
  }
}

bool Node::lets_backlog_grow() {
  if (overdue_ || backlog_.empty() || backlog_.has(Backlog::renewal)) return false;
  if (backlog_.size() >= batch_worth_waiting_for()) return false;
  if (send_by_ == never) shared_.reactor.wake_at(nudge_, send_by_ = Clock::now() + longest_delay);
  return true;
}

// Under load, the first caller to find a lane idle would otherwise take it for a batch of one.
std::size_t Node::batch_worth_waiting_for() const {
  if (backlog_source_ == Series::Stage::more_to_come) return Backlog::most_per_batch / 2;
  std::size_t under_way = 0;
  for (const Lane& lane : lanes_) under_way += lane.load;
  // A few callers are quickest on a lane each, unless others keep the server busy too.
  if (under_way < (congested_ ? 2 : ordinary_lanes) || quickest_answer_ > nearby) return 0;
  // A second batch keeps this process at work while Redis is, unless other primaries see to that.
  return shared_.under_way > under_way ? Backlog::most_per_batch
                                       : std::min(under_way, Backlog::most_per_batch);
}

void Node::nudge() {
  const std::scoped_lock lock{mutex_};
  if (Clock::now() < send_by_) return;
  overdue_ = true;
  Cork::note(*this);
}

Node::Lane* Node::load_a_lane(TimePoint now) {
  if (lets_backlog_grow()) return nullptr;
  const std::size_t waiting = backlog_.size();
  for (Lane& lane : lanes_) {
    if (lane.state != Lane::State::idle) continue;
    Bundles requests = take_batch_for(lane);
    if (requests.empty()) continue;
    lane.state = Lane::State::driven;
    lane.busy_since = now;
    shared_.under_way += lane.load = waiting - backlog_.size();
    lane.for_handlers = backlog_source_ != Series::Stage::none && lane.load >= worth_a_courier;
    send_by_ = never;
    overdue_ = false;
    lane.batch = std::make_unique<Batch>(context_, std::move(requests));
    return &lane;
  }
  return nullptr;
}

Bundles Node::take_batch_for(Lane& lane) {
  Bundles requests;
  if (&lane == &lanes_.back()) {
    backlog_.take(Backlog::renewal, requests);
    return requests;
  }
  backlog_.take(Backlog::quick, requests);
  // A dead replica can block a lane for a second, so one is kept for what needs no replica.
  const auto blocked = static_cast<std::size_t>(std::ranges::count(lanes_, true, &Lane::awaits_replicas));
  if (census_.required() > 0 && blocked + 1 >= ordinary_lanes) return requests;

  const std::size_t quick = requests.size();
  if (std::ranges::none_of(lanes_, &Lane::keeps_order)) {
    lane.keeps_order = backlog_.take(Backlog::ordered, requests);
  }
  backlog_.take(Backlog::durable, requests);
  if (lanes_.back().state != Lane::State::idle) backlog_.take(Backlog::renewal, requests);
  lane.awaits_replicas = requests.size() > quick;
  return requests;
}

void Node::drive(Lane& lane, Patience patience) {
  Result<std::size_t> received = exchange(lane, patience);
  const auto may_go_on = [&] { return received && *received > 0 && !lane.batch->finished(); };
  while (patience == Patience::brief && may_go_on() &&
         Clock::now() < lane.batch->started() + brief_patience) {
    received = exchange(lane, patience);
  }

  if (!received) return abandon(lane, received.failure());
  if (lane.batch->finished()) return complete(lane);
  // Only after a read, so that a pause of this process is not taken for one of the server.
  if (Clock::now() >= lane.batch->deadline()) return time_out(lane);
  // What needs no replicas does not wait for them.
  if (lane.batch->has_only_replicas_left()) deliver(*lane.batch);
  hand_to_reactor(lane);
}

Result<std::size_t> Node::exchange(Lane& lane, Patience patience) {
  Connection& connection = *lane.connection;
  if (const auto written = connection.flush(); !written) return written.failure();
  lane.replies.clear();
  if (connection.has_output()) patience = Patience::none;
  // The callers of other batches would have better uses for the core.
  if (patience == Patience::brief && shared_.under_way == lane.load) connection.look_out();
  auto received = connection.receive(lane.replies, patience);
  for (Reply& reply : lane.replies) {
    if (const auto taken = lane.batch->take(std::move(reply), connection); !taken) return taken.failure();
  }
  return received;
}

void Node::hand_to_reactor(Lane& lane) {
  const std::scoped_lock lock{mutex_};
  if (lane.generation != generation_) return close(lane, last_cause_);
  lane.state = Lane::State::watched;
  shared_.reactor.watch(lane.watch, lane.connection->descriptor(),
                        lane.connection->has_output() ? Interest::input_or_room : Interest::input);
  shared_.reactor.wake_at(lane.watch, lane.batch->deadline());
}

void Node::resume(Lane& lane) {
  {
    const std::scoped_lock lock{mutex_};
    if (lane.state != Lane::State::watched) return;
    lane.state = Lane::State::driven;
  }
  drive(lane, Patience::none);
}

void Node::complete(Lane& lane) {
  std::unique_ptr<Batch> batch = std::move(lane.batch);
  const bool for_handlers = lane.for_handlers;
  const Clock::duration took = Clock::now() - batch->started();
  {
    const std::scoped_lock lock{mutex_};
    last_answered_ = std::max(last_answered_, batch->started());
    quickest_answer_ = std::min(quickest_answer_, took);
    const bool outnumbered = shared_.under_way + backlog_.size() > ordinary_lanes;
    congested_ = (took > nearby || outnumbered) && census_.required() == 0;
    // Each further batch would wait as long for the same replica, and the last of many for minutes.
    if (batch->lacks_acks() && backlog_.size() > Backlog::most_per_batch) {
      refuse(backlog_.take_all({Backlog::durable, Backlog::ordered}), unreplicated());
    }
    vacate(lane, lane.generation == generation_ ? Lane::State::idle : Lane::State::closed);
  }
  if (!for_handlers) return deliver(*batch);
  shared_.courier.carry([this, self = shared_from_this(), batch = std::move(batch)] { deliver(*batch); });
}

void Node::deliver(Batch& batch) {
  shared_.owner.answer_together([&] { batch.deliver(recipient_); });
}

void Node::abandon(Lane& lane, const Failure& cause) {
  const std::scoped_lock lock{mutex_};
  close(lane, cause);
  if (lane.generation == generation_) drop_connections(cause);
}

void Node::time_out(Lane& lane) {
  const Failure cause{Errc::unavailable, "no answer within " + format_duration(context_.command_timeout)};
  const std::scoped_lock lock{mutex_};
  const TimePoint started = lane.busy_since;
  close(lane, cause);
  if (last_answered_ > started || lane.generation != generation_) return;
  drop_connections(cause);
  give_up(cause, started);
}

void Node::vacate(Lane& lane, Lane::State state) {
  lane.state = state;
  lane.busy_since = never;
  shared_.under_way -= std::exchange(lane.load, 0);
  lane.awaits_replicas = lane.keeps_order = false;
  if (state == Lane::State::closed) {
    lane.connection.reset();
    keeper_needed_.notify_one();
  }
  if (!backlog_.empty()) Cork::note(*this);
}

void Node::close(Lane& lane, const Failure& cause) {
  if (lane.batch) {
    Cork::defer([this, self = shared_from_this(), batch = std::move(lane.batch), cause] {
      batch->fail(cause, recipient_);
    });
  }
  vacate(lane, Lane::State::closed);
}

void Node::refuse(Bundles requests, const Failure& cause) {
  Cork::defer([this, self = shared_from_this(), requests = std::move(requests), cause]() mutable {
    for (std::vector<Request>& bundle : requests) {
      for (Request& request : bundle) {
        recipient_(std::move(request), {.failure = &cause, .in_doubt = request.in_doubt});
      }
    }
  });
}

}  // namespace redislock::net
