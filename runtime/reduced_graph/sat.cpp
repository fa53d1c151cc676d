#include "runtime/reduced_graph/sat.hpp"

#include <algorithm>
#include <cadical.hpp>
#include <cmath>

#include "runtime/support/memory.hpp"

namespace sepset::reduced {

// A variable of two states is one Boolean, and any other has one per state.
class SatSolver::Clauses : public CaDiCaL::Terminator {
 public:
  Clauses(const ReducedGraph& graph, const Context& context)
      : graph_(graph), context_(context), first_(graph.variable_count(), 0) {
    encode();                                // only to count
    constexpr double kBytesPerLiteral = 50;  // with its share of the clause and its watches
    bytes_ = kBytesPerBoolean * booleans_ + kBytesPerLiteral * literals_;
    context.require_memory(2 * bytes_, "the search for a possible state");

    solver_ = std::make_unique<CaDiCaL::Solver>();
    // A release that lacks an option ignores it.
    solver_->set("quiet", 1);
    solver_->set("lucky", 0);   // "all off" would come before the wish
    solver_->set("factor", 0);  // it would number Booleans of its own among ours
    solver_->connect_terminator(this);
    std::ranges::fill(first_, 0);
    booleans_ = 0;
    literals_ = 0;
    encode();
  }

  // Collecting garbage takes a second copy of the clauses.
  bool terminate() override { return context_.should_stop() || memory_left(context_) < bytes_ / 2; }

  Verdict solve(std::span<State> states, double most_work,
                std::span<const Assumption> assumptions) {
    if (!complete_) return Verdict::unknown;
    for (const auto [v, state] : assumptions) {
      if (graph_.unary_of(v)[state] == kInfinity) return Verdict::impossible;
    }
    // A conflict takes longer in a larger formula, but far less than in proportion.
    const double conflicts = std::min(most_work / (1e4 + 100 * std::sqrt(literals_)), 1e9);
    // A solver that must follow the wish forgets its progress at each restart, so it is soon freed.
    constexpr double kWishfulConflicts = 1000;
    for_each_wish(states, [&](int wish) { solver_->phase(wish); });
    Verdict verdict = run(std::min(conflicts, kWishfulConflicts), assumptions);
    if (verdict == Verdict::unknown && conflicts > kWishfulConflicts) {
      for_each_wish(states, [&](int wish) { solver_->unphase(wish); });
      verdict = run(conflicts - kWishfulConflicts, assumptions);
    }
    if (verdict != Verdict::possible) return verdict;
    for (VarId v = 0; v < states.size(); ++v) states[v] = read(v, states[v]);
    for (const auto [v, state] : assumptions) {
      if (first_[v] == 0) states[v] = state;
    }
    return verdict;
  }

 private:
  static constexpr State kMostPairwise = 6;
  static constexpr double kBytesPerBoolean = 300;

  [[nodiscard]] int literal(VarId v, State state) const {
    if (graph_.states(v) == 2) return state == 1 ? first_[v] : -first_[v];
    return first_[v] + state;
  }

  template <class Visit>
  void for_each_wish(std::span<const State> states, Visit visit) const {
    for (VarId v = 0; v < states.size(); ++v) {
      for (State s = 0; first_[v] != 0 && s < graph_.states(v); ++s) {
        visit(s == states[v] ? literal(v, s) : -literal(v, s));
        const int rung = first_[v] + graph_.states(v) + s - 1;
        if (graph_.states(v) > kMostPairwise && s > 0) visit(states[v] <= s ? rung : -rung);
      }
    }
    for (const auto& [f, first] : listed_) {
      const auto wished = graph_.point(f, states.data());
      const State* const end = wished.data() + graph_.scope(f).size();
      int boolean = first;
      graph_.for_each_allowed(f, [&](const auto* tuple) {
        const auto same = [](State a, auto b) { return a == static_cast<State>(b); };
        visit(std::equal(wished.data(), end, tuple, same) ? boolean : -boolean);
        ++boolean;
      });
    }
  }

  Verdict run(double conflicts, std::span<const Assumption> assumptions) {
    constexpr int kSatisfiable = 10;
    constexpr int kUnsatisfiable = 20;
    for (const auto [v, state] : assumptions) {
      if (first_[v] != 0) solver_->assume(literal(v, state));
    }
    solver_->limit("conflicts", 1 + static_cast<int>(conflicts));
    const int status = solver_->solve();
    if (status == kSatisfiable) return Verdict::possible;
    return status == kUnsatisfiable ? Verdict::impossible : Verdict::unknown;
  }

  [[nodiscard]] State read(VarId v, State wish) const {
    const std::span<const double> unary = graph_.unary_of(v);
    if (first_[v] == 0) return unary[wish] < kInfinity ? wish : least_state(unary);
    if (unary.size() == 2) return solver_->val(first_[v]) > 0 ? 1 : 0;
    State state = 0;
    while (solver_->val(literal(v, state)) < 0) ++state;
    return state;
  }

  void add(std::span<const int> clause) {
    literals_ += static_cast<double>(clause.size());
    if (!solver_) return;
    for (const int member : clause) solver_->add(member);
    solver_->add(0);
  }
  void add(std::initializer_list<int> clause) { add(std::span(clause.begin(), clause.size())); }

