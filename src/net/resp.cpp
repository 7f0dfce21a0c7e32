#include "net/resp.hpp"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <charconv>
#include <new>
#include <string>
#include <utility>

#include "support/text.hpp"

namespace redislock::net {
namespace {

/// A type byte, 20 digits and a line end.
constexpr std::size_t longest_header = 23;
constexpr const char* too_large = "it is too large";
constexpr const char* not_resp2 = "it is not RESP2";

char* put_line_end(char* out) noexcept {
  *out++ = '\r';
  *out++ = '\n';
  return out;
}

char* put_header(char* out, char type, std::size_t count) noexcept {
  *out = type;
  return put_line_end(std::to_chars(out + 1, out + longest_header, count).ptr);
}

Failure bad_reply(std::string_view why) {
  return {Errc::protocol_error, "the reply cannot be read: " + printable(why)};
}

}  // namespace

/// Builds one reply at a time from the values that hiredis reads. hiredis only borrows the pointers.
class ReplyBuilder {
 public:
  static redisReplyObjectFunctions* functions() {
    static redisReplyObjectFunctions table = [] {
      redisReplyObjectFunctions made{};
      made.createString = [](const redisReadTask* task, char* text, std::size_t size) {
        return add(*task, size, [&](Reply& value) { value.text.assign(text, size); });
      };
      // The count is an int before hiredis 1.0.
      made.createArray = [](const redisReadTask* task, auto count) {
        return add_array(*task, static_cast<std::size_t>(count));
      };
      made.createInteger = [](const redisReadTask* task, long long integer) {
        return add(*task, 0, [&](Reply& value) { value.integer = integer; });
      };
      made.createNil = [](const redisReadTask* task) {
        return add(*task, 0, [](Reply& value) { value.type = Reply::Type::nil; });
      };
#if HIREDIS_MAJOR >= 1
      made.createDouble = [](const redisReadTask* task, double, char*, std::size_t) {
        return of(*task).refuse(not_resp2);
      };
      made.createBool = [](const redisReadTask* task, int) { return of(*task).refuse(not_resp2); };
#endif
      return made;
    }();
    return &table;
  }

  void move_to(std::vector<Reply>& replies) {
    replies.push_back(std::move(root_));
    root_.integer = 0;
    root_.text.clear();
    bytes_ = values_ = 0;
  }

  [[nodiscard]] bool has_room_for(std::size_t bytes) const noexcept {
    return bytes <= max_reply_bytes - bytes_;
  }
  /// Why a value was refused, which hiredis reports as a lack of memory. Null if none was.
  [[nodiscard]] const char* refusal() const noexcept { return refusal_; }

 private:
  static ReplyBuilder& of(const redisReadTask& task) noexcept {
    return *static_cast<ReplyBuilder*>(task.privdata);
  }

  /// Nil for the types of RESP3, which hiredis reads from 1.0 on.
  static Reply::Type type_of(const redisReadTask& task) noexcept {
    switch (task.type) {
      case REDIS_REPLY_STRING:
        return Reply::Type::string;
      case REDIS_REPLY_ARRAY:
        return Reply::Type::array;
      case REDIS_REPLY_INTEGER:
        return Reply::Type::integer;
      case REDIS_REPLY_STATUS:
        return Reply::Type::status;
      case REDIS_REPLY_ERROR:
        return Reply::Type::error;
      default:
        return Reply::Type::nil;
    }
  }

