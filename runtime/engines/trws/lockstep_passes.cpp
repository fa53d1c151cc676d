// TRW-S on a wrapped grid or a volume. The longest axis is cut into stripes, one to a lane, which
// are visited in lockstep, each one step behind the last and going round at the end of its axis.
// TRW-S may take the sites in any order, so a pack sends to whichever of its neighbours come later,
// across a seam or a wrap too.
//
// For threads, the next longest axis is cut into slabs of layers. Each slab's last layers come
// after all other layers, so that in neither of the two phases do slabs touch.
#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/engines/trws/packed_passes.hpp"

namespace sepset::pairwise {
namespace {

// Which site is in which lane of which pack. Packs are numbered by layer, line and column.
class Stripes {
 public:
  // The edges in one direction from the sites of one pack to those of another.
  struct Bundle {
    std::size_t to;
    int direction;
    int turn;             // lane i leads to lane i + turn, modulo kLanes
    std::uint32_t lanes;  // a bit for each that has an edge
  };

  explicit Stripes(const Grid& grid)
      : axes_{{{grid.cols, 1, grid.wraps_cols(), &Grid::Step::cols},
               {grid.height(), grid.cols, grid.wraps_rows(), &Grid::Step::rows},
               {grid.slices, std::size_t{grid.height()} * grid.cols, grid.wraps_slices(),
                &Grid::Step::slices}}},
        grid_(grid) {
    // Each cut between slabs breaks the chains, and slows the bound.
    constexpr std::size_t kMostSlabs = 16;
    constexpr std::size_t kShortestSkewed = 8;
    std::ranges::stable_sort(axes_, std::greater(), &Axis::length);
    // A stripe is at least 2 wide, or neighbours would share a pack.
    const std::size_t length = axes_[kAcross].length;
    lanes_ = std::min(kLanes, length / 2);
    width_ = (length + lanes_ - 1) / lanes_;
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
      starts_[lane + 1] = (lane + 1) * length / lanes_;
      lane_of_.resize(starts_[lane + 1], lane);
    }
    const std::size_t layers = axes_[kLayers].length;
    skewed_ = axes_[kLines].length < kShortestSkewed ? kLayers : kLines;
    // The most layers that an edge can span.
    margin_ = std::min(skewed_ == kLayers ? lanes_ : 1, layers);
    const std::size_t thinnest = skewed_ == kLayers ? 4 * kLanes : 24;
    slabs_ = std::bit_floor(std::clamp<std::size_t>(layers / thinnest, 1, kMostSlabs));
    late_.assign(layers, 0);
    for (std::size_t slab = 1; slab <= slabs_; ++slab)
      std::fill_n(&late_[slab * layers / slabs_ - margin_], margin_, 1);
  }

  [[nodiscard]] std::size_t packs() const { return axes_[kLayers].length * layer_size(); }
  [[nodiscard]] std::size_t slabs() const { return slabs_; }
  // The packs [first, second) of a slab's last layers, or of its other ones.
  [[nodiscard]] std::pair<std::size_t, std::size_t> phase(std::size_t slab, bool late) const {
    const std::size_t begin = slab * axes_[kLayers].length / slabs_ * layer_size();
    const std::size_t end = (slab + 1) * axes_[kLayers].length / slabs_ * layer_size();
    const std::size_t middle = end - margin_ * layer_size();
    return late ? std::pair(middle, end) : std::pair(begin, middle);
  }
  [[nodiscard]] bool before(std::size_t a, std::size_t b) const {
    return std::pair(late_[a / layer_size()], a) < std::pair(late_[b / layer_size()], b);
  }

  // Calls visit(lane, p).
  template <class Visit>
  void for_each_site(std::size_t pack, Visit visit) const {
    for_each_place(pack, [&](std::size_t lane, const Place& place) {
      std::size_t p = 0;
      for (const Role role : {kAcross, kLayers, kLines}) p += place[role] * axes_[role].stride;
      visit(lane, p);
    });
  }

