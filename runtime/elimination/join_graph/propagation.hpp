#pragma once

#include "runtime/elimination/join_graph/join_graph.hpp"
#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/elimination/tables/contraction.hpp"

namespace sepset::exact {

// Messages on a join graph, on the log scale. Cluster r of the bucket of v has a weight w, and
//   table    T(v, s) = its factors + its children's messages + a shift for each of its links
//   message  m(s)    = w ln sum over v of exp(T / w)
//   belief   b(v, s) = the parent's belief in s, times exp((T - m) / w)
// The shifts are set so that the members of a link agree. The rule says how.
class Propagation {
 public:
  enum class Rule : std::uint8_t {
    // Every weight is 1, and the members agree on v given the rest of the link. On links of one
    // variable this is iterative join-graph propagation (Mateescu, Kask, Gogate and Dechter 2010).
    estimate,
    // A bucket's weights sum to 1 and a link's shifts to 0, so by Hoelder's inequality the value is
    // at least ln Z after any pass (Liu and Ihler 2011).
    bound,
    // The same with max for the sum: the value is at least ln of the largest weight.
    maximum,
    // No iterations: a split bucket's variable is held at its state in `mode`, so the value is at
    // most ln Z.
    near_mode,
  };

  // Makes the first pass, with no shifts. Borrows its arguments. Like iterate(), it throws NoAnswer
  // if the zeros prove the model impossible. Only this first pass heeds a stop, and throws.
  Propagation(const LogModel& model, const JoinGraph& graph, Rule rule, const Context& context,
              std::span<const State> mode = {});

  // A pass down from the roots and one back up. Returns the most that a link's members differed,
  // in total variation.
  double iterate(double damping);
  // For a bound: iterates, and returns the gain. After a loss, it halves the step for next time.
  double tighten(double& damping);
  // The roots' messages.
  [[nodiscard]] double value() const { return value_; }
  // The beliefs in the variables of `cells`, which are not joint.
  Buffer<double> marginals(const Cells& cells);
  // From the roots down, each variable's best state given those before it.
  [[nodiscard]] std::vector<State> decode() const;

  // Takes the shifts' sum out of the tables, and ends the iterations. Then, for any state,
  //   ln weight = value() + the sum over clusters of (T - m).
  void finish();
  [[nodiscard]] const JoinGraph& graph() const { return graph_; }
  // The bucket's variable is the slowest, and the last of the scope the fastest.
  [[nodiscard]] const double* table(Index c) const { return &memory_[clusters_[c].table]; }
  [[nodiscard]] const double* message(Index c) const { return table(c) + clusters_[c].size; }

 private:
  // A table on some of a cluster's axes.
  struct Part {
    std::size_t table;
    AxisSet axes;
    Index walk;
  };
  struct Cluster {
    std::size_t table;  // followed by the message, and the one that comes back
    std::size_t size;
    std::size_t rows;  // entries in a message
    std::vector<State> shape;
    Index whole_walk;
    std::vector<Part> inputs;  // the children's messages, the shifts, the factors
    double weight = 1;
    double entropy = 0;  // of the variable given the rest, under the last belief
  };

  [[nodiscard]] Part part_of(Index c, std::span<const Index> scope, std::size_t table);
  void lay_out();
  void load_factor(Index f, double* out) const;
  void add_up(Index c, std::span<const Part> parts);
  void send(Index c);
  void believe(Index c);
  void project(Index c, std::span<const Part> parts, std::span<double* const> outputs);
  void pass_up(bool first, double damping);
  void pass_down(std::vector<Buffer<double>>* marginals);
  void reweigh(Index bucket, double damping);
  void match(Index link, double damping);
  void match_conditionals(Index link, std::span<double> beliefs, double damping);
  void match_marginals(Index link, std::span<const double> beliefs, double damping);

  const LogModel& model_;
  const JoinGraph& graph_;
  Rule rule_;
  std::span<const State> mode_;
  Context context_;
  Walks walks_;
  std::vector<Cluster> clusters_;
  ListsOf<Part> shifts_;  // per link and member, back to back in memory
  Buffer<double> memory_;
  Buffer<double> belief_;  // of one cluster; logarithms only under Rule::maximum
  Buffer<double> scratch_;
  WorkspacePool pool_;
  double value_ = 0;
  double residual_ = 0;
};

}  // namespace sepset::exact
