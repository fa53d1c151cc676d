#include "compiler/lowering/listing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/limits.hpp"
#include "runtime/support/random.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kPointsAtOnce = 1U << 14;
constexpr double kMostListed = limits::kTableEntries;
constexpr double kMostIndexed = 0x1p52;

// A formula of one instance at chosen entries of its table, which become the instances.
class PointEvaluator {
 public:
  PointEvaluator(Scalar formula, const Space& space, Need need)
      : axes_(space.axes), evaluator_(over_inputs(formula), {}, need) {}

  Numbers operator()(std::span<const std::size_t> entries, const Context& context) {
    const std::size_t count = entries.size();
    states_.resize(axes_.size() * count);
    for (std::size_t k = 0; k < count; ++k) {
      std::size_t rest = entries[k];
      for (std::size_t c = axes_.size() - 1; c > 0; rest /= axes_[c--].size)
        states_[c * count + k] = static_cast<double>(rest % axes_[c].size);
      states_[k] = static_cast<double>(rest);
    }
    Space points{.count = count};
    for (std::size_t c = 0; c < axes_.size(); ++c)
      points.inputs.push_back({IndexColumn::affine(0, 1), states_.data() + c * count});
    return evaluator_.table(points, context, [](const Run&) {});
  }

 private:
  Scalar over_inputs(Scalar formula) {
    return arena_.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
      if (node.op != Op::axis) return arena_.remake(node, operands);
      return arena_.leaf(Op::input,
                         std::ranges::find(axes_, node.slot, &Space::Axis::slot) - axes_.begin());
    });
  }

  std::vector<Space::Axis> axes_;
  Arena arena_;
  formula::Evaluator evaluator_;
  Buffer<double> states_;
};

// The two longest axes, of which the later is first.
std::vector<MatrixView> views_of(const Space& space) {
  std::vector<std::size_t> order(space.axes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t c) { return space.axes[c].size; });
  std::vector<MatrixView> views;
  for (const std::size_t c : {std::max(order[0], order[1]), std::min(order[0], order[1])}) {
    const MatrixView view(space.axes, c);
    if (view.rows <= limits::kTableEntries) views.push_back(view);
  }
  return views;
}

// A formula too long to be evaluated at each of a row's entries is no use either.
bool is_searchable(Scalar formula, const Space& space) {
  constexpr std::size_t kMostNodes = 1U << 12;
  return space.axes.size() >= 2 && space.entries() <= kMostIndexed &&
         Order(formula, kState).nodes.size() <= kMostNodes;
}

// A table's value at scattered entries.
struct Sample {
  Sample(const Space& space, PointEvaluator& evaluate, const Context& context) {
    constexpr std::size_t kPoints = 512;
    const auto size = static_cast<std::size_t>(space.entries());
    Buffer<std::size_t> entries(kPoints);
    for (std::size_t k = 0; k < kPoints; ++k) entries[k] = mix_bits(k + 1) % size;
    values = evaluate(entries, context);
    std::size_t lead = 0;  // Boyer and Moore's majority vote
    for (std::size_t k = 0; k < kPoints; ++k) {
      if (lead == 0) std::tie(entry, background) = std::pair(entries[k], values[k]);
      lead = values[k] == background || lead == 0 ? lead + 1 : lead - 1;
    }
    for (std::size_t k = 0; k < kPoints; ++k) share += values[k] == background ? 0 : 1.0 / kPoints;
  }

  Numbers values;
  std::size_t entry = 0;  // one that has the background
  Precise background;
  double share = 0;  // that do not
};

// What a search would take for all rows, in entries evaluated, as a few of them tell. It gives up
// past `most`.
double cost_of(BoxSearch& search, const MatrixView& view, unsigned grain, double most) {
  constexpr std::size_t kRows = 8;
  constexpr double kTrial = 4;
  const double scale = static_cast<double>(view.rows) / kRows;
  const std::size_t before = search.trials();
  double left = 0;
  const auto cost = [&] {
    return scale * (left + kTrial * static_cast<double>(search.trials() - before));
  };
  for (std::size_t k = 0; k < kRows && cost() <= most; ++k) {
    search.run_row(mix_bits(k + 1) % view.rows, grain,
                   [&](std::size_t, std::size_t begin, std::size_t end) {
                     left += static_cast<double>(end - begin);
                     return cost() <= most;
                   });
  }
  return cost();
}

struct Approach {
  MatrixView view;
  std::unique_ptr<BoxSearch> search;  // null: every entry is visited
  double cost;
};

