#include "runtime/engines/importance/likelihood_weighting.hpp"

#include <algorithm>
#include <array>

#include "runtime/support/topological_order.hpp"

namespace sepset::importance {
namespace {

constexpr std::array kForced{0.0, 1.0, 2.0, 4.0, 8.0, 16.0};  // rare states in a draw
constexpr std::size_t kFloors = kForced.size();
constexpr std::size_t kBatch = 128;

// Per variable: its conditional, or kNone.
std::vector<Index> conditionals_of(const exact::LogModel& model) {
  std::vector<Index> own(model.shape.size(), kNone);
  for (Index f = 0; f < model.shape.edges.size(); ++f) {
    if (model.conditional[f]) own[model.shape.edges[f].back()] = f;
  }
  return own;
}

bool has_rare_state(std::span<const double> logs) {
  constexpr double kRare = -3;  // below the table's largest
  return std::ranges::any_of(logs, [](double log) { return log < kRare && log > -kInfinity; });
}

// In proportion to exp(logs), with the possible states raised to `floor`. Uniform if there are
// none.
void fill_proposal(std::span<const double> logs, double floor, std::span<double> q) {
  double total = -kInfinity;
  for (const double log : logs) total = exact::log_sum(total, log);
  double sum = 0;
  for (std::size_t s = 0; s < logs.size(); ++s) {
    q[s] = total == -kInfinity ? 1 : 0;
    if (logs[s] > -kInfinity) q[s] = std::max(std::exp(logs[s] - total), floor);
    sum += q[s];
  }
  for (double& p : q) p /= sum;
}

}  // namespace

// Some draws side by side: a column of states for each variable.
class LikelihoodWeighting::Batch {
 public:
  explicit Batch(const LikelihoodWeighting& plan)
      : plan_(plan), model_(plan.model_), states_(kBatch * model_.shape.size()) {}

  // Returns ln of each draw's weight, less the model's constant.
  const std::array<double, kBatch>& draw(Random random) {
    for (std::uint32_t& floor : floor_) floor = random.below(kFloors);
    logs_ = {};
    by_floor_ = {};
    for (const Step& step : plan_.steps_) advance(step, random.keyed(step.variable));
    for (const Index f : plan_.weighing_) {
      find_rows(model_.shape.edges[f]);
      const double* const table = model_.table(f).data();
      for (std::size_t i = 0; i < kBatch; ++i) logs_[i] += table[rows_[i]];
    }
    for (std::size_t i = 0; i < kBatch; ++i) {
      if (logs_[i] == -kInfinity) continue;
      const double peak = std::ranges::max(by_floor_[i]);
      double sum = 0;
      for (const double log : by_floor_[i]) sum += std::exp(log - peak);
      logs_[i] = peak == kInfinity ? -kInfinity : logs_[i] - peak - std::log(sum / kFloors);
    }
    return logs_;
  }

  [[nodiscard]] State state(Index v, std::size_t i) const { return states_[v * kBatch + i]; }

 private:
  void find_rows(std::span<const Index> scope) {
    rows_ = {};
    for (const Index u : scope) {
      const State states = model_.shape.cardinality[u];
      const State* const x = &states_[u * kBatch];
      for (std::size_t i = 0; i < kBatch; ++i) rows_[i] = states * rows_[i] + x[i];
    }
  }

  void advance(const Step& step, Random random) {
    find_rows(step.parents);
    const auto states = static_cast<std::size_t>(model_.shape.cardinality[step.variable]);
    const double* const cumulative = &plan_.cumulative_[step.first];
    const double* const ratios = &plan_.log_ratios_[step.first];
    for (std::size_t i = 0; i < kBatch; ++i) {
      const double uniform = step.random ? random.uniform_at(i) : 0;
      const std::size_t row = rows_[i] * states * step.floors;
      const double* const sums = &cumulative[row + (step.floors > 1 ? floor_[i] : 0)];
      std::size_t s = 0;
      for (std::size_t t = 0; t + 1 < states; ++t) s += sums[t * step.floors] <= uniform ? 1 : 0;
      states_[step.variable * kBatch + i] = static_cast<State>(s);
      if (step.floors == 1) {
        logs_[i] -= ratios[row + s];
        continue;
      }
      for (std::size_t k = 0; k < kFloors; ++k) by_floor_[i][k] += ratios[row + s * kFloors + k];
    }
  }

