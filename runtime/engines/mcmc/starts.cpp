#include "runtime/engines/mcmc/starts.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/density/definitions.hpp"
#include "runtime/engines/mcmc/chart.hpp"
#include "runtime/engines/mcmc/mistakes.hpp"

namespace sepset::continuous {
namespace {

struct Found {
  Buffer<double> point;
  double energy = kInfinity;
};

// Draws variables of the instances without a finite energy anew until there is none (Moser and
// Tardos 2010), from ever wider ranges.
class StartSearch {
 public:
  StartSearch(const Density& density, const Unknowns& unknowns, Chart::Form form,
              const Context& context)
      : density_(density),
        unknowns_(unknowns),
        context_(context),
        chart_(density, unknowns.numbers, {}, form, context),
        maps_(chart_.maps_and(density.definitions), static_cast<VarId>(chart_.point.size()),
              context),
        definitions_(pointers_to(density.definitions), density.variable_count(), context),
        entries_(density.variable_count(), kNone) {
    for (std::size_t i = 0; i < chart_.owners.size(); ++i)
      entries_[chart_.owners[i]] = chart_.coordinates[i];
    for (const VarId v : unknowns.discrete) entries_[v] = v;
    for (VarId v = 0; v < entries_.size(); ++v) {
      if (entries_[v] != kNone) free_.push_back(v);
    }
    work_ = maps_.work();
    for (const Terms& terms : density.terms)
      work_ += tapes_.emplace_back(terms, std::span(&terms.formula, 1), context).work();
  }

  // The point is empty if it found none. `spread` widens the range of the reals.
  Found find(std::size_t chain, double most_work, double spread = 1) {
    constexpr std::size_t kPatience = 500;
    Random random = Random(context_.seed).keyed(kStartStream).keyed(chain);
    const auto rounds = static_cast<std::size_t>(std::clamp(most_work / (work_ + 500), 30.0, 1e5));
    for (std::size_t round = 0; round < rounds; ++round) {
      context_.throw_if_stopped();
      if (round % kPatience == 0) scatter(chain + 2 * round * kPatience, spread, random);
      maps_.define(point_.data());
      if (mark_faults(random)) {
        take_given_values(random);
        return {{point_.begin(), point_.begin() + density_.variable_count()}, energy_};
      }
      const double reach = std::min(static_cast<double>(round % kPatience) / 8, 10.0);
      for (const VarId v : marked_) redraw(v, reach, random);
    }
    return {};
  }

  [[noreturn]] void refuse() {
    for (const Buffer<double>& suspect : suspects) {
      if (undefined_) refuse_if_mistaken(density_, suspect, {}, context_);
    }
    throw Failure(
        NoAnswer::Reason::none_found,
        "gibbs found no values to start from that {term} allows. The evidence may be "
        "impossible; to hold numbers to an equation, define one side with ':=' and observe it",
        {}, fault_->origin);
  }

  std::vector<Buffer<double>> suspects;

 private:
  static constexpr std::uint64_t kStartStream = ~std::uint64_t{0};

  void scatter(std::size_t key, double spread, Random& random) {
    point_ = chart_.point;
    Random shared = Random(context_.seed).keyed(kStartStream - 1).keyed(key / 2);
    for (std::size_t i = 0; i < chart_.coordinates.size(); ++i) {
      const double reach = chart_.bounded[i] ? std::min(spread, 2.0) : spread;
      point_[chart_.coordinates[i]] = (4 * shared.uniform() - 2) * (key % 2 == 0 ? reach : -reach);
    }
    for (const VarId v : unknowns_.discrete) {
      const Array& array = density_.array_of(v);
      point_[v] = random.below(array.support == Support::finite ? array.size : 4);
    }
  }

  // `reach` is in powers of ten.
  void redraw(VarId v, double reach, Random& random) {
    const Array& array = density_.array_of(v);
    double& x = point_[entries_[v]];
    if (array.support == Support::finite) {
      x = random.below(array.size);
      return;
    }
    const double power = reach * (2 * random.uniform() - 1);
    const double size = entries_[v] != v ? 2 + 3 * std::max(power, 0.0) : 2 * std::pow(10.0, power);
    const double step = size * (2 * random.uniform() - 1);
    if (array.support != Support::count) {
      x = step;
    } else {
      x = std::round(random.below(4) == 0 ? step : std::abs(step));
    }
  }

  void mark_one(const Terms& terms, std::size_t row, std::size_t first_column, Random& random) {
    for (std::size_t k = 0; k < terms.scope.size(); ++k) {
      const VarId v = terms.scope[(first_column + k) % terms.scope.size()][row];
      if (density_.roles[v] == Role::observed) continue;
      if (entries_[v] != kNone) return marked_.push_back(v);
      // Any variable may lie behind a defined one.
      if (!free_.empty())
        marked_.push_back(free_[random.below(static_cast<std::uint32_t>(free_.size()))]);
      return;
    }
  }

