#include "runtime/learning/structure/learn.hpp"

#include "runtime/learning/structure/imputation.hpp"
#include "runtime/learning/structure/order_search.hpp"
#include "runtime/learning/structure/pc.hpp"
#include "runtime/learning/structure/tests.hpp"
#include "runtime/learning/structure/tree.hpp"

namespace sepset::structure {
namespace {

class Learner {
 public:
  Learner(const Constraints& constraints, const StructureSettings& settings, const Context& context)
      : constraints_(constraints),
        settings_(settings),
        context_(context),
        dag_(constraints.required) {}

  Learned run(Sample sample) {
    const auto budget = static_cast<double>(std::max<std::size_t>(sample.rows(), 1U << 21));
    sample = merge_equal_rows(sample);
    if (settings_.method == StructureMethod::pc) find_pattern(sample);
    for (Index v = 0; v < sample.width(); ++v) {
      if (sample.blanks_in(v) > 0) sample = complete(sample, budget);
    }
    Scores scores(sample, settings_.score, context_);
    improve(scores, 1);
    return describe(scores);
  }

 private:
  void find_pattern(const Sample& sample) {
    const Tests tests(sample);
    const auto test = [&](Index a, Index b, const Set& given) {
      const TestResult result = tests.test(a, {b}, given);
      return result.freedom > 0 ? std::optional(result.p_value) : std::nullopt;
    };
    pattern_ = pc(test, constraints_, settings_.alpha, context_);
  }

  Sample complete(const Sample& sample, double budget) {
    constexpr int kRounds = 6;
    constexpr int kSweeps = 8;
    constexpr double kQuickly = 0.15;
    Imputation imputation(sample, budget, context_);
    for (int round = 0; round < kRounds && !context_.should_stop(); ++round) {
      const Sample completed = imputation.completed();
      Scores scores(completed, settings_.score, context_);
      improve(scores, kQuickly);
      imputation.redraw(dag_, kSweeps);
    }
    return imputation.completed();
  }

  void improve(Scores& scores, double effort) {
    if (settings_.method == StructureMethod::search) {
      dag_ = search_orders(scores, constraints_, dag_, effort, context_);
    } else if (pattern_) {
      dag_ = pattern_->graph.extension();
      for (Index child = 0; child < dag_.size(); ++child) trim(scores, child);
    } else if (settings_.score == StructureScore::bic) {
      dag_ = best_tree(scores, constraints_, context_);
    } else {
      Scores likelihoods(scores.sample(), StructureScore::bic, context_);
      dag_ = best_tree(likelihoods, constraints_, context_);
    }
  }

  // Tests know no bound on a family. Where one is too large, its best parents stay.
  void trim(Scores& scores, Index child) {
    const auto fits = [&](const Set& parents) {
      return parents.size() <= constraints_.max_parents &&
             scores.sample().configurations(with(parents, child)) <= kLargestTable &&
             scores.of(child, parents) != kNoScore;
    };
    if (fits(dag_[child])) return;
    Set kept = constraints_.required[child];
    Set rest = dag_[child];
    while (!context_.should_stop()) {
      std::erase_if(rest, [&](Index v) { return contains(kept, v) || !fits(with(kept, v)); });
      if (rest.empty()) break;
      const std::vector<double> gains = scores.with_each(child, kept, rest);
      kept = with(kept, rest[std::ranges::max_element(gains) - gains.begin()]);
    }
    dag_[child] = kept;
  }

  Learned describe(Scores& scores) const {
    Learned learned{.conflicts = pattern_ ? pattern_->conflicts : 0,
                    .stopped = context_.should_stop()};
    const Pdag shared = equivalence_class(dag_, constraints_);
    for (Index child = 0; child < dag_.size(); ++child) {
      const double score = learned.scores.emplace_back(scores.of(child, dag_[child]));
      learned.free_parameters += scores.free_parameters(child, dag_[child]);
      for (const Index parent : dag_[child]) {
        // Where the tests contradict each other, some arcs are directed only to make a network.
        const bool open = pattern_ && pattern_->graph.undirected(parent, child);
        learned.arcs.push_back({{parent, child},
                                open || shared.undirected(parent, child),
                                score - scores.of(child, without(dag_[child], parent))});
      }
    }
    return learned;
  }

  const Constraints& constraints_;
  const StructureSettings& settings_;
  const Context& context_;
  ParentSets dag_;
  std::optional<Pattern> pattern_;
};

}  // namespace

Learned learn(Sample sample, const Constraints& constraints, const StructureSettings& settings,
              const Context& context) {
  return Learner(constraints, settings, context).run(std::move(sample));
}

}  // namespace sepset::structure
