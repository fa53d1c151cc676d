#pragma once

#include <cstddef>
#include <vector>

namespace sepset::learning {

// Each row has `width` numbers: a weight above 0, and then a point. Replaces them by at most
// `width` rows with the same total weight, mean and covariance, so that no quadratic's weighted sum
// changes.
void condense(std::vector<double>& rows, std::size_t width);

}  // namespace sepset::learning