  // Those that leave a pack. Stripes differ in width, so a direction may have several.
  void find_bundles(std::size_t pack, std::vector<Bundle>& bundles) const {
    bundles.clear();
    for (int d = 0; d < grid_.directions(); ++d) {
      const Grid::Step step = grid_.step(d);
      const auto first = static_cast<std::ptrdiff_t>(bundles.size());
      for_each_place(pack, [&](std::size_t lane, Place place) {
        for (const Role role : {kAcross, kLayers, kLines}) {
          if (!axes_[role].take(step, place[role])) return;
        }
        const std::size_t to_lane = lane_of_[place[kAcross]];
        const std::size_t to = pack_of(place, to_lane);
        const auto turn = static_cast<int>((to_lane - lane) % kLanes);
        auto same = std::find_if(bundles.begin() + first, bundles.end(),
                                 [&](const Bundle& b) { return b.to == to && b.turn == turn; });
        if (same == bundles.end()) same = bundles.insert(same, {to, d, turn, 0});
        same->lanes |= 1U << lane;
      });
    }
  }

 private:
  enum Role : std::uint8_t { kAcross, kLayers, kLines };

  struct Axis {
    std::size_t length;
    std::size_t stride;
    bool wraps;
    int Grid::Step::* part;

    // False if the step leaves the grid.
    bool take(const Grid::Step& step, std::size_t& at) const {
      at += step.*part;
      if (at < length) return true;
      at = at == length ? 0 : length - 1;
      return wraps;
    }
  };
  using Place = std::array<std::size_t, 3>;  // of a site, by Role

  [[nodiscard]] std::size_t layer_size() const { return axes_[kLines].length * width_; }

  template <class Visit>
  void for_each_place(std::size_t pack, Visit visit) const {
    const std::size_t column = pack % width_;
    Place place{0, pack / layer_size(), pack % layer_size() / width_};
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
      place[kAcross] = starts_[lane] + column;
      if (place[kAcross] < starts_[lane + 1]) visit(lane, place);
      place[skewed_] = (place[skewed_] > 0 ? place[skewed_] : axes_[skewed_].length) - 1;
    }
  }

  [[nodiscard]] std::size_t pack_of(Place place, std::size_t lane) const {
    place[skewed_] += lane;
    while (place[skewed_] >= axes_[skewed_].length) place[skewed_] -= axes_[skewed_].length;
    return place[kLayers] * layer_size() + place[kLines] * width_ + place[kAcross] - starts_[lane];
  }

  std::array<Axis, 3> axes_;  // by Role
  const Grid& grid_;
  std::size_t lanes_;
  std::size_t width_;  // of the widest stripes
  std::array<std::size_t, kLanes + 1> starts_{};
  std::vector<std::uint8_t> lane_of_;  // per place across
  Role skewed_;
  std::size_t slabs_;
  std::size_t margin_;              // the late layers of a slab
  std::vector<std::uint8_t> late_;  // per layer
};

// Lane i of `from` goes to lane i + turn of `to`, modulo kLanes. One shift of the whole run puts
// most lanes in place.
template <class Int>
void turn_lanes(const Lanes<Int>* from, std::size_t size, std::size_t turn, Lanes<Int>* to) {
  const bool up = turn <= kLanes / 2;
  const std::size_t shift = up ? turn : kLanes - turn;
  const std::size_t bytes = shift * sizeof(Int);
  std::memcpy(reinterpret_cast<char*>(to) + (up ? bytes : 0),
              reinterpret_cast<const char*>(from) + (up ? 0 : bytes), size * sizeof(*to) - bytes);
  for (std::size_t i = 0; i < shift; ++i) {
    const std::size_t lane = up ? i : turn + i;
    for (std::size_t k = 0; k < size; ++k) to[k].lane[lane] = from[k].lane[(lane - turn) % kLanes];
  }
}

