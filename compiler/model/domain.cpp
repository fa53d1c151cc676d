#include "compiler/model/domain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/diagnostics/utf8.hpp"
#include "runtime/graph/grid.hpp"

namespace sepset {
namespace {

// The positions of `values` in ascending order of value.
template <class T>
std::shared_ptr<const std::vector<State>> sorted_positions(const std::vector<T>& values) {
  std::vector<State> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](State a, State b) { return values[a] < values[b]; });
  return std::make_shared<const std::vector<State>>(std::move(order));
}

template <class T, class Key>
std::optional<State> find_position(const std::vector<T>& values, const std::vector<State>& order,
                                   const Key& key) {
  const auto at =
      std::ranges::partition_point(order, [&](State state) { return values[state] < key; });
  if (at == order.end() || values[*at] != key) return std::nullopt;
  return *at;
}

// "[3, 4]", "(3,4)" or "3 4"
std::optional<State> find_site(const Grid& grid, std::string_view text) {
  text = trimmed(text);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')')))
    text = text.substr(1, text.size() - 2);
  double site = 0;
  bool first = true;
  for (const std::size_t size : grid.shape()) {
    text = trimmed(text);
    if (!std::exchange(first, false) && text.starts_with(',')) text = trimmed(text.substr(1));
    const std::string_view word = text.substr(0, text.find_first_of(", "));
    const double place = parse_number(word).value_or(-1);
    if (place < 0 || place >= static_cast<double>(size) || place != std::floor(place))
      return std::nullopt;
    site = site * static_cast<double>(size) + place;
    text.remove_prefix(word.size());
  }
  return trimmed(text).empty() ? std::optional(static_cast<State>(site)) : std::nullopt;
}

}  // namespace

Domain Domain::named(std::vector<std::string> names) {
  Domain domain(Kind::named, static_cast<State>(names.size()));
  domain.by_value_ = sorted_positions(names);
  domain.names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
  return domain;
}

Domain Domain::numeric(std::vector<double> numbers) {
  Domain domain(Kind::numeric, static_cast<State>(numbers.size()));
  domain.by_value_ = sorted_positions(numbers);
  domain.numbers_ = std::make_shared<const std::vector<double>>(std::move(numbers));
  return domain;
}

Domain Domain::range(double first, State size) {
  Domain domain(Kind::numeric, size);
  domain.first_ = first;
  return domain;
}

Domain Domain::listed(std::vector<double> numbers) {
  const Domain whole = range(std::floor(numbers.at(0)), static_cast<State>(numbers.size()));
  const Domain any = numeric(std::move(numbers));
  return any == whole ? whole : any;
}

Domain Domain::sites(const Grid& grid) {
  Domain domain(Kind::named, static_cast<State>(grid.sites()));
  domain.grid_ = std::make_shared<const Grid>(grid);
  return domain;
}

Domain Domain::between(double low, double high) {
  Domain domain = real();
  domain.low_ = low;
  domain.high_ = high;
  return domain;
}

Domain Domain::simplex(Domain parts) {
  Domain domain = probability();
  domain.parts_ = std::make_shared<const Domain>(std::move(parts));
  return domain;
}

bool Domain::admits(double value) const {
  return kind_ == Kind::integer ? value == std::floor(value) : value >= low_ && value <= high_;
}

std::string_view Domain::describe_value() const {
  if (kind_ == Kind::integer) return "a whole number";
  return high_ == 1 ? "a number from 0 to 1" : low_ > 0 ? "a number above 0" : "a number";
}

const std::vector<std::string>& Domain::names() const {
  static const std::vector<std::string> none;
  return names_ ? *names_ : none;
}

std::string Domain::text(State state) const {
  if (grid_) return fmt::format("[{}]", fmt::join(grid_->place(state), ", "));
  if (kind_ == Kind::named) return (*names_)[state];
  if (kind_ == Kind::boolean) return state == 0 ? "false" : "true";
  return format_number(number(state));
}

std::string Domain::describe() const {
  if (kind_ == Kind::unspecified) return "no domain";
  if (kind_ == Kind::boolean) return "bool";
  if (grid_) return fmt::format("grid({})", fmt::join(grid_->shape(), ", "));
  if (parts_) return fmt::format("simplex({})", parts_->size());
  if (kind_ == Kind::real) return high_ == 1 ? "probability" : low_ > 0 ? "positive" : "real";
  if (kind_ == Kind::integer) return "int";
  if (kind_ == Kind::numeric && !numbers_ && size_ > 0) return text(0) + ".." + text(size_ - 1);
  constexpr State kShown = 10;
  std::string list;
  for (State state = 0; state < std::min(size_, kShown); ++state) {
    list += (state > 0 ? ", " : "") + text(state);
  }
  return "{" + list + (size_ > kShown ? fmt::format(", ... {} more}}", size_ - kShown) : "}");
}

std::optional<State> Domain::find_number(double value) const {
  if (numbers_) return find_position(*numbers_, *by_value_, value);
  const double position = value - first_;
  const bool in_range = position >= 0 && position < size_;
  if (kind_ == Kind::named || !in_range) return std::nullopt;
  const auto state = static_cast<State>(position);
  if (number(state) != value) return std::nullopt;
  return state;
}

std::optional<State> Domain::find_text(std::string_view text) const {
  if (grid_) return find_site(*grid_, text);
  if (kind_ == Kind::named) {
    const auto find = [&](std::string_view name) {
      return find_position(*names_, *by_value_, name);
    };
    if (const std::optional<State> exact = find(text)) return exact;
    // Weka names a bin '(0-5]', apostrophes included, and its CSV files quote that once more.
    if (text.size() >= 6 && text.starts_with(R"('\')") && text.ends_with(R"(\'')")) {
      text = text.substr(3, text.size() - 6);
    }
    return find(std::string("'").append(text).append("'"));
  }
  if (const std::optional<double> value = parse_number(text)) return find_number(*value);
  if (kind_ != Kind::boolean) return std::nullopt;
  const std::string word = lower_case(text);
  if (word != "true" && word != "false") return std::nullopt;
  return word == "true" ? 1 : 0;
}

bool Domain::operator==(const Domain& other) const {
  if (kind_ != other.kind_ || size_ != other.size_) return false;
  if (parts_ || other.parts_) return parts_ && other.parts_ && *parts_ == *other.parts_;
  if (grid_ || other.grid_) return grid_ && other.grid_ && grid_->shape() == other.grid_->shape();
  if (kind_ == Kind::real) return low_ == other.low_ && high_ == other.high_;
  if (kind_ == Kind::named) return names_ == other.names_ || *names_ == *other.names_;
  if (numbers_ == other.numbers_) return first_ == other.first_;
  for (State state = 0; state < size_; ++state) {
    if (number(state) != other.number(state)) return false;
  }
  return true;
}

std::string format_number(double value) {
  if (std::abs(value) < 0x1p62 && value == std::floor(value)) {
    return std::to_string(static_cast<std::int64_t>(value));
  }
  return fmt::format("{}", value);
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

}  // namespace sepset
