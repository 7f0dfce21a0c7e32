#include "support/proxy_link.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "testing/resp.hpp"

namespace redislock::testing::detail {
namespace {

using Mode = FlowPolicy::Mode;

bool is_message(const Reply& reply) {
  if (reply.elements.empty()) return false;
  const std::string& kind = reply.elements.front().text;
  return kind == "message" || kind == "smessage" || kind == "pmessage";
}

pollfd interest(const Socket& socket, int events) {
  return {events == 0 ? -1 : socket.fd(), static_cast<short>(events), 0};
}

}  // namespace

void Flow::push(std::string_view bytes) {
  if (!ended_ && !bytes.empty()) enqueue(bytes);
}

void Flow::end() {
  if (!std::exchange(ended_, true)) enqueue({});
}

void Flow::enqueue(std::string_view bytes) {
  if (policy_.mode == Mode::drop) lost_bytes_ = true;
  if (lost_bytes_) return;
  queue_.push_back(
      {std::string{bytes}, Clock::now() + policy_.delay, holding_ || policy_.mode == Mode::hold});
}

void Flow::release() {
  holding_ = false;
  for (Chunk& chunk : queue_) chunk.held = false;
}

Clock::time_point Flow::next_due() const {
  return queue_.empty() || queue_.front().held || blocked() ? Clock::time_point::max() : queue_.front().due;
}

void Flow::flush(const Socket& destination) {
  const auto now = Clock::now();
  const auto front_is_due = [&] {
    return !queue_.empty() && !queue_.front().held && queue_.front().due <= now;
  };
  for (; front_is_due() && !queue_.front().bytes.empty(); queue_.pop_front())
    writable_ += queue_.front().bytes;

  if (blocked()) {
    const ssize_t sent =
        ::send(destination.fd(), writable_.data(), writable_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      writable_.erase(0, static_cast<std::size_t>(sent));
    } else if (errno != EAGAIN && errno != EINTR) {
      writable_.clear();
    }
  }
  if (!blocked() && front_is_due()) {
    // Half a close lets the peer read all that came before it, which a reset would not.
    ::shutdown(destination.fd(), SHUT_WR);
    queue_.clear();
  }
}

Link::Link(Socket client, Socket server, ProxyPolicy& policy)
    : policy_{policy},
      client_{std::move(client)},
      server_{std::move(server)},
      to_server_{policy.to_server},
      to_client_{policy.to_client} {}

std::array<pollfd, 2> Link::interests() const {
  return {interest(client_, (client_hung_up_ ? 0 : POLLIN) | (to_client_.blocked() ? POLLOUT : 0)),
          interest(server_, (server_hung_up_ ? 0 : POLLIN) | (to_server_.blocked() ? POLLOUT : 0))};
}

Clock::time_point Link::next_due() const { return std::min(to_server_.next_due(), to_client_.next_due()); }

void Link::read_client() {
  client_hung_up_ = client_.read(from_client_.bytes, Clock::time_point::min()) == Socket::Read::closed;
  split_frames(from_client_, to_server_, &Link::on_request);
  if (client_hung_up_) to_server_.end();
}

void Link::read_server() {
  server_hung_up_ = server_.read(from_server_.bytes, Clock::time_point::min()) == Socket::Read::closed;
  split_frames(from_server_, to_client_, &Link::on_reply);
  if (server_hung_up_) to_client_.end();
}

void Link::flush() {
  to_server_.flush(server_);
  to_client_.flush(client_);
}

void Link::pass(Direction direction) {
  const auto resume = [this](Flow& flow) {
    flow.release();
    if (flow.lost_bytes()) cut_ = true;
  };
  if (direction != Direction::to_client) resume(to_server_);
  if (direction != Direction::to_server) resume(to_client_);
}

bool Link::done() const { return cut_ || (client_hung_up_ && server_hung_up_); }

void Link::split_frames(Input& input, Flow& flow, void (Link::*on_frame)(Reply, std::string_view)) {
  std::string_view rest = input.bytes;
  while (!input.opaque && !flow.ended()) {
    Frame frame = parse_frame(rest);
    input.opaque = frame.status == Frame::Status::malformed;
    if (frame.status != Frame::Status::complete) break;
    (this->*on_frame)(std::move(frame.value), rest.substr(0, frame.size));
    rest.remove_prefix(frame.size);
  }
  if (input.opaque || flow.ended()) flow.push(std::exchange(rest, {}));
  input.bytes.erase(0, input.bytes.size() - rest.size());
}

std::optional<ArmedTrap> Link::take_trap(const Command& command) {
  const auto found = std::find_if(policy_.traps.begin(), policy_.traps.end(),
                                  [&](const ArmedTrap& trap) { return trap.matcher(command); });
  if (found == policy_.traps.end()) return std::nullopt;
  ArmedTrap trap = std::move(*found);
  policy_.traps.erase(found);
  return trap;
}

void Link::on_request(Reply request, std::string_view bytes) {
  Command command = to_command(std::move(request));
  std::optional<ArmedTrap> trap = take_trap(command);
  // These are confirmed channel by channel.
  const bool subscribes = command.front().ends_with("SUBSCRIBE");
  const std::size_t replies = subscribes ? std::max<std::size_t>(command.size() - 1, 1) : 1;
  subscribed_ = subscribed_ || subscribes;
  // A primary answers with a snapshot, which does not end as a frame does.
  if (command.front() == "PSYNC") from_server_.opaque = true;
  if (policy_.records) policy_.commands.push_back(std::move(command));

  if (trap && (trap->fault == Fault::drop_request || trap->fault == Fault::hold_request)) {
    // The server answers the earlier requests before it follows the hang-up, and that ends the client's side.
    if (trap->fault == Fault::drop_request) to_server_.end();
    if (trap->fault == Fault::hold_request) to_server_.hold_from_here();
    *trap->sprung = true;
    trap.reset();
  }
  awaited_.push_back(std::move(trap));
  awaited_.resize(awaited_.size() + replies - 1);
  to_server_.push(bytes);
}

void Link::on_reply(Reply reply, std::string_view bytes) {
  if (subscribed_ && is_message(reply)) {
    if (!policy_.drops_messages) to_client_.push(bytes);
    return;
  }
  std::optional<ArmedTrap> trap;
  if (!awaited_.empty()) {
    trap = std::move(awaited_.front());
    awaited_.pop_front();
  }
  if (trap && reply.type == Reply::Type::error && reply.text.starts_with("NOSCRIPT")) {
    policy_.traps.push_front(*std::exchange(trap, std::nullopt));
  }
  if (!trap) return to_client_.push(bytes);

  if (trap->fault == Fault::hold_reply) {
    to_client_.hold_from_here();
    to_client_.push(bytes);
  } else if (trap->replacement) {
    to_client_.push(*trap->replacement);
  } else {
    to_client_.end();
    to_server_.end();
  }
  *trap->sprung = true;
}

}  // namespace redislock::testing::detail
