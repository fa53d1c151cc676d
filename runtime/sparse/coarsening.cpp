#include "runtime/sparse/coarsening.hpp"

#include <cmath>
#include <optional>

namespace sepset::sparse {
namespace {

// Along one axis: a coarse site, and a step from it.
struct Reach {
  int site;
  int step;
};

// Where the weight is kept, if there is one. With an odd period, two coarse sites meet at the seam,
// and each one's ghost stands in for a fine site between them.
std::optional<Reach> kept_at(Reach reach, int size, bool wraps) {
  const int coarse = (size + 1) / 2;
  const int fine = 2 * reach.site + reach.step;
  if (fine >= 0 && fine < size) return reach;
  if (!wraps) return std::nullopt;
  const int site = reach.site + (fine < 0 ? coarse : -coarse);
  if (size % 2 == 0) return Reach{site, reach.step};
  const bool ghost = reach.site < 0 || reach.site == coarse;
  if (ghost && (fine == -1 || fine == size)) return Reach{site, 0};
  return std::nullopt;
}

void fill_ghost_weights(const ParityLayout& layout, Interpolation& weights) {
  if (!layout.wraps_rows && !layout.wraps_cols) return;
  const auto weight = [&](Reach down, Reach across) -> float& {
    return weights[weight_index({down.step, across.step})]
                  [layout.offset({2 * down.site, 2 * across.site})];
  };
  const Site count = layout.extent({0, 0});
  for (int row = -1; row <= count.rows; ++row) {
    const bool inner = row > 0 && row < count.rows - 1;
    for (int col = -1; col <= count.cols; col = inner && col == 0 ? count.cols - 1 : col + 1) {
      for (const Site step : kAround) {
        const auto down = kept_at({row, step.rows}, layout.rows, layout.wraps_rows);
        const auto across = kept_at({col, step.cols}, layout.cols, layout.wraps_cols);
        weight({row, step.rows}, {col, step.cols}) = down && across ? weight(*down, *across) : 0;
      }
    }
  }
}

// The entries within one layer around a row of the sites of one colour.
class Neighbourhood {
 public:
  Neighbourhood(const SplitStencil<double>& fine, std::size_t layer, Site colour)
      : fine_(fine), layer_(layer), colour_(colour), zeros_(fine.layout.extent(colour).cols, 0.0) {}

  // Calls visit(where it starts in a plane, its length) for each row.
  template <class Visit>
  void for_each_row(Visit visit) {
    for (row_ = 0; row_ < fine_.layout.extent(colour_).rows; ++row_) {
      for (std::size_t k = 0; k < kAround.size(); ++k)
        entries_[weight_index(kAround[k])] = between(layer_, layer_, k);
      if (fine_.layers > 1) relieve();
      visit(row_ * fine_.layout.pitch, zeros_.size());
    }
  }

  const double* operator()(int down, int across) const {
    return entries_[weight_index({down, across})];
  }

 private:
  [[nodiscard]] const double* between(std::size_t a, std::size_t b, std::size_t k) const {
    const Coefficients<double> entries = fine_.entries(a, b, colour_, k);
    const int to = 2 * row_ + colour_.rows + kAround[k].rows;
    const bool outside = !fine_.wraps_rows && (to < 0 || to == fine_.rows);
    return entries.data == nullptr || outside ? zeros_.data() : entries + row_ * fine_.layout.pitch;
  }

  [[nodiscard]] Buffer<double> row_sums(std::size_t a, std::size_t b) const {
    Buffer<double> sums(zeros_.size(), 0.0);
    for (std::size_t k = 0; k < kAround.size(); ++k) {
      const double* const entries = between(a, b, k);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += entries[i];
    }
    return sums;
  }

  // What holds a site only against the other layers does not hold a smooth error, in which they
  // move too. So the diagonal loses that part, as in a Schur complement.
  void relieve() {
    centre_.assign(zeros_.size(), 0.0);
    for (std::size_t other = 0; other < fine_.layers; ++other) {
      if (other == layer_) continue;
      const Buffer<double> shared = row_sums(layer_, other);
      const Buffer<double> theirs = row_sums(other, other);
      for (std::size_t i = 0; i < centre_.size(); ++i) {
        if (theirs[i] > 0) centre_[i] += shared[i] * shared[i] / theirs[i];
      }
    }
    const Buffer<double> own = row_sums(layer_, layer_);
    const double* const diagonal = (*this)(0, 0);
    for (std::size_t i = 0; i < centre_.size(); ++i)
      centre_[i] = diagonal[i] - std::min(centre_[i], std::max(own[i], 0.0));
    entries_[weight_index({0, 0})] = centre_.data();
  }

