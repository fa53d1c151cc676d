#include "runtime/engines/mcmc/conditionals/slice.hpp"

#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/engines/mcmc/conditionals/conditionals.hpp"
#include "runtime/engines/mcmc/conditionals/local_energy.hpp"

namespace sepset::continuous {
namespace conditionals {
namespace {

// A variable, on a scale u that is the whole line: its logarithm if it is positive, and the logit
// of a probability or of its share of a pair in a simplex. A whole number is the floor of u.
struct Site {
  VarId variable;
  Support support;
  State states = 0;
  VarId partner = kNone;  // these three are of a simplex
  std::span<const VarId> row;
  double total = 1;
  double width = 2;
  double lessons = 1;  // so far; the more, the less the width moves

  // Of the move in hand.
  double start = 0;
  double low = 0;
  double high = 0;
  double tried = 0;
  double level = 0;
  double log_slope = 0;  // ln dx/du, or -inf outside the support
  double before = 0;
  double partner_before = 0;
  int misses = 0;

  void take_up(const double* point, Random& random) {
    const double x = before = point[variable];
    if (support == Support::simplex) {
      partner = row[random.below(static_cast<std::uint32_t>(row.size() - 1))];
      if (partner == variable) partner = row.back();
      partner_before = point[partner];
      total = x + partner_before;
    }
    log_slope = 0;
    if (support <= Support::count) {
      start = x + random.uniform();
    } else if (support == Support::real) {
      start = x;
    } else {
      start = log_slope = std::log(std::max(x, kTiniest));
      if (support == Support::positive) return;
      const double rest = std::max(support == Support::simplex ? partner_before : 1 - x, kTiniest);
      start -= std::log(rest);
      log_slope += std::log(rest);
    }
  }

  void restore(double* point) const {
    point[variable] = before;
    if (support == Support::simplex) point[partner] = partner_before;
  }

  void move_to(double u, double* point) {
    tried = u;
    log_slope = 0;
    double x = support <= Support::count ? std::floor(u) : u;
    bool inside = true;
    if (support == Support::positive) {
      x = std::exp(u);
      log_slope = u;
      inside = x >= kTiniest && x <= 1 / kTiniest;
    } else if (support > Support::positive) {
      const double odds = std::exp(u);
      const double rest = total / (1 + odds);
      x = rest * odds;
      log_slope = 2 * std::log(rest) + u;
      inside = x >= kTiniest && rest >= kTiniest && (x < 1 || support == Support::simplex);
      x = std::min(x, 1.0);
      if (support == Support::simplex) point[partner] = rest;
    }
    point[variable] = x;
    if (inside) return;
    log_slope = -kInfinity;
    restore(point);
  }

  // Two misses to a move make a window of a few times the slice.
  void tune() {
    constexpr int kWantedMisses = 2;
    constexpr int kMostCounted = 8;
    constexpr double kWidestLogarithm = 1000;
    width *= std::exp(0.7 * (kWantedMisses - std::min(misses, kMostCounted)) / std::sqrt(lessons));
    if (misses > 0) ++lessons;
    if (support == Support::count) width = std::max(width, 4.0);
    if (support > Support::real) width = std::min(width, kWidestLogarithm);
  }

  [[nodiscard]] bool has_run_off(double x) const {
    return std::abs(x) > (support == Support::count  ? 1e15
                          : support == Support::real ? 1e100
                                                     : 1e290);
  }
};

// Moves its sites in rounds. Those of a round are one from each unit, and move side by side.
class Slice final : public Copyable<Slice> {
 public:
  Slice(TermIndex& index, const Units& units, std::span<const VarId> moved,
        std::span<const Terms* const> definitions)
      : Copyable(moved, "slice"), energy_(index, units, definitions), energies_(units.size()) {
    const Density& density = index.density;
    std::vector<VarId> shares;
    for (const VarId v : variables) {
      if (density.array_of(v).support == Support::simplex) shares.push_back(v);
    }
    rows_ = std::make_shared<const Units>(simplex_rows(density, shares));
    std::map<VarId, std::span<const VarId>> row_of;
    for (Index r = 0; r < rows_->size(); ++r) {
      for (const VarId v : (*rows_)[r]) row_of[v] = (*rows_)[r];
      free_shares_.push_back(free_share(density, (*rows_)[r][0]));
    }
    std::vector<Index> rounds;
    for (Index u = 0; u < units.size(); ++u) {
      Index round = 0;
      for (const VarId v : units[u]) {
        const Array& array = density.array_of(v);
        Site site{.variable = v, .support = array.support, .states = array.size};
        if (const auto at = row_of.find(v); at != row_of.end()) site.row = at->second;
        if (site.row.size() == 1 || !std::ranges::binary_search(variables, v)) continue;
        sites_.push_back(site);
        units_.push_back(u);
        rounds.push_back(round++);
      }
    }
    rounds_ = Lists::by_key(rounds, rounds.empty() ? 0 : std::ranges::max(rounds) + 1);
    waiting_.reserve(units.size());
    const double tries = std::min(4 + 1.3 * std::log(units.size()), 8.0);
    work =
        energy_.work(tries * rounds_.size()) + 3 * kWorkOfTry * static_cast<double>(sites_.size());
  }

