#include "support/parking.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

namespace redislock {
namespace {

constexpr std::uint32_t spots_per_row = 32;
constexpr std::uint32_t row_count = 128;

struct alignas(64) Futex {
  std::atomic<std::uint32_t> wakes{0};

  // `std::atomic::wait` yields in a loop first, which is ruinous on a busy machine.
  void call(int operation, std::uint32_t value, std::uint32_t spots) noexcept {
    syscall(SYS_futex, &wakes, operation, value, nullptr, nullptr, spots);
  }
};

constinit std::array<Futex, row_count> futexes;

std::uint32_t row_of(ParkingSpot spot) noexcept { return spot.number() / spots_per_row; }
std::uint32_t bit_of(ParkingSpot spot) noexcept { return 1U << spot.number() % spots_per_row; }

}  // namespace

ParkingSpot ParkingSpot::next() noexcept {
  static std::atomic<std::uint32_t> taken{0};
  return ParkingSpot{taken++ % (row_count * spots_per_row)};
}

void ParkingSpot::sleep_while(const std::atomic<std::uint32_t>& state, std::uint32_t parked) const noexcept {
  Futex& futex = futexes[row_of(*this)];
  // The count is read before the state, so a wake that comes in between keeps the thread from sleeping.
  for (std::uint32_t wakes = futex.wakes; state == parked; wakes = futex.wakes) {
    futex.call(FUTEX_WAIT_BITSET_PRIVATE, wakes, bit_of(*this));
  }
}

void WakeList::add(ParkingSpot spot) {
  auto row = std::ranges::find(rows_, row_of(spot), &Row::index);
  if (row == rows_.end()) row = rows_.insert(row, {row_of(spot), 0});
  row->spots |= bit_of(spot);
}

void WakeList::wake_all() noexcept {
  for (const Row& row : rows_) {
    ++futexes[row.index].wakes;
    futexes[row.index].call(FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, row.spots);
  }
  rows_.clear();
}

}  // namespace redislock
