// A SharedProgram as bytes: its source and its data, and then the steps to take again.
#include <fmt/core.h>

#include <cmath>

#include "compiler/api/program_text.hpp"
#include "compiler/api/shared_state.hpp"
#include "compiler/api/wire.hpp"

namespace sepset {
namespace {

constexpr std::uint32_t kPackFormat = 1;

struct PackedProgram {
  Source source;
  bool foreign = false;
  LoadOptions options;
  std::vector<std::variant<Layer, Fit>> steps;

  template <class Archive>
  void serialize(Archive& archive) {
    std::uint32_t format = kPackFormat;
    archive(format);
    if (format != kPackFormat) {
      throw InputError(fmt::format("this model was packed in format {}, and this release reads {}",
                                   format, kPackFormat),
                       "install a later release");
    }
    archive(source, foreign, options.constants, options.arrays, options.tables, steps);
  }
};

std::vector<MemoryColumn> columns_of(const semantics::Records::Table& table) {
  std::vector<MemoryColumn> columns;
  for (const std::shared_ptr<const semantics::Constants>& column : table.columns) {
    MemoryColumn& own = columns.emplace_back(MemoryColumn{table.header[columns.size()]});
    if (!column->cells->textual && !column->boolean) {
      own.cells = std::vector(column->values.begin(), column->values.end());
      continue;
    }
    CellCoder coder;
    for (std::size_t row = 0; row < table.rows; ++row) {
      Cell cell{column->cells->texts[row]};
      if (!column->boolean && !std::isnan(column->values[row])) cell.number = column->values[row];
      coder.add(column->cells->missing->values[row] != 0 ? Cell() : cell);
    }
    own.cells = std::move(coder.cells);
  }
  return columns;
}

// As it was read, whatever has become of its files since.
void add_data(const Environment& environment, LoadOptions& options) {
  for (const ast::Statement& statement : environment.file.statements) {
    const auto* data = std::get_if<ast::DataDecl>(&statement.node);
    if (data == nullptr) continue;
    const semantics::Value& value = environment.globals.at(data->name.text).value;
    if (const auto* records = value.as<semantics::Records>()) {
      options.tables.emplace_back(data->name.text, columns_of(*records->table));
      continue;
    }
    const semantics::Constants& numbers = *value.as<semantics::Array>()->data;
    options.arrays.emplace_back(
        data->name.text,
        MemoryArray{numbers.shape, {numbers.values.begin(), numbers.values.end()}});
  }
}

}  // namespace

std::string SharedProgram::pack() const {
  const Program& loaded = *state_->loaded;
  PackedProgram packed{*loaded.model_.sources.at(0), !loaded.environment_};
  if (const auto& environment = loaded.environment_) {
    ProgramText text(loaded.model_, *environment, loaded.context_);
    text.include_imports();
    packed.source.text =
        std::move(text).write((environment->home / packed.source.name).parent_path(), {});
    packed.options.constants = loaded.options_->constants;
    add_data(*environment, packed.options);
  }
  for (const std::shared_ptr<const Step>& step : state_->steps) packed.steps.push_back(*step);
  return wire::pack(packed);
}

SharedProgram SharedProgram::unpack(std::string_view bytes, const Context& context) {
  auto [source, foreign, options, steps] = wire::unpack<PackedProgram>(bytes);
  Program program = foreign
                        ? Program::parse(std::move(source), {}, context)
                        : Program::compile(std::move(source.text), source.name, options, context);
  SharedProgram shared(program);
  for (Step& step : steps) {
    const auto* layer = std::get_if<Layer>(&step);
    layer != nullptr ? program.observe_values(*layer) : program.adopt(std::get<Fit>(step));
    shared = shared.then(std::move(step), program);
  }
  return shared;
}

}  // namespace sepset
