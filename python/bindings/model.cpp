// Making models, asking them, and fitting them.
#include "compiler/data/files.hpp"
#include "compiler/syntax/quote.hpp"
#include "python/bindings/inputs.hpp"
#include "python/bindings/results.hpp"

namespace sepset::python {
namespace {

void append(Warnings more, Warnings& warnings) {
  std::ranges::move(more, std::back_inserter(warnings));
}

CoreModel model_of(Program program, Texts inputs, Warnings& warnings) {
  append(program.take_warnings(), warnings);
  std::ranges::copy(program.model().data_files, std::back_inserter(inputs));
  std::erase_if(inputs, &std::string::empty);
  for (std::string& path : inputs) path = std::filesystem::absolute(path).string();
  return {SharedProgram(std::move(program)), std::move(inputs)};
}

CoreModel load_model(const std::string& path, const std::optional<std::string>& text,
                     const py::tuple& given, const Limits& limits) {
  const HeldLoadOptions held(given);
  return call(limits, [&](const Context& context, Warnings& warnings) {
    return text ? model_of(Program::compile(*text, path, held.options, context), {}, warnings)
                : model_of(Program::load(path, held.options, context), {path}, warnings);
  });
}

// (cases or None, exchange or None, given, pseudocount, method, iterations, tolerance, starts).
// It borrows `exchange`, so that no copy of it needs the GIL.
FitOptions fit_options_from(const py::tuple& given) {
  FitOptions options{.given = given[2].cast<Texts>(),
                     .pseudocount = given[3].cast<double>(),
                     .settings = {static_cast<FitMethod>(position_among(
                                      kFitMethodNames, given[4].cast<std::string>(), "method")),
                                  given[5].cast<std::optional<std::size_t>>(),
                                  given[6].cast<std::optional<double>>(),
                                  given[7].cast<std::optional<std::size_t>>()}};
  if (!given[0].is_none()) options = with_cases(std::move(options), given[0]);
  if (given[1].is_none()) return options;
  options.shards = {
      [exchange = py::handle(given[1])](const std::string& setup, const Texts& requests) {
        const py::gil_scoped_acquire held;
        py::list packed;
        for (const std::string& request : requests) packed.append(py::bytes(request));
        return exchange(py::bytes(setup), packed).cast<Texts>();
      }};
  return options;
}

CoreModel fit_shared(CoreModel model, const FitOptions& options, const Context& context,
                     Warnings& warnings) {
  if (const auto* path = std::get_if<std::filesystem::path>(&options.cases))
    model.inputs.push_back(absolute(*path).string());
  return {model.shared.fit(options, context, warnings), model.inputs};
}

CoreModel fit_model(const CoreModel& model, const py::tuple& given, const Limits& limits) {
  const FitOptions options = fit_options_from(given);
  return call(limits, [&](const Context& context, Warnings& warnings) {
    return fit_shared(model, options, context, warnings);
  });
}

// `observe` lays the evidence over a model.
CoreModel fit_file(const std::string& path, const py::tuple& load, const py::function& observe,
                   const py::tuple& given, const Limits& limits) {
  const HeldLoadOptions held(load);
  FitOptions options = fit_options_from(given);
  const auto model = observe(call(limits, [&](const Context& context, Warnings& warnings) {
                       CoreModel loaded =
                           model_of(load_for_fit(path, held.options, options, context, warnings),
                                    {path}, warnings);
                       drop_forgotten_priors(loaded.shared.program().model(), warnings);
                       return loaded;
                     })).cast<CoreModel>();
  return call(limits, [&](const Context& context, Warnings& warnings) {
    return fit_shared(model, options, context, warnings);
  });
}

py::tuple learn_model(const py::tuple& cases, const std::string& method, const std::string& score,
                      const Texts& required, const Texts& forbidden,
                      std::optional<std::size_t> max_parents, double alpha, double pseudocount,
                      const Limits& limits) {
  const LearnOptions options =
      with_cases(LearnOptions{.required = required,
                              .forbidden = forbidden,
                              .settings = {static_cast<StructureMethod>(position_among(
                                               kStructureMethodNames, method, "method")),
                                           static_cast<StructureScore>(position_among(
                                               kStructureScoreNames, score, "score")),
                                           max_parents, alpha}},
                 cases);
  LearnedNetwork network;
  CoreModel model = call(limits, [&](const Context& context, Warnings& warnings) {
    network = learn_network(options, context);
    warnings = network.warnings;
    Program program = fit_network(network, options, pseudocount, context);
    append(warnings_of_fit(network, program), warnings);
    const auto* path = std::get_if<std::filesystem::path>(&options.cases);
    return model_of(std::move(program), {path != nullptr ? path->string() : ""}, warnings);
  });
  return py::make_tuple(std::move(model), text_of(network_report(network, OutputFormat::text)),
                        network_report(network, OutputFormat::json));
}

py::list ask_model(const CoreModel& model, const Texts& queries, const std::string& engine,
                   const py::tuple& given, const Limits& limits) {
  const Layer layer = layer_from(given);
  return results_of(call(limits, [&](const Context& context, Warnings& warnings) {
    return model.shared.ask(queries, engine, layer, context, warnings);
  }));
}

// The same for each call, so that the model plans once.
struct TableRequest {
  CoreModel model;
  Texts queries;
  std::string engine;
  Texts header;
  Texts echo;

