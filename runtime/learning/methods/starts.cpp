#include "runtime/learning/methods/starts.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/learning/methods/ascent.hpp"

namespace sepset::learning {
namespace {

using distributions::draw_exponential, distributions::draw_normal;

std::vector<double> with_given(const Problem& problem, std::vector<double> values,
                               bool only_chances = false) {
  for (const ParameterBlock& block : problem.blocks) {
    if (problem.start.empty() || (only_chances && !block.holds_chances())) continue;
    for (std::size_t i = block.first; i < block.end(); ++i) {
      const double given = problem.start[i];
      // No step leaves an edge. In a simplex that is of use, as a structural zero.
      const bool at_edge =
          block.space == ParameterBlock::Space::probability && (given == 0 || given == 1);
      if (!std::isnan(given)) values[i] = at_edge ? std::abs(given - 0.01) : given;
    }
  }
  return values;
}

std::vector<double> centre_of(const Problem& problem) {
  std::vector<double> values;
  for (const ParameterBlock& block : problem.blocks) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      using enum ParameterBlock::Space;
      const bool off_diagonal = i % block.width() % (block.order + 1) != 0;
      values.push_back(block.space == simplex                ? 1 / static_cast<double>(block.order)
                       : block.space == probability          ? 0.5
                       : block.space == real || off_diagonal ? 0
                                                             : 1);
    }
  }
  return values;
}

// Moves each probability and simplex by `share` towards one that is drawn uniformly.
void stir_chances(const Problem& problem, double share, Random& random,
                  std::vector<double>& values) {
  std::vector<double> drawn;
  for (const ParameterBlock& block : problem.blocks) {
    for (std::size_t i = block.first; i < block.end() && block.holds_chances(); i += block.order) {
      drawn.resize(block.space == ParameterBlock::Space::probability ? 2 : block.order);
      double total = 0;
      for (double& weight : drawn) total += weight = draw_exponential(random) + 0.01;
      for (std::size_t s = 0; s < block.order; ++s) {
        values[i + s] += share * (drawn[s] / total - values[i + s]);
      }
    }
  }
}

std::vector<double> scatter(const Problem& problem, double spread, Random random,
                            bool may_sort = false) {
  std::vector<double> values = centre_of(problem);
  for (const ParameterBlock& block : problem.blocks) {
    for (std::size_t i = block.first; i < block.end() && !block.holds_chances(); ++i) {
      if (block.space == ParameterBlock::Space::real) {
        values[i] = spread * draw_normal(random);
      } else {
        values[i] *= std::pow(1 + spread, draw_normal(random));
      }
    }
  }
  // Cut points and the like are possible only in order.
  const std::uint32_t order = random.below(3);
  for (const ParameterBlock& block : problem.blocks) {
    const auto own = std::span(values).subspan(block.first, block.size());
    if (block.space != ParameterBlock::Space::real || order == 0 || !may_sort) continue;
    std::ranges::sort(own);
    if (order == 2) std::ranges::reverse(own);
  }
  stir_chances(problem, std::min(1.0, spread), random, values);
  return values;
}

// A location or a width may be of the size of any of the data.
std::vector<double> near_data(const Problem& problem, const Plan& plan, Random random) {
  std::vector<double> values = scatter(problem, 1, random.keyed(0), true);
  std::vector<std::span<const double>> features;
  for (const Piece& piece : plan.pieces) {
    for (const Piece::Slice& slice : piece.slices) {
      for (std::size_t k = 0; k < plan.forms[slice.form].width() && !piece.spooled; ++k) {
        features.emplace_back(&piece.arrays.numbers[slice.features + k * slice.rows], slice.rows);
      }
    }
  }
  for (const ParameterBlock& block : problem.blocks) {
    const bool is_real = block.space == ParameterBlock::Space::real;
    if (features.empty() || (!is_real && block.space != ParameterBlock::Space::positive)) continue;
    const std::span<const double> feature = features[random.below(features.size())];
    const std::uint32_t kind = random.below(4);
    for (std::size_t i = block.first; i < block.end() && kind > 0; ++i) {
      const double one = feature[random.below(feature.size())];
      const double gap = (one - feature[random.below(feature.size())]) / 2;
      const double value = kind == 1 ? 1 / gap : is_real ? one : gap;
      if (std::isnormal(value)) values[i] = is_real ? value : std::abs(value);
    }
  }
  return values;
}

// A real number that multiplies hidden ones must not be 0, where they would be cut off.
std::vector<double> of_sizes(const Problem& problem, std::span<const double> sizes,
                             const std::vector<bool>& shaping, bool is_first, Random random) {
  std::vector<double> values = scatter(problem, is_first ? 0.1 : 1, random.keyed(0));
  for (std::size_t b = 0; b < problem.blocks.size(); ++b) {
    const ParameterBlock& block = problem.blocks[b];
    for (std::size_t i = block.first; i < block.end() && !block.holds_chances(); ++i) {
      const double noise = draw_normal(random);
      if (block.space == ParameterBlock::Space::real) {
        values[i] = !shaping[b] ? 0 : sizes[i] * (is_first ? 0.4 + 0.15 * noise : 0.5 * noise);
      } else if (values[i] != 0) {
        values[i] = sizes[i] * (is_first ? 0.6 : 0.4 * std::exp(noise));
      }
    }
  }
  return values;
}

