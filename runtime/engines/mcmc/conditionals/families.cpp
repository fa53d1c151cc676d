#include "runtime/engines/mcmc/conditionals/families.hpp"

#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/engines/mcmc/conditionals/relaxation.hpp"
#include "runtime/engines/mcmc/conditionals/tally.hpp"

namespace sepset::continuous::conditionals {
namespace {

using distributions::draw_exponential, distributions::draw_gamma, distributions::draw_normal;

// The energy of each, where a and b are the weights of a Tally.
struct Family {
  enum class Kind : std::uint8_t {
    none,
    normal,     // a x + b x^2
    gamma,      // a ln x + b x^exponent
    beta,       // a ln x + b ln(1 - x)
    dirichlet,  // a ln x
  };

  Kind kind = Kind::none;
  double exponent = 1;

  auto operator<=>(const Family&) const = default;
};

// Which statistics a variable has.
struct Signature {
  bool unknown = false;
  bool hopeless = false;  // even for the variable alone
  bool log = false;
  bool complement = false;
  bool wall = false;
  double lowest = kInfinity;  // exponent
  double highest = -kInfinity;

  void add(const Signature& other) {
    const bool third = lowest <= highest && other.lowest <= other.highest;
    const double low = std::min(lowest, other.lowest);
    const double high = std::max(highest, other.highest);
    for (const double exponent : {lowest, highest, other.lowest, other.highest})
      unknown = unknown || (third && exponent != low && exponent != high);
    unknown = unknown || other.unknown;
    hopeless = hopeless || other.hopeless;
    log = log || other.log;
    complement = complement || other.complement;
    wall = wall || other.wall;
    lowest = low;
    highest = high;
  }

  void add(Statistic statistic) {
    using Of = Statistic::Kind;
    add(statistic.kind == Of::power
            ? Signature{.lowest = statistic.exponent, .highest = statistic.exponent}
            : Signature{.log = statistic.kind == Of::log,
                        .complement = statistic.kind == Of::log_complement,
                        .wall = statistic.is_wall()});
  }

  [[nodiscard]] Family family(Support support) const {
    using enum Family::Kind;
    const bool powers = lowest <= highest;
    if (unknown) return {};
    if (support == Support::simplex) return {powers || complement || wall ? none : dirichlet};
    if (support == Support::probability && !powers) return {beta};
    if (complement) return {};
    if (!log && highest == 2 && (lowest == 1 || (lowest == 2 && support == Support::real)))
      return {normal};
    if (support == Support::real || lowest < highest) return {};
    return {gamma, powers ? lowest : 1};
  }
};

// A draw with a shape near 0 may be too small for a double.
double draw_positive_gamma(Random& random, double shape) {
  if (shape >= 1) return draw_gamma(random, shape);
  return draw_gamma(random, shape + 1) * std::exp(-draw_exponential(random) / shape);
}

// Where walls leave too little of a distribution to hit by chance: a slice move with stepping out
// (Neal 2003), on a scale where a step of 1 is not small.
template <class Energy>
double slice_between(double low, double high, double start, Random& random, Energy energy) {
  constexpr std::uint32_t kMostSteps = 64;
  constexpr int kMostTries = 200;
  const double level = energy(start) + draw_exponential(random);
  const auto inside = [&](double u) { return u >= low && u <= high && energy(u) <= level; };
  double left = start - random.uniform();
  double right = left + 1;
  const std::uint32_t leftwards = random.below(kMostSteps);
  for (std::uint32_t k = 0; k < leftwards && inside(left); ++k) --left;
  for (std::uint32_t k = leftwards + 1; k < kMostSteps && inside(right); ++k) ++right;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const double u = left + (right - left) * random.uniform();
    if (inside(u)) return u;
    (u < start ? left : right) = u;
  }
  return start;
}

// One variable's conditional. Each move gives NaN if it is improper.
struct Conditional {
  static constexpr int kTries = 8;

  double a;
  double b;
  double low;
  double high;

  [[nodiscard]] bool holds(double x) const { return x >= low && x <= high; }

