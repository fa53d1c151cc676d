#include "runtime/engines/conditioning/clauses.hpp"

#include <algorithm>
#include <array>

#include "runtime/elimination/ordering/search.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::conditioning {
namespace {

double most_common(std::span<const double> table) {
  std::vector<double> values(table.begin(), table.end());
  std::erase(values, -kInfinity);
  std::ranges::sort(values);
  std::span<const double> best;
  for (auto run = values.begin(); run != values.end();) {
    const auto end = std::upper_bound(run, values.end(), *run);
    if (end - run > std::ssize(best)) best = {run, end};
    run = end;
  }
  return best.front();
}

class Encoder {
 public:
  Encoder(const exact::LogModel& model, double most_literals)
      : model_(model), states_(model.shape.cardinality), most_literals_(most_literals) {
    out_.constant = model.constant;
  }

  std::optional<Clauses> run(const exact::Cells& cells, const Context& context) && {
    if (!add_all(cells)) return std::nullopt;
    prioritize(context);
    return std::move(out_);
  }

 private:
  // False if there is no room.
  bool add_all(const exact::Cells& cells) {
    for (const State states : states_) {
      if (!has_room(static_cast<double>(states) * states)) return false;
      add_variable(states);
    }
    for (Index f = 0; f < model_.shape.edges.size(); ++f) {
      if (!add_table(model_.shape.edges[f], model_.table(f))) return false;
    }
    if (!cells.joint) {
      for (const Index v : cells.variables) {
        for (State s = 0; s < states_[v]; ++s) out_.cells.push_back(literal(v, s));
      }
      return true;
    }
    if (!has_room(3 * static_cast<double>(cells.size * cells.variables.size()))) return false;
    for (std::size_t cell = 0; cell < cells.size; ++cell) {
      std::vector<Literal> cube;
      for (std::size_t i = 0; i < cells.variables.size(); ++i) {
        const Index v = cells.variables[i];
        cube.push_back(literal(v, static_cast<State>(cell / cells.places[i] % states_[v])));
      }
      out_.cells.push_back(define(cube));
    }
    return true;
  }

  // A search that starts at the root of a bucket tree soon splits the formula. That counts for more
  // the narrower the tree is for its size (Korhonen and Jarvisalo 2021).
  void prioritize(const Context& context) {
    constexpr double kWidest = 0x1p64;
    constexpr double kSearchWork = 3e7;
    constexpr double kWeight = 30;
    constexpr double kHighestRatio = 16;
    out_.priorities.assign(out_.booleans(), 0);
    exact::OrderSearch search(model_.shape, kWidest, context);
    search.improve(kSearchWork);
    const exact::Buckets& buckets = search.best();
    if (!buckets.cost.complete) return;
    std::vector<double> depths(buckets.size(), 0);
    double deepest = 1;
    for (Index b = buckets.size(); b-- > 0;) {
      if (buckets.parent[b] != kNone)
        deepest = std::max(deepest, depths[b] = depths[buckets.parent[b]] + 1);
    }
    const double size = buckets.size();
    const double weight =
        kWeight * std::exp(std::min(kHighestRatio, size / (1 + buckets.cost.width))) / size;
    for (Index b = 0; b < buckets.size(); ++b) {
      const Index v = buckets.order[b];
      for (State s = 0; s < states_[v]; ++s)
        out_.priorities[literal(v, s) / 2] = weight * (1 - depths[b] / deepest);
    }
  }

  [[nodiscard]] bool has_room(double more) const {
    return static_cast<double>(out_.clauses.total()) + more <= most_literals_;
  }
  [[nodiscard]] Literal literal(Index v, State s) const {
    return first_[v] + (states_[v] == 2 ? 1 - s : 2 * s);
  }
  Literal add_boolean() {
    out_.log_weights.resize(out_.log_weights.size() + 2, 0);
    return 2 * (out_.booleans() - 1);
  }

  void add_variable(State states) {
    const Literal first = first_.emplace_back(add_boolean());
    if (states == 2) return;
    std::vector<Literal> any{first};
    while (std::ssize(any) < states) {
      const Literal next = add_boolean();
      for (const Literal other : any) out_.clauses.add(std::array{next ^ 1, other ^ 1});
      any.push_back(next);
    }
    out_.clauses.add(any);
  }

  // A literal that is true just where all of the cube's are.
  Literal define(std::span<const Literal> cube) {
    if (cube.size() == 1) return cube[0];
    const Literal all = add_boolean();
    for (const Literal one : cube) out_.clauses.add(std::array{all ^ 1, one});
    out_.clauses.push(all);
    forbid(cube);
    return all;
  }
  void forbid(std::span<const Literal> cube) {
    for (const Literal one : cube) out_.clauses.push(one ^ 1);
    out_.clauses.close();
  }

  // Each cube grows from one entry, axis by axis. It may take in zeros, which other cubes forbid.
  bool add_table(std::span<const Index> scope, std::span<const double> table) {
    const double usual = most_common(table);
    out_.constant += usual;
    std::vector<bool> covered(table.size());
    std::vector<std::size_t> members;
    std::vector<Literal> cube;
    for (std::size_t entry = 0; entry < table.size(); ++entry) {
      const double value = table[entry];
      if (value == usual || covered[entry]) continue;
      members.assign(1, entry);
      cube.clear();
      for (std::size_t i = scope.size(), stride = 1; i-- > 0; stride *= states_[scope[i]]) {
        const auto own = static_cast<State>(entry / stride % states_[scope[i]]);
        const std::size_t before = members.size();
        bool fits = true;
        for (std::size_t m = 0; m < before && fits; ++m) {
          for (State s = 0; s < states_[scope[i]] && fits; ++s) {
            if (s == own) continue;
            const std::size_t other = members.emplace_back(members[m] + s * stride - own * stride);
            fits = table[other] == -kInfinity || (table[other] == value && !covered[other]);
          }
        }
        if (fits) continue;
        members.resize(before);
        cube.push_back(literal(scope[i], own));
      }
      for (const std::size_t member : members)
        covered[member] = covered[member] || table[member] == value;
      if (value == -kInfinity) {
        forbid(cube);
      } else {
        const Literal bearer = define(cube);
        out_.log_weights[bearer] += value - usual;
      }
      if (!has_room(0)) return false;
    }
    return true;
  }

  const exact::LogModel& model_;
  const std::vector<State>& states_;
  double most_literals_;
  std::vector<Literal> first_;  // per variable
  Clauses out_;
};

}  // namespace

std::optional<Clauses> encode(const exact::LogModel& model, const exact::Cells& cells, double work,
                              const Context& context) {
  constexpr double kWorkPerLiteral = 1000;
  constexpr double kBytesPerLiteral = 200;
  constexpr double kMostLiterals = 1e8;
  return Encoder(model, std::min({work / kWorkPerLiteral, memory_left(context) / kBytesPerLiteral,
                                  kMostLiterals}))
      .run(cells, context);
}

}  // namespace sepset::conditioning