  template <class Fill>
  static void* add(const redisReadTask& task, std::size_t bytes, Fill fill) noexcept {
    ReplyBuilder& self = of(task);
    const Reply::Type type = type_of(task);
    if (type == Reply::Type::nil) return self.refuse(not_resp2);
    if (!self.has_room_for(bytes)) return self.refuse(too_large);
    self.bytes_ += bytes;
    try {
      // An array grows only once its last element is whole, so the parents that hiredis holds never move.
      Reply& value =
          task.parent ? static_cast<Reply*>(task.parent->obj)->elements.emplace_back() : self.root_;
      value.type = type;
      fill(value);
      return &value;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  static void* add_array(const redisReadTask& task, std::size_t count) noexcept {
    ReplyBuilder& self = of(task);
    std::size_t depth = 1;
    for (const redisReadTask* above = task.parent; above; above = above->parent) ++depth;
    if (depth > max_reply_depth) return self.refuse("it is nested too deeply");
    if (count > max_reply_values - self.values_) return self.refuse(too_large);
    self.values_ += count;
    constexpr std::size_t taken_on_trust = 256;
    return add(task, 0, [&](Reply& value) { value.elements.reserve(std::min(count, taken_on_trust)); });
  }

  void* refuse(const char* why) noexcept {
    refusal_ = why;
    return nullptr;
  }

  Reply root_;
  std::size_t bytes_{0};
  std::size_t values_{0};
  const char* refusal_{nullptr};
};

void encode_command(std::span<const std::string_view> words, ByteQueue& output) {
  std::size_t most = longest_header;
  for (const std::string_view word : words) most += longest_header + word.size() + 2;
  char* out = put_header(output.prepare(most), '*', words.size());
  for (const std::string_view word : words) {
    out = put_line_end(std::copy(word.begin(), word.end(), put_header(out, '$', word.size())));
  }
  output.commit(out);
}

class ReplyParser::State {
 public:
  State() { renew_reader(); }

  Result<Done> feed(std::string_view bytes, std::vector<Reply>& replies) {
    if (redisReaderFeed(reader_.get(), bytes.data(), bytes.size()) != REDIS_OK) return fault();
    swollen_ = swollen_ || reader_->len > ByteQueue::kept_capacity;
    while (!unread().empty()) {
      void* whole = nullptr;
      if (redisReaderGetReply(reader_.get(), &whole) != REDIS_OK) return fault();
      if (!whole) return check_unfinished_value();
      builder_.move_to(replies);
    }
    if (swollen_) renew_reader();
    return Done{};
  }

 private:
  void renew_reader() {
    reader_.reset(redisReaderCreateWithFunctions(ReplyBuilder::functions()));
    if (!reader_) throw std::bad_alloc{};
    reader_->privdata = &builder_;
    swollen_ = false;
  }

  std::string_view unread() const noexcept {
    return {reader_->buf + reader_->pos, reader_->len - reader_->pos};
  }

  Failure fault() const { return bad_reply(builder_.refusal() ? builder_.refusal() : reader_->errstr); }

  /// hiredis would buffer a string or a line of any length. It leaves a whole line unread only if that is
  /// the length of a string which has yet to arrive.
  Result<Done> check_unfinished_value() const {
    const std::string_view rest = unread();
    const std::size_t line_end = rest.substr(0, longest_header).find("\r\n");
    if (line_end == std::string_view::npos) {
      if (rest.size() > max_reply_line) return bad_reply("a line has no end");
    } else if (!builder_.has_room_for(
                   static_cast<std::size_t>(to_integer(rest.substr(0, line_end)).value_or(-1)))) {
      return bad_reply(too_large);
    }
    return Done{};
  }

  ReplyBuilder builder_;
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_{nullptr, &redisReaderFree};
  bool swollen_{false};
};

ReplyParser::ReplyParser() : state_{std::make_unique<State>()} {}
ReplyParser::~ReplyParser() = default;

Result<Done> ReplyParser::feed(std::string_view bytes, std::vector<Reply>& replies) {
  // hiredis moves all that it has buffered after each KiB that it reads, so it is given little at a time.
  constexpr std::size_t slice = 4096;
  for (std::size_t at = 0; at < bytes.size(); at += slice) {
    if (auto fed = state_->feed(bytes.substr(at, slice), replies); !fed) return fed;
  }
  return Done{};
}

}  // namespace redislock::net
