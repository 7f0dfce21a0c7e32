// Runs a row. Each contender has worker processes of its own, which idle while another has its round. The
// driver reads the counters while all lanes are under way, so starting and draining are not timed.

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <numeric>
#include <system_error>

#include "row.hpp"
#include "stage.hpp"
#include "support/child.hpp"

namespace redislock::bench {
namespace {

using testing::Arguments;
using testing::Child;
using testing::ChildProgram;

/// For a worker to start or drain its lanes.
constexpr auto patience = 60s;

/// Twice as long as a `RedLock` waits for a server that has fallen silent.
constexpr auto time_to_notice = 500ms;

class SharedBoard {
 public:
  /// Child processes inherit the descriptor.
  explicit SharedBoard(int fd = ::memfd_create("redislock-bench", 0)) : file_{fd} {
    if (::ftruncate(fd, sizeof(Board)) == 0) {
      memory_ = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    if (memory_ == MAP_FAILED) throw std::system_error{errno, std::generic_category(), "shared memory"};
  }
  ~SharedBoard() { ::munmap(memory_, sizeof(Board)); }

  [[nodiscard]] int fd() const { return file_.fd(); }
  Board& operator*() const { return *static_cast<Board*>(memory_); }
  Board* operator->() const { return &**this; }

 private:
  testing::detail::Socket file_;
  void* memory_ = MAP_FAILED;
};

// Arguments: row, contender, board, port, CA file, URLs.
const ChildProgram worker{
    "worker", [](const Arguments& arguments) {
      const Row& row = rows().at(std::stoul(arguments.at(0)));
      const Contender contender = row.contenders().at(std::stoul(arguments.at(1)));
      const SharedBoard board{std::stoi(arguments.at(2))};
      Setup setup{row.load, row.site.topology, Arguments(arguments.begin() + 5, arguments.end()),
                  static_cast<std::uint16_t>(std::stoi(arguments.at(3))), arguments.at(4)};
      if (contender.lanes > 0) setup.load.lanes = contender.lanes;

      std::vector<Lane> lanes;
      for (int index = 0; index < setup.load.lanes; ++index) {
        lanes.emplace_back(*board, setup.load, "bench" + arguments.at(1) + ":", index);
      }
      const Play play = contender.prepare(setup);
      testing::tell_parent("ready");
      while (testing::hear_parent()) {
        std::atomic<std::size_t> idle = lanes.size();
        for (Lane& lane : lanes) {
          lane.on_start([&idle] {
            if (--idle == 0) testing::tell_parent("running");
          });
        }
        play(lanes);
        testing::tell_parent("drained");
      }
      return EXIT_SUCCESS;
    }};

const ChildProgram spinner{"spinner", [](const Arguments&) {
                             for (std::atomic<std::uint64_t> turns = 1; turns != 0;) ++turns;
                             return EXIT_SUCCESS;
                           }};

/// The worker processes of one contender.
class Team {
 public:
  Team(const Row& row, std::size_t contender, const Stage& stage) : stage_{stage} {
    Arguments arguments{std::to_string(&row - rows().data()), std::to_string(contender),
                        std::to_string(board_.fd()), std::to_string(stage.port()), stage.ca_file()};
    for (const std::string& url : stage.urls(contender == 0)) arguments.push_back(url);
    for (int count = 0; count < row.load.processes; ++count) workers_.emplace_back(worker, arguments);
    hear_all();
  }

  /// Opens connections, loads scripts and fills caches.
  void warm_up(std::chrono::milliseconds length) {
    start();
    last(length);
    stop();
  }

  void play(std::chrono::milliseconds length) {
    start();
    last(length / 10);
    const Sample first = sample();
    last(length);
    const Sample second = sample();
    stop();

    // Waits that the end of the round cut short count too: they may be the longest.
    for (std::size_t bucket = 0; bucket < wait_buckets; ++bucket) {
      waits_[bucket] += board_->waits[bucket] - first.waits[bucket];
    }
    const auto count = static_cast<double>(sum(second.waits) - sum(first.waits));
    rounds_.push_back(
        {.pairs_per_second = count / std::chrono::duration<double>{second.time - first.time}.count(),
         .client_cpu = (second.client_cpu - first.client_cpu).count() / count,
         .redis_cpu = (second.redis_cpu - first.redis_cpu).count() / count,
         .command_time = (second.work.command_time - first.work.command_time).count() / count,
         .round_trips = (second.work.reads - first.work.reads) / count});
  }

  /// Ends the workers in good order, which lets a sanitizer have its say.
  Figures finish() {
    for (Child& child : workers_) child.close_input();
    for (Child& child : workers_) {
      if (child.wait(patience) != EXIT_SUCCESS) throw std::runtime_error{"a worker failed as it ended"};
    }
    return {median(&Figures::pairs_per_second), wait_percentile(50),         wait_percentile(99),
            median(&Figures::client_cpu),       median(&Figures::redis_cpu), median(&Figures::command_time),
            median(&Figures::round_trips),      longest_script_.count()};
  }

