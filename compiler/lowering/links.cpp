#include "compiler/lowering/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "runtime/graph/columns.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

Tables noisy_table(std::span<const double> log_off) {
  const bool as_energies = std::ranges::any_of(log_off, [](double value) {
    return value > 0 || (std::isfinite(value) && !std::isnormal(std::exp(value)));
  });
  Buffer<double> numbers;
  for (const double value : log_off) {
    if (as_energies) {
      numbers.push_back(value > 0 ? 0 : 0.0 - value);
      numbers.push_back(value > 0 ? value : 0.0 - std::log(0.0 - std::expm1(value)));
    } else {
      numbers.push_back(std::exp(value));
      numbers.push_back(0.0 - std::expm1(value));
    }
  }
  return Tables::shared(as_energies ? Tables::Scale::energy : Tables::Scale::weight,
                        std::move(numbers));
}

}  // namespace

bool stays_dense(double entries) { return entries <= 1024; }

Tables determined_table(std::vector<State> shape, std::span<const double> states) {
  constexpr std::size_t kFewStates = 8;  // a row of so many takes no more than a run
  const auto size = static_cast<std::size_t>(shape.back());
  if (size <= kFewStates || stays_dense(static_cast<double>(states.size() * size))) {
    Buffer<double> weights(states.size() * size, 0.0);
    for (std::size_t row = 0; row < states.size(); ++row)
      weights[row * size + static_cast<std::size_t>(states[row])] = 1;
    return Tables::shared(Tables::Scale::weight, std::move(weights));
  }
  const std::size_t last = shape.size() - 2;  // the runs rise with this parent
  Sparsity::Band band{.steps = std::vector<State>(shape.size())};
  band.steps[last] = band.steps.back() = 1;
  std::vector<State> x(shape.size());
  for (const double state : states) {
    const bool follows = x[last] > 0 && state == x.back() + 1;
    x.back() = static_cast<State>(state);
    if (follows) {
      ++band.lengths.back();
    } else {
      band.add_run(x, 1, 1);
    }
    for (std::size_t c = last + 1; c-- > 0; x[c] = 0) {
      if (++x[c] < shape[c]) break;
    }
  }
  return Tables::sparse(
      Tables::Scale::weight,
      std::make_shared<const Sparsity>(std::move(shape), std::vector{std::move(band)}), {0.0, 1.0});
}

void Links::refuse(const std::string& reason) const {
  const Location place = locate(span_);
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("the term at {}:{}:{} {}; a sum needs less if it has fewer different "
                             "values, or is only compared with a constant, as in 'sum(x) >= 3'",
                             place.file, place.line, place.column, reason));
}

void Links::price(double entries) {
  context_->throw_if_stopped();
  stored_ += entries;
  const double bytes = stored_ * sizeof(double);
  const auto limit = static_cast<double>(context_->memory_bytes);
  if (bytes <= limit) return;
  refuse(fmt::format("needs more than {} for its chain of factors, past the memory limit of {}",
                     format_bytes(bytes), format_bytes(limit)));
}

Space::Axis Links::add(std::vector<Space::Axis> parents, State size, Tables tables) {
  const Space::Axis own{static_cast<std::uint32_t>(sizes_.size()), size};
  sizes_.push_back(size);
  links_.push_back(
      {std::move(parents), own, VariableBlock::Role::determined_helper, std::move(tables)});
  return own;
}

Space::Axis Links::add_by_rows(std::vector<Space::Axis> parents, State size, bool noisy,
                               Buffer<double> rows) {
  constexpr State kMostPerRow = 8;  // doubles, dense or as a run
  std::vector<State> shape;
  shape.reserve(parents.size() + 1);
  for (const Space::Axis& parent : parents) shape.push_back(parent.size);
  shape.push_back(size);
  const auto [known, fresh] = by_rows_.try_emplace({noisy, shape, std::move(rows)});
  if (fresh) {
    const Buffer<double>& kept = std::get<Buffer<double>>(known->first);
    price(static_cast<double>(kept.size()) * (1 + std::min(size, kMostPerRow)));
    known->second = noisy ? noisy_table(kept) : determined_table(std::move(shape), kept);
  }
  const Space::Axis own = add(std::move(parents), size, known->second);
  if (noisy) links_.back().role = VariableBlock::Role::noisy_helper;
  return own;
}

Space::Axis Links::add_determined(std::vector<Space::Axis> parents, State size,
                                  Buffer<double> states) {
  return add_by_rows(std::move(parents), size, false, std::move(states));
}

Space::Axis Links::add_noisy(std::vector<Space::Axis> parents, Buffer<double> log_off) {
  return add_by_rows(std::move(parents), 2, true, std::move(log_off));
}

std::vector<FactorGroup> groups_of(std::span<const Link> links,
                                   std::span<const IndexColumn> columns, std::size_t count) {
  std::vector<std::vector<const Link*>> alike;
  std::unordered_map<const void*, std::size_t> by_table;
  for (const Link& link : links) {
    const auto [at, fresh] = by_table.try_emplace(link.tables.values.get(), alike.size());
    if (fresh) alike.emplace_back();
    alike[at->second].push_back(&link);
  }
  std::vector<FactorGroup> groups;
  groups.reserve(alike.size());
  for (const std::vector<const Link*>& some : alike) {
    FactorGroup& group = groups.emplace_back(
        FactorGroup{.count = some.size() * count, .tables = some[0]->tables, .conditional = true});
    for (std::size_t c = 0; c <= some[0]->parents.size(); ++c) {
      const auto axis_of = [c](const Link* link) {
        return c < link->parents.size() ? link->parents[c] : link->own;
      };
      Buffer<VarId> variables(group.count);
      for (std::size_t k = 0; k < some.size(); ++k)
        columns[axis_of(some[k]).slot].read(0, std::span(variables).subspan(k * count, count));
      group.scope.push_back(compact_column(0, std::move(variables)));
      group.shape.push_back(axis_of(some[0]).size);
    }
  }
  return groups;
}

}  // namespace sepset::semantics
