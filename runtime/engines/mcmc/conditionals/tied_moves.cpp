#include "runtime/engines/mcmc/conditionals/tied_moves.hpp"

#include <array>
#include <cmath>

#include "runtime/density/addends.hpp"
#include "runtime/distributions/draws.hpp"
#include "runtime/engines/mcmc/conditionals/local_energy.hpp"
#include "runtime/formula/bounds.hpp"

namespace sepset::continuous::conditionals {
namespace {

using formula::Node, formula::Op;

Units with_defined(std::span<const VarId> variables, const Recursion* recursion) {
  std::vector<VarId> all(variables.begin(), variables.end());
  if (recursion != nullptr)
    all.insert(all.end(), recursion->defined.begin(), recursion->defined.end());
  return as_one(all);
}

// Which variables a move changes, and by how much, never depends on the state, and each change is
// as likely as its inverse.
class TiedMoves final : public Copyable<TiedMoves> {
 public:
  TiedMoves(TermIndex& index, std::span<const VarId> members, const Recursion* recursion)
      : Copyable(members, "Metropolis"),
        energy_(index, with_defined(members, recursion),
                recursion != nullptr ? recursion->definitions : std::vector<const Terms*>()),
        moves_(std::clamp<std::size_t>(2 * members.size(), 8, 32)) {
    for (const VarId v : members) {
      const Array& array = index.density.array_of(v);
      sizes_.push_back(array.support == Support::finite ? array.size : 0);
    }
    for (const Piece& piece : index.pieces(each_alone(members))) {
      if (piece.columns.size() < 2 || !may_forbid(piece, index.density)) continue;
      for_each_scope(piece.units, piece.count,
                     [&](std::size_t, std::span<const Index> units) { ties_.add(units); });
    }
    for (Index u = 0; u < members.size(); ++u) ties_.push(u);
    ties_.close();
    ties_of_ = ties_.inverse(members.size());
    work = energy_.work(static_cast<double>(moves_ + 1)) + 30 * static_cast<double>(moves_);
  }

  void apply(Chain& chain) override {
    double* const point = chain.point.data();
    double now = 0;
    chain.work += energy_.prepare(chain);
    chain.work += energy_.evaluate(point, {&now, 1});
    for (std::size_t m = 0; m < moves_; ++m) {
      const std::span<const Index> path = draw_path(chain.random);
      std::array<double, kLongestPath> before{};
      for (std::size_t k = 0; k < path.size(); ++k) before[k] = point[variables[path[k]]];
      double then = kInfinity;
      if (propose(path, point, chain.random)) chain.work += energy_.evaluate(point, {&then, 1});
      if (then < kInfinity && then - now <= distributions::draw_exponential(chain.random)) {
        now = then;
        continue;
      }
      for (std::size_t k = 0; k < path.size(); ++k) point[variables[path[k]]] = before[k];
    }
    energy_.define(point);
  }

 private:
  static constexpr std::size_t kLongestPath = 8;

  std::span<const Index> draw_path(Random& random) {
    const auto any_of = [&](std::span<const Index> list) {
      return list[random.below(static_cast<std::uint32_t>(list.size()))];
    };
    path_[0] = random.below(ties_of_.size());
    std::size_t length = 1;
    for (std::size_t step = 1; step < kLongestPath && (length < 2 || random.below(3) > 0); ++step) {
      const Index next = any_of(ties_[any_of(ties_of_[path_[length - 1]])]);
      if (std::count(path_.begin(), path_.begin() + length, next) == 0) path_[length++] = next;
    }
    return {path_.data(), length};
  }

  // False if a variable has left its domain.
  bool propose(std::span<const Index> path, double* point, Random& random) const {
    constexpr std::uint32_t kMostDoublings = 8;
    enum class Way : std::uint8_t { swap, alternate, scatter };
    const auto way = static_cast<Way>(random.below(3));
    if (way == Way::swap && path.size() > 1 && sizes_[path[0]] == sizes_[path[1]]) {
      std::swap(point[variables[path[0]]], point[variables[path[1]]]);
      return true;
    }
    double step = random.below(2) == 0 ? 1 : 1 + random.below(1U << random.below(kMostDoublings));
    if (random.below(2) == 0) step = -step;
    bool inside = true;
    for (const Index u : path) {
      double& x = point[variables[u]];
      if (way == Way::alternate || random.below(2) == 0) step = -step;
      if (way == Way::alternate) {
        x += step;
      } else {
        x = sizes_[u] > 0 ? random.below(sizes_[u]) : x + (random.below(4) == 0 ? 2 * step : step);
      }
      inside = inside && (sizes_[u] == 0 || (x >= 0 && x < sizes_[u]));
    }
    return inside;
  }

  LocalEnergy energy_;
  std::size_t moves_;
  std::vector<State> sizes_;  // 0 for a count
  Lists ties_;                // the scopes of the constraints, and last all the variables
  Lists ties_of_;
  std::array<Index, kLongestPath> path_{};
};

}  // namespace

bool may_forbid(const Piece& piece, const Density& density) {
  constexpr double kNear = 1e-9;  // a hidden number is never at the end of its support
  const Scalar energy = piece.terms->formula;
  const Dependence reads(energy, piece.columns);
  const formula::Enclosure bounds(energy, [&](const Node& node) -> formula::Bounds {
    if (!is_leaf(node)) return {};
    const Array& array = density.array_of(piece.scope[node.slot][0]);
    if (array.support == Support::finite) return {0, array.size - 1.0};
    if (array.support == Support::positive) return {kNear, 1 / kNear};
    return array.support > Support::positive ? formula::Bounds{kNear, 1 - kNear}
                                             : formula::Bounds();
  });
  return std::ranges::any_of(reads.order().nodes, [&](const Node* node) {
    if (is_leaf(*node) || !reads(Scalar(node))) return false;
    if (node->op == Op::log) return bounds(node->operands[0]).low <= 0;
    if (node->op == Op::log1p) return bounds(node->operands[0]).low <= -1;
    if (node->op == Op::gather) return std::ranges::count(node->array().values, kInfinity) > 0;
    return (node->op == Op::select || node->op == Op::choose || node->op == Op::add) &&
           std::ranges::any_of(node->operands, [](Scalar s) { return std::isinf(s.value); });
  });
}

std::unique_ptr<Update> tied_moves(TermIndex& index, std::span<const VarId> variables,
                                   const Recursion* recursion) {
  return std::make_unique<TiedMoves>(index, variables, recursion);
}

}  // namespace sepset::continuous::conditionals
