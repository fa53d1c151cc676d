#include "runtime/engines/bp/messages.hpp"

#include "runtime/elimination/tables/factor_messages.hpp"
#include "runtime/engines/bp/band_message.hpp"
#include "runtime/reduced_graph/energy_sums.hpp"

namespace sepset::reduced {
namespace {

using Arithmetic = Messages::Arithmetic;

template <Arithmetic kArithmetic>
class MessagesIn final : public Messages {
  static constexpr bool kLinear = kArithmetic == Arithmetic::probabilities;
  static constexpr bool kMinSum = kArithmetic == Arithmetic::min_sum;
  static constexpr std::size_t kSafeProduct = 16;  // of messages; a longer one drifts out of range
  using Ring = std::conditional_t<kLinear, SumProduct, MinSum>;

 public:
  MessagesIn(const ReducedGraph& graph, std::size_t entries, bool parallel)
      : graph_(graph),
        fast_(graph),
        first_entry_(graph.edges.size()),
        to_variable_(entries),
        to_factor_(entries) {
    if (!kMinSum) weights_ = weights_of(graph.energies);
    if (kLinear) unary_weights_ = weights_of(graph.unary);
    measure_ranges();
    sent_ = to_factor_.data();
    Scratch scratch(graph);
    std::size_t next = 0;
    for (VarId v = 0; v < graph.variable_count(); ++v) {
      const State states = graph.states(v);
      for (const Link link : graph.links_of(v)) {
        first_entry_[link.edge] = next;
        std::fill_n(&to_variable_[next], states, Ring::kOne);
        restrict_and_normalize(v, states, &to_variable_[next]);
        next += states;
      }
      send(v, states, scratch);
    }
    if (parallel) {
      next_to_factor_.resize(entries);
      sent_ = next_to_factor_.data();
    }
  }

  double update(std::span<const VarId> variables, double damping, Scratch& scratch) override {
    double residual = 0;
    for (const VarId v : variables) {
      with_states(graph_.states(v), [&](auto states) {
        for (const Link link : graph_.links_of(v)) {
          residual = std::max(residual, receive(v, link, states, damping, scratch));
        }
        send(v, states, scratch);
      });
    }
    return residual;
  }

  void publish() override {
    to_factor_.swap(next_to_factor_);
    sent_ = next_to_factor_.data();
  }

  void pass(VarId v, std::uint32_t parent, bool from_parent, Scratch& scratch) override {
    sent_ = to_factor_.data();
    for (const Link link : graph_.links_of(v)) {
      if ((link.factor == parent) == from_parent) receive(v, link, graph_.states(v), 0, scratch);
    }
    send(v, graph_.states(v), scratch);
  }

  State decide(VarId v, Scratch& scratch) override {
    const State states = graph_.states(v);
    for (const Link link : graph_.links_of(v)) receive(v, link, states, 0, scratch);
    belief_energies(v, scratch.vector.data());
    const State best = least_state({scratch.vector.data(), static_cast<std::size_t>(states)});
    for (const Link link : graph_.links_of(v)) {
      double* message = &to_factor_[first_entry_[link.edge]];
      std::fill_n(message, states, Ring::kZero);
      message[best] = Ring::kOne;
    }
    return best;
  }

  double belief_energies(VarId v, double* out) const override {
    const std::span<const double> unary = graph_.unary_of(v);
    const auto for_each_entry = [&](auto add) {
      for (const Link link : graph_.links_of(v)) {
        const double* message = &to_variable_[first_entry_[link.edge]];
        for (std::size_t k = 0; k < unary.size(); ++k) add(k, as_energy(message[k]));
      }
    };
    if (graph_.links_of(v).size() <= EnergySums::kFewTerms) {
      std::copy(unary.begin(), unary.end(), out);
      for_each_entry([&](std::size_t k, double energy) { out[k] += energy; });
      return 0;
    }
    EnergySums sums(unary);
    for_each_entry([&](std::size_t k, double energy) { sums.add(k, energy); });
    return sums.read(out);
  }

