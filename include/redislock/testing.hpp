// Throwaway Redis deployments for tests, made of real redis-server processes. Link redislock::testing.
//
//   redislock::testing::Server server;
//   redislock::Client client{server.url()};
//
// The server program is $REDISLOCK_REDIS_SERVER, or else redis-server on the PATH: Redis 6.2 or later, or
// Valkey. Servers listen on loopback only, on ports that tests running in parallel cannot take from each
// other. They and their files go when the object is destroyed or this process ends, even by SIGKILL.
//
// Whatever cannot be done, or is not done within 30 seconds, throws std::runtime_error. Any thread may call
// any member, but only one at a time may stop, restart or fail over the same server.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace redislock::testing {

/// A command and its arguments, such as `{"GET", "key"}`.
using Command = std::vector<std::string>;

/// What a server answered. An error reply is a value like any other.
struct Reply {
  enum class Type { nil, status, error, integer, string, array };

  Type type = Type::nil;
  std::string text;  ///< Of a status, an error or a string.
  std::int64_t integer = 0;
  std::vector<Reply> elements;
};

namespace detail {
class TempDir;
}  // namespace detail

/// A new certificate authority, with a server and a client certificate signed by it, as PEM files. Needs the
/// `openssl` program. Copies share the files, which go with the last copy.
class Certificates {
 public:
  /// The server certificate is for localhost, 127.0.0.1 and ::1.
  Certificates();
  /// The server certificate is for this DNS name only.
  explicit Certificates(std::string_view host_name);

  std::string ca_file() const;
  std::string server_cert_file() const;
  std::string server_key_file() const;
  std::string client_cert_file() const;
  std::string client_key_file() const;

 private:
  void issue(const std::string& alternative_names) const;

  std::shared_ptr<const detail::TempDir> directory_;
};

enum class Transport { ipv4, ipv6, unix_socket };
enum class ClientCertificate { ignored, required };

struct ServerOptions {
  /// Added to the command line, such as `{"--maxmemory", "8mb"}`.
  std::vector<std::string> arguments;
  /// Of the default user; empty for none.
  std::string password;
  /// What `Server::url()` names.
  Transport transport = Transport::ipv4;
  /// If set, the port speaks TLS only.
  std::optional<Certificates> tls;
  ClientCertificate client_certificate = ClientCertificate::ignored;
  /// The port of a primary with the same password, transport and TLS options, or of a proxy to one.
  std::optional<std::uint16_t> replica_of;
  /// NAME=value entries to add to the server's environment.
  std::vector<std::string> environment;
};

/// One server, without persistence unless the options ask for it.
class Server {
 public:
  enum class State { running, paused, stopped };

  /// Returns once the server answers and, if it is a replica, is in sync.
  Server();
  explicit Server(ServerOptions options);
  ~Server();

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// All that a client needs to connect, with the password and the TLS files.
  std::string url() const;
  /// The same, with another port: that of a proxy in front of this server.
  std::string url_via(std::uint16_t port) const;
  /// "127.0.0.1:port" or "[::1]:port".
  std::string address() const;
  std::uint16_t port() const;
  /// Every server also listens here, without TLS.
  std::string socket_path() const;
  /// Changes with a restart; 0 while the server is stopped.
  pid_t pid() const;
  State state() const;

  /// Runs a command as the default user, on a new connection to the unix socket.
  Reply command(const Command& command) const;
  /// Runs commands on one such connection, as SELECT, MULTI and ASKING need.
  std::vector<Reply> pipeline(const std::vector<Command>& commands) const;
  /// One field of INFO, such as "role" or "cmdstat_set"; empty if there is none.
  std::string info(std::string_view field) const;

  /// Shuts down in good order (SIGTERM).
  void stop();
  /// Crashes (SIGKILL).
  void kill();
  /// Kills the server unless it is stopped, and starts it again on the same port and directory.
  void restart();
  /// Freezes the process (SIGSTOP): its connections stay open and nothing answers.
  void pause();
  void resume();

