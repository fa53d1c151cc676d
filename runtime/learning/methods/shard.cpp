#include "runtime/learning/methods/shard.hpp"

#include <cmath>
#include <numeric>

#include "runtime/learning/methods/case_sample.hpp"
#include "runtime/learning/methods/starts.hpp"
#include "runtime/support/distinct.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::learning {

Shard::Shard(const Problem& problem, const Cases& cases)
    : problem_(problem), cases_{cases.columns}, filled_(cases.columns.size()) {
  const std::size_t width = cases.columns.size();
  cases.read([&](const CaseBlock& block) {
    for (std::size_t i = 0; i < block.weights.size(); ++i) {
      const std::span<const double> row = block.values.subspan(i * width, width);
      for (std::size_t c = 0; c < width; ++c) {
        if (!std::isnan(row[c])) filled_[c] = true;
      }
      if (block.weights[i] > 0) cases_.add(row, block.weights[i], block.lines[i]);
    }
  });
}

// It ends early, with one case more than a sample holds.
CaseSample Shard::tally() const {
  CaseSample tally{cases_.columns};
  DistinctLists<double> rows;
  const std::size_t most = sample_size(cases_.columns.size());
  for (std::size_t i = 0; i < cases_.size() && tally.size() <= most; ++i) {
    const Index row = rows.add(cases_.row(i));
    if (row == tally.size()) tally.add(cases_.row(i), 0, cases_.lines[i]);
    tally.weights[row] += cases_.weights[i];
  }
  return tally;
}

std::shared_ptr<const Likelihood> Shard::planned(const ShardRequest& request,
                                                 const Context& context) const {
  const std::scoped_lock lock(guard_);
  if (!likelihood_ || settings_ != request.settings) {
    likelihood_ = std::make_shared<Likelihood>(problem_, cases_.cases(), request.settings,
                                               plain_start(problem_), context);
    settings_ = request.settings;
  }
  if (!request.closed.empty() && request.closed != likelihood_->closed())
    likelihood_->close_only(request.closed);
  return likelihood_;
}

ShardReply Shard::reply(const ShardRequest& request, const Context& context) const {
  const MemoryAccount account;
  ShardReply reply{.cases = {cases_.columns}};
  switch (request.job) {
    case ShardRequest::Job::census:
      return {.rows = cases_.size(),
              .distinct = tally().size(),
              .weight = std::reduce(cases_.weights.begin(), cases_.weights.end()),
              .filled = filled_};
    case ShardRequest::Job::tally:
      return {.cases = tally()};
    case ShardRequest::Job::pick:
      for (const std::size_t i : request.picked)
        reply.cases.add(cases_.row(i), cases_.weights.at(i), cases_.lines[i]);
      break;
    case ShardRequest::Job::outline:
      try {
        reply.outline = planned(request, context)->outline();
      } catch (const TooWide& wide) {
        reply.too_wide = wide;
      } catch (const FitFailure& failure) {
        reply.pass.failure = failure;
      }
      break;
    case ShardRequest::Job::pass:
      return {.pass = planned(request, context)->evaluate(request.values, request.want, context)};
    case ShardRequest::Job::moments:
      std::ranges::copy(planned(request, context)->moments(), std::back_inserter(reply.moments));
      break;
    case ShardRequest::Job::couplings:
      reply.pass.sums = planned(request, context)->couplings(request.values, context);
      break;
  }
  return reply;
}

}  // namespace sepset::learning
