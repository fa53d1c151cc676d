#include "runtime/engines/trws/fixed_point.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/pairwise/model.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"

namespace sepset::pairwise {
namespace {

using Kind = EdgeShape::Kind;

// A typical term must span this many quanta.
constexpr double kFewestQuanta = 128;
constexpr std::size_t kSampledSites = 256;

}  // namespace

FixedPoint::Remainder& FixedPoint::Remainder::operator+=(const Remainder& other) {
  offset += other.offset;
  bits |= other.bits;
  rounded |= other.rounded;
  return *this;
}

std::optional<FixedPoint> FixedPoint::of(const Lattice& lattice, int bits) {
  FixedPoint fixed(lattice);
  fixed.directions_.resize(lattice.directions.size());
  double range = 0;
  for (std::size_t d = 0; d < lattice.directions.size(); ++d) {
    Direction& direction = fixed.directions_[d];
    if (!fixed.measure(lattice.directions[d], direction)) return std::nullopt;
    if (bits < 32 && direction.shapes[0].kind == Kind::table) return std::nullopt;
    range = std::max(range, direction.heaviest * direction.range);
  }
  // A site's messages add up to `pull` at most. With unaries clipped at twice that, a clipped label
  // neither wins nor shapes a message, and a belief fits the integers.
  const double pull = range * lattice.grid.connect;
  constexpr double kHeadroom = 3.25;  // that is 3 pulls, and some room for rounding
  constexpr double kExtreme = 1e100;  // keeps the quantum and its inverse far inside a double
  if (pull < 1 / kExtreme || pull > kExtreme) return std::nullopt;
  fixed.quantum_ = std::exp2(std::ceil(std::log2(kHeadroom * pull)) - (bits - 1));
  fixed.clip_ = std::floor(2 * pull / fixed.quantum_);
  if (!fixed.resolves_detail()) return std::nullopt;
  for (std::size_t d = 0; d < lattice.directions.size(); ++d) {
    Direction& direction = fixed.directions_[d];
    if (direction.shapes[0].kind == Kind::table)
      fixed.write_tables(lattice.directions[d], direction);
  }
  return fixed;
}

// False if the kernel has no shape for these edges.
bool FixedPoint::measure(const Lattice::Direction& source, Direction& direction) const {
  const Interaction& v = source.interaction;
  const auto [lightest, heaviest] = std::ranges::minmax(source.all_weights());
  const auto [least, greatest] = std::ranges::minmax(v.table);
  direction.heaviest = std::max(heaviest, -lightest);
  direction.least = !source.weights && source.weight < 0 ? greatest : least;
  direction.range = greatest - least;

  if (v.form != Interaction::Form::general && lightest >= 0) {
    const Kind kind = v.form == Interaction::Form::quadratic ? Kind::quadratic : Kind::linear;
    direction.shapes.fill({kind, v.reach});
    direction.detail = v.slope;
    return true;
  }
  direction.shapes.fill({Kind::table});
  direction.detail = source.weights ? 1 : direction.range / lattice_.labels;
  // Weights that differ multiply the table in the kernel, which only whole numbers survive.
  constexpr double kLargestEntry = 1 << 16;
  return !source.weights ||
         (direction.range <= kLargestEntry &&
          std::ranges::all_of(v.table, [](double e) { return e == std::floor(e); }));
}

void FixedPoint::write_tables(const Lattice::Direction& source, Direction& direction) const {
  const auto labels = static_cast<std::size_t>(lattice_.labels);
  direction.tables.fill(std::vector<std::int32_t>(labels * labels));
  for (std::size_t a = 0; a < labels; ++a) {
    for (std::size_t b = 0; b < labels; ++b) {
      const double entry = source.interaction(a, b) - direction.least;
      direction.tables[0][a * labels + b] = direction.tables[1][b * labels + a] =
          source.weights ? static_cast<std::int32_t>(entry)
                         : in_quanta(source.weight * entry, direction.table_remainder);
    }
  }
  for (const int end : {0, 1}) direction.shapes[end].table = direction.tables[end].data();
}

bool FixedPoint::resolves_detail() const {
  std::vector<double> unaries;
  std::vector<double> edges;
  Random random(0);
  for (std::size_t sample = 0; sample < kSampledSites; ++sample) {
    const std::size_t p = random.below(static_cast<std::uint32_t>(lattice_.grid.sites()));
    const double* unary = lattice_.unary_at(p);
    const double least = *std::min_element(unary, unary + lattice_.labels);
    double spread = 0;
    for (State k = 0; k < lattice_.labels; ++k) {
      if (unary[k] < kInfinity) spread = std::max(spread, unary[k] - least);
    }
    unaries.push_back(spread);
    for (std::size_t d = 0; d < directions_.size(); ++d) {
      edges.push_back(std::abs(lattice_.directions[d].weight_at(p)) * directions_[d].detail);
    }
  }
  return std::min(median_of_nonzero(unaries), median_of_nonzero(edges)) >= kFewestQuanta * quantum_;
}

std::int32_t FixedPoint::in_quanta(double energy, Remainder& remainder) const {
  const double scaled = energy / quantum_;
  auto whole = static_cast<std::int32_t>(scaled);
  if (whole > scaled) --whole;
  remainder.bits |= static_cast<std::uint64_t>(whole);
  remainder.rounded |= whole != scaled;
  return whole;
}

template <class Int>
void FixedPoint::write_unary(std::size_t p, Lanes<Int>* sites, std::size_t lane,
                             Remainder& remainder) const {
  const State labels = lattice_.labels;
  const double* unary = lattice_.unary_at(p);
  double least = kInfinity;
  for (State k = 0; k < labels; ++k) least = std::min(least, unary[k]);
  if (least == kInfinity) throw NoAnswer::impossible();
  const double scale = 1 / quantum_;
  const double clip = clip_;
  std::int32_t bits = 0;
  double lost = 0;
  for (State k = 0; k < labels; ++k) {
    const double scaled = std::min((unary[k] - least) * scale, clip);
    const auto whole = static_cast<std::int32_t>(scaled);
    sites[kUnary + k].lane[lane] = static_cast<Int>(whole);
    bits |= whole;
    lost += scaled - whole;
  }
  remainder += {0, static_cast<std::uint64_t>(bits), lost != 0};
  remainder.offset += least;
}

template <class Int>
void FixedPoint::write_edge(int direction, std::size_t p, Lanes<Int>* fields, std::size_t lane,
                            Remainder& remainder) const {
  const Lattice::Direction& source = lattice_.directions[direction];
  const Direction& own = directions_[direction];
  const double weight = source.weight_at(p);
  remainder.offset += weight * own.least;
  Int& slope = fields[kSlope].lane[lane];
  if (own.shapes[0].kind != Kind::table) {
    slope = in_quanta(weight * source.interaction.slope, remainder);
    std::int64_t cap = in_quanta(weight * own.range, remainder);
    // A slope that was rounded down must still meet the cap just beyond its reach.
    const std::int64_t beyond = own.shapes[0].reach + 1;
    if (own.shapes[0].kind == Kind::quadratic) cap = std::min(cap, slope * beyond * beyond);
    fields[kCap].lane[lane] = static_cast<Int>(cap);
  } else {
    slope = source.weights ? in_quanta(weight, remainder) : 1;
    remainder += own.table_remainder;
  }
}

template void FixedPoint::write_unary(std::size_t, Lanes<std::int16_t>*, std::size_t,
                                      Remainder&) const;
template void FixedPoint::write_edge(int, std::size_t, Lanes<std::int16_t>*, std::size_t,
                                     Remainder&) const;
template void FixedPoint::write_unary(std::size_t, Lanes<std::int32_t>*, std::size_t,
                                      Remainder&) const;
template void FixedPoint::write_edge(int, std::size_t, Lanes<std::int32_t>*, std::size_t,
                                     Remainder&) const;

}  // namespace sepset::pairwise
