#include "compiler/grounding/reductions.hpp"

#include <algorithm>
#include <set>

namespace sepset::semantics {
namespace {

class ReductionFinder {
 public:
  explicit ReductionFinder(const Session& session) : session_(session) {}

  std::unordered_map<const ast::Expr*, Fold> run(const ast::Expr& root, Fold root_fold) && {
    pending_.emplace_back(&root, root_fold);
    while (!pending_.empty()) {
      const auto [expr, fold] = pending_.back();
      pending_.pop_back();
      std::visit([&, at = expr, how = fold](const auto& node) { open(node, *at, how); },
                 expr->node);
    }
    return std::move(found_);
  }

 private:
  void look_at(const ast::Expr& expr, Fold fold) { pending_.emplace_back(&expr, fold); }

  void open(const auto& /*node*/, const ast::Expr& /*expr*/, Fold /*fold*/) {}

  void open(const ast::Unary& unary, const ast::Expr& /*expr*/, Fold fold) {
    if (unary.op == ast::Op::negate && fold == Fold::sum) look_at(*unary.operand, fold);
    if (unary.op == ast::Op::logical_not && fold >= Fold::all)
      look_at(*unary.operand, fold == Fold::all ? Fold::none : Fold::all);
  }

  void open(const ast::Chain& chain, const ast::Expr& /*expr*/, Fold fold) {
    const auto suits = [&](ast::Op op) {
      using enum ast::Op;
      if (fold >= Fold::all) return op == logical_and || op == logical_or;
      return op == multiply || op == divide || (fold == Fold::sum && (op == add || op == subtract));
    };
    if (!std::ranges::all_of(chain.ops, suits)) return;
    for (std::size_t k = 0; k < chain.operands.size(); ++k) {
      if (k == 0 || chain.ops[k - 1] != ast::Op::divide) look_at(chain.operands[k], fold);
    }
  }

  void open(const ast::If& branch, const ast::Expr& /*expr*/, Fold fold) {
    look_at(*branch.then, fold);
    look_at(*branch.otherwise, fold);
  }

  void open(const ast::Table& table, const ast::Expr& /*expr*/, Fold fold) {
    for (const ast::TableRow& row : table.rows) look_at(*row.value, fold);
  }

  void open(const ast::Call& call, const ast::Expr& expr, Fold fold) {
    const std::string& name = call.function.text;
    const Global* global = session_.find(name);
    if (const ast::FnDecl* function = global != nullptr ? global->function() : nullptr) {
      if (seen_.emplace(function, fold).second) look_at(function->body, fold);
      return;
    }
    if (call.arguments.size() != 1 || call.arguments[0].name) return;
    const ast::Expr& argument = *call.arguments[0].value;
    if (fold == Fold::product && name == "exp") look_at(argument, Fold::sum);
    constexpr std::string_view kNames[] = {"sum", "product", "all", "any"};
    if (name != kNames[static_cast<int>(fold)] && (fold != Fold::sum || name != "mean")) return;
    found_.emplace(&expr, fold);
    if (const auto* generator = std::get_if<ast::Comprehension>(&argument.node))
      look_at(*generator->body, fold);
  }

  const Session& session_;
  std::vector<std::pair<const ast::Expr*, Fold>> pending_;
  std::set<std::pair<const ast::FnDecl*, Fold>> seen_;
  std::unordered_map<const ast::Expr*, Fold> found_;
};

}  // namespace

Fold fold_of(ast::Potential::Kind kind) {
  using Kind = ast::Potential::Kind;
  return kind == Kind::energy ? Fold::sum : kind == Kind::factor ? Fold::product : Fold::all;
}

std::unordered_map<const ast::Expr*, Fold> find_reductions(const Session& session,
                                                           const ast::Potential& statement) {
  return ReductionFinder(session).run(statement.value, fold_of(statement.kind));
}

}  // namespace sepset::semantics
