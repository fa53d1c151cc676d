#include "runtime/dispatch/parts.hpp"

#include <algorithm>

#include "runtime/dispatch/feasibility.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"

namespace sepset {
namespace {

// Parts with fewer variables are offered together, unless that is costly.
constexpr std::size_t kAloneFrom = 256;
// Each run of an approximate engine has an effort of its own, so their number is bounded.
constexpr std::size_t kMostApproximations = 8;
constexpr double kMostEntriesTogether = 1e8;  // a fraction of a second, so no need to choose
constexpr double kEntriesOfSearch = 1e9;      // what branch and bound counts as
constexpr double kMostGainOfSearch = 4096;    // of a good order over a quick one
constexpr double kMostCostlyParts = 4;        // that may each take the whole budget
constexpr double kLikeCost = 16;              // the ratio within which parts are treated alike

}  // namespace

std::optional<Parts> Parts::of(const FactorGraph& graph, const Task& task, const ExactCost& whole) {
  FactorGraph pruned = prune_barren(graph, task.targets);
  std::optional<Components> components = Components::of(pruned);
  if (!components) return std::nullopt;
  if (components->constant_energy() == kInfinity) throw NoAnswer::impossible();
  return Parts(std::move(pruned), task, whole, std::move(*components));
}

Parts::Parts(FactorGraph graph, const Task& task, const ExactCost& whole, Components components)
    : graph_(std::move(graph)),
      task_(&task),
      whole_(whole),
      components_(std::move(components)),
      is_target_(graph_.variable_count()) {
  for_each_variable(task.targets, [&](VarId v) { is_target_[v] = true; });
  const bool weighs_all = task.kind == Task::Kind::log_z || task.kind == Task::Kind::map;
  std::vector<std::optional<bool>> zeros(graph_.groups.size());
  const auto may_forbid = [&](FactorRef factor) {
    std::optional<bool>& known = zeros[factor.group];
    if (!known) known = exact::has_zeros(graph_.groups[factor.group]);
    return *known;
  };
  for (std::size_t part = 0; part < components_.size(); ++part) {
    const std::span<const FactorRef> factors = components_.factors(part);
    if (weighs_all || has_target(part)) {
      needed_.push_back(part);
    } else if (std::ranges::any_of(factors, may_forbid)) {
      unneeded_.push_back(part);
    }
  }
  std::stable_sort(needed_.begin(), needed_.end(), [&](std::size_t a, std::size_t b) {
    return components_.variables(a).size() < components_.variables(b).size();
  });
}

bool Parts::has_target(std::size_t part) const {
  const std::span<const VarId> variables = components_.variables(part);
  return std::ranges::any_of(variables, [&](VarId v) { return is_target_[v]; });
}

Piece Parts::piece_of(List parts) const {
  Buffer<VarId> variables;
  Buffer<FactorRef> factors;
  for (const std::size_t part : parts) {
    std::ranges::copy(components_.variables(part), std::back_inserter(variables));
    std::ranges::copy(components_.factors(part), std::back_inserter(factors));
  }
  if (parts.size() > 1) {
    std::sort(variables.begin(), variables.end());
    std::sort(factors.begin(), factors.end());
  }
  Piece piece{.subgraph = Subgraph(graph_, variables, factors),
              .task = {.kind = task_->kind,
                       .count = task_->count,
                       .stream = mix_bits(task_->stream + mix_bits(parts[0] + 1))},
              .parts = parts.size()};
  for (const VarId v : variables) {
    if (!is_target_[v]) continue;
    piece.targets.push_back(v);
    append_variable(piece.task.targets, piece.subgraph.local(v));
  }
  return piece;
}

FactorGraph Parts::unneeded() const {
  return unneeded_.empty() ? FactorGraph() : piece_of(unneeded_).graph();
}

// The costs of parts add up, so planning the largest again may be sure to fail, which is slow.
bool Parts::largest_cannot_fit(const ExactCost& others, const Context& context) const {
  const bool may_search =
      task_->kind == Task::Kind::map && count_variables(task_->targets) < graph_.variable_count();
  if (may_search || !others.fits || needed_.size() < components_.size()) return false;
  // The others were priced by a quick order, so bytes must be past the limit with room to spare.
  constexpr double kMargin = 2;
  // With no entries, the whole was refused for the size of its plan, barren variables and all.
  return whole_.entries > kMargin * others.entries &&
         (whole_.entries - others.entries > exact::most_entries(context) ||
          whole_.bytes - others.bytes > kMargin * static_cast<double>(context.memory_bytes));
}

std::vector<Parts::Batch> Parts::make_batches(const Context& context) const {
  const List all(needed_);
  std::vector<List> pending;
  std::size_t small = all.size();
  while (small > 0 &&
         (small == all.size() || components_.variables(all[small - 1]).size() >= kAloneFrom)) {
    pending.push_back(all.subspan(--small, 1));
  }
  if (small > 0) pending.push_back(all.first(small));

  std::vector<Batch> batches;
  ExactCost so_far;
  while (!pending.empty()) {
    const List parts = pending.back();
    pending.pop_back();
    if (pending.empty() && largest_cannot_fit(so_far, context)) {
      batches.push_back({parts, kInfinity});
      break;
    }
    const Piece piece = piece_of(parts);
    const ExactCost cost = estimate_exact(piece.graph(), {&piece.task, 1}, context);
    const double entries = cost.searches ? std::max(cost.entries, kEntriesOfSearch) : cost.entries;
    if (parts.size() == 1 || (cost.fits && entries <= kMostEntriesTogether)) {
      batches.push_back({parts, entries});
      so_far.entries += entries;
      so_far.bytes += cost.bytes;
      so_far.fits = so_far.fits && cost.fits;
    } else {
      pending.push_back(parts.subspan(parts.size() / 2));
      pending.push_back(parts.first(parts.size() / 2));
    }
  }
  return batches;
}

void Parts::assign(Exactly exactly, FunctionRef<void(const Piece&)> otherwise,
                   const Context& context) const {
  const std::vector<Batch> batches = make_batches(context);
  // Parts of like cost are eliminated all or none: a few exact ones of hundreds only cost time.
  const double budget = exact::most_entries(context);
  const auto total_up_to = [&](double most) {
    double total = 0;
    for (const Batch& batch : batches) {
      if (batch.each() <= most) total += std::min(batch.entries, budget / kMostCostlyParts);
    }
    return total;
  };
  double most = kMostGainOfSearch * budget;
  while (total_up_to(most) > budget) most /= kLikeCost;

  std::vector<std::size_t> left;
  for (const Batch& batch : batches) {
    if (exactly(piece_of(batch.parts), batch.each() <= most && !context.should_stop())) continue;
    left.insert(left.end(), batch.parts.begin(), batch.parts.end());
  }

  // A map sums over the parts without a target, which is another engine's job.
  const auto asked = std::stable_partition(left.begin(), left.end(),
                                           [&](std::size_t part) { return !has_target(part); });
  const auto variables_of = [&](List parts) {
    double total = 0;
    for (const std::size_t part : parts)
      total += static_cast<double>(components_.variables(part).size());
    return total;
  };
  const double all_left = variables_of(left);
  for (List parts : {List(left.begin(), asked), List(asked, left.end())}) {
    while (!parts.empty()) {
      const std::size_t count = parts.size() - std::min(parts.size(), kMostApproximations) + 1;
      Piece piece = piece_of(parts.first(count));
      piece.share = variables_of(parts.first(count)) / all_left;
      otherwise(piece);
      parts = parts.subspan(count);
    }
  }
}

Solution Parts::combine(std::span<const PieceSolution> pieces) const {
  return combine_solutions(graph_, *task_, components_.constant_energy(), pieces);
}

}  // namespace sepset
