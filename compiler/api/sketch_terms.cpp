// Which variables of a sketch share a term, and the plates that run over them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/api/sketch.hpp"
#include "compiler/checking/session.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/formats/spelling.hpp"
#include "compiler/grounding/dependencies.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/quote.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

struct Arrow {
  VarId child;
  VarId parent;
  const Term* term;
};

// An arrow as it is written, which stands for all its instances.
struct WrittenArrow {
  std::string_view parent;
  std::string_view child;
  std::size_t binders = 0;  // the indices of the plates around it
  std::size_t instances = 0;
};

// The elements of a declaration whose arrows come from the same statements.
struct Siblings {
  std::vector<VarId> children;
  std::vector<VarId> parents;  // of each child in turn
  std::vector<const Term*> arrows;
};

class TermFinder {
 public:
  TermFinder(const Sketch& sketch, const Context& context)
      : sketch_(sketch), model_(sketch.model), context_(context), bare_(find_bare(model_)) {
    note_arrows(sketch.environment->file.statements, 0);
    gather_arrows();
  }

  std::vector<ImplicitTerm> run(const std::vector<bool>& given) {
    refuse_other_edges();
    std::vector<ImplicitTerm> terms;
    for (std::size_t d = 0; d < model_.variables.size(); ++d) {
      context_.throw_if_stopped();
      for (const Siblings& siblings : siblings_in(d, given)) {
        require_room(terms.emplace_back(term_for(d, siblings)));
      }
    }
    return terms;
  }

 private:
  void note_arrows(const std::vector<ast::Statement>& statements, std::size_t binders) {
    for (const ast::Statement& statement : statements) {
      if (const auto* plate = std::get_if<ast::Plate>(&statement.node)) {
        std::size_t inner = binders;
        for (const ast::Binder& binder : plate->clauses.binders) inner += binder.names.size();
        note_arrows(plate->body, inner);
      }
      const auto* edges = std::get_if<ast::Edges>(&statement.node);
      for (std::size_t k = 0; edges != nullptr && k < edges->kinds.size(); ++k) {
        const Span from = edges->nodes[k].span;
        written_[from.text().data()] = {from.text(), edges->nodes[k + 1].span.text(), binders};
      }
    }
  }

