// Part of kernels.cpp: belief propagation. A site reads the messages that its neighbours keep for
// it, and rewrites its own.

// With belief odds B, incoming odds m and t = exp(-weight), the reply is (B + t m) / (t B + m).
// Damping and the residual are on probabilities; brought to one denominator, they cost no division.
// A bare update is one of live sites that is neither damped nor measured.
template <class T, int kNeighbours, bool kBare>
HWY_INLINE bool pass_odds(const Run<T>& run, Relaxation<T> relaxation, std::size_t begin,
                          std::size_t end) {
  const std::size_t stride = run.stride;
  const Neighbours<T, kNeighbours> near(run, stride);
  const int neighbours = near.count();
  T* const next = run.next;
  const bool measure = run.measure;
  const auto one = all<T>(1);
  const auto keep = all<T>(relaxation.damping);
  const auto take = hn::Sub(one, keep);
  const auto tolerance = all<T>(relaxation.tolerance);
  const auto relative = all<T>(std::sqrt(relaxation.tolerance));
  const auto settled = all<T>(-1);
  auto excess = settled;
  for (std::size_t i = begin; i < end; i += hn::Lanes(Tag<T>())) {
    if (i * sizeof(T) % kCacheLine == 0) {
      hwy::Prefetch(run.later_unary + i);
      for (int n = 0; n < neighbours; ++n) hwy::Prefetch(run.later_values + n * stride + i);
    }
    const auto live = live_lanes(run, i);
    auto belief = load(run.unary + i);
    for (int n = 0; n < neighbours; ++n) belief = hn::Mul(belief, load(near.values[n] + i));
    HWY_UNROLL(8)
    for (int n = 0; n < neighbours; ++n) {
      const auto incoming = load(near.values[n] + i);
      const auto differ = load(near.weights[n] + i);
      const auto up = hn::MulAdd(differ, incoming, belief);
      const auto down = hn::MulAdd(differ, belief, incoming);
      if constexpr (kBare) {
        store(hn::Div(up, down), next + n * stride + i);
        continue;
      }
      const auto old = load(run.old + n * stride + i);
      const auto total = hn::Add(up, down);
      const auto old_total = hn::Add(old, one);
      const auto kept = hn::Mul(keep, total);
      const auto taken = hn::Mul(take, old_total);
      const auto odds =
          hn::Div(hn::MulAdd(kept, old, hn::Mul(taken, up)), hn::MulAdd(taken, down, kept));
      store(hn::IfThenElse(live, odds, old), next + n * stride + i);
      if (!measure) continue;
      const auto gap = hn::Abs(hn::NegMulAdd(old, down, up));
      const auto allowed =
          hn::Min(hn::Mul(hn::Mul(tolerance, total), old_total), hn::Mul(relative, up));
      excess = hn::Max(excess, hn::IfThenElse(live, hn::Sub(gap, allowed), settled));
    }
  }
  return any_reaches<T>(excess, 0);
}

template <class T, int kNeighbours>
bool binary_sum_product_with(const Run<T>& run, Relaxation<T> relaxation) {
  const std::size_t bare = run.measure || relaxation.damping != 0 ? 0 : run.all_live;
  pass_odds<T, kNeighbours, true>(run, relaxation, 0, bare);
  return bare < run.count && pass_odds<T, kNeighbours, false>(run, relaxation, bare, run.count);
}

template <class T>
bool binary_sum_product(const Run<T>& run, Relaxation<T> relaxation) {
  if (run.neighbours == 4) return binary_sum_product_with<T, 4>(run, relaxation);
  if (run.neighbours == 6) return binary_sum_product_with<T, 6>(run, relaxation);
  if (run.neighbours == 8) return binary_sum_product_with<T, 8>(run, relaxation);
  return binary_sum_product_with<T, 0>(run, relaxation);
}

// The unary and the incoming messages: their sum if they are energies, else their product.
template <bool kEnergies, class T>
HWY_INLINE void gather_beliefs(const Run<T>& run, std::size_t i, Column<T> beliefs) {
  const std::size_t message = run.labels * run.stride;
  for (int k = 0; k < run.labels; ++k) {
    const std::size_t index = k * run.stride + i;
    auto belief = load_streaming(run.unary + index);
    for (int n = 0; n < run.neighbours; ++n) {
      const auto incoming = load_streaming(run.other[n] + (n ^ 1) * message + index);
      belief = kEnergies ? hn::Add(belief, incoming) : hn::Mul(belief, incoming);
    }
    beliefs.set(k, belief);
  }
}

