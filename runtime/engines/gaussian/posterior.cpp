#include "runtime/engines/gaussian/posterior.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <ranges>

#include "runtime/support/cancellation.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::continuous::gaussian {

Posterior::Posterior(const Density& density, std::span<const Terms> extra, VarId end,
                     bool needs_energy, const Context& context)
    : density_(density), context_(context) {
  constexpr double kBytesPerVariable = 100;
  context.require_memory(kBytesPerVariable * end, "the hidden numbers");
  kinds_.assign(end, Kind::other);
  means_.assign(end, 0.0);
  for (VarId v = 0; v < density.variable_count(); ++v) {
    if (density.roles[v] == Role::hidden) kinds_[v] = Kind::unknown;
    if (density.roles[v] != Role::observed) continue;
    kinds_[v] = Kind::observed;
    means_[v] = density.values[v];
  }
  add_linear_rows(density.definitions, density, means_, context, rows_);
  for (Index r = 0; r < rows_.size(); ++r) {
    definitions_.push_back(r);
    if (Kind& kind = kinds_[rows_.children[r]]; kind == Kind::other) kind = Kind::unknown;
  }
  add_linear_rows(density.predictions, density, means_, context, rows_);
  add_linear_rows(density.outputs, density, means_, context, rows_);
  add_linear_rows(extra, density, means_, context, rows_);
  order_downstream();

  system_.emplace(density, unknowns_with({}), rows_, definitions_, means_, context);
  energy_ = density.constant + system_->minimize(means_, needs_energy);
  system_->require_consistent();
  accurate_ = system_->is_accurate();
  for (const Index r : downstream_) {
    double& mean = means_[rows_.children[r]] = rows_.offsets[r];
    for (const auto [v, coefficient] : rows_.parents[r]) mean += coefficient * means_[v];
  }
}

void Posterior::order_downstream() {
  const auto first = static_cast<Index>(definitions_.size());
  if (rows_.size() == first) return;
  rows_of_.resize(kinds_.size());
  for (Index r = first; r < rows_.size(); ++r) {
    rows_of_[rows_.children[r]] = r;
    kinds_[rows_.children[r]] = Kind::unplaced;
  }
  Lists above;
  for (Index r = 0; r < rows_.size(); above.close(), ++r) {
    for (const Multiple parent : rows_.parents[r]) {
      if (kinds_[parent.variable] == Kind::unplaced) above.push(rows_of_[parent.variable]);
    }
  }
  ranks_.resize(rows_.size());
  const auto is_covered = [&](Multiple parent) { return covers(parent.variable); };
  for (const Index r : order_topologically(above).parents_first) {
    if (r < first || !std::ranges::all_of(rows_.parents[r], is_covered)) continue;
    kinds_[rows_.children[r]] = Kind::downstream;
    ranks_[r] = static_cast<Index>(downstream_.size());
    downstream_.push_back(r);
  }
}

Buffer<VarId> Posterior::unknowns_with(std::span<const Index> downstream) const {
  Buffer<Kind> kinds = kinds_;
  for (const Index r : downstream) kinds[rows_.children[r]] = Kind::unknown;
  Buffer<VarId> unknowns(std::ranges::count(kinds, Kind::unknown));
  for (VarId v = 0, next = 0; next < unknowns.size(); ++v) {
    if (kinds[v] == Kind::unknown) unknowns[next++] = v;
  }
  return unknowns;
}

std::vector<Index> Posterior::ancestors_of(std::span<const VarId> variables) const {
  if (downstream_.empty()) return {};
  std::vector<bool> reached(kinds_.size());
  for (const VarId v : variables) reached[v] = true;
  std::vector<Index> found;
  for (const Index r : std::views::reverse(downstream_)) {
    if (!reached[rows_.children[r]]) continue;
    found.push_back(r);
    for (const Multiple parent : rows_.parents[r]) reached[parent.variable] = true;
  }
  return found;
}