  // Returns whether there are none.
  bool mark_faults(Random& random) {
    constexpr std::size_t kMostSuspects = 4;
    marked_.clear();
    energy_ = 0;
    fault_ = nullptr;
    undefined_ = false;
    for (std::size_t g = 0; g < tapes_.size(); ++g) {
      const Terms& terms = density_.terms[g];
      Tape& tape = tapes_[g];
      // A shared variable is left alone while each instance's own are tried.
      const std::size_t column =
          random.below(2) == 0 ? terms.scope.size() - 1 : random.bits() % terms.scope.size();
      tape.run(point_.data(), [&] {
        const double sum = tape.sum(0);
        energy_ += sum;
        if (std::isfinite(sum)) return;
        fault_ = &terms;
        for (std::size_t i = 0; i < tape.size(); ++i) {
          undefined_ = undefined_ || std::isnan(tape[0][i]);
          if (!std::isfinite(tape[0][i])) mark_one(terms, tape.begin() + i, column, random);
        }
      });
    }
    if (undefined_ && suspects.size() < kMostSuspects)
      suspects.emplace_back(point_.begin(), point_.begin() + density_.variable_count());
    return fault_ == nullptr;
  }

  void take_given_values(Random& random) {
    const auto is_given = [&](VarId v) {
      return !std::isnan(density_.values[v]) && density_.array_of(v).support != Support::simplex;
    };
    if (std::ranges::none_of(free_, is_given)) return;
    Buffer<double> found = point_;
    for (const VarId v : free_) point_[v] = is_given(v) ? density_.values[v] : point_[v];
    definitions_.define(point_.data());
    if (!mark_faults(random)) point_ = std::move(found);
  }

  const Density& density_;
  const Unknowns& unknowns_;
  const Context& context_;
  Chart chart_;
  Definer maps_;
  Definer definitions_;
  std::vector<Tape> tapes_;
  std::vector<VarId> entries_;  // per variable: what to change in order to move it
  std::vector<VarId> free_;     // those that have one
  double work_ = 0;
  Buffer<double> point_;
  std::vector<VarId> marked_;
  double energy_ = 0;
  const Terms* fault_ = nullptr;
  bool undefined_ = false;
};

}  // namespace

Starts find_starts(const Density& density, const Unknowns& unknowns, std::size_t chains,
                   const Context& context) {
  constexpr double kMostWork = 1e9;
  constexpr double kWildFactor = 100;
  StartSearch plain(density, unknowns, Chart::Form::centred, context);
  StartSearch ancestral(density, unknowns, Chart::Form::ancestral, context);
  Starts starts;
  for (std::size_t chain = 0; chain < chains; ++chain) {
    // The priors know the scale of the data, and where modes may lie, unless they are vague.
    Found found = ancestral.find(chain, 0);
    Found other = plain.find(chain, found.point.empty() ? kMostWork : 0);
    if (found.energy > kWildFactor * (std::abs(other.energy) + 10)) found = std::move(other);
    if (found.point.empty() && chain == 0) plain.refuse();
    starts.points.push_back(found.point.empty() ? starts.points[0] : std::move(found.point));
  }
  starts.suspects = std::move(plain.suspects);
  std::ranges::move(ancestral.suspects, std::back_inserter(starts.suspects));
  return starts;
}

std::vector<Buffer<double>> far_starts(const Density& density, const Unknowns& unknowns,
                                       std::size_t count, const Context& context) {
  constexpr std::size_t kFirstKey = 1U << 20;  // past those of the chains
  constexpr std::array kPowers{1.0, 0.0, 0.8, 0.5, 0.9, 0.25, 1.1, 0.65};
  const auto is_given = [&](VarId v) { return !std::isnan(density.values[v]); };
  if (std::ranges::any_of(unknowns.numbers, is_given)) return {};
  StartSearch plain(density, unknowns, Chart::Form::centred, context);
  StartSearch ancestral(density, unknowns, Chart::Form::ancestral, context);
  const double largest = largest_number(density);
  std::vector<Buffer<double>> points;
  for (std::size_t k = 0; k < count; ++k) {
    const double spread = std::pow(largest, kPowers[k / 2 % kPowers.size()]);
    Found found = k / 2 % 3 == 2 ? ancestral.find(kFirstKey + k, 0, std::sqrt(spread))
                                 : plain.find(kFirstKey + k, 0, spread);
    if (!found.point.empty()) points.push_back(std::move(found.point));
  }
  return points;
}

}  // namespace sepset::continuous
