#include "runtime/density/field_expansion.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/calculus.hpp"
#include "runtime/density/polynomial.hpp"

namespace sepset::continuous {
namespace {

// Below these, Cholesky is as quick.
constexpr VarId kShortestFieldSide = 32;
constexpr std::size_t kFewestFieldUnknowns = 10'000;
constexpr std::size_t kMostRowsPerUnknown = 16;
constexpr std::size_t kMostFieldLayers = 4;

// How many of the first `most`, at least one, count up by one.
std::size_t run_length(const VarId* sites, std::size_t most) {
  constexpr std::size_t kChunk = 64;
  if (most == 1 || sites[1] != sites[0] + 1) return 1;
  std::size_t length = 0;
  for (; length + kChunk <= most; length += kChunk) {
    VarId strays = 0;
    for (std::size_t i = length; i < length + kChunk; ++i)
      strays |= (sites[i] - static_cast<VarId>(i)) ^ sites[0];
    if (strays != 0) break;
  }
  while (length < most && sites[length] == sites[0] + length) ++length;
  return length;
}

void add_run(formula::Lanes values, std::size_t first, std::size_t count, double* sums) {
  if (values.mask == 0) {
    const double value = values[0];
    for (std::size_t i = 0; i < count; ++i) sums[i] += value;
  } else {
    for (std::size_t i = 0; i < count; ++i) sums[i] += values.data[first + i];
  }
}

void add_at_sites(formula::Lanes values, const VarId* sites, std::size_t count, double* sums) {
  for (std::size_t i = 0, length = 0; i < count; i += length) {
    length = run_length(sites + i, count - i);
    add_run(values, i, length, sums + sites[i]);
  }
}

// From one position on an axis to another, the short way round.
int step_between(int from, int to, int size) {
  const int step = to - from;
  return step == size - 1 ? -1 : step == 1 - size ? 1 : step;
}

}  // namespace

std::optional<FieldExpansion> FieldExpansion::of(std::span<const Terms* const> groups,
                                                 std::span<const Array> arrays,
                                                 std::span<const VarRange> unknowns,
                                                 const Context& context) {
  FieldExpansion made(context);
  const Array* shape = nullptr;
  std::size_t count = 0;
  const auto* next = unknowns.data();
  const auto* const end = next + unknowns.size();
  for (const Array& array : arrays) {
    while (next != end && next->end() <= array.range.first) ++next;
    if (next == end || next->first >= array.range.end()) continue;
    if (shape == nullptr) shape = &array;
    if (array.cols != shape->cols || array.range.count != shape->range.count) return std::nullopt;
    made.firsts_.push_back(array.range.first);
  }
  for (const VarRange range : unknowns) count += range.count;
  if (count < kFewestFieldUnknowns || made.firsts_.size() > kMostFieldLayers || shape == nullptr ||
      shape->cols < kShortestFieldSide || shape->range.count / shape->cols < kShortestFieldSide) {
    return std::nullopt;
  }
  made.hessian_ = sparse::Stencil(static_cast<int>(shape->range.count / shape->cols),
                                  static_cast<int>(shape->cols), made.firsts_.size());
  if (made.hessian_.size() > count * kMostRowsPerUnknown) return std::nullopt;
  if (count < made.hessian_.size()) {
    made.held_.assign(made.hessian_.size(), true);
    for (const VarRange range : unknowns) {
      const auto first = static_cast<std::ptrdiff_t>(made.row_of(range.first));
      std::fill_n(made.held_.begin() + first, range.count, false);
    }
  }
  made.terms_.assign(groups.begin(), groups.end());
  return made;
}

std::optional<std::size_t> FieldExpansion::layer_of(VarId v) const {
  for (std::size_t layer = 0; layer < firsts_.size(); ++layer) {
    if (v >= firsts_[layer] && v - firsts_[layer] < hessian_.sites()) return layer;
  }
  return std::nullopt;
}

std::size_t FieldExpansion::row_of(VarId v) const {
  const std::size_t layer = std::ranges::upper_bound(firsts_, v) - firsts_.begin() - 1;
  return layer * hessian_.sites() + (v - firsts_[layer]);
}

void FieldExpansion::add_group(const Terms& terms) {
  std::vector<std::optional<std::size_t>> layers;
  layers.reserve(terms.scope.size());
  for (const IndexColumn& column : terms.scope) layers.push_back(layer_of(column[0]));
  const std::vector<bool> flags(layers.size(), true);
  std::vector<Slope> slopes =
      slopes_of(*builder_, Polynomial(*builder_, terms.formula, flags).formula());
  std::erase_if(slopes, [&](const Slope& slope) { return !layers[slope.column]; });
  std::vector<Output> outputs;
  std::vector<Scalar> formulas;
  for (const Slope& slope : slopes) {
    outputs.push_back({slope.column, slope.column, true});
    formulas.push_back(slope.value);
  }
  for (const Curvature& curvature : curvatures_of(*builder_, slopes)) {
    if (!layers[curvature.column]) continue;
    outputs.push_back({curvature.row, curvature.column, false});
    formulas.push_back(curvature.value);
  }
  formulas.push_back(terms.formula);
  groups_.push_back({Tape(terms, formulas, *context_), std::move(outputs), std::move(layers)});
}

double* FieldExpansion::entries(std::size_t a, std::size_t b, std::size_t k) {
  Buffer<double>& array = hessian_.at(a, b, k);
  if (array.empty()) {
    context_->require_memory(static_cast<double>(hessian_.sites()) * sizeof(double), "a stencil");
    array.assign(hessian_.sites(), 0.0);
  }
  return array.data();
}

std::optional<FieldExpansion::Place> FieldExpansion::place_of(std::size_t a, VarId p, std::size_t b,
                                                              VarId q) {
  const auto cols = static_cast<VarId>(hessian_.cols);
  const Grid::Step from{static_cast<int>(p / cols), static_cast<int>(p % cols)};
  const Grid::Step to{static_cast<int>(q / cols), static_cast<int>(q % cols)};
  const int down = step_between(from.rows, to.rows, hessian_.rows);
  const int across = step_between(from.cols, to.cols, hessian_.cols);
  if (std::abs(down) > 1 || std::abs(across) > 1) return std::nullopt;
  if (down != to.rows - from.rows) hessian_.wraps_rows = true;
  if (across != to.cols - from.cols) hessian_.wraps_cols = true;
  const bool forward = down != 0 ? down > 0 : across != 0 ? across > 0 : a >= b;
  const int sign = forward ? 1 : -1;
  std::size_t k = 0;
  while (sparse::Stencil::kSteps[k].rows != sign * down ||
         sparse::Stencil::kSteps[k].cols != sign * across) {
    ++k;
  }
  return Place{forward ? entries(a, b, k) + p : entries(b, a, k) + q,
               static_cast<std::size_t>(hessian_.cols - std::max(from.cols, to.cols))};
}

bool FieldExpansion::add_couplings(std::size_t a, const VarId* ones, std::size_t b,
                                   const VarId* others, formula::Lanes values, std::size_t count) {
  const auto is_held = [&](std::size_t layer, VarId site) {
    return !held_.empty() && held_[layer * hessian_.sites() + site];
  };
  for (std::size_t i = 0, length = 0; i < count; i += length) {
    length = 1;
    const std::optional<Place> place = place_of(a, ones[i], b, others[i]);
    if (!place) {
      if (is_held(a, ones[i]) || is_held(b, others[i])) continue;
      return false;
    }
    length = run_length(others + i, run_length(ones + i, std::min(count - i, place->room)));
    add_run(values, i, length, place->entries);
  }
  return true;
}

bool FieldExpansion::add_block(Group& group) {
  const Tape& tape = group.tape;
  const std::size_t count = tape.size();
  sites_.resize(std::max(sites_.size(), group.layers.size() * count));
  for (std::size_t c = 0; c < group.layers.size(); ++c) {
    const std::optional<std::size_t> layer = group.layers[c];
    if (!layer) continue;
    std::ranges::transform(group.tape.variables(tape.plate().scope[c]), &sites_[c * count],
                           [first = firsts_[*layer]](VarId v) { return v - first; });
  }
  for (std::size_t k = 0; k < group.outputs.size(); ++k) {
    const auto [one, other, is_slope] = group.outputs[k];
    const std::size_t layer = group.layers[one].value_or(0);
    const VarId* const sites = &sites_[one * count];
    if (one == other) {
      add_at_sites(tape[k], sites, count,
                   is_slope ? &gradient_[layer * hessian_.sites()] : entries(layer, layer, 0));
    } else if (!add_couplings(layer, sites, group.layers[other].value_or(0), &sites_[other * count],
                              tape[k], count)) {
      return false;
    }
  }
  return true;
}

// Their diagonal is of the size of the others, so that one scale suits all.
void FieldExpansion::cut_loose_held_sites() {
  double greatest = 0;
  for_each_entry(hessian_, [&](Index i, Index j, double& entry) {
    if (held_[i] || held_[j]) entry = 0;
    greatest = std::max(greatest, entry);
  });
  for (std::size_t layer = 0, row = 0; layer < hessian_.layers; ++layer) {
    double* const diagonal = entries(layer, layer, 0);
    for (std::size_t site = 0; site < hessian_.sites(); ++site, ++row) {
      if (!held_[row]) continue;
      diagonal[site] = greatest > 0 ? greatest : 1;
      gradient_[row] = 0;
    }
  }
}

std::optional<double> FieldExpansion::expand(const double* point) {
  constexpr std::size_t kStretch = 1U << 16;
  while (groups_.size() < terms_.size()) add_group(*terms_[groups_.size()]);
  gradient_.assign(hessian_.size(), 0.0);
  for (Buffer<double>& array : hessian_.arrays) std::ranges::fill(array, 0.0);
  for (std::size_t layer = 0; layer < hessian_.layers; ++layer) entries(layer, layer, 0);
  double energy = 0;
  bool local = true;
  for (Group& group : groups_) {
    const std::size_t count = group.tape.count();
    for (std::size_t begin = 0; begin < count; begin += kStretch) {
      context_->throw_if_stopped();
      group.tape.run(point, begin, std::min(count, begin + kStretch), [&] {
        energy += group.tape.sum(group.outputs.size());
        local = local && add_block(group);
      });
      if (!local) return std::nullopt;
    }
  }
  if (!held_.empty()) cut_loose_held_sites();
  return energy;
}

sparse::Stencil FieldExpansion::take_hessian() {
  sparse::Stencil taken(hessian_.rows, hessian_.cols, hessian_.layers);
  std::swap(taken, hessian_);
  return taken;
}

}  // namespace sepset::continuous
