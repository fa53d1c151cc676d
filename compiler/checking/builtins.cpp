#include "compiler/checking/builtins.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/distributions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/operands.hpp"
#include "compiler/checking/rows.hpp"
#include "compiler/checking/windows.hpp"
#include "compiler/limits.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

using Arguments = std::span<const Value>;

Value elementwise(const BuiltinCall& call) {
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    return call.number(s.make(call.builtin.op, {as_number(s, in[0])}, call.span));
  });
}

Value logit(const BuiltinCall& call) {
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    const Scalar p = probability_within(s, in[0], kRounding);
    const Scalar odds = s.make(Op::divide, {p, s.make(Op::subtract, {1.0, p}, call.span)});
    return call.number(s.make(Op::log, {odds}, call.span));
  });
}

Value angle(const BuiltinCall& call) {
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    return call.number(s.make(Op::atan2, {as_number(s, in[0]), as_number(s, in[1])}, call.span));
  });
}

Value clamp(const BuiltinCall& call) {
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    const Scalar x = as_number(s, in[0]);
    const Scalar high = as_number(s, in[2]);
    Scalar low = as_number(s, in[1]);
    low = s.make(Op::check, {low, s.make(Op::less_equal, {low, high})}, in[1].span,
                 "the lower bound, {}, is above the upper one");
    return call.number(s.make(Op::minimum, {s.make(Op::maximum, {x, low}), high}));
  });
}

Value missing(const BuiltinCall& call) {
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    if (in[0].is<Bare>()) mismatch(s, in[0], {});
    return call.number(is_missing(s, in[0]), true);
  });
}

[[noreturn]] void no_elements(const BuiltinCall& call) {
  fail_value(call.span, fmt::format("'{}' of no elements has no value", call.builtin.name));
}

struct Folded {
  Scalar result;
  Scalar count = 0.0;  // of the operands
};

// `neutral` stands for an operand that does not count.
Folded fold_operands(const BuiltinCall& call, Op op, double neutral,
                     Scalar (&convert)(Specializer&, const Value&)) {
  Specializer& s = call.s;
  std::optional<Scalar> result;
  double certain = 0;
  Scalar others = 0.0;
  std::vector<Scalar> window;
  for_each_operand(call, convert, [&](Scalar operand, Scalar counts) {
    if (counts.constant()) {
      ++certain;
    } else {
      operand = s.make(Op::select, {counts, operand, neutral});
      others = s.make(Op::add, {others, counts});
    }
    if (result ? !window.empty() : op != Op::multiply && picks_variable(operand))
      window.push_back(operand);
    result = result ? s.make(op, {*result, operand}, call.span) : operand;
  });
  if (const auto along = fold_window(s, op, window, &call.written != s.split_later)) result = along;
  return {result.value_or(neutral), s.make(Op::add, {others, certain})};
}

// For those that have no value without an operand.
Scalar require_operands(const BuiltinCall& call, Scalar value, Scalar count) {
  if (count.is(0.0)) no_elements(call);
  if (count.constant()) return value;
  Specializer& s = call.s;
  return s.make(
      Op::check, {value, s.make(Op::less, {0.0, count})}, call.span,
      s.arena()->keep(fmt::format("'{}' of no elements has no value", call.builtin.name)));
}

Value reduce(const BuiltinCall& call) {
  const Op op = call.builtin.op;
  if (op == Op::add && call.s.keep_sum) {
    if (const auto kept = call.s.keep_sum(call)) return call.number(kept->sum);
  }
  if (op == Op::add || op == Op::multiply)
    return call.number(fold_operands(call, op, op == Op::add ? 0 : 1, as_number).result);
  const Folded best =
      fold_operands(call, op, op == Op::minimum ? kInfinity : -kInfinity, as_number);
  return call.number(require_operands(call, best.result, best.count));
}

Value extreme(const BuiltinCall& call) {
  if (call.arguments.size() == 1) return reduce(call);
  return broadcast(call.s, call.all_arguments(), call.span, [&](Specializer& s, Arguments in) {
    Scalar result = as_number(s, in[0]);
    for (const Value& next : in.subspan(1)) {
      result = s.make(call.builtin.op, {result, as_number(s, next)});
    }
    return call.number(result);
  });
}

