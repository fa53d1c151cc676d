#pragma once

#include <string>
#include <vector>

namespace sepset::data {

// Sorts the names of states as a reader would: no before yes, low before high, 9 before 10.
void sort_states(std::vector<std::string>& names);

}  // namespace sepset::data
