// Part of kernels.cpp: sums and minima of `source` against a kernel of the gap between two labels.

template <bool kMinimum, class T>
HWY_INLINE Vec<T> take_gap(const Scratch<T>& s, int b, int gap, Vec<T> so_far) {
  const auto below = s.source[b - gap];
  const auto above = s.source[b + gap];
  if constexpr (kMinimum) return hn::Min(so_far, hn::Add(hn::Min(below, above), s.band[gap]));
  return hn::MulAdd(s.band[gap], hn::Add(below, above), so_far);
}

// result[b] = base + sum over |gap| <= reach of band[|gap|] * source[b + gap], or with kMinimum the
// least of source[b] and band[|gap|] + source[b + gap]. Four labels at once hide the latency.
template <bool kMinimum, class T>
HWY_INLINE void over_band(const Scratch<T> s, int labels, int reach, Vec<T> base) {
  for (int b = 0; b < labels; ++b) {
    s.result.set(b, kMinimum ? s.source[b] : hn::MulAdd(s.band[0], s.source[b], base));
  }
  for (int b = 0; reach > 0 && b < labels; b += 4) {
    auto first = s.result[b];
    auto second = s.result[b + 1];
    auto third = s.result[b + 2];
    auto fourth = s.result[b + 3];
    const int farthest = std::min(reach, std::max(b + 3, labels - 1 - b));
    for (int gap = 1; gap <= farthest; ++gap) {
      first = take_gap<kMinimum>(s, b, gap, first);
      second = take_gap<kMinimum>(s, b + 1, gap, second);
      third = take_gap<kMinimum>(s, b + 2, gap, third);
      fourth = take_gap<kMinimum>(s, b + 3, gap, fourth);
    }
    s.result.set(b, first);
    s.result.set(b + 1, second);
    s.result.set(b + 2, third);
    s.result.set(b + 3, fourth);
  }
}

// From these reaches on, over_band() is slower than the two below.
constexpr int kWideForSums = 16;
constexpr int kWideForParabolas = 80;

enum class Curve : std::uint8_t { line, parabola, decay };  // slope g, slope g^2, exp(-slope g)

// result[b] = base + sum over |gap| <= reach of (curve(|gap|) - level) * source[b + gap], in O(K).
//
// A window on one side of b is the start of a block of reach + 1 labels and the end of the block
// before. With b at t after the block's origin and the source at j before it, curve(t + j) follows
// from running moments in j. Nothing ever leaves a running sum, so rounding does not build up.
template <Curve kCurve, class T>
void sum_over_windows(const Scratch<T> s, int labels, int reach, Vec<T> slope, Vec<T> level,
                      Vec<T> base) {
  constexpr bool kDecays = kCurve == Curve::decay;
  const Column<T> powers{s.spare.at(reach)};
  for (int j = -reach; kDecays && j <= reach; ++j) {
    powers.set(j, exp_or_zero<T>(hn::Mul(slope, all<T>(-j))));
  }
  const auto one = all<T>(1);
  const auto twice_counted = kDecays ? hn::Sub(one, level) : hn::Neg(level);
  for (int b = 0; b < labels; ++b) s.result.set(b, hn::NegMulAdd(twice_counted, s.source[b], base));
  for (const int side : {1, -1}) {
    for (int done = 0; done < labels; done += reach + 1) {
      const int origin = side > 0 ? done : labels - 1 - done;
      const int length = std::min(reach + 1, labels - done);
      for (int before = 0; before <= std::min(done, 1); ++before) {
        const int step = before == 1 ? -1 : 1;
        int t = before * (reach - 1);
        int j = before;
        auto ahead = all<T>(t);
        auto behind = all<T>(j);
        auto m0 = all<T>(0);
        auto m1 = m0;
        auto m2 = m0;
        for (int left = before == 1 ? reach : length; left > 0; --left, t += step, j -= step) {
          const auto x = s.source[origin - side * j];
          const auto moment = hn::Mul(kDecays ? powers[j] : behind, x);
          m0 = hn::Add(m0, x);
          m1 = hn::Add(m1, moment);
          m2 = hn::MulAdd(behind, moment, m2);
          auto sum = hn::MulAdd(ahead, m0, m1);
          if (kCurve == Curve::parabola) sum = hn::MulAdd(ahead, hn::Add(sum, m1), m2);
          sum = kDecays ? hn::Mul(powers[t], m1) : hn::Mul(slope, sum);
          const int b = origin + side * t;
          if (t < length) s.result.set(b, hn::Add(s.result[b], hn::NegMulAdd(level, m0, sum)));
          ahead = hn::Add(ahead, all<T>(step));
          behind = hn::Sub(behind, all<T>(step));
        }
      }
    }
  }
}

