#include "runtime/learning/methods/sizes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/formula/evaluator.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::learning {
namespace {

using formula::kNaN, formula::Node, formula::Op;

// Of numbers among which some are NaN. If they are all alike, their size.
class Spread {
 public:
  void add(double x) {
    if (!std::isfinite(x)) return;
    const double step = x - mean_;
    mean_ += step / ++count_;
    squares_ += step * (x - mean_);
  }
  [[nodiscard]] double size() const {
    const double size = squares_ > 0 ? std::sqrt(squares_ / count_) : std::abs(mean_);
    return std::isnormal(size) ? size : kNaN;
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

// A size is NaN until it is known, and then stays.
class SizeFinder {
 public:
  SizeFinder(const Problem& problem, const CaseSample& sample, const Context& context)
      : problem_(problem),
        context_(context),
        numbers_(problem.blocks.empty() ? 0 : problem.blocks.back().end(), kNaN),
        blocks_(problem.blocks.size(), kNaN) {
    measure_variables(sample);
    for (const Factors& factors : problem.factors) {
      if (!factors.tables) add_group(factors);
    }
  }

  // The data have their say first, since a prior may be as wide as one likes.
  std::vector<double> run() {
    constexpr int kMostSweeps = 24;
    int idle = 0;
    for (int sweep = 0; sweep < kMostSweeps && idle < 4; ++sweep) {
      context_.throw_if_stopped();
      found_ = false;
      guesses_ = idle == 2;
      for (const Group& group : groups_) {
        for (std::size_t i = 0; i < group.rows.size(); ++i) visit(group, i, idle > 0);
      }
      idle = found_ ? 0 : idle + 1;
    }
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      for (std::size_t i = problem_.blocks[b].first; i < problem_.blocks[b].end(); ++i) {
        if (std::isnan(numbers_[i])) numbers_[i] = std::isnan(blocks_[b]) ? 1 : blocks_[b];
      }
    }
    return std::move(numbers_);
  }

 private:
  struct Data {
    Buffer<double> values;  // per row
    double size;
  };
  struct Group {
    const Factors* factors;
    std::vector<Scalar> roots;
    formula::Order order;
    Selection rows;
    std::unordered_map<const Node*, Data> data;
  };

  // The elements of an array share a size, but not the columns of a matrix or of the cases.
  [[nodiscard]] VarId kin_of(VarId v) const {
    const VariableBlock& array = *std::ranges::upper_bound(
        problem_.arrays, v, {}, [](const VariableBlock& block) { return block.range.end(); });
    const bool by_column =
        array.cols > 0 && array.slices == 0 && array.range.count / array.cols > array.cols;
    return array.range.first + (by_column ? (v - array.range.first) % array.cols : 0);
  }
  double& variable(VarId v) {
    const auto column = columns_.find(v);
    return column != columns_.end() ? column->second
                                    : variables_.try_emplace(kin_of(v), kNaN).first->second;
  }

  void measure_variables(const CaseSample& sample) {
    std::map<VarId, Spread> spreads;
    for (VarId v = 0; v < problem_.evidence.size(); ++v) {
      if (problem_.cardinality[v] == 0 && !std::isnan(problem_.evidence[v]))
        spreads[kin_of(v)].add(problem_.evidence[v]);
    }
    for (const auto& [v, spread] : spreads) variables_[v] = spread.size();
    for (std::size_t c = 0; c < sample.columns.size(); ++c) {
      Spread spread;
      for (std::size_t i = 0; i < sample.size(); ++i) spread.add(sample.row(i)[c]);
      if (!std::isnan(spread.size())) columns_[sample.columns[c]] = spread.size();
    }
  }

  void add_group(const Factors& factors) {
    constexpr double kRows = 400;
    std::vector<Scalar> roots{factors.energy};
    if (const auto& parts = factors.multi_normal) {
      roots = parts->y;
      roots.insert(roots.end(), parts->mean.begin(), parts->mean.end());
      for (std::size_t d = 0; d < parts->y.size(); ++d)
        roots.push_back(parts->covariance[d * (parts->y.size() + 1)]);
    }
    Group group{&factors, roots, formula::Order(roots)};
    Random random(0);
    for (std::uint32_t i = 0; i < factors.count; ++i) {
      if (random.uniform() * static_cast<double>(factors.count) < kRows) group.rows.push_back(i);
    }
    if (group.rows.empty()) return;
    const formula::Space space =
        formula::Space{.count = factors.count, .inputs = factors.inputs}.select(group.rows);
    for (const Node* node : group.order.nodes) {
      if (node->depends == formula::kInstance) continue;
      for (const Scalar operand : node->inputs()) {
        if (operand.depends() != formula::kInstance || group.data.contains(operand.node)) continue;
        Data& data = group.data[operand.node];
        data.values = formula::Evaluator(operand, space, formula::Need::rough)
                          .table(space, context_, [](const formula::Run&) {})
                          .values;
        Spread spread;
        for (const double value : data.values) spread.add(value);
        data.size = spread.size();
      }
    }
    groups_.push_back(std::move(group));
  }

  // Where the size of a variable or a parameter is kept. Null for any other node.
  double* slot_of(const Group& group, std::size_t i, const Node& node) {
    if (node.op == Op::axis) {
      const VarId v = group.factors->scope[node.slot][group.rows[i]];
      return problem_.cardinality[v] == 0 ? &variable(v) : nullptr;
    }
    if (node.op != Op::parameter || problem_.blocks[node.slot].holds_chances()) return nullptr;
    const Scalar index = node.operands[0];
    const auto data = group.data.find(index.node);
    const double at = index.constant()           ? index.value
                      : data != group.data.end() ? data->second.values[i]
                                                 : kNaN;
    return at >= 0 && at < static_cast<double>(numbers_.size())
               ? &numbers_[static_cast<std::size_t>(at)]
               : &blocks_[node.slot];
  }

  [[nodiscard]] double size_of(const Group& group, Scalar scalar) const {
    if (scalar.constant()) return std::abs(scalar.value);
    if ((scalar.depends() & ~formula::kInstance) != 0) return sizes_[group.order[scalar.node]];
    const auto data = group.data.find(scalar.node);
    return data == group.data.end() ? kNaN : data->second.size;
  }

  // The operands that have the node's own size.
  static std::span<const Scalar> peers_of(const Node& node) {
    const Op op = node.op;
    if (op == Op::select || op == Op::choose) return node.operands.subspan(1);
    if (op == Op::check) return node.operands.first(1);
    const bool keeps = op == Op::add || op == Op::subtract || op == Op::negate || op == Op::abs ||
                       op == Op::rough || op == Op::held || op == Op::minimum || op == Op::maximum;
    return keeps ? node.operands : std::span<const Scalar>();
  }

  // The powers of its operands, if the node is a product of such.
  static std::array<double, 2> powers_of(const Node& node) {
    const std::span<const Scalar> in = node.operands;
    if (node.op == Op::multiply || node.op == Op::scale)
      return in[0] == in[1] ? std::array{2.0, 0.0} : std::array{1.0, 1.0};
    if (node.op == Op::divide) return {1, -1};
    if (node.op == Op::power && in[1].constant()) return {in[1].value, 0};
    return {node.op == Op::sqrt ? 0.5 : 0, 0};
  }

  double from_operands(const Group& group, const Node& node) const {
    const auto [p, q] = powers_of(node);
    if (p != 0) {
      return std::pow(size_of(group, node.operands[0]), p) *
             (q == 0 ? 1 : std::pow(size_of(group, node.operands[1]), q));
    }
    const std::span<const Scalar> peers = peers_of(node);
    if (peers.empty()) return node.op == Op::log || node.op == Op::exp ? kNaN : 1;
    double size = kNaN;
    for (const Scalar peer : peers) {
      if (!peer.constant()) size = std::fmax(size, size_of(group, peer));  // that is a place
    }
    return size;
  }

  void want(const Group& group, Scalar scalar, double size) {
    if ((scalar.depends() & ~formula::kInstance) == 0 || !std::isnormal(size)) return;
    double& own = sizes_[group.order[scalar.node]];
    if (std::isnan(own)) own = size;
  }

  void pass_down(const Group& group, const Node& node, double size) {
    for (const Scalar peer : peers_of(node)) want(group, peer, size);
    constexpr std::array kOfPureNumbers{Op::exp, Op::sigmoid, Op::softplus, Op::tanh,
                                        Op::log_normal_cdf};
    if (std::ranges::count(kOfPureNumbers, node.op) > 0) want(group, node.operands[0], 1);
    const auto [p, q] = powers_of(node);
    if (p == 0) return;
    const std::span<const Scalar> in = node.operands;
    if (q == 0) return want(group, in[0], std::pow(size, 1 / p));
    if (guesses_ && std::isnan(size_of(group, in[0])) && std::isnan(size_of(group, in[1])))
      want(group, in[in[0].on_state() ? 1 : 0], std::isnan(size) ? kNaN : 1);
    want(group, in[0], size / std::pow(size_of(group, in[1]), q));
    want(group, in[1], std::pow(size / size_of(group, in[0]), q));
  }

  void visit(const Group& group, std::size_t i, bool from_energy) {
    const std::vector<const Node*>& nodes = group.order.nodes;
    sizes_.resize(nodes.size());
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      const double* const slot = slot_of(group, i, *nodes[k]);
      sizes_[k] = slot != nullptr ? *slot : from_operands(group, *nodes[k]);
    }
    const std::size_t order = group.factors->multi_normal ? group.roots.size() / 3 : 0;
    if (order == 0 && from_energy && !group.factors->is_definition) want(group, group.roots[0], 1);
    for (std::size_t d = 0; d < order; ++d) {
      const auto part = [&](std::size_t k) { return group.roots[k * order + d]; };
      if (!part(1).constant()) want(group, part(0), size_of(group, part(1)));
      if (from_energy) want(group, part(0), std::sqrt(size_of(group, part(2))));
      want(group, part(1), size_of(group, part(0)));
      want(group, part(2), std::pow(size_of(group, part(0)), 2));
    }
    for (std::size_t k = nodes.size(); k-- > 0;) {
      double* const slot = slot_of(group, i, *nodes[k]);
      if (slot == nullptr) {
        pass_down(group, *nodes[k], sizes_[k]);
      } else if (std::isnan(*slot) && std::isnormal(sizes_[k])) {
        *slot = sizes_[k];
        found_ = true;
        if (nodes[k]->op == Op::parameter) blocks_[nodes[k]->slot] = sizes_[k];
      }
    }
  }

  const Problem& problem_;
  const Context& context_;
  std::vector<double> numbers_;
  std::vector<double> blocks_;  // for the numbers that no row has shown
  std::map<VarId, double> columns_;
  std::map<VarId, double> variables_;
  std::vector<Group> groups_;
  std::vector<double> sizes_;  // per node of the instance in hand
  bool found_ = false;
  bool guesses_ = false;  // of two unknown factors, one is 1
};

}  // namespace

std::vector<double> natural_sizes(const Problem& problem, const CaseSample& sample,
                                  const Context& context) {
  return SizeFinder(problem, sample, context).run();
}

}  // namespace sepset::learning
