#include "runtime/learning/likelihood/lone.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "runtime/elimination/tables/kernels.hpp"

namespace sepset::learning {
namespace {

// With the number of states known, a component's energies stay in registers.
template <std::size_t kStates>
void expect_few(std::span<const Tree::Unary> unaries, const Offset* offsets,
                std::span<const double> weights, TableMemory memory, double* log_z) {
  constexpr std::size_t kAtOnce = 64;
  std::array<double, kAtOnce * kStates> beliefs;
  std::array<double, kAtOnce> shifts;
  std::array<double, kAtOnce> sums;
  const auto for_each_table = [&](std::size_t component, double* tables, auto visit) {
    for (const auto [factor, stride] : unaries) {
      double* const table = tables + offsets[component * unaries.size() + factor];
      if (stride == 1) {
        for (std::size_t k = 0; k < kStates; ++k) visit(k, table[k]);
      } else {
        for (std::size_t k = 0; k < kStates; ++k) visit(k, table[k * stride]);
      }
    }
  };
  for (std::size_t first = 0; first < weights.size(); first += kAtOnce) {
    const std::size_t count = std::min(kAtOnce, weights.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      std::array<double, kStates> own{};
      for_each_table(first + i, memory.energies, [&](std::size_t k, double e) { own[k] += e; });
      double least = std::numeric_limits<double>::max();
      for (const double energy : own) least = std::min(least, energy);
      for (std::size_t k = 0; k < kStates; ++k) beliefs[i * kStates + k] = least - own[k];
      shifts[i] = -least;
    }
    exact::exponentiate(beliefs.data(), count * kStates, beliefs.data());
    for (std::size_t i = 0; i < count; ++i) {
      std::array<double, kStates> own;
      std::copy_n(&beliefs[i * kStates], kStates, own.begin());
      sums[i] = std::reduce(own.begin(), own.end());
      const double scale = sums[i] > 0 ? weights[first + i] / sums[i] : 0;
      for (double& belief : own) belief *= scale;
      for_each_table(first + i, memory.counts, [&](std::size_t k, double& n) { n += own[k]; });
    }
    exact::add_logs(shifts.data(), sums.data(), count, false, log_z + first);
  }
}

template <std::size_t... kLess>
constexpr auto for_each_size(std::index_sequence<kLess...> /*sizes*/) {
  return std::array{&expect_few<kLess + 1>...};
}

}  // namespace

void expect_lone(const Tree& tree, const Offset* offsets, std::span<const double> weights,
                 TableMemory memory, double* log_z) {
  static constexpr auto kBySize = for_each_size(std::make_index_sequence<kMostLoneStates>());
  kBySize[tree.nodes[0].states - 1](tree.unaries, offsets, weights, memory, log_z);
}

}  // namespace sepset::learning
