#include "runtime/learning/likelihood/likelihood.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "runtime/formula/special.hpp"
#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/support/disjoint_sets.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::learning {
namespace {

// Blocks that share a square stand or fall together.
DisjointSets find_ties(const Plan& plan, std::size_t blocks) {
  DisjointSets coupled(blocks + 1);  // the last stands for all that is numeric
  for (std::size_t f = 0; f < plan.forms.size(); ++f) {
    const Form& form = plan.forms[f];
    const Scalar energy = form.energy();
    const bool normalized = plan.uses[f].in_normalizer || form.factors().normalize;
    for (const std::uint32_t b : normalized ? blocks_in({&energy, 1}) : form.atoms().others) {
      coupled.unite(b, blocks);
    }
    for (const Square& square : form.atoms().squares) {
      const formula::Node* last = square.spread;
      for (const Square::Slope& slope : square.slopes) {
        if (last != nullptr) coupled.unite(last->slot, slope.parameter->slot);
        last = slope.parameter;
      }
    }
  }
  const std::vector<bool> integrated = plan.integrals.reads(blocks);
  for (std::uint32_t b = 0; b < blocks; ++b) {
    if (integrated[b]) coupled.unite(b, blocks);
  }
  return coupled;
}

void take_in(std::span<const ShardReply> shards, std::size_t blocks, Plan& plan) {
  Integrals::Outline& integrals = plan.integrals.elsewhere;
  integrals.read.resize(blocks);
  integrals.shaping.resize(blocks);
  double shared_work = 0;  // one plan for all the cases would do that once
  for (const ShardReply& shard : shards) {
    if (shard.too_wide) throw TooWide(*shard.too_wide);
    if (shard.pass.failure) throw FitFailure(*shard.pass.failure);
    const Outline& outline = shard.outline;
    plan.hidden |= outline.hidden;
    plan.kinked_elsewhere |= outline.kinked;
    plan.many_peaks_elsewhere |= outline.many_peaks;
    plan.normalizes_elsewhere |= outline.normalizes;
    plan.cases += outline.cases;
    plan.work += outline.work - outline.shared_work;
    shared_work = std::max(shared_work, outline.shared_work);
    integrals.any |= outline.integrals.any;
    integrals.curved |= outline.integrals.curved;
    for (std::size_t b = 0; b < blocks; ++b) {
      if (outline.integrals.read[b]) integrals.read[b] = true;
      if (outline.integrals.shaping[b]) integrals.shaping[b] = true;
    }
  }
  plan.work += shared_work;
}

void add_pseudocounts(const ParameterBlock& block, std::span<const double> values, Want want,
                      Pass& pass) {
  using formula::special::log_gamma;
  const double count = block.pseudocount;
  const auto order = static_cast<double>(block.order);
  pass.score.log_prior += static_cast<double>(block.count) *
                          (log_gamma(order * (1 + count)) - order * log_gamma(1 + count));
  for (std::size_t i = block.first; i < block.end(); ++i) {
    pass.score.log_prior += count * std::log(values[i]);
    pass.sums[i] += want == Want::statistics ? count
                    : want == Want::gradient ? -count / values[i]
                                             : count / (values[i] * values[i]);
  }
}

}  // namespace

// The room and the results of one thread's share of a pass.
struct Likelihood::Stripe {
  TableRoom room;
  Buffer<double> scratch;
  Buffer<double> sizes;  // of the weights
  Buffer<double> log_z;
  Piece::Arrays arrays;
  Pass pass;
};

class Likelihood::Sweep {
 public:
  Sweep(const Likelihood& owner, std::span<const double> values, Want want, const Context& context)
      : owner_(owner),
        plan_(owner.plan_),
        values_(values),
        want_(want),
        context_(context),
        summation_(owner.summation(want, context)) {}

  Pass run() {
    take_stripes();
    Pass pass = run_stripes();
    const std::scoped_lock lock(owner_.guard_);
    for (auto& stripe : stripes_ | std::views::reverse) owner_.idle_.push_back(std::move(stripe));
    return pass;
  }

 private:
  Pass run_stripes() {
    Stripe& first = *stripes_[0];
    prepare(0);
    for_each_shared([&](Index f, Rows rows, TableMemory memory) { fill(f, rows, memory, first); });
    if (first.pass.failure) return std::move(first.pass);
    parallel_for(context_, stripes_.size(), 1, [&](std::size_t s, std::size_t /*end*/) {
      if (s > 0) prepare(s);
      for (std::size_t p = begin_of(s); p < begin_of(s + 1) && !stripes_[s]->pass.failure; ++p) {
        run_piece(plan_.pieces[p], *stripes_[s]);
      }
    });
    for (std::size_t s = 1; s < stripes_.size(); ++s) merge(*stripes_[s], first);
    for_each_shared([&](Index f, Rows rows, TableMemory memory) {
      count_observed(f, memory, first.pass);
      if (!plan_.forms[f].factors().tables) {
        summation_.add(f, rows, values_, memory, first.pass.sums);
      }
    });
    return std::move(first.pass);
  }