  const LikelihoodWeighting& plan_;
  const exact::LogModel& model_;
  Buffer<State> states_;
  std::array<std::uint32_t, kBatch> floor_{};
  std::array<std::uint32_t, kBatch> rows_{};
  std::array<double, kBatch> logs_{};
  std::array<std::array<double, kFloors>, kBatch> by_floor_{};  // the sums of the log ratios
};

bool LikelihoodWeighting::suits(const exact::LogModel& model) {
  return 2 * static_cast<std::size_t>(std::ranges::count(model.conditional, true)) >
         model.shape.size();
}

LikelihoodWeighting::LikelihoodWeighting(const exact::LogModel& model, const exact::Cells& cells,
                                         const Context& context)
    : model_(model), cells_(cells), context_(context) {
  const std::vector<Index> own = conditionals_of(model);
  std::vector<std::span<const Index>> parents(own.size());
  double with_rare_state = 0;
  double entries = 0;
  for (Index f = 0; f < model.shape.edges.size(); ++f) {
    const std::span<const Index> scope = model.shape.edges[f];
    work_ += 0.5 * static_cast<double>(scope.size());
    if (!model.conditional[f]) {
      weighing_.push_back(f);
      continue;
    }
    parents[scope.back()] = scope.first(scope.size() - 1);
    const bool rare = has_rare_state(model.table(f));
    with_rare_state += rare ? 1 : 0;
    entries += static_cast<double>(model.table(f).size() * (rare ? kFloors : 1));
  }
  const auto columns = static_cast<double>(own.size() * kBatch * Quota::kGroups);
  context.require_memory(4 * entries * sizeof(double) + columns * sizeof(State),
                         "likelihood weighting");
  raises_any_ = with_rare_state > 0;
  std::array<double, kFloors> floors{};
  for (std::size_t k = 0; k < kFloors; ++k) floors[k] = kForced[k] / std::max(1.0, with_rare_state);
  for (const Index v : order_topologically(parents).parents_first) {
    const bool rare = own[v] != kNone && has_rare_state(model.table(own[v]));
    add_step(v, own[v], std::span(floors).first(rare ? kFloors : 1));
    steps_.back().parents = parents[v];
  }
  work_ += 60 + static_cast<double>(cells.variables.size());
}

void LikelihoodWeighting::add_step(Index variable, Index table, std::span<const double> floors) {
  const auto states = static_cast<std::size_t>(model_.shape.cardinality[variable]);
  const std::vector<double> uniform(table == kNone ? states : 0, 0.0);
  const std::span<const double> logs = table == kNone ? uniform : model_.table(table);
  Step step{.variable = variable, .first = cumulative_.size(), .floors = floors.size()};
  cumulative_.resize(step.first + logs.size() * floors.size());
  log_ratios_.resize(cumulative_.size());
  std::vector<double> q(states);
  for (std::size_t row = 0; row < logs.size(); row += states) {
    for (std::size_t k = 0; k < floors.size(); ++k) {
      fill_proposal(logs.subspan(row, states),
                    std::min(1.0, floors[k]) / static_cast<double>(states - 1), q);
      double rest = 0;  // from the end, so that rounding leaves an impossible state no room
      for (std::size_t s = states; s-- > 0; rest += q[s]) {
        const std::size_t at = step.first + (row + s) * floors.size() + k;
        cumulative_[at] = 1 - rest;
        log_ratios_[at] = std::log(std::max(q[s], 1e-300)) - logs[row + s];
        step.random = step.random || (q[s] > 0 && q[s] < 1 && logs[row + s] > -kInfinity);
      }
    }
  }
  work_ += 1 + static_cast<double>(states + floors.size()) / 2 + (step.random ? 2 : 0);
  steps_.push_back(step);
}

Replicate LikelihoodWeighting::run(std::size_t count, Random random) const {
  Batch batch(*this);
  Replicate result;
  Buffer<double> cells(cells_.size);
  for (std::size_t done = 0; done < count; done += kBatch) {
    context_.throw_if_stopped();
    const std::span<const double> logs =
        std::span(batch.draw(random.keyed(done))).first(std::min(kBatch, count - done));
    const double peak = std::ranges::max(logs);
    if (peak == -kInfinity) continue;
    std::ranges::fill(cells, 0.0);
    double sum = 0;
    for (std::size_t i = 0; i < logs.size(); ++i) {
      if (logs[i] == -kInfinity) continue;
      const double weight = std::exp(logs[i] - peak);
      sum += weight;
      cells_.tally([&](Index v) { return batch.state(v, i); }, weight, cells.data());
    }
    for (double& cell : cells) cell /= sum;
    result.add(peak + std::log(sum), cells);
  }
  result.cells.resize(cells_.size, 0.0);
  result.log_z += model_.constant - std::log(static_cast<double>(count));
  return result;
}

std::optional<Estimate> LikelihoodWeighting::estimate(double work, Random random) const {
  constexpr double kMostInARun = 64 * kBatch;
  const Quota quota =
      Quota::of(std::max<double>(kBatch * Quota::kGroups, work / work_), kMostInARun);
  const auto one = [&](Random own) { return run(quota.particles, own); };
  std::optional<Estimate> result = replicate(quota, cells_.size, random, one, context_);
  if (result) result->work = result->draws * work_;
  return result;
}

}  // namespace sepset::importance
