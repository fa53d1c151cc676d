#include "tests/compiler/conditionals/rig.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/grounding/compile.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/density/definitions.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using namespace continuous;

Model model_of(const std::string& text) {
  Warnings warnings;
  return compile_model(parse_file(std::make_shared<const Source>(Source{"model.sep", text})), {},
                       {}, warnings);
}

LoweredDensity density_of(const Model& model, bool infer_all) {
  DensityTargets targets{.infer_all = infer_all};
  for (std::size_t i = 0; i < model.variables.size(); ++i) targets.variables.push_back({i, {}});
  return lower_density(model, model.evidence, targets, {});
}

// Weighted sums of x / (1 + |x|) and of the products of two of those.
struct Moments {
  explicit Moments(std::span<const VarId> of)
      : variables(of), sums(of.size() * (of.size() + 3) / 2), own(of.size()) {}

  void add(const double* point, double weight) {
    double* next = sums.data();
    double* const seen = own.data();
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const double x = point[variables[i]];
      seen[i] = x / (1 + std::abs(x));
      *next++ += weight * seen[i];
      for (std::size_t j = 0; j <= i; ++j) *next++ += weight * seen[i] * seen[j];
    }
    total += weight;
  }

  std::span<const VarId> variables;
  std::vector<double> sums;
  std::vector<double> own;
  double total = 0;
};

class GridSum {
 public:
  GridSum(const Density& density, std::span<const VarId> hidden)
      : moments(hidden), best(density.values), density_(density), point_(density.values) {
    for (const Terms& terms : density.terms)
      tapes_.emplace_back(terms, std::span(&terms.formula, 1), Context());
    std::vector<const Terms*> definitions;
    for (const Terms& terms : density.definitions) {
      if (density.roles[terms.scope.back()[0]] == Role::observed) {
        constraints_.emplace_back(terms, std::span(&terms.formula, 1), Context());
      } else {
        definitions.push_back(&terms);
      }
    }
    definer_.emplace(definitions, density.variable_count(), Context());
    double numbers = 0;
    double points = 3e4;
    for (const VarId v : hidden) {
      const Array& array = density.array_of(v);
      arrays_.push_back(&array);
      if (array.support <= Support::count)
        points /= array.support == Support::count ? 16 : array.size;
      if (array.support > Support::count && !ends_row(arrays_.size() - 1)) ++numbers;
    }
    // A multiple of 8, so that walls at multiples of 1.5 lie between the points.
    const double eighths = std::round(std::pow(points, 1 / std::max(numbers, 1.0)) / 8);
    steps_ = 8 * static_cast<int>(std::clamp(eighths, 3.0, 250.0));
    visit(0, 1);
  }

  Moments moments;
  Buffer<double> best;

 private:
  [[nodiscard]] bool ends_row(std::size_t i) const {
    const Array& array = *arrays_[i];
    return array.support == Support::simplex &&
           (moments.variables[i] + 1 - array.range.first) % array.size == 0;
  }

  void visit(std::size_t i, double volume) {
    if (i == arrays_.size()) return weigh(volume);
    const Array& array = *arrays_[i];
    const VarId v = moments.variables[i];
    double& x = point_[v];
    double left = 1;
    if (array.support == Support::simplex) {
      for (VarId u = v - (v - array.range.first) % array.size; u < v; ++u) left -= point_[u];
    }
    if (ends_row(i)) {
      x = left;
      return visit(i + 1, volume);
    }
    const int steps = array.support == Support::finite  ? array.size
                      : array.support == Support::count ? 16
                                                        : steps_;
    for (int k = 0; k < steps; ++k) {
      const double t = (k + 0.5) / steps;
      double slope = 1;
      if (array.support <= Support::count) {
        x = k;
      } else if (array.support == Support::real) {
        x = 12 * t - 6;
      } else if (array.support == Support::positive) {
        slope = x = std::exp(13 * t - 9);
      } else {
        x = left / (1 + std::exp(9 - 18 * t));
        slope = x * (1 - x / left);
      }
      visit(i + 1, volume * slope);
    }
  }

