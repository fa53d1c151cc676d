#include "runtime/engines/exact/reduction/sparse_view.hpp"

namespace sepset::exact {

SparseView::SparseView(const Network& network, const Domains& domains, Index factor)
    : domains_(domains),
      scope_(network.scopes[factor]),
      bands_(network.group(factor).tables.sparsity->bands()),
      numbers_(network.group(factor).tables.numbers(network.place_in_group(factor))),
      forbidden_(forbidden_value(network.group(factor).tables)) {
  for (const VarId v : scope_) {
    box_.lows.push_back(domains[v].front());
    box_.highs.push_back(domains[v].back());
  }
}

bool SparseView::has_gaps() const {
  return std::ranges::any_of(scope_, [&](VarId v) { return domains_.has_gaps(v); });
}

double SparseView::size() const {
  double entries = 1;
  for (const VarId v : scope_) entries *= domains_.size(v);
  return entries;
}

double SparseView::listed_in_box() const {
  double listed = 0;
  for_each_run_in(box_, bands_, [&](const auto&, auto, State length, auto) { listed += length; });
  return listed;
}

// Calls visit(positions, number) for the listed entries of positive weight within the domains.
template <class Visit>
void SparseView::for_each_allowed(Visit visit) const {
  std::vector<std::vector<State>> position_of(scope_.size());
  for (std::size_t c = 0; c < scope_.size(); ++c) {
    position_of[c].assign(box_.highs[c] - box_.lows[c] + 1, kFree);
    State position = 0;
    for (const State state : domains_[scope_[c]]) position_of[c][state - box_.lows[c]] = position++;
  }
  std::vector<State> positions(scope_.size());
  const auto visit_entry = [&](std::span<const State> x, std::size_t place) {
    if (numbers_[place] == forbidden_) return;
    for (std::size_t c = 0; c < x.size(); ++c) {
      positions[c] = position_of[c][x[c] - box_.lows[c]];
      if (positions[c] == kFree) return;
    }
    visit(positions, numbers_[place]);
  };
  for_each_run_in(box_, bands_, entry_by_entry(visit_entry));
}

void SparseView::find_supports(std::vector<std::uint8_t>& flags) const {
  std::vector<std::size_t> starts{0};
  for (const VarId v : scope_) starts.push_back(starts.back() + domains_.size(v));
  flags.assign(starts.back(), 0);
  if (has_gaps() || std::ranges::count(numbers_, forbidden_) > 1) {
    for_each_allowed([&](const std::vector<State>& positions, double /*number*/) {
      for (std::size_t c = 0; c < positions.size(); ++c) flags[starts[c] + positions[c]] = 1;
    });
    return;
  }
  const auto mark = [&](const Sparsity::Band& band, std::span<const State> start, State length,
                        std::size_t /*place*/) {
    for (std::size_t c = 0; c < start.size(); ++c) {
      std::uint8_t* const first = &flags[starts[c] + start[c] - box_.lows[c]];
      const std::ptrdiff_t step = band.steps[c];
      if (std::abs(step) == 1) {
        std::fill_n(step == 1 ? first : first - (length - 1), length, 1);
      } else {
        for (State k = 0; k < (step == 0 ? 1 : length); ++k) first[k * step] = 1;
      }
    }
  };
  for_each_run_in(box_, bands_, mark);
}

// No two entries may be on one line along the variable.
bool SparseView::determines(VarId v) const {
  constexpr double kBitsPerEntry = 64;
  if (numbers_[Sparsity::kBackground] != forbidden_) return false;
  const double listed = listed_in_box();
  const double lines = size() / domains_.size(v);
  if (listed > lines && !has_gaps() && std::ranges::count(numbers_, forbidden_) == 1) return false;
  std::vector<bool> taken(lines <= kBitsPerEntry * listed ? static_cast<std::size_t>(lines) : 0);
  Buffer<std::size_t> seen;
  bool twice = false;
  for_each_allowed([&](const std::vector<State>& positions, double /*number*/) {
    std::size_t line = 0;
    for (std::size_t c = 0; c < scope_.size(); ++c) {
      if (scope_[c] != v) line = line * domains_.size(scope_[c]) + positions[c];
    }
    if (taken.empty()) {
      seen.push_back(line);
    } else {
      twice = twice || taken[line];
      taken[line] = true;
    }
  });
  std::ranges::sort(seen);
  return !twice && std::ranges::adjacent_find(seen) == seen.end();
}

void SparseView::write(std::span<const std::size_t> strides, std::span<double> table) const {
  std::ranges::fill(table, numbers_[Sparsity::kBackground]);
  for_each_allowed([&](const std::vector<State>& positions, double number) {
    std::size_t entry = 0;
    for (std::size_t c = 0; c < positions.size(); ++c) entry += positions[c] * strides[c];
    table[entry] = number;
  });
}

}  // namespace sepset::exact