  double normal(double now, Random& random) const {
    if (b <= 0) {
      const bool held =
          (high < kInfinity || (b == 0 && a > 0)) && (low > -kInfinity || (b == 0 && a < 0));
      if (!held) return formula::kNaN;
      const double unit = high - low < kInfinity ? high - low : 1 / std::abs(a);
      return unit * slice_between(low / unit, high / unit, now / unit, random,
                                  [&](double u) { return (a + b * u * unit) * u * unit; });
    }
    const double mean = -a / (2 * b);
    const double sd = 1 / std::sqrt(2 * b);
    for (int k = 0; k < kTries; ++k) {
      if (const double x = mean + sd * draw_normal(random); holds(x)) return x;
    }
    return mean + sd * slice_between((low - mean) / sd, (high - mean) / sd, (now - mean) / sd,
                                     random, [](double z) { return z * z / 2; });
  }

  // x^r is Gamma((1 - a) / r, b).
  double gamma(double r, double now, Random& random, const Relaxation* relaxation) const {
    const double shape = (1 - a) / r;
    if (relaxation != nullptr && relaxation->helps(shape) && b > 0 && low == 0 &&
        high == kInfinity) {
      const double v = relaxation->move(b * (r == 1 ? now : std::pow(now, r)), shape, random) / b;
      return r == 1 ? v : std::pow(v, 1 / r);
    }
    for (int k = 0; k < kTries && shape > 0 && b > 0; ++k) {
      const double v = std::clamp(draw_positive_gamma(random, shape) / b, kTiniest, 1 / kTiniest);
      const double x = r == 1    ? v
                       : r == -1 ? 1 / v
                       : r == -2 ? 1 / std::sqrt(v)
                                 : std::pow(v, 1 / r);
      if (holds(x)) return x;
    }
    const double from = r * std::log(r > 0 ? low : high);
    const double to = r * std::log(r > 0 ? high : low);
    if ((from == -kInfinity && shape <= 0) || (to == kInfinity && b <= 0 && (b < 0 || shape >= 0)))
      return formula::kNaN;
    return std::exp(
        slice_between(from, to, r * std::log(now), random,
                      [&](double u) { return (b == 0 ? 0 : b * std::exp(u)) - shape * u; }) /
        r);
  }

  double beta(double now, Random& random) const {
    const double first = 1 - a;
    const double second = 1 - b;
    for (int k = 0; k < kTries && first > 0 && second > 0; ++k) {
      if (const double x = 1 / (1 + draw_odds(random, second, first)); holds(x)) return x;
    }
    if ((low <= 0 && first <= 0) || (high >= 1 && second <= 0)) return formula::kNaN;
    const auto logit = [](double x) { return std::log(x) - std::log1p(-x); };
    const double u = slice_between(logit(low), logit(high), logit(now), random, [&](double t) {
      return first * std::log1p(std::exp(-t)) + second * std::log1p(std::exp(t));
    });
    return 1 / (1 + std::exp(-u));
  }

  static double draw_odds(Random& random, double first, double second) {
    if (std::min(first, second) >= 1) {
      const double top = draw_gamma(random, first);
      return top / draw_gamma(random, second);
    }
    const double top = distributions::draw_log_gamma(random, first);
    return std::exp(top - distributions::draw_log_gamma(random, second));
  }
};

std::string_view name_of(Family family) {
  switch (family.kind) {
    case Family::Kind::normal:
      return "conjugate normal";
    case Family::Kind::beta:
      return "conjugate beta";
    case Family::Kind::dirichlet:
      return "conjugate Dirichlet";
    default:
      return family.exponent > 0 ? "conjugate gamma" : "conjugate inverse gamma";
  }
}

// Some variables that are independent given the rest, with what their energy is made of.
struct Batch {
  Batch(TermIndex& index, std::span<const VarId> members)
      : variables(members.begin(), members.end()),
        pieces(index.pieces(each_alone(members))),
        signatures(members.size()) {
    for (const Piece& piece : pieces) {
      std::optional<Combination> combination =
          combination_of(piece, index.density, static_cast<Index>(members.size()));
      Signature own{.unknown = !combination};
      if (combination) {
        for (const Weighted& term : combination->terms) own.add(term.statistic);
        combinations.push_back(*std::move(combination));
      }
      own.hopeless = own.unknown && is_hopeless(piece, index.density);
      tangled = tangled || (own.unknown && !own.hopeless);
      for (const IndexColumn& units : piece.units) {
        for (std::size_t i = 0; i < instances_to_visit(units, piece.count); ++i)
          signatures[units[i]].add(own);
      }
    }
  }

