#include "runtime/reduced_graph/line_messages.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/recognition/interaction.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {
namespace {

class LineTransform {
 public:
  LineTransform(const Sparsity& sparsity, std::size_t at, const double* energies)
      : sites_(sparsity.shape()[0]),
        line_(sparsity.line().value()),
        length_(line_.length),
        farthest_(at == 1 ? line_.most : -line_.least),
        costs_(2 * static_cast<std::size_t>(length_), kInfinity),
        in_(length_),
        out_(length_),
        sources_(length_),
        pieces_(length_) {
    for (State step = line_.least; step <= line_.most; ++step)
      costs_[length_ + (at == 1 ? -step : step)] = energies[1 + step - line_.least];
  }

  void run(const double* in, double* out, bool sums) {
    if (sums) {
      kernel_.resize(costs_.size());
      std::ranges::transform(costs_, kernel_.begin(), weight_of);
      weights_.resize(length_);
      firsts_.resize(length_);
    }
    const std::ptrdiff_t stride = line_.stride;
    for (std::ptrdiff_t block = 0; block < sites_; block += stride * length_) {
      for (std::ptrdiff_t first = block; first < block + stride; ++first) {
        for (State a = 0; a < length_; ++a) in_[a] = in[first + a * stride];
        minimize();
        if (sums) add_the_rest();
        for (State b = 0; b < length_; ++b) out[first + b * stride] = out_[b];
      }
    }
  }

 private:
  // Of the lower envelope: where a source is the best.
  struct Piece {
    State source;
    State from;
  };

  static double weight_of(double energy) {
    return energy < kLargestExponent ? std::exp(-energy) : 0;
  }
  [[nodiscard]] double term(State a, State b) const { return in_[a] + costs_[length_ + a - b]; }
  // Once true, it stays so for larger b.
  [[nodiscard]] bool beats(State later, State earlier, State b) const {
    return b - earlier > farthest_ || term(later, b) < term(earlier, b);
  }

  // The first b past the start of `last` at which `a` beats it, or the length.
  [[nodiscard]] State crossing(State a, Piece last) const {
    State before = last.from;
    State after = length_;
    for (State jump = 1; before + jump < after; jump *= 2) {
      const State b = before + jump;
      (beats(a, last.source, b) ? after : before) = b;
    }
    while (after - before > 1) {
      const State b = (before + after) / 2;
      (beats(a, last.source, b) ? after : before) = b;
    }
    return after;
  }

  void minimize() {
    State count = 0;
    for (State a = 0; a < length_; ++a) {
      if (in_[a] == kInfinity) continue;
      while (count > 0 && beats(a, pieces_[count - 1].source, pieces_[count - 1].from)) --count;
      const State from = count == 0 ? 0 : crossing(a, pieces_[count - 1]);
      if (from < length_) pieces_[count++] = {a, from};
    }
    if (count == 0) std::ranges::fill(out_, kInfinity);
    for (State end = length_; count > 0; end = pieces_[count].from) {
      const auto [a, from] = pieces_[--count];
      for (State b = from; b < end; ++b) {
        sources_[b] = a;
        out_[b] = term(a, b);
      }
    }
  }

  // A source that is negligible beside a later one stays so for larger b, and likewise backwards.
  // So the window of those that count slides along.
  void add_the_rest() {
    constexpr double kSafe = kLargestExponent - 2 * kNegligibleGap;
    const auto negligible = [&](State a, State b) { return term(a, b) - out_[b] > kNegligibleGap; };
    for (State b = 0, first = 0; b < length_; ++b) {
      while (out_[b] < kInfinity && first < sources_[b] && negligible(first, b)) ++first;
      firsts_[b] = first;
    }
    const double lowest = std::ranges::min(in_);
    if (lowest == kInfinity) return;
    for (State a = 0; a < length_; ++a) weights_[a] = weight_of(in_[a] - lowest);
    for (State b = length_ - 1, last = b; b >= 0; --b) {
      if (out_[b] == kInfinity) continue;
      while (last > sources_[b] && negligible(last, b)) --last;
      if (out_[b] - lowest < kSafe) {
        out_[b] = lowest - std::log(weighted_sum(firsts_[b], last + 1, b));
        continue;
      }
      double sum = 0;
      for (State a = firsts_[b]; a <= last; ++a) sum += weight_of(term(a, b) - out_[b]);
      out_[b] -= std::log(sum);
    }
  }

  [[nodiscard]] double weighted_sum(State a, State end, State b) const {
    constexpr State kLanes = 4;  // each addition waits for the one before
    const double* const kernel = &kernel_[length_ - b];
    std::array<double, kLanes> sums{};
    for (; a + kLanes <= end; a += kLanes) {
      for (State i = 0; i < kLanes; ++i) sums[i] += weights_[a + i] * kernel[a + i];
    }
    for (; a < end; ++a) sums[0] += weights_[a] * kernel[a];
    return sums[0] + sums[1] + sums[2] + sums[3];
  }

  State sites_;
  Sparsity::Line line_;
  State length_;
  State farthest_;             // of b - a
  std::vector<double> costs_;  // at length + a - b
  std::vector<double> in_;
  std::vector<double> out_;
  std::vector<State> sources_;
  std::vector<Piece> pieces_;
  std::vector<double> kernel_;
  std::vector<double> weights_;
  std::vector<State> firsts_;
};

}  // namespace

bool is_convex_line(const Sparsity& sparsity, const double* energies) {
  if (!sparsity.line()) return false;
  if (energies[Sparsity::kBackground] < kInfinity && sparsity.listed() < sparsity.entries())
    return false;
  const std::span<const double> v(energies + 1, sparsity.numbers() - 1);
  for (std::size_t i = 2; i < v.size(); ++i) {
    const double rounding = kRoundingError * (std::abs(v[i]) + std::abs(v[i - 2]));
    if (v[i] - v[i - 1] + rounding < v[i - 1] - v[i - 2]) return false;
  }
  return std::ranges::max(v) < kInfinity;
}

void min_along_lines(const Sparsity& sparsity, std::size_t at, const double* energies,
                     const double* in, double* out) {
  LineTransform(sparsity, at, energies).run(in, out, false);
}

void sum_along_lines(const Sparsity& sparsity, std::size_t at, const double* energies,
                     const double* in, double* out) {
  LineTransform(sparsity, at, energies).run(in, out, true);
}

}  // namespace sepset::reduced
