#include "runtime/engines/search/dual.hpp"

#include <bit>

namespace sepset::search {
namespace {

double soft_weight(double gap, double temperature) {
  constexpr double kNegligible = 12;
  return gap < kNegligible * temperature ? std::exp(static_cast<float>(-gap / temperature)) : 0;
}

}  // namespace

// Calls visit(k, cell) for each cell, where k is the place of its state among the axis's live ones.
template <class Visit>
void Dual::along_axis(std::size_t axis, Visit visit) {
  if (listed_) {
    for (std::size_t i = 0; i < cells_.size(); ++i)
      visit(offsets_[i * axes_.size() + axis], cells_[i]);
    return;
  }
  const std::size_t states = axes_[axis].count;
  std::size_t inner = 1;
  for (const Axis& later : std::span(axes_).subspan(axis + 1)) inner *= later.count;
  for (double* cell = cells_.data(); cell != cells_.data() + cells_.size();) {
    if (inner == 1) {
      for (std::size_t k = 0; k < states; ++k) visit(k, cell[k]);
      cell += states;
      continue;
    }
    for (std::size_t k = 0; k < states; ++k) {
      for (std::size_t i = 0; i < inner; ++i) visit(k, *cell++);
    }
  }
}

template <class Visit>
void Dual::for_each_variable(Index term, Visit visit) const {
  if (term < graph_.factor_count()) {
    for (const Edge& edge : graph_.scope(term)) visit(edge.variable);
  } else {
    for (const Choice member : exclusions_.cliques[term - graph_.factor_count()])
      visit(member.variable);
  }
}

Dual::Dual(const ReducedGraph& graph, const Incumbent& best, Meter& meter)
    : graph_(graph), best_(best), meter_(meter) {
  double shifts = 0;
  for (const Edge& edge : graph.edges) shifts += edge.states + 4;
  meter.context.require_memory(
      8 * (shifts + 2.0 * static_cast<double>(graph.unary.size() + graph.largest_table)),
      "the bound of the search");
  exclusions_ = find_exclusions(graph, meter);
  const std::uint32_t factors = graph.factor_count();
  // By their last variable, which keeps a chain in its order.
  const Lists by_last(graph.variable_count() + 1, [&](auto add) {
    for (std::uint32_t f = 0; f < factors; ++f) {
      if (!exclusions_.covered[f])
        add(std::ranges::max(graph.scope(f), {}, &Edge::variable).variable, f);
    }
    for (Index c = 0; c < exclusions_.cliques.size(); ++c) add(graph.variable_count(), factors + c);
  });
  order_.assign(by_last.items().begin(), by_last.items().end());
  turns_ = Lists(graph.variable_count(), [&](auto add) {
    for (Index turn = 0; turn < order_.size(); ++turn)
      for_each_variable(order_[turn], [&](VarId v) { add(v, turn); });
  });
  term_at_.push_back(variable_at(graph.variable_count()));
  for (Index term = 0; term < factors + exclusions_.cliques.size(); ++term) {
    term_at_.push_back(term_at_.back() + 1);
    for (const Edge& edge : term < factors ? graph.scope(term) : std::span<const Edge>())
      term_at_.back() += edge.states;
  }
  values_.assign(term_at_.back(), 0.0);
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    values_[variable_at(v)] = graph.states(v);
    std::ranges::copy(graph.unary_of(v), &values_[variable_at(v) + 1]);
  }
  waiting_.assign(order_.size() / 64 + 1, 0);
  saved_in_.assign(graph.variable_count() + term_at_.size(), 0);
  meter.spent += 1000 + 5 * pass_work(graph) + static_cast<double>(values_.size());
}

double Dual::residual(std::uint32_t f, std::size_t entry) const {
  double energy = graph_.factors[f].multiplier * graph_.energies_of(f)[entry];
  const double* shifts = &values_[term_at_[f] + 1];
  for (const Edge& edge : graph_.scope(f)) {
    energy -= shifts[entry / edge.stride % edge.states];
    shifts += edge.states;
  }
  return energy;
}

std::size_t Dual::mark() {
  // The trail may double, and be copied as it does.
  meter_.context.require_memory(2.0 * static_cast<double>(sizeof(Saved) * trail_.size() +
                                                          sizeof(double) * old_values_.size()),
                                "branch and bound");
  ++epoch_;
  ++marks_;
  trail_.push_back({0, 1});
  old_values_.push_back(bound());
  return trail_.size() - 1;
}

void Dual::undo(std::size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    const auto [first, count] = trail_.back();
    std::copy_n(old_values_.end() - static_cast<std::ptrdiff_t>(count), count, &values_[first]);
    old_values_.resize(old_values_.size() - count);
    if (first == 0) --marks_;
    meter_.spent += 15 + static_cast<double>(count);
  }
  std::ranges::fill(waiting_, 0);
  ++epoch_;
}