// A pack's sites are followed by the bundles that leave it, in its own lanes.
template <class Int>
class LockstepPasses final : public PackedPasses<Int> {
  using Base = PackedPasses<Int>;
  using Base::context_;
  using Base::fixed_;
  using Base::lattice_;

 public:
  LockstepPasses(const Lattice& lattice, FixedPoint fixed, const Context& context)
      : Base(lattice, std::move(fixed), context),
        stripes_(lattice.grid),
        site_size_(kUnary + lattice.labels),
        edge_size_(kMessage + lattice.labels) {
    link();
  }

  bool fill() {
    constexpr std::size_t kPacksPerPart = 256;
    const std::size_t parts = (stripes_.packs() + kPacksPerPart - 1) / kPacksPerPart;
    return this->fill_parts(parts, 1, [&](std::size_t part) {
      FixedPoint::Remainder remainder;
      std::vector<Stripes::Bundle> bundles;
      const std::size_t end = std::min((part + 1) * kPacksPerPart, stripes_.packs());
      for (std::size_t pack = part * kPacksPerPart; pack < end; ++pack) {
        stripes_.find_bundles(pack, bundles);
        fill_pack(pack, bundles, remainder);
      }
      return remainder;
    });
  }

  std::optional<double> iterate(const Iteration& iteration) override {
    std::atomic<std::int64_t> bound = 0;
    for (const bool forward : {false, true}) {
      for (const bool late : {!forward, forward}) {
        if (context_.should_stop()) return std::nullopt;
        parallel_for(context_, stripes_.slabs(), 1, [&](std::size_t slab, std::size_t) {
          const std::int64_t sum = visit_phase(slab, late, iteration, forward);
          if (forward) bound += sum;
        });
      }
    }
    return this->to_energy(bound);
  }

 private:
  // A bundle, as seen from one end.
  struct Link {
    std::size_t fields;
    std::uint8_t direction;
    std::uint8_t turn;  // from the stored lanes to this end's
    bool leaves;
    bool later;  // the other end is
  };
  // Where a pack's share of each array begins.
  struct Starts {
    std::size_t sites = 0;
    std::size_t links = 0;
    std::size_t anchors = 0;
  };

  // Calls visit(pack, link) for both ends of every bundle.
  template <class Visit>
  void for_each_link(Visit visit) {
    std::vector<Stripes::Bundle> bundles;
    std::size_t place = 0;
    for (std::size_t pack = 0; pack < stripes_.packs(); ++pack) {
      stripes_.find_bundles(pack, bundles);
      starts_[pack].sites = place;
      place += site_size_;
      for (const Stripes::Bundle& bundle : bundles) {
        const auto direction = static_cast<std::uint8_t>(bundle.direction);
        const bool later = stripes_.before(pack, bundle.to);
        visit(pack, Link{place, direction, 0, true, later});
        visit(bundle.to,
              Link{place, direction, static_cast<std::uint8_t>(bundle.turn), false, !later});
        place += edge_size_;
      }
    }
    starts_.back().sites = place;
  }

  void link() {
    const std::size_t packs = stripes_.packs();
    // About right, and known before the time for linking is spent.
    const std::size_t directions = lattice_.grid.directions();
    const auto each =
        static_cast<double>(sizeof(Starts) + 2 * directions * sizeof(Link) +
                            (site_size_ + directions * edge_size_) * sizeof(Lanes<Int>));
    context_.require_memory(each * static_cast<double>(packs), "the messages of trws");
    starts_.assign(packs + 1, Starts{});
    for_each_link([&](std::size_t pack, const Link& link) {
      ++starts_[pack].links;
      if (!link.later) ++starts_[pack + 1].anchors;
    });
    // Each pack's links are filled in from their end.
    for (std::size_t pack = 0; pack < packs; ++pack) {
      starts_[pack + 1].links += starts_[pack].links;
      starts_[pack + 1].anchors += starts_[pack].anchors;
    }
    links_.resize(starts_.back().links);
    for_each_link(
        [&](std::size_t pack, const Link& link) { links_[--starts_[pack].links] = link; });
    for (std::size_t pack = 0; pack < packs; ++pack)
      most_links_ = std::max(most_links_, links_of(pack).size());
    this->allocate(packs_, starts_.back().sites, starts_.back().anchors);
  }

