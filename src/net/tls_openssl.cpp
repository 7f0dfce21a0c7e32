#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <new>
#include <system_error>
#include <utility>

#include "net/tls.hpp"
#include "support/text.hpp"

namespace redislock::net {
namespace {

using SslPtr = std::unique_ptr<SSL, decltype(&SSL_free)>;
using ContextPtr = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

/// The root cause in this thread's error queue. The queue is left empty, as the host may use OpenSSL too.
std::string take_cause() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(error) == ERR_LIB_SYS) return std::generic_category().message(ERR_GET_REASON(error));
  const char* const reason = ERR_reason_error_string(error);
  return reason ? reason : "no reason given";
}

Failure setup_failure() { return {Errc::tls, "cannot set up TLS: " + take_cause()}; }

Failure unusable_file(std::string_view option, std::string_view path) {
  return {Errc::tls, fmt::format("cannot load {} \"{}\": {}", option, printable(path), take_cause())};
}

class Stream final : public TlsStream {
 public:
  Stream(SslPtr ssl, std::string name) : ssl_{std::move(ssl)}, name_{std::move(name)} {}

  void take(std::string_view ciphertext) override {
    const int size = static_cast<int>(ciphertext.size());
    if (BIO_write(SSL_get_rbio(ssl_.get()), ciphertext.data(), size) != size) throw std::bad_alloc{};
  }

  Result<bool> shake_hands(ByteQueue& wire) override {
    const auto done = step(wire, [&] { return SSL_connect(ssl_.get()); });
    if (!done) return done.failure();
    return *done > 0;
  }

  Result<std::size_t> decrypt(std::span<char> plaintext, ByteQueue& wire) override {
    if (!SSL_has_pending(ssl_.get()) && BIO_ctrl_pending(SSL_get_rbio(ssl_.get())) == 0) {
      return std::size_t{0};
    }
    auto count = step(
        wire, [&] { return SSL_read(ssl_.get(), plaintext.data(), static_cast<int>(plaintext.size())); });
    accepted_ = accepted_ || (count && *count > 0);
    return count;
  }

  Result<Done> encrypt(std::string_view plaintext, ByteQueue& wire) override {
    // A record at a time, because a memory BIO never shrinks.
    while (!plaintext.empty()) {
      const auto size = static_cast<int>(std::min<std::size_t>(plaintext.size(), SSL3_RT_MAX_PLAIN_LENGTH));
      const auto count = step(wire, [&] { return SSL_write(ssl_.get(), plaintext.data(), size); });
      if (!count) return count.failure();
      if (*count == 0) return Failure{Errc::protocol_error, "the server began a second TLS handshake"};
      plaintext.remove_prefix(*count);
    }
    return Done{};
  }

 private:
  /// Makes one call of OpenSSL, and collects its output. The result is 0 if the call needs more input.
  template <class Call>
  Result<std::size_t> step(ByteQueue& wire, Call call) {
    if (ERR_peek_error() != 0) ERR_clear_error();
    const int result = call();
    const int error = SSL_get_error(ssl_.get(), result);

    BIO* const output = SSL_get_wbio(ssl_.get());
    if (const std::size_t pending = BIO_ctrl_pending(output); pending > 0) {
      char* const room = wire.prepare(pending);
      wire.commit(room + BIO_read(output, room, static_cast<int>(pending)));
    }
    if (error == SSL_ERROR_NONE) return static_cast<std::size_t>(result);
    if (error == SSL_ERROR_WANT_READ) return std::size_t{0};
    if (error == SSL_ERROR_ZERO_RETURN) return Failure{Errc::unavailable, "the server closed the connection"};
    return fault();
  }

  Failure fault() const {
    const std::string cause = take_cause();
    if (accepted_) return {Errc::protocol_error, "the TLS stream broke: " + cause};
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK || SSL_get_verify_mode(ssl_.get()) == SSL_VERIFY_NONE) {
      return {Errc::tls, "the TLS handshake failed: " + cause};
    }
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
      return {Errc::tls,
              fmt::format("the server's certificate is not for \"{}\"; server_name sets the name to expect",
                          printable(name_))};
    }
    return {Errc::tls, fmt::format("the server's certificate is not trusted ({}); ca_file sets whom to trust",
                                   X509_verify_cert_error_string(verdict))};
  }

  SslPtr ssl_;
  std::string name_;
  /// Whether data has come. In TLS 1.3 a server refuses the client's certificate after the handshake.
  bool accepted_{false};
};

