#include "runtime/engines/graph_cuts/count_terms.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/recognition/interaction.hpp"
#include "runtime/support/random.hpp"

namespace sepset::pairwise {
namespace {

class CountFit {
 public:
  CountFit(const WideTerms& terms, Index term, State* x)
      : terms_(terms),
        term_(term),
        variables_(terms.variables[term]),
        count_(static_cast<Index>(variables_.size())),
        labels_(terms.graph.states(variables_[0])),
        x_(x) {}

  std::optional<CountTerm> run() {
    if (std::ranges::any_of(variables_, [&](VarId v) { return terms_.graph.states(v) != labels_; }))
      return std::nullopt;
    // With two labels, one count gives the other.
    for (State label = labels_ == 2 ? 1 : 0; label < labels_; ++label) {
      if (!find_hinges(label)) return std::nullopt;
    }
    std::vector<Index> counts(labels_);
    fit_.slopes.assign(labels_, 0.0);
    for (State label = 0; label < labels_; ++label) {
      counts[label] = count_;
      fit_.slopes[label] = (fill(label) - fit_.energy(counts)) / count_;
      counts[label] = 0;
    }
    return survives_probes() ? std::optional(std::move(fit_)) : std::nullopt;
  }

 private:
  double note(double energy) {
    size_ = std::max(size_, std::abs(energy));
    return energy;
  }
  [[nodiscard]] double rounding() const { return kRoundingError * size_; }
  double set(Index i, State label) { return note(terms_.change(term_, variables_[i], label, x_)); }
  double fill(State label) {
    for (const VarId v : variables_) x_[v] = label;
    return note(terms_.evaluate(term_, x_));
  }

  // The variables take the label one by one, while the last tries it in place of a third label. How
  // its gain changes is then the label's own second difference.
  bool find_hinges(State label) {
    const State before = (label + 1) % labels_;
    const State third = labels_ == 2 ? before : (label + 2) % labels_;
    const Index last = count_ - 1;
    const auto gain = [&] {
      const double found = set(last, label);
      set(last, third);
      return found;
    };
    fill(label);
    const double final_gain = -set(last, third);
    fill(before);
    set(last, third);
    double now = gain();
    for (Index corner = 1; corner < count_ && now - final_gain > rounding(); ++corner) {
      set(corner - 1, label);
      const double fall = now - gain();
      if (!(fall >= -rounding()) || size_ == kInfinity) return false;
      if (fall <= rounding()) continue;
      fit_.hinges.push_back({label, corner, fall});
      now -= fall;
    }
    return size_ < kInfinity && std::abs(now - final_gain) <= rounding();
  }

  // Two labels in various shares, and at times a third.
  bool survives_probes() {
    constexpr int kProbes = 12;
    Random random(term_);
    std::vector<Index> counts;
    for (int probe = 0; probe < kProbes; ++probe) {
      const auto pick = [&] { return static_cast<State>(random.below(labels_)); };
      const std::array picked{pick(), pick(), pick()};
      const double share = std::pow(count_, -random.uniform()) / 2;
      counts.assign(labels_, 0);
      for (const VarId v : variables_)
        ++counts[x_[v] = picked[random.uniform() < share ? 1 + random.below(2) : 0]];
      const double error = note(terms_.evaluate(term_, x_)) - fit_.energy(counts);
      if (!(std::abs(error) <= count_ * rounding()) || size_ == kInfinity) return false;
    }
    return true;
  }

  const WideTerms& terms_;
  Index term_;
  std::span<const VarId> variables_;
  Index count_;
  State labels_;
  State* x_;
  double size_ = 0;  // of the largest energy seen
  CountTerm fit_;
};

}  // namespace

double CountTerm::energy(std::span<const Index> counts) const {
  double total = 0;
  for (std::size_t label = 0; label < counts.size(); ++label)
    total += slopes[label] * counts[label];
  for (const auto [label, corner, weight] : hinges)
    total -= weight * (std::max(counts[label], corner) - corner);
  return total;
}

std::optional<CountTerm> fit_counts(const WideTerms& terms, Index term, State* x) {
  if (terms.variables[term].size() < 2) return std::nullopt;
  return CountFit(terms, term, x).run();
}

}  // namespace sepset::pairwise
