#pragma once

#include <cstddef>
#include <cstdint>

// The SIMD loops of exact inference. A tile is a block of a clique that fits the cache; a portion
// is the part of a smaller table that goes with it. Unless noted, arrays do not overlap.
namespace sepset::exact {

enum class Scale : std::uint8_t { linear, log };  // tables hold weights, or their logarithms
enum class Reduce : std::uint8_t { sum, max };

// A tile as runs of `length` entries: one starts at each kept[i] + repeats[j], and goes with the
// portion's i-th `length` entries or, if `broadcast`, with its i-th entry.
struct Runs {
  std::size_t length;
  bool broadcast;
  const std::uint16_t* kept;
  std::size_t kept_count;
  const std::uint16_t* repeats;
  std::size_t repeat_count;

  static Runs single(std::size_t length, bool broadcast) {
    static constexpr std::uint16_t kStart = 0;
    return {length, broadcast, &kStart, 1, &kStart, 1};
  }
};

// out = tile * portion, with + for * on the log scale. A null tile is all ones.
void spread(const Runs& runs, Scale scale, const double* tile, const double* portion, double* out);
// Reduces the tile onto the portion, whose old values take part if `accumulate`.
void collapse(const Runs& runs, Reduce reduce, const double* tile, bool accumulate,
              double* portion);

// out[j] = sum over i of vector[i] * matrix[i * size + j]
void vector_times_matrix(const double* vector, const double* matrix, std::size_t size, double* out);

bool all_equal(const double* values, std::size_t count, double value);

// message = posterior / (message * divisor), with 0 / 0 = 0. On the log scale, only the posterior
// is given as weights.
void divide(Scale scale, const double* posterior, double divisor, std::size_t count,
            double* message);
// out = exp(in), which may be the same array.
void exponentiate(const double* in, std::size_t count, double* out);
// total = shift + ln(sum), log-added to the old total if `accumulate`.
void add_logs(const double* shift, const double* sum, std::size_t count, bool accumulate,
              double* total);

}  // namespace sepset::exact
