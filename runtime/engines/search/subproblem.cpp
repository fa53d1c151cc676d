#include "runtime/engines/search/subproblem.hpp"

#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"

namespace sepset::search {

GraphBuilder::GraphBuilder(Meter& meter) : meter_(meter) { graph_.first_state.push_back(0); }

VarId GraphBuilder::add_variable(State states) {
  graph_.first_state.push_back(graph_.first_state.back() + states);
  graph_.unary.resize(graph_.first_state.back(), 0.0);
  graph_.most_states = std::max(graph_.most_states, states);
  return graph_.variable_count() - 1;
}

std::span<double> GraphBuilder::table(std::span<const VarId> scope) {
  std::size_t size = 1;
  std::uint64_t hash = 0;
  for (const VarId v : scope) {
    size *= graph_.states(v);
    hash = mix_bits(hash + v + 1);
  }
  meter_.spent += 40 + 2.0 * static_cast<double>(size);
  if (scope.size() == 1) return {&graph_.unary[graph_.first_state[scope[0]]], size};
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (std::ranges::equal(scopes_[known->second], scope)) {
      return {&values_[firsts_[known->second]], size};
    }
  }
  if (values_.size() + size > values_.capacity()) {
    constexpr double kBytesPerEntry = 32;  // here with room to grow, and then in the graph
    meter_.context.throw_if_stopped();
    meter_.context.require_memory(kBytesPerEntry * static_cast<double>(values_.size() + size),
                                  "a subproblem of the search");
  }
  meter_.spent += 200 + 5.0 * static_cast<double>(size);
  by_hash_.emplace(hash, scopes_.size());
  scopes_.add(scope);
  values_.resize(values_.size() + size, 0.0);
  firsts_.push_back(values_.size());
  return std::span(values_).last(size);
}

ReducedGraph GraphBuilder::finish() && {
  for (VarId v = 0; v < graph_.variable_count(); ++v) {
    const std::span unary(&graph_.unary[graph_.first_state[v]], graph_.states(v));
    const double least = *std::ranges::min_element(unary);
    if (least == kInfinity) throw NoAnswer::impossible();
    for (double& energy : unary) energy -= least;
    graph_.constant_energy += least;
  }
  graph_.energies.reserve(values_.size());
  for (Index i = 0; i < scopes_.size(); ++i) {
    const std::span values(&values_[firsts_[i]], firsts_[i + 1] - firsts_[i]);
    if (values[0] < kInfinity && std::ranges::count(values, values[0]) == std::ssize(values)) {
      graph_.constant_energy += values[0];
      continue;
    }
    const auto first_edge = static_cast<std::uint32_t>(graph_.edges.size());
    auto stride = static_cast<std::uint32_t>(values.size());
    for (const VarId v : scopes_[i]) {
      graph_.edges.push_back({v, graph_.states(v), stride /= graph_.states(v)});
    }
    graph_.factors.push_back({first_edge, static_cast<std::uint32_t>(graph_.tables.size()), 1});
    graph_.energies.insert(graph_.energies.end(), values.begin(), values.end());
    graph_.constant_energy +=
        graph_.finish_table(std::span(graph_.edges).subspan(first_edge), values.size(), false);
  }
  graph_.factors.push_back({static_cast<std::uint32_t>(graph_.edges.size()), kNone, 0});
  graph_.link();
  reduced::merge_nested_factors(graph_, meter_.context);
  meter_.spent += 2000 + 10 * pass_work(graph_);
  return std::move(graph_);
}

void Lift::add(VarId variable, std::span<const Edge> axes, std::span<const State> table) {
  variables_.push_back(variable);
  axes_.add(axes);
  tables_.add(table);
}

void Lift::apply(std::span<const State> small, std::span<State> whole) const {
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    std::size_t entry = 0;
    for (const Edge& axis : axes_[i]) entry += std::size_t{axis.stride} * small[axis.variable];
    whole[variables_[i]] = tables_[i][entry];
  }
}

Restriction::Restriction(const ReducedGraph& graph, Meter& meter)
    : graph_(graph), meter_(meter), place_(graph.variable_count(), kNone) {}

void Restriction::keep(VarId v, std::span<const State> choices) {
  leaders_.push_back(leaders_.empty() ? 0 : leaders_.back() + 1);
  place_[v] = members_.size();
  members_.push_back(v);
  choices_.add(choices);
}

void Restriction::keep_all(VarId v, State first) {
  States choices{first};
  for (State s = 0; s < graph_.states(v); ++s) {
    if (s != first && graph_.unary_of(v)[s] < kInfinity) choices.push_back(s);
  }
  if (choices.size() > 1) keep(v, choices);
}

void Restriction::tie(VarId v, std::span<const State> choices) {
  keep(v, choices);
  --leaders_.back();
}

Subproblem Restriction::finish(std::span<const State> x) {
  Subproblem part;
  GraphBuilder builder(meter_);
  for (Index i = 0; i < members_.size(); ++i) {
    const auto states = static_cast<State>(choices_[i].size());
    if (i == 0 || leaders_[i] != leaders_[i - 1]) builder.add_variable(states);
    part.lift.add(members_[i], std::array{Edge{leaders_[i], states, 1}}, choices_[i]);
    const std::span<double> unary = builder.table({&leaders_[i], 1});
    for (State k = 0; k < states; ++k) unary[k] += graph_.unary_of(members_[i])[choices_[i][k]];
  }
  for (Index i = 0; i < members_.size(); ++i) {
    const auto earlier = [&](const Edge& edge) { return place_[edge.variable] < i; };
    for (const Link link : graph_.links_of(members_[i])) {
      if (std::ranges::none_of(graph_.scope(link.factor), earlier))
        add_factor(link.factor, x, builder);
    }
  }
  part.graph = std::move(builder).finish();
  part.states.assign(part.graph.variable_count(), 0);
  for (const VarId v : members_) place_[v] = kNone;
  members_.clear();
  leaders_.clear();
  choices_ = {};
  return part;
}

void Restriction::add_factor(std::uint32_t f, std::span<const State> x, GraphBuilder& builder) {
  scope_.clear();
  offsets_.assign(1, 0);
  for (const Edge& edge : graph_.scope(f)) {
    if (place_[edge.variable] == kNone) {
      offsets_[0] += std::size_t{edge.stride} * x[edge.variable];
    } else {
      scope_.push_back(leaders_[place_[edge.variable]]);
    }
  }
  std::ranges::sort(scope_);
  scope_.erase(std::unique(scope_.begin(), scope_.end()), scope_.end());
  // Each axis, from the fastest, repeats the offsets so far once for each of its states.
  for (std::size_t c = scope_.size(); c-- > 0;) {
    steps_.assign(builder.states(scope_[c]), 0);
    for (const Edge& edge : graph_.scope(f)) {
      const Index i = place_[edge.variable];
      if (i == kNone || leaders_[i] != scope_[c]) continue;
      for (std::size_t k = 0; k < steps_.size(); ++k)
        steps_[k] += std::size_t{edge.stride} * choices_[i][k];
    }
    const std::size_t size = offsets_.size();
    offsets_.resize(size * steps_.size());
    for (std::size_t k = steps_.size(); k-- > 0;) {
      for (std::size_t i = 0; i < size; ++i) offsets_[k * size + i] = offsets_[i] + steps_[k];
    }
  }
  const std::span<double> table = builder.table(scope_);
  const double* energies = graph_.energies_of(f);
  const double multiplier = graph_.factors[f].multiplier;
  for (std::size_t i = 0; i < table.size(); ++i) table[i] += multiplier * energies[offsets_[i]];
}

}  // namespace sepset::search
