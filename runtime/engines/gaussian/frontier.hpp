#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "runtime/engines/gaussian/system.hpp"

namespace sepset::continuous::gaussian {

// Thrown where a double has too few digits.
struct Cancellation {};

// A dense Gaussian in the few variables that a pass has met and still needs: the energy
// x' A x / 2 - h' x, under constraints C x = 0.
template <class Real>
class Frontier {
 public:
  // A pivot up to this share of what went into it is 0 if `decides`, and else a Cancellation.
  Frontier(double rounding, bool decides) : rounding_(rounding), decides_(decides) {}

  [[nodiscard]] Index size() const { return static_cast<Index>(variables_.size()); }
  [[nodiscard]] Index find(VarId v) const {
    return static_cast<Index>(std::ranges::find(variables_, v) - variables_.begin());
  }

  // Adds the variable if it is new.
  Index place(VarId v) {
    const Index k = find(v);
    if (k < size()) return k;
    if (k == stride_) grow();
    variables_.push_back(v);
    clear(k);
    for (std::size_t r = 0; r < constraints_.size(); r += stride_) constraints_[r + k] = 0;
    return k;
  }

  // `hessian` is a lower triangle, by rows.
  void add_energy(std::span<const VarId> scope, const double* gradient, const Real* hessian) {
    places_.clear();
    for (const VarId v : scope) {
      const Index i = place(v);
      for (const Index j : places_) at(j, i) = at(i, j) += *hessian++;
      scales_[i] += size_of(*hessian);
      at(i, i) += *hessian++;
      shifts_[i] -= *gradient++;
      places_.push_back(i);
    }
  }

  void add_constraint(VarId child, std::span<const Multiple> parents) {
    if (child != kNone) place(child);
    for (const Multiple parent : parents) place(parent.variable);
    Real* const row = new_constraint();
    if (child != kNone) row[find(child)] = -1;
    for (const Multiple parent : parents) row[find(parent.variable)] = parent.coefficient;
    normalize(row);
  }

  void add(const Frontier& other) {
    places_.clear();
    for (const VarId v : other.variables_) places_.push_back(place(v));
    for (Index i = 0; i < other.size(); ++i) {
      for (Index j = 0; j < other.size(); ++j)
        at(places_[i], places_[j]) += other.matrix_[i * other.stride_ + j];
      shifts_[places_[i]] += other.shifts_[i];
      scales_[places_[i]] += other.scales_[i];
    }
    for (std::size_t r = 0; r < other.constraints_.size(); r += other.stride_) {
      Real* const row = new_constraint();
      for (Index i = 0; i < other.size(); ++i) row[places_[i]] = other.constraints_[r + i];
    }
  }

  void integrate_out(VarId v) {
    if (const Index k = find(v); k + 1 < size()) swap_places(k, size() - 1);
    eliminate_last();
    // Under a recursion without noise, a precision may grow without bound.
    constexpr double kAsGoodAsFixed = 1e100;
    for (Index k = 0; k < size(); ++k) {
      if (size_of(at(k, k)) < kAsGoodAsFixed * first_scale_) continue;
      swap_places(k, size() - 1);
      const VarId fixed = variables_.back();
      eliminate_last();
      const Index last = place(fixed);
      Real* const row = new_constraint();
      std::copy_n(slopes_.begin(), last, row);
      row[last] = -1;
      normalize(row);
    }
  }

  // Uses the frontier up. Calls take(v, mean, variance) for each variable; the variance is infinite
  // if nothing holds it.
  template <class Take>
  void read(Take take) {
    const Index count = size();
    order_ = variables_;
    spreads_.resize(count);
    // Each variable's row becomes its regression on those before it.
    for (Index k = count; k-- > 0;) {
      const Conditional own = eliminate_last();
      std::copy_n(slopes_.begin(), k, &at(k, 0));
      shifts_[k] = own.mean;
      spreads_[k] = own.variance;
    }
    for (Index k = 0; k < count; ++k) scales_[k] = 0;
    for (Index k = 0; k < count; ++k) {
      if (size_of(spreads_[k]) == kInfinity) mark_loose(k, count);
    }
    // And then its covariances with them.
    for (Index k = 0; k < count; ++k) {
      std::copy_n(&at(k, 0), k, slopes_.begin());
      Real variance = size_of(spreads_[k]) == kInfinity ? 0 : spreads_[k];
      for (Index i = 0; i < k; ++i) {
        Real sum = 0;
        for (Index j = 0; j < k; ++j) sum += at(i, j) * slopes_[j];
        at(i, k) = at(k, i) = sum;
        variance += sum * slopes_[i];
        shifts_[k] += slopes_[i] * shifts_[i];
      }
      at(k, k) = variance;
      take(order_[k], static_cast<double>(shifts_[k]),
           std::max(static_cast<double>(variance), scales_[k]));
    }
  }

 private:
  // The last variable is mean + slopes' x + noise, in terms of the others.
  struct Conditional {
    Real mean = 0;
    Real variance = 0;
  };

  static constexpr double kNegligible = 1e-12;  // beside the other coefficients of a constraint

  static double size_of(Real x) { return std::abs(static_cast<double>(x)); }
  Real& at(Index i, Index j) { return matrix_[i * stride_ + j]; }

