#pragma once

#include <string>
#include <vector>

#include "compiler/checking/options.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// Evidence and variables as a command line writes them. Plain text such as `Blood Pressure=very
// high` needs no quotes; a condition, a slice or a list is written as in a query.
class SettingReader {
 public:
  // Borrows all three. Another tool's model has no environment.
  SettingReader(const Model& model, const Environment* environment, const Context& context)
      : model_(model), environment_(environment), context_(context) {}

  // One layer. Throws InputError.
  [[nodiscard]] Evidence evidence(const std::vector<std::string>& observations,
                                  const std::vector<std::string>& interventions) const;
  // "x", "x[0,1]", "x[0]" or "y[3..5]". Throws InputError.
  void add_targets(const std::string& name, std::vector<Target>& targets,
                   const Location& place = {}) const;

 private:
  void add_settings(const std::vector<std::string>& settings, bool intervening,
                    Evidence& layer) const;

  const Model& model_;
  const Environment* environment_;
  const Context& context_;
};

}  // namespace sepset
