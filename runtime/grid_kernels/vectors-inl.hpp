// Part of kernels.cpp: what all the kernels use.

template <class T>
using Tag = hn::CappedTag<T, kMaxLanes>;
template <class T>
using Vec = hn::Vec<Tag<T>>;

template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vec<T> v, T* to) {
  hn::StoreU(v, Tag<T>(), to);
}

template <class T>
HWY_INLINE Vec<T> all(double value) {
  return hn::Set(Tag<T>(), static_cast<T>(value));
}

template <class T>
HWY_INLINE auto live_lanes(const Run<T>& run, std::size_t i) {
  return hn::Gt(load(run.live + i), all<T>(0));
}

// A kernel is compiled for the usual numbers of neighbours, so that its loops unroll, and with 0
// for any number. It keeps their pointers in this, which unlike the run no store can alias.
template <class T, int kNeighbours>
struct Neighbours {
  std::array<const T*, kNeighbours == 0 ? kMaxNeighbours : kNeighbours> values, weights;
  int given;

  // Neighbour n has its value for this site in plane n ^ 1, if `stride` is that of the planes.
  HWY_INLINE Neighbours(const Run<T>& run, std::size_t stride) : given(run.neighbours) {
    for (int n = 0; n < count(); ++n) {
      values[n] = run.other[n] + (n ^ 1) * stride;
      weights[n] = run.weight[n];
    }
  }
  [[nodiscard]] HWY_INLINE int count() const { return kNeighbours == 0 ? given : kNeighbours; }
};

// Below this, exp_or_zero() gives 0 before denormal numbers would slow the processor down.
template <class T>
constexpr double kLowestExponent = sizeof(T) == sizeof(float) ? -70 : -690;

// e^x = 2^n e^r with |r| <= ln(2) / 2, for x within +-kLowestExponent, to about the rounding of x.
// Highway's Exp covers every x, and its longer chain of operations is what a sweep would wait on.
// The rough one is off by up to 3e-6 of the value: a quartic, fitted for the least worst error.
template <class T, bool kRough = false>
HWY_INLINE Vec<T> exp_in_range(Vec<T> x) {
  constexpr int kDegree = sizeof(T) == sizeof(float) ? 7 : 13;
  constexpr std::array kQuartic{1.0, 0.99996684, 0.50003014, 0.16787474, 0.04151385};
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  constexpr auto kTaylor = [] {
    std::array<double, kDegree + 1> terms{1};
    for (int k = 1; k <= kDegree; ++k) terms[k] = terms[k - 1] / k;
    return terms;
  }();
  // Adding this rounds to a whole number, and leaves that in the lowest bits.
  const auto rounder = all<T>(1.5 * static_cast<double>(std::uint64_t{1} << kFractionBits));
  const auto n = hn::MulAdd(x, all<T>(std::numbers::log2e), rounder);
  const auto r = hn::NegMulAdd(hn::Sub(n, rounder), all<T>(std::numbers::ln2), x);
  auto sum = all<T>(kQuartic[4]);
  if constexpr (kRough) {
    HWY_UNROLL(4)
    for (int k = 3; k >= 0; --k) sum = hn::MulAdd(sum, r, all<T>(kQuartic[k]));
  } else {
    const auto square = hn::Mul(r, r);
    sum = hn::MulAdd(r, all<T>(kTaylor[kDegree]), all<T>(kTaylor[kDegree - 1]));
    HWY_UNROLL(8)
    for (int k = kDegree - 2; k > 0; k -= 2) {
      sum = hn::MulAdd(sum, square, hn::MulAdd(r, all<T>(kTaylor[k]), all<T>(kTaylor[k - 1])));
    }
  }
  const hn::RebindToUnsigned<Tag<T>> bits;
  const auto exponent = hn::ShiftLeft<kFractionBits>(hn::BitCast(bits, n));
  return hn::BitCast(Tag<T>(), hn::Add(hn::BitCast(bits, sum), exponent));
}

template <class T>
HWY_INLINE Vec<T> exp_or_zero(Vec<T> x) {
  return hn::IfThenElseZero(hn::Gt(x, all<T>(kLowestExponent<T>)), exp_in_range<T>(x));
}

// Rows are too short, and planes too many, for the processor to see what comes next. With two
// labels the kernels ask for a later row, and otherwise for the next sites of the same plane.
template <class T>
HWY_INLINE Vec<T> load_streaming(const T* cell) {
  hwy::Prefetch(cell + kMaxLanes);
  return load(cell);
}

// The size is a multiple of kMaxLanes.
template <class T>
void exponentiate(std::span<T> values) {
  for (std::size_t i = 0; i < values.size(); i += hn::Lanes(Tag<T>())) {
    store(exp_or_zero<T>(load(&values[i])), &values[i]);
  }
}

// A vector for each label, in scratch memory.
template <class T>
struct Column {
  T* first;

  [[nodiscard]] HWY_INLINE T* at(std::ptrdiff_t k) const {
    return first + k * static_cast<std::ptrdiff_t>(hn::Lanes(Tag<T>()));
  }
  HWY_INLINE Vec<T> operator[](std::ptrdiff_t k) const { return load(at(k)); }
  HWY_INLINE void set(std::ptrdiff_t k, Vec<T> v) const { store(v, at(k)); }
};

// Each column has room for a few labels more, which loops that take several at once may run into.
template <class T>
struct Scratch {
  Column<T> belief;
  Column<T> source;  // holds `margin` for as many labels again on either side
  Column<T> result;
  Column<T> band;
  Column<T> spare;  // twice as long

  Scratch(int labels, T margin) {
    thread_local Buffer<T> memory;
    const std::size_t size = (labels + 3) * hn::Lanes(Tag<T>());
    memory.resize(8 * size);
    std::fill_n(memory.data() + size, 4 * size, margin);
    belief = {memory.data()};
    source = {memory.data() + 2 * size};
    result = {memory.data() + 4 * size};
    band = {memory.data() + 5 * size};
    spare = {memory.data() + 6 * size};
  }
};

// Replaces energies by weights of which the largest is 1, and returns their sum.
template <class T>
HWY_INLINE Vec<T> to_weights(Column<T> column, int labels) {
  auto lowest = column[0];
  for (int k = 1; k < labels; ++k) lowest = hn::Min(lowest, column[k]);
  auto total = all<T>(0);
  for (int k = 0; k < labels; ++k) {
    const auto weight = exp_or_zero<T>(hn::Sub(lowest, column[k]));
    column.set(k, weight);
    total = hn::Add(total, weight);
  }
  return total;
}

// Moves the value at `index` towards the proposal in the live lanes; returns how far off it was.
template <class T, class Mask>
HWY_INLINE Vec<T> relax(const Run<T>& run, std::size_t index, Mask live, Vec<T> proposed,
                        Vec<T> damping) {
  const auto old = load_streaming(run.old + index);
  const auto target = hn::IfThenElse(live, proposed, old);
  const auto gap = hn::Sub(old, target);
  store(hn::MulAdd(damping, gap, target), run.next + index);
  return hn::Abs(gap);
}

template <class T>
HWY_INLINE bool any_reaches(Vec<T> values, double bound) {
  return !hn::AllTrue(Tag<T>(), hn::Lt(values, all<T>(bound)));
}
