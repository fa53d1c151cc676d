#pragma once

#include <atomic>
#include <cmath>
#include <limits>

#include "runtime/engines/trws/fixed_point.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::pairwise {

// What passes over packs have in common, however they lay the sites out.
template <class Int>
class PackedPasses : public MessagePasses {
 public:
  bool reserve_anchors() final {
    constexpr double kRoomPerSite = 256;  // left for the moves, which matter more
    const std::size_t size = edge_runs_ * lattice_.labels;
    try {
      context_.require_memory(sizeof(Lanes<Int>) * static_cast<double>(size) +
                                  kRoomPerSite * static_cast<double>(lattice_.grid.sites()),
                              "the momentum of trws");
    } catch (const NoAnswer&) {
      return false;
    }
    anchors_.resize(size);
    return true;
  }

  [[nodiscard]] double round_up(double bound) const final {
    if (remainder_.rounded) return bound;
    const double step = fixed_.quantum() * static_cast<double>(remainder_.bits & -remainder_.bits);
    const double rounding = 4 * std::numeric_limits<double>::epsilon() *
                            (std::abs(bound) + std::abs(remainder_.offset));
    const double steps = std::ceil((bound - remainder_.offset - rounding) / step);
    return std::max(bound, remainder_.offset + step * steps);
  }

  [[nodiscard]] double work_per_iteration() const final {
    double per_label = 0;
    for (int d = 0; d < lattice_.grid.directions(); ++d) {
      const EdgeShape& shape = fixed_.shape(d, true);
      per_label += 4 + 1.5 * sizeof(Int);
      if (shape.kind == EdgeShape::Kind::quadratic)
        per_label += std::min(shape.reach, envelope_reach(kLanes));
      if (shape.kind == EdgeShape::Kind::table) per_label += lattice_.labels;
    }
    return per_label * lattice_.labels * static_cast<double>(lattice_.grid.sites()) / kLanes;
  }

 protected:
  PackedPasses(const Lattice& lattice, FixedPoint fixed, const Context& context)
      : lattice_(lattice), context_(context), fixed_(std::move(fixed)) {}

  // `edge_runs` is the number of runs of edge fields among the `size` Lanes.
  void allocate(Buffer<Lanes<Int>>& packs, std::size_t size, std::size_t edge_runs) {
    context_.require_memory(sizeof(Lanes<Int>) * static_cast<double>(size), "the messages of trws");
    packs.resize(size);
    edge_runs_ = edge_runs;
  }

  // Writes the terms, part by part. In 16 bits there is no precision to spare, so it gives up, and
  // returns false, unless they all are exact with some bits left for the messages.
  bool fill_parts(std::size_t parts, std::size_t grain,
                  FunctionRef<FixedPoint::Remainder(std::size_t)> fill_part) {
    constexpr std::uint64_t kSpareBits = 0b11111;
    std::atomic<bool> fits = true;
    std::vector<FixedPoint::Remainder> remainders(parts);
    parallel_for(context_, parts, grain, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end && fits; ++i) {
        remainders[i] = fill_part(i);
        if (sizeof(Int) == 2 && (remainders[i].rounded || (remainders[i].bits & kSpareBits) != 0))
          fits = false;
      }
    });
    for (const FixedPoint::Remainder& remainder : remainders) remainder_ += remainder;
    return fits;
  }

  // All that is the same for every pack of a pass.
  PackVisit<Int> visit_for(const Iteration& iteration, bool forward, Lanes<Int>* scratch) const {
    constexpr std::ptrdiff_t kPrefetchBytes = 3000;  // about what is read while memory answers
    const int directions = lattice_.grid.directions();
    const std::ptrdiff_t size =
        kUnary + lattice_.labels + directions * (kMessage + lattice_.labels);
    return {.boost = static_cast<int>(kWhole * std::pow(directions, iteration.sharpness)),
            .momentum = static_cast<int>(kWhole * iteration.momentum.value_or(0)),
            .ceiling = static_cast<Int>(fixed_.ceiling()),
            .labels = lattice_.labels,
            .decode = forward && !iteration.labels.empty(),
            .ahead = (forward ? size : -size) *
                     (1 + kPrefetchBytes / (size * std::ptrdiff_t{sizeof(Lanes<Int>)})),
            .scratch = scratch};
  }

  // Momentum is for the backward pass, since the forward one gives a bound whatever it starts from.
  Lanes<Int>* anchors(const Iteration& iteration, bool forward, std::size_t first_run) {
    return iteration.momentum && !forward ? &anchors_[first_run * lattice_.labels] : nullptr;
  }

  // After a visit that has decoded the site p.
  void read_off(const PackVisit<Int>& visit, std::size_t lane, std::size_t p,
                const Iteration& iteration) const {
    iteration.labels[p] = visit.sites[kSiteLabel].lane[lane];
    if (iteration.shortlist == nullptr) return;
    iteration.shortlist->fill(p, visit.labels, fixed_.quantum(),
                              [&](State k) { return visit.scratch[k].lane[lane]; });
  }

  [[nodiscard]] double to_energy(std::int64_t quanta) const {
    return remainder_.offset + fixed_.quantum() * static_cast<double>(quanta);
  }

  const Lattice& lattice_;
  const Context& context_;
  FixedPoint fixed_;
  PackKernel<Int> kernel_ = pack_kernel<Int>();

 private:
  FixedPoint::Remainder remainder_;
  std::size_t edge_runs_ = 0;
  Buffer<Lanes<Int>> anchors_;
};

// Passes in 16 bits if the terms fit, or else in 32, or else null.
template <template <class> class Passes>
std::unique_ptr<MessagePasses> in_fewest_bits(const Lattice& lattice, const Context& context) {
  const auto passes_in = [&]<class Int>(Int largest) -> std::unique_ptr<MessagePasses> {
    std::optional<FixedPoint> fixed = FixedPoint::of(lattice, 8 * sizeof(Int));
    if (!fixed || lattice.labels > largest) return nullptr;
    auto passes = std::make_unique<Passes<Int>>(lattice, std::move(*fixed), context);
    return passes->fill() ? std::move(passes) : nullptr;
  };
  std::unique_ptr<MessagePasses> narrow = passes_in(std::numeric_limits<std::int16_t>::max());
  return narrow ? std::move(narrow) : passes_in(std::numeric_limits<std::int32_t>::max());
}

// For wrapped grids and volumes.
std::unique_ptr<MessagePasses> lockstep_passes(const Lattice& lattice, const Context& context);

}  // namespace sepset::pairwise
