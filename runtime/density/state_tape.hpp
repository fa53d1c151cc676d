#pragma once

#include <memory>
#include <span>

#include "runtime/density/tape.hpp"

namespace sepset::continuous {

// A plate's formula as a table per instance: an entry for each joint state of some finite columns,
// the last fastest. What the point has in those columns is not read. A copy may run on another
// thread.
class StateTape {
 public:
  struct Axis {
    std::uint32_t column;
    State size;
  };

  StateTape(const Plate& plate, Scalar formula, std::span<const Axis> axes, const Context& context);

  // Calls visit(entry, first instance, values, how many) until each entry of the instances
  // [begin, end) has been seen.
  template <class Visit>
  void run(const double* point, std::size_t begin, std::size_t end, Visit visit) {
    if (!unrolled_) {
      return tape_.run(point, begin, end, [&] {
        for (std::size_t e = 0; e < entries_; ++e) visit(e, tape_.begin(), tape_[e], tape_.size());
      });
    }
    std::size_t entry = 0;
    tape_.run(point, begin * entries_, end * entries_, [&] {
      const formula::Lanes lanes = tape_[0];
      for (std::size_t i = 0; i < tape_.size(); ++i) {
        visit(entry, begin, formula::Lanes{lanes.data + (i & lanes.mask), 0}, std::size_t{1});
        if (++entry < entries_) continue;
        entry = 0;
        ++begin;
      }
    });
  }

  [[nodiscard]] std::size_t entries() const { return entries_; }
  [[nodiscard]] double work() const { return tape_.work(); }

 private:
  Tape compile(const Plate& plate, Scalar formula, std::span<const Axis> axes,
               const Context& context);

  std::shared_ptr<formula::Builder> builder_ = std::make_shared<formula::Builder>();
  std::size_t entries_ = 1;
  bool unrolled_ = false;  // the tape has an instance per entry, and not an output
  Tape tape_;
};

}  // namespace sepset::continuous
