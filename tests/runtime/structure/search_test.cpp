#include <atomic>
#include <set>

#include "runtime/learning/structure/learn.hpp"
#include "runtime/learning/structure/pc.hpp"
#include "runtime/learning/structure/scores.hpp"
#include "tests/runtime/structure/samples.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

ParentSets dag_of(const Learned& learned) {
  ParentSets dag(learned.scores.size());
  for (const LearnedArc& found : learned.arcs) dag[found.arc.second].push_back(found.arc.first);
  return dag;
}

std::set<std::array<Index, 3>> colliders_of(const ParentSets& dag) {
  std::set<std::array<Index, 3>> colliders;
  for (Index c = 0; c < dag.size(); ++c) {
    for (const Index a : dag[c]) {
      for (const Index b : dag[c]) {
        if (a < b && !contains(dag[a], b) && !contains(dag[b], a)) colliders.insert({a, b, c});
      }
    }
  }
  return colliders;
}

// In the moral graph of the ancestors.
bool separated(const ParentSets& dag, Index a, Index b, const Set& given) {
  std::set<Index> ancestors(given.begin(), given.end());
  ancestors.insert({a, b});
  std::set<Index> reached{a};
  for (std::size_t round = 0; round < 2 * dag.size(); ++round) {
    for (const Index v : std::set(ancestors)) {
      ancestors.insert(dag[v].begin(), dag[v].end());
      Set family = with(dag[v], v);
      std::erase_if(family, [&](Index w) { return contains(given, w); });
      if (std::ranges::any_of(family, [&](Index w) { return reached.contains(w); })) {
        reached.insert(family.begin(), family.end());
      }
    }
  }
  return !reached.contains(b);
}

std::string class_of(const ParentSets& dag) {
  return edges_of(equivalence_class(dag, Constraints(dag.size())), dag.size());
}

Constraints states_first(const Sample& sample, Constraints constraints) {
  for (Index b = 0; b < sample.width(); ++b) {
    for (Index a = 0; a < sample.width(); ++a) {
      if (sample.columns[a].discrete() || !sample.columns[b].discrete()) continue;
      std::erase(constraints.required[b], a);
      constraints.forbidden[b] = with(without(constraints.forbidden[b], a), a);
    }
  }
  return constraints;
}

TEST_CASE("an edge is open if two equivalent graphs that obey the constraints differ on it") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const Index width = 4 + seed % 3;
    const ParentSets dag = random_dag(width, 0.5, random);
    const Constraints constraints =
        seed % 2 == 0 ? Constraints(width) : random_constraints(dag, random);
    const std::vector<Set> skeleton = skeleton_of(dag);
    const auto colliders = colliders_of(dag);
    std::set<Arc> seen;
    const auto note = [&](const ParentSets& other) {
      if (!obeys(other, constraints) || colliders_of(other) != colliders) return;
      for (Index b = 0; b < width; ++b) {
        for (const Index a : other[b]) seen.insert({a, b});
      }
    };
    for_each_dag(width, note, &skeleton);
    Pdag wanted(skeleton);
    for (const auto& [a, b] : seen) {
      if (!seen.contains({b, a})) wanted.direct(a, b);
    }
    CHECK(edges_of(equivalence_class(dag, constraints), width) == edges_of(wanted, width));
    CHECK(colliders_of(wanted.extension()) == colliders);
  }
}

TEST_CASE("PC finds the equivalence class if its tests never err") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const ParentSets dag = random_dag(7, 0.35, random);
    const Constraints constraints =
        seed % 2 == 0 ? Constraints(7) : random_constraints(dag, random);
    const auto oracle = [&](Index a, Index b, const Set& given) {
      return std::optional(separated(dag, a, b, given) ? 1.0 : 0.0);
    };
    const Pattern found = pc(oracle, constraints, 0.01, {});
    CHECK(edges_of(found.graph, 7) == edges_of(equivalence_class(dag, constraints), 7));
    CHECK(found.conflicts == 0);
  }
}

TEST_CASE("whatever its tests say, PC obeys the constraints and ignores the order of the columns") {
  std::size_t conflicts = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Constraints constraints = random_constraints(random_dag(7, 0.5, random), random);
    const auto erratic = [&](Index mirror) {
      return [=](Index a, Index b, const Set& given) {
        const auto bit = [&](Index v) { return 1U << (mirror == 0 ? v : mirror - v); };
        unsigned key = (bit(a) | bit(b)) << 8;
        for (const Index v : given) key |= bit(v);
        return std::optional(random.uniform_at(key));
      };
    };
    const Pattern found = pc(erratic(0), constraints, 0.9, {});
    conflicts += found.conflicts;
    CHECK(obeys(found.graph.extension(), constraints));
    CHECK(order_topologically(found.graph.extension()).cycle.empty());
    const Pdag forwards = pc(erratic(0), Constraints(7), 0.9, {}).graph;
    const Pdag backwards = pc(erratic(6), Constraints(7), 0.9, {}).graph;
    for (Index a = 0; a < 7; ++a) {
      Set mirrored;
      for (const Index b : backwards.neighbours(6 - a)) mirrored = with(mirrored, 6 - b);
      CHECK(forwards.neighbours(a) == mirrored);
    }
  }
  CHECK(conflicts > 0);
}

