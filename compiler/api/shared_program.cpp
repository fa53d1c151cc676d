#include "compiler/api/shared_program.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/api/requests.hpp"
#include "compiler/api/shared_state.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/diagnostics/costly_term.hpp"

namespace sepset {
namespace {

// The plans that it keeps outlive the call that made it.
std::shared_ptr<const Program> without_end(const Program& program) {
  const Context& context = program.context();
  return std::make_shared<const Program>(
      program.under({context.seed, context.threads, context.memory_bytes}));
}

// Also when the work throws: a column that was left out may be the cause.
class WarningsFrom {
 public:
  WarningsFrom(Program& program, Warnings& warnings) : program_(program), warnings_(warnings) {}
  ~WarningsFrom() { std::ranges::move(program_.take_warnings(), std::back_inserter(warnings_)); }
  WarningsFrom(const WarningsFrom&) = delete;
  WarningsFrom& operator=(const WarningsFrom&) = delete;

 private:
  Program& program_;
  Warnings& warnings_;
};

bool needs_fit(const Program& program) {
  return program.fitted() == nullptr && !program.model().parameters.empty();
}

void fit_declared(Program& program, Warnings& warnings) {
  const WarningsFrom taken(program, warnings);
  program.fit_if_needed();
  if (!program.fitted()->estimate.exact)
    warnings.push_back(approximate_fit_warning(*program.fitted()));
}

}  // namespace

SharedProgram::SharedProgram(Program program) {
  if (!program.given_.empty() ||
      program.evidence_.conditions() != program.model_.evidence.conditions())
    throw InputError("a shared program cannot pack evidence that was laid before it was made",
                     "give that to its own 'observe'");
  const std::shared_ptr<const Program> last = without_end(program);
  if (program.fitted() == nullptr) {
    state_ = std::make_shared<State>(last, std::vector<std::shared_ptr<const Step>>(), last);
    return;
  }
  if (program.sketch_) program.return_to_sketch();
  state_ = std::make_shared<State>(
      without_end(program), std::vector{std::make_shared<const Step>(*last->fitted())}, last);
}

const Program& SharedProgram::program() const { return *state_->program; }

SharedProgram SharedProgram::then(Step step, const Program& next) const {
  std::vector<std::shared_ptr<const Step>> steps = state_->steps;
  // The assertions are about the model's own evidence.
  const bool checked = state_->checked && std::holds_alternative<Layer>(step) && !needs_fit(next);
  steps.push_back(std::make_shared<const Step>(std::move(step)));
  const auto state = std::make_shared<State>(state_->loaded, std::move(steps), without_end(next));
  state->checked = checked;
  return SharedProgram(state);
}

SharedProgram SharedProgram::observe(Layer layer, const Context& context) const {
  if (layer.empty()) return *this;
  Program next = program().under(context);
  next.observe_values(layer);
  return then(std::move(layer), next);
}

SharedProgram SharedProgram::fit(const FitOptions& options, const Context& context,
                                 Warnings& warnings) const {
  std::optional<FitOptions> linked;
  if (options.shards) linked.emplace(options).shards->program = pack();
  Program next = program().under(context);
  const WarningsFrom taken(next, warnings);
  return then(next.fit(linked ? *linked : options), next);
}

void SharedProgram::check_assertions(const Context& context, Warnings& warnings) const {
  if (state_->checked) return;
  const auto is_numeric = [](const Assertion& assertion) { return assertion.numeric.has_value(); };
  if (std::ranges::any_of(program().model().assertions, is_numeric)) {
    Program own = program().under(context);
    const WarningsFrom taken(own, warnings);
    own.check_numeric_assertions();
  }
  state_->checked = true;
}

SharedProgram SharedProgram::ready(const Context& context, Warnings& warnings) const {
  if (!needs_fit(program())) {
    check_assertions(context, warnings);
    return *this;
  }
  std::unique_lock lock(state_->guard);
  if (state_->fitted && state_->fitted->program->context().seed == context.seed)
    return SharedProgram(state_->fitted);
  lock.unlock();
  Program next = program().under(context);
  fit_declared(next, warnings);
  SharedProgram fitted = then(*next.fitted(), next);
  fitted.check_assertions(context, warnings);
  lock.lock();
  if (!next.fitted()->estimate.stopped) state_->fitted = fitted.state_;
  return fitted;
}

Answers SharedProgram::ask(const std::vector<std::string>& queries, const std::string& engine,
                           const Layer& layer, const Context& context, Warnings& warnings) const {
  if (needs_fit(program())) {
    const SharedProgram observed = observe(layer, context);
    const auto is_numeric = [](const Query& query) { return about(query.kind).task.has_value(); };
    if (std::ranges::any_of(select_queries(observed.program(), queries), is_numeric))
      return observed.ready(context, warnings).ask(queries, engine, {}, context, warnings);
  } else {
    check_assertions(context, warnings);
  }
  Answers found{state_->program};
  if (queries.size() == 1 && engine.empty()) {
    if (std::optional<Answer> answer = state_->repeated.ask(queries[0], layer)) {
      found.answers.push_back(*std::move(answer));
      return found;
    }
  }
  Program own = program().under(context);
  const WarningsFrom taken(own, warnings);
  own.observe_values(layer);
  found.answers = own.ask(select_queries(own, queries, engine));
  for (const Answer& answer : found.answers) {
    if (answer.failure) throw PlacedNoAnswer(answer.refusal, *answer.failure);
    if (!answer.summary.unsettled() && !answer.continuous) continue;
    Diagnostic doubt = doubt_about(own.model(), answer);
    if (answer.summary.unsettled() || !doubt.notes.empty()) warnings.push_back(std::move(doubt));
  }
  return found;
}

std::shared_ptr<const CaseTabulator> SharedProgram::tabulator(
    const std::vector<std::string>& queries, const std::string& engine,
    const std::vector<std::string>& header, const std::vector<std::string>& echo,
    const Context& context, Warnings& warnings) const {
  constexpr std::size_t kTabulatorsKept = 4;
  const SharedProgram fitted = ready(context, warnings);
  const auto make = [&] {
    return std::make_shared<const CaseTabulator>(fitted.program().under(context), queries, engine,
                                                 header, echo);
  };
  if (context.deadline || context.progress) return make();
  std::string key = fmt::format("{} {} {} {} {}", context.seed, context.threads,
                                context.memory_bytes, fmt::ptr(context.interrupted), engine);
  for (const auto* texts : {&queries, &header, &echo}) {
    for (const std::string& text : *texts) key += fmt::format(" {}:{}", text.size(), text);
    key += ';';
  }
  State& state = *fitted.state_;
  const std::scoped_lock lock(state.guard);
  if (const auto known = state.tabulators.find(key); known != state.tabulators.end())
    return known->second;
  if (state.tabulators.size() == kTabulatorsKept) state.tabulators.clear();
  return state.tabulators.emplace(key, make()).first->second;
}

}  // namespace sepset
