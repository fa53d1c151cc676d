#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/recognition/lattice.hpp"
#include "runtime/support/random.hpp"

namespace sepset::grids {

// Whether the lattice is an Ising or Potts model whose edges are strong enough for single sites to
// mix slowly, and whose own terms are weak enough to let large clusters change.
bool gains_from_clusters(const Lattice& lattice);

// The move of clusters.hpp, on a lattice of at most 256 labels whose edges are all multiples of
// [a != b]. The bonds of 64 sites are drawn at once, as the bits of a word.
class GridClusters {
 public:
  using Label = std::uint8_t;

  GridClusters(const Lattice& lattice, const Context& context);

  // `labels` has one for each site. They are feasible, and stay so.
  void resample(std::span<Label> labels, Random random);

 private:
  using Word = std::uint64_t;
  static constexpr std::size_t kDigits = 32;

  // The edges in one direction from 64 sites of a row.
  struct EdgeWord {
    Word present = 0;
    Word repels = 0;
    std::array<Word, kDigits> breaks{};  // the binary digits of exp(-|weight|), the highest first

    // A bond for each of the `content` edges, unless it breaks.
    [[nodiscard]] Word draw(Word content, Random& random) const;
  };

  void load_edges(int direction);
  void draw_bonds(std::size_t row, const Label* labels, Random random, std::span<Label> differ);
  void join_along(std::size_t row);
  void join_across(std::size_t row, int direction, std::size_t next_row);
  void find_clusters(std::span<const Label> labels, Random random);
  std::size_t number_clusters();
  void draw_turns(std::span<const Label> labels, std::size_t clusters, Random random);

  [[nodiscard]] Word* bonds(std::size_t row, int direction) {
    return &bonds_[(row * grid_.directions() + direction) * words_];
  }

  const Lattice& lattice_;
  const Grid& grid_;
  const Context& context_;
  std::size_t words_;                         // in a row
  std::vector<std::vector<EdgeWord>> edges_;  // by direction; one row for all, if they weigh alike
  std::vector<std::uint32_t> swayed_;         // the sites whose own terms are not flat
  Buffer<Word> bonds_;
  // A forest in which no parent comes after its child, and then the number of each site's cluster.
  Buffer<std::uint32_t> parent_;
  Buffer<double> energies_;  // by cluster and turn
  Buffer<Label> turns_;      // by cluster
};

}  // namespace sepset::grids
