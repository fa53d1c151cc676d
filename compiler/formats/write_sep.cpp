// The model in our own language: a declaration for each variable and a table for each factor.
#include <algorithm>
#include <filesystem>
#include <ranges>
#include <unordered_map>

#include "compiler/formats/scanner.hpp"
#include "compiler/formats/spelling.hpp"
#include "compiler/formats/writers.hpp"
#include "compiler/syntax/format.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset::formats {
namespace {

// An array stays one, unless its indices are names: those need the types that we no longer have.
bool stays_whole(const Variable& variable) {
  return std::ranges::none_of(variable.axes, [](const Axis& a) { return a.labels.has_value(); });
}

bool is_function(const std::vector<double>& table) {
  return std::ranges::all_of(table, [](double p) { return p == 0 || p == 1; });
}

// The value that a last row of `_` should stand for: the commonest, if that saves enough rows.
const std::string* default_of(const std::vector<std::string>& values) {
  constexpr std::size_t kFewestRowsSaved = 3;

  std::unordered_map<std::string_view, std::size_t> counts;
  const std::string* commonest = nullptr;
  std::size_t most = kFewestRowsSaved - 1;
  for (const std::string& value : values) {
    if (const std::size_t count = ++counts[value]; count > most) {
      most = count;
      commonest = &value;
    }
  }
  return most * 4 >= values.size() ? commonest : nullptr;  // `_` for a rare value misleads
}

class SepWriter {
 public:
  SepWriter(const FlatModel& flat, Output& out) : flat_(flat), out_(out), names_(flat.names()) {
    for (VarId v = 0; v < flat.size(); ++v) {
      const Variable& variable = flat.declaration(v);
      names_[v] = stays_whole(variable)
                      ? quote_name(variable.name) + names_[v].substr(variable.name.size())
                      : quote_name(names_[v]);
    }
  }

  void write() {
    const std::string file = std::filesystem::path(flat_.model().name).filename().string();
    out_ << "# Converted from " << quote_string(file) << ".\n";
    if (flat_.size() > 0) out_ << "\n";
    write_declarations();
    flat_.for_each_factor([&](const FlatModel::Factor& factor) {
      if (factor.group.conditional) {
        write_conditional(factor);
      } else {
        write_factor(factor);
      }
    });
    if (flat_.graph().constant_energy != 0) {
      out_ << "\nenergy " << flat_.graph().constant_energy << "\n";
    }
    write_observations();
  }

 private:
  [[nodiscard]] const Domain& domain_of(VarId v) const { return flat_.declaration(v).domain; }

  void write_declarations() {
    for (VarId v = 0; v < flat_.size(); ++v) {
      const Variable& variable = flat_.declaration(v);
      if (variable.axes.empty() || !stays_whole(variable)) {
        out_ << "var " << names_[v];
      } else {
        out_ << "var " << quote_name(variable.name) << "[";
        out_.join(variable.axes, ", ", &Axis::size) << "]";
        v += variable.range.count - 1;
      }
      out_ << " : " << spell_domain(variable.domain) << "\n";
    }
  }

  // A row that is mostly zeros is shorter, and loads faster, as a map.
  [[nodiscard]] std::string distribution(const Domain& domain, std::span<const double> row) const {
    Output text = out_.part();
    const std::size_t possible = row.size() - std::count(row.begin(), row.end(), 0.0);
    if (domain.kind() != Domain::Kind::named || possible * 3 >= row.size()) {
      return ((text << "[").join(row, ", ") << "]").take();
    }
    std::string_view before = "{";
    for (State state = 0; state < domain.size(); ++state) {
      if (row[state] == 0) continue;
      text << before << spell_state(domain, state) << ": " << row[state];
      before = ", ";
    }
    return (text << "}").take();
  }

