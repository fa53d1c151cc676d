#include "runtime/engines/mcmc/conditionals/common.hpp"

namespace sepset::continuous::conditionals {
namespace {

class Sequence final : public Update {
 public:
  explicit Sequence(Updates steps) : steps_(std::move(steps)) {
    for (const auto& step : steps_) {
      variables.insert(variables.end(), step->variables.begin(), step->variables.end());
      work += step->work;
    }
    std::ranges::sort(variables);
    variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
  }

  void apply(Chain& chain) override {
    for (const auto& step : steps_) step->apply(chain);
  }
  [[nodiscard]] std::unique_ptr<Update> clone() const override {
    Updates copies;
    for (const auto& step : steps_) copies.push_back(step->clone());
    return in_turn(std::move(copies), method);
  }

 private:
  Updates steps_;
};

VarRange row_of(const Density& density, VarId v) {
  const Array& array = density.array_of(v);
  return {v - (v - array.range.first) % array.size, static_cast<VarId>(array.size)};
}

}  // namespace

std::unique_ptr<Update> in_turn(Updates updates, std::string_view method) {
  std::unique_ptr<Update> whole =
      updates.size() == 1 ? std::move(updates[0]) : std::make_unique<Sequence>(std::move(updates));
  whole->method = method;
  return whole;
}

std::vector<std::span<const VarId>> by_array(const Density& density,
                                             std::span<const VarId> variables) {
  std::vector<std::span<const VarId>> parts;
  while (!variables.empty()) {
    const auto end =
        std::ranges::lower_bound(variables, density.array_of(variables[0]).range.end());
    parts.emplace_back(variables.begin(), end);
    variables = {end, variables.end()};
  }
  return parts;
}

Units simplex_rows(const Density& density, std::span<const VarId> variables) {
  Units rows;
  VarId done = 0;
  for (const VarId member : variables) {
    if (member < done) continue;
    const VarRange row = row_of(density, member);
    for (VarId v = row.first; v < row.end(); ++v) {
      if (density.roles[v] != Role::observed) rows.push(v);
    }
    rows.close();
    done = row.end();
  }
  return rows;
}

double free_share(const Density& density, VarId v) {
  const VarRange row = row_of(density, v);
  double share = 1;
  for (VarId other = row.first; other < row.end(); ++other) {
    if (density.roles[other] == Role::observed) share -= density.values[other];
  }
  return std::max(share, 0.0);
}

void refuse_improper(std::vector<VarId> variables) {
  throw Failure(NoAnswer::Reason::impossible,
                "the posterior is improper: given the rest, nothing holds {variables}; add a "
                "prior, or narrow the one that is there",
                std::move(variables));
}

}  // namespace sepset::continuous::conditionals
