#include "runtime/sparse/conjugate_gradients.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "runtime/support/random.hpp"

namespace sepset::sparse {
namespace {

constexpr std::size_t kKrylovBlock = 1U << 15;
// Past this, rounding alone would cost an answer its digits.
constexpr double kGreatestAmplification = 1e10;

// work(begin, end) of each block.
template <class Work>
std::vector<double> per_block(const Context& context, std::size_t count, std::size_t grain,
                              Work work) {
  std::vector<double> parts(count / grain + 1);
  parallel_for(context, count, grain, [&](std::size_t begin, std::size_t end) {
    parts[begin / grain] = work(begin, end);
  });
  return parts;
}

double sum_of_parts(const std::vector<double>& parts) {
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// Of an array of couplings, but for the steps past the bottom.
bool has_equal_rows(const Stencil& matrix, const Buffer<double>& entries, std::size_t k) {
  if (k == 0 || std::min(matrix.rows, matrix.cols) < Multigrid::kShortestHalved) return false;
  const int rows = matrix.rows - (matrix.wraps_rows ? 0 : Stencil::kSteps[k].rows);
  return std::memcmp(entries.data(), &entries[matrix.cols],
                     sizeof(double) * (rows - 1) * matrix.cols) == 0;
}

// NaN if there is one. The bits of a magnitude are in its order, and integers need no NaN test.
double greatest_magnitude(std::span<const double> values) {
  std::uint64_t most = 0;
  for (const double value : values)
    most = std::max(most, std::bit_cast<std::uint64_t>(std::abs(value)));
  return std::bit_cast<double>(most);
}

// A power of two that takes the number to about 1.
double normalizer(double size) { return std::ldexp(1.0, -std::max(std::ilogb(size), -1000)); }

}  // namespace

std::optional<ConjugateGradients> ConjugateGradients::of(Stencil matrix,
                                                         std::span<const double> shift,
                                                         const Context& context) {
  SplitStencil<double> split(matrix);
  const ParityLayout& layout = split.layout;
  double bytes = 0;
  matrix.for_each_array([&](std::size_t, std::size_t, std::size_t) { bytes += 12; });
  const auto layers = static_cast<double>(matrix.layers);
  bytes += layers * (48 + 12 * layers);
  context.require_memory(bytes * static_cast<double>(layout.size()), "the multigrid");

  double greatest = 0;
  for (std::size_t a = 0; a < matrix.layers; ++a) {
    if (matrix.at(a, a, 0).empty()) return std::nullopt;
    Buffer<double>& diagonal = matrix.at(a, a, 0);
    for (std::size_t i = 0; i < diagonal.size() && !shift.empty(); ++i)
      diagonal[i] += shift[a * diagonal.size() + i];
    greatest += greatest_magnitude(diagonal);
  }
  if (!std::isnormal(greatest)) return std::nullopt;
  const double scale = normalizer(greatest);
  matrix.for_each_array([&](std::size_t a, std::size_t b, std::size_t k) {
    const Buffer<double> entries = std::move(matrix.at(a, b, k));
    const ParityLayout kept = has_equal_rows(matrix, entries, k) ? layout.strip() : layout;
    split.at(a, b, k).assign(kept.size(), 0.0);
    kept.split(entries.data(), matrix.cols, split.at(a, b, k).data(), scale);
    kept.fill_ghosts(split.at(a, b, k).data());
  });
  std::optional<Multigrid> multigrid = Multigrid::of(split, context);
  if (!multigrid) return std::nullopt;
  return ConjugateGradients(std::move(split), scale, std::move(*multigrid), context);
}

ConjugateGradients::ConjugateGradients(SplitStencil<double> matrix, double scale,
                                       Multigrid multigrid, const Context& context)
    : context_(&context),
      matrix_(std::move(matrix)),
      scale_(scale),
      multigrid_(std::move(multigrid)),
      remainder_(matrix_.layers * matrix_.layout.size(), 0.0F),
      direction_(remainder_.size(), 0.0F) {
  const ParityLayout& layout = matrix_.layout;
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer) {
    for (const Site colour : ParityLayout::kColours) {
      const std::size_t first = layer * layout.size() + layout.offset(colour);
      parts_.push_back(
          {layout.extent(colour).rows, layout.extent(colour).cols,
           matrix_.products(layer, colour, direction_.data(), [](std::size_t) { return true; }),
           &direction_[first], multigrid_.right_side() + first, &remainder_[first],
           multigrid_.inverse_diagonal() + first});
    }
  }
}

// With its place in a vector.
template <class Visit>
void ConjugateGradients::for_each_row(Visit visit) const {
  const ParityLayout& layout = matrix_.layout;
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer) {
    for (const Site colour : ParityLayout::kColours) {
      const std::size_t first = layer * layout.size() + layout.offset(colour);
      layout.for_each(colour, [&](std::size_t i) { visit(first + i); });
    }
  }
}

