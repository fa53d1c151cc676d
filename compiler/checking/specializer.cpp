#include "compiler/checking/specializer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/evaluation/explain.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

// Each split repeats the work done before it, so after this many, instances go one by one.
constexpr int kMostSplits = 10;
constexpr std::size_t kStepsPerThrow = 200;
constexpr std::size_t kStepsPerPart = 20;

struct Split : std::exception {
  explicit Split(Buffer<double> per_instance) : keys(std::move(per_instance)) {}
  Buffer<double> keys;
};

std::uint64_t key_bits(double key) {
  return std::bit_cast<std::uint64_t>(std::isnan(key) ? kNaN : key + 0.0);
}

// The value with its formulas worked out for one instance, as far as that is cheap.
Value settle(Value value, const Space& space, std::size_t instance) {
  const auto fix = [&](Scalar& scalar) {
    if (scalar.depends() != kInstance) return;
    const Precise number =
        evaluate_at(scalar, [&](const Node& leaf) { return space.leaf_at(leaf, instance, 0); });
    if (!std::isnan(number.value)) scalar = number;
  };
  if (auto* number = std::get_if<Number>(&value.content)) fix(number->value);
  if (auto* member = std::get_if<Member>(&value.content)) fix(member->position);
  if (auto* array = std::get_if<Array>(&value.content)) fix(array->offset);
  if (auto* variables = std::get_if<Variables>(&value.content)) fix(variables->offset);
  if (auto* site = std::get_if<Site>(&value.content)) fix(site->index);
  if (auto* choice = std::get_if<Choice>(&value.content)) {
    fix(choice->index);
    if (!choice->index.constant()) return value;
    return settle(choice->options->values[static_cast<std::size_t>(choice->index.value)], space,
                  instance);
  }
  return value;
}

std::vector<Selection> group_by(const Buffer<double>& keys) {
  std::vector<Selection> groups;
  std::unordered_map<std::uint64_t, std::size_t> positions;
  for (std::uint32_t i = 0; i < keys.size(); ++i) {
    const auto [at, fresh] = positions.try_emplace(key_bits(keys[i]), groups.size());
    if (fresh) groups.emplace_back();
    groups[at->second].push_back(i);
  }
  return groups;
}

void specialize_part(Session& session, const FramePtr& frame,
                     FunctionRef<void(Specializer&)> action, int splits) {
  std::vector<Selection> groups;
  try {
    Specializer specializer(session, frame);
    action(specializer);
    return;
  } catch (const Split& split) {
    if (splits < kMostSplits) groups = group_by(split.keys);
  } catch (Error& error) {
    if (error.in_value && !frame->indices.empty()) {
      error.diagnostic.notes.push_back(frame->describe(error.instance));
    }
    throw;
  }
  const std::size_t parts = groups.empty() ? frame->space.count : groups.size();
  session.charge(kStepsPerThrow + parts * kStepsPerPart,
                 frame->indices.empty() ? Span() : frame->indices.back().value.span);
  constexpr double kBytesPerPart = 2048;
  session.context().require_memory(static_cast<double>(parts) * kBytesPerPart,
                                   "a plate whose instances all differ in form");
  for (std::uint32_t i = 0; i < parts; ++i) {
    const auto rows = groups.empty() ? std::span(&i, 1) : std::span(groups[i]);
    specialize_part(session, part_of(*frame, rows), action, splits + 1);
  }
}

bool differ_in_scope(std::span<const Scalar> options) {
  const auto scope = [](Scalar option) {
    std::vector<const Node*> leaves = leaves_of(option, Op::variable);
    std::sort(leaves.begin(), leaves.end());
    return leaves;
  };
  const std::vector<const Node*> first = scope(options[0]);
  return std::ranges::any_of(options, [](Scalar s) { return s.failed(); }) ||
         std::any_of(options.begin() + 1, options.end(),
                     [&](Scalar option) { return scope(option) != first; });
}

}  // namespace

FramePtr part_of(const Frame& frame, std::span<const std::uint32_t> rows) {
  auto part = std::make_shared<Frame>(frame);
  part->space = frame.space.select(rows);
  return part;
}

std::function<std::string(const Space&, std::size_t)> Frame::namer() const {
  std::vector<std::pair<std::string, Value>> named;
  named.reserve(indices.size());
  for (const Local& index : indices) named.emplace_back(index.name, index.value);
  return [named = std::move(named)](const Space& instances, std::size_t instance) {
    std::string text;
    for (const auto& [name, value] : named) {
      text += fmt::format("{} {} = {}", text.empty() ? "with" : ",", name,
                          show(settle(value, instances, instance)));
    }
    return text;
  };
}

Specializer::Specializer(Session& run, FramePtr frame)
    : session(run), frame_(std::move(frame)), locals_(frame_->indices) {
  for (std::size_t k = 0; k < locals_.size(); ++k) {
    locals_[k].outer = k > 0 ? &locals_[k - 1] : nullptr;
    if (frame_->space.count == 1) locals_[k].value = settle(locals_[k].value, frame_->space, 0);
  }
}

