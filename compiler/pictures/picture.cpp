#include "compiler/pictures/picture.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/model/diagram.hpp"
#include "compiler/pictures/canvas.hpp"

namespace sepset {

namespace {

Picture draw_view(const Model& model, View view, const Evidence& evidence, const Context& context) {
  pictures::Canvas canvas(model, evidence, view);
  switch (view) {
    case View::model:
      draw_plates(canvas, model);
      break;
    case View::unrolled:
      draw_unrolled(canvas, model);
      break;
    case View::moral:
      draw_moral(canvas, model, context);
      break;
    case View::factor:
      draw_factors(canvas, model, context);
      break;
    case View::junction_tree:
      draw_junction_tree(canvas, model, evidence, context);
      break;
  }
  const bool has_arrays = !canvas.picture.boxes.empty();
  if (view != View::junction_tree && !has_arrays) pictures::arrange(canvas.picture, model);
  show_marks(canvas.picture, model.marks);
  return std::move(canvas.picture);
}

}  // namespace

Picture draw(const Model& model, View view, const Evidence& evidence, const Context& context) {
  if (!evidence.has_interventions() && evidence.conditions().empty() && evidence.wordings().empty())
    return draw_view(model, view, evidence, context);
  Model changed = Mutilation(model, evidence.intervened()).model();
  if (view == View::junction_tree) add_conditions(changed, evidence);
  Picture picture = draw_view(changed, view, evidence, context);
  if (evidence.has_interventions())
    picture.caption.push_back("under " + describe_interventions(model, evidence));
  std::vector<std::string> given;
  for (const auto& [v, text] : evidence.wordings()) given.push_back(text);
  for (const Condition& condition : evidence.conditions()) given.push_back(condition.text);
  if (!given.empty()) {
    picture.caption.push_back(
        "given " + list_some(given.size(), [&](std::size_t i) { return "'" + given[i] + "'"; }));
  }
  return picture;
}

void show_marks(Picture& picture, const CausalMarks& marks) {
  for (Picture::Node& node : picture.nodes) {
    node.marks = 0;
    for (std::size_t k = 0; k < kMarkKinds.size(); ++k) {
      const std::vector<VarId>& marked = marks.*kMarkKinds[k].variables;
      const auto first = std::ranges::lower_bound(marked, node.variables.first);
      if (first != marked.end() && node.variables.contains(*first)) node.marks |= 1U << k;
    }
  }
}

void show_posterior(Picture::Node& node, const Domain& domain, std::span<const double> posterior) {
  constexpr std::size_t kMaxBars = 8;
  std::vector<State> states(posterior.size());
  std::iota(states.begin(), states.end(), 0);
  double rest = 0;
  if (states.size() > kMaxBars) {
    std::ranges::sort(states, [&](State a, State b) {
      return std::pair(-posterior[a], a) < std::pair(-posterior[b], b);
    });
    for (; states.size() >= kMaxBars; states.pop_back()) rest += posterior[states.back()];
    std::ranges::sort(states);
  }
  for (const State state : states) node.bars.push_back({domain.text(state), posterior[state]});
  if (states.size() < posterior.size()) {
    node.bars.push_back({fmt::format("({} others)", posterior.size() - states.size()), rest});
  }
}

}  // namespace sepset
