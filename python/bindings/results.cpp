// Results as Python sees them. No array is copied: each is a view that keeps its owner alive.
#include "python/bindings/results.hpp"

#include "runtime/graph/grid.hpp"

namespace sepset::python {
namespace {

using Shape = std::vector<py::ssize_t>;

struct ArrayView {
  std::shared_ptr<const void> owner;
  const void* data;
  py::ssize_t item_size;
  std::string format;
  Shape shape;
  Shape strides;
  bool read_only;
};

// The last axis is fastest. With `row`, the first steps by so many items.
template <class Item>
ArrayView view_of(std::shared_ptr<const void> owner, const Item* data, Shape shape,
                  std::optional<std::size_t> row = {}) {
  static const Item kNothing{};
  Shape strides(shape.size(), sizeof(Item));
  for (std::size_t a = shape.size(); a-- > 1;) strides[a - 1] = strides[a] * shape[a];
  if (row) strides[0] = static_cast<py::ssize_t>(*row * sizeof(Item));
  return {std::move(owner),
          data != nullptr ? data : &kNothing,
          sizeof(Item),
          py::format_descriptor<Item>::format(),
          std::move(shape),
          std::move(strides),
          true};
}

Shape shape_of(std::span<const Axis> axes) {
  Shape shape;
  for (const Axis& axis : axes) shape.push_back(static_cast<py::ssize_t>(axis.size));
  return shape;
}

std::vector<Domain> indices_of(std::span<const Axis> axes) {
  std::vector<Domain> indices;
  for (const Axis& axis : axes) indices.push_back(axis.indices());
  return indices;
}

py::object optional_view(const std::shared_ptr<const void>& owner, std::span<const double> numbers,
                         Shape shape) {
  return numbers.empty() ? py::none() : py::cast(view_of(owner, numbers.data(), std::move(shape)));
}

class Result {
 public:
  Result(std::shared_ptr<const Program> program, Answer answer)
      : held_(std::make_shared<const Held>(Held{std::move(program), std::move(answer)})),
        answer_(held_->answer),
        model_(held_->program->model()),
        parts_(results_by_target(model_, answer_)) {}

  [[nodiscard]] const Answer& answer() const { return answer_; }

  [[nodiscard]] Texts names() const {
    Texts all;
    for (const TargetResult& part : parts_) all.push_back(part.name);
    return all;
  }

  // The target's numbers or the positions of its states, and the domain if they are positions.
  [[nodiscard]] py::tuple values(const std::string& name) {
    const TargetResult& part = part_named(name);
    Shape shape = shape_of(part.axes);
    if (part.form == TargetResult::Form::distribution) shape.push_back(part.domain->size());
    if (part.form == TargetResult::Form::summary) shape.push_back(kSummarySize);
    if (has_rows()) shape.insert(shape.begin(), static_cast<py::ssize_t>(answer_.count));
    const auto row = [&](std::size_t all) {
      return has_rows() ? std::optional(all / answer_.count) : std::nullopt;
    };
    if (part.form != TargetResult::Form::state) {
      return py::make_tuple(
          view_of(held_, part.numbers.data(), std::move(shape), row(answer_.numbers.size())),
          py::none());
    }
    return py::make_tuple(
        view_of(held_, part.states.data(), std::move(shape), row(answer_.states.size())),
        *part.domain);
  }

  [[nodiscard]] py::dict describe(const std::string& name) {
    using namespace py::literals;
    constexpr std::array kForms{"distribution", "number", "state", "summary"};
    const TargetResult& part = part_named(name);
    const Shape shape = shape_of(part.axes);
    return py::dict("form"_a = kForms.at(static_cast<std::size_t>(part.form)),
                    "domain"_a = *part.domain, "axes"_a = indices_of(part.axes),
                    "standard_error"_a = optional_view(held_, part.errors, shape),
                    "ess"_a = optional_view(held_, part.ess, shape),
                    "r_hat"_a = optional_view(held_, part.r_hat, shape));
  }

  [[nodiscard]] Texts elements() const { return element_names(model_, answer_); }

  // What is not by target.
  [[nodiscard]] py::object value() const {
    using Form = QueryKind::Form;
    switch (about(answer_).form) {
      case Form::probability:
      case Form::number:
      case Form::optimum:
        return answer_.energies.empty()
                   ? py::cast(answer_.value)
                   : optional_view(held_, answer_.energies, {std::ssize(answer_.energies)});
      case Form::separation:
        return py::cast(answer_.separation.separated);
      case Form::variables:
        return py::cast(variables());
      case Form::matrix:
        return optional_view(held_, answer_.numbers, Shape(2, std::ssize(elements())));
      case Form::joint_table: {
        Shape shape;
        for (const Domain& domain : domains()) shape.push_back(domain.size());
        return optional_view(held_, answer_.numbers, shape);
      }
      case Form::distributions:
      case Form::numbers:
      case Form::summaries:
      case Form::states:
      case Form::draws:
        break;
    }
    return py::none();
  }

  [[nodiscard]] Texts variables() const {
    Texts all;
    for (const Target& target : answer_.targets) all.push_back(model_.name_of(target));
    return all;
  }
  [[nodiscard]] std::vector<Domain> domains() const {
    std::vector<Domain> all;
    for (const Target& target : answer_.targets)
      all.push_back(model_.variables[target.variable].domain);
    return all;
  }
  [[nodiscard]] bool has_rows() const {
    return answer_.kind == Query::Kind::sample || !answer_.energies.empty();
  }