  void grow() {
    const std::size_t stride = stride_ + 2 + stride_ / 2;
    const auto widened = [&](const std::vector<Real>& old, std::size_t rows) {
      std::vector<Real> wider(rows * stride, 0.0);
      for (std::size_t r = 0; r * stride_ < old.size(); ++r)
        std::copy_n(&old[r * stride_], stride_, &wider[r * stride]);
      return wider;
    };
    matrix_ = widened(matrix_, stride);
    if (!constraints_.empty()) constraints_ = widened(constraints_, constraints_.size() / stride_);
    shifts_.resize(stride);
    scales_.resize(stride);
    slopes_.resize(stride);
    stride_ = stride;
  }

  void clear(Index k) {
    for (Index j = 0; j < size(); ++j) at(j, k) = at(k, j) = 0;
    shifts_[k] = 0;
    scales_[k] = 0;
  }

  void swap_places(Index a, Index b) {
    for (Index j = 0; j < size(); ++j) std::swap(at(a, j), at(b, j));
    for (Index j = 0; j < size(); ++j) std::swap(at(j, a), at(j, b));
    for (std::size_t r = 0; r < constraints_.size(); r += stride_)
      std::swap(constraints_[r + a], constraints_[r + b]);
    std::swap(variables_[a], variables_[b]);
    std::swap(shifts_[a], shifts_[b]);
    std::swap(scales_[a], scales_[b]);
  }

  Real* new_constraint() {
    constraints_.resize(constraints_.size() + stride_, 0.0);
    return constraints_.data() + constraints_.size() - stride_;
  }

  // Returns whether anything is left of it.
  bool normalize(Real* row) const {
    double largest = 0;
    for (Index j = 0; j < size(); ++j) largest = std::max(largest, size_of(row[j]));
    for (Index j = 0; j < size(); ++j)
      row[j] = size_of(row[j]) <= kNegligible * largest ? 0 : row[j] / largest;
    return largest > 0;
  }

  void drop_constraint(std::size_t start) {
    const std::size_t last = constraints_.size() - stride_;
    if (start != last) std::copy_n(&constraints_[last], stride_, &constraints_[start]);
    constraints_.resize(last);
  }

  Conditional eliminate_last() {
    const Index k = size() - 1;
    const VarId v = variables_.back();
    variables_.pop_back();
    if (first_scale_ == kInfinity && scales_[k] > 0) first_scale_ = scales_[k];
    std::size_t best = 0;
    for (std::size_t r = 0; r < constraints_.size(); r += stride_) {
      if (size_of(constraints_[r + k]) > size_of(constraints_[best + k])) best = r;
    }
    if (!constraints_.empty() && size_of(constraints_[best + k]) > 0) {
      substitute(k, best);
      return {};
    }
    const auto pivot = static_cast<double>(at(k, k));
    if (pivot <= rounding_ * scales_[k]) {
      if (!decides_ && scales_[k] > 0) throw Cancellation();
      if (pivot < -rounding_ * scales_[k]) throw improper({v}, true);
      std::fill_n(slopes_.begin(), k, 0.0);
      return {0.0, kInfinity};
    }
    const Real variance = 1 / at(k, k);
    for (Index i = 0; i < k; ++i) {
      slopes_[i] = -at(k, i) * variance;
      for (Index j = 0; j <= i; ++j) at(j, i) = at(i, j) += slopes_[i] * at(k, j);
      shifts_[i] += slopes_[i] * shifts_[k];
    }
    return {shifts_[k] * variance, variance};
  }

  // Solves the constraint that starts at `chosen` for variable k, the one past the last.
  void substitute(Index k, std::size_t chosen) {
    for (Index i = 0; i < k; ++i) slopes_[i] = -constraints_[chosen + i] / constraints_[chosen + k];
    drop_constraint(chosen);
    for (std::size_t r = constraints_.size(); r > 0;) {
      r -= stride_;
      Real* const row = &constraints_[r];
      for (Index i = 0; i < k; ++i) {
        const Real sum = row[i] + row[k] * slopes_[i];
        row[i] = size_of(sum) <= kNegligible * size_of(row[i]) ? 0 : sum;
      }
      if (!normalize(row)) drop_constraint(r);
    }
    for (Index i = 0; i < k; ++i) {
      const Real gained = slopes_[i] * at(k, k);
      scales_[i] = std::max(scales_[i], size_of(at(i, i)) + size_of(gained * slopes_[i]));
      for (Index j = 0; j <= i; ++j)
        at(j, i) = at(i, j) += slopes_[i] * at(k, j) + (at(k, i) + gained) * slopes_[j];
      shifts_[i] += slopes_[i] * shifts_[k];
    }
  }

  // Makes the scale infinite for all that moves with variable k.
  void mark_loose(Index k, Index count) {
    slopes_[k] = 1;
    scales_[k] = kInfinity;
    double largest = 1;
    for (Index i = k + 1; i < count; ++i) {
      slopes_[i] = 0;
      for (Index j = k; j < i; ++j) slopes_[i] += at(i, j) * slopes_[j];
      largest = std::max(largest, size_of(slopes_[i]));
      if (size_of(slopes_[i]) > kNegligible * largest) scales_[i] = kInfinity;
    }
  }

  double rounding_;
  bool decides_;
  double first_scale_ = kInfinity;
  std::vector<VarId> variables_;
  std::size_t stride_ = 0;
  std::vector<Real> matrix_;       // A
  std::vector<Real> shifts_;       // h
  std::vector<double> scales_;     // of what has gone into the diagonal
  std::vector<Real> constraints_;  // C
  std::vector<Real> slopes_;
  std::vector<Real> spreads_;
  std::vector<Index> places_;
  std::vector<VarId> order_;
};

}  // namespace sepset::continuous::gaussian