  // Their number depends on the plan alone, and so does the order of every sum.
  void take_stripes() {
    constexpr double kMostStripes = 16;
    constexpr double kLeastWork = 2e5;
    const auto fixed = static_cast<double>(plan_.shared_entries + summation_.size());
    const double worthwhile = std::min(kMostStripes, plan_.work / (kLeastWork + 20 * fixed));
    std::size_t count = 1;
    while (2 * count <= std::min(static_cast<std::size_t>(worthwhile), plan_.pieces.size()))
      count *= 2;
    stripes_.reserve(count);
    const std::scoped_lock lock(owner_.guard_);
    for (; stripes_.size() < count && !owner_.idle_.empty(); owner_.idle_.pop_back()) {
      stripes_.push_back(std::move(owner_.idle_.back()));
    }
    while (stripes_.size() < count) stripes_.push_back(std::make_unique<Stripe>());
  }
  [[nodiscard]] std::size_t begin_of(std::size_t stripe) const {
    return stripe * plan_.pieces.size() / stripes_.size();
  }

  void prepare(std::size_t s) {
    Stripe& stripe = *stripes_[s];
    std::size_t own = 0;
    for (std::size_t p = begin_of(s); p < begin_of(s + 1); ++p) {
      own = std::max(own, plan_.pieces[p].entries);
    }
    const std::size_t shared = plan_.shared_entries;
    stripe.room.reserve(shared, own, context_);
    stripe.pass = {{0, 0}, Buffer<double>(summation_.size(), 0.0)};
    const TableMemory to = stripe.room.memory().at(-static_cast<std::ptrdiff_t>(shared));
    std::fill_n(to.counts, shared, 0.0);
    if (s == 0) return;
    const TableMemory from = stripes_[0]->room.memory().at(-static_cast<std::ptrdiff_t>(shared));
    std::copy_n(from.energies, shared, to.energies);
    std::copy_n(from.shifts, shared, to.shifts);
    std::copy_n(from.weights, shared, to.weights);
  }

  void merge(Stripe& stripe, Stripe& total) const {
    total.pass.add(stripe.pass, summation_.size());
    const double* const from = stripe.room.memory().counts;
    double* const to = total.room.memory().counts;
    for (auto at = -static_cast<std::ptrdiff_t>(plan_.shared_entries); at < 0; ++at) {
      to[at] += from[at];
    }
  }

  void for_each_shared(FunctionRef<void(Index, Rows, TableMemory)> visit) const {
    for (Index f = 0; f < plan_.forms.size(); ++f) {
      const Form& form = plan_.forms[f];
      if (!form.is_shared()) continue;
      visit(f, {form.shared_tables()}, stripes_[0]->room.memory().at(plan_.uses[f].offset));
    }
  }

  void fail(FitFailure::Cause cause, Index form, Index line, Pass& pass) const {
    if (pass.failure) return;
    FitFailure& failure = pass.failure.emplace(cause);
    if (line > 0) failure.line = line;
    if (form != kNone && !plan_.uses[form].is_prior) {
      failure.factors = &plan_.forms[form].factors() - owner_.problem_.factors.data();
    }
    failure.values.assign(values_.begin(), values_.end());
  }

  void fill(Index f, Rows rows, TableMemory memory, Stripe& stripe) const {
    const Form& form = plan_.forms[f];
    const bool sound = form.fill(rows, values_, memory, context_);
    if (want_ == Want::reach && (!sound || (form.energy().depends() & formula::kParameter) != 0)) {
      const std::size_t count = rows.count * form.entries();
      std::fill_n(memory.energies, count, 0.0);
      std::fill_n(memory.shifts, count, 0.0);
      std::fill_n(memory.weights, count, 1.0);
    } else if (!sound) {
      fail(FitFailure::Cause::invalid, f, 0, stripe.pass);
    }
  }

  // The curvature of an undirected model is its normalizer's, and not its data's.
  [[nodiscard]] bool is_flat(Index f) const {
    return want_ == Want::curvature && plan_.uses[f].in_normalizer;
  }

