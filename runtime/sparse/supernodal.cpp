// The multifrontal method (Duff and Reid 1983): each panel hands its parent one dense update.
#include <vector>

#include "runtime/sparse/front_kernels.hpp"
#include "runtime/sparse/layout.hpp"
#include "runtime/sparse/ordering.hpp"

namespace sepset::sparse {
namespace {

// The graph with vertex v renamed positions[v].
Lists renamed(const Lists& graph, std::span<const Index> positions) {
  Buffer<Index> order(positions.size());
  for (Index v = 0; v < order.size(); ++v) order[positions[v]] = v;
  Lists result;
  result.reserve(graph.size(), graph.total());
  for (const Index v : order) {
    for (const Index neighbour : graph[v]) result.push(positions[neighbour]);
    result.close();
  }
  return result;
}

// Each column's parent is its first row below the diagonal (Liu 1990).
Buffer<Index> elimination_tree(const Lists& graph) {
  Buffer<Index> parents(graph.size(), kNone);
  Buffer<Index> ancestors(graph.size(), kNone);
  for (Index i = 0; i < graph.size(); ++i) {
    for (Index j : graph[i]) {
      while (j < i) {
        if (ancestors[j] == kNone) parents[j] = i;
        j = std::exchange(ancestors[j], i);
      }
    }
  }
  return parents;
}

// New positions, in which each subtree is consecutive and ends with its root.
Buffer<Index> postorder(std::span<const Index> parents) {
  Buffer<Index> sizes(parents.size(), 1);
  for (Index j = 0; j < parents.size(); ++j) {
    if (parents[j] != kNone) sizes[parents[j]] += sizes[j];
  }
  Buffer<Index> positions(parents.size());
  Buffer<Index> ends(parents.size());  // of the room that is left for a column's children
  auto end_of_roots = static_cast<Index>(parents.size());
  for (Index j = end_of_roots; j-- > 0;) {
    Index& end = parents[j] == kNone ? end_of_roots : ends[parents[j]];
    positions[j] = ends[j] = end - 1;
    end -= sizes[j];
  }
  return positions;
}

// The entries in each column of L, from the leaves of the rows' subtrees (Gilbert, Ng and Peyton
// 1994). The tree is in postorder.
Buffer<Index> column_heights(const Lists& graph, std::span<const Index> parents) {
  const Index size = graph.size();
  Buffer<Index> firsts(size);  // descendants
  std::iota(firsts.begin(), firsts.end(), 0);
  Buffer<Index> ancestors = firsts;
  Buffer<Index> last_leaves(size, kNone);
  Buffer<Index> heights(size, 0);  // differences at first, which may wrap around
  for (Index j = 0; j < size; ++j) {
    if (firsts[j] == j) ++heights[j];
    for (const Index i : graph[j]) {
      if (i < j || (last_leaves[i] != kNone && last_leaves[i] >= firsts[j])) continue;
      ++heights[j];
      Index common = std::exchange(last_leaves[i], j);
      if (common == kNone) continue;
      while (ancestors[common] != common) common = ancestors[common] = ancestors[ancestors[common]];
      --heights[common];
    }
    if (parents[j] == kNone) continue;
    ancestors[j] = parents[j];
    firsts[parents[j]] = std::min(firsts[parents[j]], firsts[j]);
    heights[parents[j]] += heights[j] - 1;
  }
  return heights;
}

std::size_t square_of(Index side) { return std::size_t{side} * side; }

class Supernodal final : public Layout {
 public:
  Supernodal(const SymmetricMatrix& pattern, const Lists& graph, Buffer<Index> order) {
    positions = std::move(order);
    const Buffer<Index> tree = elimination_tree(renamed(graph, positions));
    const Buffer<Index> moved = postorder(tree);
    Buffer<Index> parents(pattern.size());
    for (Index j = 0; j < pattern.size(); ++j) {
      positions[j] = moved[positions[j]];
      parents[moved[j]] = tree[j] == kNone ? kNone : moved[tree[j]];
    }
    graph_ = renamed(graph, positions);
    find_panels(parents, column_heights(graph_, parents));
    price();
  }

