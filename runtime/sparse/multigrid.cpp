#include "runtime/sparse/multigrid.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "runtime/sparse/coarsening.hpp"

namespace sepset::sparse {
namespace {

constexpr double kLeastSitePivot = 1e-13;

Buffer<float> in_floats(const Buffer<double>& values) {
  Buffer<float> rounded(values.size());
  std::ranges::transform(values, rounded.begin(), [](double value) { return in_float(value); });
  return rounded;
}

// Gauss-Jordan, in place. False unless it is positive definite.
bool invert_block(std::span<double> block, std::size_t n) {
  for (std::size_t k = 0; k < n; ++k) {
    if (!(block[k * n + k] > kLeastSitePivot)) return false;
    const double inverse = 1 / std::exchange(block[k * n + k], 1);
    for (std::size_t j = 0; j < n; ++j) block[k * n + j] *= inverse;
    for (std::size_t i = 0; i < n; ++i) {
      if (i == k) continue;
      const double factor = std::exchange(block[i * n + k], 0);
      for (std::size_t j = 0; j < n; ++j) block[i * n + j] -= factor * block[k * n + j];
    }
  }
  return true;
}

std::size_t colour_position(Site site) {
  const auto same = [&](Site c) { return c.rows == (site.rows & 1) && c.cols == (site.cols & 1); };
  return std::ranges::find_if(ParityLayout::kColours, same) - ParityLayout::kColours.begin();
}

}  // namespace

class Multigrid::Level {
 public:
  explicit Level(const SplitStencil<double>& exact)
      : layout(exact.layout), layers(exact.layers), matrix_(exact) {}

  // Each of its blocks is an array: first the diagonal ones, and then the lower triangle.
  [[nodiscard]] bool invert_sites(const SplitStencil<double>& exact) {
    inverses.assign(layers * (layers + 1) / 2 * layout.size(), 0.0F);
    bool definite = true;
    std::vector<const double*> entries(layers * layers);
    std::vector<float*> out(entries.size());
    std::vector<double> block(entries.size());
    for (const Site colour : ParityLayout::kColours) {
      for (std::size_t k = 0; k < block.size(); ++k) {
        entries[k] = exact.entries(k / layers, k % layers, colour, 0).data;
        out[k] = inverse(k / layers, k % layers, colour);
      }
      if (layers == 1 && entries[0] != nullptr) {
        layout.for_each(colour, [&definite, from = entries[0], to = out[0]](std::size_t i) {
          definite &= from[i] > kLeastSitePivot;
          to[i] = static_cast<float>(1 / std::max(from[i], kLeastSitePivot));
        });
        continue;
      }
      layout.for_each(colour, [&](std::size_t i) {
        for (std::size_t k = 0; k < block.size(); ++k)
          block[k] = entries[k] == nullptr ? 0 : entries[k][i];
        definite = definite && invert_block(block, layers);
        for (std::size_t k = 0; definite && k < block.size(); ++k)
          out[k][i] = static_cast<float>(block[k]);
      });
    }
    return definite;
  }

  // Returns the next level's matrix.
  SplitStencil<double> coarsen(const SplitStencil<double>& exact, const Context& context) {
    exact.for_each_array([&](std::size_t one, std::size_t other, std::size_t k) {
      if (k > 0 || layout.has_odd_period())
        matrix_.at(one, other, k) = in_floats(exact.at(one, other, k));
    });
    for (std::size_t layer = 0; layer < layers; ++layer)
      weights.push_back(interpolation_of(exact, layer));
    return coarsened(exact, weights, context);
  }

  // After all levels are coarsened, so that the vectors take the place of their doubles.
  void plan() {
    b.assign(layers * layout.size(), 0.0F);
    x.assign(b.size(), 0.0F);
    if (weights.empty()) return;
    residual_.assign(b.size(), 0.0F);
    coarse_.assign(layers * layout.plane, 0.0F);
    for (std::size_t c = 0; c < ParityLayout::kColours.size(); ++c) {
      const Site colour = ParityLayout::kColours[c];
      const auto is_earlier = [&](std::size_t k) {
        return colour_position(plus(colour, kAround[k])) < c;
      };
      forwards_[c] = relaxation(colour, [&](std::size_t k) {
        return k > 0 && (layout.has_odd_period() || is_earlier(k));
      });
      backwards_[c] = relaxation(colour, [](std::size_t k) { return k > 0; });
    }
    for (std::size_t layer = 0; layer < layers; ++layer) plan_transfers(layer);
  }

