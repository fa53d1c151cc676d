#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

namespace sepset {

// An option left unset is the engine's to choose for the model at hand.

enum class Schedule : std::uint8_t { parallel, sequential, residual };

struct AutoOptions {
  static constexpr std::string_view kName = "auto";
  double effort = 1;  // past the exact limit, as a multiple of the usual work
  bool operator==(const AutoOptions&) const = default;
};
struct EnumerateOptions {
  static constexpr std::string_view kName = "enumerate";
  bool operator==(const EnumerateOptions&) const = default;
};
struct VeOptions {
  static constexpr std::string_view kName = "ve";
  bool operator==(const VeOptions&) const = default;
};
struct JtOptions {
  static constexpr std::string_view kName = "jt";
  bool operator==(const JtOptions&) const = default;
};
struct ConditioningOptions {
  static constexpr std::string_view kName = "conditioning";
  double effort = 1;  // it gives up after this multiple of the usual work
  bool operator==(const ConditioningOptions&) const = default;
};

struct FixedPointOptions {
  std::optional<Schedule> schedule;
  std::optional<double> damping;    // the old value's weight, in [0, 1)
  std::optional<double> tolerance;  // 0: run every iteration
  std::optional<std::size_t> iterations;
  bool operator==(const FixedPointOptions&) const = default;
};
struct BpOptions : FixedPointOptions {
  static constexpr std::string_view kName = "bp";
  bool operator==(const BpOptions&) const = default;
};
struct MeanFieldOptions : FixedPointOptions {  // never Schedule::residual
  static constexpr std::string_view kName = "mean_field";
  bool operator==(const MeanFieldOptions&) const = default;
};

// A cluster has at most width + 1 variables, unless one table has more.
struct GbpOptions : FixedPointOptions {  // never a schedule
  static constexpr std::string_view kName = "gbp";
  std::optional<std::size_t> width;
  bool operator==(const GbpOptions&) const = default;
};
struct MiniBucketOptions {
  static constexpr std::string_view kName = "mini_bucket";
  std::optional<std::size_t> width;
  std::optional<std::size_t> iterations;
  bool operator==(const MiniBucketOptions&) const = default;
};

struct ImportanceOptions {
  static constexpr std::string_view kName = "importance";
  std::optional<std::size_t> count;  // of weighted draws
  std::optional<std::size_t> width;  // of the proposal
  bool operator==(const ImportanceOptions&) const = default;
};
struct GibbsOptions {
  static constexpr std::string_view kName = "gibbs";
  std::optional<std::size_t> sweeps;  // kept, per chain
  std::optional<std::size_t> burn_in;
  std::size_t chains = 4;
  std::optional<std::size_t> temperatures;  // per chain; 1: no tempering

  // On a factor graph.
  [[nodiscard]] std::size_t kept_sweeps() const { return sweeps.value_or(1000); }
  [[nodiscard]] std::size_t dropped_sweeps() const { return burn_in.value_or(200); }
  bool operator==(const GibbsOptions&) const = default;
};

struct IcmOptions {
  static constexpr std::string_view kName = "icm";
  bool operator==(const IcmOptions&) const = default;
};
struct AnnealOptions {
  static constexpr std::string_view kName = "anneal";
  std::size_t sweeps = 1000;
  std::optional<double> temperature;  // C in C / ln(1 + sweep); else the cooling is geometric
  bool polish = true;                 // finish with ICM
  bool operator==(const AnnealOptions&) const = default;
};
struct GraphCutOptions {
  static constexpr std::string_view kName = "graph_cut";
  bool operator==(const GraphCutOptions&) const = default;
};
struct ExpansionOptions {
  static constexpr std::string_view kName = "expansion";
  bool operator==(const ExpansionOptions&) const = default;
};
struct SwapOptions {
  static constexpr std::string_view kName = "swap";
  bool operator==(const SwapOptions&) const = default;
};
struct TrwsOptions {
  static constexpr std::string_view kName = "trws";
  std::optional<std::size_t> iterations;
  bool operator==(const TrwsOptions&) const = default;
};
struct SearchOptions {
  static constexpr std::string_view kName = "search";
  double effort = 1;  // as a multiple of the default work
  bool operator==(const SearchOptions&) const = default;
};

struct GaussianOptions {
  static constexpr std::string_view kName = "gaussian";
  bool operator==(const GaussianOptions&) const = default;
};
struct NewtonOptions {
  static constexpr std::string_view kName = "newton";
  std::optional<std::size_t> iterations;
  std::optional<double> tolerance;  // of the fall in energy that a full step still promises
  bool operator==(const NewtonOptions&) const = default;
};

// Each has a row in runtime/dispatch/engines.cpp.
using Engine =
    std::variant<AutoOptions, EnumerateOptions, VeOptions, JtOptions, ConditioningOptions,
                 BpOptions, MeanFieldOptions, GbpOptions, MiniBucketOptions, ImportanceOptions,
                 GibbsOptions, IcmOptions, AnnealOptions, GraphCutOptions, ExpansionOptions,
                 SwapOptions, TrwsOptions, SearchOptions, GaussianOptions, NewtonOptions>;

}  // namespace sepset
