#include <array>
#include <cmath>

#include "runtime/gauss_transform/transform.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace {

struct Picture {
  // Smooth colours, with noise.
  Picture(std::size_t rows, std::size_t cols, double reach, std::size_t colours)
      : shape{rows, cols} {
    Random random(rows);
    features.resize(2 + colours);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t col = 0; col < cols; ++col) {
        const double down = features[0].emplace_back(static_cast<double>(row) / reach);
        const double across = features[1].emplace_back(static_cast<double>(col) / reach);
        for (std::size_t c = 2; c < features.size(); ++c)
          features[c].push_back(2 * std::sin(down * static_cast<double>(c) / 3 + across) +
                                random.uniform());
      }
    }
    for (std::size_t i = 0; i < rows * cols * kWidth; ++i)
      in.push_back(static_cast<float>(random.uniform()));
  }

  // Relative, on average over some of the sites.
  [[nodiscard]] double error_of(const std::vector<float>& out) const {
    constexpr std::size_t kSamples = 40;
    const std::size_t sites = features[0].size();
    double error = 0;
    for (std::size_t k = 0; k < kSamples; ++k) {
      const std::size_t p = k * (sites - 1) / (kSamples - 1);
      double sum = 0;
      for (std::size_t q = 0; q < sites; ++q) {
        double distance = 0;
        for (const Buffer<double>& f : features) distance += (f[p] - f[q]) * (f[p] - f[q]);
        if (q != p) sum += std::exp(-distance / 2) * in[q * kWidth + k];
      }
      error += std::abs(out[p * kWidth + k] - sum) / (1 + sum) / kSamples;
    }
    return error;
  }

  [[nodiscard]] std::vector<float> transformed(bool exact, int threads) const {
    const Context context{.threads = threads};
    gauss::Transform transform(features, shape, context);
    CHECK(transform.exact() == exact);
    std::vector<float> out(in.size());
    transform.apply(in.data(), kWidth, out.data());
    return out;
  }

  static constexpr std::size_t kWidth = 40;
  std::array<std::size_t, 2> shape;
  std::vector<Buffer<double>> features;
  std::vector<float> in;
};

TEST_CASE("a Gauss transform is exact by axes, and by near pairs") {
  for (const std::size_t colours : {0, 1, 7}) {
    const Picture picture(23, 31, 2.5, colours);
    for_each_simd_target(
        [&](const char*) { CHECK(picture.error_of(picture.transformed(true, 1)) < 1e-4); });
  }
}

TEST_CASE("a Gauss transform on the lattice is within a few percent, on any threads") {
  for (const std::size_t colours : {0, 1, 3}) {
    CAPTURE(colours);
    const Picture picture(colours == 0 ? 200 : 70, colours == 0 ? 210 : 80, 30, colours);
    const std::vector<float> out = picture.transformed(false, 1);
    CHECK(picture.error_of(out) < (colours < 3 ? 0.03 : 0.06));
    CHECK((out == picture.transformed(false, 2)));
  }
}

}  // namespace
}  // namespace sepset::test