// band[a] = how many b have their best source of source[.] + slope (. - b)^2 at or below a.
//
// The best source rises with b, so these counts rise with a, and all are found bit by bit. A run of
// equal counts asks about one b, whose best source is in that run or ends it: a minimum from either
// end says on which side.
template <class T>
HWY_INLINE void bisect_parabolas(const Scratch<T> s, int labels, Vec<T> slope) {
  const auto one = all<T>(1);
  const auto infinity = all<T>(kInfinity);
  const int last = labels - 2;
  for (int a = 0; a <= last; ++a) s.band.set(a, all<T>(0));
  for (int bit = std::bit_floor<unsigned>(labels); bit > 0; bit /= 2) {
    auto low = all<T>(1 - bit);  // a source, less how far b is beyond the count
    auto high = all<T>(labels - bit);
    auto low_count = infinity;
    auto high_count = infinity;
    auto from_low = infinity;
    auto from_high = infinity;
    for (int a = 0; a <= last; ++a, low = hn::Add(low, one), high = hn::Sub(high, one)) {
      from_low = hn::IfThenElse(hn::Eq(s.band[a], low_count), from_low, infinity);
      from_high = hn::IfThenElse(hn::Eq(s.band[last - a], high_count), from_high, infinity);
      low_count = s.band[a];
      high_count = s.band[last - a];
      const auto below = hn::Sub(low, low_count);
      const auto above = hn::Sub(high, high_count);
      from_low = hn::Min(from_low, hn::MulAdd(hn::Mul(slope, below), below, s.source[a]));
      from_high =
          hn::Min(from_high, hn::MulAdd(hn::Mul(slope, above), above, s.source[last + 1 - a]));
      s.result.set(a, from_low);
      s.spare.set(last - a, from_high);
    }
    for (int a = 0; a <= last; ++a) {
      const auto more = hn::IfThenElseZero(hn::Le(s.result[a], s.spare[a]), all<T>(bit));
      s.band.set(a, hn::Add(s.band[a], more));
    }
  }
}

// result[b] = min over a of source[a] + slope (a - b)^2. The usual lower envelope takes O(K), but
// a stack and branches for each lane; this takes O(K log K) with all the lanes in step.
template <class T>
void min_over_parabolas(const Scratch<T> s, int labels, Vec<T> slope) {
  bisect_parabolas(s, labels, slope);
  // Each source marks the first b that it could serve. One that serves none is overwritten.
  const Column<T> marks = s.spare;
  const auto none = all<T>(-1);
  for (int b = 1; b < labels; ++b) marks.set(b, none);
  marks.set(0, all<T>(0));
  s.result.set(0, s.source[0]);
  for (int a = 1; a < labels; ++a) {
    for (std::size_t lane = 0; lane < hn::Lanes(Tag<T>()); ++lane) {
      const int b = std::min(static_cast<int>(s.band.at(a - 1)[lane]), labels);
      marks.at(b)[lane] = static_cast<T>(a);
      s.result.at(b)[lane] = s.source.at(a)[lane];
    }
  }
  auto best = none;
  auto energy = none;
  auto label = all<T>(0);
  for (int b = 0; b < labels; ++b, label = hn::Add(label, all<T>(1))) {
    energy = hn::IfThenElse(hn::Gt(marks[b], none), s.result[b], energy);
    best = hn::Max(best, marks[b]);
    const auto gap = hn::Sub(best, label);
    s.result.set(b, hn::MulAdd(hn::Mul(slope, gap), gap, energy));
  }
}
