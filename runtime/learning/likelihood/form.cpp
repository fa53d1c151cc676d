#include "runtime/learning/likelihood/form.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/distributions/vectors.hpp"
#include "runtime/formula/logarithm.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/learning/likelihood/tree_kernel.hpp"
#include "runtime/learning/parameter_bounds.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::learning {
namespace {

using formula::Builder, formula::Node, formula::Op, formula::Order;

Scalar simplified(Builder& builder, Scalar energy, std::span<const ParameterBlock> blocks) {
  const auto known = [&](const Node& node) {
    return node.op == Op::parameter ? bounds_of(blocks[node.slot].space) : formula::Bounds();
  };
  return formula::with_logarithms_inward(builder, energy, known);
}

Scalar marginal_of(const Factors& factors, const std::vector<bool>& blank, Builder& builder) {
  const auto symbols = [&](std::span<const Scalar> formulas) {
    std::vector<formula::Symbol> made;
    for (const Scalar formula : formulas) made.emplace_back(builder, formula);
    return made;
  };
  const MultiNormalParts& parts = factors.multi_normal.value();
  std::vector<formula::Symbol> observed;
  observed.reserve(parts.y.size());
  const std::size_t first = blank.size() - parts.y.size();
  const bool any_may_be = std::count(blank.end() - std::ssize(parts.y), blank.end(), false) == 0;
  for (std::size_t d = 0; d < parts.y.size(); ++d) {
    observed.push_back(any_may_be ? of(Op::less, {builder, parts.y[d]}, kInfinity)
                                  : formula::Symbol(blank[first + d] ? 0 : 1));
  }
  return distributions::multi_normal_energy(symbols(parts.y), symbols(parts.mean),
                                            symbols(parts.covariance), observed)
      .value;
}

// Those that one sparse table lists over a background of weight 0. None for any other tables.
Buffer<std::size_t> possible_entries(const Tables& tables) {
  Buffer<std::size_t> entries;
  if (!tables.sparsity || tables.layout != Tables::Layout::shared ||
      tables.energy_at(0, Sparsity::kBackground) < kInfinity)
    return entries;
  tables.sparsity->for_each_listed([&](std::span<const State> x, std::size_t /*place*/) {
    entries.push_back(flat_index(tables.sparsity->shape(), x));
  });
  return entries;
}

}  // namespace

Form::Form(const Problem& problem, const Factors& factors, std::vector<bool> axes, Builder& builder,
           bool sparse)
    : factors_(&factors), is_axis_(std::move(axes)), strides_(is_axis_.size(), 0) {
  bool has_blank = false;
  for (std::size_t c = 0; c < is_axis_.size(); ++c)
    has_blank = has_blank || (is_axis_[c] && problem.cardinality[factors.scope[c][0]] == 0);
  if (!sparse || !lay_out_support(problem)) lay_out(problem);
  work_ = static_cast<double>(entries_);
  if (factors.tables) return;

  const Scalar energy = has_blank ? marginal_of(factors, is_axis_, builder) : factors.energy;
  std::vector<Scalar> formulas{simplified(builder, energy, problem.blocks)};
  MultiNormalParts parts = factors.multi_normal.value_or(MultiNormalParts());
  const std::array lists{&parts.y, &parts.mean, &parts.covariance};
  for (const auto* list : lists) formulas.insert(formulas.end(), list->begin(), list->end());
  formulas = features_.cut(bind(formulas, builder), builder);
  auto next = formulas.begin();
  energy_ = *next++;
  for (auto* list : lists) {
    for (Scalar& formula : *list) formula = *next++;
  }
  if (has_blank) {
    atoms_.others = blocks_in({&energy_, 1});
  } else {
    atoms_ = factors.multi_normal ? find_atoms(builder, parts, problem.blocks)
                                  : find_atoms(builder, energy_, problem.blocks);
  }

  std::vector<Scalar> indices;
  for (const Square& square : atoms_.squares) {
    for (const Square::Slope& slope : square.slopes) indices.emplace_back(slope.parameter);
    if (square.spread != nullptr) indices.emplace_back(square.spread);
  }
  for (const Node* node : Order(indices, formula::kInstance).nodes) {
    if (node->op == Op::input) keyed_.push_back(node->slot);
  }
  const formula::Space space{.axes = axes_};
  filler_.emplace(energy_, space);
  work_ += 2 * filler_->work(space);  // and as much again for the sums
  setup_ = filler_->setup(space);
}