  // Sweeps from 0, and leaves the residual to the next level.
  void descend(Level& next, const Context& context) {
    if (layout.has_odd_period()) std::ranges::fill(x, 0.0F);
    for (const Passes& passes : forwards_) {
      layout.run(passes, context);
      fill_ghosts(x);
    }
    layout.run(residuals_, context);
    fill_ghosts(residual_);
    layout.run(restrictions_, context);
    for (std::size_t layer = 0; layer < layers; ++layer)
      next.layout.split(coarse(layer, {0, 0}), layout.pitch, next.at(next.b, layer));
  }

  void ascend(Level& next, const Context& context) {
    for (std::size_t layer = 0; layer < layers; ++layer)
      next.layout.merge(next.at(next.x, layer), coarse(layer, {0, 0}), layout.pitch, 1);
    layout.run(prolongations_, context);
    fill_ghosts(x);
    for (const Passes& passes : std::views::reverse(backwards_)) {
      layout.run(passes, context);
      fill_ghosts(x);
    }
  }

  float* at(Buffer<float>& vector, std::size_t layer) const {
    return &vector[layer * layout.size()];
  }
  void fill_ghosts(Buffer<float>& vector) const {
    for (std::size_t layer = 0; layer < layers; ++layer) layout.fill_ghosts(at(vector, layer));
  }

  ParityLayout layout;
  std::size_t layers;
  Buffer<float> b;
  Buffer<float> x;
  Buffer<float> inverses;
  std::vector<Interpolation> weights;

 private:
  using Passes = std::vector<Pass<float>>;

  float* at(Buffer<float>& vector, std::size_t layer, Site site) const {
    return at(vector, layer) + layout.offset(site);
  }
  float* inverse(std::size_t one, std::size_t other, Site colour) {
    const auto [low, high] = std::minmax(one, other);
    return at(inverses, low == high ? low : layers + high * (high - 1) / 2 + low, colour);
  }
  float* coarse(std::size_t layer, Site site) {
    return &coarse_[layer * layout.plane + layout.offset(site)];
  }
  Coefficients<float> weight(std::size_t layer, Site step, Site site) {
    return {&weights[layer][weight_index(step)][layout.offset(site)]};
  }

  // residual = b - A x, over the steps that are wanted.
  template <class Wanted>
  Pass<float> remainder(std::size_t layer, Site colour, Wanted wanted) {
    Pass<float> pass = layout.pass(colour, at(residual_, layer, colour));
    pass.sign = -1;
    pass.start = at(b, layer, colour);
    pass.products = matrix_.products(layer, colour, x.data(), wanted);
    return pass;
  }

  template <class Wanted>
  Passes relaxation(Site colour, Wanted wanted) {
    Passes passes;
    for (std::size_t layer = 0; layer < layers; ++layer)
      passes.push_back(remainder(layer, colour, wanted));
    if (layers == 1) {
      passes[0].out = at(x, 0, colour);
      passes[0].scale = inverse(0, 0, colour);
      return passes;
    }
    for (std::size_t layer = 0; layer < layers; ++layer) {
      Pass<float>& pass = passes.emplace_back(layout.pass(colour, at(x, layer, colour)));
      for (std::size_t other = 0; other < layers; ++other)
        pass.products.push_back({{inverse(layer, other, colour)}, at(residual_, other, colour)});
    }
    return passes;
  }

