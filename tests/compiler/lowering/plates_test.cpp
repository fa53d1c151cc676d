#include <fmt/core.h>

#include <cmath>

#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

// Statements over an index, written `@`, that runs from 0 to 2.
class Writer {
 public:
  explicit Writer(std::uint64_t seed) : random_(seed) {}

  std::string statement() {
    return expand(pick({"energy N", "energy N + N", "energy w[@] * N", "factor 1 + abs(N)",
                        "require C or z == 1", "y[@] ~ Bernoulli(sigmoid(N))", "y[@] := C",
                        "y[@] ~ Normal(N, 2)", "y[@] ~ if C then rows[@] else rows[x[I]]"}),
                  3);
  }

 private:
  std::string pick(std::initializer_list<const char*> options) {
    return options.begin()[random_.below(options.size())];
  }

  std::string number(int depth) {
    if (depth == 0) return pick({"x[@]", "x[I]", "z", "@", "w[I]", "2", "w[z]", "x[0]"});
    return pick({"(N + N)", "(N - N)", "(N * N)", "(-N)", "(N / 2)", "min(N, N)",
                 "(if C then N else N)", "(C)", "[N, N, N][I]", "sum(x[k] * w[k] for k in 0..<@)",
                 "x[z]", "N", "table(@, z) { 0, _: N; _, 1: N; _, _: 1 }",
                 "(if @ > 0 then x[@ - 1] else N)", "(if z > @ then w[@ + 1] * x[@ + 1] else 0)"});
  }

  std::string expand(const std::string& pattern, int depth) {
    const int next = std::max(depth - 1, 0);
    std::string text;
    for (std::size_t k = 0; k < pattern.size(); ++k) {
      const char c = pattern[k];
      if (c == 'N' && pattern[k + 1] != 'o') {
        text += expand(number(next), next);
      } else if (c == 'C') {
        text += expand(next == 0 ? pick({"@ == 1", "x[@] == 1", "w[@] > 0"})
                                 : pick({"N < N", "N == N", "(C and C)", "(C or C)", "(not C)"}),
                       next);
      } else if (c == 'I') {
        text += pick({"@", "2 - @", "(@ + 1) % 3", "1", "z", "@ + (z == 5)", "min(@ + z, 2)"});
      } else {
        text += c;
      }
    }
    return text;
  }

  Random random_;
};

const std::string kHead =
    "var x[3], z : 0..1\nvar y[3] : bool\nconst w = [0.5, -1, 2]\n"
    "const rows = [[0.1, 0.9], [1, 0], [0.6, 0.4]]\n";

std::string with_index(std::string text, const std::string& index) {
  for (std::size_t at = 0; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, index);
  return text + "\n";
}

std::string scopes_with_variables(const Model& model) {
  std::string scopes = scopes_of(model);
  return scopes.erase(0, scopes.find_first_not_of(';'));
}

// What the evidence leaves of the energies of every joint state, in the order of `energies`.
std::vector<double> restricted(const Model& model, const Evidence& evidence,
                               const std::vector<double>& all) {
  std::vector<double> left;
  for (std::size_t joint = 0; joint < all.size(); ++joint) {
    bool present = true;
    bool agrees = true;
    for (VarId v = 0; v < model.variable_count(); ++v) {
      const Variable& variable = model.variable_of(v);
      const std::span<const double> seen = evidence.values(variable);
      const auto state = static_cast<double>(joint >> (model.variable_count() - 1 - v) & 1);
      if (seen.empty() || std::isnan(seen[v - variable.range.first])) continue;
      if (seen[v - variable.range.first] != state)
        (evidence.wholly_observed(variable) ? present : agrees) = false;
    }
    if (present) left.push_back(agrees ? all[joint] : kInfinity);
  }
  return left;
}

const FactorGroup& only_group(const Lowered& lowered) {
  REQUIRE(lowered.graph.groups.size() == 1);
  return lowered.graph.groups[0];
}

const std::string kImage =
    "const G = grid(3, 4)\nconst w = [[r + 2 * c for c in 0..<4] for r in 0..<3]\nvar x[G] : "
    "0..<8\n";

}  // namespace

TEST_CASE("a plate means what its instances mean written out, and evidence only restricts it") {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const std::string statement = Writer(seed).statement();
    INFO(statement);
    const Model plate =
        compile_text(kHead + "plate i in 0..<3 {\n" + with_index(statement, "i") + "}");
    const Model unrolled = compile_text(kHead + with_index(statement, "0") +
                                        with_index(statement, "1") + with_index(statement, "2"));
    CHECK(scopes_with_variables(plate) == scopes_with_variables(unrolled));
    const std::vector<double> all = energies(lower(unrolled, {}, {.wide_tables = true}, {}).graph);
    CHECK(agree(energies(lower(plate, {}, {}, {}).graph), all));

    Random random(seed);
    Evidence evidence;
    const std::uint32_t odds = 1 + random.below(3);
    for (VarId v = 0; v < plate.variable_count(); ++v) {
      if (random.below(4) < odds) CHECK(evidence.observe(plate.variable_of(v), v, random.below(2)));
    }
    const std::vector<double> wanted = restricted(plate, evidence, all);
    try {
      const Lowered lowered = lower(plate, evidence, {}, {});
      CHECK(agree(energies(lowered.graph), wanted));
    } catch (const NoAnswer&) {
      CHECK(wanted == std::vector<double>(wanted.size(), kInfinity));
    }
  }
}

