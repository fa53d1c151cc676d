// Part of kernels.cpp: each site of a run draws its label given its neighbours'.

using Word = std::uint32_t;

// Uniform in (0, 1), by the key and the position alone: a Weyl sequence through two rounds of
// xorshift and multiply (the constants of Wellons's lowbias32), with half of the key in each.
class Uniforms {
 public:
  Uniforms(std::uint64_t key, std::size_t position)
      : start_(static_cast<Word>(key + position * kGamma)), salt_(static_cast<Word>(key >> 32)) {}

  [[nodiscard]] HWY_INLINE Vec<Word> sequence_at(std::size_t i) const {
    return hn::Add(hn::Mul(hn::Iota(Tag<Word>(), 0), all<Word>(kGamma)),
                   hn::Set(Tag<Word>(), start_ + static_cast<Word>(i) * kGamma));
  }

  // Moves the sequence on by a vector.
  HWY_INLINE Vec<float> next(Vec<Word>& sequence) const {
    const Tag<Word> words;
    auto x = sequence;
    sequence = hn::Add(x, hn::Set(words, static_cast<Word>(hn::Lanes(words)) * kGamma));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, 0x7feb352dU));
    x = hn::Xor(hn::Xor(x, hn::Set(words, salt_)), hn::ShiftRight<15>(x));
    x = hn::Mul(x, hn::Set(words, 0x846ca68bU));
    const auto from_one_to_two = hn::Or(hn::ShiftRight<9>(x), hn::Set(words, 0x3f800000U));
    return hn::Sub(hn::BitCast(Tag<float>(), from_one_to_two), all<float>(1 - 0x1p-24));
  }

 private:
  static constexpr Word kGamma = 0x9e3779b9U;

  Word start_;
  Word salt_;
};

template <class Mask>
HWY_INLINE void count_where(Mask hit, Vec<Word> count, Word* tally) {
  store(hn::Sub(count, hn::BitCast(Tag<Word>(), hn::VecFromMask(Tag<float>(), hit))), tally);
}

// The log odds of label 0. With one weight on all edges, the spins add up first.
template <bool kOneWeight, int kNeighbours>
HWY_INLINE Vec<float> log_odds_against(const Neighbours<float, kNeighbours>& near, std::size_t i,
                                       Vec<float> unary, Vec<float> weight) {
  auto sum = load(near.values[0] + i);
  if constexpr (kOneWeight) {
    for (int n = 1; n < near.count(); ++n) sum = hn::Add(sum, load(near.values[n] + i));
    return hn::NegMulSub(weight, sum, unary);
  }
  sum = hn::NegMulSub(load(near.weights[0] + i), sum, unary);
  for (int n = 1; n < near.count(); ++n) {
    sum = hn::NegMulAdd(load(near.weights[n] + i), load(near.values[n] + i), sum);
  }
  return sum;
}

// Label 1 has probability 1 / (1 + e^-x) for log odds x. Odds of e^-30 are below every uniform
// number, so a forbidden label is never drawn.
template <bool kAllLive>
HWY_INLINE void draw_spins(const Run<float>& run, Draw draw, std::size_t first, std::size_t begin,
                           std::size_t end, const float* against, const float* uniforms) {
  const auto one = all<float>(1);
  float* const next = run.next;
  for (std::size_t line = begin; line < end; line += kMaxLanes) {
    if (draw.tally != nullptr) hwy::Prefetch(draw.later_tally + line);
    for (std::size_t lane = 0; lane < kMaxLanes; lane += hn::Lanes(Tag<float>())) {
      const std::size_t i = line + lane;
      const auto odds = exp_in_range<float, true>(load(against + (i - first)));
      const auto uniform = load(uniforms + (i - first));
      auto up = hn::Lt(hn::MulAdd(uniform, odds, uniform), one);
      auto spin = hn::IfThenElse(up, one, all<float>(-1));
      if constexpr (!kAllLive) {
        up = hn::And(up, live_lanes(run, i));
        spin = hn::IfThenElse(live_lanes(run, i), spin, load(run.old + i));
      }
      store(spin, next + i);
      if (draw.tally != nullptr) count_where(up, load(draw.tally + i), draw.tally + i);
    }
  }
}