double Posterior::trace_back(VarId v, std::vector<Multiple>& noises) {
  context_.throw_if_stopped();
  adjoints_.resize(kinds_.size(), 0.0);
  std::priority_queue<Index> open;  // ranks, which may repeat
  const auto add = [&](VarId to, double weight) {
    if (kinds_[to] == Kind::downstream && adjoints_[to] == 0) open.push(ranks_[rows_of_[to]]);
    if (kinds_[to] != Kind::observed) adjoints_[to] = sum_or_zero(adjoints_[to], weight);
  };
  add(v, 1);
  noises.clear();
  double variance = 0;
  while (!open.empty()) {
    const Index r = downstream_[open.top()];
    open.pop();
    const double weight = std::exchange(adjoints_[rows_.children[r]], 0);
    if (weight == 0) continue;
    noises.push_back({r, weight * rows_.sds[r]});
    variance += std::pow(noises.back().coefficient, 2);
    for (const auto [parent, coefficient] : rows_.parents[r]) add(parent, weight * coefficient);
  }
  const std::span<const VarId> unknowns = system_->unknowns();
  weights_.resize(unknowns.size());
  for (Index j = 0; j < unknowns.size(); ++j)
    weights_[j] = std::exchange(adjoints_[unknowns[j]], 0);
  return variance + system_->covariances_with(weights_);
}

// The other way is selected inversion, with their ancestors as constraints. `costs` is per rank.
void Posterior::solve_if_cheaper(Buffer<VarId>& wanted, std::span<const double> costs,
                                 Buffer<double>& variances) {
  const std::vector<Index> ancestors = ancestors_of(wanted);
  double inversion = 2 * system_->cholesky().work();
  if (!ancestors.empty()) inversion += 2 * inversion + 30 * solve_work();
  for (const Index r : ancestors) {
    const auto size = static_cast<double>(rows_.parents[r].size());
    inversion += 1000 + 20 * size * (size > kLongestConstraint ? 50 : size);
  }
  // Solving is the more accurate, so it is preferred where it is quick anyway.
  double solves = -1e6;
  for (const VarId v : wanted) {
    solves += solve_work() + (kinds_[v] == Kind::downstream ? costs[ranks_[rows_of_[v]]] : 0);
    if (solves > inversion) return;
  }
  std::vector<Multiple> noises;
  for (const VarId v : wanted) variances[v] = trace_back(v, noises);
  wanted.clear();
}

Buffer<double> Posterior::variances(const VarRanges& wanted, bool last) {
  Buffer<std::uint8_t> needed(kinds_.size(), 0);
  for (const VarRange range : wanted) std::fill_n(needed.begin() + range.first, range.count, 1);
  // A variance follows from that of an only parent.
  for (const Index r : std::views::reverse(downstream_)) {
    if (needed[rows_.children[r]] != 0 && rows_.parents[r].size() == 1)
      needed[rows_.parents[r][0].variable] = 1;
  }
  Buffer<VarId> light;
  light.reserve(system_->unknowns().size());
  Buffer<VarId> below;
  Buffer<VarId> heavy;  // below a long sum, which would spoil the sparsity
  for (const VarId v : system_->unknowns()) {
    if (needed[v] != 0) light.push_back(v);
  }
  std::vector<double> costs;  // of tracing a row back
  std::vector<bool> is_heavy;
  double all_rows = 0;
  for (const Index r : downstream_) {
    double cost = 40 + 3 * static_cast<double>(rows_.parents[r].size());
    all_rows += cost;
    bool below_sum = rows_.parents[r].size() > kLongestConstraint;
    for (const Multiple parent : rows_.parents[r]) {
      if (kinds_[parent.variable] != Kind::downstream) continue;
      cost += costs[ranks_[rows_of_[parent.variable]]];
      below_sum = below_sum || is_heavy[ranks_[rows_of_[parent.variable]]];
    }
    costs.push_back(std::min(cost, all_rows));
    is_heavy.push_back(below_sum);
    if (needed[rows_.children[r]] != 0 && rows_.parents[r].size() > 1)
      (below_sum ? heavy : below).push_back(rows_.children[r]);
  }

  Buffer<double> variances(kinds_.size(), 0.0);
  solve_if_cheaper(heavy, costs, variances);
  below.insert(below.end(), heavy.begin(), heavy.end());
  // A short forecast need not make a second system of the whole chain.
  if (!light.empty()) solve_if_cheaper(below, costs, variances);
  light.insert(light.end(), below.begin(), below.end());
  solve_if_cheaper(light, costs, variances);
  if (!light.empty()) {
    std::vector<Index> chosen = ancestors_of(light);
    std::optional<System> joint;
    if (!chosen.empty()) {
      if (last) system_.reset();
      Buffer<VarId> unknowns = unknowns_with(chosen);
      chosen.insert(chosen.begin(), definitions_.begin(), definitions_.end());
      accurate_ &= joint.emplace(density_, std::move(unknowns), rows_, chosen, means_, context_)
                       .is_accurate();
    }
    System& system = joint ? *joint : *system_;
    const Buffer<double> found = system.variances(last || joint);
    for (Index j = 0; j < found.size(); ++j) variances[system.unknowns()[j]] = found[j];
  }
  if (last) system_.reset();
  for (const Index r : downstream_) {
    if (rows_.parents[r].size() > 1) continue;
    double& variance = variances[rows_.children[r]] = rows_.sds[r] * rows_.sds[r];
    for (const auto [v, coefficient] : rows_.parents[r])
      variance += coefficient * coefficient * variances[v];
  }
  return variances;
}