// The three below set result[b] = sum over a of source[a] exp(-weight V(a, b)).

template <class T>
void sum_over_table(const Scratch<T> s, int labels, const Coupling<T>& coupling, Vec<T> weight) {
  const auto no_edge = hn::Eq(weight, all<T>(0));
  for (int b = 0; b < labels; ++b) {
    auto sum = all<T>(0);
    for (int a = 0; a < labels; ++a) {
      const auto factor =
          coupling.factors.empty()
              ? exp_or_zero<T>(hn::Mul(weight, all<T>(-coupling.table[a * labels + b])))
              : all<T>(coupling.factors[a * labels + b]);
      sum = hn::MulAdd(s.source[a], factor, sum);
    }
    s.result.set(b, hn::IfThenElse(no_edge, all<T>(1), sum));
  }
}

template <class T>
HWY_INLINE void sum_over_cones(const Scratch<T> s, int labels, Vec<T> decay) {
  auto below = all<T>(0);
  for (int b = 0; b < labels; ++b) {
    below = hn::MulAdd(decay, below, s.source[b]);
    s.result.set(b, below);
  }
  auto above = all<T>(0);
  for (int b = labels - 2; b >= 0; --b) {
    above = hn::Mul(decay, hn::Add(above, s.source[b + 1]));
    s.result.set(b, hn::Add(s.result[b], above));
  }
}

template <class T>
HWY_INLINE void sum_over_band(const Scratch<T> s, int labels, const Coupling<T>& coupling,
                              Vec<T> weight, Vec<T> total) {
  const auto floor = exp_or_zero<T>(hn::Mul(weight, all<T>(-coupling.cap)));
  const auto base = hn::Mul(floor, total);
  if (coupling.form == Interaction::Form::linear && coupling.reach >= kWideForSums) {
    const auto slope = hn::Mul(weight, all<T>(coupling.slope));
    return sum_over_windows<Curve::decay>(s, labels, coupling.reach, slope, floor, base);
  }
  s.band.set(0, hn::Sub(all<T>(1), floor));
  for (int gap = 1; gap <= coupling.reach; ++gap) {
    s.band.set(gap, hn::Sub(exp_or_zero<T>(hn::Mul(weight, all<T>(-coupling.table[gap]))), floor));
  }
  over_band<false>(s, labels, coupling.reach, base);
}

template <class T>
bool sum_product(const Run<T>& given, Relaxation<T> relaxation) {
  const Run<T> run = given;
  const int labels = run.labels;
  const std::size_t message = labels * run.stride;
  const Scratch<T> s(labels, 0);
  const auto damping = all<T>(relaxation.damping);
  const auto tolerance = all<T>(relaxation.tolerance * labels);
  const auto relative = all<T>(std::sqrt(relaxation.tolerance));
  auto excess = all<T>(-1);
  for (std::size_t i = 0; i < run.count; i += hn::Lanes(Tag<T>())) {
    const auto live = live_lanes(run, i);
    gather_beliefs<false>(run, i, s.belief);
    for (int n = 0; n < run.neighbours; ++n) {
      const Coupling<T>& coupling = *run.couplings[n];
      const auto weight = load(run.weight[n] + i);
      const T* incoming = run.other[n] + (n ^ 1) * message + i;
      auto total = all<T>(0);
      for (int k = 0; k < labels; ++k) {
        const auto cavity = hn::Div(s.belief[k], load(incoming + k * run.stride));
        s.source.set(k, cavity);
        total = hn::Add(total, cavity);
      }
      if (coupling.form == Interaction::Form::general || coupling.repels) {
        sum_over_table(s, labels, coupling, weight);
      } else if (coupling.form == Interaction::Form::linear && !coupling.truncated) {
        sum_over_cones(s, labels, exp_or_zero<T>(hn::Mul(weight, all<T>(-coupling.slope))));
      } else {
        sum_over_band(s, labels, coupling, weight, total);
      }
      total = s.result[0];
      for (int k = 1; k < labels; ++k) total = hn::Add(total, s.result[k]);
      const auto scale = hn::Div(all<T>(labels), total);
      for (int k = 0; k < labels; ++k) {
        const std::size_t index = n * message + k * run.stride + i;
        const auto proposed = hn::Mul(s.result[k], scale);
        const auto allowed = hn::Min(tolerance, hn::Mul(relative, proposed));
        excess = hn::Max(excess, hn::Sub(relax(run, index, live, proposed, damping), allowed));
      }
    }
  }
  return any_reaches<T>(excess, 0);
}

