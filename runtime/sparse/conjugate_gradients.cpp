#include "runtime/sparse/conjugate_gradients.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "runtime/support/random.hpp"

namespace sepset::sparse {
namespace {

constexpr std::size_t kKrylovBlock = 1U << 15;
// Past this, rounding alone would cost an answer its digits.
constexpr double kGreatestAmplification = 1e10;

template <class T>
double blockwise_product(const T* a, const T* b, std::size_t count, const Context& context) {
  std::vector<double> parts(count / kKrylovBlock + 1);
  parallel_for(context, count, kKrylovBlock, [&](std::size_t begin, std::size_t end) {
    parts[begin / kKrylovBlock] = inner_product(a + begin, b + begin, end - begin);
  });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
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
  bytes += layers * (64 + 12 * layers);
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
    split.at(a, b, k).assign(layout.size(), 0.0);
    layout.split(entries.data(), matrix.cols, split.at(a, b, k).data(), scale);
    layout.fill_ghosts(split.at(a, b, k).data());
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
      x_(matrix_.layers * matrix_.layout.size()),
      residual_(x_.size(), 0.0),
      direction_(x_.size(), 0.0),
      image_(x_.size(), 0.0) {}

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

void ConjugateGradients::multiply() {
  const ParityLayout& layout = matrix_.layout;
  std::vector<Pass<double>> passes;
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer) {
    for (const Site colour : ParityLayout::kColours) {
      passes.push_back(layout.pass(colour, &image_[layer * layout.size() + layout.offset(colour)]));
      passes.back().products =
          matrix_.products(layer, colour, direction_.data(), [](std::size_t) { return true; });
    }
  }
  layout.run(passes, *context_);
}

// The right side is in `residual_`. Ghosts stay 0 in residuals and images, so they add nothing to a
// product, and the other vectors inherit theirs from the multigrid's solution.
bool ConjugateGradients::iterate(Test done) {
  const Context& context = *context_;
  // About as many as cost a Cholesky factorization.
  const std::size_t most = 100 + static_cast<std::size_t>(std::sqrt(matrix_.sites()) / 2);
  const std::size_t size = x_.size();
  const Krylov vectors{x_.data(),
                       residual_.data(),
                       direction_.data(),
                       image_.data(),
                       multigrid_.right_side(),
                       multigrid_.solution(),
                       multigrid_.inverse_diagonal()};
  std::ranges::fill(x_, 0.0);
  std::ranges::transform(residual_, vectors.rough_residual,
                         [](double value) { return static_cast<float>(value); });
  std::vector<Extremes> parts(size / kKrylovBlock + 1);
  ran_out_ = false;
  double first = 0;
  double previous = 0;
  for (std::size_t iteration = 1; iteration <= most; ++iteration) {
    ++iterations_;
    context.throw_if_stopped();
    multigrid_.cycle(context);
    const double energy =
        blockwise_product<float>(vectors.rough_residual, vectors.correction, size, context);
    if (!(energy > 0) || !std::isfinite(energy)) return false;
    if (iteration == 1) first = energy;
    const double beta = iteration == 1 ? 0 : energy / previous;
    previous = energy;
    parallel_for(context, size, kKrylovBlock,
                 [&](std::size_t begin, std::size_t end) { turn(vectors, beta, begin, end); });
    multiply();
    const double alpha =
        energy / blockwise_product<double>(vectors.direction, vectors.image, size, context);
    if (!(alpha > 0) || !std::isfinite(alpha)) return false;
    parallel_for(context, size, kKrylovBlock, [&](std::size_t begin, std::size_t end) {
      parts[begin / kKrylovBlock] = advance(vectors, alpha, begin, end);
    });
    Progress progress{.iterations = iteration, .shrunk = std::sqrt(energy / first)};
    for (const Extremes& part : parts) {
      progress.x = std::max(progress.x, part.x);
      progress.residual = std::max(progress.residual, part.residual);
      progress.step = std::max(progress.step, alpha * part.direction);
    }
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

// The least sum of a row, over its diagonal.
double ConjugateGradients::least_dominance() {
  std::ranges::fill(direction_, 1.0);
  multiply();
  double least = 1;
  const float* const inverse = multigrid_.inverse_diagonal();
  for_each_row([&](std::size_t i) { least = std::min(least, image_[i] * inverse[i]); });
  return least;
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
  }
  const float* const inverse = multigrid_.inverse_diagonal();
  const Random random(0);
  for_each_row([&](std::size_t i) {
    residual_[i] = (monotone ? 1 : 2 * random.uniform_at(i)) / inverse[i];
  });
  const double enough = monotone ? 0.75 : 1e-5 / std::sqrt(matrix_.size());
  const auto done = [&](const Progress& progress) {
    amplification_ = progress.x / (1 - enough);
    return progress.residual <= enough || amplification_ > kGreatestAmplification;
  };
  return iterate(done) && amplification_ <= kGreatestAmplification;
}

bool ConjugateGradients::solve_until(std::span<double> b, Test done) {
  const double greatest = greatest_magnitude(b);
  if (greatest == 0) return true;
  if (!std::isfinite(greatest)) return false;
  const double scale = normalizer(greatest);
  const ParityLayout& layout = matrix_.layout;
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer) {
    layout.split(&b[layer * matrix_.sites()], layout.cols, &residual_[layer * layout.size()],
                 scale);
  }
  if (!iterate(done)) return false;
  for (std::size_t layer = 0; layer < matrix_.layers; ++layer) {
    layout.merge(&x_[layer * layout.size()], &b[layer * matrix_.sites()], layout.cols,
                 scale_ / scale);
  }
  return true;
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
