// Evidence as JSON. It is read as a stream of events: a document would lose the places for
// messages, keep only one of two equal keys, and cost a heap object per pixel of an image.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_set>

#include "compiler/data/json_text.hpp"
#include "compiler/formats/readers.hpp"
#include "compiler/formats/scanner.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset::formats {
namespace {

// What a JSON value gives evidence for: a variable, or the part of an array from `axis` inwards.
struct Slot {
  const Variable* variable = nullptr;
  VarRange range;
  std::size_t axis = 0;

  [[nodiscard]] bool single() const { return axis == variable->axes.size(); }
  [[nodiscard]] std::size_t length() const { return variable->axes[axis].size; }
  [[nodiscard]] Slot part(std::size_t index) const {
    const auto size = static_cast<VarId>(range.count / length());
    return {variable, {range.first + static_cast<VarId>(index) * size, size}, axis + 1};
  }
};

// An open bracket or brace.
struct Frame {
  enum class Kind : std::uint8_t { variables, list, labels, likelihood, site };

  Kind kind;
  Span span;
  Slot slot;
  Slot keyed;             // what the last key named
  std::size_t index = 0;  // a list's next item, or the state that a likelihood's last key named
  std::unordered_set<std::string> keys;
  std::vector<double> weights;  // or the place of a site
};

// Calls `lookup` with a Location only if it is going to fail: finding one scans the file.
template <class Lookup>
auto located(Span span, Lookup lookup) {
  try {
    return lookup(Location{});
  } catch (const InputError&) {
    return lookup(locate(span));
  }
}

// Empty unless `text` is no token of JSON.
std::string hint_for(std::string_view text) {
  if (text.empty() || text.find_first_of("\"-0123456789{}[]:,") == 0) return "";
  if (text == "true" || text == "false" || text == "null") return "";
  if (text.starts_with('/') || text.starts_with('#')) return "JSON has no comments";
  return "JSON puts names and states in double quotes, and has null for a missing value";
}

class EvidenceReader {
 public:
  EvidenceReader(const Source& source, const Model& model)
      : source_(source), model_(model), unread_(source.text) {}

  Evidence read() {
    nlohmann::json::sax_parse(unread_, this);
    return std::move(evidence_);
  }