// `aim` tells a search its background.
Approach cheapest_approach(Scalar formula, const Space& space, std::span<const MatrixView> views,
                           unsigned grain, BoxSearch::Given given,
                           FunctionRef<void(BoxSearch&)> aim, const Context& context) {
  constexpr double kCheapRow = 1000;
  Approach best{MatrixView(space.axes, space.axes.size() - 1), nullptr, space.entries()};
  for (const MatrixView& view : views) {
    if (best.search && best.cost <= kCheapRow * static_cast<double>(view.rows) &&
        2 * view.rows > best.view.rows) {
      break;
    }
    auto search = std::make_unique<BoxSearch>(formula, space, view, given, context);
    aim(*search);
    // Rows share most of their trials, but a row alone does not show that.
    const double most = best.search ? best.cost : 4 * best.cost;
    const double cost = cost_of(*search, view, grain, most);
    if (cost < most) best = {view, std::move(search), cost};
  }
  return best;
}

void sort_by_entry(Listing& listing) {
  if (std::is_sorted(listing.entries.begin() + 1, listing.entries.end())) return;
  Buffer<std::size_t> order(listing.entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order.begin() + 1, order.end(), {},
                    [&](std::size_t k) { return listing.entries[k]; });
  Listing sorted;
  for (const std::size_t k : order) {
    sorted.entries.push_back(listing.entries[k]);
    sorted.values.push_back(listing.values[k]);
  }
  listing = std::move(sorted);
}

// Evaluates the entries that a search leaves, and keeps those that differ.
class Lister {
 public:
  Lister(PointEvaluator& evaluate, const Sample& sample, const Bounds* bounds, double most,
         const Context& context)
      : evaluate_(evaluate), bounds_(bounds), most_(most), context_(context) {
    listing.entries.push_back(sample.entry);
    listing.values.push_back(sample.background);
  }

  // Each returns whether to go on.
  bool add(std::size_t entry) {
    waiting_.push_back(entry);
    return waiting_.size() < kPointsAtOnce || flush();
  }
  bool flush() {
    const Numbers values = evaluate_(waiting_, context_);
    const std::size_t count = waiting_.size();
    const std::size_t fault = bounds_ != nullptr ? first_fault(values, 0, count, *bounds_) : count;
    const Precise background = listing.values[0];
    for (std::size_t k = 0; k < count; ++k) {
      if (values[k] == background && k != fault) continue;
      listing.entries.push_back(waiting_[k]);
      listing.values.push_back(values[k]);
    }
    visited_ += static_cast<double>(count);
    waiting_.clear();
    has_fault = fault < count;
    context_.require_memory(static_cast<double>(listing.entries.size()) * 4 * sizeof(double),
                            "listing the entries of a sparse table");
    return !has_fault && static_cast<double>(listing.entries.size()) <= most_ &&
           visited_ <= 4 * kMostListed;
  }

  Listing listing;
  bool has_fault = false;

 private:
  PointEvaluator& evaluate_;
  const Bounds* bounds_;
  double most_;
  const Context& context_;
  Buffer<std::size_t> waiting_;
  double visited_ = 0;
};

// An entry whose key most entries share, if there is such a key.
std::size_t typical_entry(BoxSearch& search, std::size_t size) {
  constexpr std::size_t kPoints = 32;
  std::size_t entry = 0;
  std::uint64_t key = 0;
  for (std::size_t k = 0, lead = 0; k < kPoints; ++k) {
    const std::size_t at = mix_bits(k + 1) % size;
    const std::uint64_t own = search.at(at).key;
    if (lead == 0) std::tie(entry, key) = std::pair(at, own);
    lead = own == key ? lead + 1 : lead - 1;
  }
  return entry;
}

}  // namespace

bool is_large_table(std::span<const State> shape, std::size_t count, bool on_grid) {
  constexpr std::size_t kManyFactors = 32;
  constexpr double kManyEntries = 1 << 16;  // by further parents, as in a queue
  const bool long_rows =
      std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>()) >= kManyEntries;
  const State least = on_grid ? 1024 : count < kManyFactors ? 128 : long_rows ? 32 : 64;
  return std::ranges::count_if(shape, [&](State size) { return size >= least; }) >= 2;
}

std::size_t first_fault(const Numbers& values, std::size_t begin, std::size_t end,
                        const Bounds& bounds) {
  const bool by_sign = bounds.need == Need::size && !values.rests.empty();
  for (; begin < end; ++begin) {
    const double value = by_sign ? values[begin].clamped() : values.values[begin];
    if (std::isnan(value) || value < bounds.low || value > bounds.high) break;
  }
  return begin;
}

