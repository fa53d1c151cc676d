#include "compiler/lowering/long_sums.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "compiler/evaluation/explain.hpp"
#include "runtime/formula/decimal.hpp"

namespace sepset::semantics {

// An operand's values. Its sign is in them.
struct LongSums::Tabled {
  const SumOperand* operand;
  Buffer<double> values;
  bool plain = true;  // the doubles lack nothing
};

// The sum is (origin + step * the total of the addends) / scale.
struct LongSums::Lattice {
  std::vector<WholeTable> addends;
  double scale = 1;
  Whole origin = 0;
  Whole step = 0;
  Whole range = 0;  // of the total

  // Operands over the same variables become one addend, so that x - x takes no states.
  Lattice(std::span<const Tabled> tabled, double parts) : scale(parts) {
    std::map<std::vector<std::uint32_t>, std::size_t> by_slots;
    for (const Tabled& one : tabled) {
      std::vector<std::uint32_t> slots;
      slots.reserve(one.operand->axes.size());
      for (const Space::Axis& axis : one.operand->axes) slots.push_back(axis.slot);
      const auto [at, fresh] = by_slots.try_emplace(std::move(slots), addends.size());
      if (fresh) addends.push_back({one.operand->axes, std::vector<Whole>(one.values.size())});
      for (std::size_t k = 0; k < one.values.size(); ++k)
        addends[at->second].values[k] += std::llround(one.values[k] * scale);
    }
    for (WholeTable& addend : addends) {
      const Whole least = std::ranges::min(addend.values);
      origin += least;
      for (Whole& value : addend.values) step = std::gcd(step, value -= least);
    }
    step = std::max<Whole>(step, 1);
    for (WholeTable& addend : addends) {
      for (Whole& value : addend.values) value /= step;
      range += std::ranges::max(addend.values);
    }
    // So that a sum and its negative have the same addends.
    if (addends[0].values[0] > addends[0].values.back()) flip();
  }

  // The least, of a short decimal. Any other number stays as it is.
  static double whole_multiple(double x) {
    constexpr Whole kParts = 1000;
    const double parts = std::round(x * kParts);
    if (!(parts < 0x1p47) || parts / kParts != x) return x;
    return parts / static_cast<double>(std::gcd(std::llround(parts), kParts));
  }

  // Counts from the other end.
  void flip() {
    for (WholeTable& addend : addends) {
      const Whole most = std::ranges::max(addend.values);
      for (Whole& value : addend.values) value = most - value;
    }
    origin += step * range;
    step = -step;
  }

