#pragma once

#include <deque>

#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {

// The states still possible for each variable, kept arc consistent (Mackworth 1977), with undo.
// A call that returns false has met a contradiction, and leaves the caller to undo.
class Domains {
 public:
  struct Removal {
    VarId variable;
    State state;
  };

  explicit Domains(const ReducedGraph& graph);

  // `index` is a position in ReducedGraph::unary.
  [[nodiscard]] bool live(std::size_t index) const { return live_[index] != 0; }
  [[nodiscard]] State size(VarId v) const { return size_[v]; }
  [[nodiscard]] std::span<const Removal> removals() const { return removals_; }
  // The factor behind the last contradiction.
  [[nodiscard]] std::uint32_t culprit() const { return culprit_; }
  // Table entries looked at so far.
  [[nodiscard]] std::size_t work() const { return work_; }

  // While lazy, a pair with runs passes a change on only if it leaves one state. Otherwise each
  // choice on a banded chain would narrow every later variable.
  void set_lazy(bool lazy) { lazy_ = lazy; }

  bool propagate_all();
  // Each is for a live state of a variable that has several.
  bool assign(VarId v, State state);
  bool forbid(VarId v, State state);
  // Keeps the first `count` removals.
  void undo(std::size_t count);

 private:
  void remove(VarId v, State state);
  void wake(VarId v, std::uint32_t except);
  void enqueue(std::uint32_t f);
  bool propagate();
  bool revise(std::uint32_t f);
  void find_support(std::uint32_t f);
  void find_support_in_runs(std::uint32_t f);

  const ReducedGraph& graph_;
  std::vector<std::uint8_t> live_;
  std::vector<State> size_;
  std::vector<Removal> removals_;
  std::deque<std::uint32_t> queue_;
  std::vector<bool> queued_;
  std::vector<std::uint8_t> supported_;  // for the factor at hand: its variables' states in a row
  std::vector<State> choices_;           // likewise, the live states
  std::uint32_t culprit_ = kNone;
  std::size_t work_ = 0;
  bool lazy_ = false;
};

}  // namespace sepset::reduced
