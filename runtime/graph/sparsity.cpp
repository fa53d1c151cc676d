#include "runtime/graph/sparsity.hpp"

#include <algorithm>
#include <array>

namespace sepset {

namespace {

// In the order of a Lookup.
std::vector<Sparsity::Band> runs_along(State sites, Sparsity::Line line) {
  std::vector<Sparsity::Band> bands{{.steps = {0, line.stride}, .varies = true}};
  for (State first = 0; first < line.stride; ++first) {
    for (State site = first; site < sites; site += line.stride) {
      const State at = site / line.stride % line.length;
      const State least = std::max(line.least, -at);
      const State most = std::min(line.most, line.length - 1 - at);
      if (least > most) continue;
      bands[0].add_run(std::array{site, site + least * line.stride}, most - least + 1,
                       1 + least - line.least);
    }
  }
  return bands;
}

}  // namespace

void Sparsity::Band::add_run(std::span<const State> start, State length, std::size_t place) {
  starts.insert(starts.end(), start.begin(), start.end());
  lengths.push_back(length);
  places.push_back(place);
}

Sparsity::Sparsity(std::vector<State> shape, std::vector<Band> bands)
    : shape_(std::move(shape)), bands_(std::move(bands)) {
  std::erase_if(bands_, [](const Band& band) { return band.runs() == 0; });
  for (const State size : shape_) entries_ *= static_cast<std::size_t>(size);
  for (const Band& band : bands_) {
    // Steps that no run takes may lead anywhere.
    const bool moves = std::ranges::max(band.lengths) > 1;
    Lookup& lookup = lookups_.emplace_back(Lookup{moves ? flat_index(shape_, band.steps) : 1, {}});
    lookup.firsts.reserve(band.runs());
    for (std::size_t r = 0; r < band.runs(); ++r) {
      const auto length = static_cast<std::size_t>(band.lengths[r]);
      listed_ += length;
      numbers_ = std::max(numbers_, band.places[r] + (band.varies ? length : 1));
      lookup.firsts.emplace_back(flat_index(shape_, band.start(r)), r);
    }
    const auto key = [&](const auto& run) {
      return std::pair(run.first % lookup.stride, run.first);
    };
    if (!std::ranges::is_sorted(lookup.firsts, {}, key)) std::ranges::sort(lookup.firsts, {}, key);
  }
}

Sparsity::Sparsity(State sites, Line line) : Sparsity({sites, sites}, runs_along(sites, line)) {
  line_ = line;
}

std::size_t Sparsity::runs() const {
  std::size_t total = 0;
  for (const Band& band : bands_) total += band.runs();
  return total;
}

std::size_t Sparsity::place_of(std::size_t entry) const {
  for (std::size_t b = 0; b < bands_.size(); ++b) {
    const std::size_t stride = lookups_[b].stride;
    const auto& firsts = lookups_[b].firsts;
    const auto key = [&](std::size_t at) { return std::pair(at % stride, at); };
    const auto after = std::ranges::upper_bound(firsts, key(entry), {},
                                                [&](const auto& run) { return key(run.first); });
    if (after == firsts.begin()) continue;
    const auto [first, r] = after[-1];
    if (first % stride != entry % stride) continue;
    const std::size_t k = (entry - first) / stride;
    const Band& band = bands_[b];
    if (k < static_cast<std::size_t>(band.lengths[r]))
      return band.places[r] + (band.varies ? k : 0);
  }
  return kBackground;
}

}  // namespace sepset
