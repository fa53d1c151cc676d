#include "runtime/elimination/tables/kernels.hpp"

#include <algorithm>
#include <utility>

#include "runtime/elimination/tables/lines.hpp"
#include "runtime/graph/ids.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/elimination/tables/kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::exact::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<double>;
using Vector = hn::Vec<Tag>;

// Access to a full vector.
struct Whole {
  HWY_INLINE Vector load(const double* from, double /*rest*/ = 0) const {
    return hn::LoadU(Tag(), from);
  }
  HWY_INLINE void store(Vector v, double* to) const { hn::StoreU(v, Tag(), to); }
};

// Access to a vector's first lanes. The others are set to `rest`, and their memory is not touched.
struct Partial {
  std::size_t count;

#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_INLINE Vector load(const double* from, double rest = 0) const {
    Vector v = hn::Set(Tag(), rest);
    for (std::size_t i = count; i-- > 0;) {
      v = hn::IfThenElse(hn::FirstN(Tag(), i + 1), hn::Set(Tag(), from[i]), v);
    }
    return v;
  }
  HWY_INLINE void store(Vector v, double* to) const {
    HWY_ALIGN double lanes[hn::MaxLanes(Tag())];
    hn::Store(v, Tag(), lanes);
    for (std::size_t i = 0; i < hn::MaxLanes(Tag()); ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }
#else
  decltype(hn::FirstN(Tag(), 0)) mask = hn::FirstN(Tag(), count);

  HWY_INLINE Vector load(const double* from) const { return hn::MaskedLoad(mask, Tag(), from); }
  HWY_INLINE Vector load(const double* from, double rest) const {
    return hn::IfThenElse(mask, load(from), hn::Set(Tag(), rest));
  }
  HWY_INLINE void store(Vector v, double* to) const { hn::BlendedStore(v, mask, Tag(), to); }
#endif
};

// A length, as full vectors and a rest.
class Extent {
 public:
  HWY_INLINE explicit Extent(std::size_t length)
      : rest_{length % hn::Lanes(Tag())}, full_(length - rest_.count) {}

  // Calls visit(access, offset) for each vector.
  template <class Visit>
  HWY_INLINE void for_each(Visit visit) const {
    for (std::size_t i = 0; i < full_; i += hn::Lanes(Tag())) visit(Whole(), i);
    if (rest_.count != 0) visit(rest_, full_);
  }

 private:
  Partial rest_;
  std::size_t full_;
};

// A length of `kFull` vectors and a last one, which spares short runs their inner loop.
template <std::size_t kFull>
class ShortExtent {
 public:
  HWY_INLINE explicit ShortExtent(std::size_t length) : last_{length - kFull * hn::Lanes(Tag())} {}

  template <class Visit>
  HWY_INLINE void for_each(Visit visit) const {
    for (std::size_t i = 0; i != kFull; ++i) visit(Whole(), i * hn::Lanes(Tag()));
    visit(last_, kFull * hn::Lanes(Tag()));
  }

 private:
  Partial last_;
};

// Calls use(extent) with the type that suits the length.
template <class Use>
HWY_INLINE void with_extent(std::size_t length, Use use) {
#if !HWY_MEM_OPS_MIGHT_FAULT
  const std::size_t lanes = hn::Lanes(Tag());
  if (length <= lanes) return use(ShortExtent<0>(length));
  if (length <= 2 * lanes) return use(ShortExtent<1>(length));
  if (length <= 3 * lanes) return use(ShortExtent<2>(length));
#endif
  use(Extent(length));
}

enum class Combine : std::uint8_t { assign, times, plus };