double* Dual::edit(std::size_t block, std::size_t first, std::size_t count) {
  if (marks_ > 0 && std::exchange(saved_in_[block], epoch_) != epoch_) {
    trail_.push_back({first, count});
    old_values_.insert(old_values_.end(), &values_[first], &values_[first] + count);
  }
  return &values_[first];
}

double* Dual::edit_costs(VarId v) { return edit(v, variable_at(v), graph_.states(v) + 1) + 1; }

bool Dual::settle(VarId v, double change) {
  const std::span costs(edit_costs(v), graph_.states(v));
  const double least = *std::ranges::min_element(costs);
  if (least >= room()) return false;
  values_[0] += least;
  const double most = room();
  State live = 0;
  for (double& cost : costs) {
    cost -= least;
    if (cost >= most && cost > 0) cost = kInfinity;
    live += cost < kInfinity ? 1 : 0;
  }
  meter_.spent += 10 + 2.0 * static_cast<double>(costs.size());
  if (live == size(v) && change < notable_) return true;
  values_[variable_at(v)] = live;
  for (const Index turn : turns_[v]) waiting_[turn / 64] |= std::uint64_t{1} << turn % 64;
  meter_.spent += static_cast<double>(turns_[v].size());
  return true;
}

// The shifts of a variable with one state left stay as they are, and so does its cost of 0.
void Dual::gather(std::uint32_t f) {
  axes_.clear();
  live_.clear();
  cells_.assign(1, 0.0);
  offsets_.assign(1, 0);
  std::size_t shifts = term_at_[f] + 1;
  for (const auto [v, states, stride] : graph_.scope(f)) {
    const std::size_t first = live_.size();
    const std::span<const double> cost = costs(v);
    for (State s = 0; s < states; ++s) {
      if (cost[s] < kInfinity) live_.push_back(s);
    }
    if (live_.size() == first + 1) {
      cells_[0] -= values_[shifts + live_.back()];
      offsets_[0] += std::size_t{stride} * live_.back();
    } else {
      axes_.push_back({v, shifts, first, live_.size() - first, stride});
    }
    shifts += states;
  }
  std::size_t size = 1;
  for (const Axis& axis : axes_) size *= axis.count;
  meter_.spent += 30 + 1.5 * static_cast<double>(shifts - term_at_[f]);
  listed_ = graph_.table_of(f).sparse && 2 * std::size_t{graph_.table_of(f).allowed} < size;
  if (listed_) return gather_tuples(f);
  cells_.resize(size);
  offsets_.resize(size);
  size = 1;
  for (std::size_t c = axes_.size(); c-- > 0; size *= axes_[c].count) {
    const Axis& axis = axes_[c];
    for (std::size_t k = axis.count; k-- > 0;) {
      const State s = live_[axis.first + k];
      const double own = costs(axis.variable)[s] - values_[axis.shifts + s];
      for (std::size_t i = 0; i < size; ++i) cells_[k * size + i] = cells_[i] + own;
      for (std::size_t i = 0; i < size; ++i) offsets_[k * size + i] = offsets_[i] + axis.stride * s;
    }
  }
  const double* energies = graph_.energies_of(f);
  const double multiplier = graph_.factors[f].multiplier;
  for (std::size_t i = 0; i < size; ++i) cells_[i] += multiplier * energies[offsets_[i]];
  meter_.spent += 1.5 * static_cast<double>(size);
}

void Dual::gather_tuples(std::uint32_t f) {
  const reduced::Table& table = graph_.table_of(f);
  const std::span<const Edge> scope = graph_.scope(f);
  // Per state of the scope, like the shifts: its place among the live ones.
  places_.resize(term_at_[f + 1] - term_at_[f]);
  for (const Axis& axis : axes_) {
    for (Index k = 0; k < axis.count; ++k)
      places_[axis.shifts - term_at_[f] + live_[axis.first + k]] = k;
  }
  cells_.clear();
  offsets_.clear();
  const std::uint32_t* tuple = &graph_.tuples[table.first_tuple];
  for (std::uint32_t t = 0; t < table.allowed; ++t, tuple += scope.size() + 1) {
    double cell = graph_.factors[f].multiplier * graph_.energies_of(f)[tuple[scope.size()]];
    for (std::size_t c = 0, at = 1; c < scope.size(); at += scope[c++].states) {
      cell += costs(scope[c].variable)[tuple[c]] - values_[term_at_[f] + at + tuple[c]];
      if (size(scope[c].variable) > 1) offsets_.push_back(places_[at + tuple[c]]);
    }
    if (cell < kInfinity) cells_.push_back(cell);
    offsets_.resize(cells_.size() * axes_.size());
  }
  meter_.spent += 5.0 * table.allowed * static_cast<double>(scope.size());
}

