#pragma once

#include <string>

#include "compiler/model/domain.hpp"

// Domains and states as source text.
namespace sepset::formats {

// As a domain, a table's row and a map's key spell it.
std::string spell_state(const Domain& domain, State state);
// As an expression does, where a bare name might be a variable's.
std::string spell_value(const Domain& domain, State state);
std::string spell_domain(const Domain& domain);

}  // namespace sepset::formats
