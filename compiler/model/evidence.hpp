#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/diagnostics/source.hpp"
#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

struct Term;
struct Variable;

// An event that is known to hold, and that says more than a value or a likelihood could.
struct Condition {
  std::shared_ptr<const Term> term;  // as from a `require`
  std::string text;
  SharedSource source;  // keeps the term's span alive, if neither the model nor a query does

  bool operator==(const Condition& other) const { return text == other.text; }
};

// One layer of evidence, or several laid over each other. A value is a state's position for a
// finite domain, else the number itself. Copies share their arrays until written to.
class Evidence {
 public:
  static constexpr double kUnobserved = std::numeric_limits<double>::quiet_NaN();

  // False, with nothing changed, if this layer already says something else about `v`.
  [[nodiscard]] bool observe(const Variable& variable, VarId v, double value);
  [[nodiscard]] bool withdraw(const Variable& variable, VarId v);
  [[nodiscard]] bool set_likelihood(const Variable& variable, VarId v, std::vector<double> weights);
  // A value or kUnobserved per element. Returns the elements that conflict, which stay unchanged.
  [[nodiscard]] std::vector<VarId> observe_all(const Variable& variable, Buffer<double> values);

  // Observes `v`, and cuts it from its causes.
  [[nodiscard]] bool intervene(const Variable& variable, VarId v, double value);
  void require(Condition condition);
  // The condition that the value or the likelihood of `v` stands for.
  void set_wording(VarId v, std::string text) { wordings_[v] = std::move(text); }

  // Whatever `upper` says of a variable replaces what this says. Conditions add up, until a layer
  // withdraws all the variables of one. Withdrawals are used up.
  void overlay(const Evidence& upper);

  // A value or kUnobserved per element; empty if none is observed.
  [[nodiscard]] std::span<const double> values(const Variable& variable) const;
  [[nodiscard]] double value(const Variable& variable, VarId v) const;  // or kUnobserved
  [[nodiscard]] bool wholly_observed(const Variable& variable) const;
  [[nodiscard]] VarRanges observed() const;
  [[nodiscard]] const std::map<VarId, std::vector<double>>& likelihoods() const {
    return likelihoods_;
  }
  [[nodiscard]] const std::map<VarId, std::string>& wordings() const { return wordings_; }
  [[nodiscard]] const std::vector<Condition>& conditions() const { return conditions_; }
  [[nodiscard]] bool has_interventions() const { return !intervened_.empty(); }
  [[nodiscard]] bool is_intervened(VarId v) const { return is_set(intervened_, v); }
  [[nodiscard]] VarRanges intervened() const;
  // This layer, with no word on the variables that it intervenes on.
  [[nodiscard]] Evidence without_interventions() const;
  // Every variable that this layer observes, withdraws or gives a likelihood, ascending.
  [[nodiscard]] VarRanges mentioned() const;
  [[nodiscard]] bool mentions(const Variable& variable, VarId v) const;

  bool operator==(const Evidence& other) const;

 private:
  using Flags = std::map<VarId, std::vector<bool>>;

  static bool is_set(const Flags& flags, VarId v);
  Buffer<double>& writable(VarRange range);
  void forget(VarId v);
  void drop_empty_arrays();

  std::map<VarId, std::shared_ptr<Buffer<double>>> values_;  // by a declaration's first variable
  Flags withdrawn_;                                          // likewise
  Flags intervened_;                                         // likewise; these have values too
  std::map<VarId, std::vector<double>> likelihoods_;
  std::map<VarId, std::string> wordings_;
  std::vector<Condition> conditions_;
};

}  // namespace sepset
