#include "compiler/grounding/start.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/grounding/evidence_builder.hpp"

namespace sepset::semantics {
namespace {

bool takes_start(const Engine& engine) {
  return std::visit(
      []<class Options>(const Options&) {
        return std::ranges::count(
                   std::array{AutoOptions::kName, GibbsOptions::kName, NewtonOptions::kName,
                              IcmOptions::kName, AnnealOptions::kName, ExpansionOptions::kName,
                              SwapOptions::kName, TrwsOptions::kName, SearchOptions::kName},
                   Options::kName) > 0;
      },
      engine);
}

class StartBuilder {
 public:
  StartBuilder(Session& session, const Query& query)
      : model_(session.model()),
        s_(session, std::make_shared<const Frame>()),
        builder_(model_, EvidenceBuilder::Mode::starting) {
    Evidence evidence = model_.evidence;
    evidence.overlay(query.evidence);
    std::vector<std::size_t> defined(model_.variables.size());
    for (const Term& term : model_.terms) {
      if (term.kind == Term::Kind::deterministic)
        defined[model_.declaration_of(term.scope.back()[0])] += term.count;
    }
    for (std::size_t i = 0; i < defined.size(); ++i) {
      const Variable& variable = model_.variables[i];
      if (defined[i] == variable.range.count || evidence.wholly_observed(variable)) continue;
      hidden_.push_back(i);
      if (variable.domain.kind() == Domain::Kind::real) numbers_.push_back(i);
    }
    if (numbers_.empty()) numbers_ = hidden_;
  }

  Evidence build(const ast::Setting& option) {
    if (numbers_.empty()) fail(option.name.span, "this query has no hidden variable to start");
    if (const auto* map = std::get_if<ast::Map>(&option.value.node)) {
      for (std::size_t k = 0; k < map->keys.size(); ++k)
        assign(named(map->keys[k]), value_of(map->values[k]));
    } else if (const Value value = value_of(option.value); is_sequence(value)) {
      assign(shaped_like(value), value);
    } else {
      if (value.is<Map>()) {
        fail(value.span, "a start by name has to be written out here",
             "as in 'start = {x: guess, y: 0}'");
      }
      for (const std::size_t i : numbers_) {
        if (model_.variables[i].domain.simplex_parts() == nullptr) assign(i, value);
      }
    }
    Evidence start = builder_.finish();
    for (const std::size_t i : numbers_) require_unit_rows(model_.variables[i], start, option);
    return start;
  }

 private:
  Value value_of(const ast::Expr& expr) {
    Value value = evaluate(s_, expr, nullptr);
    if (value.is<Variables>() || dependence_of(value) != 0)
      fail(expr.span,
           "a start is a constant or data, and cannot depend on a variable or a parameter");
    return value;
  }

  void assign(std::size_t declaration, const Value& value) {
    builder_.assign(s_, {declared_from(model_.variables[declaration], declaration), 0, 0.0}, value);
  }

  [[nodiscard]] std::size_t named(const ast::Expr& key) const {
    const auto* word = std::get_if<ast::Identifier>(&key.node);
    const auto* quoted = std::get_if<ast::String>(&key.node);
    if (word == nullptr && quoted == nullptr)
      fail(key.span, "a key of 'start' is the name of a variable", "as in {x: guess, y: 0}");
    const std::string& name = word != nullptr ? word->name : quoted->value;
    const std::optional<std::size_t> found = model_.find(name);
    if (!found) {
      std::vector<std::string> names;
      names.reserve(hidden_.size());
      for (const std::size_t i : hidden_) names.push_back(model_.variables[i].name);
      fail(key.span, fmt::format("there is no variable '{}'", name), spelling_hint(name, names));
    }
    if (!std::ranges::binary_search(hidden_, *found))
      fail(key.span, fmt::format("'{}' is observed or defined, so it has no start", name));
    return *found;
  }

  std::size_t shaped_like(const Value& value) {
    const std::vector<std::size_t> shape = shape_of(s_, value);
    std::vector<std::size_t> found = numbers_;
    std::erase_if(found, [&](std::size_t i) {
      return declared_from(model_.variables[i], i)->shape != shape;
    });
    if (found.size() == 1) return found[0];
    if (numbers_.size() == 1) return numbers_[0];  // for the message about its shape
    const std::string& example = model_.variables[(found.empty() ? numbers_ : found)[0]].name;
    fail(value.span,
         found.empty() ? fmt::format("no array of hidden numbers has the shape {} of this start",
                                     format_shape(shape))
                       : fmt::format("this start would fit both '{}' and '{}'", example,
                                     model_.variables[found[1]].name),
         fmt::format("name the variables, as in 'start = {{{}: ...}}'", example));
  }

  static void require_unit_rows(const Variable& variable, const Evidence& start,
                                const ast::Setting& option) {
    constexpr double kRounded = 0.01;
    const Domain* const parts = variable.domain.simplex_parts();
    if (parts == nullptr) return;
    for (auto rest = start.values(variable); !rest.empty(); rest = rest.subspan(parts->size())) {
      const double sum = std::accumulate(rest.begin(), rest.begin() + parts->size(), 0.0);
      if (std::abs(sum - 1) <= kRounded) continue;
      fail(option.value.span,
           fmt::format("'{}' is a simplex, but a row of its start sums to {:.6g}", variable.name,
                       sum));
    }
  }

  const Model& model_;
  Specializer s_;
  EvidenceBuilder builder_;
  std::vector<std::size_t> hidden_;   // declarations
  std::vector<std::size_t> numbers_;  // those of them that are real
};

}  // namespace

void ground_start(Session& session, const ast::Query& written, Query& query) {
  if (!written.engine) return;
  bool seen = false;
  for (const ast::Setting& option : written.engine->options) {
    if (option.name.text != kStartOption) continue;
    if (std::exchange(seen, true)) fail(option.name.span, "'start' is set twice");
    if (!takes_start(query.engine)) {
      fail(option.name.span, fmt::format("'{}' takes no start", written.engine->name.text),
           "auto, gibbs, newton, icm, anneal, expansion, swap, trws and search take one");
    }
    query.start = StartBuilder(session, query).build(option);
  }
}

}  // namespace sepset::semantics