template <Combine kCombine, bool kBroadcast, class Length>
HWY_INLINE void spread_as(const Runs runs, const Length extent, const double* HWY_RESTRICT tile,
                          const double* HWY_RESTRICT portion, double* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < runs.kept_count; ++i) {
    const double* const source = portion + (kBroadcast ? i : i * runs.length);
    const Vector same = hn::Set(Tag(), *source);
    const std::size_t first = runs.kept[i];
    for (std::size_t j = 0; j < runs.repeat_count; ++j) {
      const std::size_t start = first + runs.repeats[j];
      extent.for_each([&](const auto& access, std::size_t at) HWY_ATTR {
        Vector v = kBroadcast ? same : access.load(source + at);
        if constexpr (kCombine == Combine::times) v = hn::Mul(v, access.load(tile + start + at));
        if constexpr (kCombine == Combine::plus) v = hn::Add(v, access.load(tile + start + at));
        access.store(v, out + start + at);
      });
    }
  }
}

template <Combine kCombine>
void spread_with(const Runs& runs, const double* tile, const double* portion, double* out) {
  with_extent(runs.length, [&](const auto extent) HWY_ATTR {
    if (runs.broadcast) {
      spread_as<kCombine, true>(runs, extent, tile, portion, out);
    } else {
      spread_as<kCombine, false>(runs, extent, tile, portion, out);
    }
  });
}

template <Reduce kReduce>
HWY_INLINE Vector join(Vector a, Vector b) {
  return kReduce == Reduce::sum ? hn::Add(a, b) : hn::Max(a, b);
}

template <Reduce kReduce, class Length>
HWY_INLINE void collapse_along_runs(const Runs runs, const Length extent,
                                    const double* HWY_RESTRICT tile, bool accumulate,
                                    double* HWY_RESTRICT portion) {
  for (std::size_t i = 0; i < runs.kept_count; ++i) {
    Vector total = hn::Set(Tag(), kReduce == Reduce::sum ? 0 : -kInfinity);
    for (std::size_t j = 0; j < runs.repeat_count; ++j) {
      const double* const run = tile + runs.kept[i] + runs.repeats[j];
      extent.for_each([&](const auto& access, std::size_t at) HWY_ATTR {
        total = join<kReduce>(total, kReduce == Reduce::sum ? access.load(run + at)
                                                            : access.load(run + at, -kInfinity));
      });
    }
    total = kReduce == Reduce::sum ? hn::SumOfLanes(Tag(), total) : hn::MaxOfLanes(Tag(), total);
    portion[i] = hn::GetLane(accumulate ? join<kReduce>(total, hn::Set(Tag(), portion[i])) : total);
  }
}

template <Reduce kReduce, class Length>
HWY_INLINE void collapse_across_runs(const Runs runs, const Length extent,
                                     const double* HWY_RESTRICT tile, bool accumulate,
                                     double* HWY_RESTRICT portion) {
  for (std::size_t i = 0; i < runs.kept_count; ++i) {
    const double* const first = tile + runs.kept[i];
    double* const target = portion + i * runs.length;
    extent.for_each([&](const auto& access, std::size_t at) HWY_ATTR {
      Vector total = access.load(first + at);
      for (std::size_t j = 1; j < runs.repeat_count; ++j) {
        total = join<kReduce>(total, access.load(first + at + runs.repeats[j]));
      }
      if (accumulate) total = join<kReduce>(total, access.load(target + at));
      access.store(total, target + at);
    });
  }
}

template <Reduce kReduce>
void collapse_with(const Runs& runs, const double* tile, bool accumulate, double* portion) {
  with_extent(runs.length, [&](const auto extent) HWY_ATTR {
    if (runs.broadcast) {
      collapse_along_runs<kReduce>(runs, extent, tile, accumulate, portion);
    } else {
      collapse_across_runs<kReduce>(runs, extent, tile, accumulate, portion);
    }
  });
}

// Highway's Exp and Log, extended to weight 0.
HWY_INLINE Vector exp_of(Vector x) {
  const Vector lowest = hn::Set(Tag(), -706);
  const Vector inside = hn::Min(hn::Max(x, lowest), hn::Neg(lowest));
  return hn::IfThenElseZero(hn::Gt(x, lowest), hn::Exp(Tag(), inside));
}

HWY_INLINE Vector log_of(Vector x) {
  return hn::IfThenElse(hn::Gt(x, hn::Zero(Tag())), hn::Log(Tag(), x), hn::Set(Tag(), -kInfinity));
}