  [[nodiscard]] py::str written(bool json) const {
    return text_of(call({}, [&](const Context&, Warnings&) {
      return gathered([&](const Sink& sink) {
        write_answers(sink, model_, {&answer_, 1},
                      {json ? OutputFormat::json : OutputFormat::text});
      });
    }));
  }

 private:
  struct Held {
    std::shared_ptr<const Program> program;
    Answer answer;
  };

  // Targets are mostly asked for in their order, so the search goes on from the last.
  const TargetResult& part_named(const std::string& name) {
    for (std::size_t tried = 0; tried < parts_.size();
         ++tried, last_ = (last_ + 1) % parts_.size()) {
      if (parts_[last_].name == name) return parts_[last_];
    }
    throw py::key_error(name);
  }

  std::shared_ptr<const Held> held_;
  const Answer& answer_;
  const Model& model_;
  std::vector<TargetResult> parts_;
  std::size_t last_ = 0;
};

py::list states_of(const Domain& domain) {
  py::list states;
  for (State s = 0; s < domain.size(); ++s) {
    const double x = domain.number(s);
    states.append(domain.kind() == Domain::Kind::named     ? text_of(domain.text(s))
                  : domain.kind() == Domain::Kind::boolean ? py::cast(s == 1)
                  : x == std::floor(x) && std::abs(x) < 0x1p53
                      ? py::cast(static_cast<std::int64_t>(x))
                      : py::cast(x));
  }
  return states;
}

py::object places_of(const Domain& domain) {
  return domain.grid() != nullptr ? py::cast(domain.grid()->shape()) : py::none();
}

}  // namespace

std::string gathered(FunctionRef<void(const Sink&)> write) {
  std::string text;
  write([&](std::string_view piece) { text += piece; });
  return text;
}

py::list results_of(Answers answers) {
  py::list results;
  for (Answer& answer : answers.answers) results.append(Result(answers.program, std::move(answer)));
  return results;
}

py::tuple table_of(CaseTable table, std::size_t columns) {
  const auto held = std::make_shared<CaseTable>(std::move(table));
  const auto rows = static_cast<py::ssize_t>(held->rows);
  ArrayView numbers =
      view_of(held, held->numbers.data(), {static_cast<py::ssize_t>(columns), rows});
  numbers.read_only = false;  // nothing else sees them
  const auto* status = reinterpret_cast<const std::uint8_t*>(held->status.data());
  return py::make_tuple(numbers, view_of(held, status, {rows}), held->errors);
}

py::dict fields_of(const SharedProgram& fitted) {
  using namespace py::literals;
  const auto owner = std::make_shared<const SharedProgram>(fitted);
  const Fit& fit = *fitted.program().fitted();
  const learning::Estimate& estimate = fit.estimate;
  py::dict parameters;
  for (const Parameter& parameter : fit.parameters) {
    const Shape shape = shape_of(parameter.axes);
    parameters[text_of(parameter.name)] = py::make_tuple(
        view_of(owner, fit.values(parameter).data(), shape),
        optional_view(owner, fit.standard_errors(parameter), shape), indices_of(parameter.axes));
  }
  std::map<std::string_view, Texts> doubts;
  for (const learning::Doubt& doubt : estimate.doubts)
    doubts[kDoubtNames.at(static_cast<std::size_t>(doubt.kind))].push_back(
        fit.name_at(doubt.index));
  return py::dict("parameters"_a = parameters, "log_likelihood"_a = estimate.log_likelihood,
                  "method"_a = kFitMethodNames.at(static_cast<std::size_t>(estimate.method)),
                  "converged"_a = estimate.converged, "exact"_a = estimate.exact,
                  "iterations"_a = estimate.iterations, "aic"_a = fit.aic(), "bic"_a = fit.bic(),
                  "hidden"_a = fit.hidden, "doubts"_a = doubts);
}

void bind_results(py::module_& module) {
  py::class_<ArrayView>(module, "View", py::buffer_protocol()).def_buffer([](ArrayView& view) {
    return py::buffer_info(const_cast<void*>(view.data), view.item_size, view.format,
                           std::ssize(view.shape), view.shape, view.strides, view.read_only);
  });
  py::class_<Domain>(module, "Domain")
      .def("size", &Domain::size)
      .def("states", states_of)
      .def("grid", places_of)
      .def("describe", &Domain::describe);
  py::class_<Result>(module, "Result")
      .def("name", [](const Result& r) { return r.answer().name; })
      .def("kind", [](const Result& r) { return about(r.answer().kind).name; })
      .def("engine", [](const Result& r) { return r.answer().summary.engine; })
      .def("exact", [](const Result& r) { return r.answer().summary.exact; })
      .def("converged", [](const Result& r) { return !r.answer().summary.unsettled(); })
      .def("summary", [](const Result& r) { return summary_text(r.answer().summary); })
      .def("chain_lengths", [](const Result& r) { return r.answer().chain_lengths; })
      .def("has_rows", &Result::has_rows)
      .def("names", &Result::names)
      .def("values", &Result::values)
      .def("describe", &Result::describe)
      .def("elements", &Result::elements)
      .def("value", &Result::value)
      .def("variables", &Result::variables)
      .def("domains", &Result::domains)
      .def("written", &Result::written);
  Texts statistics;
  for (std::size_t k = 0; k < kSummarySize; ++k) statistics.push_back(statistic_name(k));
  module.attr("STATISTICS") = statistics;
}

}  // namespace sepset::python
