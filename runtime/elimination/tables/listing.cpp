#include "runtime/elimination/tables/listing.hpp"

#include <optional>

namespace sepset::exact {

Listing::Listing(const Sparsity& sparsity, const Box& box, bool with_background)
    : numbers(sparsity.numbers()), has_background(with_background) {
  constexpr State kWorthALoop = 6;
  std::vector<std::size_t> open;
  for (std::size_t c = 0; c < box.lows.size(); ++c) {
    if (box.lows[c] == box.highs[c]) continue;
    open.push_back(c);
    shape.push_back(box.highs[c] - box.lows[c] + 1);
  }
  bands.push_back({.steps = std::vector<State>(open.size(), 0)});
  const Sparsity::Band* latest = nullptr;
  std::vector<State> x(open.size());
  const auto add = [&](const Sparsity::Band& band, std::span<const State> start, State length,
                       std::size_t place) {
    listed += length;
    const auto point = [&](State k) {
      for (std::size_t a = 0; a < open.size(); ++a)
        x[a] = start[open[a]] - box.lows[open[a]] + k * band.steps[open[a]];
      return std::span<const State>(x);
    };
    if (length < kWorthALoop) {
      for (State k = 0; k < length; ++k)
        bands.front().add_run(point(k), 1, place + (band.varies ? k : 0));
      return;
    }
    if (std::exchange(latest, &band) != &band) {
      bands.push_back({.varies = band.varies});
      for (const std::size_t c : open) bands.back().steps.push_back(band.steps[c]);
    }
    bands.back().add_run(point(0), length, place);
  };
  for_each_run_in(box, sparsity.bands(), add);
}

double Listing::density() const {
  double entries = 1;
  auto work = static_cast<double>(listed + 1);
  for (const State states : shape) {
    entries *= states;
    if (has_background) work += states;
  }
  return work / entries;
}

double Listing::bytes() const {
  std::size_t runs = 0;
  for (const Sparsity::Band& band : bands) runs += band.runs();
  return static_cast<double>(runs * ((shape.size() + 1) * sizeof(State) + sizeof(std::size_t)));
}

void Listing::index_runs() const {
  constexpr std::size_t kFewRuns = 16;
  for (const Sparsity::Band& band : bands) {
    for (std::size_t c = 0; c < shape.size(); ++c) {
      const bool helps = band.steps[c] == 0 && band.runs() > kFewRuns && band.runs() < kNone;
      runs_at_.emplace_back(helps ? shape[c] : 0, [&](auto add) {
        for (Index r = 0; helps && r < band.runs(); ++r) add(band.start(r)[c], r);
      });
    }
  }
}

void Listing::for_each_entry_in(
    const Box& box, FunctionRef<void(std::span<const State>, std::size_t)> visit) const {
  std::call_once(indexed_, [this] { index_runs(); });
  std::vector<State> start(shape.size());
  auto visit_run = entry_by_entry(visit);
  for (std::size_t b = 0; b < bands.size(); ++b) {
    std::optional<std::span<const Index>> runs;
    for (std::size_t c = 0; c < shape.size(); ++c) {
      const Lists& at = runs_at_[b * shape.size() + c];
      if (at.size() == 0 || box.lows[c] != box.highs[c]) continue;
      if (!runs || at[box.lows[c]].size() < runs->size()) runs = at[box.lows[c]];
    }
    for (std::size_t i = 0; i < (runs ? runs->size() : bands[b].runs()); ++i)
      clip_run(box, bands[b], runs ? (*runs)[i] : i, start, visit_run);
  }
}

}  // namespace sepset::exact
