#pragma once

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/elimination/tables/listing.hpp"

// A contraction with one more input, which is sparse. With background b and other inputs f,
//   sum of w f = b * (sum of f) + sum over the listed entries of (w - b) f
//   max of w f = max(b * (max of f), max over the listed entries of w f)
// No term is below 0, so nothing cancels. The sum of f alone falls into a product of small sums.
namespace sepset::exact {

struct SparseInput {
  const Listing* listing;
  std::span<const std::uint8_t> axes;  // where the listing's axes are in the clique
  // From set_excesses(). Null for a table that is left out for now, as if it were all ones.
  const double* numbers;
};

// How many numbers a SparseInput takes: the table's, and then with a background each one's w - b.
inline std::size_t room_for(const Listing& listing) {
  return (listing.has_background ? 2 : 1) * listing.numbers;
}
void set_excesses(const Listing& listing, Scale scale, double* numbers);

// The entries that it goes through, where `tables` are the axes of the other inputs and outputs.
double sparse_work(std::span<const State> shape, const SparseInput& sparse,
                   std::span<const AxisSet> tables);

// The contraction's walks are not used.
void contract_sparse(const Contraction& contraction, const SparseInput& sparse, WorkspacePool& pool,
                     const Context& context);

}  // namespace sepset::exact
