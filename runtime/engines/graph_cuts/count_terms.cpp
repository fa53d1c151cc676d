#include "runtime/engines/graph_cuts/count_terms.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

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
    if (labels_ > 2 && group_labels() && fit_sets()) return std::move(fit_);
    fit_ = {.set_of = std::vector<State>(labels_)};
    std::iota(fit_.set_of.begin(), fit_.set_of.end(), 0);
    members_ = fit_.set_of;
    return fit_sets() ? std::optional(std::move(fit_)) : std::nullopt;
  }

 private:
  // Labels are in one set if the last variable may as well have either, whatever label the others
  // share. False unless that joins some and parts some.
  bool group_labels() {
    std::vector<std::vector<double>> gains(labels_);
    for (State shared = 0; shared < labels_; ++shared) {
      fill(shared);
      double gain = 0;
      for (State label = 0; label < labels_; ++label)
        gains[label].push_back(gain += set(count_ - 1, label));
    }
    const auto near = [&](double a, double b) { return std::abs(a - b) <= rounding(); };
    for (State label = 0; label < labels_; ++label) {
      const auto alike = std::ranges::find_if(members_, [&](State other) {
        return std::ranges::equal(gains[label], gains[other], near);
      });
      fit_.set_of.push_back(static_cast<State>(alike - members_.begin()));
      if (alike == members_.end()) members_.push_back(label);
    }
    return sets() > 1 && sets() < labels_;
  }

  bool fit_sets() {
    // With two sets, one count gives the other.
    for (State s = sets() == 2 ? 1 : 0; s < sets(); ++s) {
      if (!find_hinges(s)) return false;
    }
    std::vector<Index> counts(sets());
    fit_.slopes.assign(sets(), 0.0);
    for (State s = 0; s < sets(); ++s) {
      counts[s] = count_;
      fit_.slopes[s] = (fill(members_[s]) - fit_.energy(counts)) / count_;
      counts[s] = 0;
    }
    return survives_probes();
  }

  [[nodiscard]] State sets() const { return static_cast<State>(members_.size()); }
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
  bool find_hinges(State s) {
    const State label = members_[s];
    const State before = members_[(s + 1) % sets()];
    const State third = sets() == 2 ? before : members_[(s + 2) % sets()];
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
      fit_.hinges.push_back({s, corner, fall});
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
      counts.assign(sets(), 0);
      for (const VarId v : variables_) {
        x_[v] = picked[random.uniform() < share ? 1 + random.below(2) : 0];
        ++counts[fit_.set_of[x_[v]]];
      }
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
  std::vector<State> members_;  // one label of each set
  double size_ = 0;             // of the largest energy seen
  CountTerm fit_;
};

}  // namespace

double CountTerm::energy(std::span<const Index> counts) const {
  double total = 0;
  for (std::size_t s = 0; s < counts.size(); ++s) total += slopes[s] * counts[s];
  for (const auto [s, corner, weight] : hinges)
    total -= weight * (std::max(counts[s], corner) - corner);
  return total;
}

std::optional<CountTerm> fit_counts(const WideTerms& terms, Index term, State* x) {
  if (terms.variables[term].size() < 2) return std::nullopt;
  return CountFit(terms, term, x).run();
}

}  // namespace sepset::pairwise
