#include "compiler/syntax/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "compiler/diagnostics/unicode.hpp"
#include "compiler/limits.hpp"

namespace sepset::syntax {
namespace {

using enum Kind;
using Within = Failure::Within;

struct Slip {
  std::string_view text;
  std::string_view hint;
};

// Other languages' operators, and the signs that word processors put in. Longer ones come first.
constexpr auto kSigns = std::to_array<Slip>({
    {"===", "write '=='"},
    {"...", "a range is 'a..b' with its end, or 'a..<b' without"},
    {"..=", "'a..b' already includes its end"},
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"**", "a power is written with '^'"},
    {"<>", "write '!='"},
    {"~=", "write '!='"},
    {"=<", "write '<='"},
    {"=>", "write '>=' to compare, or ':' after a table row's keys"},
    {"+=",
     "nothing is reassigned; 'energy e' adds a term to the model, and 'sum(... for i in ...)' adds "
     "numbers up"},
    {"<-", "an edge runs from left to right, 'a -> b'; a definition is written with ':='"},
    {"&", "write 'and'"},
    {"!", "write 'not'"},
    {"?", "a choice is written 'if c then a else b'"},
    {"'", "a string goes in double quotes, and an unusual name in backticks"},
    {"\\", "a line goes on by itself after an operator or a comma, and inside '(' or '['"},
    {"“", "use straight double quotes (\")"},
    {"”", "use straight double quotes (\")"},
    {"„", "use straight double quotes (\")"},
    {"‘", "use straight double quotes (\")"},
    {"’", "use straight double quotes (\")"},
    {"−", "write '-'"},
    {"–", "write '-'"},
    {"—", "write '--'"},
    {"×", "write '*'"},
    {"·", "write '*'"},
    {"÷", "write '/'"},
    {"≤", "write '<='"},
    {"≥", "write '>='"},
    {"≠", "write '!='"},
    {"→", "write '->'"},
    {"↔", "write '<->'"},
    {"∼", "write '~'"},
    {"˜", "write '~'"},
    {"…", "write '..'"},
    {"∞", "write 'inf'"},
    {"∈", "write 'in' in a plate, and ':' before a domain"},
});

// Other languages' words at the start of a statement.
constexpr auto kWords = std::to_array<Slip>({
    {"for", "repeat statements with 'plate i in 0..<n { ... }'"},
    {"if",
     "'if' chooses between values, as in 'x ~ if c then A else B'; a plate's filter stays on "
     "the line of its 'plate'"},
    {"let", "declare a constant with 'const', and a variable with 'var'"},
    {"def", "declare a function with 'fn f(x) = ...'"},
    {"function", "declare a function with 'fn f(x) = ...'"},
    {"variable", "declare a variable with 'var'"},
    {"parameter", "declare a parameter with 'param'"},
    {"include", "bring another file in with 'import \"base.sep\"'"},
    {"evidence", "give evidence with 'observe x = value'"},
});

constexpr std::string_view kNoBlocks =
    "there are no blocks such as 'model { ... }'; statements stand in any order";

std::string_view closer_of(char opener) { return opener == '(' ? ")" : opener == '[' ? "]" : "}"; }

// Tries the specific explanations, and then the general one.
class Explainer {
 public:
  Explainer(const Tokens& tokens, const Failure& failure)
      : tokens_(tokens),
        failure_(failure),
        before_(neighbour(-1)),
        found_(neighbour(0)),
        after_(neighbour(1)) {}

  [[nodiscard]] Diagnostic explain() const {
    if (failure_.too_deep) return nested_too_deeply(tokens_.span(found_));
    for (const auto attempt :
         {&Explainer::foreign_text, &Explainer::bracket, &Explainer::number,
          &Explainer::observed_condition, &Explainer::keyword, &Explainer::statement_start,
          &Explainer::term, &Explainer::conditional}) {
      if (auto diagnostic = (this->*attempt)()) return *std::move(diagnostic);
    }
    return error(fmt::format("expected {}, found {}", describe_expected(), describe_found()),
                 hint());
  }

 private:
  using Attempt = std::optional<Diagnostic>;