void spread_runs(const Runs& runs, Scale scale, const double* tile, const double* portion,
                 double* out) {
  if (tile == nullptr) {
    spread_with<Combine::assign>(runs, tile, portion, out);
  } else if (scale == Scale::linear) {
    spread_with<Combine::times>(runs, tile, portion, out);
  } else {
    spread_with<Combine::plus>(runs, tile, portion, out);
  }
}

void collapse_runs(const Runs& runs, Reduce reduce, const double* tile, bool accumulate,
                   double* portion) {
  (reduce == Reduce::sum ? collapse_with<Reduce::sum>
                         : collapse_with<Reduce::max>)(runs, tile, accumulate, portion);
}

// Four sums, since each addition waits for the one before.
void multiply_square(const double* vector, const double* matrix, std::size_t size, double* out) {
  Extent(size).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
    const auto with_row = [&](std::size_t i, Vector sum) HWY_ATTR {
      return hn::MulAdd(hn::Set(Tag(), vector[i]), access.load(matrix + i * size + at), sum);
    };
    Vector a = hn::Zero(Tag());
    Vector b = a;
    Vector c = a;
    Vector d = a;
    std::size_t i = 0;
    for (; i + 4 <= size; i += 4) {
      a = with_row(i, a);
      b = with_row(i + 1, b);
      c = with_row(i + 2, c);
      d = with_row(i + 3, d);
    }
    for (; i < size; ++i) a = with_row(i, a);
    access.store(hn::Add(hn::Add(a, b), hn::Add(c, d)), out + at);
  });
}

bool all_equal_to(const double* values, std::size_t count, double value) {
  const Vector same = hn::Set(Tag(), value);
  std::size_t i = 0;
  for (; i + hn::Lanes(Tag()) <= count; i += hn::Lanes(Tag())) {
    if (!hn::AllTrue(Tag(), hn::Eq(Whole().load(values + i), same))) return false;
  }
  // The scalar target reads its one lane even under an empty mask.
  return i == count || hn::AllTrue(Tag(), hn::Eq(Partial{count - i}.load(values + i, value), same));
}

void divide_all(Scale scale, const double* posterior, double divisor, std::size_t count,
                double* message) {
  const Vector by = hn::Set(Tag(), divisor);
  Extent(count).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
    const Vector above = access.load(posterior + at);
    const auto positive = hn::Gt(above, hn::Zero(Tag()));
    const Vector one = hn::Set(Tag(), 1);
    const Vector below = hn::IfThenElse(positive, access.load(message + at), one);
    access.store(scale == Scale::linear ? hn::Div(above, hn::Mul(below, by))
                                        : hn::Sub(log_of(above), hn::Add(below, by)),
                 message + at);
  });
}

void exponentiate_all(const double* in, std::size_t count, double* out) {
  Extent(count).for_each([&](const auto& access, std::size_t at)
                             HWY_ATTR { access.store(exp_of(access.load(in + at)), out + at); });
}

void add_all_logs(const double* shift, const double* sum, std::size_t count, bool accumulate,
                  double* total) {
  Extent(count).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
    Vector base = access.load(shift + at);
    Vector weight = access.load(sum + at);
    if (accumulate) {
      const Vector old = access.load(total + at);
      const Vector top = hn::Max(hn::Max(base, old), hn::Set(Tag(), hwy::LowestValue<double>()));
      weight = hn::MulAdd(weight, exp_of(hn::Sub(base, top)), exp_of(hn::Sub(old, top)));
      base = top;
    }
    access.store(hn::Add(base, log_of(weight)), total + at);
  });
}

// A piece of one of the lines of join_lines(). Its product is scalar_ * values_.
template <Scale kScale>
class Piece {
 public:
  static constexpr std::size_t kLongest = 512;