  double bethe_term(VarId v, Scratch& scratch) const override {
    const State states = graph_.states(v);
    double* const vector = scratch.vector.data();
    // -ln of the sum over k of a[k] * b[k].
    const auto overlap = [states](const double* a, const double* b) {
      using Sum = std::conditional_t<kLinear, SumProduct, LogSum>;
      double sum = Sum::kZero;
      for (State k = 0; k < states; ++k) sum = Sum::plus(sum, Sum::times(a[k], b[k]));
      return as_energy(sum);
    };
    long double energy = belief_energies(v, vector);
    double own = kInfinity;
    for (State k = 0; k < states; ++k) own = LogSum::plus(own, vector[k]);
    for (const Link link : graph_.links_of(v)) {
      const double* out = &to_factor_[first_entry_[link.edge]];
      energy -= overlap(&to_variable_[first_entry_[link.edge]], out);
      if (link.edge != graph_.factors[link.factor].first_edge) continue;
      propose(v, link, states, scratch, vector);
      energy += overlap(vector, out);
    }
    return -static_cast<double>(energy + own);
  }

 private:
  static double as_energy(double value) { return kLinear ? -std::log(value) : value; }

  static Buffer<double> weights_of(const Buffer<double>& energies) {
    Buffer<double> weights(energies.size());
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = energies[i] < kInfinity ? std::exp(-energies[i]) : 0;
    }
    return weights;
  }

  void measure_ranges() {
    constexpr double kFarthest = 300;  // change() squares exp(-reach), which must not underflow
    double reach = 0;
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      double range = 0;
      for (const double energy : graph_.unary_of(v)) {
        if (energy < kInfinity) range = std::max(range, energy);
      }
      for (const Link link : graph_.links_of(v)) {
        range += graph_.factors[link.factor].multiplier * graph_.table_of(link.factor).highest;
      }
      reach = std::max(reach, range);
      ceiling_ += range + graph_.states(v);
    }
    negligible_ = kLinear ? std::exp(-std::min(reach, kFarthest)) : reach;
  }

  [[nodiscard]] const double* unary(VarId v) const {
    return (kLinear ? unary_weights_ : graph_.unary).data() + graph_.first_state[v];
  }

  template <class Count>
  void normalize(Count states, double* message) const {
    double total = message[0];
    for (State k = 1; k < states; ++k) total = Ring::plus(total, message[k]);
    if constexpr (kLinear) {
      const double scale = 1 / total;
      for (State k = 0; k < states; ++k) message[k] *= scale;
    } else if (total < kInfinity) {  // decisions on a graph with loops can leave no state
      for (State k = 0; k < states; ++k) {
        if (message[k] < kInfinity) message[k] = std::min(message[k] - total, ceiling_);
      }
    }
  }

  template <class Count>
  void restrict_and_normalize(VarId v, Count states, double* message) const {
    const double* own = unary(v);
    for (State k = 0; k < states; ++k)
      message[k] = own[k] == Ring::kZero ? Ring::kZero : message[k];
    normalize(states, message);
  }

  // The factor's table on the ring's scale.
  template <class R>
  const double* values(std::uint32_t f, Scratch& scratch) const {
    constexpr bool kWeights = std::is_same_v<R, SumProduct>;
    const Table& table = graph_.table_of(f);
    const double multiplier = graph_.factors[f].multiplier;
    if (multiplier == 1) return (kWeights ? weights_ : graph_.energies).data() + table.first;
    const double* energies = graph_.energies_of(f);
    double last = 0;
    double value = R::kOne;
    for (std::size_t i = 0; i < table.size; ++i) {
      if (energies[i] != 0 && energies[i] != last) {
        last = energies[i];
        value = kWeights ? std::exp(-multiplier * last) : multiplier * last;
      }
      scratch.table[i] = energies[i] == 0 ? R::kOne : value;
    }
    return scratch.table.data();
  }

