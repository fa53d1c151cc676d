// The commands that report on a model. Each report is its text and its JSON.
#include "python/bindings/inputs.hpp"
#include "python/bindings/results.hpp"

namespace sepset::python {
namespace {

using Report = std::pair<std::string, std::string>;

Report in_both_forms(FunctionRef<std::string(OutputFormat)> write) {
  return {write(OutputFormat::text), write(OutputFormat::json)};
}

// Gives `work` the program under the call's limits, fitted first if it `needs_numbers`.
template <class Work>
auto on_program(const CoreModel& model, const Limits& limits, bool needs_numbers, Work work) {
  return call(limits, [&](const Context& context, Warnings& warnings) {
    const SharedProgram shared =
        needs_numbers ? model.shared.ready(context, warnings) : model.shared;
    Program program = shared.program().under(context);
    auto result = work(program, warnings);
    std::ranges::move(program.take_warnings(), std::back_inserter(warnings));
    return result;
  });
}

std::optional<CaseTestOptions> test_options_from(const std::optional<py::tuple>& cases) {
  return cases ? std::optional(with_cases(CaseTestOptions(), *cases)) : std::nullopt;
}

// It reads the cases once, though both forms of a report ask it.
ClaimTest test_once(const Program& program, const std::optional<CaseTestOptions>& options,
                    Warnings& warnings) {
  if (!options) return {};
  return [&, tests = std::make_shared<std::optional<std::vector<CaseTest>>>()](auto claims) {
    if (!*tests) *tests = test_claims(program, claims, *options, warnings);
    return **tests;
  };
}

SeparationQuestion question_of(const Program& program, const Texts& left, const Texts& right,
                               const Texts& given) {
  SeparationQuestion question = program.parse_question(left.at(0), right.at(0), given);
  question.left = program.parse_targets(left);
  question.right = program.parse_targets(right);
  return question;
}

Texts names_in(const Model& model, const std::vector<VarId>& variables) {
  Texts names;
  for (const VarId v : variables) names.push_back(model.name_of(v));
  return names;
}

bool are_separated(const CoreModel& model, const Texts& left, const Texts& right,
                   const Texts& given, const Limits& limits) {
  return call(limits, [&](const Context& context, Warnings&) {
    const Program& program = model.shared.program();
    return test_separation(program.model(), question_of(program, left, right, given),
                           program.evidence(), {}, context)
        .separated;
  });
}

Texts blanket_of(const CoreModel& model, const Texts& targets, const Limits& limits) {
  return call(limits, [&](const Context& context, Warnings&) {
    const Program& program = model.shared.program();
    return names_in(program.model(),
                    markov_blanket(program.model(), program.parse_targets(targets), context));
  });
}

std::optional<Texts> separator_of(const CoreModel& model, const Texts& left, const Texts& right,
                                  const Texts& given, const Texts& excluded, const Limits& limits) {
  return call(limits, [&](const Context& context, Warnings&) {
    const Program& program = model.shared.program();
    const auto found =
        smallest_separator(program.model(), question_of(program, left, right, given),
                           program.parse_targets(excluded), program.evidence(), context);
    return found ? std::optional(names_in(program.model(), *found)) : std::nullopt;
  });
}

Report report_separation(const CoreModel& model, const Texts& left, const Texts& right,
                         const Texts& given, const std::optional<py::tuple>& cases,
                         const Limits& limits) {
  const std::optional<CaseTestOptions> options = test_options_from(cases);
  return on_program(model, limits, false, [&](const Program& program, Warnings& warnings) {
    const SeparationQuestion question = question_of(program, left, right, given);
    const ClaimTest test = test_once(program, options, warnings);
    return in_both_forms(
        [&](OutputFormat format) { return separation_report(program, question, format, test); });
  });
}

Report report_independencies(const CoreModel& model, std::size_t limit,
                             const std::optional<py::tuple>& cases, const Limits& limits) {
  const std::optional<CaseTestOptions> options = test_options_from(cases);
  return on_program(model, limits, false, [&](const Program& program, Warnings& warnings) {
    const ClaimTest test = test_once(program, options, warnings);
    return in_both_forms(
        [&](OutputFormat format) { return independencies_report(program, limit, format, test); });
  });
}

Report report_effect(const CoreModel& model, const Texts& exposures, const Texts& outcomes,
                     const Texts& unobserved, const std::optional<Texts>& proposed,
                     std::optional<std::size_t> limit, const std::optional<py::tuple>& cases,
                     const Limits& limits) {
  EffectQuestion question{.limit = limit, .cases = test_options_from(cases)};
  return on_program(model, limits, false, [&](const Program& program, Warnings& warnings) {
    question.exposures = program.parse_targets(exposures);
    question.outcomes = program.parse_targets(outcomes);
    question.unobserved = program.parse_targets(unobserved);
    if (proposed) question.proposed = program.parse_targets(*proposed);
    const Effect effect = find_effect(program, question, warnings);
    if (question.cases) require_whole_table(program.model(), effect);
    return in_both_forms(
        [&](OutputFormat format) { return effect_report(program.model(), effect, format); });
  });
}

Report report_model(const CoreModel& model, const Texts& queries, const Limits& limits) {
  return on_program(model, limits, false, [&](Program& program, Warnings&) {
    const std::vector<Query> asked = select_queries(program, queries);
    program.check_numeric_assertions();
    return in_both_forms([&](OutputFormat format) { return model_report(program, asked, format); });
  });
}

Report report_comparison(const CoreModel& model, const Texts& engines, const Texts& queries,
                         const Limits& limits) {
  return on_program(model, limits, true, [&](Program& program, Warnings&) {
    const std::vector<Query> asked = select_queries(program, queries);
    program.warn_of_overrides(asked);
    const std::vector<Comparison> found = compare_named(program, asked, engines);
    return in_both_forms(
        [&](OutputFormat format) { return comparison_report(found, engines, format); });
  });
}

// The lists are those of a Drawing, from `path` on.
py::bytes draw_model(const CoreModel& model, const std::string& format, const std::string& view,
                     bool posteriors, const std::string& engine, const std::array<Texts, 6>& lists,
                     const Limits& limits) {
  const auto& [path, given, exposures, outcomes, adjusted, latent] = lists;
  const Drawing drawing{static_cast<View>(position_among(kViewNames, view, "view")),
                        posteriors,
                        engine,
                        path,
                        given,
                        exposures,
                        outcomes,
                        adjusted,
                        latent};
  return on_program(
      model, limits, posteriors || drawing.view == View::junction_tree,
      [&](const Program& program, Warnings&) { return draw_as(format, program, drawing); });
}

}  // namespace

void bind_reports(py::module_& module) {
  module.def("separated", are_separated);
  module.def("blanket", blanket_of);
  module.def("separator", separator_of);
  module.def("independence", report_separation);
  module.def("independencies", report_independencies);
  module.def("effect", report_effect);
  module.def("check", report_model);
  module.def("compare", report_comparison);
  module.def("draw", draw_model);
}

}  // namespace sepset::python