  [[nodiscard]] Token neighbour(int offset) const {
    const std::size_t at = failure_.at + offset;
    return at < tokens_.items.size() ? tokens_.items[at] : Token{End};
  }
  [[nodiscard]] std::string_view text(const Token& token) const {
    return tokens_.span(token).text();
  }
  [[nodiscard]] Span span(const Token& first, const Token& last) const {
    return {tokens_.source, first.begin, last.end};
  }
  [[nodiscard]] bool expects(Kind kind) const { return failure_.expects(kind); }
  [[nodiscard]] bool expects_operand() const { return expects(NumberList); }
  [[nodiscard]] bool within(Within construct) const { return failure_.within == construct; }
  [[nodiscard]] bool touches_before() const {
    return before_.end == found_.begin && !before_.is(End);
  }
  [[nodiscard]] Diagnostic error(std::string message, std::string_view hint = {}) const {
    return error_at(tokens_.span(found_), std::move(message), std::string(hint));
  }

  [[nodiscard]] Attempt foreign_sign(std::uint32_t begin) const {
    const std::string_view rest = std::string_view(tokens_.source->text).substr(begin);
    for (const Slip& slip : kSigns) {
      const auto end = static_cast<std::uint32_t>(begin + slip.text.size());
      if (!rest.starts_with(slip.text) || end <= found_.begin) continue;
      return error_at(
          Span{tokens_.source, begin, end},
          slip.text == "'" ? "unexpected single quote" : fmt::format("unexpected '{}'", slip.text),
          std::string(slip.hint));
    }
    return std::nullopt;
  }

  [[nodiscard]] Attempt foreign_text() const {
    if (found_.is(End, Unclosed, EndOfFile)) return std::nullopt;
    if (found_.is(Unterminated)) {
      const char mark = text(found_)[0];
      return error(fmt::format("this {} is never closed", mark == '"' ? "string" : "name"),
                   fmt::format("end it with {} on the same line", mark));
    }
    if (found_.is(ForeignComment)) {
      const Span mark{tokens_.source, found_.begin, found_.begin + 2};
      const bool may_divide = mark.text() == "//" && before_.ends_operand();
      return error_at(mark, fmt::format("unexpected '{}'", mark.text()),
                      may_divide ? "a comment starts with '#'; whole division is 'floor(a / b)'"
                                 : "a comment starts with '#'");
    }
    if (Attempt sign = touches_before() ? foreign_sign(before_.begin) : std::nullopt) return sign;
    if (Attempt sign = foreign_sign(found_.begin)) return sign;
    if (!found_.is(Stray)) return std::nullopt;
    const std::uint32_t code = unicode::first_character(text(found_)).code;
    if (code == 0xA0 || code == 0x202F) {
      return error(fmt::format("unexpected no-break space (U+{:04X})", code),
                   "replace it with an ordinary space");
    }
    if (unicode::is_invisible(code)) {
      return error(fmt::format("unexpected invisible character (U+{:04X})", code),
                   "delete it, or replace it with an ordinary space");
    }
    return error(fmt::format("unexpected '{}'", text(found_)),
                 "a name with signs in it goes in backticks");
  }

  [[nodiscard]] Attempt bracket() const {
    if (!found_.closes()) return std::nullopt;
    if (found_.link == Token::kNoLink) {
      return error(fmt::format("this '{}' closes nothing", text(found_)));
    }
    const Span opener{tokens_.source, found_.link, found_.link + 1};
    const std::string_view closer = closer_of(opener.text()[0]);
    if (found_.is(Unclosed)) {
      return error_at(opener, fmt::format("this '{}' is never closed", opener.text()),
                      fmt::format("add a '{}' where it should end", closer));
    }
    if (text(found_) == closer) return std::nullopt;
    Diagnostic mismatch = error(fmt::format("expected '{}', found '{}'", closer, text(found_)));
    const Location opened = locate(opener);
    mismatch.notes.push_back(fmt::format("to close the '{}' at line {}, column {}", opener.text(),
                                         opened.line, opened.column));
    return mismatch;
  }

