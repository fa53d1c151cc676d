// TRW-S on a grid. The columns are cut into stripes, and kLanes stripes side by side make a band,
// with one stripe in each lane. A stripe is visited row by row, one row behind the stripe on its
// left, so the result is that of visiting the whole grid row by row. Bands follow each other in the
// same way, each on a thread.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/engines/trws/packed_passes.hpp"
#include "runtime/engines/trws/wavefront.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::pairwise {
namespace {

// The pack at (band, step, column) holds, in lane i, the site in row step - i and in column
// (band * kLanes + i) * width + column. Where the grid has no such site, all its terms are 0.
struct Layout {
  explicit Layout(const Lattice& lattice)
      : directions(lattice.grid.directions()),
        steps(static_cast<int>(lattice.grid.rows) + int{kLanes} - 1),
        site_size(kUnary + lattice.labels),
        edge_size(kMessage + lattice.labels),
        pack_size(site_size + directions * edge_size) {
    // Narrower stripes have more seams. An even number of bands shares out well.
    constexpr int kWidth = 12;
    constexpr int kNarrowest = 4;
    const auto columns = static_cast<int>((lattice.grid.cols + kLanes - 1) / kLanes);
    bands = columns < 2 * kNarrowest ? 1 : 2 * std::max(columns / (2 * kWidth), 1);
    width = std::max((columns + bands - 1) / bands, 2);
  }

  // An empty step lies before each band.
  [[nodiscard]] std::size_t size() const { return offset(bands, -1, 0); }
  [[nodiscard]] std::size_t offset(int band, int step, int column) const {
    return ((static_cast<std::size_t>(band) * (steps + 1) + step + 1) * width + column) * pack_size;
  }

  int directions;
  int steps;
  std::size_t site_size;
  std::size_t edge_size;
  std::size_t pack_size;  // its sites, then their edges in each direction
  int bands;
  int width;
};

// Edges that come from the next stripe to one side: the kernel gets a copy with the lanes moved
// over by one. The lane that is left over is in the next band.
template <class Int>
class Seam {
 public:
  Seam() = default;
  Seam(Lanes<Int>* near, Lanes<Int>* far, int side, Lanes<Int>* copy)
      : near_(near), far_(far), copy_(copy), to_(side < 0 ? 1 : 0) {}

  // `ahead` is the way to the next step's edges.
  void load(std::size_t size, std::ptrdiff_t ahead) const {
    for (std::size_t k = 0; k < size; ++k) {
      if (far_ != nullptr) __builtin_prefetch(far_ + k + ahead);
      std::memcpy(&copy_[k].lane[to_], &near_[k].lane[1 - to_], kMoved);
      copy_[k].lane[left_over()] = far_ != nullptr ? far_[k].lane[kLanes - 1 - left_over()] : 0;
    }
  }
  void store(std::size_t size) const {
    for (std::size_t k = kMessage; k < size; ++k) {
      std::memcpy(&near_[k].lane[1 - to_], &copy_[k].lane[to_], kMoved);
      if (far_ != nullptr) far_[k].lane[kLanes - 1 - left_over()] = copy_[k].lane[left_over()];
    }
  }

 private:
  static constexpr std::size_t kMoved = (kLanes - 1) * sizeof(Int);
  [[nodiscard]] std::size_t left_over() const { return to_ == 1 ? 0 : kLanes - 1; }

  Lanes<Int>* near_ = nullptr;
  Lanes<Int>* far_ = nullptr;  // null at the grid's side
  Lanes<Int>* copy_ = nullptr;
  std::size_t to_ = 0;
};

template <class Int>
class GridPasses final : public PackedPasses<Int> {
  using Base = PackedPasses<Int>;
  using Base::context_;
  using Base::fixed_;
  using Base::kernel_;
  using Base::lattice_;

 public:
  GridPasses(const Lattice& lattice, FixedPoint fixed, const Context& context)
      : Base(lattice, std::move(fixed), context), layout_(lattice) {
    this->allocate(packs_, layout_.size(), layout_.size() / layout_.pack_size * layout_.directions);
  }

