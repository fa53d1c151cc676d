#include <fmt/core.h>

#include <algorithm>

#include "compiler/api/answering.hpp"
#include "compiler/api/default_targets.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

// A query, and the node of each of its targets.
struct NodeQuery {
  Query query;
  std::vector<Picture::Node*> nodes;
};

void show_answer(Picture& picture, const Program& program, const NodeQuery& asked) {
  if (asked.nodes.empty()) return;
  const Model& model = program.model();
  Stats stats;
  const Answer answer =
      answer_query(model, program.evidence(), asked.query, program.context(), stats);
  const std::vector<TargetResult> results = results_by_target(model, answer);
  const bool numbers = answer.kind == Query::Kind::summary;
  for (std::size_t t = 0; t < results.size(); ++t) {
    if (numbers) {
      asked.nodes[t]->value = mean_and_sd_text(results[t].summary(0));
    } else {
      show_posterior(*asked.nodes[t], *results[t].domain, results[t].distribution(0));
    }
  }
  if (numbers) picture.caption.emplace_back("a hidden number shows its mean ± its sd");
  const std::string doubt =
      fmt::format("the posteriors are approximate, from {}{}", answer.summary.engine,
                  answer.summary.converged == false ? ", which did not converge" : "");
  if (!answer.summary.exact && std::ranges::count(picture.caption, doubt) == 0)
    picture.caption.push_back(doubt);
}

}  // namespace

void show_posteriors(Picture& picture, const Program& program, const Engine& engine) {
  const Model& model = program.model();
  NodeQuery states{{.name = "posteriors", .engine = engine}};
  NodeQuery numbers{{.name = "posteriors", .kind = Query::Kind::summary, .engine = engine}};
  std::vector<bool> matters(model.variables.size());
  for (const Target& target : default_numbers(model, program.evidence(), Query::Kind::summary))
    matters[target.variable] = true;
  bool arrays = false;
  for (Picture::Node& node : picture.nodes) {
    if (node.variables.count == 0 || node.observed == Picture::Node::Observed::wholly) continue;
    const std::size_t declaration = model.declaration_of(node.variables.first);
    const Variable& variable = model.variables[declaration];
    // A variable without a domain is asked about too, so that the error says what is missing.
    if (variable.domain.kind() >= Domain::Kind::real && !matters[declaration]) continue;
    arrays = arrays || node.variables.count > 1;
    if (node.variables.count > 1) continue;
    NodeQuery& asked = matters[declaration] ? numbers : states;
    asked.query.targets.push_back({declaration});
    if (!variable.axes.empty()) asked.query.targets.back().element = node.variables.first;
    asked.nodes.push_back(&node);
  }
  if (states.nodes.empty() && numbers.nodes.empty() && arrays) {
    throw InputError("this view draws each array as one node, so it has no place for posteriors",
                     std::string(vocabulary().unroll));
  }
  show_answer(picture, program, states);
  show_answer(picture, program, numbers);
}

}  // namespace sepset