// In one loop, a site's chain of operations would be too long for the processor to overlap it with
// the next sites', and 16 registers too few. So a block of sites goes through two.
template <int kNeighbours, bool kOneWeight>
void binary_gibbs_with(const Run<float>& run, Draw draw) {
  constexpr std::size_t kBlock = 64;  // a longer one would prefetch in bursts
  alignas(kCacheLine) std::array<float, kBlock> against;
  alignas(kCacheLine) std::array<float, kBlock> uniform;
  const Neighbours<float, kNeighbours> near(run, 0);
  const float* const unary = run.unary;
  const auto weight = all<float>(run.common_weight.value_or(0));
  const Uniforms uniforms(draw.key, run.offset);
  auto sequence = uniforms.sequence_at(0);
  for (std::size_t first = 0; first < run.count; first += kBlock) {
    const std::size_t end = std::min(first + kBlock, run.count);
    for (std::size_t line = first; line < end; line += kMaxLanes) {
      hwy::Prefetch(run.later_unary + line);
      hwy::Prefetch(run.later_values + line);
      for (std::size_t lane = 0; lane < kMaxLanes; lane += hn::Lanes(Tag<float>())) {
        const std::size_t i = line + lane;
        store(uniforms.next(sequence), &uniform[i - first]);
        const auto x = log_odds_against<kOneWeight>(near, i, load(unary + i), weight);
        store(hn::Clamp(x, all<float>(-30), all<float>(30)), &against[i - first]);
      }
    }
    const std::size_t live = std::clamp(run.all_live, first, end);
    draw_spins<true>(run, draw, first, first, live, against.data(), uniform.data());
    draw_spins<false>(run, draw, first, live, end, against.data(), uniform.data());
  }
}

template <bool kOneWeight>
void binary_gibbs_by_neighbours(const Run<float>& run, Draw draw) {
  if (run.neighbours == 4) return binary_gibbs_with<4, kOneWeight>(run, draw);
  if (run.neighbours == 6) return binary_gibbs_with<6, kOneWeight>(run, draw);
  if (run.neighbours == 8) return binary_gibbs_with<8, kOneWeight>(run, draw);
  binary_gibbs_with<0, kOneWeight>(run, draw);
}

void binary_gibbs(const Run<float>& run, Draw draw) {
  run.common_weight ? binary_gibbs_by_neighbours<true>(run, draw)
                    : binary_gibbs_by_neighbours<false>(run, draw);
}

// energies[a] += weight V(a, label)
HWY_INLINE void add_edge_energy(Column<float> energies, int labels, const Coupling<float>& coupling,
                                Vec<float> weight, Vec<float> label) {
  if (coupling.form == Interaction::Form::general) {
    const auto index = hn::ConvertTo(Tag<std::int32_t>(), label);
    for (int a = 0; a < labels; ++a) {
      const auto energy = hn::GatherIndex(Tag<float>(), &coupling.table[a * labels], index);
      energies.set(a, hn::MulAdd(weight, energy, energies[a]));
    }
    return;
  }
  const bool squared = coupling.form == Interaction::Form::quadratic;
  const auto slope = all<float>(coupling.slope);
  const auto cap = all<float>(coupling.cap);
  auto gap = label;
  for (int a = 0; a < labels; ++a, gap = hn::Sub(gap, all<float>(1))) {
    const auto distance = squared ? hn::Mul(gap, gap) : hn::Abs(gap);
    energies.set(a, hn::MulAdd(weight, hn::Min(hn::Mul(slope, distance), cap), energies[a]));
  }
}

void gibbs(const Run<float>& given, Draw draw) {
  const Run<float> run = given;
  const int labels = run.labels;
  const Uniforms uniforms(draw.key, run.offset);
  auto sequence = uniforms.sequence_at(0);
  const Column<float> belief = Scratch<float>(labels, 0).belief;
  for (std::size_t i = 0; i < run.count; i += hn::Lanes(Tag<float>())) {
    for (int k = 0; k < labels; ++k) belief.set(k, load_streaming(run.unary + k * run.stride + i));
    for (int n = 0; n < run.neighbours; ++n) {
      add_edge_energy(belief, labels, *run.couplings[n], load(run.weight[n] + i),
                      load(run.other[n] + i));
    }
    // The first label at which the running sum reaches the point has a weight above 0.
    const auto point = hn::Mul(to_weights(belief, labels), uniforms.next(sequence));
    auto sum = all<float>(0);
    auto label = all<float>(0);
    for (int k = 0; k + 1 < labels; ++k) {
      sum = hn::Add(sum, belief[k]);
      label = hn::Add(label, hn::IfThenElseZero(hn::Lt(sum, point), all<float>(1)));
    }
    const auto live = live_lanes(run, i);
    store(hn::IfThenElse(live, label, load(run.old + i)), run.next + i);
    for (int k = 0; draw.tally != nullptr && k < labels; ++k) {
      Word* tally = draw.tally + k * run.stride + i;
      count_where(hn::And(live, hn::Eq(label, all<float>(k))), load_streaming(tally), tally);
    }
  }
}