  void apply(Chain& chain) override {
    constexpr std::uint32_t kWideOneIn = 16;
    constexpr std::size_t kSweepsToTune = 50;
    double* const point = chain.point.data();
    complete_rows(point);
    chain.work += energy_.prepare(chain);
    // Now and then a wide window, for far modes, long tails and a width that was never tuned.
    const bool wide = chain.random.below(kWideOneIn) == 0;
    // Once they are tuned, the last few sites are not worth more passes over all. A move and its
    // reverse miss equally often, so giving up keeps the balance.
    const bool tuned = chain.burn_in >= kSweepsToTune && chain.sweep >= chain.burn_in;
    for (Index r = 0; r < rounds_.size(); ++r) {
      move(rounds_[r], wide ? kWideOneIn : 1, tuned && !wide ? rounds_[r].size() / 16 : 0, chain);
      for (const Index s : rounds_[r]) {
        Site& site = sites_[s];
        if (!wide && chain.sweep < chain.burn_in && site.support != Support::finite) site.tune();
        if (site.has_run_off(point[site.variable])) refuse_improper({site.variable});
      }
    }
    energy_.define(point);
  }

 private:
  static constexpr double kWorkOfTry = 15;

  // An element that no term reads has no start, but takes its share.
  void complete_rows(double* point) {
    for (Index r = 0; r < free_shares_.size(); ++r) {
      double left = free_shares_[r];
      double blanks = 0;
      for (const VarId v : (*rows_)[r]) {
        const bool blank = !std::ranges::binary_search(variables, v);
        blanks += blank ? 1 : 0;
        left -= blank ? 0 : point[v];
      }
      for (const VarId v : (*rows_)[r]) {
        if (!std::ranges::binary_search(variables, v)) point[v] = std::max(left / blanks, kTiniest);
      }
    }
    free_shares_.clear();
  }

  void move(std::span<const Index> round, double widening, std::size_t stragglers, Chain& chain) {
    constexpr int kMostMisses = 200;
    double* const point = chain.point.data();
    Random& random = chain.random;
    chain.work += energy_.evaluate(point, energies_);
    for (const Index s : round) {
      Site& site = sites_[s];
      site.take_up(point, random);
      site.level = energies_[units_[s]] - site.log_slope + distributions::draw_exponential(random);
      const bool finite = site.support == Support::finite;
      site.low = finite ? 0 : site.start - site.width * widening * random.uniform();
      site.high = finite ? site.states : site.low + site.width * widening;
      site.misses = 0;
    }
    waiting_.assign(round.begin(), round.end());
    while (waiting_.size() > stragglers) {
      for (const Index s : waiting_) {
        Site& site = sites_[s];
        const double u = site.low + (site.high - site.low) * random.uniform();
        site.move_to(u < site.high ? u : site.start, point);
      }
      chain.work +=
          energy_.evaluate(point, energies_) + kWorkOfTry * static_cast<double>(waiting_.size());
      std::erase_if(waiting_, [&](Index s) {
        Site& site = sites_[s];
        const double energy = energies_[units_[s]] - site.log_slope;
        if (energy <= site.level && energy < kInfinity) return true;
        (site.tried < site.start ? site.low : site.high) = site.tried;
        site.restore(point);
        return ++site.misses == kMostMisses;
      });
    }
  }

  LocalEnergy energy_;
  std::vector<double> energies_;  // per unit
  std::vector<Site> sites_;
  std::vector<Index> units_;  // per site
  Lists rounds_;
  std::vector<Index> waiting_;
  std::shared_ptr<const Units> rows_;
  std::vector<double> free_shares_;  // per row, until the first move
};

}  // namespace

void add_slices(TermIndex& index, std::span<const VarId> variables, Updates& updates) {
  for (const std::span<const VarId> own : by_array(index.density, variables)) {
    const Units units = index.density.array_of(own[0]).support == Support::simplex
                            ? simplex_rows(index.density, own)
                            : each_alone(own);
    const Lists colours = index.colour(units);
    for (Index c = 0; c < colours.size(); ++c) {
      const Units batch = select_units(units, colours[c]);
      std::vector<VarId> moved;
      std::ranges::set_intersection(batch.items(), own, std::back_inserter(moved));
      updates.push_back(
          std::make_unique<Slice>(index, batch, moved, std::span<const Terms* const>()));
    }
  }
}

void add_recursion_slices(TermIndex& index, Updates& updates) {
  for (const Recursion& recursion : index.recursions()) {
    std::vector<VarId> all = recursion.parents;
    all.insert(all.end(), recursion.defined.begin(), recursion.defined.end());
    updates.push_back(
        std::make_unique<Slice>(index, as_one(all), recursion.parents, recursion.definitions));
  }
}

}  // namespace conditionals

Updates slice_updates(const Density& density, std::span<const VarId> variables,
                      const Context& context) {
  if (variables.empty()) return {};
  conditionals::TermIndex index(density, variables, context);
  std::vector<VarId> plain(variables.begin(), variables.end());
  std::erase_if(plain, [&](VarId v) { return index.feeds_recursion(v); });
  Updates updates;
  conditionals::add_slices(index, plain, updates);
  conditionals::add_recursion_slices(index, updates);
  return updates;
}

}  // namespace sepset::continuous