  void write_conditional(const FlatModel::Factor& factor) {
    const Domain& domain = domain_of(factor.scope.back());
    const std::vector<double> table = factor.weights();
    const bool function = factor.scope.size() > 1 && is_function(table);
    std::vector<std::string> values = room_for(table.size() / domain.size());
    for (std::size_t r = 0; r < values.size(); ++r) {
      const auto row = std::span(table).subspan(r * domain.size(), domain.size());
      const auto result = static_cast<State>(std::find(row.begin(), row.end(), 1.0) - row.begin());
      values[r] = function ? spell_value(domain, result) : distribution(domain, row);
    }
    out_ << "\n" << names_[factor.scope.back()] << (function ? " := " : " ~ ");
    write_table(factor.scope.first(factor.scope.size() - 1), factor.group.shape, values);
  }

  void write_factor(const FlatModel::Factor& factor) {
    const Tables& tables = factor.group.tables;
    const bool weights = tables.scale == Tables::Scale::weight;
    std::vector<std::string> values = room_for(tables.size);
    for (std::size_t entry = 0; entry < tables.size; ++entry) {
      const double value =
          weights ? tables.stored(factor.index)[entry] : tables.energy(factor.index, entry);
      if (value == kInfinity && flat_.model().find("inf")) {
        fail(factor.span, "this term needs an infinite energy, but a variable is called 'inf'");
      }
      values[entry] = value == kInfinity ? "inf" : format_number(value);
    }
    out_ << (weights ? "\nfactor " : "\nenergy ");
    write_table(factor.scope, factor.group.shape, values);
  }

  [[nodiscard]] std::vector<std::string> room_for(std::size_t rows) const {
    constexpr double kBytesPerRow = 128;
    flat_.context().require_memory(static_cast<double>(rows) * kBytesPerRow, "writing the file");
    return std::vector<std::string>(rows);
  }

  void write_table(std::span<const VarId> scope, std::span<const State> shape,
                   const std::vector<std::string>& values) {
    if (scope.empty()) {
      out_ << values[0] << "\n";
      return;
    }
    (out_ << "table(").join(scope, ", ", [&](VarId v) { return names_[v]; }) << ") {\n";

    const std::string* fallback = default_of(values);
    std::vector<std::vector<std::string>> keys(scope.size());
    for (std::size_t i = 0; i < scope.size(); ++i) {
      for (State state = 0; state < shape[i]; ++state) {
        keys[i].push_back(spell_state(domain_of(scope[i]), state));
      }
    }
    std::vector<State> states(scope.size());
    for (std::size_t r = 0; r < values.size(); ++r, next_states(states, shape)) {
      if (fallback != nullptr && values[r] == *fallback) continue;
      for (std::size_t i = 0; i < scope.size(); ++i) {
        out_ << (i == 0 ? "  " : ", ") << keys[i][states[i]];
      }
      out_ << ": " << values[r] << "\n";
    }
    if (fallback != nullptr) {
      for (std::size_t i = 0; i < scope.size(); ++i) out_ << (i == 0 ? "  _" : ", _");
      out_ << ": " << *fallback << "\n";
    }
    out_ << "}\n";
  }

  void write_observations() {
    std::string_view before = "\n";
    for (VarId v = 0; v < flat_.size(); ++v) {
      const Variable& variable = flat_.declaration(v);
      const std::span<const double> values = flat_.model().evidence.values(variable);
      if (values.empty()) continue;
      const double value = values[flat_.origin(v) - variable.range.first];
      if (std::isnan(value)) continue;
      out_ << before << "observe " << names_[v] << " = "
           << spell_value(variable.domain, static_cast<State>(value)) << "\n";
      before = "";
    }
  }

  const FlatModel& flat_;
  Output& out_;
  std::vector<std::string> names_;  // as source text
};

}  // namespace

void write_sep(const FlatModel& flat, Output& out) {
  constexpr double kFormattingBytesPerByte = 64;

  Output draft = out.part();
  SepWriter(flat, draft).write();
  const auto source = std::make_shared<const Source>(Source{"the converted model", draft.take()});
  flat.context().require_memory(source->text.size() * kFormattingBytesPerByte, "writing the file");
  out << format_source(source);
}

}  // namespace sepset::formats
