#pragma once

#include <span>

namespace sepset::learning {

// Of a symmetric matrix of this order.
bool is_positive_definite(std::span<const double> matrix, std::size_t order);

}  // namespace sepset::learning
