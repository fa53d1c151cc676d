#include "runtime/engines/gaussian/rows.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "runtime/density/calculus.hpp"
#include "runtime/density/polynomial.hpp"
#include "runtime/density/request.hpp"
#include "runtime/density/tape.hpp"
#include "runtime/distributions/laws.hpp"
#include "runtime/support/cancellation.hpp"

namespace sepset::continuous::gaussian {
namespace {

struct MeanAndSd {
  Scalar mean;
  Scalar sd;
};

std::optional<MeanAndSd> linear_form_of(const Terms& terms, const Density& density,
                                        formula::Builder& builder) {
  const VarId child = terms.scope.back()[0];
  MeanAndSd form{terms.formula, 0.0};
  if (child < density.variable_count()) {
    const Support support = density.array_of(child).support;
    const bool observed = density.roles[child] == Role::observed;
    if (observed ? support < Support::real : support != Support::real) return std::nullopt;
    if (density.roles[child] == Role::predicted) {
      const auto is_normal = [](const Terms::Named& one) {
        return one.law == &distributions::kNormal;
      };
      if (terms.laws.empty() || !std::ranges::all_of(terms.laws, is_normal)) return std::nullopt;
      const auto parameter = [&](std::size_t k) {
        std::vector<Scalar> options{terms.which_law};
        for (const Terms::Named& one : terms.laws) options.push_back(one.parameters[k]);
        return builder.make({.op = formula::Op::choose, .operands = options});
      };
      form = {parameter(0), parameter(1)};
    }
  }
  if (degree_in_all(form.mean, terms) > 1 || degree_in_all(form.sd, terms) > 0) return std::nullopt;
  return form;
}

// A variable that several groups add up.
struct RunningSum {
  double offset = 0;
  std::vector<Multiple> parents;
  bool linear = true;
};

void close_row(LinearRows& rows, VarId child, double offset, double sd) {
  rows.children.push_back(child);
  rows.offsets.push_back(offset);
  rows.sds.push_back(sd);
  rows.parents.close();
}

void add_sum(VarId child, RunningSum& sum, LinearRows& rows) {
  std::ranges::stable_sort(sum.parents, {}, &Multiple::variable);
  for (auto next = sum.parents.begin(); next != sum.parents.end();) {
    Multiple total = *next;
    for (++next; next != sum.parents.end() && next->variable == total.variable; ++next)
      total.coefficient = sum_or_zero(total.coefficient, next->coefficient);
    if (total.coefficient != 0) rows.parents.push(total);
  }
  close_row(rows, child, sum.offset, 0);
}

}  // namespace

int degree_in_all(Scalar formula, const Plate& plate) {
  formula::Builder builder;
  return Polynomial(builder, formula, std::vector<bool>(plate.scope.size(), true)).degree();
}

bool has_linear_rows(const Terms& terms, const Density& density) {
  formula::Builder builder;
  return linear_form_of(terms, density, builder).has_value();
}

void add_linear_rows(std::span<const Terms> groups, const Density& density,
                     std::span<const double> origin, const Context& context, LinearRows& rows) {
  std::map<VarId, RunningSum> sums;
  for (const Terms& terms : groups) {
    formula::Builder builder;
    const std::optional<MeanAndSd> form = linear_form_of(terms, density, builder);
    RunningSum* const sum = terms.adds ? &sums[terms.scope.back()[0]] : nullptr;
    if (sum != nullptr && !form) sum->linear = false;
    if (!form) continue;
    const std::vector<Slope> slopes = slopes_of(
        builder,
        Polynomial(builder, form->mean, std::vector<bool>(terms.scope.size(), true)).formula());
    const auto entries =
        static_cast<double>(rows.parents.total() + terms.count * (slopes.size() + 2));
    context.require_memory(2 * entries * sizeof(Multiple), "the linear definitions");
    std::vector<Scalar> outputs{form->mean, form->sd};
    for (const Slope& slope : slopes) outputs.push_back(slope.value);
    Tape tape(terms, outputs, context);
    tape.run(origin.data(), [&] {
      for (std::size_t i = 0; i < tape.size(); ++i) {
        const std::size_t instance = tape.begin() + i;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
          if (!std::isfinite(tape[k][i])) throw Undefined(terms, instance, origin);
        }
        for (std::size_t k = 0; k < slopes.size(); ++k) {
          const Multiple parent{terms.scope[slopes[k].column][instance], tape[k + 2][i]};
          if (parent.coefficient == 0 || density.roles[parent.variable] == Role::observed) continue;
          sum != nullptr ? sum->parents.push_back(parent) : rows.parents.push(parent);
        }
        if (sum != nullptr) {
          sum->offset += tape[0][i];
        } else {
          close_row(rows, terms.scope.back()[instance], tape[0][i], tape[1][i]);
        }
      }
    });
  }
  for (auto& [child, sum] : sums) {
    if (sum.linear) add_sum(child, sum, rows);
  }
}

}  // namespace sepset::continuous::gaussian
