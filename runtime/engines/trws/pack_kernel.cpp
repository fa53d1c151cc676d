#include "runtime/engines/trws/pack_kernel.hpp"

#include <algorithm>
#include <type_traits>

#include "runtime/engines/trws/envelope.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/engines/trws/pack_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::pairwise::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Kind = EdgeShape::Kind;

template <class Int>
struct Kernel {
  using Tag = hn::CappedTag<Int, kLanes>;
  using Vec = hn::Vec<Tag>;
  using Edge = typename PackVisit<Int>::Edge;

  // More than any share of a belief, with room for an edge's energy on top.
  static constexpr Int kFar = 5 << (8 * sizeof(Int) - 4);

  static HWY_INLINE Vec all(int value) { return hn::Set(Tag(), static_cast<Int>(value)); }

  // x * fraction / kWhole, rounded down.
  static HWY_INLINE Vec part(Vec x, Vec fraction) {
    const Vec fine = hn::Mul(hn::And(x, all(kWhole - 1)), fraction);
    return hn::Add(hn::Mul(hn::ShiftRight<kFractionBits>(x), fraction),
                   hn::ShiftRight<kFractionBits>(fine));
  }

  // As many lanes as one vector holds, of a run of Lanes<Int>.
  class Column {
   public:
    Column(Lanes<Int>* run, std::size_t lane) : first_(reinterpret_cast<Int*>(run) + lane) {}

    HWY_INLINE Vec operator[](std::ptrdiff_t k) const {
      return hn::Load(Tag(), first_ + k * kStep);
    }
    HWY_INLINE void set(std::ptrdiff_t k, Vec v) const { hn::Store(v, Tag(), first_ + k * kStep); }
    [[nodiscard]] Int* lane(std::size_t i) const { return first_ + i; }
    [[nodiscard]] Column from(std::ptrdiff_t k) const {
      Column rest = *this;
      rest.first_ += k * kStep;
      return rest;
    }
    HWY_INLINE void prefetch(std::ptrdiff_t k) const { __builtin_prefetch(first_ + k * kStep); }

   private:
    static constexpr std::ptrdiff_t kStep = kLanes;
    Int* first_;
  };

  // Each of these turns `in`, whose least entry is `low`, into a message whose least entry is 0.

  static HWY_INLINE void send_potts(Column in, Vec low, Vec cap, State labels, Column out) {
    for (State k = 0; k < labels; ++k) out.set(k, hn::Min(hn::Sub(in[k], low), cap));
  }

  static HWY_INLINE void send_to_next(Column in, Vec low, Vec slope, Vec cap, State labels,
                                      Column out) {
    in.set(labels, all(kFar));
    Vec below = all(kFar);
    Vec here = in[0];
    for (State k = 0; k < labels; ++k) {
      const Vec above = in[k + 1];
      const Vec best = hn::Min(here, hn::Add(hn::Min(below, above), slope));
      out.set(k, hn::Min(hn::Sub(best, low), cap));
      below = here;
      here = above;
    }
  }

  // The sweeps up and down share a loop, since each step of one waits for the last.
  static HWY_INLINE void send_linear(Column in, Vec low, Vec slope, Vec cap, State labels,
                                     Column out) {
    Vec up = all(kFar);
    Vec down = up;
    for (State k = 0; k < labels; ++k) {
      up = hn::Min(in[k], hn::Add(up, slope));
      down = hn::Min(in[labels - 1 - k], hn::Add(down, slope));
      out.set(k, up);
      in.set(2 * labels - 1 - k, down);
    }
    for (State k = 0; k < labels; ++k) {
      out.set(k, hn::Min(hn::Sub(hn::Min(out[k], in[labels + k]), low), cap));
    }
  }

  // min(slope * distance(gap), cap), without overflow.
  static HWY_INLINE Vec energy_at(Vec gap, const EdgeShape& shape, Vec slope, Vec cap) {
    const Vec near = hn::Min(gap, all(shape.reach));
    const Vec distance = shape.kind == Kind::linear ? near : hn::Mul(near, near);
    return hn::IfThenElse(hn::Eq(gap, near), hn::Mul(slope, distance), cap);
  }

