#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "runtime/engines/gibbs/driver.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/gibbs/grid_clusters.hpp"
#include "runtime/grid_kernels/beliefs.hpp"
#include "runtime/grid_kernels/field.hpp"
#include "runtime/grid_kernels/suitability.hpp"
#include "runtime/support/random.hpp"

namespace sepset {
namespace grids {
namespace {

// The kernels move one site at a time. From the first of these energies on an edge that is slow,
// and a small grid is better drawn in the general sampler's blocks. From the second, a cluster can
// stay where it started in every chain, so that no statistic shows convergence. Neither holds with
// cluster moves.
constexpr double kStrongStep = 2;
constexpr double kTightStep = 4.5;
constexpr std::size_t kSmallGrid = 1024;

// Cluster moves turn every site at random, so a site's own statistics look good however slowly the
// pattern changes. Whether two sites agree does not turn with them: so many pairs are counted too.
constexpr std::size_t kWatchedPairs = 256;

using Counts = mcmc::StateCounts<std::uint32_t>;

// Two labels are counted in one plane, that of label 1.
std::size_t planes_of(const Lattice& lattice) { return lattice.labels == 2 ? 1 : lattice.labels; }

Encoding encoding_for(const Lattice& lattice, const Task& task, const mcmc::SweepPlan& plan) {
  const auto targets = static_cast<double>(count_variables(task.targets));
  const double joint = task.kind == Task::Kind::joint ? std::pow(lattice.labels, targets) : 0;
  const double cells = Layout(lattice.grid).cells() * static_cast<double>(planes_of(lattice));
  // The marginals take the place of sums that have been freed by then.
  return {.binary = lattice.labels == 2,
          .other_bytes = Counts::bytes(cells, 1) + plan.answer_bytes(task, joint)};
}

// A mode of the distribution may have a twin, with the labels mirrored or rotated, that no chain
// was in, and then R-hat sees nothing. True if the most visited labelling has a twin of about its
// energy whose labels the chains visited far too seldom.
bool missed_a_twin(const Lattice& lattice, BeliefReader read_frequencies) {
  constexpr double kNegligible = 5;  // an energy gap: the twin has under 1% of the weight
  constexpr double kShortfall = 2;   // ln of the factor by which chance may starve the twin
  const State labels = lattice.labels;
  const std::size_t cols = lattice.grid.cols;
  const auto twin_of = [&](State label, int twin) {
    return twin == 0 ? labels - 1 - label : (label + 1) % labels;
  };
  std::vector<State> mode(lattice.sites.count);
  std::vector<double> frequencies(cols * labels);
  double visited = 0;
  std::array<double, 2> twin_visited{};
  for (std::size_t row = 0; row < lattice.grid.rows; ++row) {
    read_frequencies({row, 0, cols}, frequencies.data());
    for (std::size_t col = 0; col < cols; ++col) {
      const double* site = &frequencies[col * labels];
      const auto label = static_cast<State>(std::max_element(site, site + labels) - site);
      mode[row * cols + col] = label;
      visited += site[label];
      for (const int twin : {0, 1}) twin_visited[twin] += site[twin_of(label, twin)];
    }
  }
  const double energy = energy_of(lattice, mode);
  for (int twin = 0; twin < (labels == 2 ? 1 : 2); ++twin) {
    std::vector<State> states = mode;
    for (State& state : states) state = twin_of(state, twin);
    const double gap = energy_of(lattice, states) - energy;
    if (gap < kNegligible &&
        twin_visited[twin] < visited * std::exp(-std::max(gap, 0.0) - kShortfall)) {
      return true;
    }
  }
  return false;
}

// The chains of mcmc::Driver on a grid. They run one after another, each on all the threads.
class Chains {
 public:
  Chains(const Lattice& lattice, const mcmc::SweepPlan& plan, const Task& task,
         const GridMoves& moves, bool tight, const Context& context)
      : lattice_(lattice),
        plan_(plan),
        context_(context),
        start_(moves.start),
        tight_(tight),
        field_(lattice, encoding_for(lattice, task, plan), context),
        row_size_(planes_of(lattice) * field_.layout().stride),
        first_pair_(row_size_ * lattice.grid.rows),
        counts_(first_pair_ + (moves.clusters ? kWatchedPairs : 0), 1, context) {
    if (!moves.clusters) return;
    labels_.resize(lattice.sites.count);
    clusters_.emplace(lattice, context);
  }

  static std::size_t lanes() { return 1; }
  static std::size_t slice() { return 1; }
  [[nodiscard]] State states(VarId /*v*/) const { return lattice_.labels; }
  [[nodiscard]] State state(std::size_t lane, VarId v) const {
    State label = 0;
    read(lane, {v, 1}, &label);
    return label;
  }
  void read(std::size_t /*lane*/, VarRange range, State* out) const {
    const Layout layout = field_.layout();
    const VarId cols = lattice_.grid.cols;
    for (VarId p = range.first - lattice_.sites.first, left = range.count; left > 0;) {
      const float* const row = field_.values().row(p / cols);
      const VarId count = std::min(left, cols - p % cols);
      for (VarId col = p % cols, end = col + count; col < end; ++col)  // a spin of -1 is label 0
        *out++ = std::max(static_cast<State>(row[layout.position(col)]), 0);
      p += count;
      left -= count;
    }
  }
  Counts& counts() { return counts_; }

