#include "runtime/elimination/tables/sparse_sweep.hpp"

#include <array>
#include <numeric>

#include "runtime/support/range_watch.hpp"

namespace sepset::exact {
namespace {

using Band = Sparsity::Band;
using Offset = std::ptrdiff_t;

// Costs per entry, in units of a contiguous loop.
constexpr double kStridedCost = 4;
constexpr double kScatteredCost = 12;
constexpr double kCostOfALine = 100;

// A sweep's strides, and its loops. The tables are numbered with the inputs first.
class Nest {
 public:
  Nest(const SparseSweep& sweep, const Context& context)
      : sweep_(sweep),
        context_(context),
        tables_(sweep.inputs.size() + sweep.outputs.size()),
        strides_((sweep.shape.size() + 1) * tables_),
        offsets_(tables_),
        inputs_(sweep.inputs.size() + 1),
        outputs_(sweep.outputs.size()) {
    const std::size_t count = sweep.inputs.size();
    for (std::size_t t = 0; t < tables_; ++t) {
      const AxisSet axes = t < count ? sweep.inputs[t].axes : sweep.outputs[t - count].axes;
      Offset stride = 1;
      for (std::size_t a = 0; a < sweep.shape.size(); ++a) {
        if (has_axis(axes, a)) strides_of(a)[t] = std::exchange(stride, stride * sweep.shape[a]);
      }
    }
    for (std::size_t a = 0; a < sweep.shape.size(); ++a) {
      if (has_axis(sweep.rest, a)) add_loop(a);
    }
  }

  // The runs from `begin` to `end`, along themselves or along another axis, whichever is faster.
  void run(const Band& band, std::size_t begin, std::size_t end) {
    if (begin == end) return;
    Offset* const steps = strides_of(sweep_.shape.size());
    for (std::size_t t = 0; t < tables_; ++t) steps[t] = offset_in(t, band.steps);
    const double entries = std::accumulate(&band.lengths[begin], band.lengths.data() + end, 0.0);
    const double length = entries / static_cast<double>(end - begin);
    double least = length == 1 ? kScatteredCost : cost_along(steps, length);
    const Loop* along = nullptr;
    for (const Loop& loop : loops_) {
      const double cost = cost_along(loop.strides, static_cast<double>(loop.size));
      if (cost >= least) continue;
      least = cost;
      along = &loop;
    }
    if (along == nullptr && length == 1) {
      run_points(band, begin, end);
      return;
    }
    for_each_setting(along, [&] {
      for (std::size_t r = begin; r < end; ++r) run_lines(band, r, steps, along);
    });
  }

 private:
  struct Loop {
    std::size_t size;
    const Offset* strides;
    std::size_t digit = 0;
  };

  Offset* strides_of(std::size_t axis) { return &strides_[axis * tables_]; }

  [[nodiscard]] Offset offset_in(std::size_t table, std::span<const State> states) const {
    Offset offset = 0;
    for (std::size_t c = 0; c < states.size(); ++c)
      offset += states[c] * strides_[sweep_.listed_axes[c] * tables_ + table];
    return offset;
  }

  // An axis that continues the one before in every table shares its loop.
  void add_loop(std::size_t axis) {
    const Offset* const strides = strides_of(axis);
    bool continues = !loops_.empty();
    for (std::size_t t = 0; t < tables_ && continues; ++t)
      continues = strides[t] == loops_.back().strides[t] * static_cast<Offset>(loops_.back().size);
    if (!continues) loops_.push_back({1, strides});
    loops_.back().size *= sweep_.shape[axis];
  }

  [[nodiscard]] double cost_along(const Offset* strides, double length) const {
    const bool contiguous =
        std::all_of(strides, strides + tables_, [](Offset s) { return s == 0 || s == 1; });
    return (contiguous ? 1 : kStridedCost) + kCostOfALine / length;
  }

  // Sets the offsets for each setting of the loops but `skipped`.
  template <class Visit>
  void for_each_setting(const Loop* skipped, Visit visit) {
    for (bool more = true; more;) {
      visit();
      more = false;
      for (auto loop = loops_.begin(); loop != loops_.end() && !more; ++loop) {
        if (&*loop == skipped) continue;
        more = ++loop->digit < loop->size;
        const Offset moves = more ? 1 : 1 - static_cast<Offset>(std::exchange(loop->digit, 0));
        for (std::size_t t = 0; t < tables_; ++t) offsets_[t] += moves * loop->strides[t];
      }
    }
  }

  void count_work(std::size_t entries) {
    constexpr std::size_t kWorkBetweenPolls = 1 << 22;
    work_ += entries;
    if (work_ < kWorkBetweenPolls) return;
    context_.throw_if_stopped();
    work_ = 0;
  }

  void run_lines(const Band& band, std::size_t r, const Offset* steps, const Loop* along) {
    const std::span<const State> start(band.starts.data() + r * band.steps.size(),
                                       band.steps.size());
    const auto strided = [&]<class Number>(Number* values, std::size_t t) {
      return Strided<Number>{values + offsets_[t] + offset_in(t, start),
                             along ? along->strides[t] : steps[t], steps[t]};
    };
    const Offset next = band.varies ? 1 : 0;
    inputs_[0] = {sweep_.numbers + band.places[r], along ? 0 : next, next};
    std::size_t t = 0;
    for (; t < sweep_.inputs.size(); ++t) inputs_[t + 1] = strided(sweep_.inputs[t].values, t);
    for (std::size_t o = 0; o < outputs_.size(); ++o)
      outputs_[o] = strided(sweep_.outputs[o].values, t + o);
    const auto run = static_cast<std::size_t>(band.lengths[r]);
    const std::size_t length = along ? along->size : run;
    const std::size_t count = along ? run : 1;
    join_lines(sweep_.arithmetic, length, count, inputs_, outputs_);
    count_work(length * count);
  }