  // The same message as send_quadratic(), in time that does not grow with the reach.
  static void send_envelopes(Column in, Vec low, Column fields, const EdgeShape& shape,
                             State labels, Column out) {
    const Column apexes = in.from(labels);
    for (State k = 0; k < labels; ++k) {
      in.set(k, hn::Sub(in[k], low));
      apexes.set(k, all(-1));
    }
    for (std::size_t i = 0; i < hn::Lanes(Tag()); ++i) {
      mark_envelope(in.lane(i), labels, *fields.from(kSlope).lane(i), *fields.from(kCap).lane(i),
                    in.from(2 * labels).lane(0), apexes.lane(i), out.lane(i));
    }
    const Vec slope = fields[kSlope];
    const Vec cap = fields[kCap];
    Vec apex = hn::Zero(Tag());
    Vec height = cap;
    for (State k = 0; k < labels; ++k) {
      height = hn::IfThenElse(hn::Lt(apexes[k], apex), height, out[k]);
      apex = hn::Max(apex, apexes[k]);
      const Vec energy = energy_at(hn::Abs(hn::Sub(apex, all(k))), shape, slope, cap);
      out.set(k, hn::Min(hn::Add(height, energy), cap));
    }
  }

  static HWY_INLINE void send_quadratic(Column in, Vec low, Vec slope, Vec cap, State labels,
                                        State reach, Column out) {
    for (State gap = 1; gap <= reach; ++gap) in.set(-gap, all(kFar));
    for (State gap = 0; gap <= reach; ++gap) in.set(labels + gap, all(kFar));
    const Vec bend = hn::Add(slope, slope);
    // Two labels at a time share their loads.
    for (State k = 0; k < labels; k += 2) {
      Vec left = in[k];
      Vec right = in[k + 1];
      Vec first = left;
      Vec second = right;
      Vec cost = hn::Zero(Tag());
      Vec rise = slope;
      for (State gap = 1; gap <= reach; ++gap) {
        cost = hn::Add(cost, rise);
        rise = hn::Add(rise, bend);
        const Vec next_left = in[k - gap];
        const Vec next_right = in[k + 1 + gap];
        first = hn::Min(first, hn::Add(hn::Min(next_left, right), cost));
        second = hn::Min(second, hn::Add(hn::Min(left, next_right), cost));
        left = next_left;
        right = next_right;
      }
      out.set(k, hn::Min(hn::Sub(first, low), cap));
      if (k + 1 < labels) out.set(k + 1, hn::Min(hn::Sub(second, low), cap));
    }
  }

  // Returns the shift.
  static HWY_INLINE Vec send_table(Column in, Vec slope, const std::int32_t* table, State labels,
                                   Column out) {
    for (State b = 0; b < labels; ++b) out.set(b, all(kFar));
    for (State a = 0; a < labels; ++a, table += labels) {
      const Vec from = in[a];
      for (State b = 0; b < labels; ++b) {
        out.set(b, hn::Min(out[b], hn::Add(from, hn::Mul(slope, all(table[b])))));
      }
    }
    Vec low = all(kFar);
    for (State b = 0; b < labels; ++b) low = hn::Min(low, out[b]);
    for (State b = 0; b < labels; ++b) out.set(b, hn::Sub(out[b], low));
    return low;
  }

  // Both add up to the belief, with nothing lost.
  struct ShareByHalving {
    HWY_INLINE Vec operator()(Vec belief) const {
      return hn::ShiftRightSame(hn::Add(belief, all(turn)), halvings);
    }
    int turn;
    int halvings;
  };
  struct ShareBetween {
    HWY_INLINE Vec operator()(Vec belief) const {
      return hn::Sub(part(belief, to), part(belief, from));
    }
    const Vec& from;
    const Vec& to;
  };
  struct SwollenShare {
    HWY_INLINE Vec operator()(Vec belief) const {
      return hn::Min(part(belief, fraction), all(kFar));
    }
    const Vec& fraction;
  };

  // Returns the shift.
  template <class Share>
  static HWY_INLINE Vec send(const PackVisit<Int>& visit, const Edge& edge, std::size_t lane,
                             Share share) {
    const State labels = visit.labels;
    const Column belief(visit.scratch, lane);
    const Column in(visit.scratch + 2 * labels, lane);  // with room on both sides
    const Column fields(edge.fields, lane);
    const Column message(edge.fields + kMessage, lane);
    // The kernel waits on memory, so each loop fetches a part of the next pack.
    const std::ptrdiff_t ahead = visit.ahead;
    fields.prefetch(kSlope + ahead);
    fields.prefetch(kCap + ahead);
    Vec low = all(kFar);
    for (State k = 0; k < labels; ++k) {
      message.prefetch(k + ahead);
      const Vec own = hn::Sub(share(belief[k]), message[k]);
      in.set(k, own);
      low = hn::Min(low, own);
    }
    const EdgeShape shape = *edge.shape;
    if (shape.kind == Kind::table) {
      return send_table(in, fields[kSlope], shape.table, labels, message);
    }
    if (shape.reach == 0) {
      send_potts(in, low, fields[kCap], labels, message);
    } else if (shape.reach == 1) {
      send_to_next(in, low, fields[kSlope], fields[kCap], labels, message);
    } else if (shape.kind == Kind::linear) {
      send_linear(in, low, fields[kSlope], fields[kCap], labels, message);
    } else if (shape.reach >= envelope_reach(hn::Lanes(Tag()))) {
      send_envelopes(in, low, fields, shape, labels, message);
    } else {
      send_quadratic(in, low, fields[kSlope], fields[kCap], labels, shape.reach, message);
    }
    return low;
  }

