#include "runtime/engines/mcmc/conditionals/term_index.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/density/request.hpp"
#include "runtime/engines/mcmc/conditionals/factors.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous::conditionals {

using formula::Node, formula::Op;

Units each_alone(std::span<const VarId> variables) {
  Units units;
  for (const VarId& v : variables) units.add({&v, 1});
  return units;
}

Units as_one(std::span<const VarId> variables) {
  Units units;
  units.add(variables);
  return units;
}

Units select_units(const Units& units, std::span<const Index> chosen) {
  Units selected;
  for (const Index u : chosen) selected.add(units[u]);
  return selected;
}

double Piece::careful_energy(std::size_t i, const double* point) const {
  formula::Builder builder;
  const formula::Space data = space();
  const Scalar value =
      builder.rewrite(terms->formula, [&](const Node& node, std::span<const Scalar> in) {
        if (is_leaf(node)) return Scalar(point[scope[node.slot][i]]);
        return node.op == Op::input ? Scalar(data.leaf_at(node, i, 0)) : builder.remake(node, in);
      });
  return value.constant() ? value.value : formula::kNaN;
}

void Piece::refuse(std::size_t i, const double* point) const {
  throw Undefined(*terms, rows[i], {point, variables});
}

void require_values(std::span<const Piece> pieces, const double* point) {
  for (const Piece& piece : pieces) {
    Tape tape(piece, {&piece.terms->formula, 1}, Context());
    tape.run(point, [&] {
      for (std::size_t i = 0; i < tape.size(); ++i) {
        if (const bool sound = tape[0][i] > -kInfinity; !sound)
          piece.refuse(tape.begin() + i, point);
      }
    });
  }
}

TermIndex::TermIndex(const Density& model, std::span<const VarId> variables, const Context& limits)
    : density(model),
      context(limits),
      recursive_(model.variable_count()),
      unit_of_(model.variable_count(), kNone) {
  for (const Terms& terms : density.terms) groups_.push_back(&terms);
  std::vector<const Terms*> definitions;
  for (const Terms& terms : density.definitions) {
    if (density.roles[terms.scope.back()[0]] != Role::observed) {
      definitions.push_back(&terms);
      continue;
    }
    const Scalar child =
        leaf_of(builder(), terms.scope.size() - 1, density.support_of(terms.scope.back()));
    Terms& constraint = store_->terms.emplace_back(terms);
    constraint.formula = builder().make(
        Op::select, {builder().make(Op::equal, {terms.formula, child}), 0.0, kInfinity});
    groups_.push_back(&constraint);
  }
  find_recursions(definitions, variables);

  std::vector<bool> wanted = recursive_;
  for (const VarId v : variables) wanted[v] = true;
  places_ = {density.variable_count(), [&](auto add) {
               for (Index g = 0; g < groups_.size(); ++g) {
                 for (const IndexColumn& column : groups_[g]->scope) {
                   if (is_single(column)) {
                     if (wanted[column.first]) add(column.first, Place{g, kNone});
                     continue;
                   }
                   for_each_scope({&column, 1}, groups_[g]->count,
                                  [&](std::size_t i, std::span<const VarId> v) {
                                    if (wanted[v[0]]) add(v[0], Place{g, static_cast<Index>(i)});
                                  });
                 }
               }
             }};
}

void TermIndex::find_recursions(std::span<const Terms* const> definitions,
                                std::span<const VarId> variables) {
  if (definitions.empty()) return;
  DisjointSets sets(density.variable_count());
  for (const Terms* terms : definitions) {
    for_each_scope(terms->scope, terms->count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) {
        if (density.roles[v] != Role::defined && !std::ranges::binary_search(variables, v))
          continue;
        recursive_[v] = true;
        sets.unite(v, scope.back());
      }
    });
  }
  // A simplex's row moves as one.
  for (std::size_t i = 0; i < 2 * variables.size(); ++i) {
    const bool forwards = i < variables.size();
    const std::size_t at = forwards ? i : 2 * variables.size() - 1 - i;
    if (at == 0) continue;
    const VarId a = variables[at - 1];
    const VarId b = variables[at];
    const Array& array = density.array_of(b);
    if (array.support != Support::simplex || b - a > (b - array.range.first) % array.size ||
        (!recursive_[a] && !recursive_[b])) {
      continue;
    }
    recursive_[a] = recursive_[b] = true;
    sets.unite(a, b);
  }
  std::map<VarId, Recursion> found;
  for (const VarId v : variables) {
    if (recursive_[v]) found[sets.find(v)].parents.push_back(v);
  }
  for (const Terms* terms : definitions) {
    std::map<VarId, Selection> rows;
    for (Index i = 0; i < terms->count; ++i) {
      const VarId child = terms->scope.back()[i];
      const auto at = found.find(sets.find(child));
      if (at == found.end()) continue;
      at->second.defined.push_back(child);
      rows[at->first].push_back(i);
    }
    for (const auto& [root, own] : rows) {
      Terms& part = store_->terms.emplace_back(*terms);
      static_cast<Plate&>(part) = terms->select(own);
      found[root].definitions.push_back(&part);
    }
  }
  for (auto& [root, recursion] : found) recursions_.push_back(std::move(recursion));
}