class Context final : public TlsContext {
 public:
  Context(ContextPtr context, TlsOptions options)
      : context_{std::move(context)}, options_{std::move(options)} {}

  Result<std::unique_ptr<TlsStream>> open(const std::string& host) const override {
    SslPtr ssl{SSL_new(context_.get()), &SSL_free};
    if (!ssl) return setup_failure();
    SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(ssl.get()) || !SSL_get_wbio(ssl.get())) return setup_failure();

    std::string name = options_.server_name.empty() ? host : options_.server_name;
    // Certificates have neither the final dot of an absolute name nor the zone of an IPv6 address.
    if (name.ends_with('.')) name.pop_back();
    name.erase(std::min(name.find('%'), name.size()));
    // To OpenSSL, no name means any name, and a leading dot any subdomain.
    if (name.empty() || name.starts_with('.') || name.find('\0') != std::string::npos) {
      return Failure{Errc::tls, fmt::format("\"{}\" is not a host name", printable(name))};
    }
    if (!expect(*ssl, name)) return setup_failure();
    return std::unique_ptr<TlsStream>{std::make_unique<Stream>(std::move(ssl), std::move(name))};
  }

 private:
  bool expect(SSL& ssl, const std::string& name) const {
    const std::unique_ptr<ASN1_OCTET_STRING, decltype(&ASN1_OCTET_STRING_free)> ip{
        a2i_IPADDRESS(name.c_str()), &ASN1_OCTET_STRING_free};
    // SNI is for names only.
    if (!ip && SSL_set_tlsext_host_name(&ssl, name.c_str()) != 1) return false;
    if (options_.verify != TlsVerify::full) return true;

    X509_VERIFY_PARAM* const checks = SSL_get0_param(&ssl);
    if (ip) return X509_VERIFY_PARAM_set1_ip_asc(checks, name.c_str()) == 1;
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1;
  }

  ContextPtr context_;
  TlsOptions options_;
};

Result<Done> load_trust(SSL_CTX& context, const TlsOptions& options) {
  if (options.verify == TlsVerify::none) return Done{};
  SSL_CTX_set_verify(&context, SSL_VERIFY_PEER, nullptr);
  if (options.ca_file.empty()) {
    if (SSL_CTX_set_default_verify_paths(&context) != 1) return setup_failure();
  } else if (SSL_CTX_load_verify_locations(&context, options.ca_file.c_str(), nullptr) != 1) {
    return unusable_file("ca_file", options.ca_file);
  }
  return Done{};
}

Result<Done> load_identity(SSL_CTX& context, const TlsOptions& options) {
  if (options.cert_file.empty()) return Done{};
  // OpenSSL would ask on the terminal for the passphrase of an encrypted key.
  SSL_CTX_set_default_passwd_cb(&context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(&context, options.cert_file.c_str()) != 1) {
    return unusable_file("cert_file", options.cert_file);
  }
  const std::string& key_file = options.key_file.empty() ? options.cert_file : options.key_file;
  if (SSL_CTX_use_PrivateKey_file(&context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(&context) != 1) {
    return unusable_file("an unencrypted key for cert_file from", key_file);
  }
  return Done{};
}

}  // namespace

Result<std::unique_ptr<TlsContext>> TlsContext::load(const TlsOptions& options) {
  // A static guard may release its lock after OpenSSL's exit handler would have run.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ERR_clear_error();
  ContextPtr context{SSL_CTX_new(TLS_client_method()), &SSL_CTX_free};
  if (!context) return setup_failure();
  // The system's policy may already ask for more.
  if (SSL_CTX_get_min_proto_version(context.get()) < TLS1_2_VERSION &&
      SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) != 1) {
    return setup_failure();
  }
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  if (const auto trust = load_trust(*context, options); !trust) return trust.failure();
  if (const auto identity = load_identity(*context, options); !identity) return identity.failure();
  return std::unique_ptr<TlsContext>{std::make_unique<Context>(std::move(context), options)};
}

}  // namespace redislock::net
