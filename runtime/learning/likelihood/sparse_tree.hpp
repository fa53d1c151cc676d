#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "runtime/learning/likelihood/scopes.hpp"

namespace sepset::learning {

// Sum-product on a factor graph without loops, over the entries that its tables list:
//   m(parent) = sum over the entries at that state of  weight * the product of the children's b
//   P(entry | all) = weight * the children's b * P(parent | all) / m(parent)
// Messages are logarithms, because a band lets the states drift apart beyond the range of a double.
class SparseTree {
 public:
  // Null if there is a loop. A factor whose scope lies in another's makes none. Null
  // too unless each table with a background is the only one on its two variables.
  static std::unique_ptr<const SparseTree> of(const Scopes& scopes, const Context& context);

  // As those of Shape.
  [[nodiscard]] double work() const { return work_; }
  double expect(const Offset* offsets, double weight, TableMemory memory, Buffer<double>& scratch,
                const Context& context) const;

 private:
  struct Table {
    Index factor;
    std::span<const Index> places;  // per entry of its node
  };
  struct Member {
    Index variable;
    std::span<const Index> states;  // per entry of its node
  };
  // A factor of several variables, with those that lie in its scope.
  struct Node {
    std::vector<Table> tables;
    std::vector<Member> members;  // the parent is last
    std::size_t message = 0;      // in the scratch
    bool has_background = false;  // then it is one factor of two variables
  };
  class Planner;
  class Run;

  std::vector<Node> nodes_;                       // parents first; variable 0 is the root
  std::vector<std::pair<Index, Index>> unaries_;  // a factor, and its variable
  std::vector<Index> strides_;                    // of those
  std::vector<std::size_t> beliefs_;              // in the scratch: per variable, and their end
  std::deque<Buffer<Index>> lists_;               // of places and states
  std::size_t messages_end_ = 0;
  std::size_t most_entries_ = 0;
  std::size_t most_states_ = 0;
  double work_ = 0;
};

}  // namespace sepset::learning
