#include <algorithm>
#include <cmath>

#include "runtime/elimination/tables/factor_messages.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::pairwise {
namespace {

// Where each edge's message lies. It has room for the labels of either end.
template <class M>
struct MessagePlaces {
  explicit MessagePlaces(const M& model)
      : labels(model.most_labels()), size(model.topology().arcs() / 2 * labels) {}
  std::size_t operator[](std::size_t edge) const { return edge * labels; }

  std::size_t labels;
  std::size_t size;
};

template <>
struct MessagePlaces<ListModel> {
  explicit MessagePlaces(const ListModel& model) {
    starts.reserve(model.edges().size());
    for (const ListModel::Edge& edge : model.edges()) {
      starts.push_back(size);
      size += std::max(model.labels(edge.from), model.labels(edge.to));
    }
  }
  std::size_t operator[](std::size_t edge) const { return starts[edge]; }

  Buffer<std::size_t> starts;
  std::size_t size = 0;
};

// Beliefs and messages are never negative, so shrinking the one and swelling the other by a few
// units in the last place outweighs every rounding error, and the bound stays a bound. A message of
// +inf says that no allowed state has that label.
template <class M>
class ScalarPasses final : public MessagePasses {
 public:
  ScalarPasses(const M& model, const Context& context)
      : model_(model),
        topology_(model.topology()),
        context_(context),
        places_(model),
        belief_(model.most_labels()),
        scratch_(model.most_labels()),
        integral_(model.integral()) {
    context.require_memory(8.0 * static_cast<double>(places_.size), "the messages of trws");
    messages_.assign(places_.size, 0);
  }

  std::optional<double> iterate(const Iteration& iteration) override {
    const std::span<State> labels = iteration.labels;
    Shortlist* const shortlist = iteration.shortlist;
    const Node count = topology_.size();
    const Node poll_every = 16384 / std::max(model_.most_labels(), 1) + 1;
    for (Node done = 0; done < count; ++done) {
      if (done % poll_every == 0 && context_.should_stop()) return std::nullopt;
      visit(count - 1 - done, false);
    }
    long double bound = 0;
    for (Node p = 0; p < count; ++p) {
      if (p % poll_every == 0 && context_.should_stop()) return std::nullopt;
      if (!labels.empty()) labels[p] = decode(p, labels);
      bound += visit(p, true);
      if (shortlist != nullptr) {
        shortlist->fill(p, model_.labels(p), 1, [&](State k) { return belief_[k]; });
      }
    }
    return static_cast<double>(bound);
  }

  [[nodiscard]] double round_up(double bound) const override {
    return integral_ ? std::ceil(bound) : bound;
  }

  [[nodiscard]] double work_per_iteration() const override {
    double work = 0;
    for (Node p = 0; p < topology_.size(); ++p) {
      for (unsigned a = 0; a < topology_.degree(p); ++a) {
        const PairEnergy pair = model_.pair(p, a);
        double others = pair.form != nullptr ? 0 : model_.labels(topology_.head(p, a));
        if (pair.runs != nullptr)
          others = static_cast<double>(pair.runs->sparsity().listed()) / model_.labels(p);
        work += 20 + model_.labels(p) * (6 + others / 2);
      }
    }
    return work;
  }

 private:
  static constexpr double kUlp = 0x1p-52;
  static constexpr double kLargest = 0x1p1023;

  double* message(Node p, unsigned a) { return &messages_[places_[model_.edge_index(p, a)]]; }

  // Two running minima, since each comparison waits for the one before.
  static double least_of(const double* values, State count) {
    double even = values[0];
    double odd = values[count - 1];
    for (State k = 1; k + 1 < count; k += 2) {
      odd = std::min(odd, values[k]);
      even = std::min(even, values[k + 1]);
    }
    if (even == kInfinity && odd == kInfinity) throw NoAnswer::impossible();
    return std::min(even, odd);
  }

