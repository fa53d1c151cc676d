#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/checking/session.hpp"
#include "compiler/evaluation/arena.hpp"
#include "compiler/evaluation/tabulate.hpp"

// A statement is checked by evaluating it once for all the instances of its plates, with their
// indices as unknowns. Where something that shapes it (a guard around a variable, the length of a
// sum) differs between instances, they are split by that, and each part is evaluated anew.
namespace sepset::semantics {

// A plate index or a parameter, and those around it.
struct Local {
  std::string_view name;
  Value value;
  const Local* outer = nullptr;
};

// Instances of the plates around a statement. Outside any plate there is one.
struct Frame {
  Space space;  // without axes
  std::vector<Local> indices;
  std::vector<std::string> heads;
  std::vector<std::shared_ptr<const Arena>> arenas;  // own the indices' formulas

  // "with i = 4, j = 0"; empty outside any plate.
  [[nodiscard]] std::string describe(std::size_t instance) const {
    return namer()(space, instance);
  }
  // The same for any of the instances, needing only `arenas` to live on.
  [[nodiscard]] std::function<std::string(const Space&, std::size_t)> namer() const;
};
using FramePtr = std::shared_ptr<const Frame>;

// Some of the instances.
FramePtr part_of(const Frame& frame, std::span<const std::uint32_t> rows);

struct BuiltinCall;

class Specializer {
 public:
  Specializer(Session& run, FramePtr frame);
  Specializer(const Specializer&) = delete;
  Specializer& operator=(const Specializer&) = delete;

  Session& session;
  // Set where a row of an array is no distribution, but may never be used.
  bool has_doubtful_rows = false;
  // If set, it sees each `sum` and `mean` first, and may give a formula to stand for the sum.
  struct Total {
    Scalar sum;
    double count;
  };
  std::function<std::optional<Total>(const BuiltinCall&)> keep_sum;
  // If set, it sees each expression first, and may give its value.
  using Interceptor = std::function<std::optional<Value>(const ast::Expr&, const Local*)>;
  const Interceptor* intercept = nullptr;
  // A sum that is written out, but whose addends become factors of their own.
  const ast::Call* split_later = nullptr;

  [[nodiscard]] const FramePtr& frame() const { return frame_; }
  [[nodiscard]] const std::shared_ptr<Arena>& arena() const { return arena_; }
  [[nodiscard]] const Local* locals() const { return locals_.empty() ? nullptr : &locals_.back(); }
  [[nodiscard]] const std::vector<Local>& indices() const { return locals_; }
  // Whether only some states of the variables lead here.
  [[nodiscard]] bool guarded() const { return guards_ > 0; }

  // As in Arena, but an operation on constants that has no value throws Error.
  Scalar make(Op op, std::initializer_list<Scalar> operands, Span span = {},
              std::string_view text = {}) {
    return sound(arena_->make(op, operands, span, text));
  }
  Scalar make(Op op, const std::shared_ptr<const void>& detail, Scalar operand, Span span,
              std::string_view text = {}) {
    return sound(arena_->make(op, detail, operand, span, text));
  }
  Scalar require_whole(Scalar value, Span span, std::string_view complaint);

  // The one value that `scalar` has in these instances; if it has several, they are split.
  // `what` names it, for the error that it depends on a variable or a parameter.
  double demand(Scalar scalar, Span span, std::string_view what);
  // Splits the instances by a key for each, unless the keys are all the same.
  static void split_by(Buffer<double> keys);

  // formula(k) for k in 0..<count, in a batch. It may use constants only.
  Numbers tabulate_range(std::size_t count, FunctionRef<Scalar(Specializer&, Scalar k)> formula);

  // What `option` gives, or its error as a Failure. `selector` decides whether it is reached.
  Value guard(Scalar selector, FunctionRef<Value()> option);
  // options[index], for a valid index. An index that only depends on the instance must not decide
  // which variables are mentioned, so then it is demanded.
  Scalar pick(Scalar index, std::span<const Scalar> options);
  Value map_options(const Choice& choice, Span span, FunctionRef<Value(const Value&)> action);
  Scalar pick_options(const Choice& choice, FunctionRef<Scalar(const Value&)> action);
  // The option itself, where the choice has to be made before any variable has a state.
  const Value& decide(const Value& value, std::string_view what);

 private:
  static Scalar sound(Scalar scalar);

  FramePtr frame_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  std::vector<Local> locals_;
  int guards_ = 0;
};

// Replaces Specializer::intercept for as long as it lives.
class Interception {
 public:
  Interception(Specializer& s, Specializer::Interceptor interceptor)
      : s_(s),
        own_(std::move(interceptor)),
        before_(std::exchange(s.intercept, own_ ? &own_ : nullptr)) {}
  ~Interception() { s_.intercept = before_; }
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;

 private:
  Specializer& s_;
  Specializer::Interceptor own_;
  const Specializer::Interceptor* before_;
};

// Throws Error if `what` depends on a variable or a parameter.
void require_known(std::uint8_t depends, Span span, std::string_view what);

// Calls `action` for parts of the frame that together make it up. It is cut short and called again
// whenever the instances are split, so it must leave no trace until it has demanded all it needs.
void specialize(Session& session, const FramePtr& frame, FunctionRef<void(Specializer&)> action);

}  // namespace sepset::semantics
