#include "runtime/engines/exact/tree/filter.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset::exact {
namespace {

constexpr double kWorkBetweenPolls = 1 << 20;

// The node's rank if it lacks the variable.
std::size_t axis_in(const Plan& plan, Index n, Index variable) {
  const Node& node = plan.nodes[n];
  const Index* const axes = &plan.axes[node.first_axis];
  return static_cast<std::size_t>(std::find(axes, axes + node.rank, variable) - axes);
}

// Takes the focus of each tree along the tour, and has `visitor` send(from, to) and
// read(node, axis). Planning and running so take the same way.
template <class Visitor>
class Traveller {
 public:
  Traveller(const Plan& plan, const Tour& tour, Visitor& visitor)
      : plan_(plan), tour_(tour), visitor_(visitor), foci_(tour.roots) {}

  void take_step(Index step) {
    sweep(
        tour_.changed[step], [](Index n) { return n; },
        [&](Index n) { move(n, [](Index /*node*/) { return false; }); });
    sweep(
        tour_.readings[step], [](const Tour::Reading& reading) { return reading.home; },
        [&](const Tour::Reading& reading) {
          const Index at = move(reading.home, [&](Index n) {
            return axis_in(plan_, n, reading.variable) < plan_.nodes[n].rank;
          });
          visitor_.read(at, axis_in(plan_, at, reading.variable));
        });
  }

  [[nodiscard]] const std::vector<Index>& foci() const { return foci_; }

 private:
  // From the end that is nearer to the focus.
  template <class Stop, class NodeOf, class Visit>
  void sweep(std::span<const Stop> stops, NodeOf node_of, Visit visit) {
    const auto distance = [&](const Stop& stop) {
      const Index n = node_of(stop);
      return std::abs(std::int64_t{n} - foci_[tour_.trees[n]]);
    };
    if (stops.size() > 1 && distance(stops.back()) < distance(stops.front())) {
      std::ranges::for_each(std::views::reverse(stops), visit);
    } else {
      std::ranges::for_each(stops, visit);
    }
  }

  // Towards `goal`, until a node is `enough`. Of two nodes, the lower is no ancestor of the other.
  template <class Enough>
  Index move(Index goal, Enough enough) {
    Index& at = foci_[tour_.trees[goal]];
    const auto go = [&](Index next) { visitor_.send(std::exchange(at, next), next); };
    way_down_.clear();
    while (at != goal && !enough(at)) {
      if (at < goal) {
        go(tour_.parents[at]);
      } else {
        way_down_.push_back(std::exchange(goal, tour_.parents[goal]));
      }
    }
    for (; !way_down_.empty() && !enough(at); way_down_.pop_back()) go(way_down_.back());
    return at;
  }

  const Plan& plan_;
  const Tour& tour_;
  Visitor& visitor_;
  std::vector<Index> foci_;
  std::vector<Index> way_down_;
};

struct Pricer {
  void send(Index from, Index /*to*/) {
    tour.entries += static_cast<double>(plan.entries_of(plan.nodes[from]));
    work += plan.work_of(plan.nodes[from]);
  }
  void read(Index n, std::size_t axis) {
    send(n, n);
    const std::span<const State> shape = plan.shape_of(plan.nodes[n]);
    if (axis != last_axis || !std::ranges::equal(shape, last_shape)) {
      last_walk = plan.walks.add(shape.first(tile_rank(shape)), AxisSet{1} << axis);
      last_shape = shape;
      last_axis = axis;
    }
    tour.walks.push_back(last_walk);
  }