Scalar Specializer::sound(Scalar scalar) {
  if (scalar.failed())
    throw scalar.is(Op::failure) ? detail_of<Error>(*scalar.node) : explain(scalar);
  return scalar;
}

Scalar Specializer::require_whole(Scalar value, Span span, std::string_view complaint) {
  if (value.is(Op::input)) return value;
  const Scalar whole = make(Op::equal, {value, make(Op::floor, {value})});
  const Scalar finite = make(Op::less, {make(Op::abs, {value}), kInfinity});
  return make(Op::check, {value, make(Op::all, {whole, finite})}, span, complaint);
}

double Specializer::demand(Scalar scalar, Span span, std::string_view what) {
  if (scalar.constant()) return scalar.value;
  require_known(scalar.depends(), span, what);
  const Space& space = frame_->space;
  session.charge(kStepsPerPart + space.count / 64, span);
  Buffer<double> keys = evaluate_all(scalar, space, session.context()).values;
  const double first = keys[0];
  split_by(std::move(keys));
  check_run(scalar, space, {}, {0, {&first, 1}});
  return first;
}

void Specializer::split_by(Buffer<double> keys) {
  const std::uint64_t first = key_bits(keys[0]);
  if (std::ranges::any_of(keys, [&](double key) { return key_bits(key) != first; })) {
    throw Split(std::move(keys));
  }
}

Numbers Specializer::tabulate_range(std::size_t count,
                                    FunctionRef<Scalar(Specializer&, Scalar k)> formula) {
  const auto range =
      std::make_shared<const Frame>(Frame{.space = {count, {{IndexColumn::affine(0, 1)}}}});
  Specializer inner(session, range);
  try {
    return tabulate(formula(inner, inner.arena_->leaf(Op::input, 0)), range->space,
                    session.context());
  } catch (Error& error) {
    error.instance = 0;
    throw;
  }
}

Value Specializer::guard(Scalar selector, FunctionRef<Value()> option) {
  struct Restore {
    int& count;
    int before;
    ~Restore() { count = before; }
  };
  const Restore restore{guards_, guards_};
  if (selector.on_state()) ++guards_;
  try {
    return option();
  } catch (const Error& error) {
    if (selector.on_state() && !error.in_value) throw;
    session.charge(kStepsPerThrow, span_of(*selector.node));
    return {Failure{std::make_shared<const Error>(error)}, {}};
  }
}

Scalar Specializer::pick(Scalar index, std::span<const Scalar> options) {
  if (!is_open(index) && (index.constant() || differ_in_scope(options))) {
    return sound(options[static_cast<std::size_t>(demand(index, {}, {}))]);
  }
  if (options.size() == 2) return make(Op::select, {index, options[1], options[0]});
  if (std::ranges::all_of(options, [](Scalar s) { return s.constant(); })) {
    Numbers values;
    for (const Scalar option : options) values.push_back(option.precise());
    return arena_->gather(std::move(values), index);
  }
  std::vector<Scalar> operands{index};
  operands.insert(operands.end(), options.begin(), options.end());
  return arena_->make({.op = Op::choose, .operands = operands});
}

Value Specializer::map_options(const Choice& choice, Span span,
                               FunctionRef<Value(const Value&)> action) {
  const Session::Nested nested(session, span);
  session.charge(choice.options->values.size(), span);
  std::vector<Value> results;
  results.reserve(choice.options->values.size());
  for (const Value& option : choice.options->values) {
    results.push_back(option.is<Failure>() ? option
                                           : guard(choice.index, [&] { return action(option); }));
  }
  return {Choice{choice.index, make_items(std::move(results))}, span};
}

Scalar Specializer::pick_options(const Choice& choice, FunctionRef<Scalar(const Value&)> action) {
  const Value mapped =
      map_options(choice, choice.options->values[0].span,
                  [&](const Value& option) { return Value(Number{action(option)}, option.span); });
  std::vector<Scalar> options;
  for (const Value& option : mapped.as<Choice>()->options->values) {
    const auto* failure = option.as<Failure>();
    options.push_back(failure != nullptr ? arena_->failure(*failure->error)
                                         : option.as<Number>()->value);
  }
  return pick(choice.index, options);
}

const Value& Specializer::decide(const Value& value, std::string_view what) {
  const Value* chosen = &value;
  while (const auto* choice = chosen->as<Choice>()) {
    const auto index = static_cast<std::size_t>(demand(choice->index, chosen->span, what));
    chosen = &choice->options->values[index];
  }
  if (const auto* failure = chosen->as<Failure>()) throw Error(*failure->error);
  return *chosen;
}

void require_known(std::uint8_t depends, Span span, std::string_view what) {
  if ((depends & kState) != 0) fail(span, fmt::format("{} cannot depend on a variable", what));
  if ((depends & kParameter) != 0) fail(span, fmt::format("{} cannot depend on a parameter", what));
}

void specialize(Session& session, const FramePtr& frame, FunctionRef<void(Specializer&)> action) {
  if (frame->space.count > 0) specialize_part(session, frame, action, 0);
}

}  // namespace sepset::semantics