// `any` and `all` are the largest and the smallest: unlike `or` and `and`, they need every operand.
Value quantify(const BuiltinCall& call) {
  const Op op = call.builtin.op;
  return call.number(fold_operands(call, op, op == Op::minimum ? 1 : 0, as_condition).result, true);
}

std::vector<Scalar> operands_of(const BuiltinCall& call) {
  std::vector<Scalar> operands;
  for_each_operand(call, as_number, [&](Scalar operand, Scalar counts) {
    require_known(counts.depends(), call.span, "the number of elements here");
    if (operands.size() == operands.capacity()) {
      call.s.session.context().require_memory(
          static_cast<double>(3 * operands.size() * sizeof(Scalar)), call.builtin.name);
    }
    operands.push_back(operand);
  });
  if (operands.empty()) no_elements(call);
  return operands;
}

Scalar total(const BuiltinCall& call, std::span<const Scalar> operands) {
  Scalar sum = 0.0;
  for (const Scalar next : operands) sum = call.s.make(Op::add, {sum, next}, call.span);
  return sum;
}

Scalar average(const BuiltinCall& call, std::span<const Scalar> operands) {
  return call.s.make(Op::divide, {total(call, operands), static_cast<double>(operands.size())});
}

Value mean(const BuiltinCall& call) {
  if (const auto kept = call.s.keep_sum ? call.s.keep_sum(call) : std::nullopt) {
    return call.number(call.s.make(Op::divide, {kept->sum, kept->count}));
  }
  const auto [sum, count] = fold_operands(call, Op::add, 0, as_number);
  return call.number(call.s.make(Op::divide, {sum, require_operands(call, count, count)}));
}

Value deviation(const BuiltinCall& call) {
  std::vector<Scalar> operands = operands_of(call);
  const Scalar centre = average(call, operands);
  if (centre.constant() && std::isfinite(centre.value)) {
    double squares = 0;
    for (const Scalar x : operands) squares += (x.value - centre.value) * (x.value - centre.value);
    const double variance = squares / static_cast<double>(operands.size());
    if (std::isnormal(variance)) return call.number(call.s.make(Op::sqrt, {variance}));
  }
  for (Scalar& x : operands) {
    const Scalar distance = call.s.make(Op::subtract, {x, centre}, call.span);
    x = call.s.make(Op::multiply, {distance, distance});
  }
  return call.number(call.s.make(Op::sqrt, {average(call, operands)}));
}

Value median(const BuiltinCall& call) {
  std::vector<double> values;
  for (const Scalar x : operands_of(call))
    values.push_back(call.s.demand(x, call.span, "a median"));
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  if (values.size() % 2 == 1) return call.number(*middle);
  const std::array<Scalar, 2> pair{*std::max_element(values.begin(), middle), *middle};
  return call.number(average(call, pair));
}

// `normalize`, and with Op::exp `softmax`.
Value to_probabilities(const BuiltinCall& call) {
  Specializer& s = call.s;
  const Value given = call.argument(0);
  const auto convert = [&](const auto& self, const Value& value) -> Value {
    if (const auto* choice = value.as<Choice>()) {
      return s.map_options(*choice, call.span, [&](const Value& v) { return self(self, v); });
    }
    const auto* map = value.as<Map>();
    const Value list = map != nullptr ? Value(List{map->items}, value.span) : value;
    if (shape_of(s, list).size() != 1) mismatch(s, value, "a list or a map of numbers");
    std::vector<Scalar> weights;
    for_each_leaf(s, list, [&](const Value& item) { weights.push_back(as_number(s, item)); });
    if (weights.empty()) no_elements(call);
    if (call.builtin.op == Op::exp) {
      Scalar top = weights[0];
      for (const Scalar x : weights) top = s.make(Op::maximum, {top, x});
      top = s.make(Op::held, {top});
      for (Scalar& x : weights) x = s.make(Op::exp, {s.make(Op::subtract, {x, top}, call.span)});
    }
    for (Scalar& x : weights) {
      x = s.make(Op::check, {x, s.make(Op::less_equal, {0.0, x})}, value.span,
                 "a weight must be at least 0, but one is {}");
    }
    Scalar sum = total(call, weights);
    const Scalar usable =
        s.make(Op::all, {s.make(Op::less, {0.0, sum}), s.make(Op::less, {sum, kInfinity})});
    sum = s.make(Op::check, {sum, usable}, value.span, kNotNormalizable);
    std::vector<Value> items;
    items.reserve(weights.size());
    for (const Scalar x : weights) {
      items.push_back(call.number(s.make(Op::divide, {x, sum}, call.span)));
    }
    if (map == nullptr) return make_list(std::move(items), call.span);
    return {Map{map->keys, make_items(std::move(items)), map->key_spans}, call.span};
  };
  return convert(convert, given);
}

