#include "runtime/learning/likelihood/atoms.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace sepset::learning {
namespace {

using formula::Node, formula::Op;
using ParameterSpace = ParameterBlock::Space;

// A formula shares its parts, so walking it as a tree needs limits.
constexpr std::size_t kMostSteps = 1U << 16;
constexpr std::size_t kDeepest = 400;
constexpr std::size_t kMostSlopes = 100;  // past this, gradients are cheaper than their products

bool is_known(Scalar x) { return (x.depends() & formula::kParameter) == 0; }

// when * coefficient * base^power * linear^degree. Of a list of these, one `when` holds at most.
struct Monomial {
  Scalar when = 1.0;
  Scalar coefficient = 1.0;
  const Node* base = nullptr;
  double power = 0;
  const Node* linear = nullptr;
  double degree = 0;
};
using Monomials = std::vector<Monomial>;

struct NoClosedForm {};

class Recognizer {
 public:
  Recognizer(formula::Builder& builder, std::span<const ParameterBlock> blocks)
      : builder_(builder), blocks_(blocks) {}

  Atoms atoms_of(Scalar energy) {
    try {
      for_each_addend(energy, 1.0, [&](const Node& addend, Scalar coefficient) {
        try {
          add(addend, coefficient);
        } catch (const NoClosedForm&) {
          give_up(Scalar(&addend));
        }
      });
    } catch (const NoClosedForm&) {
      give_up(energy);
    }
    return std::move(found_);
  }

  Atoms atoms_of(const MultiNormalParts& parts) {
    Square square{.weight = 0.5, .matrix = true};
    try {
      square.spread = whole_matrix(parts.covariance);
      for (std::size_t d = 0; d < parts.y.size(); ++d) {
        add_residual(builder_.make(Op::subtract, {parts.y[d], parts.mean[d]}), square);
      }
      found_.squares.push_back(std::move(square));
    } catch (const NoClosedForm&) {
      for (const auto* part : {&parts.y, &parts.mean, &parts.covariance}) {
        for (const Scalar formula : *part) give_up(formula);
      }
    }
    return std::move(found_);
  }

 private:
  using Visit = FunctionRef<void(const Node&, Scalar)>;

  class Step {
   public:
    explicit Step(Recognizer& owner) : depth_(owner.depth_) {
      if (++owner.steps_ > kMostSteps || depth_ >= kDeepest) throw NoClosedForm();
      ++depth_;
    }
    ~Step() { --depth_; }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    std::size_t& depth_;
  };

  [[nodiscard]] ParameterSpace space_of(const Node& parameter) const {
    return blocks_[parameter.slot].space;
  }
  // A coefficient of 0 stands for a branch that is not taken, where `b` may have no value.
  Scalar times(Scalar a, Scalar b) {
    return builder_.make(a.constant() || b.constant() ? Op::multiply : Op::scale, {a, b});
  }
  Scalar negated(Scalar a) { return builder_.make(Op::negate, {a}); }
  Scalar reciprocal(Scalar a) { return builder_.make(Op::divide, {1.0, a}); }

  void give_up(Scalar formula) {
    const std::vector<std::uint32_t> blocks = blocks_in({&formula, 1});
    found_.others.insert(found_.others.end(), blocks.begin(), blocks.end());
  }

  // Visits each branch of a choice that no parameter decides, with `scale` or 0 as its scale.
  bool for_each_branch(const Node& node, Scalar scale, FunctionRef<void(Scalar, Scalar)> visit) {
    const std::span<const Scalar> in = node.operands;
    if (node.op == Op::check || node.op == Op::rough) {
      visit(in[0], scale);
      return true;
    }
    if ((node.op != Op::select && node.op != Op::choose) || !is_known(in[0])) return false;
    for (std::size_t k = 1; k < in.size(); ++k) {
      const Scalar taken = node.op == Op::select
                               ? builder_.make(k == 1 ? Op::not_equal : Op::equal, {in[0], 0.0})
                               : builder_.make(Op::equal, {in[0], static_cast<double>(k - 1)});
      visit(in[k], builder_.make(Op::select, {taken, scale, 0.0}));
    }
    return true;
  }