  // Of a piece that is no combination: whether its variables would have none alone either. Of many
  // columns, two are taken to speak for all.
  static bool is_hopeless(const Piece& piece, const Density& density) {
    constexpr std::size_t kFewColumns = 8;
    const auto fails_alone = [&](std::size_t k) {
      Piece one = piece;
      one.columns = {piece.columns[k]};
      one.units = {piece.units[k]};
      return !combination_of(one, density, kNone);
    };
    const std::size_t width = piece.columns.size();
    return width == 1 || (width > kFewColumns && fails_alone(0) && fails_alone(width - 1));
  }

  std::vector<VarId> variables;
  std::vector<Piece> pieces;
  std::vector<Signature> signatures;
  std::vector<Combination> combinations;
  bool tangled = false;  // they may not be independent after all
};

class Conjugate final : public Copyable<Conjugate> {
 public:
  // A Dirichlet's rows may have elements that are not to be `moved`, since no term reads them.
  Conjugate(const TermIndex& index, const Batch& batch, Family family, std::span<const VarId> moved)
      : Copyable(moved, name_of(family)),
        family_(family),
        support_(index.density.array_of(moved[0]).support),
        members_(batch.variables),
        pieces_(std::make_shared<const std::vector<Piece>>(batch.pieces)),
        tally_(index, batch.combinations, static_cast<Index>(members_.size()),
               family.kind == Family::Kind::normal ? Statistic{Statistic::Kind::power, 1}
                                                   : Statistic{Statistic::Kind::log}) {
    if (family.kind == Family::Kind::dirichlet) {
      rows_ = simplex_rows(index.density, members_);
      for (Index r = 0; r < rows_.size(); ++r)
        shares_.push_back(free_share(index.density, rows_[r][0]));
    }
    constexpr std::size_t kMostRelaxed = 8;
    if (family.kind == Family::Kind::gamma && members_.size() <= kMostRelaxed)
      relaxations_.resize(members_.size());
    draws_work_ =
        (family.kind == Family::Kind::beta ? 40 : 20) * static_cast<double>(members_.size());
    work = tally_.work() + draws_work_;
  }

  void apply(Chain& chain) override {
    double* const point = chain.point.data();
    chain.work += tally_.run(point) + draws_work_;
    for (Index u = 0; u < members_.size(); ++u) {
      if (std::isfinite(tally_.first(u) + tally_.second(u))) continue;
      // If no term is to blame, a sum has overflowed, and the other variables have to move first.
      return require_values(*pieces_, point);
    }
    family_.kind == Family::Kind::dirichlet ? draw_rows(point, chain.random)
                                            : draw_each(point, chain);
    started_ = true;
  }

 private:
  void draw_each(double* point, Chain& chain) {
    Random& random = chain.random;
    const bool relaxes = !relaxations_.empty() && chain.sweep >= chain.burn_in;
    const bool learns = !relaxations_.empty() && !relaxes && 2 * chain.sweep >= chain.burn_in;
    const bool real = support_ == Support::real;
    const bool unit = support_ == Support::probability;
    for (Index u = 0; u < members_.size(); ++u) {
      const Conditional own{tally_.first(u), tally_.second(u),
                            real ? tally_.lower(u) : std::max(tally_.lower(u), 0.0),
                            unit ? std::min(tally_.upper(u), 1.0) : tally_.upper(u)};
      double& x = point[members_[u]];
      const double drawn =
          family_.kind == Family::Kind::normal ? own.normal(x, random)
          : family_.kind == Family::Kind::beta
              ? own.beta(x, random)
              : own.gamma(family_.exponent, x, random, relaxes ? &relaxations_[u] : nullptr);
      // At a start, all residuals may be 0 by accident.
      if (std::isnan(drawn) && started_) refuse_improper({members_[u]});
      if (!own.holds(drawn)) continue;
      x = real ? drawn : std::clamp(drawn, kTiniest, unit ? kBelowOne : 1 / kTiniest);
      if (learns) relaxations_[u].see(x);
    }
  }