  Plan& plan;
  Tour& tour;
  double work = 0;
  std::span<const State> last_shape;
  std::size_t last_axis = 0;
  Index last_walk = 0;
};

void link_nodes(const Plan& plan, Tour& tour) {
  tour.parents.assign(plan.nodes.size(), kNone);
  tour.trees.resize(plan.nodes.size());
  for (auto n = static_cast<Index>(plan.nodes.size()); n-- > 0;) {
    if (tour.parents[n] == kNone) {
      tour.trees[n] = static_cast<Index>(tour.roots.size());
      tour.roots.push_back(n);
    }
    for (const Operand& operand : plan.operands_of(plan.nodes[n])) {
      if (!operand.is_child()) continue;
      tour.parents[operand.source] = n;
      tour.trees[operand.source] = tour.trees[n];
    }
  }
}

void list_stops(const Problem& problem, const Plan& plan, const Timeline& timeline,
                const Flags& targets, Tour& tour) {
  tour.arrivals.reserve(problem.factors.size());
  for (const Index factor : problem.factors) tour.arrivals.push_back(timeline.arrivals[factor]);
  tour.changed = Lists(timeline.steps, [&](auto add) {
    for (Index n = 0; n < plan.nodes.size(); ++n) {
      for (const Operand& operand : plan.operands_of(plan.nodes[n])) {
        if (operand.kind != Operand::Kind::factor) continue;
        const Index step = tour.arrivals[operand.source];
        if (step != 0 && step != kNone) add(step, n);
      }
    }
  });
  tour.readings = ListsOf<Tour::Reading>(timeline.steps, [&](auto add) {
    for (Index n = 0; n < plan.nodes.size(); ++n) {
      const Node& node = plan.nodes[n];
      for (std::size_t a = 0; a < node.rank; ++a) {
        const Index local = plan.axes[node.first_axis + a];
        const VarId v = problem.variables[local];
        if (!has_axis(plan.message_of(node).axes, a) && targets[v] != 0)
          add(timeline.asked_at[v], Tour::Reading{local, n});
      }
    }
  });
}

class Filter {
 public:
  Filter(const Plan& plan, const Tour& tour, Scale scale, const double* factors,
         const Context& context, FunctionRef<void(Index, const double*)> found)
      : plan_(plan),
        tour_(tour),
        scale_(scale),
        factors_(factors),
        context_(context),
        found_(found),
        workspaces_(plan.walks, context),
        messages_(table_memory(plan.run_entries)),
        flat_(plan.nodes.size(), 1) {
    workspaces_.watched = scale == Scale::linear ? kAnyRangeError : 0;
  }

  // False if a number has left the range of a double.
  bool run() {
    Traveller traveller(plan_, tour_, *this);
    return repeat(plan_.nodes.size(),
                  [&](Index n) {
                    if (tour_.parents[n] != kNone) send(n, tour_.parents[n]);
                  }) &&
           repeat(tour_.readings.size(), [&](Index step) { traveller.take_step(step_ = step); }) &&
           repeat(tour_.roots.size(), [&](Index tree) { weigh(traveller.foci()[tree], 0); });
  }

  void send(Index from, Index to) {
    const Index edge = std::min(from, to);
    const std::span<const Operand> operands = plan_.operands_of(plan_.nodes[from]);
    const Operand& out =
        edge == from ? operands.back() : *std::ranges::find_if(operands, [&](const Operand& o) {
          return o.is_child() && o.source == to;
        });
    double* const table = &messages_[out.table];
    flat_[edge] = 1;  // so that it is no input
    if (!contract(from, {table, &plan_.walks[out.walk], out.axes})) return;
    flat_[edge] = 0;
    rescale({table, entries_on(plan_.shape_of(plan_.nodes[from]), out.axes)}, scale_);
  }

  void read(Index n, std::size_t axis) {
    if (weigh(n, axis)) found_(plan_.axes[plan_.nodes[n].first_axis + axis], weights_.data());
  }

 private:
  // Calls work(i) for each i below `count`. Zeros are believed only if no product has underflowed.
  template <class Work>
  bool repeat(std::size_t count, Work work) {
    for (Index i = 0; i < count;) {
      workspaces_.with_workspace([&](Workspace& workspace) {
        workspace_ = &workspace;
        for (const std::size_t polls = polls_; i < count && polls_ == polls; ++i) work(i);
      });
      if (workspaces_.out_of_range) return false;
      if (impossible_) throw NoAnswer::impossible();
    }
    return true;
  }

  // Sets the weights of an axis of the focus. False if all are 0.
  bool weigh(Index n, std::size_t axis) {
    weights_.assign(plan_.shape_of(plan_.nodes[n])[axis], one_on(scale_));
    contract(n, {weights_.data(), &plan_.walks[tour_.walks[readings_++]], AxisSet{1} << axis});
    const double peak = *std::ranges::max_element(weights_);
    impossible_ = impossible_ || peak == zero_on(scale_);
    if (scale_ == Scale::log && !impossible_) {
      for (double& weight : weights_) weight -= peak;
      exponentiate(weights_.data(), weights_.size(), weights_.data());
    }
    return !impossible_;
  }