  // `value` in the lanes where the edge has any energy, and elsewhere 0.
  static HWY_INLINE Vec where_present(const Edge& edge, std::size_t lane, Vec value) {
    return hn::IfThenZeroElse(hn::Eq(Column(edge.fields, lane)[kSlope], hn::Zero(Tag())), value);
  }

  // One over the number of chains through each site, in units of 1 / kWhole^2, rounded up.
  static HWY_INLINE Vec share_of_a_chain(const PackVisit<Int>& visit, std::size_t lane) {
    Vec sends = hn::Zero(Tag());
    Vec receives = sends;
    for (const Edge& edge : visit.edges.first(visit.sends))
      sends = hn::Add(sends, where_present(edge, lane, all(1)));
    for (const Edge& edge : visit.edges.subspan(visit.sends))
      receives = hn::Add(receives, where_present(edge, lane, all(1)));
    const Vec chains = hn::Max(sends, receives);
    const int most = hn::GetLane(hn::MaxOfLanes(Tag(), chains));
    Vec share = all(kWhole * kWhole);
    for (int n = std::max<int>(hn::GetLane(hn::MinOfLanes(Tag(), chains)), 2); n <= most; ++n)
      share = hn::IfThenElse(hn::Eq(chains, all(n)), all((kWhole * kWhole + n - 1) / n), share);
    return share;
  }

  // These return what the pack adds to the bound. Inside a flat grid all sites are alike.
  static HWY_INLINE Vec send_evenly(const PackVisit<Int>& visit, std::size_t lane) {
    Vec bound = hn::Zero(Tag());
    for (int turn = 0; turn < visit.sends; ++turn) {
      const ShareByHalving share{turn, visit.sends / 2};
      bound = hn::Add(bound, send(visit, visit.edges[turn], lane, share));
    }
    return bound;
  }

  static Vec send_by_chains(const PackVisit<Int>& visit, std::size_t lane) {
    const Vec each = share_of_a_chain(visit, lane);
    Vec bound = hn::Zero(Tag());
    Vec given = bound;
    Vec from = bound;
    for (const Edge& edge : visit.edges.first(visit.sends)) {
      given = hn::Add(given, where_present(edge, lane, each));
      const Vec to = hn::ShiftRight<kFractionBits>(given);
      bound = hn::Add(bound, send(visit, edge, lane, ShareBetween{from, to}));
      from = to;
    }
    // What no edge takes grows with the belief.
    const Column belief(visit.scratch, lane);
    Vec least = belief[0];
    for (State k = 1; k < visit.labels; ++k) least = hn::Min(least, belief[k]);
    return hn::Add(bound, hn::Sub(least, part(least, from)));
  }

  static void send_swollen(const PackVisit<Int>& visit, std::size_t lane) {
    const Vec each =
        hn::ShiftRight<kFractionBits>(hn::Add(share_of_a_chain(visit, lane), all(kWhole / 2)));
    const Vec fraction = hn::Min(part(all(visit.boost), each), all(kWhole));
    for (const Edge& edge : visit.edges.first(visit.sends))
      send(visit, edge, lane, SwollenShare{fraction});
  }

  static void extrapolate(const PackVisit<Int>& visit, std::size_t lane) {
    const State labels = visit.labels;
    const std::ptrdiff_t ahead = (visit.ahead > 0 ? 2 : -2) * std::ptrdiff_t{visit.sends} * labels;
    const Vec momentum = all(visit.momentum);
    const Vec ceiling = all(visit.ceiling);
    const bool moves = visit.momentum != 0;  // or else the anchors may not be set
    for (int turn = 0; turn < visit.sends; ++turn) {
      const Column message(visit.edges[turn].fields + kMessage, lane);
      const Column anchor(visit.anchors + turn * labels, lane);
      for (State k = 0; k < labels; ++k) {
        anchor.prefetch(k + ahead);
        const Vec now = message[k];
        if (moves) {
          const Vec next = hn::Add(now, part(hn::Sub(now, anchor[k]), momentum));
          message.set(k, hn::Min(hn::Max(next, hn::Zero(Tag())), ceiling));
        }
        anchor.set(k, now);
      }
    }
  }

