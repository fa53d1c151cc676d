#include <fmt/core.h>

#include <algorithm>

#include "compiler/independence/dag.hpp"
#include "compiler/pictures/canvas.hpp"

namespace sepset {
namespace {

using namespace pictures;

// One edge of the way that a view draws a step of a path.
struct Hop {
  EdgeKind edge;
  NodeKind arrives_at = NodeKind::variable;
  bool against_arrow = false;
};

// The ways that the views draw a step, from the parent if it has one. The last is the moral
// graph's.
std::vector<std::vector<Hop>> drawings_of(Step step) {
  using enum EdgeKind;
  if (step == Step::undirected)
    return {{{undirected}}, {{undirected, NodeKind::term}, {undirected}}};
  if (step == Step::confounded) {
    return {{{confounded}},
            {{directed, NodeKind::conditional, true},
             {undirected, NodeKind::hidden},
             {undirected, NodeKind::conditional},
             {directed}},
            {{undirected}}};
  }
  return {{{directed}}, {{undirected, NodeKind::conditional}, {directed}}, {{undirected}}};
}

class Highlighter {
 public:
  explicit Highlighter(Picture& picture) : picture_(picture), edges_at_(picture.nodes.size()) {
    for (Picture::Edge& edge : picture.edges) {
      edges_at_[edge.from].push_back(&edge);
      edges_at_[edge.to].push_back(&edge);
    }
  }

  void highlight(const Separation& separation) {
    std::optional<std::tuple<std::size_t, std::size_t, Step>> previous;
    for (std::size_t i = 0; i < separation.steps.size(); ++i) {
      std::size_t from = node_of(separation.path[i]);
      std::size_t to = node_of(separation.path[i + 1]);
      const Step step = separation.steps[i];
      // In plate notation, a long path goes round one loop again and again.
      if (previous == std::tuple(from, to, step)) continue;
      previous = {from, to, step};
      if (step == Step::to_parent) std::swap(from, to);
      for (const std::vector<Hop>& hops : drawings_of(step)) {
        if (follow(from, hops, to)) break;
      }
    }
  }

 private:
  [[nodiscard]] std::size_t node_of(VarId v) const {
    const auto found = std::ranges::partition_point(picture_.nodes, [&](const Picture::Node& node) {
      return node.kind == NodeKind::variable && node.variables.end() <= v;
    });
    return found - picture_.nodes.begin();
  }

  bool follow(std::size_t at, std::span<const Hop> hops, std::size_t goal) {
    const auto leads_on = [&](Picture::Edge* edge) {
      const Hop& hop = hops.front();
      const std::size_t next = edge->from == at ? edge->to : edge->from;
      if (edge->kind != hop.edge || picture_.nodes[next].kind != hop.arrives_at) return false;
      if (hop.edge == EdgeKind::directed && (edge->from == at) == hop.against_arrow) return false;
      if (!follow(next, hops.subspan(1), goal)) return false;
      edge->highlighted = true;
      return true;
    };
    const bool arrived = hops.empty() ? at == goal : std::ranges::any_of(edges_at_[at], leads_on);
    if (arrived) picture_.nodes[at].highlighted = true;
    return arrived;
  }

  Picture& picture_;
  std::vector<std::vector<Picture::Edge*>> edges_at_;
};

}  // namespace

void show_separation(Picture& picture, const Model& model, const SeparationQuestion& question,
                     const Evidence& evidence, const Context& context) {
  SeparationQuestion drawn = question;  // the picture lacks the arrows into these
  for_each_variable(evidence.intervened(),
                    [&](VarId v) { drawn.intervened.push_back({model.declaration_of(v), v}); });
  const Separation separation = test_separation(model, drawn, evidence, {}, context);
  Highlighter(picture).highlight(separation);

  const structure::Roles roles =
      assign_roles(model, structure::Dag(model, context), drawn, evidence, {});
  // Posteriors rest on all the evidence, so beside them every observed value stays.
  const bool has_bars = std::ranges::any_of(
      picture.nodes, [](const Picture::Node& node) { return !node.bars.empty(); });
  for (Picture::Node& node : picture.nodes) {
    const auto first = roles.begin() + node.variables.first;
    const auto count = [&](std::uint8_t wanted) {
      return std::count_if(first, first + node.variables.count,
                           [&](std::uint8_t role) { return (role & wanted) != 0; });
    };
    node.observed = share_observed(count(structure::role::kGiven), node.variables.count);
    if (count(structure::role::kLikelihood) > 0) node.observed = Picture::Node::Observed::partly;
    if (node.observed == Picture::Node::Observed::no && !has_bars) node.value.clear();
    if (separation.separated && count(structure::role::kSide) > 0) node.highlighted = true;
  }

  picture.caption.push_back(separation.separated
                                ? "separated"
                                : fmt::format("open path: {}", describe_path(model, separation)));
  picture.caption.insert(picture.caption.end(), separation.explanation.begin(),
                         separation.explanation.end());
}

}  // namespace sepset
