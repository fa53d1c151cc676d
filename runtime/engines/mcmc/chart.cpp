#include "runtime/engines/mcmc/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "runtime/density/calculus.hpp"
#include "runtime/density/definitions.hpp"
#include "runtime/engines/mcmc/conditionals/walls.hpp"
#include "runtime/engines/mcmc/entry_table.hpp"
#include "runtime/engines/mcmc/spreads.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::continuous {
namespace {

using formula::Op, formula::Symbol;

constexpr double kWidestStart = 10;

// Keeps a number that has been rounded onto its bound at a finite z.
Symbol log_gap(Symbol gap) { return ln(of(Op::maximum, gap, std::numeric_limits<double>::min())); }

class ChartMaker {
 public:
  ChartMaker(Chart& chart, const Density& density, std::span<const VarId> moved,
             std::span<const VarId> summed, const Context& context)
      : chart_(chart),
        builder_(*chart.builder),
        density_(density),
        context_(context),
        moved_(moved),
        places_(density.variable_count(), kNone),
        summed_(density.variable_count()) {
    chart.point = density.values;
    chart.live.resize(density.variable_count());
    chart.logarithms.resize(density.variable_count());
    for (const VarId v : summed) summed_[v] = true;
    for (const Terms& terms : density.definitions) {
      for (std::size_t i = 0; i < terms.count; ++i) chart.live[terms.scope.back()[i]] = true;
    }
    for (const VarId v : moved) {
      const Support support = density.array_of(v).support;
      chart.live[v] = true;
      places_[v] = static_cast<Index>(numbers_.size());
      Number& number = numbers_.emplace_back();
      if (support == Support::simplex) number.link = Link::stick;
      if (support != Support::real) number.ends[0].value = 0;
      if (support == Support::probability) number.ends[1].value = 1;
    }
    zero_ = entry(0, false);
  }

  void make(Chart::Form form) {
    form_ = form;
    rank_variables();
    for (const Terms& terms : density_.terms) {
      for (const Scalar margin : margins_of(builder_, terms.formula)) add_bounds(terms, margin);
    }
    add_links();
    add_sticks();
    for (const Terms& terms : density_.terms) {
      if (form == Chart::Form::centred || ranks_.empty() || terms.laws.size() != 1) continue;
      for (const Link link : {Link::none, Link::positive, Link::unit}) recentre(terms, link);
    }
    for (const VarId v : moved_) {
      if (number(v).u == kNone) continue;
      chart_.coordinates.push_back(number(v).u);
      chart_.owners.push_back(v);
      chart_.bounded.push_back(number(v).link != Link::none);
    }
  }

 private:
  struct End {
    double value;
    VarId entry = kNone;  // of a bound that hidden variables move
    int parts = 0;
  };
  struct Number {
    std::array<End, 2> ends{End{-kInfinity}, End{kInfinity}};
    Link link = Link::none;
    VarId z = kNone;
    VarId u = kNone;
  };

  Number& number(VarId v) { return numbers_[places_[v]]; }
  Symbol leaf(std::size_t column) { return {builder_, leaf_of(builder_, column, Support::real)}; }
  // One without a slope.
  Symbol setting(std::size_t column) { return {builder_, builder_.leaf(Op::axis, column)}; }

  VarId entry(double value, bool live) {
    chart_.point.push_back(value);
    chart_.live.push_back(live);
    return static_cast<VarId>(chart_.point.size() - 1);
  }
  VarId entry_of(const End& end) {
    return end.entry != kNone ? end.entry : entry(end.value, false);
  }

  // A map reads only variables of a lower rank, so maps form no cycle.
  void rank_variables() {
    const ListsOf<Index, std::size_t> parents(density_.variable_count(), [&](auto add) {
      const auto link = [&](const Terms& terms, std::size_t children) {
        if (children == 0) return;
        for_each_scope(terms.scope, terms.count, [&](std::size_t, std::span<const VarId> scope) {
          for (const VarId v : scope.first(scope.size() - children)) {
            for (const VarId child : scope.last(children)) add(child, v);
          }
        });
      };
      for (const Terms& terms : density_.terms) link(terms, terms.children);
      for (const Terms& terms : density_.definitions) link(terms, 1);
    });
    const std::vector<Index> order = order_topologically(parents).parents_first;
    ranks_.resize(order.size());
    for (Index i = 0; i < order.size(); ++i) ranks_[order[i]] = i;
  }