  template <class R, class Count>
  void eliminate(Link link, Count states, const Inputs& inputs, Scratch& scratch,
                 double* out) const {
    const Factor& factor = graph_.factors[link.factor];
    const std::size_t at = link.edge - factor.first_edge;
    if constexpr (std::is_same_v<Count, State> && !std::is_same_v<R, LogSum>) {
      if (const Interaction* interaction = fast_.of(factor.table)) {
        const auto size = static_cast<std::size_t>(states);
        const auto message = std::is_same_v<R, MinSum> ? min_sum_message : sum_product_message;
        return message(*interaction, factor.multiplier, {inputs[1 - at], size}, {out, size});
      }
    }
    contract<R>(graph_, link.factor, at, states, values<R>(link.factor, scratch), inputs,
                scratch.products.data(), out);
  }

  // The message along `link` to v, not normalized.
  template <class Count>
  void propose(VarId v, Link link, Count states, Scratch& scratch, double* out) const {
    const std::span<const Edge> scope = graph_.scope(link.factor);
    const std::size_t* first = &first_entry_[graph_.factors[link.factor].first_edge];
    Inputs inputs;
    for (std::size_t c = 0; c < scope.size(); ++c) inputs[c] = &to_factor_[first[c]];
    if constexpr (kArithmetic != Arithmetic::logarithms) {
      eliminate<Ring>(link, states, inputs, scratch, out);
    } else if (const Table& table = graph_.table_of(link.factor); graph_.is_spring(table)) {
      eliminate<LogSum>(link, State{states}, inputs, scratch, out);
    } else if (is_plain_band(table)) {
      const std::size_t at = graph_.axis_of(link);
      band_message(table.runs->sparsity(), at, graph_.energies_of(link.factor),
                   &weights_[table.first], inputs[1 - at], scratch.inputs.data(),
                   scratch.products.data(), out);
    } else {
      // Summing weights is much quicker, and what underflows cannot matter to a sum this large.
      constexpr double kSafe = 1e-280;
      Inputs weights;
      double* next = scratch.inputs.data();
      for (std::size_t c = 0; c < scope.size(); ++c) {
        weights[c] = next;
        if (scope[c].variable == v) continue;
        for (State s = 0; s < scope[c].states; ++s) {
          *next++ = inputs[c][s] < kLargestExponent ? std::exp(-inputs[c][s]) : 0;
        }
      }
      eliminate<SumProduct>(link, State{states}, weights, scratch, out);
      bool safe = true;
      for (State k = 0; k < states && safe; ++k) {
        safe = out[k] > kSafe || unary(v)[k] == kInfinity;
        out[k] = -std::log(out[k]);
      }
      if (!safe) eliminate<LogSum>(link, State{states}, inputs, scratch, out);
    }
  }

  [[nodiscard]] double change(double old, double proposed) const {
    if constexpr (kLinear) {
      const double gap = std::abs(proposed - old);
      const double size = std::max(old, proposed) + negligible_;
      return gap > size * size ? (gap / size) * (gap / size) : gap;
    } else {
      if (old == proposed) return 0;
      const double gap = std::abs(proposed - old);
      if (kMinSum) return gap;
      const double lower = std::min(old, proposed);
      const double ratio = std::min(gap, 1.0);
      const double relative = lower > negligible_ ? ratio * std::exp(negligible_ - lower) : ratio;
      return std::max(ratio * std::exp(-lower), relative * relative);
    }
  }

  template <class Count>
  double receive(VarId v, Link link, Count states, double damping, Scratch& scratch) {
    std::array<double, 4> registers;
    double* const proposed =
        std::is_same_v<Count, State> ? scratch.vector.data() : registers.data();
    propose(v, link, states, scratch, proposed);
    restrict_and_normalize(v, states, proposed);
    double* const message = &to_variable_[first_entry_[link.edge]];
    double residual = 0;
    for (State k = 0; k < states; ++k) {
      residual = std::max(residual, change(message[k], proposed[k]));
      message[k] = damping > 0 ? damping * message[k] + (1 - damping) * proposed[k] : proposed[k];
    }
    if (!kLinear && damping > 0) normalize(states, message);
    return residual;
  }

