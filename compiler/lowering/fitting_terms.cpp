#include "compiler/lowering/fitting_terms.hpp"

#include <algorithm>

#include "compiler/evaluation/term_expression.hpp"

namespace sepset::semantics {
namespace {

std::vector<const Term*> definitions_of_numbers(const Model& model) {
  std::vector<const Term*> found;
  for (const Term& term : model.terms) {
    if (defines_number(term)) found.push_back(&term);
  }
  return found;
}

}  // namespace

FittingTerms::FittingTerms(const Model& model, FunctionRef<bool(VarId)> is_observed)
    : definitions_(definitions_of_numbers(model)),
      inlining_(definitions_, model.variable_count(), is_observed) {
  for (const Term* term : definitions_) {
    bool stays = !inlining_.is_inlined(stays_.size());
    for (std::size_t i = 0; i < term->count && !stays; ++i)
      stays = is_observed(term->scope.back()[i]);
    stays_.push_back(stays);
  }
}

std::vector<Term> FittingTerms::operator()(const Term& term) const {
  if (defines_number(term)) {
    const auto at = std::ranges::lower_bound(definitions_, &term);
    if (!stays_[at - definitions_.begin()]) return {};
  }
  std::vector<Term> terms;
  for (Inlining::Piece& piece : inlining_.apply(term)) terms.push_back(std::move(piece.term));
  return terms;
}

}  // namespace sepset::semantics