  void draw_rows(double* point, Random& random) const {
    constexpr double kSafeShape = 0.1;  // with one above this, the draws' sum is a normal double
    Index first = 0;
    for (Index r = 0; r < rows_.size(); first += rows_[r++].size()) {
      const std::span<const VarId> row = rows_[r];
      const auto shape = [&](Index k) { return 1 - tally_.first(first + k); };
      double largest = 0;
      for (Index k = 0; k < row.size(); ++k) {
        if (shape(k) <= 0) refuse_improper({row[k]});
        largest = std::max(largest, shape(k));
      }
      if (largest > kSafeShape) {
        for (Index k = 0; k < row.size(); ++k)
          point[row[k]] = draw_positive_gamma(random, shape(k));
      } else {
        double top = -kInfinity;
        for (Index k = 0; k < row.size(); ++k)
          top = std::max(top, point[row[k]] = distributions::draw_log_gamma(random, shape(k)));
        for (const VarId v : row) point[v] = std::exp(point[v] - top);
      }
      double sum = 0;
      for (const VarId v : row) sum += point[v];
      const double scale = shares_[r] / sum;
      for (const VarId v : row) point[v] = std::clamp(point[v] * scale, kTiniest, 1.0);
    }
  }

  Family family_;
  Support support_;
  std::vector<VarId> members_;
  std::shared_ptr<const std::vector<Piece>> pieces_;
  Tally tally_;
  Units rows_;
  std::vector<double> shares_;           // per row
  std::vector<Relaxation> relaxations_;  // per member, or none
  double draws_work_ = 0;
  bool started_ = false;
};

// The batch has the variables of the units.
void add_families(TermIndex& index, const Units& units, const Batch& batch,
                  std::span<const VarId> wanted, Updates& updates) {
  const Support support = index.density.array_of(wanted[0]).support;
  std::map<Family, std::vector<VarId>> alike;
  for (Index u = 0, next = 0; u < units.size(); ++u) {
    Signature signature;
    for (const VarId v : units[u]) {
      signature.add(batch.signatures[next++]);
      if (index.density.roles[v] != Role::unused && !std::ranges::binary_search(wanted, v))
        signature.unknown = true;
    }
    std::vector<VarId>& members = alike[signature.family(support)];
    members.insert(members.end(), units[u].begin(), units[u].end());
  }
  for (const auto& [family, members] : alike) {
    if (family.kind == Family::Kind::none) continue;
    std::optional<Batch> part;
    if (alike.size() > 1) part.emplace(index, members);
    if (part && !std::ranges::all_of(part->signatures, [&](const Signature& signature) {
          return signature.family(support) == family;
        })) {
      continue;
    }
    std::vector<VarId> moved;
    std::ranges::set_intersection(members, wanted, std::back_inserter(moved));
    updates.push_back(std::make_unique<Conjugate>(index, part ? *part : batch, family, moved));
  }
}

}  // namespace

void add_conjugate_families(TermIndex& index, std::span<const VarId> variables, Updates& updates) {
  const Units units = index.density.array_of(variables[0]).support == Support::simplex
                          ? simplex_rows(index.density, variables)
                          : each_alone(variables);
  const Batch all(index, units.items());
  if (!all.tangled) return add_families(index, units, all, variables, updates);
  Units hopeful;
  for (Index u = 0, first = 0; u < units.size(); first += units[u++].size()) {
    if (std::ranges::none_of(std::span(all.signatures).subspan(first, units[u].size()),
                             &Signature::hopeless)) {
      hopeful.add(units[u]);
    }
  }
  const Lists colours = index.colour(hopeful);
  for (Index c = 0; c < colours.size(); ++c) {
    const Units some = select_units(hopeful, colours[c]);
    add_families(index, some, Batch(index, some.items()), variables, updates);
  }
}

}  // namespace sepset::continuous::conditionals
