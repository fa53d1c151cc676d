#include "runtime/engines/mean_field/mean_field.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "runtime/elimination/tables/factor_messages.hpp"
#include "runtime/elimination/tables/kernels.hpp"
#include "runtime/engines/mean_field/dense_terms.hpp"
#include "runtime/fixed_point.hpp"
#include "runtime/grid_kernels/suitability.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset {
namespace reduced {
namespace {

// out[b] = sum over a of q[a] * V(a, b), for a distribution q.
void expect_interaction(const Interaction& v, const double* q, double* out) {
  const State labels = v.labels;
  if (v.cap < kInfinity) {
    for (State b = 0; b < labels; ++b) {
      double near = 0;
      double sum = 0;
      for (State a = std::max(0, b - v.reach); a <= std::min(labels - 1, b + v.reach); ++a) {
        near += q[a];
        sum += q[a] * v(b, a);
      }
      out[b] = sum + std::max(0.0, 1 - near) * v.cap;
    }
    return;
  }
  // From b to b + 1 the expected distance grows by a running sum.
  const bool quadratic = v.form == Interaction::Form::quadratic;
  double mean = 0;
  double variance = 0;
  for (State a = 0; a < labels; ++a) mean += a * q[a];
  for (State a = 0; a < labels; ++a) variance += (a - mean) * (a - mean) * q[a];
  double distance = mean;
  double below = 0;
  for (State b = 0; b < labels; ++b) {
    out[b] = v.slope * (quadratic ? variance + (b - mean) * (b - mean) : distance);
    below += q[b];
    distance += 2 * below - 1;
  }
}

// to_probabilities(), on vectors where the states fill one.
void to_belief(std::span<double> field) {
  constexpr std::size_t kMany = 8;
  if (field.size() < kMany) return to_probabilities(field);
  double lowest = kInfinity;
  for (const double energy : field) lowest = std::min(lowest, energy);
  for (double& value : field) value = lowest - value;
  exact::exponentiate(field.data(), field.size(), field.data());
  const double scale = 1 / std::reduce(field.begin(), field.end());
  for (double& value : field) value *= scale;
}

// The mean of a sparse table is its background less what the runs take off, which would cancel.
bool has_huge_background(const FactorGroup& group) {
  constexpr double kHuge = 1e7;
  const Tables& tables = group.tables;
  if (!tables.sparsity || tables.scale == Tables::Scale::weight) return false;
  for (std::size_t i = 0; i < (tables.layout == Tables::Layout::packed ? group.count : 1); ++i) {
    const double background = tables.numbers(i)[Sparsity::kBackground];
    if (background < kInfinity && background - std::ranges::min(tables.numbers(i)) > kHuge)
      return true;
  }
  return false;
}

// The bound is finite only if q gives no mass to a forbidden combination. So the beliefs are kept
// inside a box: a set of states per variable, all of whose combinations are allowed.
class MeanField {
 public:
  MeanField(const ReducedGraph& graph, std::span<const GaussianPairs> pairs, const Context& context)
      : graph_(graph),
        context_(context),
        fast_(graph),
        dense_(graph, pairs, context),
        classes_(graph, joined_variables()),
        unary_(graph.unary),
        beliefs_(graph.unary.size()) {}

  Summary run(const FixedPointSettings& settings) {
    if (graph_.has_zeros) return run_in_boxes(settings);
    start_uniform();
    return iterate(settings);
  }

  [[nodiscard]] std::span<const double> beliefs() const { return beliefs_; }

  double bound() {
    Scratch scratch(graph_);
    long double total = -graph_.constant_energy - dense_.mean_energy(beliefs_);
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      const std::size_t first = graph_.first_state[v];
      const double* q = &beliefs_[first];
      for (State k = 0; k < graph_.states(v); ++k) {
        if (q[k] > 0) total -= q[k] * (unary_[first + k] + std::log(q[k]));
      }
      for (const Link link : graph_.links_of(v)) {
        if (link.edge != graph_.factors[link.factor].first_edge) continue;
        expect(link, graph_.states(v), scratch);
        const double multiplier = graph_.factors[link.factor].multiplier;
        for (State k = 0; k < graph_.states(v); ++k) total -= q[k] * multiplier * scratch.term[k];
      }
    }
    return static_cast<double>(total);
  }

 private:
  struct Scratch {
    explicit Scratch(const ReducedGraph& graph)
        : products(graph.largest_table), term(graph.most_states), field(graph.most_states) {}

    Buffer<double> products;
    Buffer<double> term;
    Buffer<double> field;
  };

  [[nodiscard]] bool is_alone(VarId v) const {
    return graph_.links_of(v).empty() && !dense_.covers(v);
  }

