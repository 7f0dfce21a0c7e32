#pragma once

#include <memory>
#include <redislock/options.hpp>
#include <span>
#include <string>
#include <string_view>

#include "net/byte_queue.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// The client's end of one TLS connection. It only transforms bytes, and so cannot block or raise SIGPIPE.
/// Whatever must go to the server is added to `wire`.
class TlsStream {
 public:
  virtual ~TlsStream() = default;

  /// Takes bytes from the server.
  virtual void take(std::string_view ciphertext) = 0;

  /// Goes as far as the bytes taken allow. True once the handshake is complete.
  [[nodiscard]] virtual Result<bool> shake_hands(ByteQueue& wire) = 0;

  /// Returns how much of `plaintext` it filled: 0 once the bytes taken are used up.
  [[nodiscard]] virtual Result<std::size_t> decrypt(std::span<char> plaintext, ByteQueue& wire) = 0;

  [[nodiscard]] virtual Result<Done> encrypt(std::string_view plaintext, ByteQueue& wire) = 0;
};

/// The certificates and the policy that a client's connections share. Any thread may use it.
class TlsContext {
 public:
  /// Reads the files. Fails with `Errc::tls`, as it always does in a build without OpenSSL.
  [[nodiscard]] static Result<std::unique_ptr<TlsContext>> load(const TlsOptions& options);

  virtual ~TlsContext() = default;

  /// `host` is the name or IP address that was dialled.
  [[nodiscard]] virtual Result<std::unique_ptr<TlsStream>> open(const std::string& host) const = 0;
};

}  // namespace redislock::net
