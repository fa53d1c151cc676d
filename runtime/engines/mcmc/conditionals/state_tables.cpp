#include "runtime/engines/mcmc/conditionals/state_tables.hpp"

#include <algorithm>

#include "runtime/engines/mcmc/conditionals/common.hpp"
#include "runtime/engines/mcmc/conditionals/factors.hpp"

namespace sepset::continuous::conditionals {
namespace {

template <bool kMends>
double mended(double energy) {
  constexpr double kLure = -1e6;
  return !kMends || energy > -kInfinity ? energy : kLure;
}

}  // namespace

bool shares_table(const Piece& piece) {
  const Scalar energy = part_reading(piece.store->builder, piece.terms->formula, piece.columns);
  return !Dependence(energy, [&](const formula::Node& node) {
    return varies(piece, node) &&
           !(is_leaf(node) && std::ranges::binary_search(piece.columns, node.slot));
  })(energy);
}

StateTables::StateTables(TermIndex& index, std::span<const VarId> variables)
    : pieces_(std::make_shared<const std::vector<Piece>>(index.pieces(each_alone(variables)))) {
  constexpr double kWorkOfWeight = 1.2;
  std::size_t end = 0;
  for (const std::span<const VarId> own : by_array(index.density, variables)) {
    const auto states = static_cast<std::size_t>(index.density.array_of(own[0]).size);
    unaries.push_back(
        {static_cast<Index>(own.data() - variables.data()), {end, states, own.size()}});
    end = unaries.back().tables.end();
  }
  for (const Piece& piece : *pieces_) add_source(index, piece, end);
  index.context.require_memory(2.0 * sizeof(double) * static_cast<double>(end),
                               "the tables of the finite variables");
  energies.resize(end);
  weights.resize(end);
  work_ += kWorkOfWeight * static_cast<double>(end);
}

void StateTables::add_source(const TermIndex& index, const Piece& piece, std::size_t& end) {
  const Scalar energy = part_reading(index.builder(), piece.terms->formula, piece.columns);
  if (energy.constant()) return;
  std::vector<StateTape::Axis> axes;
  std::vector<State> sizes;
  for (const std::uint32_t c : piece.columns) {
    sizes.push_back(index.density.array_of(piece.scope[c][0]).size);
    axes.push_back({c, sizes.back()});
  }
  if (axes.size() > 1) {
    const Plate plate = shares_table(piece) ? first_of(piece) : static_cast<const Plate&>(piece);
    StateTape tape(plate, energy, axes, index.context);
    const TableSet tables{end, tape.entries(), plate.count};
    end = tables.end();
    couplings.push_back({&piece, sizes, tables});
    sources_.push_back({std::move(tape), tables, plate.count, IndexColumn::affine(0, 1)});
  } else {
    IndexColumn places = piece.units[0];
    const Unary& unary =
        *(std::ranges::upper_bound(unaries, places[0], {}, &Unary::first_unit) - 1);
    places.first -= unary.first_unit;
    if (std::optional<ChangePoint> sums = ChangePoint::of(piece, index)) {
      work_ += sums->work();
      changes_.push_back(
          {*std::move(sums), unary.tables.first + places.first, unary.tables.stride()});
      return;
    }
    sources_.push_back({StateTape(piece, energy, axes, index.context), unary.tables, piece.count,
                        std::move(places)});
  }
  const Source& source = sources_.back();
  work_ += source.tape.work() + static_cast<double>(source.tape.entries()) *
                                    (2 + 0.3 * static_cast<double>(source.rows));
}

template <bool kMends>
void StateTables::sum_energies(const double* point) {
  std::fill_n(energies.begin(), weights.size(), 0.0);
  for (Source& source : sources_) {
    const IndexColumn& places = source.places;
    const bool contiguous = places.kind == IndexColumn::Kind::affine && places.step == 1;
    const std::size_t stride = source.tables.stride();
    source.tape.run(
        point, 0, source.rows,
        [&](std::size_t entry, std::size_t first, formula::Lanes values, std::size_t count) {
          double* const sums = &energies[source.tables.first + entry * stride];
          double* const own = sums + places[first];
          if (contiguous && values.mask != 0) {
            for (std::size_t i = 0; i < count; ++i) own[i] += mended<kMends>(values.data[i]);
          } else if (contiguous) {
            const double value = mended<kMends>(values[0]);
            for (std::size_t i = 0; i < count; ++i) own[i] += value;
          } else if (is_single(places)) {
            double sum = 0;
            for (std::size_t i = 0; i < count; ++i) sum += mended<kMends>(values[i]);
            *own += sum;
          } else {
            for (std::size_t i = 0; i < count; ++i)
              sums[places[first + i]] += mended<kMends>(values[i]);
          }
        });
  }
  for (Change& change : changes_)
    change.sums.add_energies(point, &energies[change.first], change.stride, &mended<kMends>);
}

bool StateTables::find_all_weights() {
  const auto find = [&](const auto& part) {
    return find_weights(energies.data(), part.tables, weights.data());
  };
  return std::ranges::all_of(unaries, find) && std::ranges::all_of(couplings, find);
}

double StateTables::fill(const double* point) {
  sum_energies<false>(point);
  mended_ = !find_all_weights();
  if (!mended_) return work_;
  sum_energies<true>(point);
  find_all_weights();
  return 3 * work_;
}

void StateTables::check(const double* point) const {
  if (mended_) require_values(*pieces_, point);
}

}  // namespace sepset::continuous::conditionals
