#include "runtime/engines/exact/tree/potentials.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/elimination/tables/tile.hpp"
#include "runtime/engines/exact/reduction/sparse_view.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset::exact {
namespace {

void copy_entries(const TableView& view, double* out) {
  if (view.rank == 0) {
    *out = *view.values;
    return;
  }
  const TableView::Axis along = view.last();
  view.for_each_row([&](const double* row, const State*) {
    for (State i = 0; i < along.size; ++i) out[i] = row[along.offset(i)];
    out += along.size;
    return true;
  });
}

// These two put a table on the scale, and return the logarithm of what they divided it by.
double from_weights(std::span<double> entries, Scale scale) {
  if (entries.size() == 1) return std::log(std::exchange(entries[0], one_on(scale)));
  if (scale == Scale::linear) {
    const double divisor = rescale(entries, scale);
    return divisor == 1 ? 0 : std::log(divisor);
  }
  for (double& value : entries) value = std::log(value);
  return rescale(entries, scale);
}

double from_energies(std::span<double> entries, double multiplier, Scale scale) {
  constexpr std::size_t kWorthVectors = 64;
  constexpr double kLeastLog = -700;  // below it, exponentiate() would not report a lost weight
  for (double& value : entries) value *= -multiplier;
  const bool vectors = entries.size() >= kWorthVectors;
  double peak = -kInfinity;
  if (vectors) {
    collapse(Runs::single(entries.size(), true), Reduce::max, entries.data(), false, &peak);
  } else {
    peak = std::ranges::max(entries);
  }
  if (peak == -kInfinity) return peak;
  for (double& value : entries) value -= peak;
  if (scale == Scale::log) return peak;
  const auto is_tiny = [](double value) { return value < kLeastLog && value > -kInfinity; };
  if (vectors && std::ranges::none_of(entries, is_tiny)) {
    exponentiate(entries.data(), entries.size(), entries.data());
  } else {
    for (double& value : entries) value = std::exp(value);
  }
  return peak;
}

}  // namespace

const Potentials::Loaded& Potentials::on(Scale scale, const Context& context) const {
  const std::scoped_lock lock(guard_);
  std::optional<Loaded>& loaded = scale == Scale::linear ? weights_ : logs_;
  if (loaded) return *loaded;
  if (weights_) {
    context.require_memory(static_cast<double>(weights_->values.size()) * 8,
                           "exact inference on logarithms");
  }
  return loaded.emplace(load(scale, context));
}

Potentials::Loaded Potentials::load(Scale scale, const Context& context) const {
  Loaded loaded{.values = table_memory(plan_.potential_entries),
                .log_factor = -reduction_.network().graph.constant_energy};
  std::atomic<bool> out_of_range = false;
  constexpr std::size_t kBlock = 1U << 15;  // entries, for one thread and one look at the clock
  const std::span<const Plan::Load> loads = plan_.loads;
  std::vector<long double> log_factors(plan_.potential_entries / kBlock + 1);
  const auto load_block = [&](std::size_t b) {
    if (out_of_range) return;
    context.throw_if_stopped();
    const RangeWatch watch(scale == Scale::linear ? kAnyRangeError : 0, out_of_range);
    long double sum = 0;
    for (auto next = std::ranges::lower_bound(loads, b * kBlock, {}, &Plan::Load::table);
         next != loads.end() && next->table < (b + 1) * kBlock; ++next) {
      const long double log_factor = load_table(*next, scale, &loaded.values[next->table]);
      sum += next->uses * log_factor;
    }
    log_factors[b] = sum;
  };
  parallel_for(context, log_factors.size(), plan_.entries >= kThreadedPlan ? 1 : log_factors.size(),
               [&](std::size_t begin, std::size_t end) {
                 for (std::size_t b = begin; b < end; ++b) load_block(b);
               });
  for (const long double log_factor : log_factors) loaded.log_factor += log_factor;
  return out_of_range ? Loaded{.in_range = false} : std::move(loaded);
}

std::size_t Potentials::copy_table(const Plan::Load& load, double* table) const {
  const Network& network = reduction_.network();
  const Tables& source = network.group(load.factor).tables;
  const auto speed = [&](VarId v) { return plan_.speed[problem_.local[v]]; };
  if (load.swept) {
    const std::span<const double> numbers = source.numbers(network.place_in_group(load.factor));
    return std::ranges::copy(numbers, table).out - table;
  }
  if (!source.sparsity) {
    TableView view = reduction_.view(load.factor);
    std::ranges::sort(std::span(view.axes).first(view.rank), {},
                      [&](const TableView::Axis& axis) { return speed(axis.variable); });
    copy_entries(view, table);
    return view.size();
  }
  const Domains& domains = reduction_.domains();
  std::vector<std::size_t> strides;
  std::size_t size = 1;
  for (const VarId v : network.scopes[load.factor]) {
    size *= domains.size(v);
    strides.push_back(1);
    for (const VarId u : reduction_.scope(load.factor)) {
      if (domains.size(v) > 1 && speed(u) > speed(v)) strides.back() *= domains.size(u);
    }
  }
  SparseView(network, domains, load.factor).write(strides, {table, size});
  return size;
}

// Returns the logarithm of what it divided the table by.
double Potentials::load_table(const Plan::Load& load, Scale scale, double* table) const {
  const std::span<double> entries(table, copy_table(load, table));
  const Network& network = reduction_.network();
  const Tables& source = network.group(load.factor).tables;
  const double log_factor =
      source.scale == Tables::Scale::weight
          ? from_weights(entries, scale)
          : from_energies(entries, source.multiplier(network.place_in_group(load.factor)), scale);
  if (load.swept) set_excesses(*reduction_.listing(load.factor), scale, table);
  return log_factor;
}

}  // namespace sepset::exact
