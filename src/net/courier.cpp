#include "net/courier.hpp"

#include "support/cork.hpp"

namespace redislock::net {

Courier::Courier(Reactor& reactor, detail::Dispatcher& handlers)
    : reactor_{reactor}, handlers_{handlers}, alarm_{reactor.add([this] { deliver(); })} {}

void Courier::carry(Function<void()> delivery) {
  const std::scoped_lock lock{mutex_};
  deliveries_.push_back(std::move(delivery));
  if (deliveries_.size() > 1) return;
  reactor_.wake_at(alarm_, Clock::now() + patience);
  handlers_.post([this] { deliver(); });
}

void Courier::deliver() {
  std::unique_lock lock{mutex_};
  std::vector<Function<void()>> deliveries = std::exchange(deliveries_, {});
  lock.unlock();
  for (Function<void()>& delivery : deliveries) {
    const Cork cork;
    delivery();
  }
}

}  // namespace redislock::net