Value length(const BuiltinCall& call) {
  const Value value = call.argument(0);
  if (const auto* range = value.as<Range>()) return call.number(range->count);
  const auto* records = value.as<Records>();
  return call.number(
      static_cast<double>(records ? records->table->rows : length_of(call.s, value)));
}

Value shape(const BuiltinCall& call) {
  const Value value = call.argument(0);
  if (!is_sequence(value) && !value.is<Sites>()) mismatch(call.s, value, "an array or a grid");
  const std::vector<std::size_t> sizes = shape_of(call.s, value);
  if (const auto* list = value.as<List>()) {
    call.s.session.charge(sizes[0], value.span);
    const std::vector<std::size_t> inner(sizes.begin() + 1, sizes.end());
    for (const Value& item : list->items->values) {
      if (shape_of(call.s, item) != inner)
        fail(value.span, "this list has no shape, because its elements differ in size");
    }
  }
  return make_array(Buffer<double>(sizes.begin(), sizes.end()), call.span);
}

// Each written out, or all in one list.
std::vector<Value> sizes_of_grid(const BuiltinCall& call, std::size_t most) {
  std::vector<Value> sizes{call.argument(0)};
  for (std::size_t k = 1; k < most && call.arguments[k] != nullptr; ++k)
    sizes.push_back(call.argument(k));
  if (sizes.size() > 1) return sizes;
  const Value list = sizes[0];
  const std::size_t count = is_sequence(list) ? length_of(call.s, list) : 1;
  if (count != 2 && count != 3) {
    if (list.is<Bare>()) mismatch(call.s, list, {});
    fail(list.span, "a grid needs two or three sizes",
         "write grid(H, W), grid(D, H, W), or grid(shape(a)) where 'a' has that many axes");
  }
  sizes.clear();
  for (std::size_t k = 0; k < count; ++k)
    sizes.push_back(element_at(call.s, list, static_cast<double>(k), list.span));
  return sizes;
}

Value grid(const BuiltinCall& call) {
  Specializer& s = call.s;
  const std::size_t connect_at = call.arguments.size() - 2;
  const std::vector<Value> sizes = sizes_of_grid(call, connect_at);
  const bool volume = sizes.size() == 3;
  const double depth = volume ? as_count(s, sizes[0], "a grid's depth") : 1;
  const double height = as_count(s, sizes[sizes.size() - 2], "a grid's height");
  const double width = as_count(s, sizes.back(), "a grid's width");
  if (depth == 0) fail(sizes[0].span, "a volume needs at least one slice");
  if (const double sites = depth * std::max({height * width, height, width, 1.0});
      sites > limits::kVariables) {
    fail(call.span, fmt::format("a grid of {} sites is past the limit of {}", format_count(sites),
                                format_count(limits::kVariables)));
  }
  Grid made{.rows = static_cast<std::uint32_t>(depth * height),
            .cols = static_cast<std::uint32_t>(width),
            .connect = volume ? 6 : 4,
            .slices = static_cast<std::uint32_t>(depth)};
  if (const ast::Expr* given = call.arguments[connect_at]) {
    const double connect =
        s.demand(as_number(s, call.argument(connect_at)), given->span, "'connect'");
    if (volume && connect != 6 && connect != 18 && connect != 26) {
      fail(given->span, "three sizes make a volume, where 'connect' must be 6, 18 or 26",
           "for the pixels of a colour image, write grid(shape(a)[0], shape(a)[1])");
    }
    if (!volume && connect != 4 && connect != 8) fail(given->span, "'connect' must be 4 or 8");
    made.connect = static_cast<int>(connect);
  }
  if (const ast::Expr* given = call.arguments[connect_at + 1])
    made.wrap =
        s.demand(as_condition(s, call.argument(connect_at + 1)), given->span, "'wrap'") != 0;
  return {Sites{made}, call.span};
}

Value edges(const BuiltinCall& call) {
  const Value given = call.argument(0);
  const Value& value = call.s.decide(given, "a grid");
  if (!value.is<Sites>()) mismatch(call.s, value, "a grid");
  Grid made = value.as<Sites>()->grid;
  made.every_pair = call.builtin.name == "pairs";
  return {Edges{made}, call.span};
}