  // Each instance bounds its moving number of the highest rank.
  void add_bounds(const Terms& terms, Scalar margin) {
    const std::vector<std::uint32_t> read = columns_read(margin);
    std::map<std::pair<std::uint32_t, bool>, Selection>
        kinds;  // by column, and whether it is fixed
    for_each_scope(terms.scope, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
      std::uint32_t last = kNone;
      std::size_t unknown = 0;
      for (const std::uint32_t c : read) {
        const VarId v = scope[c];
        if (summed_[v]) return;
        unknown += density_.roles[v] == Role::observed ? 0 : 1;
        if (unknown > 1 && ranks_.empty()) return;
        if (chart_.live[v] && (last == kNone || ranks_[v] > ranks_[scope[last]])) last = c;
      }
      if (last == kNone || places_[scope[last]] == kNone) return;
      if (number(scope[last]).link != Link::stick)
        kinds[{last, unknown == 1}].push_back(static_cast<std::uint32_t>(i));
    });
    for (const auto& [kind, rows] : kinds) {
      const std::optional<Line> line = as_line(builder_, margin, kind.first);
      if (line && (line->slope.depends() & ~formula::kInstance) == 0)
        add_bounds(terms.select(rows), kind.first, *line, kind.second);
    }
  }

  void add_bounds(const Plate& plate, std::uint32_t column, const Line& line, bool fixed) {
    constexpr int kMostParts = 8;  // of one bound; the others stay walls
    std::array<Selection, 2> rows;
    std::array<std::vector<VarId>, 2> before;
    std::array<std::vector<VarId>, 2> after;
    Tape tape(plate, std::array{line.slope, fixed ? line.root : 0.0}, context_);
    tape.run(density_.values.data(), [&] {
      for (std::size_t i = 0; i < tape.size(); ++i) {
        if (!std::isnormal(tape[0][i]) || std::isnan(tape[1][i])) continue;
        const std::size_t side = tape[0][i] > 0 ? 0 : 1;
        End& end = number(plate.scope[column][tape.begin() + i]).ends[side];
        if (fixed) {
          end.value = side == 0 ? std::max(end.value, tape[1][i]) : std::min(end.value, tape[1][i]);
        } else if (end.parts++ < kMostParts) {
          if (end.entry == kNone) floors_.emplace_back(&end, end.entry = entry(0, false));
          rows[side].push_back(static_cast<std::uint32_t>(tape.begin() + i));
          before[side].push_back(end.entry);
          after[side].push_back(end.entry = entry(0, true));
        }
      }
    });
    const std::vector<std::uint32_t> read = columns_read(line.root);
    for (const std::size_t side : {0, 1}) {
      if (rows[side].empty()) continue;
      Terms bound{plate.select(rows[side])};
      for (std::uint32_t c = 0; c < bound.scope.size(); ++c) {
        if (!std::ranges::binary_search(read, c)) bound.scope[c] = IndexColumn::single(zero_);
      }
      const Symbol other = leaf(bound.scope.size());
      bound.formula = of(side == 0 ? Op::maximum : Op::minimum, other.with(line.root), other).value;
      bound.scope.push_back(column_of(before[side]));
      bound.scope.push_back(column_of(after[side]));
      chart_.maps.push_back(bound);
      chart_.inverses.push_back(std::move(bound));
    }
  }

  static Link link_of(const Number& number) {
    const auto& [low, high] = number.ends;
    const bool has_low = low.entry != kNone || low.value > -kInfinity;
    const bool has_high = high.entry != kNone || high.value < kInfinity;
    if (low.entry == kNone && low.value >= 0 && low.value <= std::numeric_limits<double>::min()) {
      if (!has_high) return Link::positive;
      if (high.entry == kNone && high.value == 1) return Link::unit;
    }
    if (has_low) return has_high ? Link::between : Link::above;
    return has_high ? Link::below : Link::none;
  }