  [[nodiscard]] std::span<const Link> links_of(std::size_t pack) const {
    return {links_.data() + starts_[pack].links, links_.data() + starts_[pack + 1].links};
  }

  void fill_pack(std::size_t pack, std::span<const Stripes::Bundle> bundles,
                 FixedPoint::Remainder& remainder) {
    Lanes<Int>* const sites = &packs_[starts_[pack].sites];
    std::fill_n(sites, site_size_ + bundles.size() * edge_size_, Lanes<Int>{});
    stripes_.for_each_site(pack, [&](std::size_t lane, std::size_t p) {
      fixed_.write_unary(p, sites, lane, remainder);
      for (std::size_t i = 0; i < bundles.size(); ++i) {
        if ((bundles[i].lanes >> lane & 1) == 0) continue;
        fixed_.write_edge(bundles[i].direction, p, sites + site_size_ + i * edge_size_, lane,
                          remainder);
      }
    });
  }

  std::int64_t visit_phase(std::size_t slab, bool late, const Iteration& iteration, bool forward) {
    const std::size_t room = pack_scratch(lattice_.labels);
    std::vector<Lanes<Int>> scratch(room + most_links_ * edge_size_);
    std::vector<typename PackVisit<Int>::Edge> edges(most_links_);
    PackVisit<Int> visit = this->visit_for(iteration, forward, scratch.data());
    const auto [begin, end] = stripes_.phase(slab, late);
    std::int64_t bound = 0;
    for (std::size_t done = 0; done < end - begin; ++done) {
      const std::size_t pack = forward ? begin + done : end - 1 - done;
      const std::span<const Link> links = links_of(pack);
      const auto copy_of = [&](const Link& link) {
        return &scratch[room + (&link - links.data()) * edge_size_];
      };
      int sends = 0;
      auto receives = static_cast<int>(links.size());
      for (const Link& link : links) {
        Lanes<Int>* fields = &packs_[link.fields];
        if (link.turn != 0) {
          turn_lanes(fields, edge_size_, link.turn, copy_of(link));
          fields = copy_of(link);
        }
        edges[link.later == forward ? sends++ : --receives] = {
            fields, &fixed_.shape(link.direction, link.leaves)};
      }
      visit.sites = &packs_[starts_[pack].sites];
      visit.edges = std::span(edges).first(links.size());
      visit.sends = sends;
      visit.anchors =
          sends > 0 ? this->anchors(iteration, forward, starts_[pack].anchors) : nullptr;
      bound += this->kernel_(visit);
      for (const Link& link : links) {
        if (link.turn != 0 && link.later == forward)
          turn_lanes(copy_of(link), edge_size_, kLanes - link.turn, &packs_[link.fields]);
      }
      if (!visit.decode) continue;
      stripes_.for_each_site(pack, [&](std::size_t lane, std::size_t p) {
        this->read_off(visit, lane, p, iteration);
      });
    }
    return bound;
  }

  Stripes stripes_;
  std::size_t site_size_;
  std::size_t edge_size_;
  std::size_t most_links_ = 0;
  Buffer<Starts> starts_;  // and the ends
  Buffer<Link> links_;
  Buffer<Lanes<Int>> packs_;
};

}  // namespace

std::unique_ptr<MessagePasses> lockstep_passes(const Lattice& lattice, const Context& context) {
  return in_fewest_bits<LockstepPasses>(lattice, context);
}

}  // namespace sepset::pairwise