  std::shared_ptr<const CaseTabulator> tabulator(const Context& context, Warnings& warnings) const {
    return model.shared.tabulator(queries, engine, header, echo, context, warnings);
  }
};

// (names, a domain or None for each, the observed columns, the echoed ones, whether it draws)
py::tuple lay_out_table(const TableRequest& request, const Limits& limits, bool warns) {
  const auto tabulator = call(limits, [&](const Context& context, Warnings& warnings) {
    auto made = request.tabulator(context, warnings);
    if (warns) append(made->warnings(), warnings);
    return made;
  });
  py::list names;
  py::list domains;
  for (const CaseTabulator::Column& column : tabulator->columns()) {
    names.append(text_of(column.name));
    domains.append(column.states != nullptr ? py::cast(*column.states) : py::none());
  }
  return py::make_tuple(names, domains, tabulator->observed(), tabulator->echoed(),
                        tabulator->draws());
}

py::tuple fill_table(const TableRequest& request, const py::list& given, std::size_t rows,
                     std::size_t rows_before, bool keep_going, const Limits& limits) {
  const std::vector<MemoryColumn> cells = columns_from(given);
  std::size_t columns = 0;
  CaseTable table = call(limits, [&](const Context& context, Warnings& warnings) {
    const auto tabulator = request.tabulator(context, warnings);
    columns = tabulator->columns().size();
    return tabulator->tabulate(cells, rows, rows_before, keep_going);
  });
  return table_of(std::move(table), columns);
}

py::list read_cases(const CoreModel& model, const std::string& path, const Limits& limits) {
  py::list columns;
  for (const MemoryColumn& column : call(limits, [&](const Context& context, Warnings&) {
         return read_columns(open_cases(path, model.shared.program().model()), context);
       })) {
    const auto& [labels, codes, are_states] = std::get<CodedCells>(column.cells);
    const py::bytes bytes(reinterpret_cast<const char*>(codes.data()),
                          std::span(codes).size_bytes());
    columns.append(py::make_tuple(column.name, labels, bytes));
  }
  return columns;
}

// `flat` is as `convert`: a .sep file gets tables, and not the model's own text.
void save_model(const CoreModel& model, const std::string& path, bool flat, const Limits& limits) {
  run_released(limits, [&](const Context& context, Warnings& warnings) {
    InputFiles inputs;
    for (const std::string& input : model.inputs) inputs.add(input);
    inputs.refuse_output(path);
    require_model_path(path);
    const std::string extension = extension_of(path);
    const bool needs_numbers = extension != ".dagitty" && (flat || extension != ".sep");
    const bool has_parameters = !model.shared.program().model().parameters.empty();
    const SharedProgram shared =
        needs_numbers && has_parameters ? model.shared.ready(context, warnings) : model.shared;
    Program program = shared.program().under(context);
    if (program.evidence() != program.model().evidence) {
      warnings.push_back(warning_at(Location{path},
                                    "the file does not have the evidence that 'observe' has laid"));
    }
    write_atomically(path, flat ? export_model(program.model(), path, context, warnings)
                                : program.export_as(path));
    append(program.take_warnings(), warnings);
  });
}

py::list variables_of(const CoreModel& model) {
  py::list all;
  for (const Variable& variable : model.shared.program().model().variables) {
    py::list indices;
    for (const Axis& axis : variable.axes) indices.append(axis.indices());
    all.append(py::make_tuple(variable.name, variable.domain, indices));
  }
  return all;
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<CoreModel>(module, "Model")
      .def("name", [](const CoreModel& m) { return text_of(m.shared.program().model().name); })
      .def("variables", variables_of)
      .def("queries",
           [](const CoreModel& m) {
             Texts names;
             for (const Query& query : m.shared.program().model().queries)
               names.push_back(query.name);
             return names;
           })
      .def("inputs",
           [](const CoreModel& m) {
             return std::vector<py::bytes>(m.inputs.begin(), m.inputs.end());
           })
      .def("pack",
           [](const CoreModel& m) {
             return py::bytes(call({}, [&](const Context&, Warnings&) { return m.shared.pack(); }));
           })
      .def("observe",
           [](const CoreModel& m, const py::tuple& given, const Limits& limits) {
             const Layer layer = layer_from(given);
             return call(limits, [&](const Context& context, Warnings&) {
               return CoreModel{m.shared.observe(layer, context), m.inputs};
             });
           })
      .def("ready",
           [](const CoreModel& m, const Limits& limits) {
             return call(limits, [&](const Context& context, Warnings& warnings) {
               return CoreModel{m.shared.ready(context, warnings), m.inputs};
             });
           })
      .def("ask", ask_model)
      .def("fit", fit_model)
      .def("fit_fields", [](const CoreModel& m) { return fields_of(m.shared); })
      .def("fit_written",
           [](const CoreModel& m, bool json) {
             const Program& program = m.shared.program();
             return text_of(gathered([&](const Sink& sink) {
               write_answers(sink, program.model(), {},
                             {.format = json ? OutputFormat::json : OutputFormat::text,
                              .fit = program.fitted()});
             }));
           })
      .def("read_cases", read_cases)
      .def("save", save_model);
  py::class_<TableRequest>(module, "Table")
      .def(py::init<CoreModel, Texts, std::string, Texts, Texts>())
      .def("lay_out", lay_out_table)
      .def("fill", fill_table);
  py::class_<FitShard>(module, "Shard")
      .def(py::init([](const py::list& cases, std::size_t rows_before) {
        return FitShard(columns_from(cases), rows_before);
      }))
      .def("reply", [](const FitShard& shard, std::string_view setup, std::string_view request,
                       const Limits& limits) {
        return py::bytes(call(limits, [&](const Context& context, Warnings&) {
          return shard.reply(setup, request, context);
        }));
      });
  module.def("load", load_model);
  module.def("unpack", [](std::string_view bytes, const Texts& inputs, const Limits& limits) {
    return call(limits, [&](const Context& context, Warnings&) {
      return CoreModel{SharedProgram::unpack(bytes, context), inputs};
    });
  });
  module.def("fit_file", fit_file);
  module.def("learn", learn_model);
  module.def("quote", quote_string);
  module.def("format", [](const std::string& text) {
    return call({}, [&](const Context&, Warnings&) {
      return format_source(std::make_shared<const Source>(Source{"model.sep", text}));
    });
  });
}

}  // namespace sepset::python