Problem conditionals_of(const Problem& problem, Random random) {
  constexpr double kInstances = 3000;
  Problem part = problem;
  part.given.assign(part.given.size(), false);
  std::erase_if(part.factors, [](const Factors& factors) {
    return factors.children == 0 || (factors.energy.depends() & formula::kParameter) == 0;
  });
  for (Factors& factors : part.factors) {
    Selection rows;
    for (std::uint32_t i = 0; i < factors.count; ++i) {
      if (random.uniform() * static_cast<double>(factors.count) < kInstances) rows.push_back(i);
    }
    if (rows.size() == factors.count) continue;
    factors.count = rows.size();
    for (IndexColumn& column : factors.scope) column = select_rows(column, rows);
    for (auto& input : factors.inputs) input.column = select_rows(input.column, rows);
  }
  return part;
}

}  // namespace

std::vector<double> plain_start(const Problem& problem) {
  return with_given(problem, centre_of(problem));
}

std::vector<double> scattered_start(const Problem& problem, double spread, Random random) {
  return with_given(problem, scatter(problem, spread, random, true));
}

Starts::Starts(const Problem& problem, const CaseSample& sample, std::vector<double> sizes,
               const Context& context)
    : problem_(problem),
      sample_(sample),
      sizes_(std::move(sizes)),
      latent_(problem, sample, context) {
  if (has_latent()) conditionals_ = conditionals_of(problem, Random(context.seed));
}

bool Starts::all_given() const {
  return !problem_.start.empty() &&
         std::ranges::none_of(problem_.start, [](double x) { return std::isnan(x); });
}

double Starts::given_rise() const {
  for (const ParameterBlock& block : problem_.blocks) {
    if (!has_latent() || problem_.start.empty() || block.holds_chances()) continue;
    const double rise = problem_.start[block.end() - 1] - problem_.start[block.first];
    if (std::abs(rise) > 0) return rise;
  }
  return 0;
}

std::vector<double> Starts::from_clusters(std::size_t number, Random random,
                                          std::vector<double> near_centre,
                                          const Context& context) const {
  using Order = LatentArrays::Order;
  const bool careful = number < 2 || number % 3 == 0;
  const Order order = number == 0 ? Order::rising : number == 1 ? Order::falling : Order::shuffled;
  const CaseSample completed = latent_.completed(careful, order, random.keyed(0));
  Ascent ascent{near_centre};
  try {
    const Likelihood likelihood(conditionals_, completed.cases(), {}, near_centre, context);
    ascend(likelihood, FitMethod::automatic, ascent, {30, 1e-4}, context);
  } catch (const TooWide&) {
    return near_centre;  // blanks tie together what the latent arrays leave
  }
  if (ascent.failure) return near_centre;
  stir_chances(problem_, number % 3 == 2 ? 1 : 0.1, random, ascent.values);
  return std::move(ascent.values);
}

std::vector<double> Starts::from_sizes(std::size_t number, const Likelihood& likelihood,
                                       const Context& context) const {
  const Random random = Random(context.seed).keyed(number);
  const std::vector<bool> shaping = likelihood.plan().integrals.shaped_by(problem_.blocks.size());
  Ascent start{of_sizes(problem_, sizes_, shaping, number == 0, random.keyed(1))};
  if (has_latent())
    return with_given(problem_, from_clusters(number, random, std::move(start.values), context));
  start.values = with_given(problem_, std::move(start.values));

  // Where numbers are only blank now and then, what is whole is nearly the answer.
  if (number == 0 && !sample_.columns.empty()) {
    const Likelihood whole(problem_, sample_.cases(), {.omits_integrals = true}, start.values,
                           context);
    Ascent found = start;
    if (whole.plan().work > 0) ascend(whole, FitMethod::automatic, found, {30, 1e-4}, context);
    if (!found.failure && found.values != start.values) {
      const std::vector<double> point = with_given(problem_, std::move(found.values));
      start.score = likelihood.evaluate(start.values, Want::statistics, context).score;
      start.offer(point, likelihood.evaluate(point, Want::statistics, context).score);
    }
  }
  // Intercepts and slopes come first, or a spread would grow to cover for them.
  std::vector<bool> places(shaping.size());
  for (std::size_t b = 0; b < places.size(); ++b) {
    const ParameterBlock& block = problem_.blocks[b];
    places[b] = block.space == ParameterBlock::Space::real && !shaping[b] &&
                (problem_.start.empty() || std::isnan(problem_.start[block.first]));
  }
  if (std::ranges::count(places, true) > 0)
    ascend_by_lbfgs(likelihood, places, start, {20, 1e-4}, context);
  return std::move(start.values);
}

std::vector<double> Starts::make(std::size_t number, const Likelihood& likelihood,
                                 const Context& context) const {
  if (!sizes_.empty() && !all_given()) return from_sizes(number, likelihood, context);
  if (number == 0 && (all_given() || !has_latent())) return plain_start(problem_);
  const Plan& plan = data_ != nullptr ? *data_ : likelihood.plan();
  const Random random = Random(context.seed).keyed(number);
  const auto clustered = [&](std::size_t kind) {
    return from_clusters(kind, random, scatter(problem_, 0.1, random.keyed(1)), context);
  };
  // Given centres may lie far from the data, and only say which state is the lower.
  if (const double rise = given_rise(); number == 1 && rise != 0) {
    return with_given(problem_, clustered(rise > 0 ? 0 : 1), true);
  }
  std::vector<double> values = !has_latent() ? (number % 4 == 1 ? scatter(problem_, 1, random, true)
                                                                : near_data(problem_, plan, random))
                               : number == 2 ? scatter(problem_, 0.2, random)
                                             : clustered(number);
  return all_given() ? values : with_given(problem_, std::move(values));
}

}  // namespace sepset::learning
