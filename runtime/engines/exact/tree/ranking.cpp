#include "runtime/engines/exact/tree/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace sepset::exact {
namespace {

// The state numbered `base`, up to `node`; then `choice`; and then the best.
struct Departure {
  double regret = 0;
  std::size_t serial = 0;  // of equal states, the one that was met first comes first
  std::size_t base = 0;
  Index node = kNone;
  std::size_t choice = 0;

  bool operator<(const Departure& other) const {
    return std::tie(regret, serial) < std::tie(other.regret, other.serial);
  }
};

// The choice that ranks next, by weight and then by position; weights.size() if it has weight 0.
std::size_t next_choice(std::span<const double> weights, std::size_t last, double zero) {
  std::size_t next = weights.size();
  double most = zero;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const bool later = weights[i] < weights[last] || (weights[i] == weights[last] && i > last);
    if (!later || weights[i] <= most) continue;
    most = weights[i];
    next = i;
  }
  return next;
}

class Ranking {
 public:
  Ranking(const Calibration& calibration, std::size_t count)
      : calibration_(calibration), count_(count), waiting_{Departure{}} {}

  [[nodiscard]] bool done() const { return waiting_.empty(); }

  // Returns the next state's regret.
  double advance(std::span<State> positions) {
    const Departure own = ranked_.emplace_back(waiting_.extract(waiting_.begin()).value());
    const std::size_t number = ranked_.size() - 1;
    std::vector<Departure> ahead;  // the first to be reached is last
    for (std::size_t at = number; at != 0; at = ranked_[at].base) ahead.push_back(ranked_[at]);
    calibration_.decode(positions, [&](Index node, std::span<const double> weights) {
      const auto best = std::ranges::max_element(weights);
      auto choice = static_cast<std::size_t>(best - weights.begin());
      if (!ahead.empty() && ahead.back().node == node) {
        choice = ahead.back().choice;
        ahead.pop_back();
      }
      if (node <= own.node)
        offer(node == own.node ? own.base : number, node, weights, *best, choice);
      return choice;
    });
    return own.regret;
  }

 private:
  // Only as many wait as can still be ranked.
  void offer(std::size_t base, Index node, std::span<const double> weights, double best,
             std::size_t taken) {
    const Scale scale = calibration_.scale();
    const std::size_t room = count_ - ranked_.size();
    const std::size_t next = next_choice(weights, taken, zero_on(scale));
    if (room == 0 || next == weights.size()) return;
    double loss = best - weights[next];
    if (scale == Scale::linear) {
      const double ratio = best / weights[next];
      loss = ratio < kInfinity ? std::log(ratio) : std::log(best) - std::log(weights[next]);
    }
    const Departure departure{ranked_[base].regret + loss, ++serial_, base, node, next};
    if (waiting_.size() == room) {
      if (*waiting_.rbegin() < departure) return;
      waiting_.erase(std::prev(waiting_.end()));
    }
    waiting_.insert(departure);
  }

  const Calibration& calibration_;
  std::size_t count_;
  std::vector<Departure> ranked_;
  std::set<Departure> waiting_;
  std::size_t serial_ = 0;
};

}  // namespace

void rank_states(const Calibration& calibration, std::size_t count, std::span<State> positions,
                 const Context& context, FunctionRef<void(double)> found) {
  for (Ranking ranking(calibration, count); !ranking.done();) {
    context.throw_if_stopped();
    found(ranking.advance(positions));
  }
}

}  // namespace sepset::exact