  // As send(), with sums that do not drift.
  void send_from_hub(VarId v, const double* in, double* out, double* suffix) const {
    const State states = graph_.states(v);
    const std::size_t count = graph_.links_of(v).size();
    const auto take = [&](EnergySums& sums, std::size_t i) {
      for (State k = 0; k < states; ++k) sums.add(k, in[i * states + k]);
    };
    EnergySums before(graph_.unary_of(v));
    for (std::size_t i = 0; i < count; ++i) {
      before.read(out + i * states);
      take(before, i);
    }
    EnergySums after(std::vector<double>(states, 0.0));
    for (std::size_t i = count; i-- > 0;) {
      after.read(suffix);
      for (State k = 0; k < states; ++k) out[i * states + k] += suffix[k];
      normalize(states, out + i * states);
      take(after, i);
    }
  }

  template <class Count>
  void send(VarId v, Count states, Scratch& scratch) {
    const std::span<const Link> links = graph_.links_of(v);
    if (links.empty()) return;
    const double* const in = &to_variable_[first_entry_[links[0].edge]];
    double* const out = sent_ + first_entry_[links[0].edge];
    if (kArithmetic == Arithmetic::logarithms && links.size() > EnergySums::kFewTerms) {
      return send_from_hub(v, in, out, scratch.vector.data());
    }
    std::array<double, 4> registers;
    double* const product = std::is_same_v<Count, State> ? scratch.vector.data() : registers.data();
    const auto take = [&](std::size_t i) {
      for (State k = 0; k < states; ++k) product[k] = Ring::times(product[k], in[i * states + k]);
      if ((i + 1) % kSafeProduct == 0) normalize(states, product);
    };
    for (State k = 0; k < states; ++k) product[k] = unary(v)[k];
    for (std::size_t i = 0; i < links.size(); ++i) {
      for (State k = 0; k < states; ++k) out[i * states + k] = product[k];
      take(i);
    }
    for (State k = 0; k < states; ++k) product[k] = Ring::kOne;
    for (std::size_t i = links.size(); i-- > 0;) {
      double* const message = out + i * states;
      for (State k = 0; k < states; ++k) message[k] = Ring::times(message[k], product[k]);
      normalize(states, message);
      take(i);
    }
  }

  const ReducedGraph& graph_;
  FastInteractions fast_;
  Buffer<double> weights_;
  Buffer<double> unary_weights_;
  // No true message has a finite energy above this. Round a loop of zeros they grow without bound.
  double ceiling_ = 0;
  // A message entry beyond this is more than the terms at any one variable could make up for.
  double negligible_ = 0;
  Buffer<std::size_t> first_entry_;  // per edge; a variable's messages lie together
  Buffer<double> to_variable_;
  Buffer<double> to_factor_;
  Buffer<double> next_to_factor_;
  double* sent_ = nullptr;  // where send() writes
};

}  // namespace

Messages::Scratch::Scratch(const ReducedGraph& graph)
    : products(graph.largest_table),
      table(graph.largest_table),
      inputs(graph.largest_table),
      vector(graph.most_states) {}

std::unique_ptr<Messages> Messages::make(const ReducedGraph& graph, Arithmetic arithmetic,
                                         bool parallel, const Context& context) {
  std::size_t entries = 0;
  for (const Edge& edge : graph.edges) entries += edge.states;
  const std::size_t numbers = (parallel ? 3 : 2) * entries + graph.edges.size() +
                              graph.energies.size() + 3 * graph.unary.size() +
                              5 * std::size_t{graph.variable_count()};
  context.require_memory(8.0 * static_cast<double>(numbers), "belief propagation");
  if (arithmetic == Arithmetic::probabilities) {
    return std::make_unique<MessagesIn<Arithmetic::probabilities>>(graph, entries, parallel);
  }
  if (arithmetic == Arithmetic::logarithms) {
    return std::make_unique<MessagesIn<Arithmetic::logarithms>>(graph, entries, parallel);
  }
  return std::make_unique<MessagesIn<Arithmetic::min_sum>>(graph, entries, parallel);
}

}  // namespace sepset::reduced