  [[nodiscard]] std::string_view name() const override { return "supernodal"; }

  Buffer<Index> prepare(const SymmetricMatrix& pattern) override {
    find_rows();
    for (Index s = 0, start = 0; s < panels_.size(); ++s) {
      starts_.push_back(start);
      start += panels_[s].width * panels_[s].height;
      for (const Index row : rows_[s]) in_parent_.push(place_in(parents_[s], row));
      in_parent_.close();
    }
    Buffer<Index> places(pattern.rows.size());
    for (Index column = 0; column < pattern.size(); ++column) {
      for (Index e = pattern.starts[column]; e < pattern.starts[column + 1]; ++e) {
        const auto [j, i] = std::minmax(positions[column], positions[pattern.rows[e]]);
        const Index s = panel_of_[j];
        places[e] = starts_[s] + (j - panels_[s].first) * panels_[s].height + place_in(s, i);
      }
    }
    graph_ = {};
    return places;
  }

  void eliminate(double* matrix, Pivots& pivots, const Context& context) const override {
    Buffer<double> stack(deepest_stack_);
    double* top = stack.data();
    for (Index s = 0; s < panels_.size(); ++s) {
      if ((s + 1) % kPanelsBetweenStops == 0) context.throw_if_stopped();
      const Panel panel = panels_[s];
      double* const own = matrix + starts_[s];
      double* const update = top;
      const std::size_t below = panel.below();
      std::fill_n(update, below * below, 0.0);
      for (const Index child : children_[s]) {
        const std::span<const Index> at = in_parent_[child];
        top -= at.size() * at.size();
        for (std::size_t j = 0; j < at.size(); ++j) {
          const bool inside = at[j] < panel.width;
          const Index skipped = inside ? 0 : panel.width;
          double* const to =
              inside ? own + std::size_t{at[j]} * panel.height : update + (at[j] - skipped) * below;
          const double* const from = top + j * at.size();
          for (std::size_t i = j; i < at.size(); ++i) to[at[i] - skipped] += from[i];
        }
      }
      eliminate_front(panel, own, update, pivots, context);
      if (top != update) std::copy_n(update, below * below, top);
      top += below * below;
    }
  }

  void forward(const double* factor, double* x) const override {
    Buffer<double> front(tallest_);
    for (Index s = 0; s < panels_.size(); ++s) {
      const auto [first, width, height] = panels_[s];
      gather(s, x, front.data());
      for (std::size_t j = 0; j < width; ++j) {
        const double* const column = factor + starts_[s] + j * height;
        const double known = x[first + j] = front[j];
        if (known == 0) continue;
        for (std::size_t i = j + 1; i < height; ++i) front[i] -= column[i] * known;
      }
      for (Index i = width; const Index row : rows_[s]) x[row] = front[i++];
    }
  }

  void backward(const double* factor, double* x) const override {
    Buffer<double> front(tallest_);
    for (auto s = static_cast<Index>(panels_.size()); s-- > 0;) {
      const auto [first, width, height] = panels_[s];
      gather(s, x, front.data());
      for (Index j = width; j-- > 0;) {
        const double* const column = factor + starts_[s] + std::size_t{j} * height;
        x[first + j] = front[j] -= dot(column + j + 1, front.data() + j + 1, height - j - 1);
      }
    }
  }

  // The same way back: each panel hands each child the square of the inverse below that child.
  void invert(double* factor, const double* reciprocals, const Context& context) const override {
    Buffer<double> stack(deepest_stack_);
    Buffer<double> front(square_of(tallest_));
    double* top = stack.data();
    for (auto s = static_cast<Index>(panels_.size()); s-- > 0;) {
      if ((s + 1) % kPanelsBetweenStops == 0) context.throw_if_stopped();
      const Panel panel = panels_[s];
      const std::size_t height = panel.height;
      top -= square_of(panel.below());
      for (std::size_t j = 0; j < panel.below(); ++j) {
        std::copy_n(top + j * panel.below(), panel.below(),
                    &front[(panel.width + j) * height + panel.width]);
      }
      invert_front(panel, factor + starts_[s], reciprocals, front.data(), context);
      std::copy_n(front.data(), panel.width * height, factor + starts_[s]);
      for (std::size_t k = children_[s].size(); k-- > 0;) {
        const std::span<const Index> at = in_parent_[children_[s][k]];
        for (const Index j : at) {
          for (const Index i : at) *top++ = front[j * height + i];
        }
      }
    }
  }

