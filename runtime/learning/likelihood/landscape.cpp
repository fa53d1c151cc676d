#include "runtime/learning/likelihood/landscape.hpp"

#include <algorithm>

#include "runtime/formula/derivatives.hpp"

namespace sepset::learning {
namespace {

bool keeps_one_peak(const formula::Node* node) {
  using enum formula::Op;
  const auto varies = [&](std::size_t k) {
    return (node->operands[k].depends() & formula::kParameter) != 0;
  };
  if (node->op == multiply || node->op == scale) return !varies(0) || !varies(1);
  if (node->op == divide) return !varies(1);
  constexpr std::array kPlain{parameter, add,      subtract,       negate,     select, choose,
                              check,     held,     rough,          abs,        exp,    log,
                              maximum,   softplus, log_normal_cdf, less_equal, all};
  return std::ranges::count(kPlain, node->op) > 0;
}

}  // namespace

bool has_kinks(const Plan& plan) {
  const auto is_kink = [](const formula::Node& node) { return node.op == formula::Op::abs; };
  return plan.kinked_elsewhere || std::ranges::any_of(plan.forms, [&](const Form& form) {
           formula::Builder builder;
           const formula::Adjoint whole{form.energy(), 1.0};
           return std::ranges::any_of(
               adjoints(builder, {&whole, 1}, is_kink),
               [&](const formula::Adjoint& end) { return is_kink(*end.node.node); });
         });
}

bool has_one_peak(const Plan& plan) {
  return !plan.hidden && plan.integrals.empty() && !plan.many_peaks_elsewhere &&
         std::ranges::all_of(plan.forms, [](const Form& form) {
           return form.atoms().others.empty() ||
                  std::ranges::all_of(formula::Order(form.energy(), formula::kParameter).nodes,
                                      keeps_one_peak);
         });
}

bool has_normalizer(const Plan& plan) {
  return plan.normalizes_elsewhere || std::ranges::any_of(plan.uses, &Plan::Use::in_normalizer);
}

std::vector<bool> have_priors(const Plan& plan, std::size_t blocks) {
  std::vector<bool> has_prior(blocks);
  for (std::size_t f = 0; f < plan.forms.size(); ++f) {
    const Scalar energy = plan.forms[f].energy();
    if (!plan.uses[f].is_prior) continue;
    for (const std::uint32_t b : blocks_in({&energy, 1})) has_prior[b] = true;
  }
  return has_prior;
}

}  // namespace sepset::learning