  // Subtracts the least value and returns it.
  static double normalize(double* values, State count) {
    const double least = least_of(values, count);
    for (State k = 0; k < count; ++k) values[k] -= least;
    return least;
  }

  // Returns what p and the edges that it sends on add to the bound.
  double visit(Node p, bool forward) {
    const State labels = model_.labels(p);
    double* belief = belief_.data();
    std::copy_n(model_.unary(p), labels, belief);
    const double floor = normalize(belief, labels);
    unsigned sends = 0;
    unsigned receives = 0;
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (q == p) continue;
      ++((q > p) == forward ? sends : receives);
      const double* incoming = message(p, a);
      for (State k = 0; k < labels; ++k) belief[k] += incoming[k];
    }

    const double slack = kUlp * (topology_.degree(p) + 8);
    const unsigned chains = std::max({sends, receives, 1U});
    const double share = (1 - slack) / chains;
    double bound = floor - slack * std::abs(floor);
    if (sends < chains) bound += (chains - sends) * share * least_of(belief, labels);
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (q == p || (q > p) != forward) continue;
      double* turned = message(p, a);
      for (State k = 0; k < labels; ++k) {
        // An infinite message has made the belief infinite too, and their difference must stay so.
        scratch_[k] = share * belief[k] - (1 + slack) * std::min(turned[k], kLargest);
      }
      send(model_.pair(p, a), labels, {turned, static_cast<std::size_t>(model_.labels(q))});
      const double shift = normalize(turned, model_.labels(q));
      bound += shift - slack * std::abs(shift);
    }
    return bound;
  }

  // From scratch_.
  void send(const PairEnergy& pair, State labels, std::span<double> out) const {
    constexpr State kFewestForFastMessages = 5;
    if (pair.form != nullptr && labels >= kFewestForFastMessages) {
      return min_sum_message(*pair.form, pair.weight, {scratch_.data(), out.size()}, out);
    }
    if (pair.runs != nullptr) {
      const std::array<const double*, 2> inputs{scratch_.data(), scratch_.data()};
      return reduced::contract_runs<reduced::MinSum>(pair.runs->sparsity(), pair.other_stride,
                                                     pair.table, inputs.data(), out.data());
    }
    for (std::size_t b = 0; b < out.size(); ++b) {
      double least = kInfinity;
      for (State a = 0; a < labels; ++a) least = std::min(least, scratch_[a] + pair(a, b));
      out[b] = least;
    }
  }

  State decode(Node p, std::span<const State> chosen) {
    const State labels = model_.labels(p);
    double* cost = scratch_.data();
    std::copy_n(model_.unary(p), labels, cost);
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (q < p) {
        const PairEnergy pair = model_.pair(p, a);
        if (pair.runs != nullptr) {
          pair.runs->add_line(pair.own_stride, std::array{chosen[q], chosen[q]}.data(), pair.table,
                              0, {cost, cost + labels});
          continue;
        }
        for (State k = 0; k < labels; ++k) cost[k] += pair(k, chosen[q]);
      } else if (q > p) {
        const double* incoming = message(p, a);
        for (State k = 0; k < labels; ++k) cost[k] += incoming[k];
      }
    }
    return static_cast<State>(std::min_element(cost, cost + labels) - cost);
  }

  const M& model_;
  const typename M::Topology& topology_;
  const Context& context_;
  MessagePlaces<M> places_;
  Buffer<double> messages_;
  std::vector<double> belief_;
  std::vector<double> scratch_;
  bool integral_;
};

}  // namespace

std::unique_ptr<MessagePasses> scalar_passes(const Model& model, const Context& context) {
  const auto make = [&]<class M>(const M& m) -> std::unique_ptr<MessagePasses> {
    return std::make_unique<ScalarPasses<M>>(m, context);
  };
  return std::visit(make, model);
}

}  // namespace sepset::pairwise
