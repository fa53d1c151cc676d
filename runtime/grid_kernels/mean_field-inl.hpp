// Part of kernels.cpp: mean field,
//   q(a) ~ exp(-unary(a) - sum over neighbours of E[weight V(a, b)]).

template <class T>
bool binary_mean_field(const Run<T>& given, Relaxation<T> relaxation) {
  const Run<T> run = given;
  const auto one = all<T>(1);
  const auto damping = all<T>(relaxation.damping);
  auto worst = all<T>(0);
  for (std::size_t i = 0; i < run.count; i += hn::Lanes(Tag<T>())) {
    hwy::Prefetch(run.later_unary + i);
    hwy::Prefetch(run.later_values + i);
    auto log_odds = load(run.unary + i);
    for (int n = 0; n < run.neighbours; ++n) {
      const auto spin = hn::MulSub(all<T>(2), load(run.other[n] + i), one);
      log_odds = hn::MulAdd(load(run.weight[n] + i), spin, log_odds);
    }
    const auto against = exp_or_zero<T>(hn::Neg(hn::Abs(log_odds)));
    const auto up = hn::IfThenElse(hn::Gt(log_odds, all<T>(0)), one, against);
    const auto proposed = hn::Div(up, hn::Add(one, against));
    worst = hn::Max(worst, relax(run, i, live_lanes(run, i), proposed, damping));
  }
  return any_reaches<T>(worst, relaxation.tolerance);
}

// belief[a] += sum over b of V(a, b) source[b], up to a constant.
template <class T>
HWY_INLINE void add_expected_energy(const Scratch<T> s, int labels, const Coupling<T>& coupling) {
  if (coupling.form == Interaction::Form::general) {
    for (int a = 0; a < labels; ++a) {
      auto sum = s.belief[a];
      for (int b = 0; b < labels; ++b) {
        sum = hn::MulAdd(all<T>(coupling.table[a * labels + b]), s.source[b], sum);
      }
      s.belief.set(a, sum);
    }
    return;
  }
  const auto slope = all<T>(coupling.slope);
  const auto cap = all<T>(coupling.cap);
  if (coupling.reach < kWideForSums) {
    for (int gap = 0; gap <= coupling.reach; ++gap) {
      s.band.set(gap, all<T>(coupling.table[gap] - coupling.cap));
    }
    over_band<false>(s, labels, coupling.reach, all<T>(0));
  } else if (coupling.form == Interaction::Form::linear) {
    sum_over_windows<Curve::line>(s, labels, coupling.reach, slope, cap, all<T>(0));
  } else {
    sum_over_windows<Curve::parabola>(s, labels, coupling.reach, slope, cap, all<T>(0));
  }
  for (int a = 0; a < labels; ++a) s.belief.set(a, hn::Add(s.belief[a], s.result[a]));
}

template <class T>
bool mean_field(const Run<T>& given, Relaxation<T> relaxation) {
  const Run<T> run = given;
  const int labels = run.labels;
  const Scratch<T> s(labels, 0);
  const auto damping = all<T>(relaxation.damping);
  auto worst = all<T>(0);
  for (std::size_t i = 0; i < run.count; i += hn::Lanes(Tag<T>())) {
    for (int k = 0; k < labels; ++k)
      s.belief.set(k, load_streaming(run.unary + k * run.stride + i));
    // Neighbours with the same table are summed before it is applied.
    for (int first = 0, end = 0; first < run.neighbours; first = end) {
      while (end < run.neighbours && run.couplings[end] == run.couplings[first]) ++end;
      for (int k = 0; k < labels; ++k) {
        auto sum = all<T>(0);
        for (int n = first; n < end; ++n) {
          sum = hn::MulAdd(load(run.weight[n] + i),
                           load_streaming(run.other[n] + k * run.stride + i), sum);
        }
        s.source.set(k, sum);
      }
      add_expected_energy(s, labels, *run.couplings[first]);
    }
    const auto scale = hn::Div(all<T>(1), to_weights(s.belief, labels));
    const auto live = live_lanes(run, i);
    for (int k = 0; k < labels; ++k) {
      const auto proposed = hn::Mul(s.belief[k], scale);
      worst = hn::Max(worst, relax(run, k * run.stride + i, live, proposed, damping));
    }
  }
  return any_reaches<T>(worst, relaxation.tolerance);
}
