// The baseline: the lock that people write by hand on hiredis, written well.

#include <hiredis/hiredis.h>
#include <unistd.h>

#include <deque>
#include <memory>
#include <stdexcept>

#if REDISLOCK_WITH_TLS
#include <openssl/ssl.h>
#endif

#include "contender.hpp"
#include "route/slot.hpp"

namespace redislock::bench {
namespace {

constexpr const char* release_script =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";

template <auto destroy>
struct Deleter {
  void operator()(auto* pointer) const { destroy(pointer); }
};
using Reply = std::unique_ptr<redisReply, Deleter<freeReplyObject>>;

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error{std::string{"the recipe: "} + otherwise};
}

class Connection {
 public:
  explicit Connection(int port) : context_{redisConnect("127.0.0.1", port)} {
    require(context_ && context_->err == 0, "cannot connect");
  }
  virtual ~Connection() = default;

  /// Sent with the next `reply`.
  void append(const char* format, auto... arguments) {
    char* bytes = nullptr;
    const int size = redisFormatCommand(&bytes, format, arguments...);
    require(size > 0, "cannot encode a command");
    append_bytes({bytes, static_cast<std::size_t>(size)});
    redisFreeCommand(bytes);
  }

  Reply reply() {
    Reply reply{static_cast<redisReply*>(receive())};
    require(reply != nullptr, "the connection broke");
    require(reply->type != REDIS_REPLY_ERROR, reply->str);
    return reply;
  }

  Reply command(const char* format, auto... arguments) {
    append(format, arguments...);
    return reply();
  }

 protected:
  [[nodiscard]] redisContext* context() const { return context_.get(); }

 private:
  virtual void append_bytes(std::string_view bytes) {
    redisAppendFormattedCommand(context(), bytes.data(), bytes.size());
  }

  virtual void* receive() {
    void* reply = nullptr;
    redisGetReply(context(), &reply);
    return reply;
  }

  std::unique_ptr<redisContext, Deleter<redisFree>> context_;
};

#if REDISLOCK_WITH_TLS
/// hiredis_ssl is missing from the usual packages, so this keeps hiredis's socket, encoder and reader.
class TlsConnection : public Connection {
 public:
  TlsConnection(int port, const std::string& ca_file) : Connection{port} {
    static const std::unique_ptr<SSL_CTX, Deleter<SSL_CTX_free>> settings{SSL_CTX_new(TLS_client_method())};
    static const int trusted = SSL_CTX_load_verify_locations(settings.get(), ca_file.c_str(), nullptr);
    require(trusted == 1, "cannot read the CA file");
    session_.reset(SSL_new(settings.get()));
    SSL_set_verify(session_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_read_ahead(session_.get(), 1);
    SSL_set_fd(session_.get(), context()->fd);
    require(SSL_connect(session_.get()) == 1, "the TLS handshake failed");
  }

 private:
  void append_bytes(std::string_view bytes) override { output_ += bytes; }

  void* receive() override {
    std::size_t size = 0;
    if (!output_.empty() && SSL_write_ex(session_.get(), output_.data(), output_.size(), &size) != 1)
      return nullptr;
    output_.clear();

    void* reply = nullptr;
    std::array<char, 4096> input;
    while (redisReaderGetReply(context()->reader, &reply) == REDIS_OK && reply == nullptr &&
           SSL_read_ex(session_.get(), input.data(), input.size(), &size) == 1) {
      redisReaderFeed(context()->reader, input.data(), size);
    }
    return reply;
  }

  std::unique_ptr<SSL, Deleter<SSL_free>> session_;
  std::string output_;
};
#endif

std::unique_ptr<Connection> connect(const Setup& setup, int port) {
  if (setup.topology != Topology::tls) return std::make_unique<Connection>(port);
#if REDISLOCK_WITH_TLS
  return std::make_unique<TlsConnection>(port, setup.ca_file);
#else
  throw std::runtime_error{"this build has no TLS"};
#endif
}

/// One connection to each primary for every thread.
class Recipe {
 public:
  explicit Recipe(const Setup& setup)
      : topology_{setup.topology},
        token_prefix_{std::to_string(::getpid()) + ":"},
        callers_(setup.load.lanes) {
    const std::vector<int> ports =
        topology_ == Topology::cluster ? map_slots(setup.port) : std::vector<int>{setup.port};
    for (auto& connections : callers_) {
      for (const int port : ports) connections.push_back(connect(setup, port));
    }
    for (const auto& connection : callers_.front()) {
      release_sha_ = connection->command("SCRIPT LOAD %s", release_script)->str;
    }
  }

  void pair(Lane& lane) const {
    const std::string& name = lane.name();
    Connection& redis = *callers_[lane.index()][owners_.empty() ? 0 : owners_[route::slot_of(name)]];
    const std::string token = token_prefix_ + std::to_string(lane.pairs() * callers_.size() + lane.index());

    while (!try_lock(redis, name, token)) std::this_thread::sleep_for(retry_pause);
    lane.work();
    const Reply released = redis.command("EVALSHA %s 1 %b %b", release_sha_.c_str(), name.data(), name.size(),
                                         token.data(), token.size());
    require(released->integer == 1, "the lock was lost");
  }

 private:
  bool try_lock(Connection& redis, const std::string& name, const std::string& token) const {
    redis.append("SET %b %b NX PX 30000", name.data(), name.size(), token.data(), token.size());
    if (topology_ == Topology::sentinel) redis.append("WAIT %d 10000", 1);
    const bool granted = redis.reply()->type == REDIS_REPLY_STATUS;
    if (topology_ == Topology::sentinel)
      require(redis.reply()->integer == 1, "the replica did not acknowledge");
    return granted;
  }

  /// Returns the ports of the primaries, each of which has one range of slots.
  std::vector<int> map_slots(int seed) {
    std::vector<int> ports;
    const Reply ranges = Connection{seed}.command("CLUSTER %s", "SLOTS");
    owners_.resize(route::slot_count);
    for (const redisReply* range : std::span{ranges->element, ranges->elements}) {
      std::fill(owners_.begin() + range->element[0]->integer,
                owners_.begin() + range->element[1]->integer + 1, static_cast<std::uint8_t>(ports.size()));
      ports.push_back(static_cast<int>(range->element[2]->element[1]->integer));
    }
    return ports;
  }

  Topology topology_;
  std::string token_prefix_;
  std::string release_sha_;
  std::vector<std::uint8_t> owners_;
  std::vector<std::vector<std::unique_ptr<Connection>>> callers_;
};

}  // namespace

Contender recipe() {
  return {
      "recipe", [](const Setup& setup) {
        return on_threads([lock = std::make_shared<const Recipe>(setup)](Lane& lane) { lock->pair(lane); });
      }};
}

Contender shell_recipe() {
  return {"redis-cli", [](const Setup& setup) {
            return on_threads([port = std::to_string(setup.port)](Lane& lane) {
              const std::string token = std::to_string(lane.pairs());
              run_program(lane, {"redis-cli", "-p", port, "SET", lane.name(), token, "NX", "PX", "30000"});
              run_program(lane, {"true"});
              run_program(lane, {"redis-cli", "-p", port, "EVAL", release_script, "1", lane.name(), token});
            });
          }};
}

#ifndef REDISLOCK_WITH_RED_MUTEX
std::vector<Contender> red_mutexes() { return {}; }
std::string red_mutex_version() { return {}; }
#endif

}  // namespace redislock::bench