  void start(std::size_t chain) { start_from(start_, chain); }

  void sweep(std::size_t lane, bool keep) {
    const Random random = random_.keyed(++sweeps_);
    if (clusters_ && sweeps_ > 1) move_clusters(random.keyed(lattice_.grid.rows));
    const auto kernel = lattice_.labels == 2 ? kernels_.binary : kernels_.general;
    field_.sweep([&](const Run<float>& run) {
      std::uint32_t* const tally = counts_.tally(lane) + run.offset;
      kernel(run, {random.bits_at(run.row), keep ? tally + run.row * row_size_ : nullptr,
                   tally + run.later_row * row_size_});
      return false;
    });
    if (clusters_ && keep) count_pairs();
  }

  [[nodiscard]] mcmc::Mixing mixing() const {
    mcmc::Mixing result(plan_);
    std::mutex guard;  // a maximum and a minimum do not depend on the order
    const auto add_segment = [&](Segment segment, std::size_t) {
      mcmc::Mixing part(plan_);
      for (std::size_t plane = 0; plane < row_size_; plane += field_.layout().stride) {
        for (std::size_t col = segment.begin; col < segment.end; ++col) {
          part.add(plan_, counts_.sums(cell_of(segment.row, col) + plane));
        }
      }
      const std::scoped_lock lock(guard);
      result.merge(part);
    };
    for_each_segment(lattice_, {lattice_.sites}, add_segment, context_);
    for (std::size_t i = 0; clusters_ && i < kWatchedPairs; ++i)
      result.add(plan_, counts_.sums(first_pair_ + i));
    return result;
  }
  [[nodiscard]] Buffer<double> marginals(const VarRanges& targets, double sweeps) const {
    const auto reader = [&](Segment segment, double* out) {
      read_frequencies(segment, sweeps, out);
    };
    return read_marginals(lattice_, targets, reader, context_);
  }
  [[nodiscard]] bool found_every_mode(const mcmc::Mixing& mixing, double sweeps) {
    const auto reader = [&](Segment segment, double* out) {
      read_frequencies(segment, sweeps, out);
    };
    if (tight_ || missed_a_twin(lattice_, reader)) return false;
    // Chains that were given a start have not been compared with any from elsewhere.
    for (std::size_t c = 0; c < std::max<std::size_t>(plan_.chains, 2) && !start_.empty(); ++c) {
      start_from({}, plan_.chains + c);
      if (!comes_back(sweeps, mcmc::Probing::sweeps(sweeps / mixing.ess))) return false;
    }
    return true;
  }

 private:
  // Whether the present chain comes to agree with the `counted` sweeps, in rounds of `length`.
  bool comes_back(double counted, std::size_t length) {
    const std::span tally(counts_.tally(0), first_pair_ + (clusters_ ? kWatchedPairs : 0));
    for (int round = 0; round < mcmc::Probing::kRounds; ++round) {
      std::ranges::fill(tally, 0);
      for (std::size_t i = 0; i < length; ++i) {
        if (context_.should_stop()) return false;
        sweep(0, true);
      }
      double gap = 0;
      for (std::size_t i = 0; i < tally.size(); ++i) {
        const double share = tally[i] / static_cast<double>(length);
        gap = std::max(gap, std::abs(share - counts_.total(i) / counted));
      }
      if (gap <= mcmc::Probing::kFar) return true;
    }
    return false;
  }

  // Calls visit(a site's value in the field, its label) for every site.
  template <class Visit>
  void for_each_label(Visit visit) {
    const Layout& layout = field_.layout();
    const auto visit_row = [&](std::size_t row) {
      const std::size_t cols = layout.grid.cols;
      float* const even = field_.values().row(row) + layout.position(0);
      float* const odd = field_.values().row(row) + layout.position(1);
      GridClusters::Label* const labels = &labels_[row * cols];
      for (std::size_t i = 0; i < cols / 2; ++i) {
        visit(even[i], labels[2 * i]);
        visit(odd[i], labels[2 * i + 1]);
      }
      if (cols % 2 == 1) visit(even[cols / 2], labels[cols - 1]);
      field_.values().wrap_row(row);
    };
    for_each_row(layout.grid.rows, layout.stride, visit_row, context_);
  }

