#pragma once

#include <optional>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/lowering/box_search.hpp"

// The entries of a table that differ from the rest, found without visiting the rest.
namespace sepset::semantics {

// Of a table's entries, at most this share is worth listing.
inline constexpr double kListedShare = 0.125;

// Whether `count` factors of this shape may gain by a sparse form. It takes two long axes, and much
// longer ones on a grid's edges, which have kernels of their own.
bool is_large_table(std::span<const State> shape, std::size_t count, bool on_grid);

struct Listing {
  // The first is one that has the background. The others ascend.
  Buffer<std::size_t> entries;
  Numbers values;  // for each instance, those of these entries
};

bool has_axis(const Space& space, std::uint32_t slot);
// Whether a formula depends on nothing but the space's axes.
bool is_fixed(Scalar formula, const Space& space);

// Whether scattered entries of the space's one table have mostly one value.
bool looks_sparse(Scalar formula, const Space& space, const Context& context);

// For a space of one instance. None if too many entries differ, or if it takes a visit to each and
// they are past the limit on a table. With `bounds`, it may end at the first value outside them.
std::optional<Listing> list_entries(Scalar formula, const Space& space, Need need,
                                    const Bounds* bounds, const Context& context);

// Outside these entries, the table of each instance has one value, whatever is `given`.
struct CommonEntries {
  Buffer<std::size_t> entries;  // as in a Listing
  Reach background;
};

// None if more than `most`, or than is worth listing, cannot be proved to have that value.
std::optional<CommonEntries> common_entries(Scalar formula, const Space& space, double most,
                                            BoxSearch::Given given, const Context& context);

Numbers values_at(Scalar formula, const Space& space, std::span<const std::size_t> entries,
                  Need need, const Context& context);

// The place of the first value that is NaN or out of bounds, or else the count.
std::size_t first_fault(const Numbers& values, std::size_t begin, std::size_t end,
                        const Bounds& bounds);

}  // namespace sepset::semantics
