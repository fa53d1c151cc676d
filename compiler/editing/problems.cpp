// A check's diagnostics as places in the document, with the edits that their hints describe.
#include <algorithm>

#include "compiler/diagnostics/utf8.hpp"
#include "compiler/editing/name_index.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset {
namespace {

Span span_at(const Source& source, const Location& place) {
  const std::string_view text = source.text;
  std::size_t begin = 0;
  for (std::size_t line = 1; line < place.line; ++line)
    begin = std::min(text.find('\n', begin), text.size() - 1) + 1;
  if (place.column > 0) begin += character_offset(text.substr(begin), place.column - 1);
  const std::size_t end = place.column > 0
                              ? begin + character_offset(text.substr(begin), place.length)
                              : std::min(text.find_first_of("\r\n", begin), text.size());
  return {&source, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)};
}

// The import that brings the file, or else the path that names it.
Span span_for_file(const NameIndex& index, const std::string& file) {
  Span own_import;
  for (const ast::Statement& statement : index.file.statements) {
    const auto* import = std::get_if<ast::Import>(&statement.node);
    if (import == nullptr) continue;
    if (statement.span.source == index.tokens.source) own_import = import->path.span;
    if (import->source && import->source->name == file) return own_import;
  }
  const std::vector<syntax::Token>& items = index.tokens.items;
  const auto token = std::ranges::find_if(items, [&](const syntax::Token& one) {
    return one.is(syntax::Kind::String) && !index.word(one).empty() &&
           file.ends_with(index.word(one));
  });
  if (token != items.end()) return index.tokens.span(*token);
  return own_import.source != nullptr ? own_import : span_at(*index.tokens.source, {});
}

// What lies between the two, if the hint begins and ends so.
std::optional<std::string> between(std::string_view hint, std::string_view before,
                                   std::string_view after) {
  if (hint.size() < before.size() + after.size() || !hint.starts_with(before) ||
      !hint.ends_with(after))
    return std::nullopt;
  return std::string(hint.substr(before.size(), hint.size() - before.size() - after.size()));
}

// Of the names in the span: the only one, or the one that is spelled nearly so or is complained of.
std::optional<TextEdit> respell(const NameIndex& index, const Problem& problem,
                                const std::string& word) {
  std::vector<syntax::Token> names;
  std::ranges::copy_if(index.tokens.items, std::back_inserter(names),
                       [&](const syntax::Token& one) {
                         return one.is(syntax::Kind::Name, syntax::Kind::String) &&
                                problem.span.begin <= one.begin && one.end <= problem.span.end;
                       });
  auto meant = std::ranges::find_if(names, [&](const syntax::Token& one) {
    return !spelling_hint(index.word(one), {&word, 1}).empty();
  });
  if (meant == names.end()) {
    meant = std::ranges::find_if(names, [&](const syntax::Token& one) {
      return names.size() == 1 ||
             problem.diagnostic.message.find("'" + index.word(one) + "'") != std::string::npos;
    });
  }
  if (meant == names.end()) return std::nullopt;
  const bool is_keyword = !index.sound || word == "true" || word == "false";
  const bool is_both =
      index.globals.contains(word) && index.others.contains({NameKind::state, word});
  const bool is_state = problem.diagnostic.message.find("unknown") == std::string::npos;
  return TextEdit{index.tokens.span(*meant),
                  meant->is(syntax::Kind::String) || (is_both && is_state) ? quote_string(word)
                  : is_keyword                                             ? word
                                                                           : quote_name(word)};
}

// With a space where a word would run into its neighbour.
TextEdit replace_sign(Span span, std::string text) {
  const auto is_letter = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  const std::string& source = span.source->text;
  const auto touches = [&](std::size_t at) {
    return at < source.size() && kWhiteSpace.find(source[at]) == std::string_view::npos;
  };
  if (is_letter(text[0]) && is_letter(text.back()) && !parse_number(text)) {
    if (touches(span.begin - std::size_t{1}) && source[span.begin - 1] != '(') text.insert(0, " ");
    if (touches(span.end) && source[span.end] != ')' && source[span.end] != ',') text += ' ';
  }
  return {span, std::move(text)};
}

std::optional<TextEdit> find_fix(const NameIndex& index, const Problem& problem) {
  const std::string& hint = problem.diagnostic.hint;
  if (const auto word = between(hint, "did you mean '", "'?"))
    return respell(index, problem, *word);
  const std::string as_setting = " = " + std::string(problem.span.text()) + "'";
  if (const auto name = between(hint, "write '", as_setting))
    return TextEdit{{problem.span.source, problem.span.begin, problem.span.begin}, *name + " = "};
  if (index.sound) return std::nullopt;  // the other hints are for syntax errors
  for (const std::string_view after : {"'", "' to test for equality", "' to observe a value"}) {
    const auto sign = between(hint, "write '", after);
    // The longer ones are examples.
    if (sign && (sign->find(' ') == std::string::npos || sign == "else if"))
      return replace_sign(problem.span, *sign);
  }
  if (const auto name = between(hint, "choose another name, or write it in backticks: ", ""))
    return TextEdit{problem.span, *name};
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPlain{{
      {"a power is written with '^'", "^"},
      {"replace it with an ordinary space", " "},
      {"'a..b' already includes its end", ".."},
  }};
  for (const auto& [words, text] : kPlain) {
    if (hint == words) return TextEdit{problem.span, std::string(text)};
  }
  if (hint == "a comment starts with '#'" && problem.span.text() == "//")
    return TextEdit{problem.span, "#"};
  return std::nullopt;
}

}  // namespace

Checked Document::check(const Context& context, QuickCheck* quick) const {
  Analysis analysis = analyze(source_->text, source_->name, {}, context, {unsaved_, quick, true});
  Checked checked;
  for (Symbol& symbol : analysis.symbols) {
    if (symbol.kind != Symbol::Kind::query) checked.symbols.try_emplace(symbol.name, symbol);
  }
  const auto is_variable = [](const NameIndex::Entity& one) {
    return one.kind == NameKind::variable;
  };
  for (Diagnostic& diagnostic : analysis.diagnostics) {
    const Location& place = diagnostic.location;
    const bool elsewhere = !place.file.empty() && place.file != source_->name;
    // A new file, or one of functions for others to import, is not wrong for having no variables.
    if (!elsewhere && place.line == 0 && names().sound &&
        std::ranges::none_of(names().entities, is_variable))
      continue;
    const Span span = elsewhere ? span_for_file(names(), place.file) : span_at(*source_, place);
    Problem& problem =
        checked.problems.emplace_back(Problem{span, std::move(diagnostic), elsewhere});
    if (!elsewhere) problem.fix = find_fix(names(), problem);
  }
  return checked;
}

}  // namespace sepset
