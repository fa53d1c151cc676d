#include "runtime/learning/likelihood/chain.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/gibbs/persistent.hpp"
#include "runtime/learning/likelihood/relevance.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::learning {

Chain::Chain(const Problem& problem, bool of_normalizer, Plan& plan, const Context& context)
    : plan_(plan), states_(of_normalizer ? 2 : 1) {
  const Unrolled unrolled(problem, context);
  const Buffer<double> values = evidence_of(problem, of_normalizer);
  Relevance relevance(problem, unrolled);
  relevance.find(values);
  std::vector<Selection> kept(problem.factors.size());
  for (const Index f : relevance.factors()) {
    kept[unrolled.group[f]].push_back(f - unrolled.first[unrolled.group[f]]);
  }
  for (std::size_t g = 0; g < kept.size(); ++g) {
    if (kept[g].empty()) continue;
    add_part(problem, problem.factors[g], kept[g], values, plan, context);
    plan.uses.back().in_normalizer = of_normalizer;
  }
  place_variables(problem, values);
  room_.reserve(0, entries_, context);
  counts_.assign(entries_, 0.0);
  even_counts_ = counts_;
  for (std::size_t p = 0; p < parts_.size(); ++p) {
    const std::size_t size = plan.forms[parts_[p].form].entries();
    for (std::size_t i = 0; i < graph_.groups[p].count; ++i) {
      even_counts_[parts_[p].offset + (parts_[p].rows.empty() ? 0 : parts_[p].rows[i] * size)] += 1;
    }
    for (std::size_t table = 0; table < parts_[p].tables; ++table) {
      double* const own = &even_counts_[parts_[p].offset + table * size];
      std::fill_n(own, size, *own / static_cast<double>(size));
    }
  }
}

// A column that is partly observed stays an axis, so that a grid stays whole.
void Chain::add_part(const Problem& problem, const Factors& factors, const Selection& kept,
                     std::span<const double> values, Plan& plan, const Context& context) {
  std::vector<IndexColumn> scope = factors.scope;
  for (IndexColumn& column : scope) {
    if (kept.size() < factors.count) column = select_rows(column, kept);
  }
  std::vector<bool> axes(scope.size(), factors.tables.has_value());
  if (factors.normalize) axes.back() = true;
  for_each_scope(scope, kept.size(), [&](std::size_t, std::span<const VarId> variables) {
    for (std::size_t c = 0; c < axes.size(); ++c) {
      if (std::isnan(values[variables[c]])) axes[c] = true;
    }
  });
  for (std::size_t c = 0; c < axes.size(); ++c) {
    if (!axes[c] || problem.cardinality[scope[c][0]] > 0) continue;
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   "the method 'stochastic' needs each row of a MultiNormal whole, or all blank");
  }
  Part part{plan.add_form(Form(problem, factors, axes, plan.builder), false)};
  Form& form = plan.forms.back();
  if (form.shared_tables() > 1) {
    part.rows = kept;
    part.tables = form.shared_tables();
  } else if (!form.is_shared()) {
    Items items{kept};
    for_each_scope(scope, kept.size(), [&](std::size_t, std::span<const VarId> variables) {
      for (std::size_t c = 0; c < axes.size(); ++c) {
        if (!axes[c]) items.values.push_back(values[variables[c]]);
      }
    });
    DistinctLists<double> rows;
    part.rows = form.find_rows(items, rows, context);
    part.tables = rows.size();
    for (std::size_t k = 0; k < form.width(); ++k) {
      for (Index r = 0; r < rows.size(); ++r) part.features.push_back(rows[r][k]);
    }
  }
  part.offset = std::exchange(entries_, entries_ + part.tables * form.entries());
  require_offsets(entries_);
  factors_ += kept.size();
  parts_.push_back(std::move(part));

  FactorGroup& group = graph_.groups.emplace_back(FactorGroup{.count = kept.size()});
  for (std::size_t c = 0; c < axes.size(); ++c) {
    if (!axes[c]) continue;
    group.scope.push_back(scope[c]);
    group.shape.push_back(problem.cardinality[scope[c][0]]);
  }
}

// The graph gets the arrays that its groups mention. It starts from what is observed, if that is
// all.
void Chain::place_variables(const Problem& problem, std::span<const double> values) {
  Buffer<VarId> places(values.size(), kNone);
  for (const FactorGroup& group : graph_.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) places[v] = 0;
    });
  }
  for (const VariableBlock& array : problem.arrays) {
    const auto own = std::span(places).subspan(array.range.first, array.range.count);
    if (std::ranges::find(own, 0U) == own.end()) continue;
    const VarId first = graph_.add_block(array.range.count, array.cardinality, array.cols,
                                         array.role, array.slices);
    for (VarId i = 0, v = array.range.first; i < own.size(); ++i, ++v) {
      own[i] = first + i;
      if (!std::isnan(values[v])) graph_.clamp(own[i], static_cast<State>(values[v]));
      states_[0].push_back(
          std::isnan(problem.evidence[v]) ? kFree : static_cast<State>(problem.evidence[v]));
    }
  }
  if (std::ranges::count(states_[0], kFree) > 0) states_[0].clear();
  for (FactorGroup& group : graph_.groups) {
    for (IndexColumn& column : group.scope) {
      if (on_edges(column)) {
        column.first += places[column[0]] - column[0];
        continue;
      }
      Buffer<VarId> variables(group.count);
      column.read(0, variables);
      for (VarId& v : variables) v = places[v];
      column = compact_column(0, std::move(variables));
    }
  }
}

