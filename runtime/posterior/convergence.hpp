#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// How far one number's chains can be trusted (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021,
// "Rank-normalization, folding, and localization"). The draws come chain by chain, equally many.
namespace sepset::continuous {

inline constexpr std::size_t kShortestChain = 8;  // that can be judged
inline constexpr double kWorstRHat = 1e3;         // stands for chains that never meet

// Of the mean, from the chains' halves, by Geyer's initial monotone sequence.
double effective_size(std::span<const double> draws, std::size_t chains);

struct Convergence {
  double r_hat = 1;  // the larger of the split R-hats of the ranks, and of the folded ranks
  double ess = 0;    // of the ranks: the bulk's
};

// For many numbers with equally many draws. A copy may run on another thread.
class RankJudge {
 public:
  RankJudge(std::size_t draws, std::size_t chains);

  // `order` lists the positions of the draws from the least to the largest.
  Convergence judge(std::span<const double> draws, std::span<const std::uint32_t> order);

 private:
  template <class Key>
  void score(std::span<const std::uint32_t> order, Key key);

  std::size_t chains_;
  std::vector<double> normal_scores_;  // by rank
  std::vector<double> scores_;
  std::vector<std::uint32_t> folded_;
};

}  // namespace sepset::continuous