bool Posterior::is_extreme(Index row) const {
  const auto extreme = [](double x) {
    return x != 0 && (std::abs(x) < 1e-140 || std::abs(x) > 1e140);
  };
  return extreme(rows_.sds[row]) ||
         std::ranges::any_of(rows_.parents[row], extreme, &Multiple::coefficient);
}

bool Posterior::has_extreme_rows() const {
  return std::ranges::any_of(downstream_, [&](Index row) { return is_extreme(row); });
}

bool Posterior::is_in_range(VarId v, double variance) const {
  return kinds_[v] != Kind::downstream || (variance >= 1e-300 && std::isfinite(variance)) ||
         !is_extreme(rows_of_[v]);
}

void Posterior::covariance(std::span<const VarId> targets, std::span<double> matrix) {
  const std::size_t size = targets.size();
  Buffer<double> column(kinds_.size(), 0.0);
  std::vector<Multiple> noises;
  std::vector<bool> fixed(size);
  for (std::size_t j = 0; j < size; ++j) {
    if (!covers(targets[j])) continue;
    const double variance = trace_back(targets[j], noises);
    fixed[j] = variance == 0;
    for (Index k = 0; k < weights_.size(); ++k) column[system_->unknowns()[k]] = weights_[k];
    for (const Index r : downstream_) column[rows_.children[r]] = 0;
    for (const auto [r, share] : noises) column[rows_.children[r]] = share * rows_.sds[r];
    for (const Index r : downstream_) {
      for (const auto [v, coefficient] : rows_.parents[r])
        column[rows_.children[r]] += coefficient * column[v];
    }
    for (std::size_t i = 0; i < j; ++i) {
      if (covers(targets[i]))
        matrix[i * size + j] = matrix[j * size + i] = fixed[i] || fixed[j] ? 0 : column[targets[i]];
    }
    matrix[j * size + j] = variance;
  }
}

double Posterior::log_z() const { return system_->log_volume() - energy_; }

// That is -ln Z with the targets observed at their means.
double Posterior::marginal_energy(const VarRanges& targets) const {
  Buffer<std::uint8_t> asked(kinds_.size(), 0);
  for (const VarRange range : targets) std::fill_n(asked.begin() + range.first, range.count, 1);
  const auto is_integrated = [&](VarId v) {
    return density_.roles[v] == Role::hidden && asked[v] == 0;
  };
  if (std::ranges::none_of(system_->unknowns(), is_integrated)) return energy_;
  Buffer<VarId> unknowns = unknowns_with(downstream_);
  std::erase_if(unknowns, [&](VarId v) { return asked[v] != 0; });
  std::vector<Index> chosen = definitions_;
  chosen.insert(chosen.end(), downstream_.begin(), downstream_.end());
  return energy_ -
         System(density_, std::move(unknowns), rows_, chosen, means_, context_).log_volume();
}

void Posterior::draw(std::span<double> point, Random& random) {
  system_->draw_deviations(weights_, random);
  for (Index j = 0; const VarId v : system_->unknowns()) point[v] = means_[v] + weights_[j++];
}

}  // namespace sepset::continuous::gaussian