  [[nodiscard]] std::vector<VarId> joined_variables() const {
    std::vector<VarId> variables;
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      if (!is_alone(v)) variables.push_back(v);
    }
    return variables;
  }

  void start_uniform() {
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      const std::span<double> q(&beliefs_[graph_.first_state[v]], graph_.states(v));
      const double* unary = &unary_[graph_.first_state[v]];
      const bool alone = is_alone(v);
      for (std::size_t k = 0; k < q.size(); ++k)
        q[k] = alone || unary[k] == kInfinity ? unary[k] : 0;
      to_belief(q);
    }
  }

  // Sets scratch.term[k] to the table's mean given state k along `link`.
  template <class Count>
  void expect(Link link, Count states, Scratch& scratch) const {
    const Factor& factor = graph_.factors[link.factor];
    const std::span<const Edge> scope = graph_.scope(link.factor);
    const std::size_t at = link.edge - factor.first_edge;
    Inputs inputs;
    for (std::size_t c = 0; c < scope.size(); ++c) {
      inputs[c] = &beliefs_[graph_.first_state[scope[c].variable]];
    }
    if (const Interaction* interaction = fast_.of(factor.table)) {
      return expect_interaction(*interaction, inputs[1 - at], scratch.term.data());
    }
    const Table& table = graph_.table_of(link.factor);
    const double* values = (table.has_zeros() ? finite_ : graph_.energies).data() + table.first;
    contract<SumProduct>(graph_, link.factor, at, states, values, inputs, scratch.products.data(),
                         scratch.term.data());
  }

  // Sets finite_ to value(table, energy) where a table allows, and to 0 elsewhere.
  void tabulate(FunctionRef<double(const Table&, double)> value) {
    finite_.resize(graph_.energies.size());
    for (const Table& table : graph_.tables) {
      for (std::size_t i = table.first; table.has_zeros() && i < table.first + table.size; ++i) {
        finite_[i] = graph_.energies[i] < kInfinity ? value(table, graph_.energies[i]) : 0;
      }
    }
  }

  double update(std::span<const VarId> variables, double damping, double* next) const {
    Scratch scratch(graph_);
    double* const field = scratch.field.data();
    double residual = 0;
    for (const VarId v : variables) {
      const std::size_t first = graph_.first_state[v];
      with_states(graph_.states(v), [&](auto states) {
        for (State k = 0; k < states; ++k) field[k] = unary_[first + k];
        dense_.add_field(v, field);
        for (const Link link : graph_.links_of(v)) {
          expect(link, states, scratch);
          const double multiplier = graph_.factors[link.factor].multiplier;
          for (State k = 0; k < states; ++k) field[k] += multiplier * scratch.term[k];
        }
        to_belief({field, field + states});
        for (State k = 0; k < states; ++k) {
          residual = std::max(residual, std::abs(field[k] - beliefs_[first + k]));
          next[first + k] = damping * beliefs_[first + k] + (1 - damping) * field[k];
        }
      });
    }
    return residual;
  }

  Summary iterate(const FixedPointSettings& settings) {
    const bool parallel = settings.schedule == Schedule::parallel;
    Buffer<double> next;
    if (parallel) next = beliefs_;
    const auto sweep = [&](double damping) -> std::optional<double> {
      std::mutex guard;
      double residual = 0;
      dense_.update(beliefs_);
      classes_.sweep(context_, [&](std::span<const VarId> part) {
        const double change = update(part, damping, (parallel ? next : beliefs_).data());
        const std::scoped_lock lock(guard);
        residual = std::max(residual, change);
      });
      if (context_.should_stop()) return std::nullopt;
      if (parallel) beliefs_.swap(next);
      return residual;
    };
    return iterate_to_fixed_point(settings, MeanFieldOptions::kName, sweep, context_);
  }

  // Beliefs for the model whose zeros are only a penalty, raised step by step.
  Buffer<double> relax() {
    constexpr FixedPointSettings kRoughly{.tolerance = 1e-3, .iterations = 10};  // only a guide
    start_uniform();
    for (const double penalty : {1, 2, 4, 8, 16}) {
      tabulate([&](const Table& table, double energy) { return energy - table.highest - penalty; });
      iterate(kRoughly);
    }
    return beliefs_;
  }

  // Rules out what lies outside a largest box round x, grown first where `guide` has mass.
  void grow_box(std::span<const State> x, const Buffer<double>& guide) {
    // With 0 or 1 for beliefs and entries, a mean counts the allowed combinations.
    tabulate([](const Table& /*table*/, double /*energy*/) { return 1; });
    std::ranges::fill(beliefs_, 0.0);
    for (VarId v = 0; v < x.size(); ++v) beliefs_[graph_.first_state[v] + x[v]] = 1;
    std::vector<double> size(x.size(), 1);
    Scratch scratch(graph_);
    for (const double least_mass : {0.1, 1e-3, 0.0}) {
      for (VarId v = 0; v < x.size(); ++v) {
        const std::size_t first = graph_.first_state[v];
        const State states = graph_.states(v);
        std::copy_n(&graph_.unary[first], states, &unary_[first]);
        for (const Link link : graph_.links_of(v)) {
          if (!graph_.table_of(link.factor).has_zeros()) continue;
          double all = 1;
          for (const Edge& edge : graph_.scope(link.factor)) {
            if (edge.variable != v) all *= size[edge.variable];
          }
          expect(link, states, scratch);
          for (State k = 0; k < states; ++k) {
            if (scratch.term[k] < all) unary_[first + k] = kInfinity;
          }
        }
        for (std::size_t i = first; i < first + states; ++i) {
          if (beliefs_[i] > 0 || unary_[i] == kInfinity || guide[i] < least_mass) continue;
          beliefs_[i] = 1;
          ++size[v];
        }
      }
    }
    tabulate([](const Table& /*table*/, double energy) { return energy; });
  }

  // Tries the box round the relaxed beliefs' mode, and the box round a local optimum near that.
  Summary run_in_boxes(const FixedPointSettings& settings) {
    const std::vector<State> witness = quick_witness(graph_, context_);
    const Buffer<double> guide = relax();
    std::vector<State> mode(graph_.variable_count());
    for (VarId v = 0; v < mode.size(); ++v) {
      const double* q = &guide[graph_.first_state[v]];
      mode[v] = std::max_element(q, q + graph_.states(v)) - q;
    }
    if (witness.empty()) {
      make_feasible(graph_, mode, context_);
    } else if (!try_make_feasible(graph_, mode, context_)) {
      mode = witness;
    }
    std::vector<State> optimum = mode;
    descend(graph_, Moves(graph_, {}), optimum, context_);

    const auto run_round = [&](std::span<const State> x) {
      grow_box(x, guide);
      start_uniform();
      return iterate(settings);
    };
    Summary first = run_round(optimum);
    if (optimum == mode || first.stopped) return first;
    const double first_bound = bound();
    Buffer<double> first_beliefs = beliefs_;
    const Summary second = run_round(mode);
    if (bound() > first_bound) return second;
    beliefs_ = std::move(first_beliefs);
    unary_ = graph_.unary;
    first.stopped = second.stopped;
    return first;
  }

  const ReducedGraph& graph_;
  const Context& context_;
  FastInteractions fast_;
  DenseTerms dense_;
  ColourClasses classes_;
  Buffer<double> unary_;   // +inf outside the box
  Buffer<double> finite_;  // stands in for the tables that have zeros
  Buffer<double> beliefs_;
};

}  // namespace
}  // namespace reduced

