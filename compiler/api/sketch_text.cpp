// A sketch's domains and terms as text: with parameters to be fitted, and with their values.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "compiler/api/network_tables.hpp"
#include "compiler/api/program_text.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/checking/session.hpp"
#include "compiler/formats/flat_model.hpp"
#include "compiler/formats/spelling.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset {
namespace {

using formats::spell_domain;
using formats::spell_state;
using Operands = std::vector<ImplicitTerm::Operand>;

std::vector<std::string> texts_of(const Operands& operands) {
  std::vector<std::string> texts;
  for (const ImplicitTerm::Operand& operand : operands) texts.push_back(operand.text);
  return texts;
}

// A variable may have a state of its own name.
std::vector<std::string> indices_from(const Operands& operands) {
  std::vector<std::string> texts = texts_of(operands);
  for (std::string& text : texts) text = fmt::format("({})", text);
  return texts;
}

std::string indexed(const std::string& name, const std::vector<std::string>& indices) {
  return quote_name(name) + (indices.empty() ? "" : fmt::format("[{}]", fmt::join(indices, ", ")));
}

std::string statement_text(const ImplicitTerm& term, const std::string& distribution) {
  const char* gap = distribution.find('\n') == std::string::npos ? " " : "\n";
  std::string text = term.child.text + " ~ " + distribution;
  for (std::size_t p = term.plates.size(); p-- > 0;) {
    text = fmt::format("plate {0} {{{1}{2}{1}}}", term.plates[p], gap, text);
  }
  return text + "\n";
}

// A linear Gaussian, or a softmax in which the first state scores 0. `value` gives the text of
// one of the term's parameters, for a state of the child.
std::string regression_text(const ImplicitTerm& term,
                            FunctionRef<std::string(std::size_t, State)> value) {
  const auto score = [&](State state) {
    std::string sum = value(0, state);
    for (std::size_t p = 0; p < term.continuous.size(); ++p) {
      const std::string slope = value(p + 1, state);
      sum += slope.starts_with('-') ? " - " + slope.substr(1) : " + " + slope;
      sum += " * " + term.continuous[p].text;
    }
    return sum;
  };
  if (!term.child.domain.finite()) {
    return fmt::format("Normal({}, {})", score(0), value(term.continuous.size() + 1, 0));
  }
  std::string scores = "0";
  for (State state = 1; state < term.child.domain.size(); ++state) scores += ", " + score(state);
  return "softmax([" + scores + "])";
}

class OpenTermWriter {
 public:
  explicit OpenTermWriter(const Sketch& sketch) : sketch_(sketch) {}