  // Takes apart sums and known multiples, and leaves out what is known.
  void for_each_addend(Scalar formula, Scalar coefficient, Visit visit) {
    if (is_known(formula)) return;
    const Step step(*this);
    const Node& node = *formula.node;
    const std::span<const Scalar> in = node.operands;
    const auto descend = [&](Scalar part, Scalar scale) { for_each_addend(part, scale, visit); };
    const bool product = node.op == Op::multiply || node.op == Op::scale;
    if (node.op == Op::add && in[1].is(kInfinity)) return;  // outside a support
    if (node.op == Op::add || node.op == Op::noisy_add || node.op == Op::subtract) {
      descend(in[0], coefficient);
      descend(in[1], node.op == Op::subtract ? negated(coefficient) : coefficient);
    } else if (node.op == Op::negate) {
      descend(in[0], negated(coefficient));
    } else if (product && (is_known(in[0]) || is_known(in[1]))) {
      const std::size_t known = is_known(in[0]) ? 0 : 1;
      descend(in[1 - known], times(coefficient, in[known]));
    } else if (node.op == Op::divide && is_known(in[1])) {
      descend(in[0], times(coefficient, reciprocal(in[1])));
    } else if (!for_each_branch(node, coefficient, descend)) {
      visit(node, coefficient);
    }
  }

  Monomials raised(Monomials monomials, double exponent) {
    for (Monomial& m : monomials) {
      m.coefficient = builder_.make(Op::power, {m.coefficient, exponent});
      m.power *= exponent;
      m.degree *= exponent;
      if (m.degree < 0 || m.degree != std::floor(m.degree) || (m.degree > 0 && exponent < 1))
        throw NoClosedForm();
    }
    return monomials;
  }

  Monomials multiplied(const Monomials& left, const Monomials& right) {
    const auto common = [](const Node* a, const Node* b) {
      if (a != nullptr && b != nullptr && a != b) throw NoClosedForm();
      return a != nullptr ? a : b;
    };
    Monomials products;
    for (const Monomial& a : left) {
      for (const Monomial& b : right) {
        const Step step(*this);
        products.push_back({times(a.when, b.when),
                            builder_.make(Op::multiply, {a.coefficient, b.coefficient}),
                            common(a.base, b.base), a.power + b.power, common(a.linear, b.linear),
                            a.degree + b.degree});
      }
    }
    return products;
  }

  Monomials monomials_of(Scalar formula) {
    if (is_known(formula)) return {{.coefficient = formula}};
    const Step step(*this);
    const Node& node = *formula.node;
    const std::span<const Scalar> in = node.operands;
    if (node.op == Op::parameter && space_of(node) != ParameterSpace::real) {
      return {{.base = &node, .power = 1}};
    }
    if (node.op == Op::multiply && in[0] == in[1]) return raised(monomials_of(in[0]), 2);
    if (node.op == Op::multiply) return multiplied(monomials_of(in[0]), monomials_of(in[1]));
    if (node.op == Op::divide) {
      return multiplied(monomials_of(in[0]), raised(monomials_of(in[1]), -1));
    }
    if (node.op == Op::sqrt) return raised(monomials_of(in[0]), 0.5);
    if (node.op == Op::power && in[1].constant()) return raised(monomials_of(in[0]), in[1].value);
    Monomials branches;
    const auto add_branch = [&](Scalar branch, Scalar when) {
      for (const Monomial& m : multiplied({{.when = when}}, monomials_of(branch)))
        branches.push_back(m);
    };
    if (for_each_branch(node, 1.0, add_branch)) return branches;
    return {{.linear = &node, .degree = 1}};
  }