  int new_booleans(std::size_t count) {
    if (static_cast<double>(booleans_) + static_cast<double>(count) > 1e9) {
      throw NoAnswer(NoAnswer::Reason::too_large,
                     "the search for a possible state takes at most a billion Booleans");
    }
    booleans_ += static_cast<int>(count);
    return booleans_ - static_cast<int>(count) + 1;
  }

  void encode() {
    for (std::uint32_t f = 0; f < graph_.factor_count() && complete_; ++f) {
      if (!graph_.table_of(f).has_zeros()) continue;
      complete_ = f % 256 != 0 || !context_.should_stop();
      for (const Edge& edge : graph_.scope(f)) declare(edge.variable);
      const Table& table = graph_.table_of(f);
      if (table.runs != nullptr || (table.sparse && graph_.scope(f).size() > 2)) {
        allow_tuples(f);
      } else {
        forbid_rows(graph_.scope(f), graph_.energies_of(f));
      }
    }
  }

  // Exactly one possible state. Many exclude each other by a ladder (Sinz 2005), not pair by pair.
  void declare(VarId v) {
    if (first_[v] != 0) return;
    const State states = graph_.states(v);
    first_[v] = new_booleans(states == 2 ? 1 : states);
    std::vector<int> any;
    for (State s = 0; s < states; ++s) {
      any.push_back(literal(v, s));
      if (graph_.unary_of(v)[s] == kInfinity) add({-any[s]});
    }
    add(any);
    for (State s = 1; states > 2 && states <= kMostPairwise && s < states; ++s) {
      for (State r = 0; r < s; ++r) add({-any[r], -any[s]});
    }
    for (int s = 1, before = any[0]; states > kMostPairwise && s < states; ++s) {
      const int so_far = new_booleans(1);
      add({-before, -any[s]});
      add({-before, so_far});
      add({-any[s], so_far});
      before = so_far;
    }
  }

  // A Boolean per allowed tuple, which implies its states. Each state needs one of its tuples.
  void allow_tuples(std::uint32_t f) {
    const Table& table = graph_.table_of(f);
    const std::span<const Edge> scope = graph_.scope(f);
    const int first = new_booleans(table.allowed);
    if (!solver_)
      context_.require_memory(kBytesPerBoolean * booleans_, "the search for a possible state");
    if (solver_) listed_.emplace_back(f, first);
    for (std::size_t c = 0; c < scope.size(); ++c) {
      std::vector<std::vector<int>> supports(scope[c].states);
      int boolean = first;
      graph_.for_each_allowed(f, [&](const auto* tuple) {
        const auto s = static_cast<State>(tuple[c]);
        supports[s].push_back(boolean++);
        add({-supports[s].back(), literal(scope[c].variable, s)});
      });
      for (State s = 0; s < scope[c].states; ++s) {
        supports[s].push_back(-literal(scope[c].variable, s));
        add(supports[s]);
      }
    }
  }

  // The zeros of the part of a table that is left once the states denied in row_ are given.
  void forbid_rows(std::span<const Edge> axes, const double* energies) {
    const auto [v, states, stride] = axes.front();
    const auto forbidden = [](double energy) { return energy == kInfinity; };
    const auto same_zeros = [&](double a, double b) { return forbidden(a) == forbidden(b); };
    const std::span part(energies, std::size_t{stride} * states);
    const auto zeros = std::ranges::count_if(part, forbidden);
    if (zeros == 0) return;
    if (zeros == std::ssize(part)) return add(row_);
    if (axes.size() == 1 && 2 * zeros > states) {
      const std::size_t given = row_.size();
      for (State s = 0; s < states; ++s) {
        if (!forbidden(part[s])) row_.push_back(literal(v, s));
      }
      add(row_);
      row_.resize(given);
    } else if (std::equal(part.begin() + stride, part.end(), part.begin(), same_zeros)) {
      forbid_rows(axes.subspan(1), energies);  // v makes no difference here
    } else {
      for (State s = 0; s < states; ++s) {
        row_.push_back(-literal(v, s));
        if (axes.size() > 1) {
          forbid_rows(axes.subspan(1), energies + std::size_t{stride} * s);
        } else if (forbidden(part[s])) {
          add(row_);
        }
        row_.pop_back();
      }
    }
  }

  const ReducedGraph& graph_;
  const Context& context_;
  std::vector<int> first_;  // per variable: its first Boolean, or 0 if no zeros bear on it
  std::vector<std::pair<std::uint32_t, int>> listed_;  // a factor, and its first tuple's Boolean
  std::vector<int> row_;
  int booleans_ = 0;
  double literals_ = 0;
  double bytes_ = 0;
  bool complete_ = true;  // else a stop cut the encoding short
  std::unique_ptr<CaDiCaL::Solver> solver_;
};

SatSolver::SatSolver(const ReducedGraph& graph, const Context& context)
    : clauses_(std::make_unique<Clauses>(graph, context)) {}

SatSolver::~SatSolver() = default;

Verdict SatSolver::solve(std::span<State> states, double most_work,
                         std::span<const Assumption> assumptions) {
  return clauses_->solve(states, most_work, assumptions);
}

}  // namespace sepset::reduced
