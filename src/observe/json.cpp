#include <fmt/format.h>

#include <optional>
#include <redislock/diagnose.hpp>
#include <redislock/lock_info.hpp>

#include "support/text.hpp"

namespace redislock {
namespace {

/// It escapes more than JSON demands, as the text may reach a terminal.
std::string json_character(char32_t code, std::string_view bytes) {
  if (disturbs_a_line(code)) return fmt::format("\\u{:04x}", static_cast<std::uint32_t>(code));
  return (code == '"' || code == '\\' ? "\\" : "") + std::string{bytes};
}

class Object {
 public:
  /// JSON cannot hold bytes that are not UTF-8, so a value with any is repeated in hexadecimal.
  Object& text(std::string_view key, std::string_view bytes) {
    std::string value;
    bool exact = true;
    for (std::string_view rest = bytes; !rest.empty();) {
      const auto next = first_character(rest);
      exact = exact && next;
      value += next ? json_character(next->code, rest.substr(0, next->length)) : "\\ufffd";
      rest.remove_prefix(next ? next->length : 1);
    }
    raw(key, '"' + value + '"');
    return exact ? *this : text(fmt::format("{}_hex", key), hexadecimal(bytes));
  }

  Object& number(std::string_view key, std::optional<std::int64_t> value) {
    return raw(key, value ? std::to_string(*value) : "null");
  }

  Object& seconds(std::string_view key, std::optional<Duration> span) {
    return raw(key, span ? fmt::format("{}", std::chrono::duration<double>{*span}.count()) : "null");
  }

  template <class Item>
  Object& array(std::string_view key, const std::vector<Item>& items) {
    std::string value;
    for (const Item& item : items) value += (value.empty() ? "" : ",") + to_json(item);
    return raw(key, '[' + value + ']');
  }

  [[nodiscard]] std::string close() const { return '{' + members_ + '}'; }

 private:
  static std::string hexadecimal(std::string_view bytes) {
    std::string digits;
    for (const char byte : bytes) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    return digits;
  }

  Object& raw(std::string_view key, std::string_view value) {
    members_ += fmt::format("{}\"{}\":{}", members_.empty() ? "" : ",", key, value);
    return *this;
  }

  std::string members_;
};

Object describe(const Party& party) {
  return Object{}
      .text("id", party.id)
      .text("role", party.role)
      .text("host", party.host)
      .number("pid", party.pid)
      .text("label", party.label)
      .number("permits", party.permits);
}

}  // namespace

std::string to_json(const Holder& holder) {
  return describe(holder)
      .seconds("held_for", holder.held_for)
      .seconds("time_left", holder.time_left)
      .number("depth", holder.depth)
      .close();
}

std::string to_json(const Waiter& waiter) {
  return describe(waiter).seconds("waiting_for", waiter.waiting_for).close();
}

std::string to_json(const LockInfo& info) {
  return Object{}
      .text("name", info.name)
      .text("kind", to_string(info.kind))
      .array("holders", info.holders)
      .array("waiters", info.waiters)
      .seconds("time_left", info.time_left)
      .number("limit", info.limit)
      .number("count", info.count)
      .close();
}

std::string to_json(const Finding& finding) {
  return Object{}
      .text("server", finding.server)
      .text("check", finding.check)
      .text("severity", to_string(finding.severity))
      .text("message", finding.message)
      .text("advice", finding.advice)
      .close();
}

}  // namespace redislock
