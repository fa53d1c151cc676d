#pragma once

#include <cereal/archives/portable_binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/unordered_map.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "compiler/api/fit_setup.hpp"
#include "compiler/api/layer.hpp"

// Values as bytes, for another process. A change to what a packed program holds needs a new
// kPackFormat, and a way to read the old one.
namespace sepset {

template <class Archive>
void serialize(Archive& archive, Source& x) {
  archive(x.name, x.text);
}
template <class Archive>
void serialize(Archive& archive, Cell& x) {
  archive(x.text, x.number, x.is_name);
}
template <class Archive>
void serialize(Archive& archive, CodedCells& x) {
  archive(x.labels, x.codes, x.are_states);
}
template <class Archive>
void serialize(Archive& archive, MemoryColumn& x) {
  archive(x.name, x.cells);
}
template <class Archive>
void serialize(Archive& archive, MemoryArray& x) {
  archive(x.shape, x.values);
}
template <class Archive>
void serialize(Archive& archive, Observation& x) {
  archive(x.values, x.shape, x.weights);
}
template <class Archive>
void serialize(Archive& archive, Layer& x) {
  archive(x.file, x.settings, x.interventions, x.observed, x.intervened);
}

// Only the domains that cases can give.
template <class Archive>
void save(Archive& archive, const Domain& x) {
  std::vector<double> numbers;
  for (State s = 0; x.kind() == Domain::Kind::numeric && s < x.size(); ++s)
    numbers.push_back(x.number(s));
  archive(x.kind(), x.names(), numbers);
}
template <class Archive>
void load(Archive& archive, Domain& x) {
  Domain::Kind kind{};
  std::vector<std::string> names;
  std::vector<double> numbers;
  archive(kind, names, numbers);
  x = kind == Domain::Kind::named     ? Domain::named(std::move(names))
      : kind == Domain::Kind::numeric ? Domain::listed(std::move(numbers))
      : kind == Domain::Kind::boolean ? Domain::boolean()
                                      : Domain::real();
}
template <class Archive>
void serialize(Archive& archive, InferredColumn& x) {
  archive(x.domain, x.spellings);
}
template <class Archive>
void serialize(Archive& archive, FitBasis& x) {
  archive(x.on_request, x.domains, x.given, x.hidden, x.pseudocount);
}
// Without the parameters, which Program::adopt makes again.
template <class Archive>
void save(Archive& archive, const Fit& x) {
  archive(x.estimate, x.hidden, x.sample_size, *x.basis);
}
template <class Archive>
void load(Archive& archive, Fit& x) {
  FitBasis basis;
  archive(x.estimate, x.hidden, x.sample_size, basis);
  x.basis = std::make_shared<const FitBasis>(std::move(basis));
}

namespace learning {

template <class Archive>
void serialize(Archive& archive, Doubt& x) {
  archive(x.kind, x.index);
}
template <class Archive>
void serialize(Archive& archive, Estimate& x) {
  archive(x.method, x.converged, x.stopped, x.exact, x.iterations, x.starts, x.log_likelihood,
          x.log_prior, x.free_parameters, x.cases, x.values, x.standard_errors, x.doubts);
}
template <class Archive>
void serialize(Archive& archive, ShardRequest& x) {
  auto& [normalizer, samples_hidden, most_entries, omits_integrals, is_shard] = x.settings;
  archive(x.job, x.picked, normalizer, samples_hidden, most_entries, omits_integrals, is_shard,
          x.closed, x.want, x.values);
}
template <class Archive>
void serialize(Archive& archive, Outline& x) {
  auto& [any, curved, read, shaping] = x.integrals;
  archive(x.hidden, x.kinked, x.many_peaks, x.normalizes, x.cases, x.work, x.shared_work, x.ties,
          any, curved, read, shaping);
}
template <class Archive>
void serialize(Archive& archive, TooWide& x) {
  archive(x.entries, x.normalizer);
}
template <class Archive>
void serialize(Archive& archive, FitFailure& x) {
  archive(x.cause, x.line, x.factors, x.variable, x.index, x.values);
}
template <class Archive>
void serialize(Archive& archive, Moments::Slope& x) {
  archive(x.residual, x.basis, x.multiplier, x.index);
}
template <class Archive>
void serialize(Archive& archive, Moments& x) {
  archive(x.kind, x.matrix, x.cells, x.basis, x.weight, x.residuals, x.slopes, x.spread);
}
template <class Archive>
void serialize(Archive& archive, ShardReply& x) {
  auto& [score, sums, failure, allowance] = x.pass;
  archive(x.rows, x.distinct, x.weight, x.filled, x.cases.columns, x.cases.values, x.cases.weights,
          x.cases.lines, x.outline, x.too_wide, score.log_likelihood, score.log_prior, sums,
          failure, allowance, x.moments);
}

}  // namespace learning

namespace wire {

template <class Value>
std::string pack(const Value& value) {
  std::ostringstream bytes;
  cereal::PortableBinaryOutputArchive archive(bytes);
  archive(value);
  return std::move(bytes).str();
}

template <class Value>
Value unpack(std::string_view packed, Value value = {}) {
  std::istringstream bytes{std::string(packed)};
  try {
    cereal::PortableBinaryInputArchive archive(bytes);
    archive(value);
  } catch (const cereal::Exception&) {
    throw InputError("the packed bytes are cut short or damaged");
  }
  return value;
}

}  // namespace wire
}  // namespace sepset