  void add(ImplicitTerm& term) {
    // The plate over a whole array has no name for its elements that would mean anything.
    const bool roots = term.discrete.empty() && term.continuous.empty() && !term.plates.empty();
    const std::string& own = sketch_.model.variables[term.declaration].name;
    const std::string subject = roots && !term.child.text.ends_with(']') ? own : shown(term.child);
    std::vector<std::string> axes;
    std::vector<std::string> parents;
    for (const ImplicitTerm::Operand& parent : term.discrete) {
      axes.push_back(type_for(spell_domain(parent.domain)));
      parents.push_back(shown(parent));
    }
    const auto declare = [&](const char* head, const std::string& of, const std::string& space) {
      term.parameters.push_back(take(conditional_name(head, of, parents)));
      text_ += fmt::format("param {} : {}\n", indexed(term.parameters.back(), axes), space);
    };
    const Domain& domain = term.child.domain;
    if (term.is_table()) {
      declare("P", subject, "simplex(" + type_for(spell_domain(domain)) + ")");
      text_ += statement_text(term, indexed(term.parameters[0], indices_from(term.discrete)));
      return;
    }
    const bool by_state = domain.size() > 2;
    if (by_state) axes.push_back(type_for(all_but_first(domain)));
    declare("intercept", subject, "real");
    for (const auto& parent : term.continuous)
      declare("slope", subject + " on " + shown(parent), "real");
    if (!domain.finite()) declare("sd", subject, "positive");
    text_ += statement_text(term, regression_text(term, [&](std::size_t p, State state) {
                              std::vector<std::string> indices = indices_from(term.discrete);
                              if (by_state) indices.push_back(formats::spell_value(domain, state));
                              return indexed(term.parameters[p], indices);
                            }));
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static std::string shown(const ImplicitTerm::Operand& operand) {
    if (!operand.text.ends_with('`')) return operand.text;
    const Source source{"", operand.text};
    return unquote({&source, 0, static_cast<std::uint32_t>(source.text.size())});
  }

  static std::string all_but_first(const Domain& domain) {
    std::vector<std::string> states;
    for (State state = 1; state < domain.size(); ++state)
      states.push_back(spell_state(domain, state));
    return fmt::format("{{{}}}", fmt::join(states, ", "));
  }

  std::string take(std::string name) {
    while (sketch_.environment->globals.contains(name) || !taken_.insert(name).second) name += "'";
    return name;
  }

  std::string type_for(const std::string& domain) {
    const auto [at, fresh] = types_.try_emplace(domain);
    if (fresh) {
      at->second = quote_name(take(fmt::format("states {}", types_.size())));
      text_ += fmt::format("type {} = {}\n", at->second, domain);
    }
    return at->second;
  }

  const Sketch& sketch_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> types_;  // by the domain's text
  std::string text_;
};

// The next one outside a comment.
std::size_t find_comma(std::string_view text, std::size_t from) {
  while (text[from = text.find_first_of(",#", from)] == '#')
    from = text.find_first_of("\r\n", from);
  return from;
}

// `var a, b` becomes `var a : D; var b : E`. A zero byte marks the `;` until the text is whole.
void declare_domains(const Sketch& sketch, const ast::Statement& statement, ProgramText& edits) {
  const auto* declaration = std::get_if<ast::VarDecl>(&statement.node);
  if (declaration == nullptr || declaration->domain) return;
  const std::vector<ast::Declarator>& all = declaration->variables;
  const auto domain_at = [&](std::size_t i) {
    return spell_domain(sketch.domains.at(sketch.model.find(all[i].name.text).value()));
  };
  const Source* const file = statement.span.source;
  for (std::size_t i = 0; i + 1 < all.size(); ++i) {
    if (domain_at(i) == domain_at(i + 1)) continue;
    const auto comma = static_cast<std::uint32_t>(find_comma(file->text, all[i].span.end));
    const std::uint32_t next = all[i + 1].name.span.begin;
    edits.replace({file, comma, comma + 1}, " : " + domain_at(i) + '\0');
    edits.replace({file, next, next}, "var ");
  }
  edits.replace({file, statement.span.end, statement.span.end}, " : " + domain_at(all.size() - 1));
}

// A short table names its states in each row.
std::string row_text(const Domain& domain, std::span<const double> row, bool by_name) {
  std::vector<std::string> cells;
  cells.reserve(row.size());
  for (State state = 0; state < domain.size(); ++state) {
    cells.push_back((by_name ? spell_state(domain, state) + ": " : "") + format_number(row[state]));
  }
  return fmt::format("{}{}{}", by_name ? "{" : "[", fmt::join(cells, ", "), by_name ? "}" : "]");
}

std::string fitted_distribution(const ImplicitTerm& term, std::span<const Parameter> parameters,
                                const Fit& fit) {
  constexpr std::size_t kMostNamedCells = 256;
  const Domain& domain = term.child.domain;
  const auto row_at = [&](std::size_t row) {
    if (term.is_table()) {
      const std::span<const double> table = fit.values(parameters[0]);
      return row_text(domain, table.subspan(row * domain.size(), domain.size()),
                      domain.kind() == Domain::Kind::named && table.size() <= kMostNamedCells);
    }
    return regression_text(term, [&](std::size_t p, State state) {
      const std::size_t at = domain.finite() ? row * (domain.size() - 1) + state - 1 : row;
      return format_number(fit.values(parameters[p])[at]);
    });
  };
  if (term.discrete.empty()) return row_at(0);

  std::vector<State> shape;
  std::size_t rows = 1;
  for (const auto& parent : term.discrete) rows *= shape.emplace_back(parent.domain.size());
  std::string text = fmt::format("table({}) {{\n", fmt::join(texts_of(term.discrete), ", "));
  std::vector<State> states(shape.size());
  for (std::size_t row = 0; row < rows; ++row, formats::next_states(states, shape)) {
    for (std::size_t p = 0; p < shape.size(); ++p) {
      text.append(p == 0 ? "  " : ", ").append(spell_state(term.discrete[p].domain, states[p]));
    }
    text.append(": ").append(row_at(row)).append("\n");
  }
  return text + "}";
}

}  // namespace

std::string complete(Sketch& sketch, const Context& context) {
  const ast::File& file = sketch.environment->file;
  ProgramText edits(sketch.model, *sketch.environment, context);
  for (const ast::Statement& statement : file.statements) declare_domains(sketch, statement, edits);
  std::string text =
      std::move(edits).write(std::filesystem::path(file.source->name).parent_path(), {});
  for (std::size_t at = text.find('\0'); at != std::string::npos; at = text.find('\0', at)) {
    text[at] = ';';
    sketch.splits.push_back(at);
  }
  sketch.tail = text.size();
  OpenTermWriter writer(sketch);
  for (ImplicitTerm& term : sketch.terms) writer.add(term);
  return text + "\n" + writer.text();
}

std::string fitted_terms_text(std::span<const ImplicitTerm> terms, const Fit& fit) {
  std::size_t count = 0;
  for (const ImplicitTerm& term : terms) count += term.parameters.size();
  std::span<const Parameter> parameters = std::span(fit.parameters).last(count);
  std::string text;
  bool long_before = false;
  for (const ImplicitTerm& term : terms) {
    const bool long_one = !term.discrete.empty();
    if (std::exchange(long_before, long_one) || long_one || text.empty()) text += "\n";
    text += statement_text(term, fitted_distribution(term, parameters, fit));
    parameters = parameters.subspan(term.parameters.size());
  }
  return text;
}

}  // namespace sepset
