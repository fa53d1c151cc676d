#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/graph/ids.hpp"

namespace sepset {

struct Grid;

// The states of a variable. Immutable and cheap to copy.
class Domain {
 public:
  enum class Kind : std::uint8_t {
    unspecified,  // structure only
    boolean,
    named,
    numeric,
    real,
    integer,
  };

  Domain() = default;
  static Domain boolean() { return {Kind::boolean, 2}; }
  static Domain named(std::vector<std::string> names);  // distinct
  static Domain numeric(std::vector<double> numbers);   // distinct
  static Domain range(double first, State size);        // first, first + 1, ...
  static Domain listed(std::vector<double> numbers);    // whichever of those two has these
  static Domain sites(const Grid& grid);                // named by their places, as "[3, 4]"
  static Domain real() { return {Kind::real, 0}; }
  // These three are real too. A simplex gives its variable a last axis, of numbers that sum to 1.
  static Domain positive() { return between(std::numeric_limits<double>::min(), kInfinity); }
  static Domain probability() { return between(0, 1); }
  static Domain simplex(Domain parts);
  static Domain integer() { return {Kind::integer, 0}; }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool finite() const {
    return kind_ == Kind::boolean || kind_ == Kind::named || kind_ == Kind::numeric;
  }
  [[nodiscard]] State size() const { return size_; }  // 0 unless finite
  // The ends of a real domain, which it includes.
  [[nodiscard]] double low() const { return low_; }
  [[nodiscard]] double high() const { return high_; }
  [[nodiscard]] const Domain* simplex_parts() const { return parts_.get(); }  // or null
  [[nodiscard]] const Grid* grid() const { return grid_.get(); }  // of its sites, or null
  // For a real or int domain: whether a finite number lies in it, and "a number above 0" or such.
  [[nodiscard]] bool admits(double value) const;
  [[nodiscard]] std::string_view describe_value() const;
  // A boolean or numeric state's value; a named one's position.
  [[nodiscard]] double number(State state) const {
    return numbers_ ? (*numbers_)[state] : first_ + state;
  }
  // A named domain's states; none for sites.
  [[nodiscard]] const std::vector<std::string>& names() const;
  // "yes", "true", "-1", "0.5"
  [[nodiscard]] std::string text(State state) const;
  // "{no, yes}", "0..15", "bool"; long lists are cut short.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] std::optional<State> find_number(double value) const;
  // A name exactly; a number in any notation; true or false in any letter case, or 1 or 0.
  [[nodiscard]] std::optional<State> find_text(std::string_view text) const;

  bool operator==(const Domain& other) const;

 private:
  Domain(Kind kind, State size) : kind_(kind), size_(size) {}
  static Domain between(double low, double high);

  Kind kind_ = Kind::unspecified;
  State size_ = 0;
  double first_ = 0;
  double low_ = -kInfinity;
  double high_ = kInfinity;
  std::shared_ptr<const Domain> parts_;
  std::shared_ptr<const Grid> grid_;
  std::shared_ptr<const std::vector<double>> numbers_;
  std::shared_ptr<const std::vector<std::string>> names_;
  std::shared_ptr<const std::vector<State>> by_value_;  // the states, sorted by number or name
};

// The shortest text that reads back as `value`; whole numbers have no point or exponent.
std::string format_number(double value);
// The whole of `text` as a finite number.
std::optional<double> parse_number(std::string_view text);

}  // namespace sepset