  [[nodiscard]] Attempt number() const {
    const auto bare_point = [&](const Token& first, const Token& last, std::string_view left,
                                std::string_view right) {
      return error_at(span(first, last), "a number needs digits on both sides of its point",
                      fmt::format("write '{}{}{}'", left, span(first, last).text(), right));
    };
    if (found_.is(Dot) && after_.is(Number) && found_.end == after_.begin) {
      return bare_point(found_, after_, "0", "");
    }
    if (before_.is(Dot) && neighbour(-2).is(Number) && !found_.is(Number)) {
      return bare_point(neighbour(-2), before_, "", "0");
    }
    const auto joined = [&](const Token& digits, const Token& letters) -> Attempt {
      if (!digits.is(Number) || !letters.is(Name) || digits.end != letters.begin) return {};
      const Span whole = span(digits, letters);
      return error_at(whole, fmt::format("'{}' is neither a number nor a name", whole.text()),
                      text(letters).starts_with('_')
                          ? "write a number without separators"
                          : fmt::format("write '{} * {}' to multiply, or `{}` for a name",
                                        text(digits), text(letters), whole.text()));
    };
    if (Attempt diagnostic = joined(before_, found_)) return diagnostic;
    return joined(found_, after_);
  }

  // `observe age >= 3`, and whatever else goes wrong before an observation's '='.
  [[nodiscard]] Attempt observed_condition() const {
    std::size_t first = failure_.at;
    while (first > 0 && !tokens_.items[first - 1].is(End, LeftBrace, Assign)) --first;
    if (first == failure_.at || !tokens_.items[first].is(Observe)) return std::nullopt;
    const bool starts_condition = before_.is(Observe) && found_.is(Not, Number, LeftParen, Minus);
    if (!starts_condition && !expects(Assign)) return std::nullopt;
    std::string_view hint = "any other condition goes in a 'require', or after a query's bar";
    if (found_.is(Equal)) hint = "write '=' to observe a value";
    if (found_.is(End, EndOfFile)) hint = "give the value, as in 'observe x = true'";
    return error("'observe' takes a variable, '=' and its value, but found " + describe_found(),
                 hint);
  }

  [[nodiscard]] Attempt keyword() const {
    const auto as_name = [&](const Token& word) {
      return error_at(
          tokens_.span(word), fmt::format("'{}' is a keyword, so it cannot be a name", text(word)),
          fmt::format("choose another name, or write it in backticks: `{}`", text(word)));
    };
    // Taken for the start of a statement or table, and followed by what follows a name.
    const bool began_statement = before_.is_statement_keyword() && neighbour(-2).is(End, LeftBrace);
    const bool negates = found_.is(Tilde) && found_.end == after_.begin && !touches_before();
    if ((began_statement && found_.is(Tilde, Define, Arrow, DoubleArrow) && !negates) ||
        (before_.is(Table) && expects(LeftParen) && !found_.is(Name))) {
      return as_name(before_);
    }
    const bool name_fits = expects(Name) || before_.opens() || within(Within::table_rows);
    if (!found_.is_keyword() || !name_fits) return std::nullopt;
    const bool only_name_fits =
        (expects(Name) && !expects_operand() && !within(Within::statement_start)) ||
        within(Within::table_rows);
    const bool used_as_name = after_.closes() || after_.is(Comma, Colon, Tilde, Define, Arrow);
    if (only_name_fits || used_as_name || found_.is_statement_keyword()) return as_name(found_);
    return std::nullopt;
  }

  [[nodiscard]] static std::string_view hint_for_word(std::string_view word) {
    const auto* slip = std::ranges::find(kWords, word, &Slip::text);
    return slip == kWords.end() ? "" : slip->hint;
  }

  [[nodiscard]] Attempt statement_start() const {
    if (!within(Within::statement_start)) return std::nullopt;
    const bool continues = found_.is(And, Or, Xor, Plus, Minus, Star, Slash, Percent, Caret, Equal,
                                     Tilde, Define, Assign, Colon, Comma, Arrow, Dashes);
    return error("expected a statement, found " + describe_found(),
                 continues && failure_.at > 0
                     ? "to go on from the line above, move this to the end of that line"
                     : hint_for_word(text(found_)));
  }

