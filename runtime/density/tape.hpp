#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/density/density.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// Some formulas of one plate, compiled once to be run at many points. What depends only on data is
// worked out here and kept; what all instances share, once per point; and the rest in vectors, for
// a block of instances at a time. Nothing is allocated after that. It borrows the nodes. A copy
// shares the code and the data, and may run on another thread.
class Tape {
 public:
  // The first `summed` outputs are read only as sums over the instances, which saves their last
  // steps.
  Tape(const Plate& plate, std::span<const Scalar> outputs, const Context& context,
       std::size_t summed = 0);
  Tape(const Tape& other) : Tape(other.code_) {}
  Tape(Tape&&) noexcept = default;
  Tape& operator=(const Tape& other) { return *this = Tape(other); }
  Tape& operator=(Tape&&) noexcept = default;
  ~Tape() = default;

  // Calls visit() for each block of the instances [begin, end), in order. It may change `point`,
  // but not in a column that is one variable for all instances.
  template <class Visit>
  void run(const double* point, std::size_t begin, std::size_t end, Visit visit) {
    run_shared(point);
    for (; begin < end; begin += size_) {
      run_block(point, begin, end);
      visit();
    }
  }
  template <class Visit>
  void run(const double* point, Visit visit) {
    run(point, 0, count(), visit);
  }

  // The block in hand.
  [[nodiscard]] std::size_t begin() const { return begin_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  // Output k. Its mask is 0 if all instances agree; it has room for a whole number of vectors.
  [[nodiscard]] formula::Lanes operator[](std::size_t k) const { return lanes_[outputs_[k]]; }
  [[nodiscard]] double sum(std::size_t k) const;
  // Valid until the next call.
  [[nodiscard]] std::span<const VarId> variables(const IndexColumn& column);
  // sums[column[i]] += output k of instance i.
  void scatter(std::size_t k, const IndexColumn& column, double* sums);
  // The same for any values of the block.
  void scatter(formula::Lanes values, const IndexColumn& column, double* sums);

  [[nodiscard]] const Plate& plate() const;
  [[nodiscard]] std::size_t count() const { return plate().count; }
  // Of a run over all instances, in about nanoseconds.
  [[nodiscard]] double work() const;

 private:
  struct Code;

  explicit Tape(std::shared_ptr<const Code> code);
  void run_shared(const double* point);
  void run_block(const double* point, std::size_t begin, std::size_t end);

  std::shared_ptr<const Code> code_;
  std::span<const std::uint32_t> outputs_;
  Buffer<double> memory_;
  std::vector<formula::Lanes> lanes_;  // per slot of the code
  Buffer<VarId> variables_;
  std::size_t begin_ = 0;
  std::size_t size_ = 0;
};

}  // namespace sepset::continuous
