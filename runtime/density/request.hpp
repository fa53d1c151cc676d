#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/density/density.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/task.hpp"

namespace sepset::continuous {

// One question about a density.
struct Request {
  enum class Kind : std::uint8_t {
    mean,        // a number per target
    summary,     // kSummarySize per target
    covariance,  // the matrix of all targets
    marginals,   // of finite targets: a probability per state
    joint,       // of finite targets: one table, the last fastest
    log_z,
    map,     // a value per target; the other hidden variables are integrated out
    sample,  // `count` rows of a value per target
  };

  Kind kind = Kind::summary;
  VarRanges targets;  // in the order of the answer; of any role but `unused`, and they may repeat
  std::size_t count = 1;
  std::uint64_t stream = 0;  // under one seed, the draws of different streams are independent
  // Of a summary, for filtering. Its factors are the instances of Density::terms, group by group.
  std::shared_ptr<const Timeline> timeline;
};

struct Outcome {
  Summary summary;
  Buffer<double> numbers;
  double value = 0;  // log Z, or the energy of a map
  // Per target of a mean or a summary that comes from draws, and else empty.
  Buffer<double> errors;  // the standard error of its mean
  Buffer<double> ess;     // these two only from chains
  Buffer<double> r_hat;
  bool long_tail = false;  // so long that the draws do not settle some mean, if it has one
  // Of a sample from chains: how many rows each gave. The rows come chain by chain, in order.
  std::vector<std::size_t> chain_lengths;
  // A typical point, for the checks that depend on where the posterior lies; or empty.
  Buffer<double> point;
};

// There is no answer, for a cause that only the caller can put names to. The message may have
// {variables} for the list of `variables`, and {term} for the place of the statement.
struct Failure : NoAnswer {
  Failure(Reason reason, const std::string& message, std::vector<VarId> blamed = {},
          std::optional<std::size_t> statement = std::nullopt)
      : NoAnswer(reason, message), variables(std::move(blamed)), origin(statement) {}

  std::vector<VarId> variables;
  std::optional<std::size_t> origin;  // as in Terms
};

// A formula has no value at a point that the model allows: the user's mistake.
struct Undefined : NoAnswer {
  Undefined(Terms group, std::size_t row, std::span<const double> point);

  // The formula is copied here, since one that an engine made ends with the engine.
  std::shared_ptr<formula::Builder> owner = std::make_shared<formula::Builder>();
  Terms terms;  // without laws
  std::size_t instance;
  std::vector<double> values;  // per column
};

}  // namespace sepset::continuous