 private:
  static constexpr Index kPanelsBetweenStops = 1024;

  // A column joins the panel of its last child unless that would store too many zeros.
  void find_panels(std::span<const Index> parents, std::span<const Index> heights) {
    panel_of_.resize(parents.size());
    double zeros = 0;
    for (Index j = 0; j < parents.size(); ++j) {
      bool joins = j > 0 && parents[j - 1] == j;
      if (joins) {
        const Panel last = panels_.back();
        const double width = last.width;
        const double more = width * (heights[j] - last.below());
        const double allowed = width < 4 ? 0.8 : width < 16 ? 0.4 : 0.1;
        joins = more == 0 || zeros + more <= allowed * width * (heights[j] + width / 2);
        zeros += more;
      }
      if (!joins) {
        panels_.push_back({j, 0, 0});
        zeros = 0;
      }
      panels_.back().height = panels_.back().width++ + heights[j];
      panel_of_[j] = static_cast<Index>(panels_.size() - 1);
    }
    for (const Panel panel : panels_) {
      const Index parent = parents[panel.first + panel.width - 1];
      parents_.push_back(parent == kNone ? kNone : panel_of_[parent]);
    }
    children_ = Lists::by_key(parents_, panels_.size());
    children_.reverse_each();
  }

  void price() {
    std::size_t stack = 0;
    for (Index s = 0; s < panels_.size(); ++s) {
      const double width = panels_[s].width;
      const double below = panels_[s].below();
      entries += width * (width + below);
      scratch += below;
      work += 60 + 10 * width + 0.4 * (width + below) * (width + below) +
              0.04 * width * (below * below + width * (below + width / 3));
      stack += square_of(panels_[s].below());
      deepest_stack_ = std::max(deepest_stack_, stack);
      for (const Index child : children_[s]) stack -= square_of(panels_[child].below());
      tallest_ = std::max(tallest_, panels_[s].height);
    }
    scratch += static_cast<double>(deepest_stack_ + square_of(tallest_));
  }

  void find_rows() {
    Buffer<Index> last_panels(graph_.size(), kNone);
    std::vector<Index> rows;
    for (Index s = 0; s < panels_.size(); ++s) {
      const Index end = panels_[s].first + panels_[s].width;
      const auto take = [&](std::span<const Index> some) {
        for (const Index i : some) {
          if (i >= end && std::exchange(last_panels[i], s) != s) rows.push_back(i);
        }
      };
      rows.clear();
      for (const Index child : children_[s]) take(rows_[child]);
      for (Index j = panels_[s].first; j < end; ++j) take(graph_[j]);
      std::ranges::sort(rows);
      rows_.add(rows);
    }
  }

  [[nodiscard]] Index place_in(Index s, Index row) const {
    const Panel panel = panels_[s];
    if (row < panel.first + panel.width) return row - panel.first;
    return panel.width +
           static_cast<Index>(std::ranges::lower_bound(rows_[s], row) - rows_[s].begin());
  }

  void gather(Index s, const double* x, double* front) const {
    for (Index j = 0; j < panels_[s].width; ++j) *front++ = x[panels_[s].first + j];
    for (const Index row : rows_[s]) *front++ = x[row];
  }

  Lists graph_;  // until it is prepared
  Buffer<Index> panel_of_;
  std::vector<Panel> panels_;
  Buffer<Index> parents_;
  Lists children_;  // descending
  Lists rows_;      // below each panel
  Lists in_parent_;
  Buffer<Index> starts_;
  std::size_t deepest_stack_ = 0;
  Index tallest_ = 0;
};

}  // namespace

std::unique_ptr<Layout> supernodal_layout(const SymmetricMatrix& pattern, const Lists& graph,
                                          Buffer<Index> positions) {
  return std::make_unique<Supernodal>(pattern, graph, std::move(positions));
}

}  // namespace sepset::sparse
