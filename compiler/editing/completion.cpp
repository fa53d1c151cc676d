// Completion goes by the tokens before the cursor, since that statement seldom parses.
#include <algorithm>
#include <set>

#include "compiler/checking/builtins.hpp"
#include "compiler/editing/name_index.hpp"
#include "compiler/syntax/quote.hpp"
#include "runtime/dispatch/engines.hpp"

namespace sepset {
namespace {

class Completer {
 public:
  Completer(const NameIndex& index, const Symbols& symbols, std::size_t offset)
      : index_(index), symbols_(symbols), offset_(offset) {
    for (const syntax::Token& token : index.tokens.items) {
      if (token.begin >= offset || token.is(EndOfFile)) break;
      in_text_ = token.is(Comment, ForeignComment)
                     ? offset <= token.end
                     : token.is(String, NumberList) && offset < token.end;
      in_text_ |= token.is(Unterminated) && offset <= token.end && index.word(token)[0] == '"';
      const bool is_word = token.is(Name, Unterminated, Param, Import) || token.is_keyword();
      if ((!is_word || token.end < offset) && !token.is(Comment)) before_.push_back(token);
    }
  }

  std::vector<Completion> run() && {
    if (in_text_ || back(0).is(Var, Const, Type, Data, Fn, Param, Query, Plate, For, Import))
      return {};
    const std::size_t open = find_open_bracket();
    const bool starts_argument = back(0).is(LeftParen, Comma) && back(open).is(LeftParen);
    if (back(0).is(Dot)) {
      add_members(back(1), NameKind::field);
      if (!index_.globals.contains(index_.word(back(1)))) {
        for (const std::string_view field : {"row", "col", "slice"}) add(field, NameKind::field);
      }
    } else if (back(0).is(Using)) {
      for (const EngineInfo& engine : engines()) add(engine.name, NameKind::engine, engine.help);
    } else if (starts_argument && back(open + 2).is(Using)) {
      const EngineInfo* engine = find_engine(index_.word(back(open + 1)));
      for (const auto& option :
           engine ? std::span(engine->options) : std::span<const OptionOf<Engine>>())
        add(option.name, NameKind::field, option.wanted);
    } else if ((back(0).is(Assign) && back(2).is(Query)) || back(0).is(Assert) ||
               (back(0).is(Not) && back(1).is(Assert))) {
      for (const QueryKind& kind : query_kinds()) add(kind.name, NameKind::query_kind, kind.help);
    } else {
      add_for_expression();
    }
    return std::move(found_);
  }

 private:
  using enum syntax::Kind;

  // The token so many before the word that is being written.
  [[nodiscard]] syntax::Token back(std::size_t k) const {
    return k < before_.size() ? before_[before_.size() - 1 - k] : syntax::Token{Newline};
  }

  // How far back the bracket is that holds the tokens from `k` on.
  [[nodiscard]] std::size_t find_open_bracket(std::size_t k = 0) const {
    for (int depth = 0; k < before_.size(); ++k) {
      if (back(k).closes()) ++depth;
      if (back(k).opens() && depth-- == 0) break;
    }
    return k;
  }

  void add(std::string_view text, NameKind kind, std::string_view detail = {}) {
    if (taken_.emplace(text).second)
      found_.push_back({std::string(text), kind, std::string(detail)});
  }

  void add_members(const syntax::Token& owner, NameKind kind) {
    const auto symbol = symbols_.find(index_.word(owner));
    if (symbol == symbols_.end() ||
        (symbol->second.kind != Symbol::Kind::variable) != (kind == NameKind::field))
      return;
    for (const std::string& member : symbol->second.members) {
      // A state that is also a declared name is written as a string.
      const bool clashes = kind == NameKind::state && index_.globals.contains(member);
      add(clashes ? quote_string(member) : quote_name(member), kind, symbol->first);
    }
  }

  // From token `last` back to the start of its line: `i in`, `(p, q) in`, a function's arguments.
  void add_bound_in_line(std::size_t last) {
    std::size_t start = last;
    while (!back(start).is(Newline, Semicolon)) ++start;
    const bool defines = start > 0 && back(start - 1).is(Fn);
    bool binds = false;
    for (std::size_t k = last; k < start; ++k) {
      if (binds && back(k).is(Name)) add(quote_name(index_.word(back(k))), NameKind::local);
      binds = back(k).is(In) || (defines && back(k).is(Assign)) ||
              (binds && back(k).is(RightParen, Wildcard)) ||
              (binds && back(k).is(Name, Comma) && back(find_open_bracket(k)).is(LeftParen) &&
               !back(k + 1).is(For));
    }
  }

  // A plate that is not yet closed is in no tree.
  void add_locals() {
    for (const NameIndex::Id id : index_.locals_at(offset_))
      add(quote_name(index_.entities[id].name), NameKind::local);
    add_bound_in_line(0);
    for (std::size_t k = find_open_bracket(); k < before_.size(); k = find_open_bracket(k + 1))
      add_bound_in_line(k);
  }

  void add_builtins(bool distributions) {
    for (const semantics::Builtin& builtin : semantics::builtins()) {
      if ((builtin.family != nullptr) != distributions) continue;
      add(builtin.name, distributions ? NameKind::distribution : NameKind::builtin,
          signature_of(builtin.name));
    }
  }

  void add_for_expression() {
    if (back(0).is(Equal, NotEqual, Assign))
      add_members(back(back(1).is(RightBracket) ? find_open_bracket(2) + 1 : 1), NameKind::state);
    if (back(0).is(Tilde)) add_builtins(true);
    add_locals();
    for (const NameIndex::Entity& entity : index_.entities) {
      if (entity.kind >= NameKind::local || entity.kind == NameKind::query) continue;
      const auto symbol = symbols_.find(entity.name);
      add(quote_name(entity.name), entity.kind,
          symbol != symbols_.end() ? symbol->second.description : "");
    }
    for (const NameIndex::Entity& entity : index_.entities) {
      if (entity.kind == NameKind::state && entity.declaration.source != nullptr)
        add(quote_name(entity.name), entity.kind);
    }
    for (const std::string_view keyword : keywords()) add(keyword, NameKind::keyword);
    for (const std::string_view keyword : {"param", "import"}) add(keyword, NameKind::keyword);
    for (const std::string_view domain : {"bool", "real", "int", "positive", "probability"})
      add(domain, NameKind::type);
    for (const std::string_view constant : {"pi", "inf"}) add(constant, NameKind::constant);
    add_builtins(true);
    add_builtins(false);
  }

  const NameIndex& index_;
  const Symbols& symbols_;
  std::size_t offset_;
  std::vector<syntax::Token> before_;
  bool in_text_ = false;  // a comment, a string or a list of numbers
  std::set<std::string> taken_;
  std::vector<Completion> found_;
};

}  // namespace

std::vector<Completion> Document::complete(std::size_t offset, const Symbols& symbols) const {
  return Completer(names(), symbols, offset).run();
}

}  // namespace sepset
