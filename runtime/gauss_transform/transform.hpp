#pragma once

#include <array>

#include "runtime/gauss_transform/matrix.hpp"

namespace sepset::gauss {

// out[p] = sum over the sites q != p of exp(-|f_p - f_q|^2 / 2) in[q], as a product of sparse
// matrices. It is exact, but for kernels below 4e-6, where each feature follows one axis of the
// grid or where few pairs are near. Otherwise the sites are spread over a lattice, which is within
// about 5%. Either way the kernel is symmetric. Borrows the context.
class Transform {
 public:
  Transform(std::span<const Buffer<double>> features, std::span<const std::size_t> shape,
            const Context& context);

  // Each site has `width` numbers, a padded_width().
  void apply(const float* in, std::size_t width, float* out);
  [[nodiscard]] bool exact() const { return own_.empty(); }

 private:
  // Applies to `repeats` blocks in turn, in which each row or column stands for `run` sites.
  struct Stage {
    Matrix matrix;
    std::size_t rows;
    std::size_t repeats = 1;
    std::size_t run = 1;
  };

  bool plan_by_axes(const Points& points, std::span<const std::size_t> shape);
  bool plan_by_lattice(const Points& points, double near_pairs_of_sites);
  void calibrate(const Points& points);

  const Context* context_;
  std::size_t sites_;
  std::vector<Stage> stages_;
  Buffer<float> own_;  // what the stages give each site of its own input; 1 if empty
  float gain_ = 1;
  std::array<Buffer<float>, 2> between_;
};

}  // namespace sepset::gauss