  const SplitStencil<double>& fine_;
  std::size_t layer_;
  Site colour_;
  int row_ = 0;
  Buffer<double> zeros_;
  std::array<const double*, 9> entries_{};
  Buffer<double> centre_;
};

constexpr double kLeastDivisor = 1e-100;

// The weights at the sites of `colour` of the coarse site that lies `step` before them.
float* weights_at(const ParityLayout& layout, Interpolation& weights, Site colour, Site step) {
  return &weights[weight_index(step)]
                 [layout.offset({colour.rows - step.rows, colour.cols - step.cols})];
}

// A site between two coarse ones: its stencil is summed across the line that joins them.
void weigh_between(const ParityLayout& layout, Neighbourhood around, Site colour,
                   Interpolation& weights) {
  const auto line = [&](int along) {
    std::array<const double*, 3> entries{};
    for (int k = -1; k <= 1; ++k)
      entries[k + 1] = colour.rows == 1 ? around(along, k) : around(k, along);
    return [entries](std::size_t i) { return entries[0][i] + entries[1][i] + entries[2][i]; };
  };
  float* const of_before = weights_at(layout, weights, colour, colour);
  float* const of_after = weights_at(layout, weights, colour, {-colour.rows, -colour.cols});
  around.for_each_row([&](std::size_t row, std::size_t length) {
    const auto before = line(-1);
    const auto middle = line(0);
    const auto after = line(1);
    for (std::size_t i = 0; i < length; ++i) {
      const double first = before(i);
      const double second = after(i);
      const double scale =
          -1 / (std::max(middle(i), std::abs(first) + std::abs(second)) + kLeastDivisor);
      of_before[row + i] = in_float(first * scale);
      of_after[row + i] = in_float(second * scale);
    }
  });
}

// A site amid four coarse ones satisfies its own equation.
void weigh_amid(const ParityLayout& layout, Neighbourhood around, Interpolation& weights) {
  around.for_each_row([&](std::size_t row, std::size_t length) {
    for (const Site to : {Site{-1, -1}, Site{-1, 1}, Site{1, -1}, Site{1, 1}}) {
      const double* const centre = around(0, 0);
      const double* const corner = around(to.rows, to.cols);
      const double* const upright = around(to.rows, 0);
      const double* const level = around(0, to.cols);
      const float* const of_upright =
          weights_at(layout, weights, {1 + to.rows, 1}, {0, -to.cols}) + row;
      const float* const of_level =
          weights_at(layout, weights, {1, 1 + to.cols}, {-to.rows, 0}) + row;
      float* const out = weights_at(layout, weights, {1, 1}, {-to.rows, -to.cols}) + row;
      for (std::size_t i = 0; i < length; ++i) {
        out[i] = in_float(-(corner[i] + upright[i] * of_upright[i] + level[i] * of_level[i]) /
                          (std::abs(centre[i]) + kLeastDivisor));
      }
    }
  });
}

// Those of the coarse entries between layer a and layer b at `step` from it.
std::vector<Product<double>> galerkin_products(const SplitStencil<double>& fine,
                                               std::span<const Interpolation> weights,
                                               std::size_t a, std::size_t b, Site step) {
  const Site other = plus(step, step);
  std::vector<Product<double>> products;
  for (const Site from : kAround) {
    for (std::size_t k = 0; k < kAround.size(); ++k) {
      const Site to = plus(plus(from, kAround[k]), {-other.rows, -other.cols});
      const Coefficients<double> entries = fine.entries(a, b, from, k);
      if (entries.data == nullptr || std::abs(to.rows) > 1 || std::abs(to.cols) > 1) continue;
      products.push_back({entries, &weights[a][weight_index(from)][fine.layout.offset({0, 0})],
                          &weights[b][weight_index(to)][fine.layout.offset(other)]});
    }
  }
  return products;
}

}  // namespace

Interpolation interpolation_of(const SplitStencil<double>& fine, std::size_t layer) {
  const ParityLayout& layout = fine.layout;
  Interpolation weights;
  // Those to the sides come last: most often they are freed with the coarse matrix that follows.
  for (const int k : {0, 2, 4, 6, 8, 1, 3, 5, 7}) weights[k].assign(layout.plane, 0.0F);
  float* const own = weights_at(layout, weights, {0, 0}, {0, 0});
  layout.for_each({0, 0}, [own](std::size_t i) { own[i] = 1; });
  for (const Site colour : {Site{0, 1}, Site{1, 0}})
    weigh_between(layout, Neighbourhood(fine, layer, colour), colour, weights);
  fill_ghost_weights(layout, weights);
  weigh_amid(layout, Neighbourhood(fine, layer, {1, 1}), weights);
  fill_ghost_weights(layout, weights);
  return weights;
}

SplitStencil<double> coarsened(const SplitStencil<double>& fine,
                               std::span<const Interpolation> weights, const Context& context) {
  const ParityLayout& layout = fine.layout;
  const Site count = layout.extent({0, 0});
  Stencil shape(count.rows, count.cols, fine.layers);
  shape.wraps_rows = fine.wraps_rows;
  shape.wraps_cols = fine.wraps_cols;
  SplitStencil<double> coarse(shape);
  Buffer<double> plane(layout.plane, 0.0);
  std::vector<GalerkinPass> passes{{.out = plane.data(), .rows = count.rows, .cols = count.cols}};
  for (std::size_t a = 0; a < fine.layers; ++a) {
    for (std::size_t b = 0; b < fine.layers; ++b) {
      for (std::size_t k = a < b ? 1 : 0; k < Stencil::kSteps.size(); ++k) {
        passes[0].products = galerkin_products(fine, weights, a, b, Stencil::kSteps[k]);
        if (passes[0].products.empty()) continue;
        layout.run(passes, context);
        Buffer<double>& entries = coarse.at(a, b, k);
        entries.assign(coarse.layout.size(), 0.0);
        coarse.layout.split(plane.data(), layout.pitch, entries.data());
        coarse.layout.fill_ghosts(entries.data());
      }
    }
  }
  return coarse;
}

}  // namespace sepset::sparse