Value distinct(const BuiltinCall& call) {
  return {Type{distinct_values(call.s, call.all_arguments())}, call.span};
}

Value simplex(const BuiltinCall& call) {
  const Value size = call.argument(0);
  const bool labelled = size.is<Type>() || size.is<Range>();
  const double count = labelled ? 0 : as_count(call.s, size, "the size of a simplex");
  const Value range(Range{0.0, count}, size.span);
  const DomainPtr parts = as_domain(call.s, labelled ? size : range);
  if (parts->size() == 0)
    fail(size.span, "a simplex needs a finite number of parts, and at least 1");
  return {Type{std::make_shared<const Domain>(Domain::simplex(*parts))}, call.span};
}

Value reader(const BuiltinCall& call) {
  fail(call.span, "a file is read only by a 'data' declaration",
       fmt::format("write 'data NAME = {}(...)'", call.builtin.name));
}

Value distribution(const BuiltinCall& call) {
  return make_distribution(call.s, *call.builtin.family, call.all_arguments(), call.span);
}

Value truncated(const BuiltinCall& call) { return truncate(call.s, call.argument(0), call.span); }

// Besides the functions of one number and the distributions, which have tables of their own.
constexpr Builtin kOthers[] = {
    {"min", {}, Builtin::kAnyNumber, extreme, Op::minimum},
    {"max", {}, Builtin::kAnyNumber, extreme, Op::maximum},
    {"logit", {"p"}, 1, logit},
    {"atan2", {"y", "x"}, 2, angle},
    {"clamp", {"x", "low", "high"}, 3, clamp},
    {"missing", {"value"}, 1, missing},
    {"sum", {"values"}, 1, reduce, Op::add},
    {"product", {"values"}, 1, reduce, Op::multiply},
    {"any", {"values"}, 1, quantify, Op::maximum},
    {"all", {"values"}, 1, quantify, Op::minimum},
    {"mean", {"values"}, 1, mean},
    {"median", {"values"}, 1, median},
    {"std", {"values"}, 1, deviation},
    {"normalize", {"weights"}, 1, to_probabilities},
    {"softmax", {"scores"}, 1, to_probabilities, Op::exp},
    {"len", {"values"}, 1, length},
    {"shape", {"values"}, 1, shape},
    {.name = "grid",
     .parameters = {"slices", "rows", "cols", "connect", "wrap"},
     .required = 3,
     .evaluate = grid,
     .overloaded = true},
    {"grid", {"rows", "cols", "connect", "wrap"}, 1, grid},
    {"edges", {"grid"}, 1, edges},
    {"pairs", {"grid"}, 1, edges},
    {"distinct", {}, Builtin::kAnyNumber, distinct},
    {"simplex", {"size"}, 1, simplex},
    {"array", {"path", "header"}, 1, reader},
    {"image", {"path"}, 1, reader},
    {"rgb", {"path"}, 1, reader},
    {"alpha", {"path"}, 1, reader},
    {"records", {"path", "header"}, 1, reader},
    {"truncated", {"distribution"}, 1, truncated},
};

}  // namespace

Value BuiltinCall::argument(std::size_t k) const { return evaluate(s, *arguments[k], locals); }

std::vector<Value> BuiltinCall::all_arguments() const {
  std::vector<Value> values;
  values.reserve(arguments.size());
  for (std::size_t k = 0; k < arguments.size() && arguments[k] != nullptr; ++k) {
    values.push_back(argument(k));
  }
  return values;
}

std::span<const Builtin> builtins() {
  static const std::vector<Builtin> all = [] {
    std::vector<Builtin> rows;
    for (const formula::Operation& row : formula::operations()) {
      if (row.operands == 1 && !row.name.empty())
        rows.push_back({row.name, {"x"}, 1, elementwise, row.op});
    }
    rows.insert(rows.end(), std::begin(kOthers), std::end(kOthers));
    for (const Family& family : families()) {
      const std::size_t given = std::ranges::find(family.arguments, "") - family.arguments.begin();
      rows.push_back({family.name, family.arguments, given, distribution, Op::failure, &family});
      if (family.has_two_states()) rows.back().parameters.at(given) = "on";
    }
    return rows;
  }();
  return all;
}

}  // namespace sepset::semantics
