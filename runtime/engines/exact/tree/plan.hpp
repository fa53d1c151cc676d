#pragma once

#include "runtime/elimination/tables/sparse_contraction.hpp"
#include "runtime/elimination/tables/walks.hpp"
#include "runtime/engines/exact/tree/problem.hpp"

namespace sepset::exact {

inline constexpr double kThreadedPlan = 1 << 21;  // entries: below, starting threads costs more

// A table that a node reads or writes.
struct Operand {
  enum class Kind : std::uint8_t {
    factor,        // in the potentials; all others are in a run's own memory
    indicator,     //
    child,         // a child's message
    wanted_child,  // the same, with a query below: it gets a message back
    silent_child,  // has only queries below: it sends nothing, and gets its posterior
    query,         //
    message,       // the node's own
  };

  std::size_t table : 56;  // where it starts
  Kind kind : 8;
  AxisSet axes;
  Index walk;
  Index source;  // a child's node, or else the problem's edge

  [[nodiscard]] bool is_input() const { return kind <= Kind::wanted_child; }
  [[nodiscard]] bool is_child() const { return kind >= Kind::child && kind <= Kind::silent_child; }
  [[nodiscard]] bool receives() const { return kind >= Kind::wanted_child && kind <= Kind::query; }
};

// A clique. Its message is the product of its inputs, less the axes that it eliminates.
struct Node {
  Index first_operand;  // the inputs, the other receivers, and last the message
  Index inputs;
  Index operands;
  Index first_axis;
  Index sweep;  // kNone, unless it goes through the listed entries of its first input
  std::uint8_t rank;
  bool one_tile;
  bool maximizes;
  bool wanted;  // a query is in its subtree
  bool silent;
  bool loosely_scaled;  // its message is large, and one of few in the parent
};

// A junction forest laid out for running, in flat arrays. Children come before their parents.
struct Plan {
  struct Load {
    Index factor;
    Index uses;
    std::size_t table;
    bool swept = false;  // it holds the numbers of a sparse table, as a SparseInput takes them
  };
  struct Sweep {
    const Listing* listing;
    std::size_t first_axis;  // in swept_axes
    std::size_t entries;     // that it goes through
  };
  struct Range {
    Index begin;
    Index end;
  };

  [[nodiscard]] std::span<const Operand> operands_of(const Node& node) const {
    return {operands.data() + node.first_operand, node.operands};
  }
  [[nodiscard]] std::span<const State> shape_of(const Node& node) const {
    return {shapes.data() + node.first_axis, node.rank};
  }
  [[nodiscard]] const Operand& message_of(const Node& node) const {
    return operands_of(node).back();
  }
  [[nodiscard]] SparseInput sparse_input(const Node& node, const double* numbers) const {
    const Sweep& sweep = sweeps[node.sweep];
    return {sweep.listing, {&swept_axes[sweep.first_axis], sweep.listing->shape.size()}, numbers};
  }
  [[nodiscard]] std::size_t entries_of(const Node& node) const {
    if (node.sweep != kNone) return sweeps[node.sweep].entries;
    return entries_on(shape_of(node), (AxisSet{1} << node.rank) - 1);
  }
  // Of running the node once, in entries.
  [[nodiscard]] double work_of(const Node& node) const {
    constexpr std::size_t kWorkPerOperand = 32;
    return static_cast<double>(entries_of(node) + kWorkPerOperand * node.operands);
  }
  [[nodiscard]] double bytes() const;

  Buffer<Node> nodes;
  Buffer<Operand> operands;
  Buffer<Index> axes;    // each node's variables, fastest first
  Buffer<State> shapes;  // their cardinalities
  Walks walks;
  std::vector<Sweep> sweeps;
  std::vector<std::uint8_t> swept_axes;
  Buffer<std::uint64_t> speed;  // per variable: in every table, higher runs faster

  Buffer<Load> loads;              // the distinct tables of the factors
  Buffer<std::size_t> own_tables;  // per indicator and query: where it starts

  // Whole subtrees of small cliques, which threads take side by side; and the remaining nodes, in
  // order, whose large cliques are threaded inside.
  std::vector<Range> branches;
  std::vector<Range> trunk;

  double entries = 0;  // in all cliques
  std::size_t potential_entries = 0;
  std::size_t run_entries = 0;
  std::size_t scratch_entries = 0;
  double sweep_bytes = 0;  // the listings, and the most that one sweep borrows
};

struct PlanOptions {
  bool join_buckets = true;   // else each node eliminates one variable
  bool keep_messages = true;  // else only collect() may run, and messages share memory
  bool branches = true;       // their messages never do
  bool small_hubs = false;    // no node has many inputs, since each may run many times
};

Plan make_plan(const Reduction& reduction, const Problem& problem, const Buckets& buckets,
               const PlanOptions& options);

// The steps of make_plan() that lay the tables out in memory (placement.cpp).

// A distinct number for each variable: in every table, the higher runs faster.
Buffer<std::uint64_t> choose_speeds(const Hypergraph& graph, const Buckets& buckets);

// The passes that finish a plan whose nodes are there, in this order.

// Divides the nodes into branches and trunk, and counts the entries.
void schedule_nodes(Plan& plan, bool branches);
// Gives each factor a table, shared where the numbers and their order are the same.
void place_factors(Plan& plan, const Reduction& reduction, const Problem& problem);
// Places the indicators, queries and messages.
void place_messages(Plan& plan, const Problem& problem, bool keep_messages);

}  // namespace sepset::exact