  [[nodiscard]] Attempt term() const {
    if (!within(Within::term) || expects_operand()) return std::nullopt;
    if (before_.is(Name) && (found_.ends_operand() || found_.is(Minus)) && !found_.closes()) {
      static const std::vector<std::string> kStatements = {
          "var",    "type",    "const",   "data",  "fn",     "plate", "factor",
          "energy", "require", "observe", "query", "assert", "param", "import"};
      std::string hint(hint_for_word(text(before_)));
      if (hint.empty()) hint = spelling_hint(text(before_), kStatements);
      if (hint.empty()) hint = "a name with spaces or signs in it goes in backticks";
      return error_at(tokens_.span(before_),
                      fmt::format("no statement starts with '{} {}'", text(before_), text(found_)),
                      hint);
    }
    std::string_view hint;
    if (found_.is(Assign, Equal)) {
      hint =
          "write 'x := e' for a deterministic variable, 'observe x = e' for evidence, or "
          "'const x = e' for a constant";
    } else if (found_.is(Bar)) {
      hint = "parents are not listed: they are the variables that the distribution mentions";
    } else if (found_.is(Colon)) {
      hint = "declare a variable with 'var x : domain'";
    } else if (found_.is(LeftParen)) {
      hint = "ask a question with 'query name = kind(...)'; index an array with '[...]'";
    } else if (found_.is(LeftBrace)) {
      hint = kNoBlocks;
    } else if (found_.is(Comma)) {
      hint = "each variable gets a statement of its own";
    }
    return error("expected '~', ':=' or an arrow, found " + describe_found(), hint);
  }

