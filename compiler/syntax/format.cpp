#include "compiler/syntax/format.hpp"

#include <algorithm>
#include <stdexcept>

#include "compiler/diagnostics/unicode.hpp"
#include "compiler/syntax/lines.hpp"
#include "compiler/syntax/parse.hpp"

namespace sepset {
namespace syntax {
namespace {

using enum Kind;

constexpr std::size_t kIndent = 2;
// Statements and comments further apart than this are not worth aligning.
constexpr std::size_t kMostPadding = 12;
// Nothing is lined up under text wider than this.
constexpr std::size_t kMostWidth = 80;

// The words of a line that stand in columns with those of like lines around it.
struct Stops {
  Kind family = End;  // a keyword; Name for `~` and `:=`; Colon for a row or an entry; End for none
  std::size_t depth = 0;
  std::vector<std::size_t> words;
  std::vector<std::size_t> widths;  // of the text before each, back to the stop before
};

// `key: value,` alone on its line.
bool is_map_entry(const Line& line) {
  const std::vector<Word>& words = line.words;
  if (words.size() < 3 || !words[1].token.is(Colon) || words[1].space_before) return false;
  int depth = 0;
  for (std::size_t i = 2; i < words.size(); ++i) {
    if (depth == 0 && words[i].token.is(Colon)) return false;
    depth += words[i].token.opens() - words[i].token.closes();
  }
  return true;
}

Stops find_stops(const Tokens& tokens, const Line& line) {
  if (line.words.empty() || (line.continues && !is_map_entry(line))) return {};
  const Token& first = line.words[0].token;
  const bool binds = first.is(Type, Const, Data, Query, Observe);
  if (first.closes() || (first.is_statement_keyword() && !first.is(Var, Param) && !binds))
    return {};
  const bool may_be_row = !first.is_statement_keyword();

  Stops stops;
  std::size_t width = 0;
  const auto stop_at = [&](std::size_t word) {
    stops.words.push_back(word);
    stops.widths.push_back(width);
    width = 0;
  };
  int depth = 0;
  for (std::size_t i = 0; i < line.words.size() && stops.family == End; ++i) {
    const Token& token = line.words[i].token;
    const bool declares = token.is(Colon) && first.is(Var, Param, Const);
    if (depth == 0 && (declares || token.is(Assign, Tilde, Define))) {
      stop_at(i);
      stops.family = declares && first.is(Const) ? Param : first.kind;
    }
    width += (line.words[i].space_before ? 1 : 0) + unicode::width(tokens.span(token).text());
    if (depth == 0 && may_be_row && token.is(Comma, Colon)) {
      stop_at(i + 1);
      if (token.is(Colon)) stops.family = Colon;
    }
    depth += token.opens() - token.closes();
  }
  return stops.family == End ? Stops{} : stops;
}

// The end of the run of lines from `begin` whose widths lie within kMostPadding of each other.
template <class Alike, class Width>
std::size_t end_of_run(std::size_t begin, std::size_t count, Alike alike, Width width) {
  std::size_t least = width(begin);
  std::size_t most = least;
  std::size_t end = begin + 1;
  for (; end < count && alike(end); ++end) {
    least = std::min(least, width(end));
    most = std::max(most, width(end));
    if (most - least > kMostPadding) break;
  }
  return end;
}

// For each line, the extra spaces before each of its words.
std::vector<std::vector<std::uint32_t>> align(const Tokens& tokens,
                                              const std::vector<Line>& lines) {
  std::vector<std::vector<std::uint32_t>> padding(lines.size());
  std::vector<std::size_t> code;  // Lines of only a comment do not end a run.
  std::vector<Stops> stops;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].words.empty() && !lines[i].after_gap) continue;
    code.push_back(i);
    stops.push_back(find_stops(tokens, lines[i]));
    stops.back().depth = depth;
    for (const Word& word : lines[i].words) depth += word.token.opens() - word.token.closes();
    padding[i].resize(lines[i].words.size() + 1);
  }

  for (std::size_t begin = 0, end = 0; begin < stops.size(); begin = end) {
    const Stops& head = stops[begin];
    const auto alike = [&](std::size_t i) {
      return !lines[code[i]].after_gap && stops[i].family == head.family &&
             stops[i].depth == head.depth && stops[i].words.size() == head.words.size();
    };
    const bool unlimited = head.family == Colon || head.family == End;
    end = end_of_run(begin, stops.size(), alike,
                     [&](std::size_t i) { return unlimited ? 0 : stops[i].widths[0]; });
    for (std::size_t column = 0; column < head.words.size(); ++column) {
      std::size_t widest = 0;
      for (std::size_t i = begin; i < end; ++i) widest = std::max(widest, stops[i].widths[column]);
      for (std::size_t i = begin; i < end && widest <= kMostWidth; ++i) {
        padding[code[i]][stops[i].words[column]] = widest - stops[i].widths[column];
      }
    }
  }
  return padding;
}

