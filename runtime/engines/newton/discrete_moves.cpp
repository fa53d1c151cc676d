#include "runtime/engines/newton/discrete_moves.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::continuous::newton {
namespace {

// A count tries steps of 1, 2, 4, ... either way.
constexpr State kCountMoves = 40;

double candidate(const Array& array, double value, State k) {
  if (array.support == Support::finite) return k < array.size ? k : value;
  return k < kCountMoves ? value + std::ldexp(k % 2 == 0 ? 1 : -1, k / 2) : value;
}

}  // namespace

DiscreteMoves::DiscreteMoves(const Density& density, std::span<const VarId> variables,
                             const Context& context)
    : density_(density), context_(context), costs_(density.variable_count()) {
  for (const Terms& terms : density.terms) {
    std::vector<IndexColumn> columns = terms.scope;
    std::erase_if(columns,
                  [&](const IndexColumn& c) { return density.support_of(c) > Support::count; });
    if (columns.empty()) continue;
    tapes_.emplace_back(terms, std::span(&terms.formula, 1), context);
    columns_.push_back(std::move(columns));
  }
  const ListsOf<Index, std::size_t> earlier(density.variable_count(), [&](auto add) {
    for (std::size_t g = 0; g < tapes_.size(); ++g) {
      for_each_scope(columns_[g], tapes_[g].count(),
                     [&](std::size_t, std::span<const VarId> scope) {
                       for (const VarId v : scope) {
                         for (const VarId other : scope) {
                           if (other < v && density.roles[other] == Role::hidden) add(v, other);
                         }
                       }
                     });
    }
  });
  Buffer<Index> colour_of(density.variable_count(), 0);
  std::vector<bool> taken;
  for (const VarId v : variables) {
    taken.assign(colours_.size() + 1, false);
    for (const Index other : earlier[v]) taken[colour_of[other]] = true;
    colour_of[v] = static_cast<Index>(std::find(taken.begin(), taken.end(), false) - taken.begin());
    if (colour_of[v] == colours_.size()) colours_.emplace_back();
    colours_[colour_of[v]].push_back(v);
  }
}

bool DiscreteMoves::improve_colour(Point& point, std::span<const VarId> variables) {
  const auto find_costs = [&] {
    context_.throw_if_stopped();
    std::ranges::fill(costs_, 0.0);
    for (std::size_t g = 0; g < tapes_.size(); ++g) {
      tapes_[g].run(point.data(), [&] {
        for (const IndexColumn& column : columns_[g]) tapes_[g].scatter(0, column, costs_.data());
      });
    }
  };
  struct Choice {
    const Array* array;
    double given;
    double best;
    double cost;
  };
  std::vector<Choice> choices;
  choices.reserve(variables.size());
  State most = 0;
  find_costs();
  for (const VarId v : variables) {
    const Array& array = density_.array_of(v);
    choices.push_back({&array, point[v], point[v], std::isnan(costs_[v]) ? kInfinity : costs_[v]});
    most = std::max(most, array.support == Support::finite ? array.size : kCountMoves);
  }
  bool moved = false;
  for (State k = 0; k < most; ++k) {
    for (std::size_t i = 0; i < choices.size(); ++i)
      point[variables[i]] = candidate(*choices[i].array, choices[i].given, k);
    find_costs();
    for (std::size_t i = 0; i < choices.size(); ++i) {
      const double cost = costs_[variables[i]];
      if (!(cost + 1e-12 * std::abs(cost) < choices[i].cost)) continue;
      choices[i].best = point[variables[i]];
      choices[i].cost = cost;
      moved = true;
    }
  }
  for (std::size_t i = 0; i < choices.size(); ++i) point[variables[i]] = choices[i].best;
  return moved;
}

bool DiscreteMoves::improve(Point& point) {
  constexpr int kMostSweeps = 100;
  int sweeps = 0;
  for (; sweeps < kMostSweeps; ++sweeps) {
    bool moved = false;
    for (const std::vector<VarId>& colour : colours_)
      moved = improve_colour(point, colour) || moved;
    if (!moved) break;
  }
  return sweeps > 0;
}

}  // namespace sepset::continuous::newton