bool has_axis(const Space& space, std::uint32_t slot) {
  return std::ranges::count(space.axes, slot, &Space::Axis::slot) > 0;
}

bool is_fixed(Scalar formula, const Space& space) {
  return formula.depends() == kState &&
         std::ranges::all_of(leaves_of(formula, Op::axis),
                             [&](const Node* leaf) { return has_axis(space, leaf->slot); });
}

bool looks_sparse(Scalar formula, const Space& space, const Context& context) {
  if (!is_searchable(formula, space)) return false;
  PointEvaluator evaluate(formula, space, Need::size);
  return Sample(space, evaluate, context).share <= kListedShare;
}

std::optional<Listing> list_entries(Scalar formula, const Space& space, Need need,
                                    const Bounds* bounds, const Context& context) {
  constexpr unsigned kGrain = 2;
  if (!is_searchable(formula, space)) return std::nullopt;
  PointEvaluator evaluate(formula, space, need);
  const Sample sample(space, evaluate, context);
  const std::size_t sampled = sample.values.values.size();
  const bool doomed =
      bounds != nullptr && first_fault(sample.values, 0, sampled, *bounds) < sampled;
  const double most = std::min(kMostListed, 2 * kListedShare * space.entries());
  if (!doomed && (sample.share > kListedShare || sample.share * space.entries() > 4 * most))
    return std::nullopt;

  const double value = sample.background.out_of_range() ? kNaN : sample.background.value;
  const auto aim = [&](BoxSearch& search) {
    search.set_background(search.at(sample.entry).key, value);
  };
  const Approach approach =
      cheapest_approach(formula, space, views_of(space), kGrain, nothing_given, aim, context);
  if (!doomed && approach.cost > (approach.search ? 16 : 1) * kMostListed) return std::nullopt;

  // The first fault that is met is the first of all only if the entries come in order.
  const MatrixView& view = approach.view;
  const bool searches =
      approach.search &&
      (!doomed || (view.stride == 1 && value >= bounds->low && value <= bounds->high));
  Lister lister(evaluate, sample, !searches || view.stride == 1 ? bounds : nullptr, most, context);
  const auto take = [&](std::size_t row, std::size_t begin, std::size_t end) {
    while (begin < end && lister.add(view.entry(row, begin))) ++begin;
    return begin == end;
  };
  bool whole = true;
  if (searches) {
    whole = approach.search->run(kGrain, take);
  } else {
    const auto size = static_cast<std::size_t>(space.entries());
    for (std::size_t entry = 0; entry < size && whole; ++entry) whole = lister.add(entry);
  }
  if (!(whole && lister.flush()) && !lister.has_fault) return std::nullopt;
  sort_by_entry(lister.listing);
  return std::move(lister.listing);
}

std::optional<CommonEntries> common_entries(Scalar formula, const Space& space, double most,
                                            BoxSearch::Given given, const Context& context) {
  if (!is_searchable(formula, space)) return std::nullopt;
  most = std::min({most, kListedShare * space.entries(), kMostListed});
  CommonEntries found;
  Buffer<std::size_t>& entries = found.entries;
  const auto aim = [&](BoxSearch& search) {
    if (entries.empty())
      entries.push_back(typical_entry(search, static_cast<std::size_t>(space.entries())));
    const Reach reach = search.at(entries[0]);
    if (!found.background.is_point()) found.background = reach;
    search.set_background(reach.key, reach.is_point() ? reach.low : kNaN);
  };
  const Approach approach =
      cheapest_approach(formula, space, views_of(space), 0, given, aim, context);
  if (!approach.search || approach.cost > 16 * kMostListed) return std::nullopt;
  const auto take = [&](std::size_t row, std::size_t begin, std::size_t end) {
    for (; begin < end; ++begin) entries.push_back(approach.view.entry(row, begin));
    return static_cast<double>(entries.size() - 1) <= most;
  };
  if (!approach.search->run(0, take)) return std::nullopt;
  std::sort(entries.begin() + 1, entries.end());
  return found;
}

Numbers values_at(Scalar formula, const Space& space, std::span<const std::size_t> entries,
                  Need need, const Context& context) {
  Arena arena;
  const Scalar place = arena.leaf(Op::axis, 0);
  const Scalar listed = arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op != Op::axis) return arena.remake(node, in);
    Numbers states;
    for (const std::size_t entry : entries) states.push_back({space.leaf_at(node, 0, entry)});
    return arena.gather(std::move(states), place);
  });
  const Space over{space.count, space.inputs, {{0, static_cast<State>(entries.size())}}};
  return formula::Evaluator(listed, over, need).table(over, context, [](const Run&) {});
}

}  // namespace sepset::semantics
