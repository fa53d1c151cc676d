#include "runtime/engines/mcmc/conditionals/local_energy.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/engines/mcmc/conditionals/factors.hpp"
#include "runtime/engines/mcmc/conditionals/walls.hpp"

namespace sepset::continuous::conditionals {

LocalEnergy::LocalEnergy(TermIndex& index, const Units& units,
                         std::span<const Terms* const> definitions)
    : pieces_(std::make_shared<const std::vector<Piece>>(index.pieces(units))),
      units_(units),
      home_(units.total()) {
  for (Index p = 0; p < pieces_->size(); ++p) {
    const Piece& piece = (*pieces_)[p];
    const Scalar whole = part_reading(index.builder(), piece.terms->formula, piece.columns);
    wholes_.push_back(index.tape(piece, whole));
    const bool lone = units.size() == 1 && piece.count > 1 &&
                      std::ranges::all_of(piece.columns, [&](std::uint32_t c) {
                        return is_single(piece.scope[c]);
                      });
    const Scalar rest = lone ? split_products(index, piece) : whole;
    if (rest.constant()) continue;
    parts_.push_back({p, rest == whole ? wholes_.back() : index.tape(piece, rest)});
    work_ += parts_.back().tape.work() + 0.5 * static_cast<double>(piece.count);
  }
  if (!definitions.empty())
    work_ += definer_.emplace(definitions, index.density.variable_count(), index.context).work();
}

Scalar LocalEnergy::split_products(TermIndex& index, const Piece& piece) {
  const Scalar energy = piece.terms->formula;
  const Dependence on_unit(energy, piece.columns);
  const Dependence on_instance(energy, [&](const formula::Node& n) { return varies(piece, n); });
  const std::vector<Addend> addends = addends_of(energy, on_unit);
  const auto factors = factors_of(index.builder(), addends, on_unit, on_instance);
  std::vector<Addend> rest;
  std::vector<Scalar> of_unit;
  std::vector<Scalar> of_instances;
  for (std::size_t k = 0; k < addends.size(); ++k) {
    if (const std::optional<Factors>& own = factors[k]) {
      of_unit.push_back(own->first);
      of_instances.push_back(own->second);
    } else {
      rest.push_back(addends[k]);
    }
  }
  if (!of_unit.empty()) {
    products_.push_back({Tape(first_of(piece), of_unit, index.context),
                         Tape(piece, of_instances, index.context),
                         std::vector<double>(of_unit.size())});
    work_ += products_.back().of_unit.work();
    fixed_work_ += products_.back().of_instances.work();
  }
  return sum_of(index.builder(), rest);
}

double LocalEnergy::prepare(const Chain& chain) {
  const double* const point = chain.point.data();
  std::ranges::transform(units_.items(), home_.begin(), [&](VarId v) { return point[v]; });
  settled_in_ = 2 * chain.sweep >= chain.burn_in;
  for (Product& product : products_) {
    std::ranges::fill(product.sums, 0.0);
    product.of_instances.run(point, [&] {
      for (std::size_t k = 0; k < product.sums.size(); ++k)
        product.sums[k] += product.of_instances.sum(k);
    });
  }
  return fixed_work_;
}

void LocalEnergy::define(double* point) {
  if (definer_) definer_->define(point);
}

double LocalEnergy::evaluate(double* point, std::span<double> energies) {
  define(point);
  std::ranges::fill(energies, 0.0);
  for (Part& part : parts_) {
    const IndexColumn& units = (*pieces_)[part.piece].units[0];
    part.tape.run(point, [&] { part.tape.scatter(0, units, energies.data()); });
  }
  for (Product& product : products_) {
    product.of_unit.run(point, [&] {
      for (std::size_t k = 0; k < product.sums.size(); ++k)
        energies[0] += product.of_unit[k][0] * product.sums[k];
    });
  }
  if (std::ranges::all_of(energies, [](double e) { return e > -kInfinity; })) return work_;
  settle(point, energies);
  return 2 * work_;
}

// Calls visit(piece, instance, its energy, its unit).
template <class Visit>
void LocalEnergy::for_each_instance(const double* point, Visit visit) {
  for (std::size_t p = 0; p < wholes_.size(); ++p) {
    Tape& tape = wholes_[p];
    const Piece& piece = (*pieces_)[p];
    tape.run(point, [&] {
      const std::span<const VarId> units = tape.variables(piece.units[0]);
      for (std::size_t i = 0; i < units.size(); ++i)
        visit(piece, tape.begin() + i, tape[0][i], units[i]);
    });
  }
}

// By how much each unit's instances that have a value have risen since `prepare`.
void LocalEnergy::find_rises(double* point) {
  const auto swap_with_home = [&] {
    for (std::size_t k = 0; k < home_.size(); ++k) std::swap(home_[k], point[units_.items()[k]]);
  };
  rises_.assign(units_.size(), 0.0);
  swap_with_home();
  auto there = values_.begin();
  for_each_instance(point, [&](const Piece&, std::size_t, double here, Index unit) {
    if (const double own = *there++; own > -kInfinity) rises_[unit] += own - here;
  });
  swap_with_home();
}

// Sums again, instance by instance. A state without a value is rejected. It is also the user's
// mistake, unless it is implausible or only doubles were too narrow.
void LocalEnergy::settle(double* point, std::span<double> energies) {
  constexpr double kLargestRise = 15;
  std::ranges::fill(energies, 0.0);
  values_.clear();
  bool sound = true;
  for_each_instance(point, [&](const Piece&, std::size_t, double own, Index unit) {
    values_.push_back(own);
    sound = sound && own > -kInfinity;
    energies[unit] += own > -kInfinity ? own : kInfinity;
  });
  if (sound || !settled_in_) return;
  find_rises(point);
  for_each_instance(point, [&](const Piece& piece, std::size_t i, double own, Index unit) {
    if (const bool plausible = rises_[unit]<kLargestRise; own> - kInfinity || !plausible) return;
    rises_[unit] = kInfinity;
    if (std::ranges::any_of(units_[unit], [&](VarId v) { return std::isinf(point[v]); })) return;
    if (is_out_of_bounds(*piece.terms, piece.rows[i], point)) return;
    if (piece.careful_energy(i, point) > -kInfinity) return;
    const std::span<const VarId> own_variables = units_[unit];
    const double* const home = &home_[own_variables.data() - units_.items().data()];
    std::vector<double> tried;
    for (const VarId v : own_variables)
      tried.push_back(std::exchange(point[v], nudged(point[v], home[tried.size()])));
    const bool mended = piece.careful_energy(i, point) > -kInfinity;
    for (std::size_t k = 0; k < tried.size(); ++k) point[own_variables[k]] = tried[k];
    if (!mended) piece.refuse(i, point);
  });
}

}  // namespace sepset::continuous::conditionals