bool Chain::fill(std::span<const double> values, const Context& context) {
  if (!filled_for_.empty() && std::ranges::equal(values, filled_for_)) return true;
  filled_for_.clear();
  for (const Part& part : parts_) {
    const TableMemory memory = room_.memory().at(static_cast<std::ptrdiff_t>(part.offset));
    if (!plan_.forms[part.form].fill({part.tables, part.features.data()}, values, memory, context))
      return false;
  }
  filled_for_.assign(values.begin(), values.end());
  return true;
}

void Chain::count(std::span<const State> states, Buffer<double>& counts) const {
  constexpr std::size_t kBatch = 1024;
  std::array<VarId, kBatch> variables;
  std::array<Index, kBatch> entries;
  for (std::size_t p = 0; p < parts_.size(); ++p) {
    const Part& part = parts_[p];
    const FactorGroup& group = graph_.groups[p];
    if ((plan_.forms[part.form].energy().depends() & formula::kParameter) == 0) continue;
    for (std::size_t begin = 0; begin < group.count; begin += kBatch) {
      const std::size_t size = std::min(kBatch, group.count - begin);
      for (std::size_t i = 0; i < size; ++i)
        entries[i] = part.rows.empty() ? 0 : part.rows[begin + i];
      for (std::size_t c = 0; c < group.arity(); ++c) {
        group.scope[c].read(begin, {variables.data(), size});
        for (std::size_t i = 0; i < size; ++i) {
          entries[i] = entries[i] * group.shape[c] + states[variables[i]];
        }
      }
      // Few counters would each wait for their own last addition.
      constexpr std::size_t kFew = 32;
      const std::size_t cells = part.tables * plan_.forms[part.form].entries();
      for (Index cell = 0; cell < cells && cells <= kFew; ++cell) {
        Index seen = 0;
        for (std::size_t i = 0; i < size; ++i) seen += entries[i] == cell ? 1 : 0;
        counts[part.offset + cell] += seen;
      }
      for (std::size_t i = 0; i < size && cells > kFew; ++i) ++counts[part.offset + entries[i]];
    }
  }
}

bool Chain::run(std::span<const double> values, std::size_t draws, std::size_t singles,
                FunctionRef<void()> visit, const Context& context) {
  if (!fill(values, context)) return false;
  FactorGraph graph{.blocks = graph_.blocks, .clamped = graph_.clamped};
  for (std::size_t p = 0; p < parts_.size(); ++p) {
    const Part& part = parts_[p];
    if (graph_.groups[p].scope.empty()) continue;
    const std::size_t size = plan_.forms[part.form].entries();
    const std::size_t count = part.tables == 1 ? 1 : part.rows.size();
    context.require_memory(static_cast<double>(count * size * sizeof(double)),
                           "the chain's tables");
    Buffer<double> tables(count * size);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t row = part.tables == 1 ? 0 : part.rows[i];
      std::copy_n(room_.memory().energies + part.offset + row * size, size, &tables[i * size]);
    }
    graph.groups.emplace_back(graph_.groups[p]).tables =
        count == 1 ? Tables::shared(Tables::Scale::energy, std::move(tables))
                   : Tables::packed(Tables::Scale::energy, size, std::move(tables));
  }

  Buffer<double> total(entries_, 0.0);
  std::size_t done = 0;
  const auto take = [&](std::span<const State> states) {
    const bool single = (done + 1) * singles / draws > done * singles / draws;
    ++done;
    if (!single) return count(states, total);
    std::ranges::fill(counts_, 0.0);
    count(states, counts_);
    for (std::size_t at = 0; at < entries_; ++at) total[at] += counts_[at];
    visit();
  };
  for (std::size_t c = 0; c < states_.size(); ++c) {
    const std::size_t own = draws / states_.size();
    continue_gibbs(graph, states_[c], own / 4, own, take, context.keyed(c));
  }
  for (std::size_t at = 0; at < entries_; ++at)
    counts_[at] = total[at] / static_cast<double>(draws);
  return true;
}

double Chain::add(std::span<const double> values, double weight, const Summation& summation,
                  std::span<double> sums, const Context& context) {
  if (!fill(values, context)) return formula::kNaN;
  const TableMemory memory = room_.memory();
  const Buffer<double>& counts = summation.want() == Want::reach ? even_counts_ : counts_;
  double energy = 0;
  for (std::size_t at = 0; at < entries_; ++at) {
    const bool ruled_out = &counts == &even_counts_ && memory.energies[at] == kInfinity;
    memory.counts[at] = ruled_out ? 0 : weight * counts[at];
    if (memory.counts[at] != 0) energy += memory.counts[at] * memory.energies[at];
  }
  for (const Part& part : parts_) {
    summation.add(part.form, {part.tables, part.features.data()}, values,
                  memory.at(static_cast<std::ptrdiff_t>(part.offset)), sums);
  }
  return -energy;
}

double Chain::change(std::span<const double> from, std::span<const double> to,
                     const Context& context) {
  if (!fill(from, context)) return kInfinity;
  const double* const energies = room_.memory().energies;
  const Buffer<double> before(energies, energies + entries_);
  if (!fill(to, context)) return kInfinity;
  double total = 0;
  for (const Part& part : parts_) {
    const std::size_t size = plan_.forms[part.form].entries();
    for (std::size_t at = part.offset; at < part.offset + part.tables * size; at += size) {
      double count = 0;
      double mean = 0;
      for (std::size_t k = at; k < at + size; ++k) {
        const double step = energies[k] - before[k];
        if (!std::isfinite(step)) continue;
        const double gap = step - mean;
        mean += gap / ++count;
        total += even_counts_[k] * gap * (step - mean);
      }
    }
  }
  return total;
}

}  // namespace sepset::learning