// Writes lines in order, indenting each by the brackets that are open.
class Indenter {
 public:
  explicit Indenter(const Tokens& tokens) : tokens_(tokens) {}

  std::string write(const Line& line, const std::vector<std::uint32_t>& padding) {
    const std::size_t indent = indent_of(line);
    std::string text(indent, ' ');
    std::size_t column = indent;
    std::size_t margin = indent;
    if (!line.continues && !line.words.empty() && !line.words[0].token.closes()) {
      open_.back().in_plate = line.words[0].token.is(Plate);
    }
    for (std::size_t i = 0; i < line.words.size(); ++i) {
      const Word& word = line.words[i];
      const std::size_t spaces = padding[i] + (word.space_before ? 1 : 0);
      const std::string_view spelling = tokens_.span(word.token).text();
      text.append(spaces, ' ').append(spelling);
      column += spaces + unicode::width(spelling);
      if (word.token.closes()) {
        margin = std::min(margin, open_.back().outer);
        open_.pop_back();
      } else if (word.token.opens()) {
        // A plate's body lines up under `plate`, however many lines its head takes.
        const bool body = word.is_block_brace && open_.back().in_plate;
        const std::size_t outer = body ? open_.back().inner : margin;
        const bool hangs = i + 1 == line.words.size() || column > kMostWidth;
        open_.push_back({hangs ? outer + kIndent : column, outer, word.is_block_brace});
      }
    }
    return text;
  }

 private:
  struct Bracket {
    std::size_t inner = 0;  // the indent of what is inside
    std::size_t outer = 0;  // the indent of the closing bracket
    bool is_block = true;
    bool in_plate = false;  // its latest statement is a plate
  };

  [[nodiscard]] std::size_t indent_of(const Line& line) const {
    const Bracket& bracket = open_.back();
    if (!line.words.empty() && line.words[0].token.closes()) return bracket.outer;
    return bracket.inner + (line.continues && bracket.is_block ? kIndent : 0);
  }

  const Tokens& tokens_;
  std::vector<Bracket> open_{{}};
};

void append_comments(const std::vector<Line>& lines, std::vector<std::string>& texts) {
  const auto trails = [&](std::size_t i) {
    return !lines[i].comment.empty() && !lines[i].words.empty();
  };
  const auto alike = [&](std::size_t i) { return trails(i) && !lines[i].after_gap; };
  const auto width = [&](std::size_t i) { return unicode::width(texts[i]); };
  for (std::size_t i = 0; i < lines.size();) {
    if (!trails(i)) {
      texts[i] += lines[i].comment;
      ++i;
      continue;
    }
    const std::size_t end = end_of_run(i, lines.size(), alike, width);
    std::size_t widest = 0;
    for (std::size_t j = i; j < end; ++j) widest = std::max(widest, width(j));
    for (; i < end; ++i) texts[i].append(widest - width(i) + 2, ' ').append(lines[i].comment);
  }
}

std::string lay_out(const Tokens& tokens) {
  const std::vector<Line> lines = break_into_lines(tokens);
  const auto padding = align(tokens, lines);
  Indenter indenter(tokens);
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    texts.push_back(indenter.write(lines[i], padding[i]));
  }
  append_comments(lines, texts);

  const std::string& original = tokens.source->text;
  const bool windows = original.find("\r\n") < original.find('\n');
  const bool only_returns =
      original.find('\n') == std::string::npos && original.find('\r') != std::string::npos;
  const std::string_view line_end = windows ? "\r\n" : only_returns ? "\r" : "\n";
  std::string result(original.starts_with(unicode::kByteOrderMark) ? unicode::kByteOrderMark : "");
  for (std::size_t i = 0; i < lines.size(); ++i) {
    result.append(lines[i].after_gap ? line_end : "").append(texts[i]).append(line_end);
  }
  return result;
}

bool parser_sees_the_same(const Tokens& a, const Tokens& b) {
  const std::vector<Token> left = filter(a.items);
  const std::vector<Token> right = filter(b.items);
  return std::equal(left.begin(), left.end(), right.begin(), right.end(), [&](Token x, Token y) {
    return x.kind == y.kind && a.span(x).text() == b.span(y).text();
  });
}

}  // namespace
}  // namespace syntax

std::string format_source(const SharedSource& source) {
  using syntax::NumberLists;
  parse_file(source);
  const syntax::Tokens tokens = syntax::scan(*source, NumberLists::as_written);
  Source formatted{source->name, syntax::lay_out(tokens)};
  // The result replaces the user's file, so a fault of ours must not get through.
  if (!syntax::parser_sees_the_same(tokens, syntax::scan(formatted, NumberLists::as_written))) {
    throw std::logic_error("formatting would have changed the meaning of " + source->name);
  }
  return std::move(formatted.text);
}

}  // namespace sepset