  [[nodiscard]] Attempt conditional() const {
    if (found_.is(If) && expects_operand()) {
      return error("an 'if' after an operator needs parentheses", "write '(if c then a else b)'");
    }
    if (found_.is(If) && before_.ends_operand()) {
      return error("unexpected 'if' after a value", "a choice is written 'if c then a else b'");
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string describe_found() const {
    if (found_.is(End, EndOfFile)) {
      const std::string& source = tokens_.source->text;
      const std::size_t next = source.find_first_not_of(" \t", found_.end);
      if (next == std::string::npos) return "the end of the text";
      if (source[next] == ';' || source[next] == '}') return fmt::format("'{}'", source[next]);
      return "the end of the line";
    }
    if (found_.is(String)) return "a string";
    if (found_.is(NumberList)) return "a list";
    return fmt::format("'{}'", text(found_));
  }

  [[nodiscard]] std::string_view describe_expected() const {
    if (expects_operand()) return "an expression";
    if (before_.is(Import)) return "a path in double quotes";
    if (within(Within::parameters) && expects(Colon)) return "':' and a space";
    if (within(Within::table_rows) && !before_.is(Minus, Plus))
      return expects(Colon) ? "',' or ':'" : "a state or '_'";
    // The parser has left every optional part behind, so the first of these is what must come.
    static constexpr auto kWanted = std::to_array<std::pair<Kind, std::string_view>>({
        {Name, "a name"},
        {Number, "a number"},
        {Then, "'then'"},
        {Else, "'else'"},
        {In, "'in'"},
        {RightParen, "',' or ')'"},
        {RightBracket, "',' or ']'"},
        {RightBrace, "',' or '}'"},
        {Assign, "'='"},
        {LeftParen, "'('"},
        {LeftBrace, "'{'"},
    });
    for (const auto& [kind, description] : kWanted) {
      if (!expects(kind)) continue;
      return kind == RightParen && found_.is(Comma) ? "')'" : description;
    }
    return within(Within::row_value) ? "the end of the row" : "the end of the statement";
  }

  // Whether the '=' that was found follows `x = a or y`, which commas cannot say.
  [[nodiscard]] bool follows_alternative() const {
    for (std::size_t at = failure_.at; at > 0 && !tokens_.items[at - 1].is(Assign, End, Bar);
         --at) {
      if (tokens_.items[at - 1].is(Or, Xor, Not)) return true;
    }
    return false;
  }

  [[nodiscard]] std::string_view hint_for_place() const {
    if (found_.is(Assign) && before_.ends_operand() && follows_alternative()) {
      return "a condition compares with '==', as in 'a == yes or b == 2'";
    }
    if ((within(Within::question) && found_.is(Assign)) || text(found_) == "given") {
      return "evidence follows a bar, with commas between, as in 'marginals(a | b = yes, c = 2)'";
    }
    if (within(Within::parameters) && expects(Colon)) {
      return "a parameter is written 'param rate[K] : positive', and '= start' may follow";
    }
    if (within(Within::parameters) && found_.is(Tilde)) {
      return "declare the parameter, and give its prior in a statement of its own";
    }
    if (within(Within::binder)) return "a plate is written 'plate i in 0..<n { ... }'";
    if (before_.is(Data) && found_.is(LeftBrace)) return kNoBlocks;
    if (before_.is(Table)) return "a table is written 'table(a, b) { ... }'";
    if (before_.is(Percent)) return "'%' is the remainder; write a percentage as a fraction";
    if (before_.is(LeftBrace) && found_.is(Less, LessEqual, Greater, GreaterEqual)) {
      return "a state with signs in it goes in double quotes";
    }
    if (before_.is(Name) && found_.is(Minus, Dot) && touches_before()) {
      return "a name with signs in it goes in backticks";
    }
    return {};
  }

  [[nodiscard]] std::string_view hint_for_sign() const {
    if (found_.is(Assign) && before_.ends_operand() && !expects(In) && !expects(LeftParen) &&
        !within(Within::table_rows)) {
      return within(Within::variables) ? "a domain follows a colon, as in 'var x : {a, b}'"
                                       : "write '==' to test for equality";
    }
    if (found_.is(In, LeftBrace) && within(Within::variables)) {
      return "a domain follows a colon, as in 'var x : {a, b}'";
    }
    if (found_.is(Tilde) && within(Within::variables)) {
      return "declare the variable, and give its distribution in a statement of its own";
    }
    if (found_.is(Tilde) && expects_operand()) return "write 'not'";
    if (found_.is(In)) return "compare with each value, as in 'x == a or x == b'";
    if (found_.is(Bar)) return "write 'or', or 'abs(x)'; '|' comes only before a query's evidence";
    if (found_.is(Colon) && within(Within::index)) {
      return "a slice is written 'x[a..<b]'";
    }
    if (found_.is(Colon) && expects(LeftBrace)) {
      return "a range is 'a..b' or 'a..<b', and a plate's statements go in braces";
    }
    if (found_.is(Semicolon)) return "a matrix is a list of lists, as in '[[1, 2], [3, 4]]'";
    if (found_.is(Comma) && within(Within::row_value)) return "end a row with a line end or ';'";
    if (found_.is(Comma) && within(Within::observation)) return "write one 'observe' for each";
    if (found_.is(Comma) && expects(RightParen)) {
      return "a list goes in square brackets, and a generator is its call's only argument";
    }
    if (found_.is(LeftParen) && within(Within::query) && expects(Assign)) {
      return "a query has a name, as in 'query q = marginals(x)'";
    }
    return {};
  }

  [[nodiscard]] std::string_view hint() const {
    if (const std::string_view place = hint_for_place(); !place.empty()) return place;
    if (const std::string_view sign = hint_for_sign(); !sign.empty()) return sign;
    if (text(found_) == "elif") return "write 'else if'";
    if (expects(Else)) return "an 'if' has both branches: 'if c then a else b'";
    if (expects(Then)) return "a choice is written 'if c then a else b'";
    if (found_.is(For)) {
      return "write '[f(i, j) for i in a, j in b]', or the same without brackets as the only "
             "argument of a call";
    }
    if (found_.is(Wildcard)) return "'_' is only a table's key, or withdraws a query's evidence";
    if (within(Within::table_rows))
      return "a row is written 'key, key: value', and a key is one state or '_'";
    if (before_.is(Name) && found_.is(Name)) {
      return "add the comma or operator between them; a name with spaces goes in backticks";
    }
    return {};
  }

  const Tokens& tokens_;
  const Failure& failure_;
  Token before_;
  Token found_;
  Token after_;
};

}  // namespace

Diagnostic explain(const Tokens& tokens, const Failure& failure) {
  return Explainer(tokens, failure).explain();
}

Diagnostic nested_too_deeply(Span span) {
  return error_at(span, fmt::format("nesting is limited to {} levels", limits::kNesting),
                  "name the inner parts with 'const' or 'fn'; write a long 'else if' as a 'table'");
}

}  // namespace sepset::syntax