  void count_observed(Index f, TableMemory memory, Pass& pass) const {
    const Plan::Use& use = plan_.uses[f];
    double& total = use.is_prior ? pass.score.log_prior : pass.score.log_likelihood;
    for (std::size_t at = 0; at < use.observed.size(); ++at) {
      if (use.observed[at] == 0) continue;
      if (memory.energies[at] == kInfinity) {
        fail(FitFailure::Cause::impossible, f, use.lines[at], pass);
      }
      total -= use.observed[at] * memory.energies[at];
      if (!is_flat(f)) memory.counts[at] += use.observed[at];
    }
  }

  void run_piece(const Piece& piece, Stripe& stripe) const {
    context_.throw_if_stopped();
    const Piece::Arrays& arrays = plan_.arrays_of(piece, stripe.arrays);
    const TableMemory memory = stripe.room.memory();
    const auto rows_of = [&](const Piece::Slice& slice) {
      return Rows{slice.rows, &arrays.numbers[slice.features]};
    };
    for (const Piece::Slice& slice : piece.slices) {
      fill(slice.form, rows_of(slice), memory.at(slice.offset), stripe);
    }
    if (stripe.pass.failure) return;
    std::fill_n(memory.counts, piece.entries, 0.0);
    (piece.is_prior ? stripe.pass.score.log_prior : stripe.pass.score.log_likelihood) +=
        expect(piece, arrays, stripe);
    for (const Piece::Slice& slice : piece.slices) {
      if (plan_.forms[slice.form].entries() == 1 && is_flat(slice.form)) continue;
      summation_.add(slice.form, rows_of(slice), values_, memory.at(slice.offset),
                     stripe.pass.sums);
    }
  }

  // Counts, and returns the weighted sum of ln Z.
  double expect(const Piece& piece, const Piece::Arrays& arrays, Stripe& stripe) const {
    const TableMemory memory = stripe.room.memory();
    std::span<const double> weights(arrays.numbers.data(), arrays.lines.size());
    if (want_ == Want::curvature || want_ == Want::reach) {
      stripe.sizes.resize(weights.size());
      std::ranges::transform(weights, stripe.sizes.begin(), [](double w) { return std::abs(w); });
      weights = stripe.sizes;
    }
    Buffer<double>& log_z = stripe.log_z;
    log_z.resize(weights.size());
    const Offset* offsets = arrays.offsets.data();
    std::size_t c = 0;
    for (const auto [index, count] : piece.batches) {
      if (index != kNone) {
        const Shape& shape = plan_.shapes[index];
        shape.expect(offsets, weights.subspan(c, count), memory, &log_z[c], stripe.scratch,
                     context_);
        offsets += std::size_t{count} * shape.factors();
        c += count;
        continue;
      }
      for (const std::size_t end = c + count; c < end; ++c, ++offsets) {
        memory.counts[*offsets] += weights[c];
        log_z[c] = -memory.energies[*offsets];
        if (log_z[c] > -kInfinity) continue;
        const auto after =
            std::ranges::upper_bound(piece.slices, *offsets, {}, &Piece::Slice::offset);
        fail(FitFailure::Cause::impossible, (after - 1)->form, arrays.lines[c], stripe.pass);
      }
    }
    const double total = std::transform_reduce(weights.begin(), weights.end(), log_z.begin(), 0.0);
    for (c = 0; c < log_z.size() && !std::isfinite(total); ++c) {
      if (log_z[c] == -kInfinity)
        fail(FitFailure::Cause::impossible, kNone, arrays.lines[c], stripe.pass);
    }
    return total;
  }

  const Likelihood& owner_;
  const Plan& plan_;
  std::span<const double> values_;
  Want want_;
  const Context& context_;
  const Summation& summation_;
  std::vector<std::unique_ptr<Stripe>> stripes_;
};

Likelihood::Likelihood(const Problem& problem, const Cases& cases, const PlanSettings& settings,
                       std::span<const double> probe, const Context& context)
    : problem_(problem), settings_(settings), shards_(cases.shards) {
  const std::size_t blocks = problem.blocks.size();
  make_plan(problem, cases, settings, probe, plan_, context);
  const std::vector<ShardReply> shards = ask_shards(ShardRequest::Job::outline);
  take_in(shards, blocks, plan_);
  if (settings.samples_hidden || settings.normalizer == PlanSettings::Normalizer::sampled) {
    surrogate_ = std::make_unique<Surrogate>(problem, settings, plan_, context);
    if (settings.is_shard) surrogate_.reset();  // it has marked the normalizer's forms
  }
  std::set<const Factors*> normalized;
  for (std::size_t f = 0; f < plan_.forms.size(); ++f) {
    if (plan_.uses[f].in_normalizer) normalized.insert(&plan_.forms[f].factors());
  }
  for (std::size_t f = 0; f < plan_.forms.size(); ++f) {
    plan_.uses[f].in_normalizer = normalized.contains(&plan_.forms[f].factors());
  }
  DisjointSets ties = find_ties(plan_, blocks);
  for (const ShardReply& shard : shards) {
    for (Index b = 0; b <= blocks; ++b) ties.unite(b, shard.outline.ties[b]);
  }
  for (Index b = 0; b < blocks; ++b) closed_.push_back(ties.find(b) != ties.find(blocks));
}

