#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/density/definitions.hpp"

namespace sepset::continuous::newton {

// The density's variables, and then the settings of an Objective.
using Point = Buffer<double>;

// What is minimized: the energy with its kinks rounded off, and with a barrier of -ln(distance) at
// each edge of a domain and each hard limit. Both fade as their settings go to 0.
class Objective {
 public:
  enum class Goal : std::uint8_t {
    energy,
    // The squared amounts by which the hard limits lack a margin, which is the `width`.
    feasibility,
  };
  enum Setting : std::uint8_t { caution, width, barrier, kSettings };

  // Unknowns [first, first + size), which sum to 1.
  struct Simplex {
    Index first;
    Index size;
  };

  // Borrows the density and the context. Throws Failure for what Newton's method cannot take.
  Objective(const Density& density, Goal goal, const Context& context);

  [[nodiscard]] const Density& density() const { return density_; }
  [[nodiscard]] const Context& context() const { return context_; }
  // The hidden numbers that are not counts, ascending.
  [[nodiscard]] std::span<const VarId> unknowns() const { return unknowns_; }
  [[nodiscard]] Support support(std::size_t unknown) const { return supports_[unknown]; }
  [[nodiscard]] std::span<const Simplex> simplexes() const { return simplexes_; }
  [[nodiscard]] bool has_kinks() const { return has_kinks_; }
  [[nodiscard]] bool has_limits() const { return has_limits_; }
  [[nodiscard]] bool has_barrier() const { return groups_.size() > density_.terms.size(); }

  [[nodiscard]] VarId point_size() const { return density_.variable_count() + kSettings; }
  double& setting(Point& point, Setting which) const {
    return point[density_.variable_count() + which];
  }

  // Each writes the defined variables into the point first.
  double value(Point& point);
  double true_energy(Point& point);
  // The Hessian of these depends on the caution; see `blended`.
  [[nodiscard]] std::span<const Terms> groups() const { return groups_; }
  [[nodiscard]] std::optional<Definer>& definer() { return definer_; }

  // How far an unknown can move before much changes: at most to the edge of its domain.
  [[nodiscard]] double scale(const Point& point, std::size_t unknown) const;
  // to = from + t * step, bent so that it stays inside the domains.
  void move(const Point& from, std::span<const double> step, double t, Point& to) const;
  void normalize(Point& point) const;

 private:
  void find_unknowns();
  void add_terms(const Terms& terms, Goal goal);
  void add_edge_barriers();
  void add(Terms terms, Scalar formula);
  [[nodiscard]] Terms with_settings(Terms terms) const;
  [[nodiscard]] Scalar setting_in(const Terms& terms, Setting which);
  [[nodiscard]] std::optional<Terms> where_it_moves(const Terms& terms, Scalar formula) const;
  double total(std::vector<Tape>& tapes, Point& point);

  const Density& density_;
  const Context& context_;
  formula::Builder builder_;
  std::vector<VarId> unknowns_;
  Buffer<Support> supports_;
  std::vector<Simplex> simplexes_;
  bool has_kinks_ = false;
  bool has_limits_ = false;
  std::vector<Terms> groups_;
  std::vector<Tape> values_;  // per group
  std::vector<Tape> energies_;
  std::optional<Definer> definer_;
};

}  // namespace sepset::continuous::newton