  // After the sweep, a site's residual comes only from the neighbours of later colours. If it has
  // none, it needs no correction either: the sweep backwards replaces it before it is read.
  void plan_transfers(std::size_t layer) {
    std::array<bool, 4> matters{};
    for (std::size_t c = 0; c < matters.size(); ++c) {
      const Site colour = ParityLayout::kColours[c];
      Pass<float> pass = remainder(layer, colour, [&](std::size_t k) {
        return layout.has_odd_period() || colour_position(plus(colour, kAround[k])) > c;
      });
      if (!layout.has_odd_period()) pass.start = nullptr;
      matters[c] = !pass.products.empty();
      if (matters[c]) residuals_.push_back(std::move(pass));
    }
    for (const Site step : kAround) {
      if (!matters[colour_position(step)]) weights[layer][weight_index(step)] = Buffer<float>();
    }
    Pass<float>& restriction =
        restrictions_.emplace_back(layout.pass({0, 0}, coarse(layer, {0, 0})));
    for (std::size_t c = 0; c < matters.size(); ++c) {
      if (!matters[c]) continue;
      const Site colour = ParityLayout::kColours[c];
      Pass<float>& pass = prolongations_.emplace_back(layout.pass(colour, at(x, layer, colour)));
      pass.start = pass.out;
      for (const Site step : kAround) {
        if (colour_position(step) != c) continue;
        const Site from{colour.rows - step.rows, colour.cols - step.cols};
        pass.products.push_back({weight(layer, step, from), coarse(layer, from)});
        restriction.products.push_back({weight(layer, step, {0, 0}), at(residual_, layer, step)});
      }
    }
  }

  SplitStencil<float> matrix_;
  Buffer<float> residual_;
  Buffer<float> coarse_;  // the next level's b or x, as a plane per layer
  std::array<Passes, 4> forwards_;
  std::array<Passes, 4> backwards_;
  Passes residuals_;
  Passes restrictions_;
  Passes prolongations_;
};

Multigrid::Multigrid() = default;
Multigrid::Multigrid(Multigrid&& other) noexcept = default;
Multigrid& Multigrid::operator=(Multigrid&& other) noexcept = default;
Multigrid::~Multigrid() = default;

std::optional<Multigrid> Multigrid::of(const SplitStencil<double>& matrix, const Context& context) {
  Multigrid made;
  std::optional<SplitStencil<double>> coarse;
  for (const SplitStencil<double>* exact = &matrix;; exact = &*coarse) {
    context.throw_if_stopped();
    Level& level = *made.levels_.emplace_back(std::make_unique<Level>(*exact));
    if (!level.invert_sites(*exact)) return std::nullopt;
    if (std::min(exact->rows, exact->cols) < kShortestHalved) {
      if (!made.factor_coarsest(*exact, context)) return std::nullopt;
      break;
    }
    coarse = level.coarsen(*exact, context);
  }
  for (const auto& level : made.levels_) level->plan();
  return made;
}

bool Multigrid::factor_coarsest(const SplitStencil<double>& matrix, const Context& context) {
  Stencil plain(matrix.rows, matrix.cols, matrix.layers);
  matrix.for_each_array([&](std::size_t a, std::size_t b, std::size_t k) {
    plain.at(a, b, k).resize(plain.sites());
    matrix.layout.merge(matrix.at(a, b, k).data(), plain.at(a, b, k).data(), plain.cols);
  });
  const SymmetricMatrix lower = listed(plain);
  coarsest_ = std::make_unique<Cholesky>(lower, context);
  return coarsest_->factor(lower.values);
}

void Multigrid::solve_coarsest() {
  Level& level = *levels_.back();
  const ParityLayout& layout = level.layout;
  const std::size_t sites = static_cast<std::size_t>(layout.rows) * layout.cols;
  Buffer<double> values(level.layers * sites);
  for (std::size_t layer = 0; layer < level.layers; ++layer)
    layout.merge(level.at(level.b, layer), &values[layer * sites], layout.cols);
  coarsest_->solve(values);
  for (std::size_t layer = 0; layer < level.layers; ++layer)
    layout.split(&values[layer * sites], layout.cols, level.at(level.x, layer));
  level.fill_ghosts(level.x);
}

void Multigrid::cycle(const Context& context) {
  for (std::size_t k = 1; k < levels_.size(); ++k) levels_[k - 1]->descend(*levels_[k], context);
  solve_coarsest();
  for (std::size_t k = levels_.size(); --k > 0;) levels_[k - 1]->ascend(*levels_[k], context);
}

float* Multigrid::right_side() { return levels_[0]->b.data(); }
const float* Multigrid::solution() const { return levels_[0]->x.data(); }
const float* Multigrid::inverse_diagonal() const { return levels_[0]->inverses.data(); }

}  // namespace sepset::sparse