// work(part, begin, end) of each part and band of rows.
std::vector<double> ConjugateGradients::per_band(
    FunctionRef<double(const Krylov&, int, int)> work) const {
  const std::size_t rows = parts_[0].rows;
  const std::size_t band = matrix_.layout.band();
  std::vector<double> found((rows / band + 1) * parts_.size());
  parallel_for(*context_, rows, band, [&](std::size_t begin, std::size_t end) {
    double* out = &found[begin / band * parts_.size()];
    for (const Krylov& part : parts_)
      *out++ = work(part, static_cast<int>(begin), std::min(static_cast<int>(end), part.rows));
  });
  return found;
}

// These two return the new measure for Progress.
double ConjugateGradients::reduce_residual(double alpha) {
  return std::ranges::max(per_band([&](const Krylov& part, int begin, int end) {
    return advance(part, alpha, matrix_.layout.pitch, begin, end);
  }));
}

double ConjugateGradients::add_direction(std::span<double> x, double alpha) const {
  const ParityLayout& layout = matrix_.layout;
  const auto add_rows = [&](std::size_t begin, std::size_t end) {
    double most = 0;
    for (std::size_t line = begin; line < end; ++line) {
      const float* const layer = &direction_[line / layout.rows * layout.size()];
      const auto row = static_cast<int>(line % layout.rows);
      most = std::max(
          most, add_interleaved(&x[line * layout.cols], alpha, layer + layout.offset({row, 0}),
                                layer + layout.offset({row, 1}), layout.cols));
    }
    return most;
  };
  return std::ranges::max(
      per_block(*context_, x.size() / layout.cols, 2 * layout.band(), add_rows));
}

// Adds the solution for the residual, times `unit`, to x if there is one. Ghosts stay 0 in the
// residual, so they add nothing to a product, and the direction inherits the multigrid's.
bool ConjugateGradients::iterate(std::span<double> x, double unit, Test done) {
  const Context& context = *context_;
  // About as many as cost a Cholesky factorization.
  const std::size_t most = 100 + static_cast<std::size_t>(std::sqrt(matrix_.sites()) / 2);
  const std::size_t size = direction_.size();
  const float* const residual = multigrid_.right_side();
  const float* const correction = multigrid_.solution();
  Progress progress;
  ran_out_ = false;
  double first = 0;
  double previous = 0;
  for (std::size_t iteration = 1; iteration <= most; ++iteration) {
    ++iterations_;
    context.throw_if_stopped();
    multigrid_.cycle(context);
    const double energy = sum_of_parts(
        per_block(context, size, kKrylovBlock, [&](std::size_t begin, std::size_t end) {
          return inner_product(residual + begin, correction + begin, end - begin);
        }));
    if (!(energy > 0) || !std::isfinite(energy)) return false;
    if (iteration == 1) first = energy;
    const double beta = iteration == 1 ? 0 : energy / previous;
    previous = energy;
    const double longest = std::ranges::max(
        per_block(context, size, kKrylovBlock, [&](std::size_t begin, std::size_t end) {
          return turn(&direction_[begin], correction + begin, beta, end - begin);
        }));
    const double alpha =
        energy / sum_of_parts(per_band([&](const Krylov& part, int begin, int end) {
          return curvature(part, matrix_.layout.pitch, begin, end);
        }));
    if (!(alpha > 0) || !std::isfinite(alpha)) return false;
    progress.iterations = iteration;
    progress.shrunk = std::sqrt(energy / first);
    progress.step = alpha * longest;
    progress.residual = reduce_residual(alpha);
    progress.x = x.empty() ? progress.x + progress.step : add_direction(x, alpha * unit) / unit;
    constexpr double kNoResidual = 1e-18;
    if (done(progress) || progress.residual <= kNoResidual * progress.x) return true;
  }
  ran_out_ = true;
  return false;
}

