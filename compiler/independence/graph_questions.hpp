#pragma once

#include <optional>
#include <vector>

#include "compiler/independence/searches.hpp"

namespace sepset {

// Any number of questions about one model's graph, which is built once. Borrows its arguments.
class GraphQuestions {
 public:
  // `evidence` is what the word `observed` stands for.
  GraphQuestions(const Model& model, const Evidence& evidence, const Context& context);
  GraphQuestions(const GraphQuestions&) = delete;
  GraphQuestions& operator=(const GraphQuestions&) = delete;

  // As test_separation and markov_blanket.
  [[nodiscard]] Separation explain(const SeparationQuestion& question, Span span) const;
  std::vector<VarId> blanket(const std::vector<Target>& targets);
  // The verdict alone. It costs what the smaller of the two sides can reach.
  bool are_separated(const SeparationQuestion& question, Span span);

 private:
  class Rally;

  void prepare_verdicts();

  const Model& model_;
  const Evidence& evidence_;
  const Context& context_;
  structure::Dag dag_;
  std::optional<structure::BlanketFinder> blankets_;
  structure::Roles plain_;      // of the terms and their ancestors
  structure::Roles observed_;   // the same with the evidence
  Buffer<Index> depths_;        // the longest way down from a node without parents
  Buffer<std::uint8_t> marks_;  // all 0 between questions
};

}  // namespace sepset