  // Runs of one entry, a batch at a time.
  void run_points(const Band& band, std::size_t begin, std::size_t end) {
    constexpr std::size_t kBatch = 256;
    const std::size_t rank = band.steps.size();
    std::array<double, kBatch> products;
    Buffer<Offset> index(tables_ * std::min(kBatch, end - begin));
    for (; begin < end; begin += kBatch) {
      const std::size_t size = std::min(kBatch, end - begin);
      std::ranges::fill(index, 0);
      for (std::size_t c = 0; c < rank; ++c) {
        const State* const states = &band.starts[begin * rank + c];
        for (std::size_t t = 0; t < tables_; ++t) {
          const Offset stride = strides_of(sweep_.listed_axes[c])[t];
          if (stride == 0) continue;
          for (std::size_t j = 0; j < size; ++j) index[t * size + j] += states[j * rank] * stride;
        }
      }
      for_each_setting(nullptr, [&] {
        for (std::size_t j = 0; j < size; ++j) products[j] = sweep_.numbers[band.places[begin + j]];
        join_points(std::span(products).first(size), index.data());
        count_work(size);
      });
    }
  }

  void join_points(std::span<double> products, const Offset* index) const {
    const Arithmetic arithmetic = sweep_.arithmetic;
    const std::size_t size = products.size();
    const Offset* offset = offsets_.data();
    for (const auto& input : sweep_.inputs) {
      const double* const values = input.values + *offset++;
      if (arithmetic.scale == Scale::linear) {
        for (std::size_t j = 0; j < size; ++j) products[j] *= values[index[j]];
      } else {
        for (std::size_t j = 0; j < size; ++j) products[j] += values[index[j]];
      }
      index += size;
    }
    if (arithmetic.least_log < 0) exponentiate(products.data(), size, products.data());
    for (const auto& output : sweep_.outputs) {
      double* const values = output.values + *offset++;
      if (arithmetic.reduce == Reduce::sum) {
        for (std::size_t j = 0; j < size; ++j) values[index[j]] += products[j];
      } else {
        for (std::size_t j = 0; j < size; ++j)
          values[index[j]] = std::max(values[index[j]], products[j]);
      }
      index += size;
    }
  }

  const SparseSweep& sweep_;
  const Context& context_;
  std::size_t tables_;
  std::vector<Offset> strides_;  // per axis and table; and last, along the band at hand
  std::vector<Loop> loops_;
  std::vector<Offset> offsets_;
  std::vector<Strided<const double>> inputs_;  // the sparse table's numbers come first
  std::vector<Strided<double>> outputs_;
  std::size_t work_ = 0;
};

// One of `slices` parts of each band.
void run_slice(const SparseSweep& sweep, std::size_t slice, std::size_t slices,
               const Context& context) {
  Nest nest(sweep, context);
  for (const Band& band : sweep.listing->bands)
    nest.run(band, band.runs() * slice / slices, band.runs() * (slice + 1) / slices);
}

}  // namespace

// Each slice but the first has its own copy of the outputs.
void SparseSweep::run(WorkspacePool& pool, const Context& context) const {
  constexpr std::size_t kMostSlices = 8;
  constexpr std::size_t kSmallestSlice = 1 << 17;
  if (listing == nullptr) {
    static const Band kOneEntry{.lengths = {1}, .places = {0}};
    Nest(*this, context).run(kOneEntry, 0, 1);
    return;
  }
  const std::size_t work = listing->listed * entries_on(shape, rest);
  std::size_t copied = 0;
  for (const auto& output : outputs) copied += entries_on(shape, output.axes);
  const std::size_t slices =
      std::min({kMostSlices, work / kSmallestSlice, 1 + most_copies(work) / copied});
  if (slices < 2) {
    run_slice(*this, 0, 1, context);
    return;
  }
  Buffer<double> copies((slices - 1) * copied, arithmetic.reduce == Reduce::sum ? 0 : -kInfinity);
  pool.share(slices, 1, [&](std::size_t begin, std::size_t end) {
    const RangeWatch watch(pool.watched, pool.out_of_range);
    for (std::size_t slice = begin; slice < end; ++slice) {
      SparseSweep own = *this;
      for (std::size_t o = 0, at = 0; slice > 0 && o < outputs.size(); ++o) {
        own.outputs[o].values = &copies[(slice - 1) * copied + at];
        at += entries_on(shape, outputs[o].axes);
      }
      run_slice(own, slice, slices, context);
    }
  });
  for (std::size_t at = 0; at < copies.size();) {
    for (const auto& output : outputs) {
      const std::size_t size = entries_on(shape, output.axes);
      collapse(Runs::single(size, false), arithmetic.reduce, &copies[at], true, output.values);
      at += size;
    }
  }
}

}  // namespace sepset::exact