  bool fill() {
    const std::size_t rows = layout_.steps + 1;
    return this->fill_parts(layout_.bands * rows, 16, [&](std::size_t i) {
      return fill_step(static_cast<int>(i / rows), static_cast<int>(i % rows) - 1);
    });
  }

  std::optional<double> iterate(const Iteration& iteration) override {
    if (context_.should_stop()) return std::nullopt;
    const int workers = std::min(thread_count(context_), layout_.bands);
    const std::size_t room = pack_scratch(lattice_.labels) + kMostSeams * layout_.edge_size + kGap;
    scratch_.resize(workers * room);
    const bool interlocked = layout_.directions > 2;
    Wavefront backward(layout_.bands, layout_.steps, kLanes, interlocked);
    Wavefront forward(layout_.bands, layout_.steps, kLanes, interlocked);
    std::atomic<std::int64_t> bound = 0;
    // The thread that ends the one pass starts the other, so it keeps its band.
    parallel_for(context_, workers, 1, [&](std::size_t worker, std::size_t) {
      Lanes<Int>* scratch = &scratch_[worker * room];
      backward.work(
          [&](const Wavefront::Step& step) { visit_step(step, iteration, false, scratch); });
      std::int64_t sum = 0;
      forward.work(
          [&](const Wavefront::Step& step) { sum += visit_step(step, iteration, true, scratch); });
      bound += sum;
    });
    return this->to_energy(bound);
  }

 private:
  static constexpr int kMostSeams = 2;  // at one pack
  static constexpr int kGap = 128;      // between threads' scratch, which prefetching would share
  using Edges = std::array<typename PackVisit<Int>::Edge, 8>;

  Lanes<Int>* pack(int band, int step, int column) {
    return &packs_[layout_.offset(band, step, column)];
  }
  Lanes<Int>* edges(int band, int step, int column, int direction) {
    return pack(band, step, column) + layout_.site_size + direction * layout_.edge_size;
  }

  // Calls visit(lane, row, col) for the sites of one pack.
  template <class Visit>
  void for_each_site(int band, int step, int column, Visit visit) const {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t row = step - lane;  // huge above the first row
      const std::size_t col = (band * kLanes + lane) * layout_.width + column;
      if (row < lattice_.grid.rows && col < lattice_.grid.cols) visit(lane, row, col);
    }
  }

  FixedPoint::Remainder fill_step(int band, int step) {
    std::fill_n(pack(band, step, 0), layout_.width * layout_.pack_size, Lanes<Int>{});
    std::array<Grid::Origins, 4> origins{};
    for (int d = 0; d < layout_.directions; ++d) origins[d] = lattice_.grid.origins(d);
    FixedPoint::Remainder remainder;
    for (int column = 0; column < layout_.width; ++column) {
      for_each_site(band, step, column, [&](std::size_t lane, std::size_t row, std::size_t col) {
        const std::size_t p = row * lattice_.grid.cols + col;
        fixed_.write_unary(p, pack(band, step, column), lane, remainder);
        for (int d = 0; d < layout_.directions; ++d) {
          if (row >= origins[d].rows || col - origins[d].first_col >= origins[d].cols) continue;
          fixed_.write_edge(d, p, edges(band, step, column, d), lane, remainder);
        }
      });
    }
    return remainder;
  }