void Form::lay_out(const Problem& problem) {
  constexpr std::size_t kMostEntries = std::size_t{1} << 28;
  for (std::size_t c = is_axis_.size(); c-- > 0;) {
    const State size = problem.cardinality[factors_->scope[c][0]];
    if (!is_axis_[c] || size == 0) continue;
    axes_.push_back({static_cast<std::uint32_t>(c), size});
    strides_[c] = static_cast<Index>(std::exchange(entries_, entries_ * size));
    if (entries_ <= kMostEntries) continue;
    throw NoAnswer(NoAnswer::Reason::too_large,
                   "a term has too many unobserved variables for its table to be fitted");
  }
  std::ranges::reverse(axes_);
}

// The formulas then have one axis, which runs over the places.
bool Form::lay_out_support(const Problem& problem) {
  constexpr double kMostShare = 0.25;
  const std::optional<Tables>& tables = factors_->tables;
  const Buffer<std::size_t> listed = tables ? possible_entries(*tables) : Buffer<std::size_t>();
  if (tables ? listed.empty() : !factors_->support) return false;
  std::vector<State> all;
  std::vector<State> shape;
  std::vector<bool> kept;
  double size = 1;
  for (std::size_t c = 0; c < is_axis_.size(); ++c) {
    const State states = problem.cardinality[factors_->scope[c][0]];
    if (states == 0) continue;
    all.push_back(states);
    kept.push_back(is_axis_[c]);
    if (is_axis_[c]) size *= shape.emplace_back(states);
  }
  if (shape.size() < 2) return false;
  Buffer<std::size_t> entries = projected(tables ? listed : *factors_->support, all, kept);
  if (static_cast<double>(entries.size()) > kMostShare * size) return false;
  if (factors_->normalize) {
    for (std::size_t k = 0; k < entries.size(); ++k) {
      if (k == 0 || entries[k] / shape.back() != entries[k - 1] / shape.back())
        row_starts_.push_back(k + 1);
    }
    // A row that has no entry is an error, which the whole table shows.
    if (static_cast<double>(row_starts_.size()) * shape.back() < size) return false;
    row_starts_.push_back(entries.size() + 1);
  }
  pattern_ = std::make_shared<const Pattern>(shape, std::move(entries), factors_->has_background);
  entries_ = pattern_->places();
  axes_ = {{0, static_cast<State>(entries_)}};
  for (std::size_t c = 0; c < is_axis_.size(); ++c)
    strides_[c] = is_axis_[c] && problem.cardinality[factors_->scope[c][0]] > 0 ? 1 : 0;
  return true;
}

void Form::for_each_row(std::size_t tables,
                        FunctionRef<void(std::size_t, std::size_t)> visit) const {
  if (!pattern_) {
    const std::size_t size = axes_.back().size;
    for (std::size_t at = 0; at < tables * entries_; at += size) visit(at, at + size);
    return;
  }
  for (std::size_t at = 0; at < tables * entries_; at += entries_) {
    for (std::size_t r = 1; r < row_starts_.size(); ++r)
      visit(at + row_starts_[r - 1], at + row_starts_[r]);
  }
}

// A column that is no axis becomes an input, after the group's own.
std::vector<Scalar> Form::bind(std::span<const Scalar> formulas, Builder& builder) {
  std::vector<std::size_t> slots;
  slots.reserve(strides_.size());
  std::size_t next = factors_->inputs.size();
  for (const Index stride : strides_) slots.push_back(stride != 0 ? 0 : next++);
  std::vector<Scalar> listed_states(strides_.size());
  for (std::size_t c = 0, axis = 0; c < strides_.size() && pattern_; ++c) {
    if (strides_[c] == 0) continue;
    const std::span<const Index> states = pattern_->states(axis++);
    const Scalar place = builder.leaf(Op::axis, 0);
    listed_states[c] = builder.make(
        {.op = Op::gather, .operands = {&place, 1}},
        std::make_shared<const formula::Numbers>(formula::Numbers{{states.begin(), states.end()}}));
  }
  return builder.rewrite_all(formulas, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::axis && pattern_ && strides_[node.slot] != 0)
      return listed_states[node.slot];
    if (node.op != Op::axis && node.op != Op::input) return builder.remake(node, in);
    if (node.op == Op::input || strides_[node.slot] != 0) return builder.leaf(node.op, node.slot);
    return builder.leaf(Op::input, slots[node.slot]);
  });
}