  // False if all of the product is 0.
  HWY_INLINE bool multiply(std::span<const Strided<const double>> inputs, std::ptrdiff_t line,
                           std::ptrdiff_t first, std::size_t size) {
    line_ = line;
    first_ = first;
    size_ = size;
    scalar_ = kOne;
    values_ = nullptr;
    for (const Strided<const double>& input : inputs) {
      if (input.along != 0) continue;
      scalar_ = kLinear ? scalar_ * *start_of(input) : scalar_ + *start_of(input);
    }
    if (scalar_ == (kLinear ? 0 : -kInfinity)) return false;
    for (const Strided<const double>& input : inputs) {
      if (input.along == 0) continue;
      const double* const next = read(input, values_ == nullptr ? product_ : spare_);
      const double* const before = std::exchange(values_, values_ == nullptr ? next : product_);
      if (before == nullptr) continue;
      Extent(size).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
        access.store(times(access.load(before + at), access.load(next + at)), product_ + at);
      });
    }
    if (values_ == nullptr) values_ = std::fill_n(product_, size, kOne) - size;
    return true;
  }

  // Adds the last input, and moves to weights. False if none is above exp(least_log).
  HWY_INLINE bool to_weights(const Strided<const double>& last, double least_log) {
    const double* const values = values_;
    const double* const next = last.along == 0 ? nullptr : read(last, spare_);
    const Vector same = hn::Set(Tag(), *start_of(last));
    const Vector scalar = hn::Set(Tag(), scalar_);
    const Vector least = hn::Set(Tag(), least_log);
    bool any = false;
    Extent(size_).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
      const Vector x = hn::Add(hn::Add(access.load(values + at, -kInfinity), scalar),
                               next == nullptr ? same : access.load(next + at));
      const bool counts = !hn::AllFalse(Tag(), hn::Gt(x, least));
      access.store(counts ? exp_of(x) : hn::Zero(Tag()), product_ + at);
      any = any || counts;
    });
    values_ = product_;
    return any;
  }

  // A sum is always of weights; after to_weights() the scalar is part of them.
  template <Reduce kReduce>
  HWY_INLINE void join_into(const Strided<double>& output) {
    constexpr double kNothing = kReduce == Reduce::sum ? 0 : -kInfinity;
    const double* const values = values_;
    double* const out = start_of(output);
    const Vector scalar = hn::Set(Tag(), scalar_);
    const auto joined = [&](Vector old, Vector value) HWY_ATTR {
      return join<kReduce>(old, kLinear || kReduce == Reduce::max ? times(value, scalar) : value);
    };
    if (output.along == 0) {
      Vector total = hn::Set(Tag(), kNothing);
      Extent(size_).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
        total = join<kReduce>(total, access.load(values + at, kNothing));
      });
      total = kReduce == Reduce::sum ? hn::SumOfLanes(Tag(), total) : hn::MaxOfLanes(Tag(), total);
      *out = hn::GetLane(joined(hn::Set(Tag(), *out), total));
      return;
    }
    double* const target = read(output, spare_);
    Extent(size_).for_each([&](const auto& access, std::size_t at) HWY_ATTR {
      access.store(joined(access.load(target + at), access.load(values + at)), target + at);
    });
    if (target == out) return;
    for (std::ptrdiff_t k = 0; k < std::ptrdiff_t(size_); ++k) out[k * output.along] = target[k];
  }

 private:
  static constexpr bool kLinear = kScale == Scale::linear;
  static constexpr double kOne = kLinear ? 1 : 0;

  static HWY_INLINE Vector times(Vector a, Vector b) {
    return kLinear ? hn::Mul(a, b) : hn::Add(a, b);
  }
  template <class Number>
  HWY_INLINE Number* start_of(const Strided<Number>& table) const {
    return table.at + line_ * table.across + first_ * table.along;
  }
  // The table's entries side by side: where they are, or else in `room`.
  template <class Number>
  HWY_INLINE Number* read(const Strided<Number>& table, double* room) const {
    Number* const from = start_of(table);
    if (table.along == 1) return from;
    for (std::ptrdiff_t k = 0; k < std::ptrdiff_t(size_); ++k) room[k] = from[k * table.along];
    return room;
  }

  HWY_ALIGN double product_[kLongest];
  HWY_ALIGN double spare_[kLongest];
  std::ptrdiff_t line_;
  std::ptrdiff_t first_;
  std::size_t size_;
  double scalar_;
  const double* values_;
};

