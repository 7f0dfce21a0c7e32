// Money moves between two accounts in both directions at once. Locking "from" and then "to" would deadlock; a
// MultiLock takes both or neither. Meanwhile an auditor, who also takes both, must never see money in flight.

#include <fmt/format.h>

#include <atomic>
#include <redislock/redislock.hpp>
#include <string>
#include <thread>

#include "staging.hpp"

using namespace std::chrono_literals;

namespace {

/// Like a row in a database, a balance is read in one step and written in another.
struct Account {
  std::string name;
  std::atomic<int>& balance;
};

// The part to copy. To be safe from a long pause too, send guard.fencing_token(name) with each write.
bool transfer(const redislock::Client& client, const Account& from, const Account& to, int amount) {
  const redislock::MultiLock both{client, {from.name, to.name}};
  const redislock::LockGuard guard{both, 10s};

  const int from_balance = from.balance;
  const int to_balance = to.balance;
  if (from_balance < amount) return false;

  from.balance = from_balance - amount;
  std::this_thread::sleep_for(1ms);  // the money is in neither account
  to.balance = to_balance + amount;
  return true;
}

int audit(const redislock::Client& client, const Account& one, const Account& other) {
  const redislock::MultiLock both{client, {one.name, other.name}};
  const redislock::LockGuard guard{both, 10s};
  return one.balance + other.balance;
}

void example(const std::string& url) {
  constexpr int opening_balance = 1000;
  constexpr int rounds = 200;
  const Account alice{"account:" + staging::unique("alice"), staging::shared<std::atomic<int>>()};
  const Account bob{"account:" + staging::unique("bob"), staging::shared<std::atomic<int>>()};
  alice.balance = bob.balance = opening_balance;

  auto& ready = staging::shared<std::atomic<int>>();
  const auto repeat = [&](const auto& round) {
    const redislock::Client client{url};
    staging::meet(ready, 3);
    for (int count = 0; count < rounds; ++count) round(client);
  };

  fmt::print("Alice pays Bob 3 and Bob pays Alice 2, {} times each, while an auditor adds up.\n", rounds);
  staging::Worker alice_pays{[&] {
    repeat(
        [&](const auto& client) { staging::expect(transfer(client, alice, bob, 3), "Alice to have funds"); });
  }};
  staging::Worker bob_pays{[&] {
    repeat(
        [&](const auto& client) { staging::expect(transfer(client, bob, alice, 2), "Bob to have funds"); });
  }};
  staging::Worker auditor{[&] {
    repeat([&](const auto& client) {
      staging::expect(audit(client, alice, bob) == 2 * opening_balance, "every audit to find all the money");
    });
  }};
  alice_pays.join();
  bob_pays.join();
  auditor.join();

  fmt::print("alice={} bob={} total={}\n", alice.balance.load(), bob.balance.load(),
             alice.balance + bob.balance);
  staging::expect(alice.balance == opening_balance - rounds && bob.balance == opening_balance + rounds,
                  "every transfer to count once");
}

}  // namespace

int main() { return staging::run(example); }