  /// Waits until this replica is connected to its primary and in sync.
  void await_sync() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

enum class SentinelPace {
  fast,   ///< On Redis 7 and later, a replaced primary goes on taking writes for only a second or two.
  stock,  ///< It does so for about ten seconds, as in production. Redis 6.2 has no other pace.
};

struct SentinelOptions {
  int replicas = 1;
  /// A majority of them is the quorum.
  int sentinels = 1;
  /// For the primary and the replicas. The sentinels share its TLS options. IPv4 only.
  ServerOptions server;
  std::string sentinel_password;
  /// How long a primary is silent before it counts as dead.
  std::chrono::milliseconds down_after{2000};
  SentinelPace pace = SentinelPace::fast;
};

/// A primary, its replicas and the sentinels that watch them. Stopped and paused servers are never asked.
class Sentinel {
 public:
  /// The name under which the primary is monitored.
  static constexpr std::string_view name = "main";

  /// Returns settled.
  Sentinel();
  explicit Sentinel(SentinelOptions options);

  std::string url() const;

  /// The primary, according to the first sentinel that is running.
  Server& primary();
  /// All other data servers, running or not.
  std::vector<Server*> replicas();
  std::deque<Server>& servers() { return servers_; }
  std::deque<Server>& sentinels() { return sentinels_; }

  /// Runs SENTINEL FAILOVER, and returns the new primary once every sentinel names it. The old one may still
  /// be taking writes.
  Server& failover();
  /// Returns the primary once every sentinel names the same one and it is not `old`, which was killed, say.
  Server& await_successor(const Server& old);
  /// Waits until all replicas are in sync with the primary, and every sentinel knows that.
  void settle();

 private:
  void start_sentinel();
  void introduce_sentinels();
  Server* agreed_primary();

  SentinelOptions options_;
  std::deque<Server> servers_;
  std::deque<Server> sentinels_;
};

struct ClusterOptions {
  /// For each of the three primaries.
  int replicas = 0;
  /// For every node. IPv4 only.
  ServerOptions server;
  std::chrono::milliseconds node_timeout{2000};
};

/// A Redis Cluster of three shards. It takes two seconds to start, since Redis makes a new primary wait that
/// long. Stopped and paused nodes are never asked.
class Cluster {
 public:
  /// A slot on its way from one primary to another.
  struct Migration {
    int slot;
    Server& source;
    Server& target;
  };

  /// Returns settled.
  Cluster();
  explicit Cluster(ClusterOptions options);

  std::string url() const;

  std::deque<Server>& nodes() { return nodes_; }
  /// The nodes that own slots, in the order of `nodes()`.
  std::vector<Server*> primaries();
  int slot_of(std::string_view key);
  /// The primary that owns the slot of `key`.
  Server& owner(std::string_view key);

  /// Marks the slot of `key` as migrating to another primary. No key moves yet.
  Migration begin_migration(std::string_view key);
  /// Moves one key of a migrating slot, if it exists.
  void move_key(const Migration& migration, std::string_view key);
  /// Moves the remaining keys and tells every primary of the new owner.
  void finish_migration(const Migration& migration);

  /// Runs CLUSTER FAILOVER on a replica of `primary`, and returns that replica once every node knows. It
  /// needs `ClusterOptions::replicas`.
  Server& failover(const Server& primary);
  /// Returns the new owner of `key` once every node has replaced `old`, which was killed, say.
  Server& await_successor(const Server& old, std::string_view key);
  /// Waits until the nodes are up, agree on the slot map and list every running replica, which is in sync.
  void settle();

 private:
  void join_nodes();
  void attach_replicas();
  Server* agreed_owner(int slot);

  ClusterOptions options_;
  std::deque<Server> nodes_;
};

}  // namespace redislock::testing
