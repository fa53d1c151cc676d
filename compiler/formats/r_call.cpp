// A graph as R code has it: `g <- dagitty('dag { ... }')`, or dput's `structure("dag { ... }",
// ...)`.
#include <algorithm>

#include "compiler/formats/diagrams.hpp"
#include "compiler/formats/scanner.hpp"

namespace sepset::formats {
namespace {

constexpr Lexicon kR{.punctuation = "(){}<-=:'\"", .ignored = ";,", .line_comment = '#'};

// The quote that opens the call's first argument, unless a graph starts before any call.
std::optional<Token> find_r_string(Scanner& scanner) {
  for (Token token = scanner.next(); !token.at_end() && !token.is('{'); token = scanner.next()) {
    const bool reads = token.is("dagitty") || token.is("as.dagitty") || token.is("structure");
    if (!reads || !scanner.accept('(')) continue;
    if (scanner.peek().is("x")) {
      scanner.next();
      scanner.expect('=');
    }
    const Token open = scanner.next();
    if (!open.is('\'') && !open.is('"')) fail_expected(open, "the graph, in quotes");
    return open;
  }
  return std::nullopt;
}

}  // namespace

SharedSource unwrap_r_call(Input& input) {
  const Source& file = input.source();
  Scanner scanner(file, kR);
  const std::optional<Token> open = find_r_string(scanner);
  if (!open) return input.shared_source();

  // Blanks stand for the code before it, so that the graph keeps its lines and columns.
  std::string text = file.text.substr(0, open->span.end);
  std::ranges::replace_if(text, [](char c) { return c != '\n' && c != '\r'; }, ' ');
  std::size_t i = text.size();
  for (; i < file.text.size() && file.text[i] != open->text[0]; ++i) {
    if (file.text[i] != '\\') {
      text += file.text[i];
      continue;
    }
    const std::size_t escape = std::string_view("\\'\"nrt").find(file.text[++i]);
    if (escape == std::string_view::npos) {
      const auto at = static_cast<std::uint32_t>(i);
      fail({&file, at - 1, at}, "this escape of R's is not supported",
           "write the character itself");
    }
    text += "\\'\"   "[escape];
  }
  if (i >= file.text.size()) fail(open->span, "this string is never closed");

  scanner.seek(i + 1);
  for (Token token = scanner.next(); !token.is(')'); token = scanner.next()) {
    if (token.at_end() || token.is('{') || token.is('(')) fail_expected(token, "')'");
  }
  if (const Token more = scanner.next(); !more.at_end()) {
    input.warn(warning_at(more.span, "the R code from here on is not run",
                          "to save the graph as R has changed it, call writeLines(g, FILE)"));
  }
  return std::make_shared<const Source>(Source{file.name, std::move(text)});
}

}  // namespace sepset::formats