// Moves a share of each state's least cell from the cells to taken_, or removes the state if that
// cell is `most` or more.
void Dual::take_share(std::size_t axis, double share, double temperature, double most) {
  const std::size_t states = axes_[axis].count;
  least_.assign(states, kInfinity);
  double* const least = least_.data();
  along_axis(axis, [least](std::size_t k, double cell) { least[k] = std::min(least[k], cell); });
  if (temperature > 0) {
    sums_.assign(states, 0.0);
    along_axis(axis, [&](std::size_t k, double cell) {
      sums_[k] += soft_weight(cell - least[k], temperature);
    });
    meter_.spent += 3.0 * static_cast<double>(cells_.size() + 3 * states);
  }
  for (std::size_t k = 0; k < states; ++k) {
    const bool removed = least[k] >= most;
    if (temperature > 0 && sums_[k] > 1) least[k] -= temperature * std::log(sums_[k]);
    taken_[axes_[axis].first + k] += removed ? kInfinity : share * least[k];
    least[k] = removed ? kInfinity : -share * least[k];
  }
  along_axis(axis, [least](std::size_t k, double& cell) { cell += least[k]; });
  meter_.spent += 20 + static_cast<double>(cells_.size() + 2 * states);
}

// The variables take equal shares, and then whatever is left for each. One that has no turn to come
// in this pass could do nothing with a share.
void Dual::share_out(double temperature) {
  taken_.assign(live_.size(), 0.0);
  std::array<std::size_t, reduced::kMostArity> takers;
  std::size_t count = 0;
  for (std::size_t c = 0; c < axes_.size(); ++c) {
    const std::span<const Index> turns = turns_[axes_[c].variable];
    if (flow_ == Flow::even || (backwards_ ? turns.front() : turns.back()) != turn_)
      takers[count++] = c;
  }
  if (count == 0) takers[count++] = 0;
  for (std::size_t i = 0; i < count; ++i) {
    // A smoothed share may be less than nothing, and the cells then overstate what a state costs.
    take_share(takers[i], 1.0 / static_cast<double>(count - i), temperature,
               temperature > 0 && i > 0 ? kInfinity : room());
  }
  for (std::size_t c = axes_.size(); temperature == 0 && c-- > 0;) {
    if (c != takers[count - 1]) take_share(c, 1, 0, room());
  }
}

bool Dual::step_factor(std::uint32_t f, double temperature) {
  if (values_[term_at_[f]] != 0) return true;
  gather(f);
  double* const given_all =
      edit(graph_.variable_count() + f, term_at_[f], term_at_[f + 1] - term_at_[f]);
  const std::size_t count = axes_.size();
  if (count <= 1) *given_all = 1;
  if (count == 0) {
    if (cells_[0] >= room()) return false;
    values_[0] += cells_[0];
    for (State s = 0; s < graph_.scope(f)[0].states; ++s) given_all[1 + s] += cells_[0];
    return true;
  }
  share_out(count > 1 ? temperature : 0);

  // All costs change before any state is removed, since the new least ones may be below 0.
  std::array<double, reduced::kMostArity> changes;
  for (std::size_t c = 0; c < count; ++c) {
    const Axis& axis = axes_[c];
    double* const cost = edit_costs(axis.variable);
    const std::span taken(&taken_[axis.first], axis.count);
    const double least = *std::ranges::min_element(taken);
    if (least == kInfinity) return false;
    values_[0] += least;
    changes[c] = 0;
    for (std::size_t k = 0; k < axis.count; ++k) {
      const State s = live_[axis.first + k];
      if (taken[k] < kInfinity) values_[axis.shifts + s] += taken[k] - cost[s];
      changes[c] = std::max(changes[c], taken[k] - least - cost[s]);
      cost[s] = taken[k] - least;
    }
  }
  for (std::size_t c = 0; c < count; ++c) {
    if (!settle(axes_[c].variable, changes[c])) return false;
  }
  return true;
}