bool ConjugateGradients::has_positive_couplings() const {
  bool found = false;
  matrix_.for_each_array([&](std::size_t a, std::size_t b, std::size_t k) {
    if (k == 0 && a == b) return;
    found = found || std::ranges::any_of(matrix_.at(a, b, k), [](double x) { return x > 0; });
  });
  return found;
}

// To share(i) of the diagonal.
template <class Share>
void ConjugateGradients::set_residual(Share share) {
  float* const residual = multigrid_.right_side();
  const float* const inverse = multigrid_.inverse_diagonal();
  for_each_row([&](std::size_t i) { residual[i] = static_cast<float>(share(i)) / inverse[i]; });
  std::ranges::fill(remainder_, 0.0F);
}

// The least sum of a row, over its diagonal, if no coupling is positive: 1 - max((D - A) 1 / D).
double ConjugateGradients::least_dominance() {
  for_each_row([&](std::size_t i) { direction_[i] = 1; });
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer)
    matrix_.layout.fill_ghosts(&direction_[layer * matrix_.layout.size()]);
  set_residual([](std::size_t) { return 1; });
  return 1 - reduce_residual(1);
}

// Without positive couplings, any u > 0 with A u >= D 1 shows that A^-1 is positive and that
// |A^-1 r| <= u max(|r| / D). Otherwise: no step can shrink the part of a residual that lies along
// a direction without positive curvature, and a random residual has such a part.
bool ConjugateGradients::certify() {
  constexpr double kClearDominance = 1e-5;
  const bool monotone = !has_positive_couplings();
  if (monotone) {
    const double dominance = least_dominance();
    amplification_ = 1 / dominance;
    if (dominance >= kClearDominance) return true;
    set_residual([](std::size_t) { return 1; });
  } else {
    set_residual([random = Random(0)](std::size_t i) { return 2 * random.uniform_at(i); });
  }
  const double enough = monotone ? 0.75 : 1e-5 / std::sqrt(matrix_.size());
  const auto done = [&](const Progress& progress) {
    amplification_ = progress.x / (1 - enough);
    return progress.residual <= enough || amplification_ > kGreatestAmplification;
  };
  return iterate({}, 1, done) && amplification_ <= kGreatestAmplification;
}

bool ConjugateGradients::solve_until(std::span<double> b, Test done) {
  const double greatest = greatest_magnitude(b);
  if (greatest == 0) return true;
  if (!std::isfinite(greatest)) return false;
  const double scale = normalizer(greatest);
  const ParityLayout& layout = matrix_.layout;
  float* const residual = multigrid_.right_side();
  for (std::size_t line = 0; line < b.size() / layout.cols; ++line) {
    const std::span<double> values = b.subspan(line * layout.cols, layout.cols);
    const auto row = static_cast<int>(line % layout.rows);
    for (const int odd : {0, 1}) {
      const std::size_t first = line / layout.rows * layout.size() + layout.offset({row, odd});
      for (std::size_t j = 0; j < (values.size() + 1 - odd) / 2; ++j) {
        const double value = values[2 * j + odd] * scale;
        residual[first + j] = static_cast<float>(value);
        remainder_[first + j] = static_cast<float>(value - residual[first + j]);
      }
    }
    std::ranges::fill(values, 0.0);
  }
  return iterate(b, scale_ / scale, done);
}

// While the iteration is quick, the error is well below the last step, and the bound from the
// residual, which is then far too high, only guards against a part that has not moved yet.
bool ConjugateGradients::solve(std::span<double> b) {
  return solve_until(b, [&](const Progress& progress) {
    constexpr std::size_t kQuick = 16;
    const double bound = amplification_ * progress.residual;
    return bound <= 1e-10 * progress.x ||
           (progress.step <= 1e-9 * progress.x &&
            bound <= (progress.iterations <= kQuick ? 1e-5 : 1e-9) * progress.x);
  });
}

bool ConjugateGradients::solve_roughly(std::span<double> b, double tolerance) {
  return solve_until(b, [&](const Progress& progress) { return progress.shrunk <= tolerance; });
}

}  // namespace sepset::sparse
