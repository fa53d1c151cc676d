#include <bit>
#include <cmath>
#include <map>

#include "compiler/independence/separation.hpp"
#include "tests/compiler/independence/reference.hpp"
#include "tests/compiler/independence/sketch.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

struct Sets {
  Bits left = 0;
  Bits right = 0;
  Bits given = 0;
};

Sets random_sets(Random& random, VarId size, double given_share) {
  const VarId a = random.below(size);
  Sets sets{1U << a, 1U << ((a + 1 + random.below(size - 1)) % size)};
  for (VarId v = 0; v < size; ++v) {
    if (((sets.left | sets.right) >> v & 1) != 0) continue;
    const double draw = random.uniform();
    if (draw < given_share) sets.given |= 1U << v;
    if (draw > 0.9) (draw > 0.95 ? sets.left : sets.right) |= 1U << v;
  }
  return sets;
}

// The size of a smallest subset of `candidates` that passes `test`, or -1.
template <class Test>
int smallest_subset(Bits candidates, Test test) {
  int best = -1;
  for (Bits subset = candidates;; subset = (subset - 1) & candidates) {
    if ((best < 0 || std::popcount(subset) < best) && test(subset)) best = std::popcount(subset);
    if (subset == 0) return best;
  }
}

// Random tables for every node, hidden ones too; the weight of each state of the variables.
std::vector<double> random_joint(const Reference& graph, VarId variables, const Random& random) {
  std::vector<double> joint(std::size_t{1} << variables, 0.0);
  const Reference::Set free = (Reference::bit(graph.size()) - 1) & ~graph.terms();
  for (Reference::Set state = free;; state = (state - 1) & free) {
    double weight = 1;
    for (VarId n = 0; n < graph.size(); ++n) {
      const double off = 0.05 + 0.9 * random.keyed(n).uniform_at(state & graph.parents(n));
      weight *= Reference::has(state, n) ? 1 - off : off;
    }
    joint[state & (joint.size() - 1)] += weight;
    if (state == 0) return joint;
  }
}

// The largest |ln P(a, b | c) / P(a | c) P(b | c)|.
double dependence(const std::vector<double>& joint, const Sets& sets) {
  const auto margin = [&](Bits kept) {
    std::vector<double> sums(joint.size(), 0.0);
    for (Bits state = 0; state < joint.size(); ++state) sums[state & kept] += joint[state];
    return [sums, kept](Bits state) { return sums[state & kept]; };
  };
  const auto abc = margin(sets.left | sets.right | sets.given);
  const auto ac = margin(sets.left | sets.given);
  const auto bc = margin(sets.right | sets.given);
  const auto c = margin(sets.given);
  double worst = 0;
  for (Bits s = 0; s < joint.size(); ++s) {
    worst = std::max(worst, std::abs(std::log(abc(s) * c(s) / (ac(s) * bc(s)))));
  }
  return worst;
}

TEST_CASE("separation agrees with path enumeration and with the moralized ancestral graph") {
  int separated = 0;
  int long_paths = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const Sketch sketch = random_sketch(seed, 7);
    const Reference reference(sketch.model);
    Random random = Random(seed).keyed(1);
    for (int i = 0; i < 5; ++i) {
      const auto [left, right, given] = random_sets(random, 7, 0.3);
      const Separation got = test_separation(sketch.model, sketch.question(left, right, given), {});
      const auto paths = reference.open_paths(left, right, given);
      REQUIRE(got.separated == paths.empty());
      REQUIRE(got.separated == reference.separated_in_moral_graph(left, right, given));
      REQUIRE_FALSE(got.explanation.empty());
      separated += got.separated ? 1 : 0;
      if (got.separated) continue;
      long_paths += got.path.size() > 3 ? 1 : 0;
      REQUIRE(std::count(paths.begin(), paths.end(), Reference::Path{got.path, got.steps}) > 0);
      REQUIRE(std::none_of(paths.begin(), paths.end(), [&](const Reference::Path& path) {
        return path.variables.size() < got.path.size();
      }));
    }
  }
  CHECK(separated > 300);
  CHECK(long_paths > 30);
}

TEST_CASE("with random numbers, exactly the separated sets are independent") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    const Sketch sketch = random_sketch(seed, 6);
    Random random = Random(seed).keyed(2);
    const std::vector<double> joint = random_joint(Reference(sketch.model), 6, random);
    for (int i = 0; i < 6; ++i) {
      const Sets sets = random_sets(random, 6, 0.3);
      const auto question = sketch.question(sets.left, sets.right, sets.given);
      const double strength = dependence(joint, sets);
      CAPTURE(strength);
      REQUIRE(test_separation(sketch.model, question, {}).separated == (strength < 1e-12));
    }
  }
}

TEST_CASE("no set smaller than the blanket separates the targets from the rest") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const Sketch sketch = random_sketch(seed, 7);
    const Reference reference(sketch.model);
    Random random = Random(seed).keyed(3);
    const Sets sets = random_sets(random, 7, 0);
    const Bits targets = seed % 2 == 0 ? sets.left : sets.left | sets.right;
    const Bits others = 0x7F & ~targets;
    const auto shields = [&](Bits set) {
      return reference.separated_in_moral_graph(targets, others & ~set, set);
    };
    const Bits blanket = bits_of(markov_blanket(sketch.model, sketch.targets(targets)));
    REQUIRE((blanket & targets) == 0);
    REQUIRE(shields(blanket));
    REQUIRE(std::popcount(blanket) == smallest_subset(others, shields));
  }
}

