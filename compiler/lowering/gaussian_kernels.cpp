#include "compiler/lowering/gaussian_kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/limits.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/part.hpp"
#include "runtime/options.hpp"
#include "runtime/recognition/interaction.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

struct NotGaussian {
  std::string_view why;
};

// constant + the sum of weight * atom
struct Combination {
  double constant = 0;
  std::vector<std::pair<double, Scalar>> addends;

  void add(Scalar formula, double weight) {
    if (formula.constant()) {
      constant += weight * formula.value;
      return;
    }
    const Op op = formula.node->op;
    const std::span<const Scalar> in = formula.node->operands;
    if (op == Op::add || op == Op::subtract) {
      add(in[0], weight);
      add(in[1], op == Op::add ? weight : -weight);
    } else if (op == Op::negate) {
      add(in[0], -weight);
    } else if (op == Op::multiply && in[0].constant()) {
      add(in[1], weight * in[0].value);
    } else if ((op == Op::multiply || op == Op::divide) && in[1].constant()) {
      add(in[0], op == Op::divide ? weight / in[1].value : weight * in[1].value);
    } else if (weight != 0) {
      addends.emplace_back(weight, formula);
    }
  }
};

// weight * exp(the sum of coefficient * difference^2)
struct Bump {
  double weight = 1;
  std::vector<std::pair<double, Scalar>> squares;

  void multiply_by_exp(Scalar exponent, double scale) {
    Combination sum;
    sum.add(exponent, scale);
    weight *= std::exp(sum.constant);
    for (auto [coefficient, atom] : sum.addends) {
      std::vector<Scalar> factors;
      list_factors(atom, coefficient, factors);
      if (factors.size() != 2 || factors[0] != factors[1])
        throw NotGaussian{"an exponent is no sum of squares"};
      const Scalar root = factors[0];
      if (root.is(Op::sqrt)) {
        multiply_by_exp(root.node->operands[0], coefficient);
      } else {
        squares.emplace_back(coefficient, root.is(Op::abs) ? root.node->operands[0] : root);
      }
    }
  }

  static void list_factors(Scalar formula, double& constant, std::vector<Scalar>& factors) {
    Combination sum;
    sum.add(formula, 1);
    if (sum.constant != 0 || sum.addends.size() != 1) return factors.push_back(formula);
    const auto [weight, atom] = sum.addends[0];
    constant *= weight;
    if (!atom.is(Op::multiply)) return factors.push_back(atom);
    for (const Scalar operand : atom.node->operands) list_factors(operand, constant, factors);
  }
};

// A formula of the instance as a sum of bumps.
std::vector<Bump> bumps_of(Scalar formula);

std::vector<Bump> product_of(const std::vector<Bump>& left, const std::vector<Bump>& right) {
  constexpr std::size_t kMostKernels = 64;
  if (left.size() * right.size() > kMostKernels) throw NotGaussian{"it has too many kernels"};
  std::vector<Bump> products;
  for (const Bump& a : left) {
    for (const Bump& b : right) {
      Bump& made = products.emplace_back(a);
      made.weight *= b.weight;
      made.squares.insert(made.squares.end(), b.squares.begin(), b.squares.end());
    }
  }
  return products;
}

std::vector<Bump> power_of(Scalar base, double exponent) {
  std::vector<Bump> bumps = bumps_of(base);
  if (bumps.size() != 1) throw NotGaussian{"it divides by a sum, or takes a power of one"};
  bumps[0].weight = std::pow(bumps[0].weight, exponent);
  for (auto& square : bumps[0].squares) square.first *= exponent;
  return bumps;
}

std::vector<Bump> bumps_of_atom(Scalar atom) {
  const std::span<const Scalar> in = atom.node->operands;
  if (atom.is(Op::multiply)) return product_of(bumps_of(in[0]), bumps_of(in[1]));
  if (atom.is(Op::divide)) return product_of(bumps_of(in[0]), power_of(in[1], -1));
  if (atom.is(Op::power) && in[1].constant()) return power_of(in[0], in[1].value);
  const bool has_base = atom.is(Op::power) && in[0].constant();
  if (!has_base && !atom.is(Op::exp))
    throw NotGaussian{"a pair's weight is no sum of terms such as w * exp(...)"};
  Bump bump;
  bump.multiply_by_exp(in.back(), has_base ? std::log(in[0].value) : 1);
  return {bump};
}

std::vector<Bump> bumps_of(Scalar formula) {
  Combination sum;
  sum.add(formula, 1);
  std::vector<Bump> bumps;
  if (sum.constant != 0) bumps.push_back({sum.constant});
  for (const auto& [weight, atom] : sum.addends)
    std::ranges::copy(product_of({{weight}}, bumps_of_atom(atom)), std::back_inserter(bumps));
  return bumps;
}

// How many operations the formula has if it is written out.
double written_size(Scalar formula) {
  const Order order(formula);
  std::vector<double> sizes;
  for (const Node* node : order.nodes) {
    double size = 1;
    for (const Scalar in : node->inputs()) size += in.constant() ? 0 : sizes[order[in.node]];
    sizes.push_back(size);
  }
  return sizes.empty() ? 0 : sizes.back();
}

class KernelFinder {
 public:
  KernelFinder(const Term& term, GraphBuilder& builder)
      : builder_(builder), part_(term, term.expression->formula, all_columns(term), builder) {}