  // A backward pass is the mirror image of a forward one.
  std::int64_t visit_step(const Wavefront::Step& turn, const Iteration& iteration, bool forward,
                          Lanes<Int>* scratch) {
    const int band = forward ? turn.band : layout_.bands - 1 - turn.band;
    const int step = forward ? turn.index : layout_.steps - 1 - turn.index;
    const auto size = static_cast<std::ptrdiff_t>(layout_.pack_size);
    const std::ptrdiff_t stride = forward ? size : -size;
    Edges around{};
    const std::span used = std::span(around).first(2 * layout_.directions);
    PackVisit<Int> visit = this->visit_for(iteration, forward, scratch);
    visit.edges = used;
    visit.sends = layout_.directions;
    const std::size_t first_pack = layout_.offset(band, step, 0) / layout_.pack_size;
    const int last = layout_.width - 1;
    std::int64_t bound = 0;
    for (int done = 0; done <= last; ++done) {
      const int column = forward ? done : last - done;
      visit.anchors = this->anchors(iteration, forward, (first_pack + column) * layout_.directions);
      if (done == last) turn.await_last_part();
      if (done < 2 || done == last) {
        bound += visit_pack(visit, around, band, step, column, forward);
      } else {
        // Between the seams, each pack is like the one before.
        visit.sites += stride;
        for (auto& edge : used) edge.fields += stride;
        bound += kernel_(visit);
      }
      if (done == 0) turn.first_part_done();
      if (!visit.decode) continue;
      for_each_site(band, step, column, [&](std::size_t lane, std::size_t row, std::size_t col) {
        this->read_off(visit, lane, row * lattice_.grid.cols + col, iteration);
      });
    }
    return bound;
  }

  // The edges in one direction that arrive at a pack from the stripe on one side (-1 or 1).
  Seam<Int> seam(int band, int step, int direction, int side, Lanes<Int>* copy) {
    const int column = side < 0 ? layout_.width - 1 : 0;
    const int near = step - Grid::kSteps[direction].rows + side;
    const int far = near - side * int{kLanes};
    const bool has_far =
        band + side >= 0 && band + side < layout_.bands && far >= 0 && far < layout_.steps;
    // Before the first step, every edge is as good as those of the empty one.
    return {edges(band, std::max(near, -1), column, direction),
            has_far ? edges(band + side, far, column, direction) : nullptr, side, copy};
  }

  // Sets `visit` up for one pack, and runs it.
  std::int64_t visit_pack(PackVisit<Int>& visit, Edges& around, int band, int step, int column,
                          bool forward) {
    std::array<Seam<Int>, kMostSeams> seams;
    int crossed = 0;
    const auto row = static_cast<std::ptrdiff_t>(layout_.width * layout_.pack_size);
    visit.sites = pack(band, step, column);
    for (int d = 0; d < layout_.directions; ++d) {
      const int from = column - Grid::kSteps[d].cols;
      Lanes<Int>* arriving =
          visit.scratch + pack_scratch(visit.labels) + crossed * layout_.edge_size;
      if (from >= 0 && from < layout_.width) {
        arriving = edges(band, step - Grid::kSteps[d].rows, from, d);
      } else {
        seams[crossed] = seam(band, step, d, from < 0 ? -1 : 1, arriving);
        seams[crossed++].load(layout_.edge_size, forward ? row : -row);
      }
      around[d] = {edges(band, step, column, d), &fixed_.shape(d, true)};
      around[layout_.directions + d] = {arriving, &fixed_.shape(d, false)};
      if (!forward) std::swap(around[d], around[layout_.directions + d]);
    }
    const std::int64_t bound = kernel_(visit);
    for (int i = 0; i < crossed && !forward; ++i) seams[i].store(layout_.edge_size);
    return bound;
  }

  Layout layout_;
  Buffer<Lanes<Int>> packs_;
  Buffer<Lanes<Int>> scratch_;
};

}  // namespace

std::unique_ptr<MessagePasses> grid_passes(const Lattice& lattice, const Context& context) {
  // On less, most lanes would be empty.
  constexpr std::uint32_t kShortestSide = 16;
  const Grid& grid = lattice.grid;
  const std::uint32_t side = grid.volume() ? std::max({grid.slices, grid.height(), grid.cols})
                                           : std::min(grid.rows, grid.cols);
  if (side < kShortestSide) return nullptr;
  if (grid.volume() || grid.wrap) return lockstep_passes(lattice, context);
  return in_fewest_bits<GridPasses>(lattice, context);
}

}  // namespace sepset::pairwise