std::size_t Form::shared_tables() const {
  const std::optional<Tables>& tables = factors_->tables;
  return tables && tables->layout != Tables::Layout::shared ? factors_->count : 1;
}

Buffer<Index> Form::find_rows(const Items& items, DistinctLists<double>& rows,
                              const Context& context) {
  Buffer<Index> found(items.instances.size());
  std::vector<double> key;
  features_.tabulate(*factors_, items, width(), context, [&](std::size_t i, std::span<double> row) {
    key.clear();
    for (const std::uint32_t k : keyed_) key.push_back(row[k]);
    if (!key.empty()) row.back() = keys_.add(key);
    found[i] = rows.add(row);
  });
  return found;
}

formula::Space Form::space_of(Rows rows, std::span<const double> parameters) const {
  formula::Space space{.count = rows.count, .axes = axes_, .parameters = parameters};
  for (std::size_t k = 0; k < width(); ++k) {
    space.inputs.push_back({IndexColumn::affine(0, 1), rows.features + k * rows.count});
  }
  return space;
}

bool Form::fill(Rows rows, std::span<const double> parameters, TableMemory memory,
                const Context& context) const {
  bool sound = true;
  double* const energies = memory.energies;
  const std::size_t total = rows.count * entries_;
  if (const std::optional<Tables>& tables = factors_->tables) {
    for (std::size_t at = 0; at < total; ++at) {
      energies[at] = !pattern_ ? tables->energy(at / entries_, at % entries_)
                     : at == 0 ? kInfinity
                               : tables->energy(0, pattern_->entries()[at - 1]);
    }
  } else if (filler_) {
    sound = filler_->run(space_of(rows, parameters), energies, context);
  }
  const auto normalize = [&](std::size_t begin, std::size_t end) {
    const std::span<double> row(energies + begin, energies + end);
    const double least = *std::ranges::min_element(row);
    double sum = 0;
    for (const double energy : row) sum += std::exp(least - energy);
    for (double& energy : row) energy += std::log(sum) - least;
    sound = sound && least < kInfinity;
  };
  if (factors_->normalize && sound) for_each_row(rows.count, normalize);
  if (sound && axes_.size() > 1) fill_weights(memory, rows.count, entries_);
  return sound;
}

void Form::add_normalizers(Rows rows, TableMemory memory, double sign) const {
  if (!factors_->normalize) return;
  for_each_row(rows.count, [&](std::size_t begin, std::size_t end) {
    const double total = sign * std::accumulate(memory.counts + begin, memory.counts + end, 0.0);
    for (std::size_t k = begin; k < end && total != 0; ++k) {
      memory.counts[k] += total * std::exp(-memory.energies[k]);
    }
  });
}

Scalar Form::entry(Builder& builder) const {
  Scalar entry = 0.0;
  for (const formula::Space::Axis& axis : axes_) {
    entry = builder.make(
        Op::step, {entry, builder.leaf(Op::axis, axis.slot), static_cast<double>(axis.size)});
  }
  return entry;
}

Scalar Form::cell(Builder& builder) const {
  if (keyed_.empty()) return entry(builder);
  return builder.make(Op::step, {builder.leaf(Op::input, features_.size()), entry(builder),
                                 static_cast<double>(entries_)});
}

Buffer<double> Form::by_cell(Scalar index, const Context& context) const {
  const std::size_t count = cells() / entries_;
  Buffer<double> features(width() * count, 0.0);
  for (Index key = 0; key < keys_.size(); ++key) {
    for (std::size_t k = 0; k < keyed_.size(); ++k)
      features[keyed_[k] * count + key] = keys_[key][k];
  }
  const formula::Space space = space_of({count, features.data()}, {});
  Buffer<double> indices(cells());
  formula::Filler(index, space).run(space, indices.data(), context);
  return indices;
}

}  // namespace sepset::learning
