// The workloads and their targets.

#include <utility>

#include "row.hpp"

namespace redislock::bench {
namespace {

constexpr Load one_thread{};
constexpr Load hundred_threads{.lanes = 100};
constexpr Load one_name{.processes = 4, .lanes = 25, .names = Names::one};
constexpr Load one_name_held{.processes = 4, .lanes = 25, .names = Names::one, .hold = 100us};
constexpr Load duplicates{.processes = 4, .lanes = 25, .names = Names::repeated};
constexpr int in_flight = 1000;

constexpr Site far{.delay = 1ms};
constexpr Site busy{.busy_processes = 2};
constexpr Site five_servers{.servers = 5};

constexpr Pace brief{120ms, 3};  // there is no target for speed
constexpr Pace steady{150ms, 15};
constexpr Pace patient{700ms, 5};  // a round must outlast the longest waits
constexpr Pace fine{100ms, 21};    // the target is a difference of a few per cent

Limit client_cpu(double ratio) { return {"client CPU", &Figures::client_cpu, ratio}; }
Limit wait_p99(double ratio) { return {"p99 wait", &Figures::wait_p99, ratio}; }

// The margin is for the library's housekeeping, and for pairs at the edges of a round.
Limit one_trip_each_way() { return {"round trips", &Figures::round_trips, 2.1, Limit::Unit::count}; }

std::vector<Contender> with_peers() {
  std::vector<Contender> baselines = red_mutexes();
  baselines.insert(baselines.begin(), recipe());
  return baselines;
}

std::vector<Row> lock_rows() {
  const Limit redis_cpu{"Redis CPU", &Figures::redis_cpu, 0.5};
  const Contender fair = library({.primitive = Primitive::fair});
  const auto held = [](std::chrono::microseconds hold) { return Load{4, 4, Names::one, hold}; };
  return {
      {"fresh/1", one_thread, {}, steady, library(), with_peers(), 1, {client_cpu(1.2), one_trip_each_way()}},
      {"fresh/4", {.lanes = 4}, {}, steady, library(), {recipe()}, 1, {client_cpu(1.2)}},
      {"fresh/8", {.lanes = 8}, {}, steady, library(), {recipe()}, 1, {client_cpu(1.2)}},
      {"fresh/100", hundred_threads, {}, steady, library(), with_peers(), 3, {redis_cpu}},
      {"fresh/1000", {.lanes = 1000}},

      {"one-name/4x25", one_name, {}, patient, library(), with_peers(), 12, {wait_p99(1.0 / 20)}},
      {"one-name/4x25-hold-100us", one_name_held, {}, patient, library(), {recipe()}, 4},
      {"one-name/4x25-fair", one_name, {}, patient, fair, {recipe()}, 3},
      {"one-name/4x1", {4, 1, Names::one}, {}, {300ms, 9}, library(), {recipe()}, 1, {wait_p99(1.0 / 3)}},

      {"busy/1", one_thread, busy, steady, library(), {recipe()}, 0.8},
      {"busy/100", hundred_threads, busy, steady, library(), {recipe()}, 1.8},

      {"far/1", one_thread, far, {300ms, 3}, library(), {recipe()}, 0.95},
      {"far/100", hundred_threads, far, steady, library(), {recipe()}, 0.95},
      {"far/4x25", one_name, far, {500ms, 3}, library(), {recipe()}, 8},

      {"topology/sentinel", hundred_threads, {Topology::sentinel}, steady, library(), {recipe()}, 2},
      {"topology/cluster", hundred_threads, {Topology::cluster}, steady, library(), {recipe()}, 2},
      {"topology/tls", hundred_threads, {Topology::tls}, steady, library(), {recipe()}, 2},
      {"topology/sentinel-4x25", one_name, {Topology::sentinel}},
      {"topology/cluster-4x25", one_name, {Topology::cluster}},
      {"topology/tls-4x25", one_name, {Topology::tls}},

      {"shape/2x8", {2, 8, Names::one}},
      {"shape/16x4", {16, 4, Names::one}},
      {"shape/16x4-fresh", {16, 4}, {}, brief},
      {"shape/skewed", {4, 25, Names::skewed}},
      {"shape/long-names", {.lanes = 100, .name_size = 1000}, {}, brief},
      {"shape/hold-1ms", held(1ms)},
      {"shape/hold-10ms", held(10ms), {}, {600ms, 2}},
  };
}

std::vector<Row> style_rows() {
  const Use callbacks{.style = Style::callbacks, .lanes = in_flight};
  const Contender coroutines = library({.style = Style::coroutines, .lanes = in_flight});
  const Contender scoped = library({Style::scoped_lock});
  const Contender uncounted = library({.metrics = Counting::off}, "metrics-off");
  return {
      {"async/callbacks", hundred_threads, {}, steady, library(callbacks), {recipe()}, 7},
      {"async/coroutines",
       hundred_threads,
       {},
       steady,
       coroutines,
       {library(callbacks, "callbacks"), recipe()},
       0.9},
      {"async/callbacks-4x25", one_name, {}, brief, library({Style::callbacks})},
      {"async/coroutines-4x25", one_name, {}, brief, library({Style::coroutines})},
      {"async/release", one_thread, {}, steady, library({Style::async_release}), {recipe()}, 1.5},
      {"std/1", one_thread, {}, brief, scoped},
      {"std/100", hundred_threads, {}, brief, scoped},
      {"std/4x25", one_name, {}, brief, scoped},
      {"fenced/1", one_thread, {}, brief, library({Style::fenced})},
      {"fenced/4x25", one_name, {}, brief, library({Style::fenced})},
      {"metrics/100", hundred_threads, {}, fine, library(), {uncounted}, 0.97},
      {"command/1", one_thread, {}, {}, library({Style::command}), {shell_recipe()}},
  };
}

constexpr std::pair<const char*, Primitive> primitives[] = {
    {"reentrant", Primitive::reentrant},   {"read", Primitive::read},
    {"write", Primitive::write},           {"semaphore", Primitive::semaphore},
    {"multi-lock", Primitive::multi_lock}, {"red-lock", Primitive::red_lock}};

void add_primitives(std::vector<Row>& all) {
  for (const auto& [label, primitive] : primitives) {
    const std::string name = label;
    const Site site = primitive == Primitive::red_lock ? five_servers : Site{};
    // Readers alone would not contend.
    const Primitive contended = primitive == Primitive::read ? Primitive::read_write : primitive;
    all.push_back({name + "/1", one_thread, site, brief, library({.primitive = primitive})});
    all.back().limits = {one_trip_each_way()};
    all.push_back({name + "/4x25", one_name_held, site, brief, library({.primitive = contended})});
  }
  // Servers that were asked one after another would cost at least three times the recipe's one.
  const Contender red_lock = library({.primitive = Primitive::red_lock});
  all.push_back(
      {"red-lock/far", one_thread, {.servers = 5, .delay = 1ms}, brief, red_lock, {recipe()}, 0.67});

  const Site two_frozen{.servers = 5, .frozen = 2};
  const Contender none_frozen = library({.primitive = Primitive::red_lock}, "none-frozen");
  all.push_back({"red-lock/frozen-1", one_thread, two_frozen, steady, red_lock, {none_frozen}});
  all.push_back({"red-lock/frozen-100", hundred_threads, two_frozen, steady, red_lock, {none_frozen}});
}

void add_recipes(std::vector<Row>& all) {
  const auto add = [&](const std::string& name, Style style, const Load& contended) {
    all.push_back({name + "/1", one_thread, {}, brief, library({style})});
    all.push_back({name + "/4x25", contended, {}, brief, library({style})});
  };
  add("latch", Style::latch, duplicates);
  add("run-once", Style::run_once, duplicates);
  add("load-once", Style::load_once, duplicates);
  add("with-lock", Style::with_lock, one_name_held);
  add("election", Style::election, one_name_held);
}

void add_crowds(std::vector<Row>& all) {
  const std::vector<Limit> limits{
      {"command time", &Figures::command_time, 2},
      {"longest script", &Figures::longest_script, script_budget.count(), Limit::Unit::microseconds}};
  const auto add = [&](const std::string& name, const Use& many, const Use& few) {
    all.push_back(
        {name, {.names = Names::one}, {}, {300ms, 3}, library(many), {library(few, "ten")}, 0, limits});
  };
  const auto holders = [](Primitive primitive, int count) {
    return Use{.primitive = primitive, .crowd = count};
  };
  add("crowd/readers", holders(Primitive::read, 10'000), holders(Primitive::read, 10));
  add("crowd/permits", holders(Primitive::semaphore, 10'000), holders(Primitive::semaphore, 10));
  // Only a fair lock queues each of a client's waiters in Redis. The round covers several of their
  // heartbeats.
  add("crowd/waiters", {Style::callbacks, Primitive::fair, 10'000}, {Style::callbacks, Primitive::fair, 10});
  all.back().pace = {1400ms, 1};
}

using Named = std::pair<const char*, Use>;

void add_on_request(std::vector<Row>& all, Row row) {
  row.name.insert(0, "matrix/");
  row.listing = Listing::on_request;
  all.push_back(std::move(row));
}

void add_matrix_of(std::vector<Row>& all, const std::string& place, Topology topology) {
  const Named styles[] = {
      {"guard", {}},
      {"std", {Style::scoped_lock}},
      {"callbacks", {.style = Style::callbacks, .lanes = in_flight}},
      {"coroutines", {.style = Style::coroutines, .lanes = in_flight}},
#ifdef REDISLOCK_WITH_ASIO
      {"asio", {.style = Style::asio, .lanes = in_flight}},
#endif
  };
  std::vector<std::pair<const char*, Primitive>> kinds{{"lock", Primitive::lock}, {"fair", Primitive::fair}};
  kinds.insert(kinds.end(), std::begin(primitives), std::end(primitives));
  for (const auto& [kind, primitive] : kinds) {
    const Site site{topology, primitive == Primitive::red_lock ? five_servers.servers : 1};
    for (auto [style, use] : styles) {
      use.primitive = primitive;
      add_on_request(all, {place + "/" + kind + "/" + style, hundred_threads, site, brief, library(use)});
    }
  }

  const Named others[] = {{"latch/blocking", {Style::latch}},
                          {"latch/callbacks", {Style::latch_callback}},
                          {"latch/coroutines", {Style::latch_coroutine}},
                          {"run-once/blocking", {Style::run_once}},
                          {"run-once/callbacks", {.style = Style::run_once_callbacks, .lanes = in_flight}},
                          {"run-once/coroutines", {.style = Style::run_once_coroutines, .lanes = in_flight}},

#ifdef REDISLOCK_WITH_ASIO
                          {"latch/asio", {Style::latch_asio}},
                          {"run-once/asio", {.style = Style::run_once_asio, .lanes = in_flight}},
#endif
                          {"load-once/blocking", {Style::load_once}},
                          {"with-lock/blocking", {Style::with_lock}},
                          {"election/blocking", {Style::election}}};
  for (const auto& [name, use] : others) {
    add_on_request(all, {place + "/" + name, hundred_threads, {topology}, brief, library(use)});
  }
  // The shell's recipe knows only one plain server.
  const Named commands[] = {{"lock", {Style::command}},
                            {"shared", {Style::command, Primitive::read}},
                            {"exclusive", {Style::command, Primitive::write}},
                            {"semaphore", {Style::command, Primitive::semaphore}},
                            {"once-per", {Style::command_once_per}}};
  for (const auto& [name, use] : commands) {
    add_on_request(all, {place + "/command/" + name, one_thread, {topology}, {}, library(use), {}});
  }
}

void add_matrix(std::vector<Row>& all) {
  add_matrix_of(all, "single", Topology::single);
  add_matrix_of(all, "sentinel", Topology::sentinel);
  add_matrix_of(all, "cluster", Topology::cluster);
  add_matrix_of(all, "tls", Topology::tls);
}

/// Must fail. It shows that the other rows would notice two holders.
Row unlocked_row() {
  const Contender nothing{"no-lock",
                          [](const Setup&) { return on_threads([](Lane& lane) { lane.work(); }); }};
  return {"unlocked", {2, 2, Names::one, 1ms}, {}, {1s, 10}, nothing, {}, 0, {}, Listing::on_request};
}

}  // namespace

std::vector<Contender> Row::contenders() const {
  std::vector<Contender> all{subject};
  all.insert(all.end(), baselines.begin(), baselines.end());
  return all;
}

const std::vector<Row>& rows() {
  static const std::vector<Row> table = [] {
    std::vector<Row> all = lock_rows();
    for (Row& row : style_rows()) all.push_back(std::move(row));
    add_primitives(all);
    add_recipes(all);
    add_crowds(all);
    add_matrix(all);
    all.push_back(unlocked_row());
    return all;
  }();
  return table;
}

}  // namespace redislock::bench
