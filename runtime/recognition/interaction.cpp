#include "runtime/recognition/interaction.hpp"

#include <algorithm>
#include <cmath>

namespace sepset {
namespace {

using Form = Interaction::Form;

double distance(Form form, State gap) {
  return form == Form::quadratic ? static_cast<double>(gap) * gap : gap;
}

bool same_energy(double a, double b, double offset) {
  return std::abs(a - b) <= kRoundingError * (std::abs(a) + std::abs(offset));
}

bool is_finite(const Interaction& v) {
  return std::ranges::all_of(v.table, [](double e) { return std::isfinite(e); });
}

// Whether V(a, b) depends on |a - b| alone.
bool depends_on_gap(const Interaction& v) {
  for (State a = 1; a < v.labels; ++a) {
    for (State b = 0; b < v.labels; ++b) {
      if (!same_energy(v(a, b), v(0, std::abs(a - b)), v(0, 0))) return false;
    }
  }
  return true;
}

// Sets the form and its numbers if the first row is offset + min(slope * distance, cap).
bool fit_first_row(Interaction& v, Form form) {
  const State last = v.labels - 1;
  const double offset = v(0, 0);
  const double top = v(0, last);
  State reach = 0;
  while (reach < last && !same_energy(v(0, reach + 1), top, offset)) ++reach;
  if (top < offset || (form == Form::potts) != (reach == 0)) return false;

  // The slope is read where the offset's rounding matters least.
  const State far = std::max(reach, 1);
  const double slope = (v(0, std::min(far, last)) - offset) / distance(form, far);
  const bool truncated =
      form == Form::potts || !same_energy(top, offset + slope * distance(form, last), offset);
  double cap = kInfinity;
  if (truncated) cap = top - offset;
  for (State gap = 1; gap <= last; ++gap) {
    const double fitted = offset + std::min(slope * distance(form, gap), cap);
    if (slope < 0 || !same_energy(v(0, gap), fitted, offset)) return false;
  }
  v.form = form;
  v.offset = offset;
  v.slope = slope;
  v.cap = cap;
  v.reach = truncated ? reach : last;
  return true;
}

// V(a, a) + V(b, c) <= V(b, a) + V(a, c), but for rounding.
bool triangle_holds(const Interaction& v, State a, State b, State c) {
  const double direct = v(a, a) + v(b, c);
  const double detour = v(b, a) + v(a, c);
  return direct <= detour || same_energy(direct, detour, v(a, a));
}

bool is_semimetric(const Interaction& v) {
  for (State a = 0; a < v.labels; ++a) {
    for (State b = 0; b < a; ++b) {
      if (!triangle_holds(v, a, b, b)) return false;
    }
  }
  return true;
}

// Where only gaps matter, any triangle can be moved or mirrored until b or a is 0.
bool is_metric(const Interaction& v, bool gaps_only) {
  for (State a = 0; a < v.labels; ++a) {
    for (State b = 0; b < (gaps_only && a > 0 ? 1 : v.labels); ++b) {
      for (State c = 0; c < v.labels; ++c) {
        if (!triangle_holds(v, a, b, c)) return false;
      }
    }
  }
  return true;
}

}  // namespace

Interaction find_form(State labels, std::span<const double> energies) {
  Interaction v{.labels = labels, .table = {energies.begin(), energies.end()}, .reach = labels - 1};
  if (is_finite(v) && depends_on_gap(v) &&
      (fit_first_row(v, Form::potts) || fit_first_row(v, Form::linear) ||
       fit_first_row(v, Form::quadratic))) {
    v.semimetric = true;
    v.metric = v.form != Form::quadratic;
  }
  return v;
}

Interaction classify_interaction(State labels, std::span<const double> energies) {
  Interaction v = find_form(labels, energies);
  if (v.form == Form::general && is_finite(v)) {
    v.semimetric = is_semimetric(v);
    v.metric = v.semimetric && is_metric(v, depends_on_gap(v));
  }
  return v;
}

std::string describe(const Interaction& interaction) {
  if (interaction.form == Form::potts) return "Potts";
  std::string text = "general";
  if (interaction.form != Form::general) {
    text = interaction.cap < kInfinity ? "truncated " : "";
    text += interaction.form == Form::linear ? "linear" : "quadratic";
  }
  if (interaction.metric) return text + " (metric)";
  return interaction.semimetric ? text + " (semimetric)" : text;
}

}  // namespace sepset