template <Scale kScale, Reduce kReduce>
void join_lines_as(double least_log, std::size_t length, std::size_t count,
                   std::span<const Strided<const double>> inputs,
                   std::span<const Strided<double>> outputs) {
  constexpr bool kToWeights = kScale == Scale::log && kReduce == Reduce::sum;
  constexpr std::size_t kLongest = Piece<kScale>::kLongest;
  Piece<kScale> piece;
  for (std::size_t first = 0; first < length; first += kLongest) {
    for (std::size_t line = 0; line < count; ++line) {
      if (!piece.multiply(inputs.first(inputs.size() - (kToWeights ? 1 : 0)), line, first,
                          std::min(kLongest, length - first)) ||
          (kToWeights && !piece.to_weights(inputs.back(), least_log))) {
        continue;
      }
      for (const Strided<double>& output : outputs) piece.template join_into<kReduce>(output);
    }
  }
}

void join_all_lines(Arithmetic arithmetic, std::size_t length, std::size_t count,
                    std::span<const Strided<const double>> inputs,
                    std::span<const Strided<double>> outputs) {
  const bool sums = arithmetic.reduce == Reduce::sum;
  const auto linear =
      sums ? join_lines_as<Scale::linear, Reduce::sum> : join_lines_as<Scale::linear, Reduce::max>;
  const auto logs =
      sums ? join_lines_as<Scale::log, Reduce::sum> : join_lines_as<Scale::log, Reduce::max>;
  (arithmetic.scale == Scale::linear ? linear : logs)(arithmetic.least_log, length, count, inputs,
                                                      outputs);
}

}  // namespace
}  // namespace sepset::exact::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::exact {

HWY_EXPORT(spread_runs);
HWY_EXPORT(collapse_runs);
HWY_EXPORT(multiply_square);
HWY_EXPORT(all_equal_to);
HWY_EXPORT(divide_all);
HWY_EXPORT(exponentiate_all);
HWY_EXPORT(add_all_logs);
HWY_EXPORT(join_all_lines);

void spread(const Runs& runs, Scale scale, const double* tile, const double* portion, double* out) {
  HWY_DYNAMIC_DISPATCH(spread_runs)(runs, scale, tile, portion, out);
}

void collapse(const Runs& runs, Reduce reduce, const double* tile, bool accumulate,
              double* portion) {
  HWY_DYNAMIC_DISPATCH(collapse_runs)(runs, reduce, tile, accumulate, portion);
}

void vector_times_matrix(const double* vector, const double* matrix, std::size_t size,
                         double* out) {
  HWY_DYNAMIC_DISPATCH(multiply_square)(vector, matrix, size, out);
}

bool all_equal(const double* values, std::size_t count, double value) {
  return HWY_DYNAMIC_DISPATCH(all_equal_to)(values, count, value);
}

void divide(Scale scale, const double* posterior, double divisor, std::size_t count,
            double* message) {
  HWY_DYNAMIC_DISPATCH(divide_all)(scale, posterior, divisor, count, message);
}

void exponentiate(const double* in, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(exponentiate_all)(in, count, out);
}

void add_logs(const double* shift, const double* sum, std::size_t count, bool accumulate,
              double* total) {
  HWY_DYNAMIC_DISPATCH(add_all_logs)(shift, sum, count, accumulate, total);
}

void join_lines(Arithmetic arithmetic, std::size_t length, std::size_t count,
                std::span<const Strided<const double>> inputs,
                std::span<const Strided<double>> outputs) {
  HWY_DYNAMIC_DISPATCH(join_all_lines)(arithmetic, length, count, inputs, outputs);
}

}  // namespace sepset::exact
#endif
