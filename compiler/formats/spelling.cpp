#include "compiler/formats/spelling.hpp"

#include <cmath>

#include "compiler/syntax/quote.hpp"

namespace sepset::formats {

std::string spell_state(const Domain& domain, State state) {
  std::string text = domain.text(state);
  if (domain.kind() != Domain::Kind::named || quote_name(text) == text) return text;
  return quote_string(text);
}

std::string spell_value(const Domain& domain, State state) {
  return domain.kind() == Domain::Kind::named ? quote_string(domain.text(state))
                                              : domain.text(state);
}

std::string spell_domain(const Domain& domain) {
  if (!domain.finite() || domain.kind() == Domain::Kind::boolean || domain.grid() != nullptr)
    return domain.describe();
  if (domain.kind() == Domain::Kind::numeric && domain.number(0) == std::floor(domain.number(0)) &&
      domain == Domain::range(domain.number(0), domain.size())) {
    return domain.text(0) + ".." + domain.text(domain.size() - 1);
  }
  std::string text = "{";
  for (State state = 0; state < domain.size(); ++state) {
    text.append(state == 0 ? "" : ", ").append(spell_state(domain, state));
  }
  return text + "}";
}

}  // namespace sepset::formats
