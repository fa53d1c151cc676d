#include "compiler/api/shared_runs.hpp"

#include "compiler/api/composite.hpp"
#include "compiler/api/continuous_query.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/model/quantity.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

constexpr std::size_t kFewestSharingRun = 4;

// A query that needs the density, with its default targets.
struct Sharer {
  const Query* asked;
  Query routed;
};

Query::Kind kind_of_run(const Query& query) { return query.event ? Query::Kind::mean : query.kind; }

bool may_share_run(const Query& query) {
  return kind_of_run(query) == Query::Kind::mean || query.kind == Query::Kind::summary;
}

// Its part of the whole answer: `count` elements from `first` on.
Answer share_of(const Answer& whole, const Query& query, std::size_t first, std::size_t count) {
  Answer answer{.name = query.name,
                .kind = query.kind,
                .summary = whole.summary,
                .continuous = true,
                .targets = query.quantities.empty() ? query.targets : std::vector<Target>(),
                .quantities = query.quantities};
  const auto own = [&](const Buffer<double>& all, std::size_t stride) {
    if (all.empty()) return Buffer<double>();
    const auto part = std::span(all).subspan(first * stride, count * stride);
    return Buffer<double>(part.begin(), part.end());
  };
  if (const Buffer<double> errors = own(whole.errors, 1); !errors.empty())
    answer.summary.standard_error = std::ranges::max(errors);
  if (query.event) {
    answer.value = whole.numbers[first];
    return answer;
  }
  answer.numbers = own(whole.numbers, numbers_per_element(query));
  answer.errors = own(whole.errors, 1);
  answer.ess = own(whole.ess, 1);
  answer.r_hat = own(whole.r_hat, 1);
  return answer;
}

// False, with nothing kept, if one query's trouble may have spoilt the answers of the others.
bool answer_in_one_run(const Model& model, const Evidence& evidence,
                       std::span<const Sharer* const> sharers, const Context& context, Stats& stats,
                       KeepAnswer keep) {
  const Query& leader = sharers[0]->routed;
  Query all{.kind = kind_of_run(leader), .engine = leader.engine, .start = leader.start};
  std::vector<std::size_t> starts{0};
  for (const Sharer* sharer : sharers) {
    const Query& query = sharer->routed;
    auto own = query.event ? as_mean_of_event(query).quantities : query.quantities;
    for (const Target& target : own.empty() ? query.targets : std::vector<Target>())
      own.push_back(std::make_shared<const Quantity>(semantics::as_quantity(model, target)));
    starts.push_back(starts.back());
    for (const auto& quantity : own) starts.back() += all.quantities.emplace_back(quantity)->size();
  }
  Answer whole;
  try {
    whole = within_limit(context,
                         [&] { return answer_continuous({model, evidence, all, context}, stats); });
  } catch (const NoAnswer&) {
    return false;
  }
  const Summary& run = whole.summary;
  if (!run.exact && !run.stopped && (run.unsettled() || run.engine != GibbsOptions::kName))
    return false;
  for (std::size_t k = 0; k < sharers.size(); ++k)
    keep(sharers[k]->asked,
         share_of(whole, sharers[k]->routed, starts[k], starts[k + 1] - starts[k]));
  return true;
}

}  // namespace

void answer_with_numbers(const Model& model, const Evidence& evidence, const QueryGroup& queries,
                         const Context& context, Stats& stats, KeepAnswer keep) {
  const auto attempt = [&](const Query* query, FunctionRef<void(const Question&)> work) {
    try {
      within_limit(context, [&] { work({model, evidence, *query, context}); });
    } catch (const NoAnswer& error) {
      keep(query, failed_answer(*query, error));
    }
  };
  std::vector<Sharer> sharers;
  for (const Query* query : queries) {
    attempt(query, [&](const Question& question) {
      Route route = timed(stats.compile_seconds, [&] { return route_of(question); });
      if (route.part || !may_share_run(*query)) {
        keep(query, answer_by_route(question, route, stats));
      } else {
        sharers.push_back({query, std::move(route.query)});
      }
    });
  }
  std::vector<const Sharer*> all;
  all.reserve(sharers.size());
  for (const Sharer& sharer : sharers) all.push_back(&sharer);
  const auto kind = [](const Sharer* s) {
    return static_cast<std::uint64_t>(kind_of_run(s->routed));
  };
  const auto alike = [](const Sharer* a, const Sharer* b) {
    return a->routed.engine == b->routed.engine && a->routed.start == b->routed.start;
  };
  for (const std::vector<const Sharer*>& group : group_alike(all, kind, alike)) {
    if (group.size() >= kFewestSharingRun &&
        answer_in_one_run(model, evidence, group, context, stats, keep))
      continue;
    for (const Sharer* sharer : group) {
      attempt(sharer->asked, [&](const Question& question) {
        keep(sharer->asked, answer_by_route(question, {.query = sharer->routed}, stats));
      });
    }
  }
}

}  // namespace sepset
