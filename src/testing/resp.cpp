#include "testing/resp.hpp"

#include <cctype>
#include <charconv>
#include <utility>

namespace redislock::testing::detail {
namespace {

using Status = Frame::Status;
constexpr std::string_view line_end = "\r\n";

Status parse_value(std::string_view& rest, Reply& value);

Status parse_string(std::string_view& rest, std::size_t size, Reply& value) {
  if (rest.size() < size + line_end.size()) return Status::incomplete;
  value.type = Reply::Type::string;
  value.text = rest.substr(0, size);
  rest.remove_prefix(size + line_end.size());
  return Status::complete;
}

Status parse_array(std::string_view& rest, std::size_t size, Reply& value) {
  value.type = Reply::Type::array;
  while (value.elements.size() < size) {
    const Status status = parse_value(rest, value.elements.emplace_back());
    if (status != Status::complete) return status;
  }
  return Status::complete;
}

Status parse_value(std::string_view& rest, Reply& value) {
  if (rest.empty()) return Status::incomplete;
  const char kind = rest.front();
  if (std::string_view{"+-:$*"}.find(kind) == std::string_view::npos) return Status::malformed;
  const std::size_t end = rest.find(line_end);
  if (end == std::string_view::npos) return Status::incomplete;
  const std::string_view line = rest.substr(1, end - 1);
  rest.remove_prefix(end + line_end.size());

  if (kind == '+' || kind == '-') {
    value.type = kind == '+' ? Reply::Type::status : Reply::Type::error;
    value.text = line;
    return Status::complete;
  }
  std::int64_t number = 0;
  if (std::from_chars(line.data(), line.data() + line.size(), number).ec != std::errc{}) {
    return Status::malformed;
  }
  if (kind == ':') {
    value.type = Reply::Type::integer;
    value.integer = number;
    return Status::complete;
  }
  if (number < 0) return Status::complete;
  const auto size = static_cast<std::size_t>(number);
  return kind == '$' ? parse_string(rest, size, value) : parse_array(rest, size, value);
}

}  // namespace

Frame parse_frame(std::string_view bytes) {
  Frame frame;
  std::string_view rest = bytes;
  frame.status = parse_value(rest, frame.value);
  frame.size = bytes.size() - rest.size();
  return frame;
}

std::string encode_command(const Command& command) {
  std::string bytes = "*" + std::to_string(command.size()) + "\r\n";
  for (const std::string& word : command) bytes += "$" + std::to_string(word.size()) + "\r\n" + word + "\r\n";
  return bytes;
}

Command to_command(Reply request) {
  Command command;
  for (Reply& word : request.elements) command.push_back(std::move(word.text));
  if (command.empty()) command.emplace_back();
  for (char& c : command.front()) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return command;
}

}  // namespace redislock::testing::detail