Solution dense_mean_field(const FactorGraph& graph, std::span<const GaussianPairs> pairs,
                          const Task& task, const MeanFieldOptions& options,
                          const Context& context) {
  const bool cancels = std::ranges::any_of(graph.groups, reduced::has_huge_background);
  const reduced::ReducedGraph model =
      cancels
          ? reduced::reduce(
                reduced::written_out(graph, "mean field with so large a penalty", context), context)
          : reduced::reduce(graph, context);
  const std::size_t numbers =
      model.has_zeros ? 5 * model.unary.size() + model.energies.size() : 3 * model.unary.size();
  context.require_memory(8.0 * static_cast<double>(numbers) + 40.0 * model.variable_count(),
                         "mean field");
  reduced::MeanField field(model, pairs, context);
  FixedPointSettings settings = settings_of(options);
  if (!pairs.empty()) {
    constexpr double kAboveRounding = 1e-4;  // the transforms are in single precision
    settings.tolerance = options.tolerance.value_or(kAboveRounding);
    settings.damps_late = !options.damping;
  }
  Solution solution{.summary = field.run(settings)};
  if (task.kind == Task::Kind::log_z) {
    solution.log_z = field.bound();
  } else {
    solution.probabilities = reduced::select_targets(model, task.targets, field.beliefs());
  }
  return solution;
}

Solution general_mean_field(const FactorGraph& graph, const Task& task,
                            const MeanFieldOptions& options, const Context& context) {
  return dense_mean_field(graph, {}, task, options, context);
}

Solution solve_mean_field(const FactorGraph& graph, const Task& task,
                          const MeanFieldOptions& options, const Context& context) {
  return grids::on_grid_or_graph(grid_mean_field, general_mean_field, graph, task, options,
                                 context);
}

}  // namespace sepset
