#include "compiler/api/writers/json_writer.hpp"

#include <fmt/compile.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "compiler/model/domain.hpp"

namespace sepset {

std::string json_quote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

JsonWriter& JsonWriter::open(char opener, char closer, JsonLayout layout) {
  raw({&opener, 1});
  const bool may_break = !compact_ && (levels_.empty() || levels_.back().multiline);
  levels_.push_back({closer, may_break && layout == kLines});
  return *this;
}

JsonWriter& JsonWriter::end() {
  const Level level = levels_.back();
  levels_.pop_back();
  if (level.multiline && !level.empty) new_line();
  text_ += level.closer;
  return *this;
}

JsonWriter& JsonWriter::quoted_key(std::string_view quoted) {
  raw(quoted);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

JsonWriter& JsonWriter::strings(const std::vector<std::string>& texts) {
  begin_array();
  for (const std::string& text : texts) string(text);
  return end();
}

JsonWriter& JsonWriter::number(double value) {
  if (!std::isfinite(value)) throw std::logic_error("a result is not a finite number");
  if (value == std::floor(value)) return raw(format_number(value));
  std::array<char, 32> digits;
  return raw({digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value)});
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  constexpr std::size_t kPiece = 1 << 20;
  if (sink_ != nullptr && text_.size() > kPiece) {
    sink_(text_);
    text_.clear();
  }
  if (!std::exchange(after_key_, false) && !levels_.empty()) {
    Level& level = levels_.back();
    if (!std::exchange(level.empty, false)) text_ += level.multiline ? "," : ", ";
    if (level.multiline) new_line();
  }
  text_ += json;
  return *this;
}

std::string JsonWriter::finish() {
  text_ += '\n';
  if (sink_ != nullptr) sink_(std::exchange(text_, {}));
  return std::exchange(text_, {});
}

void JsonWriter::new_line() {
  text_ += '\n';
  text_.append(2 * levels_.size(), ' ');
}

}  // namespace sepset