  // May flip. A cap that saves little is left out, so that other terms can share the total.
  Joining cut_at(SumLimit limit) {
    constexpr double kLeastSaving = 4;
    if (limit.op == Op::modulo) limit.by = whole_multiple(limit.by);
    const double by = limit.by * scale;
    if (limit.op == Op::modulo) {
      if (by > 0x1p52 || !formula::is_whole(limit.by)) return {};
      const Whole modulus = std::llround(by) / std::gcd(std::llround(by), step);
      return modulus <= range ? Joining{.modulus = modulus} : Joining();
    }
    const bool flips = (limit.op == Op::minimum) != (step > 0);
    const double cap =
        std::ceil((by - static_cast<double>(flips ? origin + step * range : origin)) /
                  static_cast<double>(flips ? -step : step));
    if (!(cap * kLeastSaving <= static_cast<double>(range))) return {};
    if (flips) flip();
    return {.cap = static_cast<Whole>(std::max(cap, 0.0))};
  }
};

namespace {

constexpr double kFewEntries = 64;        // that are not worth a helper
constexpr double kSideEntries = 4096;     // of the operands that may stay beside a helper
constexpr double kMostValues = 1U << 26;  // of one helper

// Of one table over the variables of all the operands.
template <class Range>
double entries_under(const Range& tabled) {
  std::map<std::uint32_t, State> sizes;
  double entries = 1;
  for (const auto& one : tabled) {
    for (const Space::Axis& axis : one.operand->axes) {
      if (sizes.emplace(axis.slot, axis.size).second) entries *= axis.size;
    }
    if (entries > 1e30) break;
  }
  return entries;
}

// The most variables that are read on both sides of one point, with the operands in this order.
template <class Range, class Places>
int most_carried(const Range& tabled, const Places& order) {
  std::map<std::uint32_t, std::size_t> last_read;
  std::vector<int> changes(tabled.size());
  std::size_t at = 0;
  for (const std::size_t k : order) {
    for (const Space::Axis& axis : tabled[k].operand->axes) {
      ++changes[std::exchange(last_read.try_emplace(axis.slot, at).first->second, at)];
      --changes[at];
    }
    ++at;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

bool lies_on(std::span<const double> values, double scale) {
  return std::ranges::all_of(values, [&](double x) { return std::round(x * scale) / scale == x; });
}

// The least denominator of all the values, under which sums are exact (decimal.hpp).
template <class Range>
std::optional<double> common_scale(const Range& tabled) {
  double size = 0;
  for (const auto& one : tabled) {
    if (!one.plain) return std::nullopt;
    size += std::max(-std::ranges::min(one.values), std::ranges::max(one.values));
  }
  for (const double scale : {1.0, 1e2, 1e4, 1e6, formula::kDenominator, 1e9}) {
    const auto fits = [&](const auto& one) { return lies_on(one.values, scale); };
    if (size * scale < (scale == 1 ? 0x1p52 : 0x1p47) && std::ranges::all_of(tabled, fits))
      return scale;
  }
  return std::nullopt;
}

}  // namespace

// Leaves out those that are not always finite.
std::vector<LongSums::Tabled> LongSums::tabulate(std::span<const SumOperand> operands) const {
  constexpr double kQuickerOneByOne = 8;
  std::vector<Tabled> all;
  for (const SumOperand& operand : operands) {
    if (operand.axes.empty()) continue;
    const Space space{.axes = operand.axes};
    Numbers numbers;
    if (space.entries() > kQuickerOneByOne)
      numbers = evaluate_all(operand.formula, space, links_.context());
    for (std::size_t k = numbers.values.size(); static_cast<double>(k) < space.entries(); ++k) {
      numbers.push_back(formula::evaluate_at(
          operand.formula, [&](const Node& leaf) { return space.leaf_at(leaf, 0, k); }));
    }
    if (numbers.any_out_of_range() ||
        !std::ranges::all_of(numbers.values, [](double x) { return std::isfinite(x); }))
      continue;
    for (double& value : numbers.values) value = operand.negative ? 0 - value : value;
    all.push_back({&operand, std::move(numbers.values), numbers.rests.empty()});
  }
  return all;
}

void LongSums::reorder(std::vector<Tabled>& tabled) const {
  constexpr std::size_t kWorthOrdering = 32;
  if (!setting_.order || tabled.size() < kWorthOrdering) return;
  std::vector<std::uint32_t> slots;
  slots.reserve(tabled.size());
  for (const Tabled& one : tabled) slots.push_back(one.operand->axes.back().slot);
  if (std::ranges::max(slots) >= links_.first_slot()) return;
  // Operands that share variables, as in x[i] != x[i - 1], must not be torn apart.
  constexpr int kFewMore = 2;
  const std::vector<std::uint32_t> order = setting_.order(slots);
  const auto written = std::views::iota(std::size_t{0}, tabled.size());
  if (order.empty() || most_carried(tabled, order) > most_carried(tabled, written) + kFewMore)
    return;
  std::vector<Tabled> ordered;
  ordered.reserve(order.size());
  for (const std::uint32_t k : order) ordered.push_back(std::move(tabled[k]));
  tabled = std::move(ordered);
}

std::optional<Scalar> LongSums::extreme(Op op, std::span<const Tabled> tabled) {
  const double sign = op == Op::maximum ? 1 : -1;
  Buffer<double> ranked;
  for (const Tabled& one : tabled) {
    if (!one.plain) return std::nullopt;
    for (const double value : one.values) ranked.push_back(sign * value);
  }
  std::ranges::sort(ranked);
  ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
  std::vector<WholeTable> ranks;
  for (const Tabled& one : tabled) {
    WholeTable& own = ranks.emplace_back(WholeTable{one.operand->axes});
    for (const double value : one.values)
      own.values.push_back(std::ranges::lower_bound(ranked, sign * value) - ranked.begin());
  }
  const WholeTable total = link_total(ranks, {.largest = true}, TotalShape::chain, links_);
  Numbers values;
  for (const Whole rank : total.values) values.push_back({sign * ranked[rank]});
  return arena_.gather(std::move(values), arena_.leaf(Op::axis, total.axes[0].slot));
}

TotalShape LongSums::shape_for(std::span<const WholeTable> addends, const Joining& joining) const {
  constexpr double kStepsPerState = 4;  // a state is also stored and read again
  constexpr double kNegligible = 2e4;
  constexpr double kManyStates = 1U << 25;
  const TotalCost chain = price_total(addends, joining, TotalShape::chain);
  const TotalCost tree = price_total(addends, joining, TotalShape::tree);
  const auto work = [](const TotalCost& cost) { return cost.steps + kStepsPerState * cost.states; };
  const bool gains = work(chain) > kNegligible && 1.5 * work(tree) < work(chain);
  return gains && (chain.states > kManyStates || !setting_.tied()) ? TotalShape::tree
                                                                   : TotalShape::chain;
}

// Empty if the sum is not to be shared.
std::vector<Whole> LongSums::key_of(std::span<const WholeTable> addends) const {
  std::vector<Whole> key;
  for (const WholeTable& addend : addends) {
    key.push_back(std::ssize(addend.axes));
    for (const Space::Axis& axis : addend.axes) {
      if (axis.slot >= setting_.places.size()) return {};
      key.push_back(setting_.places[axis.slot]);
    }
    key.insert(key.end(), addend.values.begin(), addend.values.end());
  }
  return key;
}

Scalar LongSums::value_of(const WholeTable& total, const Lattice& lattice) {
  Numbers values;
  values.values.reserve(total.values.size());
  for (const Whole value : total.values)
    values.push_back({static_cast<double>(lattice.origin + lattice.step * value) / lattice.scale});
  return arena_.gather(std::move(values), arena_.leaf(Op::axis, total.axes[0].slot));
}

std::optional<Scalar> LongSums::exact_sum(std::span<const Tabled> tabled,
                                          std::optional<SumLimit> limit) {
  const std::optional<double> scale = common_scale(tabled);
  if (!scale) return std::nullopt;
  Lattice lattice(tabled, *scale);
  std::vector<Whole> key = key_of(lattice.addends);
  if (const auto made = totals_.find(key); made != totals_.end())
    return value_of({{links_.all()[made->second.end - 1].own}, made->second.values}, lattice);
  const KnownSum* known =
      !key.empty() && setting_.known->contains(key) ? &setting_.known->at(key) : nullptr;
  const Joining joining = limit && known == nullptr ? lattice.cut_at(*limit) : Joining();
  const TotalShape shape = known == nullptr ? shape_for(lattice.addends, joining)
                           : known->tree    ? TotalShape::tree
                                            : TotalShape::chain;

  // A fine lattice makes long links, which engines like less than one table.
  const TotalCost cost = price_total(lattice.addends, joining, shape);
  const double entries = entries_under(tabled);
  const bool cheap =
      *scale == 1 || resort_ != Resort::cheap ? cost.values < entries : 4 * cost.steps < entries;
  const bool fits =
      cost.values <= kMostValues && cost.states <= (*scale == 1 ? 16 : 1) * kMostValues;
  if (known == nullptr && !(cheap && fits)) return std::nullopt;

  const std::size_t begin = links_.all().size();
  const WholeTable total = link_total(lattice.addends, joining, shape, links_);
  if (!key.empty() && joining.modulus == 0 && joining.cap > lattice.range)
    totals_[std::move(key)] = {begin, links_.all().size(), total.values, shape == TotalShape::tree};
  return value_of(total, lattice);
}

// w x + w y + v z is w (x + y) + v z, where a few weights are on no lattice.
std::optional<Scalar> LongSums::sum_by_weights(std::span<const Tabled> tabled) {
  constexpr double kMostEntries = 1U << 22;
  struct Alike {
    const Node* product;
    std::vector<SumOperand> rests;
  };
  std::map<std::tuple<Op, double, double>, Alike> by_weight;
  for (const Tabled& one : tabled) {
    const Node& node = *one.operand->formula.node;
    if (node.op != Op::multiply && node.op != Op::divide) return std::nullopt;
    const std::size_t k = node.op == Op::multiply && node.operands[0].constant() ? 0 : 1;
    const Scalar weight = node.operands[k];
    if (!weight.constant()) return std::nullopt;
    by_weight.try_emplace({node.op, weight.value, weight.rest}, Alike{&node, {}})
        .first->second.rests.push_back(
            {node.operands[1 - k], one.operand->negative, one.operand->axes});
  }
  double entries = 1;
  std::vector<Lattice> lattices;
  for (const auto& [weight, alike] : by_weight) {
    const std::vector<Tabled> rests = tabulate(alike.rests);
    if (rests.size() < alike.rests.size() || common_scale(rests) != 1) return std::nullopt;
    entries *= static_cast<double>(lattices.emplace_back(rests, 1).range + 1);
    if (entries > kMostEntries) return std::nullopt;
  }
  if (4 * entries > entries_under(tabled)) return std::nullopt;
  Scalar sum = 0.0;
  auto lattice = lattices.begin();
  for (const auto& [weight, alike] : by_weight) {
    const WholeTable total =
        link_total(lattice->addends, {}, shape_for(lattice->addends, {}), links_);
    std::array operands{alike.product->operands[0], alike.product->operands[1]};
    operands[operands[0].constant() ? 1 : 0] = value_of(total, *lattice++);
    sum = arena_.make(Op::add, {sum, arena_.remake(*alike.product, operands)});
  }
  return sum;
}

// Each value moves to the nearest point of the finest lattice that the states allow.
std::optional<Scalar> LongSums::rounded_sum(std::span<const Tabled> tabled) {
  double range = 0;
  double ranges = 0;  // of all the running totals
  double size = 0;
  for (const Tabled& one : tabled) {
    const auto [least, most] = std::ranges::minmax(one.values);
    range += most - least;
    ranges += range * static_cast<double>(one.values.size()) / 2;
    size += std::max(-least, most);
  }
  const double scale = setting_.rounding_states / ranges;
  if (!(size * scale < 0x1p52) || scale == 0) return std::nullopt;
  double down = 0;  // the most by which the sum may fall, in steps
  double up = 0;
  double squares = 0;
  for (const Tabled& one : tabled) {
    const auto [least, most] =
        std::ranges::minmax(one.values | std::views::transform([&](double x) {
                              return std::round(x * scale) - x * scale;
                            }));
    down -= least;
    up += most;
    squares += std::max(least * least, most * most);
  }
  // Never 0, which would claim that nothing was rounded.
  const double bound = std::max({down, up, 0x1p-52 * size * scale});
  const Lattice lattice(tabled, scale);
  const WholeTable total = link_total(lattice.addends, {}, TotalShape::chain, links_);
  roundings_.push_back({total.axes[0], bound / scale, std::sqrt(squares)});
  return value_of(total, lattice);
}

std::optional<std::vector<SumOperand>> LongSums::narrow(Op op, std::span<const SumOperand> operands,
                                                        std::optional<SumLimit> limit,
                                                        FunctionRef<Interval(std::size_t)> bounds) {
  const auto has_axes = [](const SumOperand& operand) { return !operand.axes.empty(); };
  if (std::ranges::count_if(operands, has_axes) < 2) return std::nullopt;
  std::vector<Tabled> tabled = tabulate(operands);
  // As in mu + sum(x), a few fractions would make every partial total finer.
  const auto is_fraction = [](const Tabled& one) { return !one.plain || !lies_on(one.values, 1); };
  std::vector<Tabled> fractions;
  std::ranges::copy_if(tabled, std::back_inserter(fractions), is_fraction);
  if (op == Op::add && 4 * fractions.size() <= tabled.size() &&
      entries_under(fractions) <= kSideEntries && (fractions.size() <= 2 || !common_scale(tabled)))
    std::erase_if(tabled, is_fraction);
  if (tabled.size() < 2 || entries_under(tabled) <= kFewEntries) return std::nullopt;

  std::vector<SumOperand> left(1);
  std::size_t failing = 0;
  auto next = tabled.begin();
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (next != tabled.end() && next->operand == &operands[k]) {
      ++next;
      continue;
    }
    left.push_back(operands[k]);
    failing += operands[k].axes.empty() ? 0 : 1;
    if (!limit || limit->op == Op::modulo) continue;
    const Interval other = bounds(k);
    const double end = (limit->op == Op::minimum) != operands[k].negative ? other.low : other.high;
    limit->by -= operands[k].negative ? -end : end;
  }
  if (failing > std::log2(kSideEntries)) return std::nullopt;

  reorder(tabled);
  std::optional<Scalar> total = op == Op::add ? exact_sum(tabled, limit) : extreme(op, tabled);
  if (!total && op == Op::add) {
    total = sum_by_weights(tabled);
    held_back_ = held_back_ || !total;
    if (!total && resort_ == Resort::rounding && entries_under(tabled) > kSideEntries)
      total = rounded_sum(tabled);
  }
  if (!total) return std::nullopt;
  left[0].formula = *total;
  return left;
}

}  // namespace sepset::semantics