  void add_links() {
    for (const auto& [end, floor] : floors_) chart_.point[floor] = end->value;
    std::map<Link, EntryTable> tables;
    for (const VarId v : moved_) {
      Number& own = number(v);
      if (own.link == Link::stick) continue;
      own.link = link_of(own);
      own.z = own.u = own.link == Link::none ? v : entry(0, true);
      if (own.link == Link::positive || own.link == Link::unit)
        chart_.logarithms[v] = {own.z, own.link == Link::unit};
    }
    for (const VarId v : moved_) {
      const Number& own = number(v);
      if (own.link == Link::none || own.link == Link::stick) continue;
      const auto end = [&](int side) {
        return own.link < Link::above ? zero_ : entry_of(own.ends[side]);
      };
      tables[own.link].add({own.z, v, end(0), end(1)});
    }
    for (const auto& [link, table] : tables) {
      const Symbol z = leaf(0);
      const Symbol x = leaf(1);
      const Symbol low = link < Link::above ? z.with(0.0) : leaf(2);
      const Symbol high = link < Link::above ? z.with(1.0) : leaf(3);
      const auto add = [&, &own = table](Symbol value, Symbol inverse, Symbol volume) {
        chart_.maps.push_back(own.terms(value, 1));
        chart_.inverses.push_back(own.terms(inverse, 0));
        chart_.volumes.push_back(own.terms(volume));
      };
      if (link == Link::below) {
        add(high - of(Op::exp, z), log_gap(high - x), -z);
      } else if (link == Link::positive || link == Link::above) {
        add(low + of(Op::exp, z), log_gap(x - low), -z);
      } else {
        add(low + (high - low) * of(Op::sigmoid, z), log_gap(x - low) - log_gap(high - x),
            of(Op::softplus, z) * 2 - z - ln(of(Op::maximum, high - low, 0)));
      }
    }
  }

  // Each element of a simplex but the last breaks a share off what is left. Under a Dirichlet the
  // shares are independent. This goes on in logarithms.
  void add_sticks() {
    std::vector<std::vector<std::array<VarId, 5>>> steps;  // by position in the row
    EntryTable elements;
    for (std::size_t k = 0; k < moved_.size();) {
      if (numbers_[k].link != Link::stick) {
        ++k;
        continue;
      }
      const Array& array = density_.array_of(moved_[k]);
      const VarId first = moved_[k] - (moved_[k] - array.range.first) % array.size;
      std::vector<VarId> logs;
      double whole = 1;
      for (VarId v = first; v < first + array.size; ++v) {
        if (density_.roles[v] == Role::observed) whole -= density_.values[v];
        if (places_[v] == kNone) continue;
        chart_.logarithms[v].entry = logs.emplace_back(entry(0, true));
        elements.add({logs.back(), v});
      }
      steps.resize(std::max(steps.size(), logs.size() - 1));
      VarId left = logs.size() == 1 ? logs[0] : entry(0, false);
      chart_.point[left] = std::log(std::max(whole, 0.0));
      for (std::size_t j = 0; j + 1 < logs.size(); ++j) {
        const VarId next = j + 2 == logs.size() ? logs.back() : entry(0, true);
        const VarId u = numbers_[k + j].u = entry(0, true);
        const VarId shift = entry(std::log(static_cast<double>(logs.size() - 1 - j)), false);
        steps[j].push_back({u, shift, left, logs[j], next});
        left = next;
      }
      k += logs.size();
    }
    EntryTable all;
    EntryTable later;
    for (std::size_t j = 0; j < steps.size(); ++j) {
      for (const auto& [u, shift, left, share, next] : steps[j]) {
        all.add({u, shift, left, share, next});
        if (j > 0) later.add({u, shift, left, share, next});
      }
    }
    if (elements.empty()) return;
    chart_.maps.push_back(elements.terms(of(Op::exp, leaf(0)), 1));
    chart_.inverses.push_back(elements.terms(log_gap(leaf(1)), 0));
    if (all.empty()) return;
    const Symbol z = leaf(0) - setting(1);
    const Symbol left = leaf(2);
    const Symbol share = leaf(3);
    const Symbol next = leaf(4);
    chart_.maps.push_back(all.terms(left - of(Op::softplus, z), 4));
    chart_.maps.push_back(all.terms(next + z, 3));
    chart_.volumes.push_back(all.terms(left - share - next));
    chart_.inverses.push_back(all.terms(share - next + setting(1), 0));
    if (!later.empty())
      chart_.inverses.push_back(later.terms(next + of(Op::softplus, share - next), 2));
  }