TEST_CASE("a grid's edges stay one group with implicit columns and one table") {
  for (const char* term :
       {"energy min(abs(x[p] - x[q]), 2)", "factor 1 + (x[p.row, p.col] == x[q.row, q.col])"}) {
    const Lowered lowered = lower_text(
        fmt::format("{}plate (p, q) in edges(G) {{ {} }}\nobserve x[1, 1] = 5", kImage, term));
    const FactorGroup& group = only_group(lowered);
    CHECK(group.count == 17);
    CHECK(group.scope[0].kind == IndexColumn::Kind::edge_from);
    CHECK(group.scope[1].kind == IndexColumn::Kind::edge_to);
    CHECK(group.tables.layout == Tables::Layout::shared);
    CHECK(lowered.graph.clamp_of(5) == 5);
    CHECK(lowered.graph.blocks[0].cols == 4);
  }
}

TEST_CASE("a weight that depends only on data costs one number per edge") {
  for (const char* energy :
       {"(x[p] != x[q]) * w[p]", "-w[q] * abs(x[p] - x[q]) / (1 + w[p]) / 2",
        "if x[p] == x[q] then 0 else w[p]", "if w[p] > 3 then 2 * (x[p] != x[q]) else x[p] != x[q]",
        "w[p] * (x[p] != x[q]) + w[q] * abs(x[p] - x[q])"}) {
    INFO(energy);
    const Lowered scaled =
        lower_text(fmt::format("{}plate (p, q) in edges(G) {{ energy {} }}", kImage, energy));
    const Lowered packed = lower_text(
        fmt::format("{}plate (p, q) in edges(G) {{ energy min({}, inf) }}", kImage, energy));
    CHECK(only_group(packed).tables.layout == Tables::Layout::packed);
    for (const FactorGroup& group : scaled.graph.groups)
      CHECK(group.tables.layout == Tables::Layout::scaled);
    const std::vector<State> states{0, 3, 3, 1, 7, 2, 3, 1, 0, 5, 5, 6};
    CHECK(energy_of(scaled.graph, states) == Approx(energy_of(packed.graph, states)));
  }
}

TEST_CASE("an observed pixel costs one unary entry per label") {
  for (const char* domain : {"real", "0..20"}) {
    const Lowered lowered = lower_text(
        fmt::format("{}var y[G] : {}\nplate p in G {{ y[p] ~ Normal(x[p], 2) }}\nobserve y = w",
                    kImage, domain));
    const FactorGroup& group = only_group(lowered);
    CHECK(lowered.first == std::vector<std::optional<VarId>>{0, std::nullopt});
    CHECK(group.shape == std::vector<State>{8});
    CHECK(group.scope[0].kind == IndexColumn::Kind::affine);
    CHECK(group.tables.values->size() == 12 * 8);
    CHECK_FALSE(group.conditional);
  }
}

TEST_CASE("a large image's likelihood becomes energies, with the same numbers") {
  const Model model = compile_text(R"(
    const G = grid(256, 256)
    var x[G], y[G] : bool
    plate p in G {
      y[p] ~ Bernoulli(if x[p] then 1 else 0.2)
      observe y[p] = p.col % 3 == 0
    })");
  const Tables ours = lower(model, model.evidence, {}, {}).graph.groups.at(0).tables;
  const Tables plain =
      lower(model, model.evidence, {.wide_tables = true}, {}).graph.groups.at(0).tables;
  CHECK(ours.scale == Tables::Scale::energy);
  CHECK(plain.scale == Tables::Scale::weight);
  for (std::size_t pixel = 0; pixel < 3; ++pixel) {
    for (const std::size_t state : {0, 1})
      CHECK(ours.energy(pixel, state) == plain.energy(pixel, state));
  }
}

TEST_CASE("an energy that is a sum goes to its parts") {
  const Lowered lowered = lower_text(
      "var x[50] : {-1, 1}\nfn whole(e) = e\n"
      "energy 3 - whole(sum(x[i] * x[i - 1] for i in 1..<50)) / 2");
  CHECK(lowered.graph.variable_count() == 50);
  CHECK(lowered.graph.factor_count() == 49);
  CHECK(energy_of(lowered.graph, std::vector<State>(50, 0)) == 3 - 24.5);
  CHECK(lowered.origins == std::vector<std::optional<std::size_t>>(49, 0));
}

TEST_CASE("given tables are shared where no evidence touches them, and sliced where it does") {
  Model model;
  for (const char* name : {"a", "b", "c", "d"}) model.add_variable({name, Domain::boolean()});
  model.terms.push_back({.kind = Term::Kind::conditional,
                         .scope = {IndexColumn::single(0), IndexColumn::single(1)},
                         .tables = Tables::shared(Tables::Scale::weight, {0.1, 0.9, 0.7, 0.3})});
  model.terms.push_back({.count = 3,
                         .scope = {IndexColumn::affine(0, 1), IndexColumn::listed(0, {3, 2, 3})},
                         .tables = Tables::packed(Tables::Scale::weight, 4,
                                                  {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})});
  const Lowered free = lower(model, {}, {}, {});
  CHECK(free.graph.groups[0].tables.values == model.terms[0].tables->values);
  CHECK(free.graph.groups[1].tables.values == model.terms[1].tables->values);

  for (unsigned mask = 1; mask < 16; ++mask) {
    Evidence evidence;
    for (VarId v = 0; v < 4; ++v) {
      if ((mask >> v & 1) != 0) CHECK(evidence.observe(model.variables[v], v, (mask + v) % 3 % 2));
    }
    const Lowered lowered = lower(model, evidence, {}, {});
    CHECK(agree(energies(lowered.graph), restricted(model, evidence, energies(free.graph))));
    if ((mask & 2) == 0) CHECK(lowered.graph.groups[0].conditional);
  }

  Evidence soft;
  CHECK(soft.set_likelihood(model.variables[3], 3, {1, 0.5}));
  CHECK(energies(lower(model, soft, {}, {}).graph)[1] ==
        Approx(energies(free.graph)[1] + std::log(2)));
}
