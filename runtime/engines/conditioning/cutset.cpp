#include "runtime/engines/conditioning/cutset.hpp"

#include <algorithm>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::conditioning {
namespace {

struct Cutset {
  std::vector<Index> variables;
  std::size_t needed = 0;  // by the estimate; the rest are for a case that does not fit after all
};

class Cases {
 public:
  Cases(const exact::LogModel& model, const exact::Cells& cells, double work,
        const Context& context)
      : model_(model), cells_(cells), work_(work), context_(context) {
    if (cells.size == 0) return;
    Task& task = tasks_.emplace_back(cells.joint ? Task::Kind::joint : Task::Kind::marginals);
    for (const Index v : cells.variables) append_variable(task.targets, v);
  }

  std::optional<exact::Sums> run(std::span<const Index> order) && {
    const exact::Buckets buckets =
        exact::make_buckets(model_.shape, {order.begin(), order.end()}, work_);
    if (!buckets.cost.complete || !choose(buckets)) return std::nullopt;
    graph_ = model_.to_graph();
    graph_.constant_energy = 0;  // a huge one would round away the differences between cases
    if (!sum_from(0)) return std::nullopt;
    sums_.log_z += model_.constant;
    return std::move(sums_);
  }

 private:
  [[nodiscard]] double work_of_case(double entries) const {
    constexpr double kPlanningPerTable = 3000;
    return (cells_.size == 0 ? 1 : 2.2) * entries +
           kPlanningPerTable * (1 + model_.shape.edges.size());
  }

  // Next is always the variable that is in the most entries. False if that costs too much.
  bool choose(const exact::Buckets& buckets) {
    constexpr std::size_t kSpare = 4;
    constexpr double kBytesPerEntry = 6;  // a message is half a clique or less
    const double room =
        std::min(memory_left(context_) / kBytesPerEntry, exact::most_entries(context_));
    std::vector<double> entries(buckets.entries.begin(), buckets.entries.end());
    const Lists buckets_with = buckets.separators.inverse(model_.shape.size());
    std::vector<bool> taken(model_.shape.size());
    double cases = 1;
    bool fits = false;
    while (true) {
      const double total = std::accumulate(entries.begin(), entries.end(), 0.0);
      if (!fits) cutset_.needed = cutset_.variables.size();
      if (!fits && cases * work_of_case(total) > work_) return false;
      fits = total <= room;
      if (cutset_.variables.size() == std::min(cutset_.needed + kSpare, taken.size())) return fits;
      Index best = kNone;
      double most = -1;
      for (Index v = 0; v < taken.size(); ++v) {
        double share = entries[buckets.bucket_of[v]];
        for (const Index b : buckets_with[v]) share += entries[b];
        if (taken[v] || share <= most) continue;
        most = share;
        best = v;
      }
      const State states = model_.shape.cardinality[best];
      entries[buckets.bucket_of[best]] /= states;
      for (const Index b : buckets_with[best]) entries[b] /= states;
      taken[best] = true;
      cutset_.variables.push_back(best);
      cases *= states;
    }
  }

  // Adds the cases in which the first `fixed` variables are as clamped. False if it gives up.
  bool sum_from(std::size_t fixed) {
    if (fixed >= cutset_.needed && add_case()) return true;
    if (fixed == cutset_.variables.size() || spent_ > kOverrun * work_) return false;
    const Index v = cutset_.variables[fixed];
    for (State s = 0; s < model_.shape.cardinality[v]; ++s) {
      graph_.clamp(v, s);
      if (!sum_from(fixed + 1)) return false;
    }
    graph_.clamped[v] = kFree;
    return true;
  }

  bool add_case() {
    try {
      const Elimination elimination(graph_, tasks_, context_);
      spent_ += work_of_case(elimination.cost().fits ? elimination.cost().entries : 0);
      if (!elimination.cost().fits || spent_ > kOverrun * work_) return false;
      const std::vector<Solution> solved = elimination.solve(context_);
      sums_.add(solved.front().log_z, solved.back().probabilities);
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::too_large) return false;
      if (error.reason() != NoAnswer::Reason::impossible) throw;
    }
    return true;
  }

  static constexpr double kOverrun = 1.5;  // of the estimate: each case finds an order of its own

  const exact::LogModel& model_;
  const exact::Cells& cells_;
  double work_;
  const Context& context_;
  std::vector<Task> tasks_{{.kind = Task::Kind::log_z}};
  Cutset cutset_;
  FactorGraph graph_;
  exact::Sums sums_;
  double spent_ = 0;
};

}  // namespace

std::optional<exact::Sums> sum_over_cutset(const exact::LogModel& model, const exact::Cells& cells,
                                           std::span<const Index> order, double work,
                                           const Context& context) {
  return Cases(model, cells, work, context).run(order);
}

}  // namespace sepset::conditioning