  bool null() {
    next_slot(token());
    return true;
  }
  bool boolean(bool value) { return scalar(value ? "true" : "false", token()); }
  bool number_integer(std::int64_t /*value*/) { return number(); }
  bool number_unsigned(std::uint64_t /*value*/) { return number(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return number(); }
  bool string(const std::string& text) { return scalar(text, token()); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_object(std::size_t /*size*/) {
    const Span span = token();
    if (frames_.empty()) {
      frames_.push_back({Frame::Kind::variables, span});
      return true;
    }
    const Slot slot = next_slot(span);
    if (!slot.single()) {
      if (!slot.variable->axes[slot.axis].labels) fail_shape(slot, span);
      frames_.push_back({Frame::Kind::labels, span, slot});
    } else if (slot.variable->domain.finite()) {
      frames_.push_back({Frame::Kind::likelihood, span, slot});
      frames_.back().weights.assign(slot.variable->domain.size(), -1);
    } else {
      fail(span,
           fmt::format("{} has no list of states, so it cannot take a likelihood", name_of(slot)));
    }
    return true;
  }

  bool key(const std::string& text) {
    const Span span = token();
    Frame& frame = frames_.back();
    if (!frame.keys.insert(text).second) {
      fail(span, fmt::format("the key {} is given twice", quote(text)));
    }
    if (frame.kind == Frame::Kind::variables) {
      const Target target =
          located(span, [&](const Location& place) { return require_target(model_, text, place); });
      const Variable& variable = model_.variables[target.variable];
      frame.keyed = {&variable, model_.range_of(target), target.element ? variable.axes.size() : 0};
    } else if (frame.kind == Frame::Kind::labels) {
      const Domain& labels = *frame.slot.variable->axes[frame.slot.axis].labels;
      const std::optional<State> index = labels.find_text(text);
      if (!index) {
        fail(span,
             fmt::format("{} is not an index of {}", quote(text), quote(frame.slot.variable->name)),
             "its indices here are " + labels.describe());
      }
      frame.keyed = frame.slot.part(*index);
    } else {
      frame.index = static_cast<std::size_t>(value_of(*frame.slot.variable, text, span));
      if (frame.weights[frame.index] >= 0) {
        fail(span, fmt::format("the state {} is given twice", quote(text)));
      }
    }
    return true;
  }

  bool end_object() {
    Frame& frame = frames_.back();
    const Span span = join(frame.span, token());
    if (frame.kind == Frame::Kind::likelihood) {
      for (double& weight : frame.weights) weight = std::max(weight, 0.0);
      if (std::ranges::max(frame.weights) == 0) {
        fail(span, fmt::format("the likelihood of {} is 0 in every state", name_of(frame.slot)));
      }
      if (!evidence_.set_likelihood(*frame.slot.variable, frame.slot.range.first,
                                    std::move(frame.weights))) {
        fail_conflict(frame.slot.range.first, span);
      }
    }
    frames_.pop_back();
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    const Span span = token();
    const Slot slot = next_slot(span);
    if (slot.single() && slot.variable->domain.grid() != nullptr) {
      frames_.push_back({Frame::Kind::site, span, slot});
      return true;
    }
    if (slot.single()) {
      fail(span, fmt::format("{} is one variable, but is given a list", name_of(slot)),
           R"(give a state, or a likelihood such as {"no": 0.2, "yes": 0.8})");
    }
    frames_.push_back({Frame::Kind::list, span, slot});
    return true;
  }

  bool end_array() {
    const Frame& frame = frames_.back();
    const Span span = join(frame.span, token());
    if (frame.kind == Frame::Kind::site) {
      const std::string place = fmt::format("[{}]", fmt::join(frame.weights, ", "));
      observe(frame.slot, value_of(*frame.slot.variable, place, span), span);
    } else if (frame.index != frame.slot.length()) {
      fail_shape(frame.slot, span);
    }
    frames_.pop_back();
    return true;
  }

  [[noreturn]] bool parse_error(std::size_t position, const std::string& /*token*/,
                                const std::exception& error) {
    const auto end = static_cast<std::uint32_t>(std::min(position, source_.text.size()));
    const Span span{&source_, std::min(token().begin, end), end};
    fail(span, describe_json_error(error), hint_for(span.text()));
  }

 private:
  // The place of the token just reported.
  Span token() {
    const std::string& text = source_.text;
    const std::size_t end = text.size() - unread_.rdbuf()->in_avail();
    const std::size_t begin = std::min(text.find_first_not_of(" \t\r\n,:", token_end_), end);
    token_end_ = end;
    return {&source_, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)};
  }

  Slot next_slot(Span span) {
    if (frames_.empty()) {
      fail(span, "evidence must be a JSON object",
           R"(such as {"rain": "yes", "x[0,1]": 1}; the name of a UAI file ends in .evid)");
    }
    Frame& frame = frames_.back();
    if (frame.kind == Frame::Kind::likelihood) {
      fail(span, "a likelihood needs a number for this state");
    }
    if (frame.kind == Frame::Kind::site) fail(span, "a site is a list of numbers, such as [3, 4]");
    if (frame.kind != Frame::Kind::list) return frame.keyed;
    if (frame.index == frame.slot.length()) fail_shape(frame.slot, span);
    return frame.slot.part(frame.index++);
  }

  bool number() {
    Span span = token();
    // The parser has read one character more.
    span.end = span.begin + static_cast<std::uint32_t>(span.text().find_last_of("0123456789") + 1);
    token_end_ = span.end;
    return scalar(span.text(), span, true);
  }

  bool weight(std::string_view text, Span span) {
    if (text.starts_with('-')) fail(span, "a likelihood cannot be negative");
    Frame& frame = frames_.back();
    frame.weights[frame.index] = weight_of({Token::Kind::word, text, span});
    return true;
  }

  bool scalar(std::string_view text, Span span, bool is_number = false) {
    if (!frames_.empty() && frames_.back().kind == Frame::Kind::likelihood)
      return weight(text, span);
    if (is_number && !frames_.empty() && frames_.back().kind == Frame::Kind::site) {
      frames_.back().weights.push_back(parse_number(text).value_or(-1));
      return true;
    }
    const Slot slot = next_slot(span);
    const Variable& variable = *slot.variable;
    if (text == "_" && !(variable.domain.finite() && variable.domain.find_text(text))) {
      for (VarId v = slot.range.first; v < slot.range.end(); ++v) {
        if (!evidence_.withdraw(variable, v)) fail_conflict(v, span);
      }
      return true;
    }
    if (!slot.single()) fail_shape(slot, span);
    std::optional<double> value =
        find_saved_state(variable.domain, text, is_number ? parse_number(text) : std::nullopt);
    if (!value) value = value_of(variable, text, span);
    observe(slot, *value, span);
    return true;
  }

  void observe(const Slot& slot, double value, Span span) {
    if (!evidence_.observe(*slot.variable, slot.range.first, value))
      fail_conflict(slot.range.first, span);
  }

  static double value_of(const Variable& variable, std::string_view text, Span span) {
    return located(span,
                   [&](const Location& place) { return require_value(variable, text, place); });
  }

  [[nodiscard]] std::string name_of(const Slot& slot) const {
    return quote(model_.name_of(slot.range.first));
  }

  [[noreturn]] static void fail_shape(const Slot& slot, Span span) {
    std::string shape;
    for (const Axis& axis : slot.variable->axes) {
      shape += (shape.empty() ? "" : ", ") + std::to_string(axis.size);
    }
    fail(span,
         fmt::format("{} has the shape [{}], which needs a list of {} here",
                     quote(slot.variable->name), shape, counted(slot.length(), "item")),
         "null stands for an element that is not observed");
  }

  [[noreturn]] void fail_conflict(VarId v, Span span) const {
    fail(span, fmt::format("this file already gives {} other evidence", quote(model_.name_of(v))));
  }

  const Source& source_;
  const Model& model_;
  std::istringstream unread_;  // shows how far the parser has read, which its events don't tell
  std::size_t token_end_ = 0;
  std::vector<Frame> frames_;
  Evidence evidence_;
};

}  // namespace

Evidence read_json_evidence(const Source& source, const Model& model) {
  return EvidenceReader({source.name, with_nan_as_null(source.text)}, model).read();
}

}  // namespace sepset::formats
