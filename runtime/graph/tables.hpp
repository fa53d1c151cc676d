#pragma once

#include <cmath>
#include <span>

#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

class Sparsity;

// The numbers of a group of factors, the last variable of the scope fastest. Cheap to copy.
// Numbers stay on the scale they were written in: energies may be far outside exp()'s range.
struct Tables {
  enum class Scale : std::uint8_t {
    weight,  // finite, at least 0
    energy,  // -ln weight: finite or +inf
  };
  enum class Layout : std::uint8_t {
    shared,  // one table for all factors
    scaled,  // energy = multipliers[i] * one table; both finite, of either sign
    packed,  // one table per factor, back to back
  };

  Scale scale = Scale::weight;
  Layout layout = Layout::shared;
  std::size_t size = 1;  // entries in one table
  SharedBuffer<double> values;
  SharedBuffer<double> multipliers;
  // If set, `values` has only the numbers that this lists, table by table. Never when scaled.
  std::shared_ptr<const Sparsity> sparsity;

  static Tables shared(Scale scale, Buffer<double> table) {
    return {.scale = scale, .size = table.size(), .values = share(std::move(table))};
  }
  static Tables scaled(Buffer<double> energies, Buffer<double> multipliers) {
    return {Scale::energy, Layout::scaled, energies.size(), share(std::move(energies)),
            share(std::move(multipliers))};
  }
  static Tables packed(Scale scale, std::size_t size, Buffer<double> tables) {
    return {scale, Layout::packed, size, share(std::move(tables)), nullptr};
  }
  // Shared or packed, as the count of the numbers tells.
  static Tables sparse(Scale scale, std::shared_ptr<const Sparsity> sparsity,
                       Buffer<double> numbers);

  // Factor i's numbers, dense or sparse: on `scale`, and before multiplier(i).
  [[nodiscard]] std::span<const double> numbers(std::size_t i) const {
    const std::size_t count = sparsity ? sparse_numbers() : size;
    return {values->data() + (layout == Layout::packed ? i * count : 0), count};
  }
  // The same by entry, for a dense table.
  [[nodiscard]] std::span<const double> stored(std::size_t i) const {
    if (sparsity) refuse_sparse();
    return numbers(i);
  }
  [[nodiscard]] double multiplier(std::size_t i) const {
    return layout == Layout::scaled ? (*multipliers)[i] : 1.0;
  }
  // Of one of numbers(i).
  [[nodiscard]] double energy_at(std::size_t i, std::size_t place) const {
    const double value = numbers(i)[place];
    return scale == Scale::weight ? -std::log(value) : multiplier(i) * value;
  }
  [[nodiscard]] double energy(std::size_t i, std::size_t entry) const {
    return energy_at(i, sparsity ? sparse_place(entry) : entry);
  }

 private:
  [[nodiscard]] std::size_t sparse_numbers() const;
  [[nodiscard]] std::size_t sparse_place(std::size_t entry) const;
  [[noreturn]] static void refuse_sparse();
};

}  // namespace sepset