  // By child, and then as written.
  void gather_arrows() {
    double count = 0;
    for (const Term& term : model_.terms) {
      if (term.kind != Term::Kind::arrow) continue;
      count += static_cast<double>(term.count);
      context_.require_memory(2 * count * sizeof(Arrow), "the arrows");
      written_.at(term.span.text().data()).instances += term.count;
      for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> ends) {
        if (bare_[ends[1]]) arrows_.push_back({ends[1], ends[0], &term});
      });
    }
    std::ranges::stable_sort(arrows_, {}, &Arrow::child);
  }

  void refuse_other_edges() const {
    for (const Term& term : model_.terms) {
      if (term.kind != Term::Kind::confounded) continue;
      throw InputError(error_at(term.span,
                                "a fit has no parameters for a hidden cause without states",
                                "declare the cause as a variable, and make it a parent of both"));
    }
    for (const auto& [term, i] : semantics::edges_without_numbers(model_, context_)) {
      const VarId to = term->scope[1][i];
      if (term->kind == Term::Kind::link) {
        throw InputError(error_at(term->span, "a fit makes tables for arrows, not for this edge",
                                  "write an 'energy' over both ends, with a 'param' in it"));
      }
      if (bare_[to]) continue;
      throw InputError(error_at(
          term->span,
          fmt::format("'{}' is in an undirected term, so a fit gives it no table for this arrow",
                      model_.name_of(to)),
          "give it a '~' with a 'param' in it"));
    }
  }

  [[nodiscard]] const Domain& domain_of(std::size_t d) const {
    const auto inferred = sketch_.domains.find(d);
    return inferred == sketch_.domains.end() ? model_.variables[d].domain : inferred->second;
  }

  std::vector<Siblings> siblings_in(std::size_t d, const std::vector<bool>& given) {
    const Variable& variable = model_.variables[d];
    std::vector<Siblings> found;
    std::map<std::vector<const char*>, std::size_t> by_statements;
    std::vector<const char*> statements;
    std::vector<const Term*> terms;
    std::vector<VarId> parents;
    for (VarId v = variable.range.first; v < variable.range.end(); ++v) {
      statements.clear();
      terms.clear();
      parents.clear();
      for (; next_ < arrows_.size() && arrows_[next_].child == v; ++next_) {
        const Arrow& arrow = arrows_[next_];
        if (std::ranges::find(parents, arrow.parent) != parents.end()) continue;
        statements.push_back(arrow.term->span.text().data());
        terms.push_back(arrow.term);
        parents.push_back(arrow.parent);
      }
      const bool unsuited =
          domain_of(d).kind() == Domain::Kind::integer || domain_of(d).simplex_parts() != nullptr;
      if (!bare_[v] || (parents.empty() && (given[v] || unsuited))) continue;
      if (unsuited) {
        throw InputError(
            error_at(terms[0]->span,
                     fmt::format("a fit has no distribution for '{}', whose domain is {}",
                                 variable.name, domain_of(d).describe()),
                     "give it a '~' with a 'param' in it; a finite domain gets a table"));
      }
      const auto [at, fresh] = by_statements.try_emplace(statements, found.size());
      if (fresh) found.push_back({.arrows = terms});
      Siblings& siblings = found[at->second];
      siblings.children.push_back(v);
      siblings.parents.insert(siblings.parents.end(), parents.begin(), parents.end());
    }
    return found;
  }

  [[nodiscard]] std::vector<std::string> indices_of(VarId v) const {
    const Variable& variable = model_.variable_of(v);
    std::vector<std::string> indices(variable.axes.size());
    std::size_t rest = v - variable.range.first;
    for (std::size_t a = indices.size(); a-- > 0; rest /= variable.axes[a].size) {
      const Axis& axis = variable.axes[a];
      indices[a] = formats::spell_value(axis.indices(), static_cast<State>(rest % axis.size));
    }
    return indices;
  }

  // The plates of the arrow that has an instance for each child and no other, if they suit the
  // other arrows too. Then the term follows the model's sizes, as the arrows do.
  bool follow_arrows(const Siblings& siblings, ImplicitTerm& term,
                     std::vector<std::string>& texts) const {
    const auto as_written = [&](const Term* arrow) {
      return written_.at(arrow->span.text().data());
    };
    const auto leader = std::ranges::find_if(siblings.arrows, [&](const Term* arrow) {
      return as_written(arrow).instances == siblings.children.size() && !arrow->plates.empty();
    });
    if (leader == siblings.arrows.end()) return false;
    const WrittenArrow led = as_written(*leader);
    std::unordered_set<const char*> seen;
    std::vector<std::string> followed;
    for (const Term* arrow : siblings.arrows) {
      const WrittenArrow other = as_written(arrow);
      const bool same_indices =
          arrow->plates == (*leader)->plates || (other.binders == 1 && led.binders == 1);
      if (!seen.insert(arrow->span.text().data()).second || other.child != led.child ||
          !same_indices) {
        return false;
      }
      followed.emplace_back(other.parent);
    }
    followed.emplace_back(led.child);
    texts = std::move(followed);
    term.plates = (*leader)->plates;
    return true;
  }

  // "plate row in x, e in row"
  void run_over_array(const Variable& array, ImplicitTerm& term, std::string& text) const {
    std::vector<std::string> clauses;
    text = quote_name(array.name);
    for (std::size_t a = 0; a < array.axes.size(); ++a) {
      const std::string part = a + 1 == array.axes.size() ? "element"
                               : a == 0                   ? "row"
                                                          : fmt::format("row_{}", a);
      const std::string name = unused_name(*sketch_.environment, part);
      clauses.push_back(name + " in " + std::exchange(text, name));
    }
    term.plates = {fmt::to_string(fmt::join(clauses, ", "))};
  }

  // "plate (i, j) in [[0, 1], [1, 2]]", over the indices that vary.
  std::vector<std::string> list_indices(const Siblings& siblings, ImplicitTerm& term) const {
    const std::size_t count = siblings.children.size();
    const std::size_t arity = siblings.arrows.size();
    std::vector<std::string> texts;
    std::vector<std::string> binders;
    std::vector<std::vector<std::string>> rows(count);
    for (std::size_t place = 0; place <= arity; ++place) {
      const auto at = [&](std::size_t i) {
        return place < arity ? siblings.parents[i * arity + place] : siblings.children[i];
      };
      std::vector<std::vector<std::string>> all(count);
      for (std::size_t i = 0; i < count; ++i) all[i] = indices_of(at(i));
      std::vector<std::string> indices = all[0];
      for (std::size_t a = 0; a < indices.size(); ++a) {
        if (std::ranges::all_of(all, [&](const auto& one) { return one[a] == all[0][a]; }))
          continue;
        const std::size_t n = binders.size();
        indices[a] = binders.emplace_back(unused_name(
            *sketch_.environment, n < 3 ? std::string(1, "ijk"[n]) : fmt::format("index_{}_", n)));
        for (std::size_t i = 0; i < count; ++i) rows[i].push_back(all[i][a]);
      }
      texts.push_back(quote_name(model_.variable_of(at(0)).name) +
                      (indices.empty() ? "" : fmt::format("[{}]", fmt::join(indices, ", "))));
    }
    if (binders.empty()) return texts;
    const bool one = binders.size() == 1;
    std::string head = one ? binders[0] : fmt::format("({})", fmt::join(binders, ", "));
    for (std::size_t i = 0; i < count; ++i) {
      constexpr std::size_t kOnALine = 8;
      head += i == 0 ? " in [" : i % kOnALine == 0 ? ",\n" : ", ";
      head += one ? rows[i][0] : fmt::format("[{}]", fmt::join(rows[i], ", "));
    }
    term.plates = {head + "]"};
    return texts;
  }

  [[nodiscard]] ImplicitTerm term_for(std::size_t d, const Siblings& siblings) const {
    const Variable& variable = model_.variables[d];
    ImplicitTerm term{.declaration = d};
    std::vector<std::string> texts;  // the parents, and then the child
    if (siblings.arrows.empty() && !variable.axes.empty() &&
        siblings.children.size() == variable.range.count) {
      run_over_array(variable, term, texts.emplace_back());
    } else if (!follow_arrows(siblings, term, texts)) {
      texts = list_indices(siblings, term);
    }
    term.child = {texts.back(), domain_of(d)};
    for (std::size_t p = 0; p < siblings.arrows.size(); ++p) {
      const Domain& domain = domain_of(model_.declaration_of(siblings.parents[p]));
      (domain.finite() ? term.discrete : term.continuous).push_back({texts[p], domain});
    }
    return term;
  }

  void require_room(const ImplicitTerm& term) const {
    double cells = std::max(term.child.domain.size(), 1);
    for (const ImplicitTerm::Operand& parent : term.discrete) cells *= parent.domain.size();
    if (cells <= limits::kTableEntries) return;
    const Variable& child = model_.variables[term.declaration];
    throw InputError(
        error_at(child.span,
                 fmt::format("with {}, the table of '{}' would have {} cells, past the limit of {}",
                             counted(term.discrete.size(), "parent"), child.name,
                             format_count(cells), format_count(limits::kTableEntries)),
                 "give it a '~' with fewer parameters, such as a NoisyOr or a sigmoid of a sum"));
  }

  const Sketch& sketch_;
  const Model& model_;
  const Context& context_;
  std::vector<bool> bare_;
  std::unordered_map<const char*, WrittenArrow> written_;  // by where it begins
  std::vector<Arrow> arrows_;
  std::size_t next_ = 0;  // in arrows_
};

}  // namespace

std::vector<bool> find_bare(const Model& model) {
  std::vector<bool> bare(model.variable_count(), true);
  for (const Term& term : model.terms) {
    if (!term.tables && !term.expression) continue;
    const std::span<const IndexColumn> scope = term.scope;
    for (const IndexColumn& column : term.has_child() ? scope.last(term.children()) : scope)
      for_each_variable_in(column, term.count, [&](VarId v) { bare[v] = false; });
  }
  return bare;
}

std::vector<ImplicitTerm> find_implicit_terms(const Sketch& sketch, const std::vector<bool>& given,
                                              const Context& context) {
  return TermFinder(sketch, context).run(given);
}

std::string unused_name(const Environment& environment, const std::string& name) {
  std::string fresh = name;
  for (int n = 2; environment.globals.contains(fresh); ++n) fresh = name + std::to_string(n);
  return fresh;
}

}  // namespace sepset