  // Adds the messages of kCount edges to the belief, which the first ones start from the unary.
  template <std::size_t kCount>
  static HWY_INLINE std::size_t add_messages(const PackVisit<Int>& visit, std::size_t first,
                                             std::size_t lane) {
    const State labels = visit.labels;
    const Column belief(visit.scratch, lane);
    const Column from = first == 0 ? Column(visit.sites + kUnary, lane) : belief;
    const std::ptrdiff_t ahead = first == 0 ? visit.ahead : 0;
    std::array<Lanes<Int>*, kCount> edges{};
    for (std::size_t i = 0; i < kCount; ++i) edges[i] = visit.edges[first + i].fields;
    for (State k = 0; k < labels; ++k) {
      Vec sum = from[k];
      from.prefetch(k + ahead);
      for (Lanes<Int>* fields : edges) sum = hn::Add(sum, Column(fields, lane)[kMessage + k]);
      belief.set(k, sum);
    }
    return kCount;
  }

  // Puts the belief at the start of the scratch.
  static HWY_INLINE void gather_belief(const PackVisit<Int>& visit, std::size_t lane) {
    for (std::size_t done = 0; done < visit.edges.size();) {
      const std::size_t left = visit.edges.size() - done;
      if (left >= 8) {
        done += add_messages<8>(visit, done, lane);
      } else if (left >= 4) {
        done += add_messages<4>(visit, done, lane);
      } else {
        done += left >= 2 ? add_messages<2>(visit, done, lane) : add_messages<1>(visit, done, lane);
      }
    }
  }

  // Puts the edge's energy at its sender's label in the place of its message, in `cost`.
  static HWY_INLINE void fix_sender(const Edge& edge, State labels, std::size_t lane, Column cost) {
    const EdgeShape shape = *edge.shape;
    const Column fields(edge.fields, lane);
    const Vec other = fields[kSenderLabel];
    const Vec slope = fields[kSlope];
    const Vec cap = fields[kCap];
    for (State k = 0; k < labels; ++k) {
      Vec energy = cap;
      if (shape.kind == Kind::table) {
        if constexpr (std::is_same_v<Int, std::int32_t>) {
          energy = hn::Mul(slope, hn::GatherIndex(Tag(), shape.table + k * labels, other));
        }
      } else {
        energy = energy_at(hn::Abs(hn::Sub(other, all(k))), shape, slope, cap);
      }
      cost.set(k, hn::Add(hn::Sub(cost[k], fields[kMessage + k]), energy));
    }
  }

  static void decode(const PackVisit<Int>& visit, std::size_t lane) {
    const State labels = visit.labels;
    const Column belief(visit.scratch, lane);
    const Column cost(visit.scratch + labels, lane);
    for (State k = 0; k < labels; ++k) cost.set(k, belief[k]);
    for (const Edge& edge : visit.edges.subspan(visit.sends)) fix_sender(edge, labels, lane, cost);
    Vec least = cost[0];
    Vec label = hn::Zero(Tag());
    for (State k = 1; k < labels; ++k) {
      label = hn::IfThenElse(hn::Lt(cost[k], least), all(k), label);
      least = hn::Min(least, cost[k]);
    }
    Column(visit.sites, lane).set(kSiteLabel, label);
    for (const Edge& edge : visit.edges.first(visit.sends))
      Column(edge.fields, lane).set(kSenderLabel, label);
  }

  static std::int64_t visit_pack(const PackVisit<Int>& visit) {
    const bool even =
        (visit.sends == 2 || visit.sends == 4) && std::ssize(visit.edges) == 2 * visit.sends;
    Lanes<Int> bounds;
    for (std::size_t lane = 0; lane < kLanes; lane += hn::Lanes(Tag())) {
      if (visit.anchors != nullptr) extrapolate(visit, lane);
      gather_belief(visit, lane);
      if (visit.decode) decode(visit, lane);
      Vec bound = hn::Zero(Tag());
      if (visit.boost > kWhole) {
        send_swollen(visit, lane);
      } else {
        bound = even ? send_evenly(visit, lane) : send_by_chains(visit, lane);
      }
      Column(&bounds, lane).set(0, bound);
    }
    std::int64_t total = 0;
    for (const Int bound : bounds.lane) total += bound;
    return total;
  }
};

}  // namespace

PackKernel<std::int16_t> narrow_kernel() { return Kernel<std::int16_t>::visit_pack; }
PackKernel<std::int32_t> wide_kernel() { return Kernel<std::int32_t>::visit_pack; }

}  // namespace sepset::pairwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::pairwise {

HWY_EXPORT(narrow_kernel);
HWY_EXPORT(wide_kernel);

template <>
PackKernel<std::int16_t> pack_kernel() {
  return HWY_DYNAMIC_DISPATCH(narrow_kernel)();
}
template <>
PackKernel<std::int32_t> pack_kernel() {
  return HWY_DYNAMIC_DISPATCH(wide_kernel)();
}

}  // namespace sepset::pairwise
#endif