 private:
  using Waits = std::vector<std::uint64_t>;

  struct Sample {
    Stage::Work work;
    Waits waits;
    Clock::time_point time;
    Microseconds redis_cpu;
    Microseconds client_cpu;
  };

  static std::uint64_t sum(const Waits& waits) {
    return std::accumulate(waits.begin(), waits.end(), std::uint64_t{0});
  }

  [[nodiscard]] Waits waits() const { return {board_->waits.begin(), board_->waits.end()}; }

  [[nodiscard]] Sample sample() const {
    Sample now{stage_.work(), waits(), Clock::now(), stage_.cpu(), Microseconds{board_->child_cpu_us.load()}};
    for (const Child& child : workers_) now.client_cpu += cpu_time(child.pid());
    return now;
  }

  void hear_all() {
    for (Child& child : workers_) child.read_line(patience);
  }

  void start() {
    board_->running = true;
    for (Child& child : workers_) child.write_line("go");
    hear_all();
  }

  /// Waits for `length`, and then until a pair has ended meanwhile.
  void last(std::chrono::milliseconds length) const {
    const std::uint64_t before = sum(waits());
    std::this_thread::sleep_for(length);
    if (!testing::eventually([&] { return sum(waits()) > before; })) {
      throw std::runtime_error{"the workers make no progress"};
    }
  }

  void stop() {
    board_->running = false;
    hear_all();
    if (board_->violations > 0) {
      throw std::runtime_error{"exclusion is broken, " + std::to_string(board_->violations) + " times"};
    }
    longest_script_ = std::max(longest_script_, stage_.longest_script());
  }

  [[nodiscard]] double median(double Figures::*figure) const {
    std::vector<double> values;
    for (const Figures& round : rounds_) values.push_back(round.*figure);
    std::sort(values.begin(), values.end());
    return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  }

  [[nodiscard]] double wait_percentile(std::uint64_t percent) const {
    const std::uint64_t rank = (sum(waits_) * percent + 99) / 100;
    std::size_t bucket = 0;
    for (std::uint64_t seen = waits_[0]; seen < rank; seen += waits_[bucket]) ++bucket;
    return Microseconds{middle_of(bucket)}.count();
  }

  const Stage& stage_;
  SharedBoard board_;
  std::deque<Child> workers_;
  std::vector<Figures> rounds_;
  Waits waits_ = Waits(wait_buckets);
  Microseconds longest_script_{};
};

}  // namespace

std::vector<std::optional<Figures>> race(const Row& row, const Pace& pace, const std::string& only) {
  Stage stage{row.site};
  const std::vector<Contender> contenders = row.contenders();
  std::vector<std::optional<Team>> teams(contenders.size());
  for (std::size_t index = 0; index < teams.size(); ++index) {
    if (!only.empty() && only != contenders[index].name) continue;
    teams[index].emplace(row, index, stage).warm_up(std::min(pace.length, 50ms));
  }

  stage.freeze();
  if (row.site.frozen > 0 && teams.front()) teams.front()->warm_up(time_to_notice);

  std::deque<Child> spinners;
  for (int count = 0; count < row.site.busy_processes; ++count) spinners.emplace_back(spinner);
  for (int round = 0; round < pace.rounds; ++round) {
    // Every other round is in reverse order, so that a drift of the machine favours nobody.
    for (std::size_t turn = 0; turn < teams.size(); ++turn) {
      std::optional<Team>& team = teams[round % 2 == 0 ? turn : teams.size() - 1 - turn];
      if (team) team->play(pace.length);
    }
  }
  spinners.clear();
  stage.thaw();

  std::vector<std::optional<Figures>> figures(teams.size());
  for (std::size_t index = 0; index < teams.size(); ++index) {
    if (teams[index]) figures[index] = teams[index]->finish();
  }
  return figures;
}

Play on_threads(std::function<void(Lane&)> pair) {
  return [pair = std::move(pair)](std::span<Lane> lanes) {
    std::latch all_exist{std::ssize(lanes)};
    const auto repeat = [&](Lane& lane) {
      all_exist.arrive_and_wait();
      try {
        for (; lane.begin(); lane.end()) pair(lane);
      } catch (const std::exception& error) {
        fail(error.what());
      }
    };
    std::vector<std::jthread> threads;
    for (Lane& lane : lanes) threads.emplace_back(repeat, std::ref(lane));
  };
}

void run_program(Lane& lane, std::vector<std::string> arguments) {
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv.front(), &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error{error, std::generic_category(), "cannot run " + arguments.front()};

  int status = 0;
  rusage usage{};
  if (::wait4(pid, &status, 0, &usage) != pid || status != 0) fail(arguments.front() + " failed");
  for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
    lane.add_child_cpu(std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec});
  }
}

}  // namespace redislock::bench
