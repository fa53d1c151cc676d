#pragma once

#include <mutex>

#include "compiler/api/repeated_queries.hpp"
#include "compiler/api/shared_program.hpp"

namespace sepset {

struct SharedProgram::State {
  State(std::shared_ptr<const Program> first, std::vector<std::shared_ptr<const Step>> taken,
        std::shared_ptr<const Program> last)
      : loaded(std::move(first)),
        steps(std::move(taken)),
        program(std::move(last)),
        repeated(program) {}

  std::shared_ptr<const Program> loaded;
  std::vector<std::shared_ptr<const Step>> steps;  // from there to here
  std::shared_ptr<const Program> program;
  RepeatedQueries repeated;

  std::atomic<bool> checked = false;  // its numeric assertions hold
  std::mutex guard;
  std::shared_ptr<State> fitted;  // to its own evidence
  std::map<std::string, std::shared_ptr<const CaseTabulator>> tabulators;
};

}  // namespace sepset
