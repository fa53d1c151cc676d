#include "compiler/independence/graph_questions.hpp"

#include <algorithm>
#include <array>

#include "compiler/model/lookup.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset {

using namespace structure;

// Bayes-ball from both sides in turn, until the balls meet or one has nowhere left to go.
class GraphQuestions::Rally {
 public:
  Rally(GraphQuestions& graph, const Roles& standing)
      : dag_(graph.dag_), standing_(standing), depths_(graph.depths_), marks_(graph.marks_) {}
  Rally(const Rally&) = delete;
  Rally& operator=(const Rally&) = delete;
  ~Rally() {
    for (const Node n : marked_) marks_[n] = 0;
  }

  // False if a variable already has another role.
  bool assign(const VarRanges& variables, std::uint8_t wanted) {
    bool distinct = true;
    for_each_variable(variables, [&](VarId v) {
      distinct = distinct && (marks_[v] & kRoles & ~wanted) == 0;
      deepest_ = std::max(deepest_, depths_[v]);
      mark(v, wanted);
      if (wanted != role::kGiven) enter(wanted == role::kLeft ? 0 : 1, v, kFromChild);
    });
    return distinct;
  }

  bool balls_meet() {
    while (!met_) {
      if (std::ranges::any_of(balls_, [](const Ball& b) { return b.next == b.queue.size(); }))
        return false;
      const std::array work{work_after_step(balls_[0]), work_after_step(balls_[1])};
      const std::size_t side = work[1] < work[0] ? 1 : 0;
      Ball& ball = balls_[side];
      ball.work = work[side];
      const Arrival arrival = ball.queue[ball.next++];
      for (const Node parent : up_from(arrival)) enter(side, parent, kFromChild);
      for (const Node child : down_from(arrival)) {
        // Further down there is nothing to bounce off.
        if (depths_[child] <= deepest_ || (standing_[child] & role::kAncestor) != 0)
          enter(side, child, kFromParent);
      }
    }
    return true;
  }

 private:
  static constexpr std::uint8_t kRoles = role::kSide | role::kGiven;
  // The left ball's marks. The right one's are the next two bits.
  static constexpr std::uint8_t kFromChild = 16;
  static constexpr std::uint8_t kFromParent = 32;

  struct Arrival {
    Node node;
    std::uint8_t way;
  };
  struct Ball {
    std::vector<Arrival> queue;
    std::size_t next = 0;
    std::size_t work = 0;
  };

  void mark(Node n, std::uint8_t bits) {
    if (marks_[n] == 0) marked_.push_back(n);
    marks_[n] |= bits;
  }

  [[nodiscard]] bool is_given(Node n) const {
    return ((marks_[n] | standing_[n]) & role::kGiven) != 0 && (marks_[n] & role::kSide) == 0;
  }
  [[nodiscard]] bool bounces(Node n) const {
    return is_given(n) || (standing_[n] & role::kLikelihood) != 0;
  }

  [[nodiscard]] std::span<const Node> up_from(Arrival at) const {
    const bool passes = at.way == kFromParent ? bounces(at.node) : !is_given(at.node);
    return passes ? dag_.parents(at.node) : std::span<const Node>();
  }
  [[nodiscard]] std::span<const Node> down_from(Arrival at) const {
    return is_given(at.node) ? std::span<const Node>() : dag_.children(at.node);
  }
  [[nodiscard]] std::size_t work_after_step(const Ball& ball) const {
    const Arrival at = ball.queue[ball.next];
    return ball.work + 1 + up_from(at).size() + down_from(at).size();
  }

  void enter(std::size_t side, Node n, std::uint8_t way) {
    const auto own = static_cast<std::uint8_t>(way << 2 * side);
    if ((marks_[n] & own) != 0) return;
    mark(n, own);
    balls_[side].queue.push_back({n, way});
    const int other = marks_[n] >> 2 * (1 - side);
    if ((other & kFromChild) != 0 && !is_given(n)) met_ = true;
    if ((other & kFromParent) != 0 && (way == kFromParent ? bounces(n) : !is_given(n))) met_ = true;
  }

  const Dag& dag_;
  const Roles& standing_;
  const Buffer<Index>& depths_;
  Buffer<std::uint8_t>& marks_;
  std::vector<Node> marked_;
  std::array<Ball, 2> balls_;
  Index deepest_ = 0;  // of the variables in the question
  bool met_ = false;
};

GraphQuestions::GraphQuestions(const Model& model, const Evidence& evidence, const Context& context)
    : model_(model), evidence_(evidence), context_(context), dag_(model, context) {}

namespace {

bool changes_graph(const SeparationQuestion& question, const Evidence& evidence) {
  return !question.intervened.empty() ||
         (question.given_observed &&
          (evidence.has_interventions() || !evidence.conditions().empty()));
}

}  // namespace

Separation GraphQuestions::explain(const SeparationQuestion& question, Span span) const {
  context_.throw_if_stopped();
  return changes_graph(question, evidence_)
             ? test_separation(model_, question, evidence_, span, context_)
             : test_separation_in(model_, dag_, question, evidence_, span);
}

std::vector<VarId> GraphQuestions::blanket(const std::vector<Target>& targets) {
  if (!blankets_) blankets_.emplace(dag_);
  std::vector<VarId> variables;
  for_each_variable(ranges_of(model_, targets), [&](VarId v) { variables.push_back(v); });
  return blankets_->find(variables, [](Node) { return true; });
}

void GraphQuestions::prepare_verdicts() {
  plain_ = blank_roles(dag_);
  observed_ = assign_roles(model_, dag_, {.given_observed = true}, evidence_, {});
  mark_ancestors(dag_, role::kEvidence, plain_);
  mark_ancestors(dag_, role::kEvidence, observed_);
  depths_.assign(dag_.size(), 0);
  for (const Node n : order_topologically(dag_.parent_lists()).parents_first) {
    for (const Node parent : dag_.parents(n))
      depths_[n] = std::max(depths_[n], depths_[parent] + 1);
  }
  marks_.assign(dag_.size(), 0);
}

bool GraphQuestions::are_separated(const SeparationQuestion& question, Span span) {
  context_.throw_if_stopped();
  if (marks_.empty()) prepare_verdicts();
  Rally rally(*this, question.given_observed ? observed_ : plain_);
  if (!changes_graph(question, evidence_) &&
      rally.assign(ranges_of(model_, question.given), role::kGiven) &&
      rally.assign(ranges_of(model_, question.left), role::kLeft) &&
      rally.assign(ranges_of(model_, question.right), role::kRight)) {
    return !rally.balls_meet();
  }
  return explain(question, span).separated;  // which refuses sets that overlap
}

}  // namespace sepset
