#pragma once

#include <span>
#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous {

// Instances [begin, end) of one group, of which none reads another's child.
struct Stretch {
  Index group;
  Index begin;
  Index end;
};

// All instances of groups with one child each, parents first, in as few stretches as may be.
std::vector<Stretch> schedule(std::span<const Terms* const> groups, VarId variables);

// Works out defined variables. A copy may run on another thread.
class Definer {
 public:
  // Borrows the groups.
  Definer(std::span<const Terms* const> groups, VarId variables, const Context& context);

  // Writes each child into the point.
  void define(double* point);
  // The chain rule, at a point that `define` has completed: adds each child's share of `gradient`
  // to its parents'.
  void pull_back(const double* point, double* gradient);
  [[nodiscard]] double work() const { return work_; }  // of each, in about nanoseconds

 private:
  struct Group {
    const Terms* terms;
    Tape value;
    Tape slopes;
    std::vector<std::uint32_t> columns;  // of the slopes
  };

  std::shared_ptr<formula::Builder> builder_ = std::make_shared<formula::Builder>();
  std::vector<Group> groups_;
  std::shared_ptr<const std::vector<Stretch>> schedule_;
  Buffer<double> shares_;
  double work_ = 0;
};

std::vector<const Terms*> pointers_to(std::span<const Terms> groups);

}  // namespace sepset::continuous