  void move_clusters(Random random) {
    using Label = GridClusters::Label;
    const auto move = [&](auto read, auto write) {
      for_each_label(read);
      clusters_->resample(labels_, random);
      for_each_label(write);
    };
    if (lattice_.labels == 2) {
      move([](float spin, Label& label) { label = spin > 0 ? 1 : 0; },
           [](float& spin, Label label) { spin = static_cast<float>(2 * label - 1); });
    } else {
      move([](float value, Label& label) { label = static_cast<Label>(value); },
           [](float& value, Label label) { value = label; });
    }
  }

  void count_pairs() {
    Random random(context_.seed);
    const auto any_label = [&] {
      return state(0, lattice_.sites.first + random.below(lattice_.sites.count));
    };
    for (std::uint32_t& count : std::span(counts_.tally(0) + first_pair_, kWatchedPairs)) {
      const State first = any_label();
      count += first == any_label() ? 1 : 0;
    }
  }

  [[nodiscard]] std::size_t cell_of(std::size_t row, std::size_t col) const {
    return row * row_size_ + field_.layout().position(col);
  }

  void read_frequencies(Segment segment, double sweeps, double* out) const {
    const auto labels = static_cast<std::size_t>(lattice_.labels);
    for (std::size_t col = segment.begin; col < segment.end; ++col) {
      const std::size_t cell = cell_of(segment.row, col);
      if (labels == 2) *out++ = (sweeps - counts_.total(cell)) / sweeps;
      for (std::size_t plane = 0; plane < row_size_; plane += field_.layout().stride) {
        *out++ = counts_.total(cell + plane) / sweeps;
      }
    }
  }

  // A site that is not `given` an allowed label starts at random among those, or in every other
  // chain among the best of them. With cluster moves that is the first, so that the chains approach
  // from order and from disorder.
  void start_from(std::span<const State> given, std::size_t chain) {
    random_ = Random(context_.seed).keyed(chain);
    sweeps_ = 0;
    const Random random = random_.keyed(0);
    const bool at_best = chain % 2 == 0;
    const Layout& layout = field_.layout();
    const auto labels = static_cast<std::size_t>(lattice_.labels);
    const auto start_row = [&](std::size_t row) {
      for (std::size_t col = 0, p = row * layout.grid.cols; col < layout.grid.cols; ++col, ++p) {
        const double* energies = lattice_.unary_at(p);
        const double bound = at_best ? *std::min_element(energies, energies + labels)
                                     : std::numeric_limits<double>::max();
        std::uint64_t choices = 0;
        for (std::size_t k = 0; k < labels; ++k) choices += energies[k] <= bound ? 1 : 0;
        const std::uint64_t choice =
            at_best && clusters_ ? 0 : (random.bits_at(p) >> 32) * choices >> 32;
        int label = 0;
        for (std::size_t k = 0, seen = 0; k < labels; ++k) {
          seen += energies[k] <= bound ? 1 : 0;
          label += seen <= choice ? 1 : 0;
        }
        const std::size_t v = lattice_.sites.first + p;
        if (v < given.size() && given[v] != kFree && energies[given[v]] < kInfinity)
          label = given[v];
        field_.values().row(row)[layout.position(col)] =
            static_cast<float>(labels == 2 ? 2 * label - 1 : label);
      }
      field_.values().wrap_row(row);
    };
    for_each_row(layout.grid.rows, layout.stride * labels, start_row, context_);
  }

  const Lattice& lattice_;
  const mcmc::SweepPlan& plan_;
  const Context& context_;
  std::span<const State> start_;
  bool tight_;
  GibbsKernels kernels_ = kernel_set().gibbs;
  Field<float> field_;
  std::size_t row_size_;  // in the counts
  std::size_t first_pair_;
  Counts counts_;
  Buffer<GridClusters::Label> labels_;
  std::optional<GridClusters> clusters_;
  Random random_{0};
  std::size_t sweeps_ = 0;  // of this chain
};

}  // namespace
}  // namespace grids

std::optional<Solution> grid_gibbs(const Lattice& lattice, const Task& task,
                                   const GibbsOptions& options, const Context& context) {
  return grid_gibbs_with({}, lattice, task, options, context);
}

std::optional<Solution> grid_gibbs_with(const GridMoves& moves, const Lattice& lattice,
                                        const Task& task, const GibbsOptions& options,
                                        const Context& context) {
  if (task.kind == Task::Kind::log_z || task.kind == Task::Kind::map) return std::nullopt;
  const mcmc::SweepPlan plan(options, task);
  const double kept = static_cast<double>(plan.chains) * static_cast<double>(plan.sweeps);
  if (kept > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  const auto ranges = grids::measure_edges(lattice, context);
  if (!ranges || ranges->site > grids::kLargestSingleEnergy) return std::nullopt;
  const double step = moves.clusters ? 0 : ranges->step;
  if (step >= grids::kStrongStep && lattice.sites.count <= grids::kSmallGrid) return std::nullopt;
  grids::Chains chains(lattice, plan, task, moves, step >= grids::kTightStep, context);
  return mcmc::Driver(chains, plan, task, context).run();
}

}  // namespace sepset