Outline Likelihood::outline() const {
  const std::size_t blocks = problem_.blocks.size();
  const Integrals& integrals = plan_.integrals;
  Outline outline{.hidden = plan_.hidden,
                  .kinked = has_kinks(plan_),
                  .many_peaks = !has_one_peak(plan_),
                  .normalizes = has_normalizer(plan_),
                  .cases = plan_.cases,
                  .work = plan_.work,
                  .shared_work = plan_.shared_work,
                  .integrals = {!integrals.empty(), !integrals.are_exact(), integrals.reads(blocks),
                                integrals.shaped_by(blocks)}};
  DisjointSets ties = find_ties(plan_, blocks);
  for (Index b = 0; b <= blocks; ++b) outline.ties.push_back(ties.find(b));
  return outline;
}

std::vector<ShardReply> Likelihood::ask_shards(ShardRequest::Job job,
                                               std::span<const double> values, Want want) const {
  if (shards_ == nullptr) return {};
  ShardRequest request{job, {}, settings_, closed_, want, {values.begin(), values.end()}};
  request.settings.is_shard = true;
  return shards_->ask({&request, 1});
}

// The moments' cells differ from plan to plan, so those sums follow each other.
void Likelihood::add_shards(Pass& pass, std::span<const double> values, Want want) const {
  const std::size_t common = values.size() * (want == Want::statistics ? Atom::kKinds : 1);
  for (const ShardReply& shard : ask_shards(ShardRequest::Job::pass, values, want)) {
    pass.add(shard.pass, common);
    if (pass.failure) return;
    std::ranges::copy(std::span(shard.pass.sums).subspan(common), std::back_inserter(pass.sums));
  }
}

Buffer<double> Likelihood::couplings(std::span<const double> values, const Context& context) const {
  Pass total{.sums = plan_.integrals.couplings(values, context)};
  for (const ShardReply& shard : ask_shards(ShardRequest::Job::couplings, values))
    total.add(shard.pass, total.sums.size());
  return std::move(total.sums);
}

Likelihood::~Likelihood() = default;

const Summation& Likelihood::summation(Want want, const Context& context) const {
  const std::scoped_lock lock(guard_);
  std::optional<Summation>& made = summations_[static_cast<std::size_t>(want)];
  if (!made) {
    Context alone = context;  // a thread that waits for others must not hold the lock
    alone.threads = 1;
    const std::size_t numbers = problem_.blocks.empty() ? 0 : problem_.blocks.back().end();
    made.emplace(want, plan_.forms, numbers, closed_, plan_.builder, alone);
  }
  return *made;
}

std::span<const Moments> Likelihood::moments() const {
  const Summation& own = summation(Want::statistics, {});
  if (shards_ == nullptr) return own.moments();
  std::call_once(gathered_, [&] {
    std::vector<ShardReply> shards = ask_shards(ShardRequest::Job::moments);
    moments_.assign(own.moments().begin(), own.moments().end());
    std::size_t first = own.size();
    for (ShardReply& shard : shards) {
      for (Moments& moments : shard.moments) {
        moments.first = std::exchange(first, first + moments.cells * moments.per_cell());
        moments_.push_back(std::move(moments));
      }
    }
  });
  return moments_;
}

Pass Likelihood::evaluate(std::span<const double> values, Want want, const Context& context) const {
  context.throw_if_stopped();
  Pass pass = Sweep(*this, values, want, context).run();
  const Summation& sums = summation(want, context);
  if (!pass.failure) plan_.integrals.add_to(pass, problem_.blocks, values, want, context);
  if (!pass.failure) {
    pass.score.log_likelihood += plan_.constant;
    if (surrogate_) {
      pass.score.log_likelihood += surrogate_->add(values, want, sums, pass.sums, context);
    }
    sums.finish(values, pass.sums);
    for (const ParameterBlock& block : problem_.blocks) {
      if (block.pseudocount > 0 && !settings_.is_shard) add_pseudocounts(block, values, want, pass);
    }
    add_shards(pass, values, want);
  }
  if (!pass.failure) {
    if (std::isfinite(pass.score.objective())) return pass;
    pass.failure.emplace(FitFailure::Cause::invalid).values.assign(values.begin(), values.end());
  }
  pass.score = {};
  return pass;
}

}  // namespace sepset::learning
