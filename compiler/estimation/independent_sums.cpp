#include "compiler/estimation/independent_sums.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/queries/statistics.hpp"
#include "runtime/graph/components.hpp"

namespace sepset {
namespace {

// The mass that one step may drop at either end. A quantile's level is only known to 1e-12.
constexpr double kDroppedMass = 1e-22;

// The probabilities of the whole numbers from `first` on.
struct LatticeLaw {
  std::int64_t first = 0;
  Buffer<double> masses = Buffer<double>(1, 1.0);

  // `addend` is on whole numbers, in ascending order.
  void convolve(std::span<const PointMass> addend, Buffer<double>& spare) {
    const double least = addend.front().value;
    spare.assign(masses.size() + static_cast<std::size_t>(addend.back().value - least), 0.0);
    for (const auto [value, probability] : addend) {
      double* const to = &spare[static_cast<std::size_t>(value - least)];
      for (std::size_t i = 0; i < masses.size(); ++i) to[i] += probability * masses[i];
    }
    const auto is_past_tail = [mass = 0.0](double p) mutable { return (mass += p) > kDroppedMass; };
    const auto begin = std::ranges::find_if(spare, is_past_tail);
    masses.assign(begin, std::find_if(spare.rbegin(), spare.rend(), is_past_tail).base());
    first += std::llround(least) + (begin - spare.begin());
  }
};

}  // namespace

std::optional<IndependentSum> IndependentSum::of(const Question& question, const Lowered& lowered,
                                                 const Quantity& quantity) {
  constexpr double kMostStates = 1U << 16;  // of one addend
  constexpr double kFewSteps = 2e7;
  constexpr double kLongestRange = 1U << 26;
  if (quantity.size() != 1) return std::nullopt;
  semantics::GraphBuilder builder(question.model, question.evidence, question.context);
  IndependentSum sum(lowered.graph);
  const semantics::Tabling tabling{.split = true, .most_entries = kMostStates};
  for (const semantics::ValueTables& tables : tabulate_quantity(quantity, tabling, builder)) {
    if (!sum.add(tables)) return std::nullopt;
  }
  if (sum.addends_.size() < 2 || !sum.find_lattice()) return std::nullopt;
  double range = 0;
  double steps = 0;
  for (const auto& [v, values] : sum.addends_) {
    const auto [least, most] = std::ranges::minmax(values);
    steps += range * static_cast<double>(values.size());
    range += (most - least) * sum.scale_ / static_cast<double>(sum.step_);
  }
  if (steps < kFewSteps || range > kLongestRange || !sum.has_one_addend_a_part())
    return std::nullopt;
  return sum;
}

bool IndependentSum::add(const semantics::ValueTables& tables) {
  if (tables.scope.size() > 1 || tables.fault) return false;
  for (std::size_t i = 0; i < tables.count; ++i) {
    const std::span<const double> table = tables.table(i);
    if (tables.scope.empty()) {
      constant_ += table[0];
      continue;
    }
    std::vector<double>& values = addends_[tables.scope[0][i]];
    values.resize(table.size());
    std::ranges::transform(values, table, values.begin(), std::plus{});
  }
  return true;
}

bool IndependentSum::has_one_addend_a_part() const {
  const std::optional<Components> parts = Components::of(*graph_);
  std::size_t found = 0;
  for (std::size_t part = 0; parts && part < parts->size(); ++part) {
    if (std::ranges::any_of(parts->variables(part), [&](VarId v) { return addends_.contains(v); }))
      ++found;
  }
  return found == addends_.size();
}

// Whole numbers, short decimals, or multiples of one fraction, as in an average.
bool IndependentSum::find_lattice() {
  double smallest = 1;
  double size = 0;
  for (const auto& [v, values] : addends_) {
    for (const double x : values) smallest = x == 0 ? smallest : std::min(smallest, std::abs(x));
    size += std::max(-std::ranges::min(values), std::ranges::max(values));
  }
  for (const double scale : {1.0, std::round(1 / smallest), 1e2, 1e4}) {
    const auto is_whole = [&](double x) {
      return std::abs(x * scale - std::round(x * scale)) <= 0x1p-51 * std::abs(x * scale);
    };
    const auto fits = [&](const auto& addend) {
      return std::ranges::all_of(addend.second, is_whole);
    };
    if (!(size * scale < 0x1p40) || !std::ranges::all_of(addends_, fits)) continue;
    scale_ = scale;
    for (const auto& [v, values] : addends_) {
      for (const double x : values)
        step_ = std::gcd(step_, static_cast<std::int64_t>(std::llround((x - values[0]) * scale)));
    }
    return step_ > 0;
  }
  return false;
}

std::optional<Estimates> IndependentSum::summarize(const VarRanges& targets,
                                                   const Solution& marginals, double most_steps,
                                                   const Context& context) const {
  constexpr double kUsualWidth = 20;  // of what is kept of a sum, in standard deviations
  const auto step = static_cast<double>(step_);
  std::vector<std::vector<PointMass>> laws;  // in steps from the value of state 0
  std::array<double, kSummarySize> own{};
  long double mean = constant_;
  double size = std::abs(constant_);
  double deviation = 0;
  double origin = 0;
  double steps = 0;
  const double* next = marginals.probabilities.data();
  for_each_variable(targets, [&](VarId v) {
    const double* const p = std::exchange(next, next + graph_->block_of(v).cardinality);
    const auto addend = addends_.find(v);
    if (addend == addends_.end()) return;
    const std::vector<double>& values = addend->second;
    std::vector<PointMass>& law = laws.emplace_back();
    for (std::size_t s = 0; s < values.size(); ++s) law.push_back({values[s], p[s]});
    describe_distribution(law, own.data());
    mean += own[0];
    size += std::abs(own[0]);
    deviation = std::hypot(deviation, own[1]);
    std::erase_if(law, [&](const PointMass& outcome) {
      return outcome.probability * static_cast<double>(values.size()) < kDroppedMass;
    });
    const double base = std::round(values[0] * scale_);
    origin += base;
    for (PointMass& outcome : law)
      outcome.value = (std::round(outcome.value * scale_) - base) / step;
    steps += static_cast<double>(law.size()) * kUsualWidth * deviation * scale_ / step;
  });
  if (steps > most_steps || laws.size() != addends_.size()) return std::nullopt;

  LatticeLaw total;
  Buffer<double> spare;
  for (const std::vector<PointMass>& law : laws) {
    context.throw_if_stopped();
    most_steps -= static_cast<double>(total.masses.size() * law.size()) / 2;
    if (most_steps < 0) return std::nullopt;  // rare values reach far past the usual width
    total.convolve(law, spare);
  }
  const long double mass = std::accumulate(total.masses.begin(), total.masses.end(), 0.0L);
  std::vector<PointMass> outcomes;
  outcomes.reserve(total.masses.size());
  for (std::int64_t at = total.first; const double p : total.masses) {
    outcomes.push_back({constant_ + (origin + step * static_cast<double>(at++)) / scale_,
                        static_cast<double>(p / mass)});
  }
  Estimates found{.summary = marginals.summary, .numbers = Buffer<double>(kSummarySize, 0.0)};
  describe_distribution(outcomes, found.numbers.data());
  constexpr double kCancelled = 1e-14;  // what addends that cancel leave of their size
  found.numbers[0] = std::abs(mean) > kCancelled * size ? static_cast<double>(mean) : 0;
  found.numbers[1] = deviation;
  return found;
}

}  // namespace sepset