  // False, with nothing written, if the node has no input yet.
  bool contract(Index n, const Contraction::Output& output) {
    const Node& node = plan_.nodes[n];
    job_.inputs.clear();
    const double* swept = nullptr;
    for (const Operand& operand : plan_.operands_of(node)) {
      const bool factor = operand.kind == Operand::Kind::factor;
      if (factor ? tour_.arrivals[operand.source] > step_
                 : flat_[operand.is_child() ? operand.source : n] != 0) {
        continue;
      }
      if (node.sweep != kNone && &operand == plan_.operands_of(node).data()) {
        swept = factors_ + operand.table;
        continue;
      }
      job_.inputs.push_back({(factor ? factors_ : messages_.data()) + operand.table,
                             &plan_.walks[operand.walk], operand.axes});
    }
    work_ += plan_.work_of(node);
    if (work_ > kWorkBetweenPolls) {
      context_.throw_if_stopped();
      work_ = 0;
      ++polls_;
    }
    if (job_.inputs.empty() && swept == nullptr) return false;
    if (node.one_tile) {
      Tile& tile = workspace_->tile;
      tile.start(scale_);
      for (const Contraction::Input& input : job_.inputs) tile.multiply(*input.walk, input.table);
      tile.reduce(*output.walk, Reduce::sum, false, output.table);
      return true;
    }
    job_.shape = plan_.shape_of(node);
    job_.outputs.assign(1, output);
    if (node.sweep == kNone) {
      workspaces_.contract(job_, *workspace_);
    } else {
      contract_sparse(job_, plan_.sparse_input(node, swept), workspaces_, context_);
    }
    return true;
  }

  const Plan& plan_;
  const Tour& tour_;
  Scale scale_;
  const double* factors_;
  const Context& context_;
  FunctionRef<void(Index, const double*)> found_;
  WorkspacePool workspaces_;
  Workspace* workspace_ = nullptr;
  Contraction job_{.scale = scale_};
  Buffer<double> messages_;
  Flags flat_;  // per node: no factor lies behind the message on the edge to its parent
  std::vector<double> weights_;
  Index step_ = 0;
  std::size_t readings_ = 0;
  double work_ = 0;  // since the last poll
  std::size_t polls_ = 0;
  bool impossible_ = false;
};

}  // namespace

double Tour::bytes() const {
  const std::size_t indices = 2 * parents.size() + 2 * roots.size() + arrivals.size() +
                              changed.total() + 2 * readings.total() + walks.size() +
                              2 * std::size_t{changed.size()};
  return static_cast<double>(indices * sizeof(Index));
}

std::vector<Index> dissect_time(const Problem& problem, const Timeline& timeline,
                                std::vector<Index> order) {
  std::vector<Index> first(order.size(), kNone);
  std::vector<Index> differing(order.size(), 0);  // the bits in which its factors' steps differ
  for (Index e = 0; e < problem.factors.size(); ++e) {
    const Index step = std::min(timeline.arrivals[problem.factors[e]], timeline.steps);
    for (const Index v : problem.graph.edges[e]) {
      if (first[v] == kNone) first[v] = step;
      differing[v] |= first[v] ^ step;
    }
  }
  std::ranges::stable_sort(order, {}, [&](Index v) { return std::bit_width(differing[v]); });
  return order;
}

Tour plan_tour(const Problem& problem, Plan& plan, const Timeline& timeline, const Flags& targets,
               double most_work, const Context& context) {
  Tour tour;
  link_nodes(plan, tour);
  list_stops(problem, plan, timeline, targets, tour);
  tour.walks.reserve(tour.readings.total() + tour.roots.size());
  Pricer pricer{plan, tour};
  Traveller traveller(plan, tour, pricer);
  double polled = 0;
  for (Index step = 0; step < timeline.steps && tour.complete; ++step) {
    traveller.take_step(step);
    tour.complete = pricer.work <= most_work;
    if (pricer.work < polled + kWorkBetweenPolls) continue;
    context.throw_if_stopped();
    polled = pricer.work;
  }
  for (const Index focus : traveller.foci()) pricer.read(focus, 0);
  return tour;
}

void run_filter(const Plan& plan, const Potentials& potentials, const Tour& tour,
                const Context& context, FunctionRef<void(Index, const double*)> found) {
  for (const Scale scale : {Scale::linear, Scale::log}) {
    const Potentials::Loaded& loaded = potentials.on(scale, context);
    if (!loaded.in_range) continue;
    if (loaded.log_factor == -kInfinity) throw NoAnswer::impossible();
    if (Filter(plan, tour, scale, loaded.values.data(), context, found).run()) return;
  }
}

}  // namespace sepset::exact