// At most one member is chosen, so  multiplier * (members chosen - 1)  is at most 0, and may be
// added to the energy. The best multiplier leaves just one member the cheapest of its variable.
bool Dual::step_clique(Index clique, double temperature) {
  const Index term = graph_.factor_count() + clique;
  const std::span<const Choice> members = exclusions_.cliques[clique];
  double& multiplier = *edit(graph_.variable_count() + term, term_at_[term], 1);
  std::array<double, 2> leads{-kInfinity, -kInfinity};  // the two largest, over the next best state
  const Choice* leader = nullptr;
  double expected = 0;
  for (const Choice& member : members) {
    const std::span<const double> cost = costs(member.variable);
    meter_.spent += 5;
    if (cost[member.state] == kInfinity) continue;
    double others = cost[member.state] > 0 ? 0 : kInfinity;
    for (State s = 0; others > 0 && s < std::ssize(cost); ++s) {
      if (s != member.state) others = std::min(others, cost[s]);
    }
    if (temperature > 0) {
      double total = 0;
      for (const double each : cost) total += soft_weight(each, temperature);
      expected += soft_weight(cost[member.state], temperature) / total;
      meter_.spent += 2.0 * static_cast<double>(cost.size());
    }
    const double lead = others - cost[member.state] + multiplier;
    if (lead > leads[0]) leader = &member;
    leads = {std::max(leads[0], lead), std::max(leads[1], std::min(leads[0], lead))};
  }
  if (leads[1] == kInfinity) return false;
  const bool taken = leads[0] == kInfinity;
  double next = taken ? 0 : (std::max(leads[0], 0.0) + std::max(leads[1], 0.0)) / 2;
  if (temperature > 0 && !taken && expected > 0) {
    next = std::max(0.0, multiplier + temperature * std::log(expected));
  }
  const double change = next - std::exchange(multiplier, next);
  if (change == 0 && (!taken || leads[1] == -kInfinity)) return true;
  values_[0] -= change;
  for (const Choice& member : members) {
    if (costs(member.variable)[member.state] == kInfinity) continue;
    const std::span cost(edit_costs(member.variable), graph_.states(member.variable));
    cost[member.state] += taken && &member != leader ? kInfinity : change;
    const double least = *std::ranges::min_element(cost);
    values_[0] += least;
    for (double& each : cost) each -= least;
    meter_.spent += 10 + static_cast<double>(cost.size());
  }
  return std::ranges::all_of(members, [&](Choice member) {
    const bool live = costs(member.variable)[member.state] < kInfinity;
    return settle(member.variable, live ? std::abs(change) : 0);
  });
}

bool Dual::step(Index turn, double temperature) {
  turn_ = turn;
  const Index term = order_[turn];
  const std::uint32_t factors = graph_.factor_count();
  if (term < factors ? step_factor(term, temperature) : step_clique(term - factors, temperature))
    return true;
  culprits_.clear();
  for_each_variable(term, [&](VarId v) { culprits_.push_back(v); });
  return false;
}

bool Dual::sweep(double temperature, Flow flow) {
  notable_ = kInfinity;
  flow_ = flow;
  for (VarId v = 0; v < graph_.variable_count(); ++v) {
    if (!settle(v, 0)) return false;
  }
  const auto count = static_cast<Index>(order_.size());
  for (const bool backwards : {true, false}) {
    backwards_ = backwards;
    for (Index i = 0; i < count; ++i) {
      if (i % 256 == 255 && meter_.context.should_stop()) break;
      if (!step(backwards ? count - 1 - i : i, temperature)) return false;
    }
  }
  std::ranges::fill(waiting_, 0);  // the next sweep sees to them
  return true;
}

bool Dual::decide(Choice choice, bool keep) {
  double* const cost = edit_costs(choice.variable);
  for (State s = 0; s < graph_.states(choice.variable); ++s) {
    if ((s == choice.state) != keep) cost[s] = kInfinity;
  }
  culprits_.assign(1, choice.variable);
  return settle(choice.variable, 0);
}

// One pass over the terms that are waiting, or are woken ahead of it.
bool Dual::drain() {
  for (std::size_t word = 0; word < waiting_.size(); ++word) {
    for (std::uint64_t ahead = ~std::uint64_t{0}; (waiting_[word] & ahead) != 0;) {
      const int bit = std::countr_zero(waiting_[word] & ahead);
      ahead = ~std::uint64_t{1} << bit;
      if (!step(static_cast<Index>(64 * word + bit), 0)) return false;
      waiting_[word] &= ~(std::uint64_t{1} << bit);
    }
  }
  return true;
}

bool Dual::propagate() {
  constexpr double kNotable = 0.01;  // as parts of the room that is left
  constexpr double kFastRise = 0.02;
  culprits_.clear();
  const auto idle = [&] { return std::ranges::count(waiting_, 0) == std::ssize(waiting_); };
  flow_ = Flow::onwards;
  backwards_ = false;
  bool rising = true;
  for (int wave = 0; room() > 0 && !meter_.context.should_stop(); ++wave) {
    notable_ = rising ? kNotable * room() : kInfinity;
    const double before = bound();
    if (!drain()) return false;
    if (wave > 0) rising = rising && bound() - before > kFastRise * room();
    if (!idle()) continue;
    const double most = room();
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      const auto dear = [&](double cost) { return cost >= most && cost < kInfinity; };
      if (size(v) > 1 && std::ranges::any_of(costs(v), dear) && !settle(v, 0)) return false;
    }
    meter_.spent += static_cast<double>(graph_.unary.size() + graph_.variable_count());
    if (idle()) break;
  }
  return room() > 0;
}

}  // namespace sepset::search
