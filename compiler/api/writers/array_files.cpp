#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/answering.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "compiler/data/arrays.hpp"
#include "compiler/data/files.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset {
namespace {

using Form = TargetResult::Form;

// Percent-encodes what could leave the folder, or make two results share a file.
std::string file_part(std::string_view name) {
  std::string part;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool unsafe =
        byte < ' ' || std::string_view("%./\\:*?\"<>|").find(c) != std::string_view::npos;
    part += unsafe ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  return part;
}

std::string file_stem(std::string_view query, std::string_view variable) {
  return file_part(query) + "." + file_part(variable);
}

std::string draws_file(std::string_view query) { return file_part(query) + ".draws.csv"; }

bool has_small_whole_states(const Domain& domain) {
  for (State s = 0; domain.kind() == Domain::Kind::numeric && s < domain.size(); ++s) {
    const double x = domain.number(s);
    if (x != std::floor(x) || std::abs(x) > std::numeric_limits<std::int32_t>::max()) return false;
  }
  return true;
}

// A numeric state is stored as its number, a named one as its position.
template <class Number>
std::string states_npy(std::span<const std::size_t> shape, std::span<const TargetResult> draws) {
  const Domain& domain = *draws[0].domain;
  Buffer<Number> values(draws.size() * draws[0].states.size());
  Number* out = values.data();
  for (const TargetResult& draw : draws) {
    for (const State s : draw.states) *out++ = static_cast<Number>(domain.number(s));
  }
  return encode_npy(shape, values);
}

std::string places_npy(std::vector<std::size_t> shape, const Grid& grid,
                       std::span<const TargetResult> draws) {
  Buffer<std::int32_t> places;
  for (const TargetResult& draw : draws) {
    for (const State site : draw.states)
      std::ranges::copy(grid.place(site), std::back_inserter(places));
  }
  shape.push_back(grid.shape().size());
  return encode_npy(shape, places);
}

std::string result_npy(const Answer& answer, std::span<const TargetResult> draws) {
  const TargetResult& first = draws[0];
  std::vector<std::size_t> shape;
  if (has_rows(answer)) shape.push_back(draws.size());
  for (const Axis& axis : first.axes) shape.push_back(axis.size);
  if (const Grid* grid = first.domain->grid(); grid != nullptr && first.form != Form::number) {
    if (first.form == Form::state) return places_npy(std::move(shape), *grid, draws);
    std::ranges::copy(grid->shape(), std::back_inserter(shape));
  } else if (first.form == Form::distribution) {
    shape.push_back(first.domain->size());
  }
  if (first.form == Form::summary) shape.push_back(kSummarySize);
  if (first.form != Form::state && draws.size() == 1) return encode_npy(shape, first.numbers);
  if (first.form != Form::state) {
    Buffer<double> all;
    all.reserve(draws.size() * first.numbers.size());
    for (const TargetResult& draw : draws)
      all.insert(all.end(), draw.numbers.begin(), draw.numbers.end());
    return encode_npy(shape, all);
  }
  return has_small_whole_states(*first.domain) ? states_npy<std::int32_t>(shape, draws)
                                               : states_npy<double>(shape, draws);
}

}  // namespace

void encode_array_files(const Model& model, const Answer& answer,
                        FunctionRef<void(const std::string&, std::string&&)> take) {
  if (answer.failure || answer.count == 0 || !form_by_target(answer.kind)) return;
  constexpr std::size_t kMostColumns =
      16'000;  // a spreadsheet's; the arrays have files of their own
  if (has_table_of_draws(answer) &&
      answer.states.size() + answer.numbers.size() <= kMostColumns * answer.count) {
    std::string table;
    write_table_of_draws([&](std::string_view piece) { table += piece; }, model, answer);
    take(draws_file(answer.name), std::move(table));
  }
  std::vector<TargetResult> results = results_by_target(model, answer);
  std::vector<std::vector<TargetResult>> draws_by_target(results.size());
  for (std::size_t draw = 0; draw < answer.count; ++draw) {
    if (draw > 0) to_next_row(results, answer);
    for (std::size_t t = 0; t < results.size(); ++t) {
      if (is_array(results[t])) draws_by_target[t].push_back(results[t]);
    }
  }
  for (const std::vector<TargetResult>& draws : draws_by_target) {
    if (draws.empty()) continue;
    const std::string stem = file_stem(answer.name, draws[0].name);
    take(stem + ".npy", result_npy(answer, draws));
    if (!has_picture(draws[0].axes, *draws[0].domain, draws[0].form == Form::distribution))
      continue;
    take(stem + ".png", picture_png(draws, answer.kind != Query::Kind::information));
  }
}

std::vector<std::filesystem::path> write_array_files(const std::filesystem::path& folder,
                                                     const Model& model, const Answer& answer) {
  std::vector<std::filesystem::path> written;
  encode_array_files(model, answer, [&](const std::string& name, const std::string& content) {
    write_atomically(written.emplace_back(folder / name), content);
  });
  return written;
}

std::vector<std::string> array_file_names(const Program& program, const Query& query) {
  if (!form_by_target(query.kind)) return {};
  const std::vector<Variable>& variables = program.model().variables;
  std::vector<Target> targets = query.targets;
  if (targets.empty() && query.quantities.empty()) {
    const Evidence evidence = evidence_for(program.evidence(), query);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (!evidence.wholly_observed(variables[i])) targets.push_back({i, std::nullopt});
    }
  }
  std::vector<std::string> names;
  const auto is_finite = [](const Variable& variable) { return variable.domain.finite(); };
  if (query.kind == Query::Kind::sample && !std::ranges::all_of(variables, is_finite))
    names.push_back(draws_file(query.name));
  const bool distributions = form_by_target(query.kind) == Form::distribution;
  const auto add = [&](const std::string& name, std::span<const Axis> axes, const Domain& domain) {
    if (!axes.empty() || (distributions && domain.grid() != nullptr))
      names.push_back(file_stem(query.name, name) + ".npy");
    if (has_picture(axes, domain, distributions))
      names.push_back(file_stem(query.name, name) + ".png");
  };
  for (const Target& target : targets) {
    const Variable& variable = variables[target.variable];
    add(program.model().name_of(target), target.element ? std::span<const Axis>() : variable.axes,
        variable.domain);
  }
  for (const std::shared_ptr<const Quantity>& quantity : query.quantities) {
    if (!quantity->target) add(quantity->name, quantity->axes, Domain::real());
  }
  return names;
}

ArrayStandIn refer_to_array_files(const std::string& prefix) {
  return [prefix](JsonWriter& json, const Answer& answer, const TargetResult& result,
                  std::size_t draw) {
    json.begin_object().key("file").string(prefix + file_stem(answer.name, result.name) + ".npy");
    if (has_rows(answer)) json.key("index").number(draw);
    json.end();
    return true;
  };
}

}  // namespace sepset
