#include "runtime/elimination/tables/sparse_contraction.hpp"

#include <cmath>

#include "runtime/elimination/tables/sparse_sweep.hpp"

namespace sepset::exact {
namespace {

constexpr double kLeastLogOfWeight = -706;
constexpr double kLeastLogInSum = -60;  // beside a term of 1: 2^30 of them are less than rounding

AxisSet axes_of(const SparseInput& sparse) {
  AxisSet axes = 0;
  for (const std::uint8_t a : sparse.axes) axes |= AxisSet{1} << a;
  return axes;
}

// The sparse table's axes, in the smallest groups that no other table crosses.
std::vector<AxisSet> group_axes(const SparseInput& sparse, std::span<const AxisSet> tables) {
  std::vector<AxisSet> groups;
  for (const std::uint8_t a : sparse.axes) groups.push_back(AxisSet{1} << a);
  for (const AxisSet table : tables) {
    AxisSet joined = 0;
    for (AxisSet& group : groups) {
      if ((group & table) != 0) joined |= std::exchange(group, 0);
    }
    std::erase(groups, 0);
    if (joined != 0) groups.push_back(joined);
  }
  return groups;
}

class SparseContraction {
 public:
  SparseContraction(const Contraction& job, const SparseInput& sparse, WorkspacePool& pool,
                    const Context& context)
      : job_(job),
        sparse_(sparse),
        pool_(pool),
        context_(context),
        listed_axes_(axes_of(sparse)),
        rest_(((AxisSet{1} << job.shape.size()) - 1) & ~listed_axes_),
        one_(one_on(job.scale)) {
    results_.reserve(job.outputs.size());
    for (const Contraction::Output& output : job.outputs)
      results_.push_back({output.divides ? borrow(output.axes) : output.table, output.axes});
  }

  void run() {
    if (sparse_.numbers != nullptr) sweep_listed();
    if (sparse_.numbers == nullptr || sparse_.listing->has_background) sweep_background();
    for (std::size_t o = 0; o < results_.size(); ++o) {
      const Contraction::Output& output = job_.outputs[o];
      if (output.divides)
        divide(job_.scale, results_[o].values, output.divisor, size_of(output.axes), output.table);
    }
  }

 private:
  [[nodiscard]] std::size_t size_of(AxisSet axes) const { return entries_on(job_.shape, axes); }
  double* borrow(AxisSet axes) { return borrowed_.emplace_back(size_of(axes)).data(); }

  void sweep_listed() {
    const Listing& listing = *sparse_.listing;
    const bool excess = listing.has_background && job_.reduce == Reduce::sum;
    SparseSweep sweep{.rest = rest_,
                      .listing = &listing,
                      .listed_axes = sparse_.axes,
                      .numbers = sparse_.numbers + (excess ? listing.numbers : 0),
                      .outputs = results_};
    sweep.inputs.reserve(job_.inputs.size() + 1);
    for (const Contraction::Input& input : job_.inputs)
      sweep.inputs.push_back({input.table, input.axes});
    reduce(sweep, job_.to_weights, false);
  }

  // Each group of axes that an output lacks is reduced by itself first.
  void sweep_background() {
    std::vector<AxisSet> tables;
    tables.reserve(job_.inputs.size() + results_.size());
    for (const Contraction::Input& input : job_.inputs) tables.push_back(input.axes);
    for (const auto& result : results_) tables.push_back(result.axes);
    const std::vector<AxisSet> groups = group_axes(sparse_, tables);
    std::vector<SparseSweep::Table<const double>> totals(groups.size());
    for (const auto& result : results_) {
      SparseSweep sweep{.rest = rest_,
                        .numbers = sparse_.numbers != nullptr ? sparse_.numbers : &one_,
                        .outputs = {result}};
      for (std::size_t g = 0; g < groups.size(); ++g) {
        if ((groups[g] & result.axes) != 0) {
          sweep.rest |= groups[g];
          continue;
        }
        if (totals[g].values == nullptr) totals[g] = total_of(groups[g]);
        sweep.inputs.push_back(totals[g]);
      }
      for (const Contraction::Input& input : job_.inputs) {
        if ((input.axes & ~sweep.rest) == 0) sweep.inputs.push_back({input.table, input.axes});
      }
      reduce(sweep, job_.to_weights, sparse_.numbers != nullptr);
    }
  }