  void add_residual(Scalar residual, Square& square) {
    for_each_addend(residual, 1.0, [&](const Node& addend, Scalar coefficient) {
      if (addend.op != Op::parameter || space_of(addend) != ParameterSpace::real ||
          square.slopes.size() >= kMostSlopes) {
        throw NoClosedForm();
      }
      square.slopes.push_back({square.residuals.size(), coefficient, &addend});
    });
    square.residuals.push_back(residual);
  }

  // A covariance parameter, if each number of the matrix is the next of it.
  const Node* whole_matrix(std::span<const Scalar> matrix) const {
    for (const Scalar number : matrix) {
      if (!number.is(Op::parameter) || number.node->slot != matrix[0].node->slot)
        throw NoClosedForm();
    }
    const ParameterBlock& block = blocks_[matrix[0].node->slot];
    if (block.space != ParameterSpace::covariance || block.width() != matrix.size())
      throw NoClosedForm();
    return matrix[0].node;
  }

  [[nodiscard]] Atom::Kind kind_of(const Monomial& m) const {
    using enum Atom::Kind;
    for (const Atom::Kind kind : {linear, square, inverse, inverse_square}) {
      if (m.power == Atom::power_of(kind) && space_of(*m.base) == ParameterSpace::positive)
        return kind;
    }
    throw NoClosedForm();
  }

  // coefficient * ln(x), or coefficient * ln(1 - x).
  void add_log(Scalar x, bool complement, Scalar coefficient) {
    for (; x.is(Op::subtract) && x.node->operands[0].is(1.0); complement = !complement) {
      x = x.node->operands[1];
    }
    for (const Monomial& m : monomials_of(x)) {
      if (m.linear != nullptr) throw NoClosedForm();
      if (m.base == nullptr) continue;
      const ParameterSpace space = space_of(*m.base);
      const bool plain =
          space == ParameterSpace::probability && m.coefficient.is(1.0) && m.power == 1;
      if (space == ParameterSpace::covariance || (complement && !plain)) throw NoClosedForm();
      found_.atoms.push_back({complement ? Atom::Kind::complement : Atom::Kind::log,
                              times(m.when, times(coefficient, -m.power)), m.base});
    }
  }

  void add(const Node& addend, Scalar coefficient) {
    const Scalar x = addend.operands[0];
    if (addend.op == Op::log1p && x.is(Op::negate)) {
      return add_log(x.node->operands[0], true, coefficient);
    }
    if (addend.op == Op::log) return add_log(x, false, coefficient);
    for (const Monomial& m : monomials_of(Scalar(&addend))) {
      const Scalar weight = times(times(m.when, coefficient), m.coefficient);
      const bool scaled = m.base != nullptr && m.power != 0;
      if (m.degree == 2) {
        Square square{.weight = weight, .spread = scaled ? m.base : nullptr};
        if (scaled) square.kind = kind_of(m);
        add_residual(Scalar(m.linear), square);
        found_.squares.push_back(std::move(square));
      } else if (m.linear != nullptr) {
        throw NoClosedForm();
      } else if (scaled) {
        found_.atoms.push_back({kind_of(m), weight, m.base});
      }
    }
  }

  formula::Builder& builder_;
  std::span<const ParameterBlock> blocks_;
  Atoms found_;
  std::size_t steps_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace

Atoms find_atoms(formula::Builder& builder, Scalar energy, std::span<const ParameterBlock> blocks) {
  return Recognizer(builder, blocks).atoms_of(energy);
}

Atoms find_atoms(formula::Builder& builder, const MultiNormalParts& parts,
                 std::span<const ParameterBlock> blocks) {
  return Recognizer(builder, blocks).atoms_of(parts);
}

std::vector<std::uint32_t> blocks_in(std::span<const Scalar> formulas) {
  std::vector<std::uint32_t> blocks;
  for (const Node* node : formula::Order(formulas, formula::kParameter).nodes) {
    if (node->op == Op::parameter) blocks.push_back(node->slot);
  }
  return blocks;
}

}  // namespace sepset::learning
