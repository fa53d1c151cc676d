#include "runtime/engines/gibbs/grid_clusters.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/engines/gibbs/clusters.hpp"
#include "runtime/grid_kernels/layout.hpp"

namespace sepset::grids {
namespace {

constexpr std::size_t kWordBits = 64;

// 64 bytes of 0 or 1, as bits. The product gathers the low bits of eight bytes in its highest.
std::uint64_t pack_bits(const std::uint8_t* bytes) {
  std::uint64_t word = 0;
  for (std::size_t i = 0; i < kWordBits; i += 8) {
    std::array<std::uint8_t, 8> eight;
    std::copy_n(bytes + i, 8, eight.begin());
    if constexpr (std::endian::native == std::endian::big) std::ranges::reverse(eight);
    word |= std::bit_cast<std::uint64_t>(eight) * 0x0102040810204080ULL >> 56 << i;
  }
  return word;
}

// Rem's union, which splices the two paths as it climbs them. The root is the smallest member.
void unite_sites(std::uint32_t* parent, std::size_t p, std::size_t q) {
  for (std::uint32_t a = parent[p], b = parent[q]; parent[a] != parent[b];) {
    const std::uint32_t later = parent[a] > parent[b] ? a : b;
    b ^= a ^ later;
    a = std::exchange(parent[later], parent[b]);
    if (a == later) return;
  }
}

// As mcmc::draw_turn, where the first energy is 0, and quicker in the common cases.
State turn_by(std::span<double> energies, Random& random) {
  if (std::ranges::all_of(energies, [](double energy) { return energy == 0; }))
    return static_cast<State>(random.below(energies.size()));
  if (energies.size() > 2) return mcmc::draw_turn(energies, random);
  return random.uniform() < 1 / (1 + std::exp(energies[1])) ? 1 : 0;
}

double unary_spread(const Lattice& lattice, std::size_t p) {
  const auto [low, high] = std::ranges::minmax(std::span(lattice.unary_at(p), lattice.labels));
  return high - low;
}

double bond_strength(const Lattice::Direction& direction, double weight) {
  return weight * direction.interaction(0, 1);
}

}  // namespace

// An edge of weight w has the pull v / (v + sqrt(K)), with v = exp(w) - 1. At the critical point of
// the square lattice, v = sqrt(K), so the pulls on a site add up to 2. In a volume it is about 1.7.
bool gains_from_clusters(const Lattice& lattice) {
  constexpr double kLeastPull = 1.5;
  constexpr double kMostField = 0.25;  // the mean over the free sites, in energy
  const State labels = lattice.labels;
  if (labels > std::numeric_limits<GridClusters::Label>::max() + 1) return false;
  double forbidding = 0;  // to forbid a label does no more than all the edges of a site can
  for (const Lattice::Direction& direction : lattice.directions) {
    if (labels > 2 && direction.interaction.form != Interaction::Form::potts) return false;
    forbidding += 2 * std::abs(bond_strength(direction, largest_size(direction.all_weights())));
  }
  std::vector<bool> free(lattice.sites.count);
  double sites = 0;
  double field = 0;
  for (std::size_t p = 0; p < free.size(); ++p) {
    const auto allowed = [](double energy) { return energy < kInfinity; };
    if (std::count_if(lattice.unary_at(p), lattice.unary_at(p + 1), allowed) < 2) continue;
    free[p] = true;
    ++sites;
    field += std::min(unary_spread(lattice, p), forbidding);
  }
  if (field >= kMostField * sites) return false;

  double pulls = 0;
  double last = 0;
  double pull = 0;
  for_each_edge(lattice, 0, lattice.grid.rows, [&](const LatticeEdge& edge) {
    const double strength = bond_strength(lattice.directions[edge.direction], edge.weight);
    if (free[edge.p] != free[edge.q]) field += std::abs(strength);
    if (!free[edge.p] || !free[edge.q] || (strength < 0 && labels > 2)) return;
    if (std::exchange(last, strength) != strength)
      pull = 1 / (1 + std::sqrt(labels) / std::expm1(std::abs(strength)));
    pulls += 2 * pull;
  });
  return field < kMostField * sites && pulls > kLeastPull * sites;
}

GridClusters::GridClusters(const Lattice& lattice, const Context& context)
    : lattice_(lattice),
      grid_(lattice.grid),
      context_(context),
      words_((grid_.cols + kWordBits - 1) / kWordBits) {
  const std::size_t sites = grid_.sites();
  for (std::uint32_t p = 0; p < sites; ++p) {
    if (unary_spread(lattice, p) > 0) swayed_.push_back(p);
  }
  const std::size_t energies = swayed_.empty() ? 0 : sites * lattice.labels;
  std::size_t bytes = sites * (sizeof(std::uint32_t) + sizeof(Label)) + energies * sizeof(double);
  for (const Lattice::Direction& direction : lattice.directions)
    bytes += words_ * grid_.rows * (sizeof(Word) + (direction.weights ? sizeof(EdgeWord) : 0));
  context.require_memory(static_cast<double>(bytes), "cluster moves");
  bonds_.resize(words_ * grid_.rows * grid_.directions());
  parent_.resize(sites);
  energies_.resize(energies);
  turns_.resize(sites);
  for (int d = 0; d < grid_.directions(); ++d) load_edges(d);
}

void GridClusters::load_edges(int direction) {
  const Lattice::Direction& given = lattice_.directions[direction];
  const Grid::Origins from = grid_.origins(direction);
  const std::size_t rows = given.weights ? grid_.rows : 1;
  std::vector<EdgeWord>& words = edges_.emplace_back(rows * words_);
  const auto load_row = [&](std::size_t row) {
    for (std::size_t col = from.first_col; col < from.first_col + from.cols; ++col) {
      const double strength = bond_strength(given, given.weight_at(row * grid_.cols + col));
      const auto breaks = static_cast<Word>(std::ldexp(std::exp(-std::abs(strength)), kDigits));
      if (breaks >> kDigits != 0) continue;  // always
      EdgeWord& word = words[row * words_ + col / kWordBits];
      const Word bit = Word{1} << col % kWordBits;
      word.present |= bit;
      word.repels |= strength < 0 ? bit : 0;
      for (std::size_t k = 0; k < kDigits; ++k)
        word.breaks[k] |= (breaks >> (kDigits - 1 - k) & 1) * bit;
    }
  };
  for_each_row(rows, grid_.cols * kDigits, load_row, context_);
}

// Each edge compares a uniform number with its chance of breaking, digit by digit. Every random
// word settles half of those that are left, so about seven settle all.
GridClusters::Word GridClusters::EdgeWord::draw(Word content, Random& random) const {
  Word tied = content;
  for (std::size_t k = 0; k < kDigits && tied != 0; ++k) {
    const Word settled = tied & random.bits();
    content &= ~(settled & breaks[k]);
    tied &= ~settled;
  }
  return content;
}

void GridClusters::draw_bonds(std::size_t row, const Label* labels, Random random,
                              std::span<Label> differ) {
  const std::size_t cols = grid_.cols;
  for (int d = 0; d < grid_.directions(); ++d) {
    const Grid::Step step = grid_.step(d);
    const std::size_t next_row = grid_.row_after(row, step);
    if (next_row == grid_.rows) {
      std::fill_n(bonds(row, d), words_, 0);
      continue;
    }
    const Label* const own = labels + row * cols;
    const Label* const next = labels + next_row * cols;
    std::rotate_copy(next, next + (cols + step.cols) % cols, next + cols, differ.begin());
    std::transform(own, own + cols, differ.begin(), differ.begin(), std::not_equal_to());
    const EdgeWord* const edges = &edges_[d][lattice_.directions[d].weights ? row * words_ : 0];
    for (std::size_t w = 0; w < words_; ++w) {
      const Word content = ~(pack_bits(&differ[w * kWordBits]) ^ edges[w].repels);
      bonds(row, d)[w] = edges[w].draw(content & edges[w].present, random);
    }
  }
}

// Direction 0 stays in the row. Each site's parent is the first of its run of bonds.
void GridClusters::join_along(std::size_t row) {
  const auto first = static_cast<std::uint32_t>(row * grid_.cols);
  const std::uint32_t end = first + grid_.cols;
  std::uint32_t* const parent = parent_.data();
  std::uint32_t run = first;
  for (std::uint32_t p = first, w = 0; p < end; ++w) {
    Word gaps = ~bonds(row, 0)[w];
    for (const std::uint32_t stop = std::min<std::size_t>(end, p + kWordBits); p < stop;) {
      parent[p++] = run;
      run = std::max(run, p & -static_cast<std::uint32_t>(gaps & 1));
      gaps >>= 1;
    }
  }
  if (run != end) unite_sites(parent, first, end - 1);  // round the border
}

void GridClusters::join_across(std::size_t row, int direction, std::size_t next_row) {
  const std::size_t cols = grid_.cols;
  const int shift = grid_.step(direction).cols;
  for (std::size_t w = 0; w < words_; ++w) {
    Word held = bonds(row, direction)[w];
    // A bond adds nothing if the one before it joins the same two runs.
    held &= ~((held & bonds(row, 0)[w]) << 1 & bonds(next_row, 0)[w] << (1 - shift));
    for (; held != 0; held &= held - 1) {
      const std::size_t col = w * kWordBits + std::countr_zero(held);
      std::size_t next_col = col + shift;
      if (next_col >= cols) next_col = shift > 0 ? 0 : cols - 1;
      unite_sites(parent_.data(), row * cols + col, next_row * cols + next_col);
    }
  }
}

// Each thread joins a band of rows, and the bonds between bands come last. The clusters and their
// roots do not depend on the bands.
void GridClusters::find_clusters(std::span<const Label> labels, Random random) {
  const std::size_t threads = thread_count(context_);
  const std::size_t band = std::max(rows_per_task(grid_.cols), (grid_.rows - 1) / threads + 1);
  const auto join_rows = [&](std::size_t begin, std::size_t end, bool within_band) {
    for (std::size_t row = begin; row < end; ++row) {
      for (int d = 1; d < grid_.directions(); ++d) {
        const std::size_t next = grid_.row_after(row, grid_.step(d));
        if (next != grid_.rows && (next / band == row / band) == within_band)
          join_across(row, d, next);
      }
    }
  };
  parallel_for(context_, grid_.rows, band, [&](std::size_t begin, std::size_t end) {
    std::vector<Label> differ(words_ * kWordBits);
    for (std::size_t row = begin; row < end; ++row) {
      draw_bonds(row, labels.data(), random.keyed(row), differ);
      join_along(row);
    }
    join_rows(begin, end, true);
  });
  if (band < grid_.rows) join_rows(0, grid_.rows, false);
}

// A parent has its number before its children ask for it, and a root reads the new one.
std::size_t GridClusters::number_clusters() {
  std::uint32_t* const cluster = parent_.data();
  std::uint32_t count = 0;
  for (std::size_t p = 0; p < parent_.size(); ++p) {
    const std::uint32_t parent = std::exchange(cluster[p], count);
    cluster[p] = cluster[parent];
    count += parent == p ? 1 : 0;
  }
  return count;
}

void GridClusters::draw_turns(std::span<const Label> labels, std::size_t clusters, Random random) {
  const auto count = static_cast<std::size_t>(lattice_.labels);
  if (!swayed_.empty()) std::fill_n(energies_.begin(), clusters * count, 0.0);
  reduced::with_states(lattice_.labels, [&](auto states) {
    for (const std::uint32_t p : swayed_) {
      const double* const own = lattice_.unary_at(p);
      double* const sums = &energies_[parent_[p] * count];
      // Against the present label, so that a large constant rounds nothing away.
      for (State turn = 1, now = labels[p]; turn < states; ++turn)
        sums[turn] += own[mcmc::turned(now, turn, states)] - own[now];
    }
  });
  constexpr std::size_t kClustersPerTask = 1 << 14;
  parallel_for(context_, clusters, kClustersPerTask, [&](std::size_t begin, std::size_t end) {
    Random own = random.keyed(begin);
    for (std::size_t c = begin; c < end; ++c) {
      turns_[c] = swayed_.empty() ? own.below(count)
                                  : turn_by(std::span(energies_).subspan(c * count, count), own);
    }
  });
}

void GridClusters::resample(std::span<Label> labels, Random random) {
  find_clusters(labels, random.keyed(0));
  draw_turns(labels, number_clusters(), random.keyed(1));
  const auto turn_row = [&](std::size_t row) {
    // A store of a byte may change anything, so the loop reads no member.
    const State states = lattice_.labels;
    const Label* const turns = turns_.data();
    const std::uint32_t* cluster = &parent_[row * grid_.cols];
    const std::span<Label> own = labels.subspan(row * grid_.cols, grid_.cols);
    if (states == 2) {
      for (Label& label : own) label ^= turns[*cluster++];
    } else {
      for (Label& label : own) label = mcmc::turned(label, turns[*cluster++], states);
    }
  };
  for_each_row(grid_.rows, grid_.cols, turn_row, context_);
}

}  // namespace sepset::grids
