#include "compiler/lowering/springs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "compiler/checking/value.hpp"
#include "compiler/lowering/displacements.hpp"
#include "runtime/recognition/interaction.hpp"

namespace sepset::semantics {
namespace {

constexpr State kFewSites = 256;  // whole tables are small, and suit every engine
constexpr double kNumbersPerRun = 5;

using Steps = std::array<std::size_t, 3>;  // each counted from the farthest back

// Calls visit(entry, steps) for each entry of a table over all the steps.
template <class Visit>
void for_each_step(std::span<const std::size_t> sizes, Visit visit) {
  Steps steps{};
  for (std::size_t entry = 0, axis = 1; axis > 0; ++entry) {
    visit(entry, steps);
    for (axis = sizes.size(); axis > 0 && ++steps[axis - 1] == 2 * sizes[axis - 1] - 1; --axis)
      steps[axis - 1] = 0;
  }
}

double sum_at(std::span<const std::vector<double>> by_axis, const Steps& steps) {
  double sum = 0;
  for (std::size_t a = 0; a < by_axis.size(); ++a) sum += by_axis[a][steps[a]];
  return sum;
}

// The lines through the least entry, if the table is their sum.
std::optional<std::vector<std::vector<double>>> parts_by_axis(std::span<const std::size_t> sizes,
                                                              std::span<const double> energies) {
  const auto best = static_cast<std::size_t>(std::ranges::min_element(energies) - energies.begin());
  const double least = energies[best];
  if (least == kInfinity) return std::nullopt;
  std::vector<std::vector<double>> parts(sizes.size());
  for (std::size_t a = sizes.size(), stride = 1; a-- > 0; stride *= parts[a].size()) {
    parts[a].resize(2 * sizes[a] - 1);
    const std::size_t first = best - best / stride % parts[a].size() * stride;
    for (std::size_t k = 0; k < parts[a].size(); ++k)
      parts[a][k] = energies[first + k * stride] - (a > 0 ? least : 0);
  }
  constexpr double kRounding = kRoundingError / 100;
  bool fits = true;
  for_each_step(sizes, [&](std::size_t entry, const Steps& steps) {
    const double sum = sum_at(parts, steps);
    const double size = std::abs(std::min(sum, energies[entry])) + std::abs(least);
    fits &= sum == energies[entry] || std::abs(sum - energies[entry]) <= kRounding * size;
  });
  return fits ? std::optional(std::move(parts)) : std::nullopt;
}

State sites_in(std::span<const std::size_t> sizes) { return static_cast<State>(product_of(sizes)); }

// A run for each row of the sites that can take these steps.
void add_runs(std::span<const std::size_t> sizes, const Steps& steps, std::size_t place,
              Sparsity::Band& band) {
  std::vector<std::array<State, 2>> starts{{0, 0}};
  for (std::size_t a = 0; a < sizes.size(); ++a) {
    const auto size = static_cast<State>(sizes[a]);
    const State step = static_cast<State>(steps[a]) - (size - 1);
    const State first = std::max(0, -step);
    const State count = size - std::abs(step);
    for (const auto [p, q] : std::exchange(starts, {})) {
      const std::array start{p * size + first, q * size + first + step};
      if (a + 1 == sizes.size()) band.add_run(start, count, place);
      for (State k = 0; k < count && a + 1 < sizes.size(); ++k)
        starts.push_back({start[0] + k, start[1] + k});
    }
  }
}

}  // namespace

void Springs::Spring::add(const Spring& other) {
  const auto add_to = [](auto& sums, std::span<const double> addends) {
    sums.resize(std::max(sums.size(), addends.size()), 0.0);
    std::ranges::transform(addends, sums, sums.begin(), std::plus());
  };
  add_to(rest, other.rest);
  by_axis.resize(std::max(by_axis.size(), other.by_axis.size()));
  for (std::size_t a = 0; a < other.by_axis.size(); ++a) add_to(by_axis[a], other.by_axis[a]);
}

bool Springs::add(const Part& part, const Slice& slice) {
  GraphBuilder& builder = part.builder;
  if (part.child || std::ranges::count(slice.folded, false) != 2) return false;
  std::vector<std::uint32_t> ends;
  for (std::uint32_t c = 0; c < part.scope.size(); ++c) {
    if (!slice.folded[c]) ends.push_back(c);
  }
  const Domain& domain = builder.domain_of(part.scope[ends[0]][0]);
  if (domain.grid() == nullptr || domain.size() <= kFewSites ||
      domain != builder.domain_of(part.scope[ends[1]][0]))
    return false;
  const std::vector<std::size_t> sizes = domain.grid()->shape();

  // Nothing is added until every instance has proved to be a spring.
  std::vector<std::pair<std::pair<VarId, VarId>, Spring>> found;
  for (std::size_t i = 0; i < slice.count; ++i) {
    builder.context().throw_if_stopped();
    const Slice one{1, {static_cast<std::uint32_t>(slice.row(i))}, slice.folded};
    Part own = part.afresh();
    const std::optional<Bound> bound =
        by_displacement(own.arena, own.bind(one), sizes,
                        static_cast<std::uint32_t>(part.scope.size()), builder.context());
    if (!bound) return false;
    Buffer<double> energies = own.values(*bound, one).as_energies().values;
    const VarId p = builder.place_of(part.scope[ends[0]][slice.row(i)]);
    const VarId q = builder.place_of(part.scope[ends[1]][slice.row(i)]);
    if (p > q) std::ranges::reverse(energies);
    Spring& spring =
        found.emplace_back(std::minmax(p, q), Spring{.sizes = sizes, .origin = builder.origin()})
            .second;
    if (auto parts = parts_by_axis(sizes, energies)) {
      spring.by_axis = *std::move(parts);
    } else {
      builder.price(static_cast<double>(energies.size()));
      spring.rest = std::move(energies);
    }
  }
  for (const auto& [pair, spring] : found) {
    if (const auto [known, fresh] = springs_.try_emplace(pair, spring); !fresh)
      known->second.add(spring);
  }
  return true;
}

Tables Springs::line_table(const Spring& spring, std::size_t axis, GraphBuilder& builder) {
  const auto length = static_cast<State>(spring.sizes[axis]);
  std::span<const double> allowed = spring.by_axis[axis];
  State least = 1 - length;
  for (; allowed.size() > 1 && allowed.front() == kInfinity; ++least) allowed = allowed.subspan(1);
  while (allowed.size() > 1 && allowed.back() == kInfinity)
    allowed = allowed.first(allowed.size() - 1);
  const State sites = sites_in(spring.sizes);
  const Sparsity::Line line{length, sites_in(std::span(spring.sizes).subspan(axis + 1)), least,
                            least + static_cast<State>(allowed.size()) - 1};
  std::shared_ptr<const Sparsity>& sparsity = lines_[{sites, line}];
  if (!sparsity) {
    builder.price(kNumbersPerRun * sites);
    sparsity = std::make_shared<const Sparsity>(sites, line);
  }
  Buffer<double> numbers{kInfinity};
  numbers.insert(numbers.end(), allowed.begin(), allowed.end());
  return Tables::sparse(Tables::Scale::energy, sparsity, std::move(numbers));
}

Tables Springs::whole_table(const Spring& spring, GraphBuilder& builder) {
  const std::vector<std::size_t>& sizes = spring.sizes;
  Buffer<double> energies = spring.rest;
  for_each_step(sizes, [&](std::size_t entry, const Steps& steps) {
    energies[entry] += sum_at(spring.by_axis, steps);
  });
  Buffer<double> numbers{std::ranges::max(energies)};
  std::vector<std::size_t> key = sizes;
  for (std::size_t entry = 0; entry < energies.size(); ++entry) {
    if (energies[entry] == numbers[Sparsity::kBackground]) continue;
    key.push_back(entry);
    numbers.push_back(energies[entry]);
  }
  std::shared_ptr<const Sparsity>& sparsity = wholes_[key];
  if (!sparsity) {
    const State sites = sites_in(sizes);
    const State rows = sites_in(std::span(sizes).first(sizes.size() - 1));
    builder.price(kNumbersPerRun * rows * static_cast<double>(numbers.size()));
    std::vector<Sparsity::Band> bands{{.steps = {1, 1}}};
    std::size_t place = 0;
    for_each_step(sizes, [&](std::size_t entry, const Steps& steps) {
      if (energies[entry] < numbers[Sparsity::kBackground])
        add_runs(sizes, steps, ++place, bands[0]);
    });
    sparsity = std::make_shared<const Sparsity>(std::vector{sites, sites}, std::move(bands));
  }
  return Tables::sparse(Tables::Scale::energy, sparsity, std::move(numbers));
}

void Springs::flush(GraphBuilder& builder) {
  struct Pending {
    std::optional<std::size_t> origin;
    FactorGroup group;
  };
  // Engines index a table's runs anew unless they are those of the table before.
  std::array<std::vector<Pending>, Steps().size()> by_axis;
  for (const auto& [ends, spring] : springs_) {
    const State sites = sites_in(spring.sizes);
    const std::size_t links = spring.rest.empty() ? spring.sizes.size() : 1;
    VarId from = ends.first;
    for (std::size_t a = 0; a < links; ++a) {
      const VarId to = a + 1 == links
                           ? ends.second
                           : builder.add_helper(sites, VariableBlock::Role::determined_helper);
      by_axis[a].push_back(
          {spring.origin,
           {.scope = {IndexColumn::single(std::exchange(from, to)), IndexColumn::single(to)},
            .shape = {sites, sites},
            .tables = links == 1 ? whole_table(spring, builder) : line_table(spring, a, builder)}});
    }
  }
  for (std::vector<Pending>& links : by_axis) {
    for (Pending& link : links) {
      builder.set_origin(link.origin);
      builder.add(std::move(link.group));
    }
  }
}

}  // namespace sepset::semantics