  SparseSweep::Table<const double> total_of(AxisSet group) {
    SparseSweep sweep{.rest = group, .numbers = &one_};
    for (const Contraction::Input& input : job_.inputs) {
      if ((input.axes & group) == 0) continue;
      sweep.inputs.push_back({input.table, input.axes});
      sweep.rest |= input.axes;
    }
    const AxisSet axes = sweep.rest & ~group;
    double* const total = borrow(axes);
    sweep.outputs.push_back({total, axes});
    reduce(sweep, false, false);
    return {total, axes};
  }

  // The outputs' old values take part if `accumulate`.
  void reduce(SparseSweep& sweep, bool to_weights, bool accumulate) {
    sweep.shape = job_.shape;
    const bool logs = job_.scale == Scale::log;
    if (logs && job_.reduce == Reduce::sum && !to_weights) {
      sum_logs(sweep, accumulate);
      return;
    }
    sweep.arithmetic = {job_.scale, job_.reduce, logs && to_weights ? kLeastLogOfWeight : 0};
    for (const auto& output : sweep.outputs) {
      if (!accumulate)
        std::fill_n(output.values, size_of(output.axes), to_weights ? 0 : zero_on(job_.scale));
    }
    sweep.run(pool_, context_);
  }

  // ln sum exp(x) = peak + ln sum exp(x - peak), with a peak for each entry of the one output.
  void sum_logs(SparseSweep& sweep, bool accumulate) {
    const auto [total, axes] = sweep.outputs.front();
    const std::size_t size = size_of(axes);
    Buffer<double> peaks(size, -kInfinity);
    sweep.arithmetic = {Scale::log, Reduce::max};
    sweep.outputs.front().values = peaks.data();
    sweep.run(pool_, context_);

    for (double& peak : peaks) peak = peak == -kInfinity ? 0 : -peak;
    Buffer<double> sums(size, 0.0);
    sweep.arithmetic = {Scale::log, Reduce::sum, kLeastLogInSum};
    sweep.inputs.push_back({peaks.data(), axes});
    sweep.outputs.front().values = sums.data();
    sweep.run(pool_, context_);

    for (std::size_t i = 0; i < size; ++i) peaks[i] = sums[i] == 0 ? -kInfinity : -peaks[i];
    add_logs(peaks.data(), sums.data(), size, accumulate, total);
  }

  const Contraction& job_;
  const SparseInput& sparse_;
  WorkspacePool& pool_;
  const Context& context_;
  AxisSet listed_axes_;
  AxisSet rest_;
  double one_;
  std::vector<Buffer<double>> borrowed_;
  std::vector<SparseSweep::Table<double>> results_;
};

}  // namespace

void set_excesses(const Listing& listing, Scale scale, double* numbers) {
  if (!listing.has_background) return;
  const double background = numbers[Sparsity::kBackground];
  for (std::size_t i = 0; i < listing.numbers; ++i) {
    const double number = numbers[i];
    double& excess = numbers[listing.numbers + i];
    if (number <= background) {
      excess = zero_on(scale);
    } else {
      excess = scale == Scale::linear ? number - background
                                      : number + std::log(-std::expm1(background - number));
    }
  }
}

double sparse_work(std::span<const State> shape, const SparseInput& sparse,
                   std::span<const AxisSet> tables) {
  auto work = static_cast<double>(sparse.listing->listed + 1);
  if (sparse.listing->has_background) {
    for (const AxisSet group : group_axes(sparse, tables))
      work += static_cast<double>(entries_on(shape, group));
  }
  const AxisSet listed = axes_of(sparse);
  for (std::size_t a = 0; a < shape.size(); ++a) work *= has_axis(listed, a) ? 1 : shape[a];
  return work;
}

void contract_sparse(const Contraction& contraction, const SparseInput& sparse, WorkspacePool& pool,
                     const Context& context) {
  SparseContraction(contraction, sparse, pool, context).run();
}

}  // namespace sepset::exact
