#include "compiler/api/fit_shards.hpp"

#include <mutex>

#include "compiler/api/shared_program.hpp"
#include "compiler/api/wire.hpp"
#include "runtime/learning/methods/shard.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

// All that a shard needs to set up the problem that the fitting process has.
struct ShardSetup {
  std::string program;
  FitOptions options;
  FitBasis basis;
  Spellings spellings;
  bool sums_rows = false;
  Context context;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(program, std::get<std::vector<MemoryColumn>>(options.cases), options.weights,
            options.ignored, options.given, basis, spellings, sums_rows, context.seed,
            context.memory_bytes);
  }
};

// Sent with no setup, since the model may not compile before the surveys give its domains.
struct SurveyRequest {
  std::vector<MemoryColumn> header;
  std::optional<std::size_t> weights;
  std::vector<std::vector<std::size_t>> groups;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(header, weights, groups);
  }
};

const std::vector<MemoryColumn>& columns_in(const FitOptions& options) {
  return std::get<std::vector<MemoryColumn>>(options.cases);
}

// The requests name columns by their positions.
void require_header(const FitOptions& shard, std::span<const MemoryColumn> header) {
  if (std::ranges::equal(columns_in(shard), header, {}, &MemoryColumn::name, &MemoryColumn::name))
    return;
  throw InputError("a shard of the cases has other columns than the rest, or another order");
}

// The shards of one process share it.
class ShardProblem {
 public:
  static std::shared_ptr<const ShardProblem> of(std::string_view bytes) {
    static std::mutex guard;
    static std::vector<std::weak_ptr<const ShardProblem>> known;
    const std::scoped_lock lock(guard);
    std::erase_if(known, [](const auto& one) { return one.expired(); });
    for (const auto& one : known) {
      if (auto problem = one.lock(); problem && problem->bytes == bytes) return problem;
    }
    auto problem = std::make_shared<const ShardProblem>(bytes);
    known.push_back(problem);
    return problem;
  }

  explicit ShardProblem(std::string_view packed)
      : bytes(packed),
        setup(wire::unpack(packed, ShardSetup{.options = {.cases = std::vector<MemoryColumn>()}})),
        program(SharedProgram::unpack(setup.program, setup.context).program().under(setup.context)),
        completion(program),
        data(completion.read(setup.options)),
        lowered(completion.lower(data, completion.complete(setup.basis), setup.sums_rows)) {}

  std::string bytes;
  ShardSetup setup;
  Program program;
  FitSetup completion;
  FitData data;
  FittingProblem lowered;
};

}  // namespace

std::vector<ColumnSurvey> survey_shards(const FitOptions& options,
                                        std::optional<std::size_t> weights,
                                        std::span<const std::vector<std::size_t>> groups) {
  const SurveyRequest request{columns_in(options), weights, {groups.begin(), groups.end()}};
  std::vector<ColumnSurvey> surveys(groups.size());
  for (const std::string& reply : options.shards.value().exchange({}, {wire::pack(request)})) {
    const auto own = wire::unpack<std::vector<ColumnSurvey>>(reply);
    for (std::size_t g = 0; g < groups.size(); ++g) surveys[g].merge(own.at(g));
  }
  return surveys;
}

learning::Shards reach_shards(const FitOptions& options, const FitBasis& basis,
                              const Spellings& spellings, bool sums_rows, const Context& context) {
  const ShardLink& link = options.shards.value();
  std::string setup =
      wire::pack(ShardSetup{link.program, options, basis, spellings, sums_rows, context});
  learning::Shards shards{[&link, setup = std::move(setup)](auto requests) {
    std::vector<std::string> packed;
    packed.reserve(requests.size());
    for (const learning::ShardRequest& request : requests) packed.push_back(wire::pack(request));
    std::vector<learning::ShardReply> replies;
    for (const std::string& reply : link.exchange(setup, packed))
      replies.push_back(wire::unpack<learning::ShardReply>(reply));
    return replies;
  }};
  const learning::ShardRequest census;
  shards.census = shards.ask({&census, 1});
  return shards;
}

struct FitShard::State {
  struct Planned {
    Planned(std::shared_ptr<const ShardProblem> shared, FitCases& cases)
        : problem(std::move(shared)),
          shard(problem->lowered.problem,
                {cases.variables(), [&](auto visit) { cases.read(visit); }}) {}

    std::shared_ptr<const ShardProblem> problem;
    learning::Shard shard;
  };

  std::shared_ptr<const Planned> plan(std::string_view setup, const Context& context) {
    const std::scoped_lock lock(guard);
    if (planned && planned->problem->bytes == setup) return planned;
    std::shared_ptr<const ShardProblem> problem = ShardProblem::of(setup);
    require_header(options, columns_in(problem->setup.options));
    options.weights = problem->setup.options.weights;
    options.ignored = problem->setup.options.ignored;
    Warnings known;  // the fitting process has seen the same header
    FitCases cases(options, problem->completion.written(), context, known, rows_before);
    cases.spell_as(problem->setup.spellings);
    return planned = std::make_shared<const Planned>(std::move(problem), cases);
  }

  FitOptions options;
  std::size_t rows_before = 0;
  std::mutex guard;
  std::shared_ptr<const Planned> planned;
};

FitShard::FitShard(std::vector<MemoryColumn> cases, std::size_t rows_before)
    : state_(std::make_shared<State>()) {
  state_->options.cases = std::move(cases);
  state_->rows_before = rows_before;
}

std::string FitShard::reply(std::string_view setup, std::string_view request,
                            Context context) const {
  if (setup.empty()) {
    const auto [header, weights, groups] = wire::unpack<SurveyRequest>(request);
    require_header(state_->options, header);
    const RecordReader reader(columns_in(state_->options), std::string(kCasesInMemory),
                              state_->rows_before);
    return wire::pack(survey_cases(reader, weights, groups, context));
  }
  const std::shared_ptr<const State::Planned> planned = state_->plan(setup, context);
  context.seed = planned->problem->setup.context.seed;
  context.memory_bytes = planned->problem->setup.context.memory_bytes;
  return wire::pack(planned->shard.reply(wire::unpack<learning::ShardRequest>(request), context));
}

}  // namespace sepset