  void weigh(double volume) {
    double* const point = point_.data();
    if (!density_.definitions.empty()) definer_->define(point);
    double energy = 0;
    for (Tape& tape : tapes_) tape.run(point, [&] { energy += tape.sum(0); });
    for (Tape& tape : constraints_) {
      tape.run(point, [&] {
        for (std::size_t i = 0; i < tape.size(); ++i) {
          if (tape[0][i] != point[tape.plate().scope.back()[tape.begin() + i]]) energy = kInfinity;
        }
      });
    }
    const double weight = volume * std::exp(-energy);
    if (std::isnan(weight) || weight == 0) return;
    moments.add(point, weight);
    if (weight <= heaviest_) return;
    heaviest_ = weight;
    best = point_;
  }

  const Density& density_;
  Buffer<double> point_;
  std::vector<Tape> tapes_;
  std::vector<Tape> constraints_;
  std::optional<Definer> definer_;
  std::vector<const Array*> arrays_;  // per hidden variable
  int steps_ = 0;
  double heaviest_ = 0;
};

}  // namespace

Rig::Rig(const std::string& text, Use use)
    : model(model_of(text)), lowered(density_of(model, use != Use::predictions)) {
  const Density& density = lowered.density;
  chain.point = density.values;
  std::vector<VarId> whole;
  std::vector<VarId> numbers;
  for (VarId v = 0; v < density.variable_count(); ++v) {
    if (density.roles[v] != Role::hidden) continue;
    const Array& array = density.array_of(v);
    hidden.push_back(v);
    (array.support <= Support::count ? whole : numbers).push_back(v);
    chain.point[v] = array.support <= Support::count     ? 0
                     : array.support == Support::simplex ? 1.0 / array.size
                                                         : 0.2 + 0.6 * chain.random.uniform();
  }
  const auto add = [&](const Updates& more) {
    for (const auto& update : more) {
      updates.push_back(update->clone());
      std::erase_if(numbers,
                    [&](VarId v) { return std::ranges::binary_search(update->variables, v); });
    }
  };
  add(discrete_updates(density, whole, {}));
  if (use != Use::slices) add(conjugate_updates(density, numbers, {}));
  add(slice_updates(density, numbers, {}));

  std::vector<VarId> moved;
  for (const auto& update : updates)
    moved.insert(moved.end(), update->variables.begin(), update->variables.end());
  std::ranges::sort(moved);
  REQUIRE(moved == hidden);
}

std::string Rig::methods() const {
  std::set<std::string> parts;
  for (const auto& update : updates) {
    std::string part;
    const Variable* last = nullptr;
    for (const VarId v : update->variables) {
      const Variable& variable = model.variable_of(v);
      if (std::exchange(last, &variable) != &variable)
        part += (part.empty() ? "" : " ") + variable.name;
    }
    parts.insert(part + ": " + std::string(update->method));
  }
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : "; ") + part;
  return text;
}

void Rig::sweep() {
  for (const auto& update : updates) update->apply(chain);
  ++chain.sweep;
}

double Rig::mean_of(FunctionRef<double(const double*)> function, std::size_t sweeps) {
  while (chain.sweep < chain.burn_in) sweep();
  double sum = 0;
  for (std::size_t k = 0; k < sweeps; ++k) {
    sweep();
    sum += function(chain.point.data());
  }
  return sum / static_cast<double>(sweeps);
}

void Rig::check_against_grid() {
  constexpr int kBatches = 25;
  const GridSum exact(lowered.density, hidden);
  chain.point = exact.best;
  std::vector<double> sums(exact.moments.sums.size());
  std::vector<double> squares(sums.size());
  for (int b = 0; b < kBatches; ++b) {
    Moments batch(hidden);
    mean_of(
        [&](const double* point) {
          batch.add(point, 1);
          return 0.0;
        },
        300);
    for (std::size_t k = 0; k < sums.size(); ++k) {
      sums[k] += batch.sums[k] / batch.total;
      squares[k] += std::pow(batch.sums[k] / batch.total, 2);
    }
  }
  for (std::size_t k = 0; k < sums.size(); ++k) {
    const double mean = sums[k] / kBatches;
    const double error = std::sqrt(std::abs(squares[k] / kBatches - mean * mean) / (kBatches - 1));
    CAPTURE(k, error);
    CHECK(error < 0.02);
    CHECK(mean == Approx(exact.moments.sums[k] / exact.moments.total).margin(4.5 * error + 0.001));
  }
}

}  // namespace sepset::test
