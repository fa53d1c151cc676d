#include "runtime/graph/tables.hpp"

#include <stdexcept>

#include "runtime/graph/sparsity.hpp"

namespace sepset {

Tables Tables::sparse(Scale scale, std::shared_ptr<const Sparsity> sparsity,
                      Buffer<double> numbers) {
  return {.scale = scale,
          .layout = numbers.size() == sparsity->numbers() ? Layout::shared : Layout::packed,
          .size = sparsity->entries(),
          .values = share(std::move(numbers)),
          .sparsity = std::move(sparsity)};
}

std::size_t Tables::sparse_numbers() const { return sparsity->numbers(); }

std::size_t Tables::sparse_place(std::size_t entry) const { return sparsity->place_of(entry); }

void Tables::refuse_sparse() { throw std::logic_error("a sparse table was read as a dense one"); }

}  // namespace sepset