TEST_CASE("a separator is as small as the best of all subsets") {
  std::map<int, int> sizes;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    const Sketch sketch = random_sketch(seed, 9);
    const Reference reference(sketch.model);
    Random random = Random(seed).keyed(4);
    const Sets sets = random_sets(random, 9, 0.1);
    const Bits excluded = random.below(512) & random.below(512) & random.below(512);
    const Bits candidates = 0x1FF & ~(sets.left | sets.right | sets.given | excluded);
    const auto separates = [&](Bits set) {
      return reference.separated_in_moral_graph(sets.left, sets.right, sets.given | set);
    };
    const auto got =
        smallest_separator(sketch.model, sketch.question(sets.left, sets.right, sets.given),
                           sketch.targets(excluded), {});
    const int best = smallest_subset(candidates, separates);
    ++sizes[best];
    REQUIRE((got ? static_cast<int>(got->size()) : -1) == best);
    if (!got) continue;
    REQUIRE((bits_of(*got) & ~candidates) == 0);
    REQUIRE(separates(bits_of(*got)));
  }
  for (const int size : {-1, 0, 1, 2, 3}) CHECK(sizes[size] > 0);
}

// Small graphs seldom make the flow take back a path that it has pushed; sparse larger ones do.
TEST_CASE("a separator has the same size from either side, and shrinks by what is given of it") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Sketch sketch;
    const VarId size = 120;
    sketch.declare("v", {{.size = size}});
    for (VarId i = 0; i < 170; ++i) {
      const VarId a = 2 + random.below(size - 2);
      const VarId b = i < 24 ? i % 2 : 2 + random.below(size - 2);
      if (a != b) sketch.link(a, b);
    }
    SeparationQuestion question{{sketch.element(0)}, {sketch.element(1)}};
    const std::vector<VarId> cut = smallest_separator(sketch.model, question, {}, {}).value();
    std::swap(question.left, question.right);
    REQUIRE(smallest_separator(sketch.model, question, {}, {})->size() == cut.size());
    // Giving one of its variables in advance must leave exactly one fewer to find.
    for (const VarId v : cut) {
      question.given.push_back(sketch.element(v));
      REQUIRE(smallest_separator(sketch.model, question, {}, {})->size() ==
              cut.size() - question.given.size());
    }
    REQUIRE(test_separation(sketch.model, question, {}).separated);
  }
}

TEST_CASE("the implied independencies hold, and cover every pair that can be separated") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const Sketch sketch = random_sketch(seed, 6);
    const Reference reference(sketch.model);
    const ImpliedIndependencies implied = implied_independencies(sketch.model, 1);
    REQUIRE(implied.complete());
    std::vector<Bits> apart(6, 0);
    for (const auto& [v, others, given] : implied.statements) {
      REQUIRE(bits_of(others) != 0);
      REQUIRE(reference.separated_in_moral_graph(1U << v, bits_of(others), bits_of(given)));
      apart[v] |= bits_of(others);
    }
    for (VarId a = 0; a < 6; ++a) {
      for (VarId b = 0; b < a; ++b) {
        const bool separable = smallest_subset(0x3F & ~(1U << a | 1U << b), [&](Bits set) {
                                 return reference.separated_in_moral_graph(1U << a, 1U << b, set);
                               }) >= 0;
        REQUIRE(separable == (((apart[a] >> b | apart[b] >> a) & 1) != 0));
      }
    }
  }
}

TEST_CASE("with latent and selected variables, the statements are those that cases can show") {
  constexpr VarId kSize = 7;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Model model = random_sketch(seed, kSize).model;
    std::erase_if(model.terms, [](const Term& term) {
      return !term.has_child() && term.kind != Term::Kind::confounded;
    });
    Random random(seed + 1000);
    for (VarId v = 0; v < kSize; ++v) {
      const double draw = random.uniform();
      if (draw < 0.3) model.marks.latent.push_back(v);
      if (draw > 0.9) model.marks.selected.push_back(v);
    }
    const Bits selected = bits_of(model.marks.selected);
    const Bits seen = ((1U << kSize) - 1) & ~selected & ~bits_of(model.marks.latent);
    const Reference reference(model);
    std::vector<Bits> apart(kSize, 0);
    for (const auto& [v, others, given] : implied_independencies(model, 1).statements) {
      REQUIRE(((bits_of(others) | 1U << v) & ~seen) == 0);
      REQUIRE((bits_of(given) & ~seen) == selected);
      REQUIRE(reference.separated_in_moral_graph(1U << v, bits_of(others), bits_of(given)));
      apart[v] |= bits_of(others);
    }
    for (VarId a = 0; a < kSize; ++a) {
      for (VarId b = 0; b < a; ++b) {
        const Bits pair = 1U << a | 1U << b;
        if ((pair & ~seen) != 0) continue;
        const bool separable =
            smallest_subset(seen & ~pair, [&](Bits set) {
              return reference.separated_in_moral_graph(1U << a, 1U << b, set | selected);
            }) >= 0;
        REQUIRE(separable == (((apart[a] >> b | apart[b] >> a) & 1) != 0));
      }
    }
  }
}

}  // namespace
}  // namespace sepset::test