  void recentre(const Terms& terms, Link link) {
    const std::size_t child = terms.scope.size() - 1;
    std::vector<Symbol> parameters;
    for (const Scalar parameter : terms.laws[0].parameters)
      parameters.emplace_back(builder_, without_checks(builder_, parameter));
    const std::optional<Spread> spread = spread_of(terms.laws[0].law, link, parameters);
    if (!spread) return;
    const Symbol centre = spread->centre;
    const std::vector<std::uint32_t> read = columns_read((centre + spread->variance).value);
    Selection rows;
    std::vector<VarId> zs;
    for_each_scope(terms.scope, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
      const auto any = [&](const std::vector<bool>& marks) {
        return std::ranges::any_of(read, [&](std::uint32_t c) { return marks[scope[c]]; });
      };
      if (places_[scope.back()] == kNone || any(summed_)) return;
      if (form_ != Chart::Form::ancestral && !any(chart_.live)) return;
      Number& own = number(scope.back());
      if (own.link != link || own.u != own.z) return;
      own.u = entry(0, true);
      rows.push_back(static_cast<std::uint32_t>(i));
      zs.push_back(own.z);
    });
    if (rows.empty()) return;

    const auto count = static_cast<VarId>(rows.size());
    const auto precisions = static_cast<VarId>(chart_.point.size());
    for (VarId i = 0; i < 2 * count; ++i) entry(i < count ? 1 : 0, false);
    Terms prior{terms.select(rows)};
    const IndexColumn z = column_of(zs);
    const IndexColumn u = IndexColumn::affine(precisions - count, 1);
    const auto over = [&](Symbol value, std::initializer_list<IndexColumn> more) {
      Terms made = prior;
      made.formula = value.value;
      made.scope.back() = IndexColumn::affine(precisions, 1);
      made.scope.push_back(IndexColumn::affine(precisions + count, 1));
      made.scope.insert(made.scope.end(), more);
      return made;
    };
    const Symbol variance = 1 / (1 / spread->variance + setting(child));
    Symbol mean = centre + variance * setting(child) * (setting(child + 1) - centre);
    Symbol sd = of(Op::sqrt, variance);
    if (form_ == Chart::Form::ancestral) {
      constexpr double kVague = 100;  // the variance of a logarithm
      const bool learned = (spread->variance.value.depends() & formula::kParameter) != 0;
      mean = link == Link::none ? centre
                                : of(Op::select, of(Op::less, spread->variance, kVague), centre, 0);
      sd = of(Op::sqrt, spread->variance);
      if (link != Link::none || !learned)
        sd = of(Op::minimum, sd, link == Link::none ? kWidestStart : 1);
    }
    chart_.maps.push_back(over(mean + sd * leaf(child + 2), {u, z}));
    chart_.inverses.push_back(over((leaf(child + 2) - mean) / sd, {z, u}));
    chart_.volumes.push_back(over(ln(variance) * -0.5, {}));

    const std::vector<Slope> slopes = slopes_of(builder_, terms.formula);
    const Symbol x = leaf(child);
    const Symbol slope =
        x.with(!slopes.empty() && slopes.back().column == child ? slopes.back().value : 0.0);
    prior.formula = (link == Link::none       ? slope
                     : link == Link::positive ? slope * x - 1
                                              : slope * x * (1 - x) + x * 2 - 1)
                        .value;
    chart_.recentred.push_back({std::move(prior), z, u.first, precisions, precisions + count});
  }

  Chart& chart_;
  formula::Builder& builder_;
  const Density& density_;
  const Context& context_;
  std::span<const VarId> moved_;
  std::vector<Index> places_;  // per variable, in `moved_` and `numbers_`
  std::vector<bool> summed_;
  std::vector<Number> numbers_;
  std::vector<Index> ranks_;                          // none, if there is no such order
  std::vector<std::pair<const End*, VarId>> floors_;  // the entry for a moving bound's fixed part
  VarId zero_ = 0;
  Chart::Form form_ = Chart::Form::centred;
};

}  // namespace

Chart::Chart(const Density& density, std::span<const VarId> moved, std::span<const VarId> summed,
             Form form, const Context& context) {
  ChartMaker(*this, density, moved, summed, context).make(form);
}

std::vector<const Terms*> Chart::maps_and(std::span<const Terms> definitions) const {
  std::vector<const Terms*> all = pointers_to(maps);
  for (const Terms& terms : definitions) all.push_back(&terms);
  return all;
}

bool has_marked(const IndexColumn& column, std::size_t count, const std::vector<bool>& marks) {
  for (std::size_t i = 0; i < instances_to_visit(column, count); ++i) {
    if (marks[column[i]]) return true;
  }
  return false;
}

}  // namespace sepset::continuous