TEST_CASE("the search and the tree are the best of all graphs") {
  const Context context;
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    Random random(seed);
    const Index width = seed < 3 ? 5 : 4;
    std::vector<std::uint32_t> states(width);
    for (std::uint32_t& count : states)
      count = seed % 3 == 2 && random.below(2) == 0 ? 0 : 2 + random.below(2);
    const Sample sample = draw_sample(random_dag(width, 0.7, random), states, 300, random);
    const bool tree = seed % 2 == 1;
    Constraints constraints =
        states_first(sample, random_constraints(random_dag(width, 0.4, random), random));
    constraints.max_parents = tree ? 1 : 2 + seed % 4;
    for (Set& parents : constraints.required)
      parents.resize(std::min(parents.size(), constraints.max_parents));
    const StructureSettings settings{tree ? StructureMethod::tree : StructureMethod::search,
                                     seed % 6 == 4 ? StructureScore::bdeu : StructureScore::bic};
    Scores scores(sample, settings.score, context);
    const auto score_of = [&](const ParentSets& dag) {
      double sum = 0;
      for (Index v = 0; v < width; ++v)
        sum += scores.of(v, dag[v]) + (tree ? scores.penalty(v, dag[v]) : 0);
      return sum;
    };
    double best = kNoScore;
    for_each_dag(width, [&](const ParentSets& dag) {
      if (obeys(dag, constraints)) best = std::max(best, score_of(dag));
    });
    const ParentSets found = dag_of(learn(sample, constraints, settings, context));
    CHECK(obeys(found, constraints));
    CHECK(order_topologically(found).cycle.empty());
    CHECK(score_of(found) == Approx(best).epsilon(1e-9));
  }
}

TEST_CASE("two parents are found that tell nothing one by one") {
  Random random(1);
  Sample sample = draw_sample(ParentSets(12), std::vector<std::uint32_t>(12, 2), 500, random);
  for (std::size_t row = 0; row < sample.rows(); ++row) {
    sample.columns[5].codes[row] = sample.columns[2].codes[row] ^ sample.columns[9].codes[row];
  }
  const ParentSets found = dag_of(learn(sample, Constraints(12), {}, {}));
  CHECK((found[5] == Set{2, 9} || found[2] == Set{5, 9} || found[9] == Set{2, 5}));
}

TEST_CASE("a planted network is recovered, also where cells are missing at random") {
  const ParentSets planted{{}, {}, {0, 1}, {2}, {2}, {3}, {4, 5}, {6}};
  const auto states = GENERATE(std::vector<std::uint32_t>(8, 3), std::vector<std::uint32_t>(8, 0),
                               std::vector<std::uint32_t>{2, 2, 2, 3, 0, 0, 0, 0});
  const auto method = GENERATE(StructureMethod::search, StructureMethod::pc);
  Random random(5);
  Sample sample = draw_sample(planted, states, 5000, random);
  const Constraints constraints = states_first(sample, Constraints(8));
  CHECK(class_of(dag_of(learn(sample, constraints, {method}, {}))) == class_of(planted));

  // Fewer than one row in five stays whole.
  for (Column& column : sample.columns) {
    for (std::size_t row = 0; row < sample.rows(); ++row) {
      if (random.uniform() > 0.2) continue;
      if (column.discrete()) column.codes[row] = column.states;
      if (!column.discrete()) column.numbers[row] = std::nan("");
    }
  }
  CHECK(class_of(dag_of(learn(sample, constraints, {method}, {}))) == class_of(planted));
}

TEST_CASE("neither the threads nor the order of the rows change a network") {
  Random random(2);
  Sample sample =
      draw_sample(random_dag(8, 0.3, random), std::vector<std::uint32_t>(8, 3), 1500, random);
  for (std::size_t row = 0; row < sample.rows(); ++row) sample.columns[row % 4].codes[row] = 3;
  std::vector<Index> backwards(sample.rows());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  for (const auto method : {StructureMethod::search, StructureMethod::pc}) {
    const Learned one = learn(sample, Constraints(8), {method}, {.threads = 1});
    const Learned two = learn(sample.select(backwards), Constraints(8), {method}, {.threads = 2});
    CHECK(dag_of(one) == dag_of(two));
    CHECK(one.scores == two.scores);
  }
}

TEST_CASE("an interrupt leaves a network that obeys the constraints") {
  Random random(4);
  const ParentSets dag = random_dag(10, 0.3, random);
  const Sample sample = draw_sample(dag, std::vector<std::uint32_t>(10, 2), 500, random);
  const Constraints constraints = random_constraints(dag, random);
  const auto method = GENERATE(StructureMethod::search, StructureMethod::pc, StructureMethod::tree);
  std::atomic<bool> interrupted = false;
  Context context{.interrupted = &interrupted};
  context.progress = [&](std::string_view, double fraction) {
    interrupted = interrupted || fraction > 0;
  };
  const Learned learned = learn(sample, constraints, {method}, context);
  CHECK(learned.stopped);
  CHECK(obeys(dag_of(learned), constraints));
}

}  // namespace
}  // namespace sepset::test
