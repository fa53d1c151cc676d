#include "compiler/estimation/derived_numbers.hpp"

#include <utility>

#include "compiler/lowering/draw_values.hpp"

namespace sepset {

void derive_numbers(const Question& question, std::span<const Quantity> quantities,
                    std::size_t kept, Answer& answer) {
  const Context& context = question.context;
  VarRanges drawn;
  for (const Target& target : answer.targets) drawn.push_back(question.model.range_of(target));
  std::vector<const Quantity*> all;
  all.reserve(quantities.size());
  for (const Quantity& quantity : quantities) all.push_back(&quantity);
  const semantics::DrawValues values(all, drawn, question.model, question.evidence, context);
  const std::size_t width = count_variables(drawn);
  const std::size_t count = values.count();
  context.require_memory(static_cast<double>(answer.count * count) * sizeof(double), "the answer");
  const std::vector<State> states = std::exchange(answer.states, {});
  answer.numbers.resize(answer.count * count);
  semantics::ErrorList().run([&] {
    for (std::size_t row = 0; row < answer.count; ++row) {
      if (row > 0 && !answer.summary.stopped) context.throw_if_stopped();
      const std::span own = std::span(states).subspan(row * width, width);
      values.evaluate(own, std::span(answer.numbers).subspan(row * count, count));
      answer.states.insert(answer.states.end(), own.begin(), own.first(kept).end());
    }
  });
}

}  // namespace sepset