// The three below set result[b] = min over a of source[a] + weight V(a, b); the last two leave the
// cap to their caller.

template <class T>
void min_over_table(const Scratch<T> s, int labels, const Coupling<T>& coupling, Vec<T> weight) {
  for (int b = 0; b < labels; ++b) {
    auto best = all<T>(kInfinity);
    for (int a = 0; a < labels; ++a) {
      best = hn::Min(best, hn::MulAdd(weight, all<T>(coupling.table[a * labels + b]), s.source[a]));
    }
    s.result.set(b, best);
  }
}

template <class T>
HWY_INLINE void min_over_cones(const Scratch<T> s, int labels, Vec<T> slope) {
  auto best = all<T>(kInfinity);
  for (int b = 0; b < labels; ++b) {
    best = hn::Min(hn::Add(best, slope), s.source[b]);
    s.result.set(b, best);
  }
  for (int b = labels - 2; b >= 0; --b) {
    best = hn::Min(hn::Add(best, slope), s.result[b]);
    s.result.set(b, best);
  }
}

template <class T>
HWY_INLINE void min_over_band(const Scratch<T> s, int labels, const Coupling<T>& coupling,
                              Vec<T> weight) {
  const int reach = coupling.reach;
  if (reach >= kWideForParabolas) {
    return min_over_parabolas(s, labels, hn::Mul(weight, all<T>(coupling.slope)));
  }
  for (int gap = 1; gap <= reach; ++gap) {
    s.band.set(gap, hn::Mul(weight, all<T>(coupling.table[gap])));
  }
  over_band<true>(s, labels, reach, all<T>(0));
}

template <class T>
bool max_product(const Run<T>& given, Relaxation<T> relaxation) {
  const Run<T> run = given;
  const int labels = run.labels;
  const std::size_t message = labels * run.stride;
  const Scratch<T> s(labels, static_cast<T>(kInfinity));
  const auto damping = all<T>(relaxation.damping);
  auto worst = all<T>(0);
  for (std::size_t i = 0; i < run.count; i += hn::Lanes(Tag<T>())) {
    const auto live = live_lanes(run, i);
    gather_beliefs<true>(run, i, s.belief);
    for (int n = 0; n < run.neighbours; ++n) {
      const Coupling<T>& coupling = *run.couplings[n];
      const auto weight = load(run.weight[n] + i);
      const T* incoming = run.other[n] + (n ^ 1) * message + i;
      auto lowest = all<T>(kInfinity);
      for (int k = 0; k < labels; ++k) {
        const auto cavity = hn::Sub(s.belief[k], load(incoming + k * run.stride));
        s.source.set(k, cavity);
        lowest = hn::Min(lowest, cavity);
      }
      auto ceiling = hn::Mul(weight, all<T>(coupling.cap));
      if (coupling.form == Interaction::Form::general || coupling.repels) {
        min_over_table(s, labels, coupling, weight);
        ceiling = lowest = all<T>(kInfinity);
        for (int k = 0; k < labels; ++k) lowest = hn::Min(lowest, s.result[k]);
      } else if (coupling.form == Interaction::Form::linear) {
        min_over_cones(s, labels, hn::Mul(weight, all<T>(coupling.slope)));
      } else {
        min_over_band(s, labels, coupling, weight);
      }
      for (int k = 0; k < labels; ++k) {
        const auto proposed = hn::Min(hn::Sub(s.result[k], lowest), ceiling);
        worst =
            hn::Max(worst, relax(run, n * message + k * run.stride + i, live, proposed, damping));
      }
    }
  }
  return any_reaches<T>(worst, relaxation.tolerance);
}
