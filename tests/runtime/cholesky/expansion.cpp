#include "runtime/density/expansion.hpp"

#include <catch2/catch.hpp>

#include "runtime/formula/symbol.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

TEST_CASE("an expansion agrees with finite differences") {
  using formula::Op, formula::Symbol;
  constexpr VarId kCount = 300;
  const VarId width = GENERATE(3U, 12U);  // the wider sum is differentiated as one
  const VarId variables = kCount + width;
  formula::Builder builder;
  Terms terms;
  terms.count = kCount;
  const auto column = [&](const IndexColumn& indices) {
    terms.scope.push_back(indices);
    return Symbol(builder, leaf_of(builder, terms.scope.size() - 1, Support::real));
  };
  const Symbol own = column(IndexColumn::affine(variables - 1, -1));
  Symbol sum = own;
  for (VarId k = 0; k < width; ++k) sum = sum + column(IndexColumn::single(k)) * (0.3 - 0.1 * k);
  terms.formula = (of(Op::softplus, sum * 2) * of(Op::cos, own) + sum * sum).value;

  Random random(1);
  std::vector<double> point(variables);
  std::vector<VarId> unknowns;
  for (VarId v = 0; v < variables; ++v) {
    point[v] = random.uniform() - 0.5;
    if (v % 7 != 1) unknowns.push_back(v);
  }
  const Terms* const group = &terms;
  Expansion expansion({&group, 1}, unknowns, variables, {});
  Expansion moved = expansion;
  expansion.expand(point.data());
  const sparse::SymmetricMatrix& hessian = expansion.hessian();
  for (Index j = 0; j < 20; ++j) {
    constexpr double kStep = 1e-5;
    std::vector<double> near = point;
    near[unknowns[j]] += kStep;
    const double above = moved.expand_gradient(near.data());
    const std::vector<double> slopes(moved.gradient().begin(), moved.gradient().end());
    near[unknowns[j]] -= 2 * kStep;
    const double below = moved.expand_gradient(near.data());
    CHECK(expansion.gradient()[j] == Approx((above - below) / (2 * kStep)).margin(1e-6));
    std::vector<double> entries(unknowns.size());
    for (Index e = hessian.starts[j]; e < hessian.starts[j + 1]; ++e)
      entries[hessian.rows[e]] = hessian.values[e];
    for (Index i = j; i < unknowns.size(); ++i)
      REQUIRE(entries[i] == Approx((slopes[i] - moved.gradient()[i]) / (2 * kStep)).margin(1e-6));
  }

  Expansion unstored({&group, 1}, unknowns, variables, {}, false);
  std::vector<double> sums(hessian.values.size());
  unstored.expand(point.data(), [&](const sparse::Batch& batch) {
    for (std::size_t k = 0; k < batch.rows.size(); ++k) {
      const auto [j, i] = std::minmax(batch.rows[k], batch.columns[k]);
      if (i < hessian.size()) sums[hessian.place(i, j)] += batch.values[k];
    }
  });
  for (Index j = 0; const double entry : unstored.take_diagonal())
    sums[hessian.starts[j++]] += entry;
  CHECK_THAT(sums, Catch::Approx(std::vector(hessian.values.begin(), hessian.values.end()))
                       .epsilon(1e-12)
                       .margin(1e-12));
}

}  // namespace sepset::continuous
