#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/api/fitting.hpp"
#include "compiler/checking/options.hpp"
#include "runtime/support/context.hpp"

// A sketch is completed as text, and compiled again. So it is fitted like any other model.
namespace sepset {

// The `~` that some elements of one declaration share: those whose arrows come from the same
// statements. Its pieces are source text.
struct ImplicitTerm {
  struct Operand {
    std::string text;
    Domain domain;
  };

  std::size_t declaration = 0;
  std::vector<std::string> plates;  // their heads, outermost first
  Operand child;
  std::vector<Operand> discrete;    // parents
  std::vector<Operand> continuous;  // parents
  // A table; or an intercept, a slope for each continuous parent and, for a number, its sd.
  std::vector<std::string> parameters;

  [[nodiscard]] bool is_table() const { return child.domain.finite() && continuous.empty(); }
};

// A model as it was written, and what a fit adds to it.
struct Sketch {
  Model model;
  std::shared_ptr<const Environment> environment;
  std::map<std::size_t, Domain> domains;  // by declaration, for those that have none
  std::vector<ImplicitTerm> terms;
  // Places in the completed text: where the terms begin, and each `;` that parts two domains.
  std::size_t tail = 0;
  std::vector<std::size_t> splits;
};

// The variables without a `~`, a `:=` or an undirected term.
std::vector<bool> find_bare(const Model& model);

// The terms for those, but for the given ones without parents. They have no parameters yet. Throws
// InputError for a variable or an edge that no such term suits.
std::vector<ImplicitTerm> find_implicit_terms(const Sketch& sketch, const std::vector<bool>& given,
                                              const Context& context);

// Names the terms' parameters, and returns the text with the domains and terms. Each line of the
// sketch keeps its number, unless an imported file gains a domain.
std::string complete(Sketch& sketch, const Context& context);

// The terms as statements with the fitted numbers in them.
std::string fitted_terms_text(std::span<const ImplicitTerm> terms, const Fit& fit);

// `name`, with a number after it if the file declares that.
std::string unused_name(const Environment& environment, const std::string& name);

}  // namespace sepset
