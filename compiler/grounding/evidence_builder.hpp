#pragma once

#include <map>
#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// One layer of evidence, as `observe` statements or a query give it.
class EvidenceBuilder {
 public:
  enum class Mode : std::uint8_t { observing, intervening, starting };

  explicit EvidenceBuilder(const Model& model, Mode mode = Mode::observing)
      : model_(model), mode_(mode) {}

  // `subject = value`, where the value may be `_` if `may_withdraw`.
  void observe(Specializer& s, const ast::Expr& subject, const ast::Expr& value, bool may_withdraw);
  void assign(Specializer& s, const Variables& subject, const Value& given);
  // Adds to `layer`. Throws Error where that would say two things of a variable.
  Evidence finish(Evidence layer = {});

 private:
  struct Withdrawal {
    std::size_t declaration;
    VarRange range;
    Span span;
  };

  struct Assigned {
    Buffer<double> values;
    Span span;  // of the first
  };

  [[nodiscard]] std::string_view role() const {
    return mode_ == Mode::observing  ? "what is observed"
           : mode_ == Mode::starting ? "the start"
                                     : "what is set";
  }
  void withdraw(Specializer& s, const Value& subject);
  void assign_list(Specializer& s, const Value& subject, const Value& given);
  void record(const Declared& declared, const IndexColumn& elements, Buffer<double> values,
              Span span, bool per_instance);

  const Model& model_;
  Mode mode_;
  std::map<std::size_t, Assigned> assigned_;  // by declaration
  std::vector<Withdrawal> withdrawals_;
};

}  // namespace sepset::semantics
