#include "staging.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <future>
#include <random>
#include <redislock/testing.hpp>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace staging {
namespace {

using namespace std::chrono_literals;

// Drawn before any fork, so that workers agree on it.
const std::string run_tag = fmt::format("example-{:08x}", std::random_device{}());

int exit_code_of(const std::function<void()>& work) {
  try {
    work();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    fmt::print(stderr, "FAILED: {}\n", error.what());
    return EXIT_FAILURE;
  }
}

[[noreturn]] void throw_errno(const char* call) {
  throw std::system_error{errno, std::generic_category(), call};
}

}  // namespace

int run(const std::function<void(const std::string& url)>& example) {
  // Even into a pipe, so that the lines of all processes come in order and a fork copies none.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return exit_code_of([&] {
    const char* url = std::getenv("REDISLOCK_URL");
    if (url != nullptr && *url != '\0') return example(url);
    const redislock::testing::Server server;
    example(server.url());
  });
}

void expect(bool condition, std::string_view expectation) {
  if (!condition) throw std::runtime_error{fmt::format("expected {}", expectation)};
}

std::string unique(std::string_view name) { return fmt::format("{}-{}", run_tag, name); }

Worker::Worker(const std::function<void()>& work) : pid_{::fork()} {
  if (pid_ < 0) throw_errno("fork");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::_Exit(exit_code_of(work));  // the parent's objects, such as the server, are not ours to destroy
}

void Worker::freeze() { std::raise(SIGSTOP); }

void Worker::await_frozen() {
  const int status = next_status();
  expect(WIFSTOPPED(status), "a worker to reach its pause");
}

void Worker::resume() const {
  if (pid_ != 0) ::kill(pid_, SIGCONT);
}

void Worker::kill() noexcept {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  pid_ = 0;
}

void Worker::join() { expect(next_status() == 0, "every worker to succeed"); }

int Worker::next_status() {
  expect(pid_ != 0, "a worker that has not ended");
  int status = 0;
  if (::waitpid(pid_, &status, WUNTRACED) < 0) throw_errno("waitpid");
  if (!WIFSTOPPED(status)) pid_ = 0;
  return status;
}

void in_processes(int count, const std::function<void()>& work) {
  std::deque<Worker> workers;
  for (int index = 0; index < count; ++index) workers.emplace_back(work);
  for (Worker& worker : workers) worker.join();
}

void in_threads(int count, const std::function<void()>& work) {
  std::deque<std::future<void>> threads;
  for (int index = 0; index < count; ++index) threads.push_back(std::async(std::launch::async, work));
  for (auto& thread : threads) thread.get();
}

void await(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    expect(std::chrono::steady_clock::now() < deadline, "progress within 30 seconds");
    std::this_thread::sleep_for(1ms);
  }
}

void meet(std::atomic<int>& arrived, int count) {
  ++arrived;
  await([&] { return arrived >= count; });
}

void* shared_memory(std::size_t size) {
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_errno("mmap");
  return memory;
}

}  // namespace staging
