#include <algorithm>
#include <deque>

#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/engines/exact/reduction/sparse_view.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::exact {
namespace {

class Propagator {
 public:
  Propagator(const Network& network, const Relevance& relevance, const Context& context)
      : network_(network),
        context_(context),
        status_(network.scopes.size(), Status::no_zeros),
        whole_table_is_settled_(network.graph.groups.size(), 0) {
    for_each_with_zeros(network, [&](Index f) {
      if (relevance.keeps_factor(network, f)) status_[f] = Status::idle;
    });
  }

  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] bool constrains(VarId v) const {
    const auto has_zeros = [&](Index f) { return status_[f] != Status::no_zeros; };
    return std::ranges::any_of(network_.factors_of[v], has_zeros);
  }

  void start_trials(double most_work) {
    trying_ = true;
    most_work_ = most_work;
  }

  // Each returns false on a contradiction.
  bool settle_all(Domains& domains) {
    for (Index f = 0; f < status_.size(); ++f) enqueue(f);
    return settle(domains);
  }
  // Leaves `v` only the state at `position`, or only the others.
  bool restrict(Domains& domains, VarId v, State position, bool to_it) {
    supported_.assign(domains.size(v), to_it ? 0 : 1);
    supported_[position] = to_it ? 1 : 0;
    shrink(domains, v, supported_.data());
    return settle(domains);
  }

 private:
  enum class Status : std::uint8_t { no_zeros, idle, queued };
  static constexpr std::size_t kSmallTable = 512;
  static constexpr double kWorkPerRevision = 40;
  static constexpr double kWorkBetweenChecks = 1e6;

  void enqueue(Index factor) {
    if (status_[factor] != Status::idle) return;
    status_[factor] = Status::queued;
    queues_[network_.group(factor).tables.size > kSmallTable ? 1 : 0].push_back(factor);
  }

  void shrink(Domains& domains, VarId v, const std::uint8_t* flags) {
    domains.keep(v, flags);
    for (const Index f : network_.factors_of[v]) enqueue(f);
  }

  bool settle(Domains& domains) {
    bool consistent = true;
    while (!queues_[0].empty() || !queues_[1].empty()) {
      std::deque<Index>& queue = queues_[queues_[0].empty() ? 1 : 0];
      const Index factor = queue.front();
      queue.pop_front();
      consistent = consistent && revise(domains, factor);
      status_[factor] = Status::idle;
      if (work_ > next_check_) {
        context_.throw_if_stopped();
        next_check_ = work_ + kWorkBetweenChecks;
      }
    }
    return consistent;
  }

  bool revise(Domains& domains, Index factor) {
    work_ += kWorkPerRevision;
    if (network_.group(factor).tables.sparsity) return revise_sparse(domains, factor);
    const TableView view(network_, domains, factor);
    if (view.rank == 0) return *view.values != view.forbidden;
    const bool typical =
        view.whole && network_.group(factor).tables.layout != Tables::Layout::packed;
    std::uint8_t& settled = whole_table_is_settled_[network_.group_of[factor]];
    if (typical && settled != 0) return true;
    if (find_supports(view)) {
      if (typical) settled = 1;
      return true;
    }
    const std::uint8_t* flags = supported_.data();
    for (int a = 0; a < view.rank; flags += view.axes[a++].size) {
      const auto left = std::count(flags, flags + view.axes[a].size, 1);
      if (left == 0) return false;
      if (left < view.axes[a].size) shrink(domains, view.axes[a].variable, flags);
    }
    return true;
  }

