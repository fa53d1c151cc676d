#include "runtime/engines/mcmc/conditionals/local_energy.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/mcmc/conditionals/factors.hpp"

namespace sepset::continuous::conditionals {

LocalEnergy::LocalEnergy(TermIndex& index, const Units& units,
                         std::span<const Terms* const> definitions)
    : pieces_(std::make_shared<const std::vector<Piece>>(index.pieces(units))) {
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

double LocalEnergy::prepare(const double* point) {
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

// Sums again, instance by instance. A term that forbids a state outweighs one without a value, and
// where only doubles were too narrow the state is as good as forbidden.
void LocalEnergy::settle(const double* point, std::span<double> energies) {
  const auto for_each_instance = [&](auto visit) {
    for (std::size_t p = 0; p < wholes_.size(); ++p) {
      Tape& tape = wholes_[p];
      const Piece& piece = (*pieces_)[p];
      tape.run(point, [&] {
        const std::span<const VarId> units = tape.variables(piece.units[0]);
        for (std::size_t i = 0; i < units.size(); ++i)
          visit(piece, tape.begin() + i, tape[0][i], energies[units[i]]);
      });
    }
  };
  std::ranges::fill(energies, 0.0);
  for_each_instance([](const Piece&, std::size_t, double own, double& sum) {
    sum = own == kInfinity || sum == kInfinity ? kInfinity : sum + own;
  });
  if (std::ranges::all_of(energies, [](double e) { return e > -kInfinity; })) return;
  for_each_instance([&](const Piece& piece, std::size_t i, double own, double& sum) {
    if (own > -kInfinity || sum == kInfinity) return;
    if (const bool sound = piece.careful_energy(i, point) > -kInfinity; !sound)
      piece.refuse(i, point);
    sum = kInfinity;
  });
}

}  // namespace sepset::continuous::conditionals