  std::vector<GaussianPairs> find() {
    constexpr double kMostOperations = 20'000;
    if (part_.term.expression->meaning != TermExpression::Meaning::energy || part_.child)
      throw NotGaussian{"it is no energy"};
    const std::vector<Slice> slices = split_by_evidence(part_.scope, part_.term.count, builder_);
    bound_ = part_.bind(slices.at(0));
    if (written_size(bound_.formula) > kMostOperations) throw NotGaussian{"it is too long"};
    const std::vector<Space::Axis>& axes = bound_.space.axes;
    const auto end = [&](std::size_t k) -> const IndexColumn& { return part_.scope[axes[k].slot]; };
    if (axes.size() != 2 || !on_edges(end(0)) || !on_edges(end(1)) || end(0).first != end(1).first)
      throw NotGaussian{"it is not on one array's variables at the two sites"};
    const Grid& grid = end(0).grid;
    shared_ = {{builder_.place_of(end(0).first), static_cast<VarId>(grid.sites())},
               grid.shape(),
               axes[0].size};
    sites_ = {grid.sites(), bound_.space.inputs};
    for (Space::Input& input : sites_.inputs)
      input.column = IndexColumn::affine(input.column.first, 1);

    const bool whole = separate(part_.arena, bound_.formula).has_value();
    for (const Scalar addend :
         whole ? std::vector{bound_.formula} : addends_of(part_.arena, bound_.formula))
      add_kernels(addend);
    return std::move(kernels_);
  }

 private:
  [[nodiscard]] Buffer<double> finite_values(Scalar formula, const Space& space) const {
    Buffer<double> values = tabulate(formula, space, builder_.context()).values;
    if (largest_size(values) == kInfinity) throw NotGaussian{"it has infinite values"};
    return values;
  }

  void add_kernels(Scalar addend) {
    const std::optional<Product> product = separate(part_.arena, addend);
    if (!product) throw NotGaussian{"it is no table of the labels times a weight of the sites"};
    const Buffer<double> table = finite_values(product->table, {.axes = bound_.space.axes});
    const std::size_t labels = shared_.labels;
    const double rounding = kRoundingError * largest_size(table);
    for (std::size_t entry = 0; entry < table.size(); ++entry) {
      if (std::abs(table[entry] - table[entry % labels * labels + entry / labels]) > rounding)
        throw NotGaussian{"its table of the labels is not symmetric"};
    }
    for (const Bump& bump : bumps_of(product->multiplier)) {
      if (!std::isfinite(bump.weight)) throw NotGaussian{"a kernel's weight is no finite number"};
      GaussianPairs& kernel = kernels_.emplace_back(shared_);
      for (const double entry : table) kernel.table.push_back(bump.weight * entry);
      for (const auto& [coefficient, difference] : bump.squares) {
        if (!(coefficient < 0)) throw NotGaussian{"a kernel grows with the distance"};
        builder_.price(static_cast<double>(sites_.count));
        kernel.features.push_back(feature_of(difference, std::sqrt(-2 * coefficient)));
      }
    }
  }

  // The f of a difference f(p) - f(q).
  [[nodiscard]] Buffer<double> feature_of(Scalar difference, double scale) const {
    constexpr std::string_view kNoFeature = "a square is not of a difference such as f[p] - f[q]";
    Combination sum;
    sum.add(difference, scale);
    std::array sides{Buffer<double>(sites_.count, 0.0), Buffer<double>(sites_.count, sum.constant)};
    for (const auto& [weight, atom] : sum.addends) {
      std::array<bool, 2> reads{};
      for (const Node* node : Order(atom).nodes) {
        if (node->op != Op::input) continue;
        reads[bound_.space.inputs[node->slot].column.kind == IndexColumn::Kind::edge_to ? 1 : 0] =
            true;
      }
      if (reads[0] == reads[1]) throw NotGaussian{kNoFeature};
      const Buffer<double> values = finite_values(atom, sites_);
      Buffer<double>& side = sides[reads[1] ? 1 : 0];
      for (std::size_t p = 0; p < values.size(); ++p) side[p] += weight * values[p];
    }
    const double rounding = kRoundingError * largest_size(sides[0]);
    for (std::size_t p = 0; p < sites_.count; ++p) {
      if (!(std::abs(sides[0][p] + sides[1][p]) <= rounding)) throw NotGaussian{kNoFeature};
    }
    return std::move(sides[0]);
  }

  GraphBuilder& builder_;
  Part part_;
  Bound bound_;
  Space sites_;  // either end of a pair runs over all the sites
  GaussianPairs shared_;
  std::vector<GaussianPairs> kernels_;
};

}  // namespace

bool is_dense_term(const Term& term) {
  constexpr std::size_t kFewPairs = 1U << 15;
  return term.count > kFewPairs && std::ranges::any_of(term.scope, on_every_pair);
}

bool take_gaussian_pairs(const Term& term, bool filters, GraphBuilder& builder,
                         std::vector<GaussianPairs>& kernels) {
  if (!is_dense_term(term)) return false;
  std::string advice = fmt::format(
      "only {} does without them, for the marginals, mpm or mean of the variables, or log_z",
      MeanFieldOptions::kName);
  try {
    if (filters) {
      std::ranges::move(KernelFinder(term, builder).find(), std::back_inserter(kernels));
      return true;
    }
  } catch (const NotGaussian& fault) {
    advice = fmt::format(
        "Gaussian kernels need none, as in '(x[p] != x[q]) * exp(-(f[p] - f[q])^2)', but {}",
        fault.why);
  }
  require_few_pairs(term, advice);
  return false;
}

void require_few_pairs(const Term& term, std::string_view advice) {
  if (term.count <= limits::kTabulatedPairs || !is_dense_term(term)) return;
  const Location place = locate(term.span);
  throw NoAnswer(
      NoAnswer::Reason::unsupported,
      fmt::format("the term at {}:{}:{} needs tables for {} pairs(...), past the limit of {}; {}",
                  place.file, place.line, place.column,
                  format_count(static_cast<double>(term.count)),
                  format_count(limits::kTabulatedPairs), advice));
}

}  // namespace sepset::semantics