  // Zeros that stay do no harm, so a large table on several open variables may leave them. It waits
  // until its view has lost a good share, or else bounds that creep along a chain, as under
  // x[t] < x[t + 1], would take a pass for each state. And it does not take a few states from many,
  // which would give each factor of a plate a view of its own.
  bool revise_sparse(Domains& domains, Index factor) {
    constexpr double kWorthRevising = 0.75;
    const SparseView view(network_, domains, factor);
    const Tables& tables = network_.group(factor).tables;
    const std::span<const VarId> scope = network_.scopes[factor];
    const bool large = view.size() > kSmallTable && std::ranges::count_if(scope, [&](VarId v) {
                                                      return domains.size(v) > 1;
                                                    }) > 1;
    revised_at_.resize(status_.size(), kInfinity);
    const bool waits =
        trying_ ? work_ > most_work_ : view.size() > kWorthRevising * revised_at_[factor];
    if (large && waits) return true;
    revised_at_[factor] = view.size();
    const bool typical =
        view.size() == static_cast<double>(tables.size) && tables.layout != Tables::Layout::packed;
    std::uint8_t& settled = whole_table_is_settled_[network_.group_of[factor]];
    if (typical && settled != 0) return true;
    view.find_supports(supported_);
    work_ += static_cast<double>(tables.sparsity->listed() + supported_.size());
    const double before = view.size();
    const std::uint8_t* flags = supported_.data();
    for (const VarId v : scope) {
      const State size = domains.size(v);
      const auto left = std::count(flags, flags + size, 1);
      if (left == 0) return false;
      if (left < size - (large ? size / 8 : 0)) shrink(domains, v, flags);
      flags += size;
    }
    if (typical && view.size() == before) settled = 1;
    revised_at_[factor] = view.size();
    return true;
  }

  // Flags the positions, axis after axis, that are in an entry of positive weight. True if all are.
  bool find_supports(const TableView& view) {
    std::array<std::size_t, TableView::kMaxRank> starts;
    std::size_t missing = 0;
    for (int a = 0; a < view.rank; missing += view.axes[a++].size) starts[a] = missing;
    supported_.assign(missing, 0);
    const TableView::Axis along = view.last();
    const double forbidden = view.forbidden;
    const int leading = view.rank - 1;
    std::uint8_t* const flags = supported_.data();
    // The positions of the last axis that still lack support: soon few, so that most rows are
    // skipped after a look at their own positions.
    lacking_.resize(along.size);
    for (State i = 0; i < along.size; ++i) lacking_[i] = i;
    std::size_t lacking = along.size;
    std::size_t rows = 0;
    view.for_each_row([&](const double* row, const State* positions) {
      ++rows;
      for (std::size_t k = 0; k < lacking;) {
        if (row[along.offset(lacking_[k])] == forbidden) {
          ++k;
          continue;
        }
        flags[starts[leading] + lacking_[k]] = 1;
        lacking_[k] = lacking_[--lacking];
        --missing;
      }
      std::size_t news = 0;
      for (int a = 0; a < leading; ++a) news += 1 - flags[starts[a] + positions[a]];
      for (State i = 0; news > 0 && i < along.size; ++i) {
        if (row[along.offset(i)] == forbidden) continue;
        for (int a = 0; a < leading; ++a) flags[starts[a] + positions[a]] = 1;
        missing -= std::exchange(news, 0);
      }
      return missing > 0;
    });
    work_ += static_cast<double>(rows * along.size);
    return missing == 0;
  }

  const Network& network_;
  const Context& context_;
  std::vector<Status> status_;
  std::vector<std::uint8_t> whole_table_is_settled_;  // per group
  std::array<std::deque<Index>, 2> queues_;  // small tables go first, and spare the large ones work
  std::vector<std::uint8_t> supported_;
  Buffer<State> lacking_;
  std::vector<double> revised_at_;  // per sparse factor: the size of its view then
  bool trying_ = false;             // domains are assumed and taken back
  double most_work_ = kInfinity;
  double work_ = 0;
  double next_check_ = kWorkBetweenChecks;
};

}  // namespace

void propagate_zeros(const Network& network, const Relevance& relevance, Domains& domains,
                     const Context& context) {
  if (!Propagator(network, relevance, context).settle_all(domains)) throw NoAnswer::impossible();
}

bool refute_states(const Network& network, const Relevance& relevance, Domains& domains,
                   double work, const Context& context) {
  Propagator propagator(network, relevance, context);
  propagator.start_trials(work);
  Domains trial = domains;
  bool removed = false;
  for (bool again = true; std::exchange(again, false);) {
    for (VarId v = 0; v < network.variable_count(); ++v) {
      if (!propagator.constrains(v)) continue;
      for (State i = domains.size(v); i-- > 0 && domains.size(v) > 1;) {
        if (i >= domains.size(v)) continue;
        work -= network.variable_count();
        if (propagator.work() > work) return removed;
        trial = domains;
        if (propagator.restrict(trial, v, i, true)) continue;
        if (!propagator.restrict(domains, v, i, false)) throw NoAnswer::impossible();
        removed = again = true;
      }
    }
  }
  return removed;
}

}  // namespace sepset::exact