void TermIndex::add_pieces(const Terms& terms, const Selection& rows,
                           std::vector<Piece>& pieces) const {
  std::vector<std::uint32_t> always;
  std::vector<std::uint32_t> varying;
  for (std::uint32_t c = 0; c < terms.scope.size(); ++c) {
    if (!is_single(terms.scope[c])) {
      varying.push_back(c);
    } else if (unit_of_[terms.scope[c].first] != kNone) {
      always.push_back(c);
    }
  }
  std::map<std::vector<std::uint32_t>, Selection> alike;
  auto current = alike.end();
  std::vector<std::uint32_t> key;
  for (const Index row : rows) {
    key.clear();
    for (const std::uint32_t c : varying) {
      if (unit_of_[terms.scope[c][row]] != kNone) key.push_back(c);
    }
    if (current == alike.end() || current->first != key) current = alike.try_emplace(key).first;
    current->second.push_back(row);
  }
  for (auto& [columns, own] : alike) {
    Piece piece{own.size() == terms.count ? static_cast<const Plate&>(terms) : terms.select(own)};
    piece.terms = &terms;
    piece.rows = compact_column(0, std::move(own));
    piece.store = store_;
    piece.variables = density.variable_count();
    std::ranges::merge(always, columns, std::back_inserter(piece.columns));
    for (const std::uint32_t c : piece.columns) {
      Buffer<VarId> units(instances_to_visit(piece.scope[c], piece.count));
      piece.scope[c].read(0, units);
      for (VarId& v : units) v = unit_of_[v];
      piece.units.push_back(compact_column(0, std::move(units)));
    }
    pieces.push_back(std::move(piece));
  }
}

std::vector<Piece> TermIndex::pieces(const Units& units) {
  context.throw_if_stopped();
  std::map<Index, Selection> rows;
  for (Index u = 0; u < units.size(); ++u) {
    for (const VarId v : units[u]) {
      unit_of_[v] = u;
      for (const Place place : places_[v]) rows[place.group].push_back(place.row);
    }
  }
  std::vector<Piece> made;
  for (auto& [group, own] : rows) {
    if (!std::ranges::is_sorted(own)) std::ranges::stable_sort(own);
    if (own.back() == kNone) {
      own.resize(groups_[group]->count);
      std::iota(own.begin(), own.end(), 0U);
    }
    own.erase(std::unique(own.begin(), own.end()), own.end());
    add_pieces(*groups_[group], own, made);
  }
  for (const VarId v : units.items()) unit_of_[v] = kNone;
  return made;
}

// Greedily. A unit that the first 64 colours do not suit gets one of its own.
Lists TermIndex::colour(const Units& units) {
  struct Taken {
    std::uint64_t by_all = 0;  // instances
    std::uint64_t by_any = 0;
    std::vector<std::uint64_t> by_row;
  };
  constexpr Index kShared = 64;
  std::map<Index, Taken> taken;
  std::vector<Index> colours;
  Index count = kShared;
  for (Index u = 0; u < units.size(); ++u) {
    const auto for_each_place = [&](auto visit) {
      for (const VarId v : units[u]) {
        for (const Place place : places_[v]) {
          Taken& own = taken[place.group];
          if (place.row != kNone) own.by_row.resize(groups_[place.group]->count);
          visit(own, place.row);
        }
      }
    };
    std::uint64_t used = 0;
    for_each_place([&](const Taken& own, Index row) {
      used |= row == kNone ? own.by_any : own.by_all | own.by_row[row];
    });
    const auto first_free = static_cast<Index>(std::countr_one(used));
    colours.push_back(first_free < kShared ? first_free : count++);
    if (first_free == kShared) continue;
    for_each_place([bit = std::uint64_t{1} << first_free](Taken& own, Index row) {
      own.by_any |= bit;
      (row == kNone ? own.by_all : own.by_row[row]) |= bit;
    });
  }
  const Lists all = Lists::by_key(colours, count);
  Lists classes;
  for (Index c = 0; c < all.size(); ++c) {
    if (!all[c].empty()) classes.add(all[c]);
  }
  return classes;
}

Tape TermIndex::tape(const Piece& piece, Scalar formula) {
  formula = with_choices_outside(builder(), piece, formula);
  if (piece.count < piece.terms->count || formula.constant())
    return {piece, {&formula, 1}, context};
  return tapes_.try_emplace({piece.terms, formula.node}, piece, std::span(&formula, 1), context)
      .first->second;
}

}  // namespace sepset::continuous::conditionals
