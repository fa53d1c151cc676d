#pragma once

#include <mutex>
#include <unordered_map>

#include "compiler/api/layer.hpp"
#include "compiler/api/program.hpp"

namespace sepset {

// On a small model, planning a query takes longer than solving it. So each is planned once, for any
// evidence, as for a table of cases. Which way a query goes never depends on the calls before it.
class RepeatedQueries {
 public:
  explicit RepeatedQueries(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  // Nothing unless the model is small, the query exact, and the layer only states of variables that
  // were open. Threads may call this at the same time.
  std::optional<Answer> ask(const std::string& query, const Layer& layer);

 private:
  struct Plan;

  [[nodiscard]] std::shared_ptr<const Plan> plan(const std::string& text) const;
  [[nodiscard]] bool is_small();

  std::shared_ptr<const Program> program_;
  std::vector<VarId> open_;
  std::once_flag measured_;
  bool small_ = false;
  std::mutex guard_;
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans_;  // null if there is none
};

}  // namespace sepset
