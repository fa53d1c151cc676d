#include "runtime/reduced_graph/domains.hpp"

#include <algorithm>
#include <cstdlib>

#include "runtime/reduced_graph/line_messages.hpp"

namespace sepset::reduced {
namespace {

// The live states of one axis of a sparse table, and their support.
struct LiveAxis {
  const std::uint8_t* alive;
  std::uint8_t* supported;
  State* opened;  // per state: the stretches of supported states that start there, less those ended
  State low;
  State high;
  bool gapless;
};

// Narrows [first, end) to the steps k at which start + k * step lies among the live states.
void clip_run(const LiveAxis& axis, State start, State step, State& first, State& end) {
  if (step == 0) {
    if (axis.alive[start] == 0) end = 0;
    return;
  }
  const State pace = std::abs(step);
  const State before = step > 0 ? axis.low - start : start - axis.high;
  const State reach = step > 0 ? axis.high - start : start - axis.low;
  if (before > 0) first = std::max(first, (before + pace - 1) / pace);
  end = std::min(end, reach < 0 ? 0 : reach / pace + 1);
}

// `energies` is null if all that are listed are finite. Returns the work.
std::size_t support_run(std::span<const LiveAxis> axes, const Sparsity::Band& band, std::size_t r,
                        const double* energies) {
  const std::span<const State> start = band.start(r);
  const std::vector<State>& steps = band.steps;
  State first = 0;
  State end = band.lengths[r];
  bool whole = energies == nullptr;  // every step that is left is allowed
  for (std::size_t c = 0; c < axes.size() && first < end; ++c) {
    clip_run(axes[c], start[c], steps[c], first, end);
    whole = whole && (steps[c] == 0 || (axes[c].gapless && std::abs(steps[c]) == 1));
  }
  if (first >= end) return 1;
  for (std::size_t c = 0; whole && c < axes.size(); ++c) {
    const State from = start[c] + first * steps[c];
    const State to = start[c] + (end - 1) * steps[c];
    ++axes[c].opened[std::min(from, to)];
    --axes[c].opened[std::max(from, to) + 1];
  }
  if (whole) return 1;
  for (State k = first; k < end; ++k) {
    bool possible =
        energies == nullptr || energies[band.places[r] + (band.varies ? k : 0)] < kInfinity;
    for (std::size_t c = 0; c < axes.size() && possible; ++c)
      possible = axes[c].alive[start[c] + k * steps[c]] != 0;
    for (std::size_t c = 0; c < axes.size() && possible; ++c)
      axes[c].supported[start[c] + k * steps[c]] = 1;
  }
  return end - first;
}

void support_along_lines(std::span<const LiveAxis> axes, const Sparsity& sparsity,
                         const double* energies) {
  const State sites = sparsity.shape()[0];
  const Sparsity::Line line = sparsity.line().value();
  for (std::size_t at = 0; at < 2; ++at) {
    const LiveAxis& other = axes[1 - at];
    if (other.gapless && other.high - other.low + 1 == sites && line.least <= 0 && line.most >= 0) {
      std::fill_n(axes[at].supported, sites, 1);
      continue;
    }
    Buffer<double> in(sites);
    Buffer<double> out(sites);
    for (State s = 0; s < sites; ++s) in[s] = other.alive[s] != 0 ? 0 : kInfinity;
    min_along_lines(sparsity, at, energies, in.data(), out.data());
    for (State s = 0; s < sites; ++s) axes[at].supported[s] = out[s] < kInfinity ? 1 : 0;
  }
}

// One axis of a dense table: its live states, and a flag of support for each of all its states.
struct DenseAxis {
  std::span<const State> live;
  std::uint8_t* supported;
  std::size_t stride;
};

// For a large table with `missing` live states. Soon few states of the last axis lack support, and
// a row whose own states have it is read only at those. Returns the work.
std::size_t support_by_rows(std::span<const DenseAxis> axes, const double* energies,
                            std::size_t missing) {
  const DenseAxis& last = axes.back();
  const std::span<const DenseAxis> leading = axes.first(axes.size() - 1);
  std::vector<State> lacking(last.live.begin(), last.live.end());
  std::array<std::size_t, kMostArity> at{};
  std::size_t work = 0;
  for (bool more = true; more && missing > 0;) {
    const double* row = energies;
    std::size_t news = 0;
    for (std::size_t c = 0; c < leading.size(); ++c) {
      row += leading[c].stride * leading[c].live[at[c]];
      news += 1 - leading[c].supported[leading[c].live[at[c]]];
    }
    const auto allows = [&](State s) { return row[last.stride * s] < kInfinity; };
    work += 1 + lacking.size() + (news > 0 ? last.live.size() : 0);
    missing -= std::erase_if(lacking, [&](State s) {
      last.supported[s] = allows(s) ? 1 : 0;
      return last.supported[s] != 0;
    });
    if (news > 0 && std::ranges::any_of(last.live, allows)) {
      for (std::size_t c = 0; c < leading.size(); ++c)
        leading[c].supported[leading[c].live[at[c]]] = 1;
      missing -= news;
    }
    more = false;
    for (std::size_t c = leading.size(); c-- > 0 && !more;) {
      more = ++at[c] < leading[c].live.size();
      if (!more) at[c] = 0;
    }
  }
  return work;
}

}  // namespace

Domains::Domains(const ReducedGraph& graph)
    : graph_(graph),
      live_(graph.unary.size()),
      size_(graph.variable_count()),
      queued_(graph.factor_count()) {
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    for (std::size_t i = graph.first_state[v]; i < graph.first_state[v + 1]; ++i) {
      live_[i] = graph.unary[i] < kInfinity ? 1 : 0;
      size_[v] += live_[i];
    }
  }
}

bool Domains::propagate_all() {
  for (std::uint32_t f = 0; graph_.has_zeros && f < graph_.factor_count(); ++f) enqueue(f);
  return propagate();
}

bool Domains::assign(VarId v, State state) {
  for (State s = 0; s < graph_.states(v); ++s) {
    if (s != state && live(graph_.first_state[v] + s)) remove(v, s);
  }
  wake(v, kNone);
  return propagate();
}

bool Domains::forbid(VarId v, State state) {
  remove(v, state);
  wake(v, kNone);
  return propagate();
}

void Domains::undo(std::size_t count) {
  for (; removals_.size() > count; removals_.pop_back()) {
    const auto [v, state] = removals_.back();
    live_[graph_.first_state[v] + state] = 1;
    ++size_[v];
  }
}

void Domains::remove(VarId v, State state) {
  live_[graph_.first_state[v] + state] = 0;
  --size_[v];
  removals_.push_back({v, state});
}

void Domains::wake(VarId v, std::uint32_t except) {
  work_ += graph_.links_of(v).size();
  for (const Link link : graph_.links_of(v)) {
    if (link.factor != except) enqueue(link.factor);
  }
}

void Domains::enqueue(std::uint32_t f) {
  if (queued_[f] || !graph_.table_of(f).has_zeros()) return;
  queued_[f] = true;
  queue_.push_back(f);
}

bool Domains::propagate() {
  bool consistent = true;
  for (; !queue_.empty(); queue_.pop_front()) {
    const std::uint32_t f = queue_.front();
    queued_[f] = false;
    if (consistent && !revise(f)) {
      consistent = false;
      culprit_ = f;
    }
  }
  return consistent;
}

bool Domains::revise(std::uint32_t f) {
  const bool has_runs = graph_.table_of(f).runs != nullptr;
  if (has_runs) {
    find_support_in_runs(f);
  } else {
    find_support(f);
  }
  const bool lazy = lazy_ && has_runs && graph_.scope(f).size() == 2;
  const std::uint8_t* supported = supported_.data();
  for (const Edge& edge : graph_.scope(f)) {
    const VarId v = edge.variable;
    const State before = size_[v];
    for (State s = 0; s < edge.states; ++s) {
      if (supported[s] == 0 && live(graph_.first_state[v] + s)) remove(v, s);
    }
    if (size_[v] == 0) return false;
    if (size_[v] < before && (!lazy || size_[v] == 1)) wake(v, f);
    supported += edge.states;
  }
  return true;
}

void Domains::find_support_in_runs(std::uint32_t f) {
  const std::span<const Edge> scope = graph_.scope(f);
  std::size_t states = 0;
  for (const Edge& edge : scope) states += edge.states;
  supported_.assign(states, 0);
  choices_.assign(states + 1, 0);
  work_ += states / 4 + 16;
  std::array<LiveAxis, kMostArity> axes;
  for (std::size_t c = 0, start = 0; c < scope.size(); start += scope[c++].states) {
    const VarId v = scope[c].variable;
    const std::uint8_t* const alive = &live_[graph_.first_state[v]];
    const auto low = static_cast<State>(std::find(alive, alive + scope[c].states, 1) - alive);
    State high = scope[c].states - 1;
    while (high > low && alive[high] == 0) --high;
    axes[c] = {alive, &supported_[start], &choices_[start], low, high, high - low + 1 == size_[v]};
  }
  const Table& table = graph_.table_of(f);
  const Sparsity& sparsity = table.runs->sparsity();
  if (graph_.is_spring(table)) {
    work_ += states;
    support_along_lines({axes.data(), 2}, sparsity, graph_.energies_of(f));
    return;
  }
  const double* energies = table.allowed < sparsity.listed() ? graph_.energies_of(f) : nullptr;
  for (const Sparsity::Band& band : sparsity.bands()) {
    for (std::size_t r = 0; r < band.runs(); ++r)
      work_ += support_run({axes.data(), scope.size()}, band, r, energies);
  }
  State open = 0;
  for (std::size_t i = 0; i < states; ++i) {
    open += choices_[i];
    supported_[i] |= open > 0 ? 1 : 0;
  }
}

void Domains::find_support(std::uint32_t f) {
  const std::span<const Edge> scope = graph_.scope(f);
  const std::size_t arity = scope.size();
  std::array<std::size_t, kMostArity> start;
  std::array<const std::uint8_t*, kMostArity> alive;
  std::size_t states = 0;
  std::size_t missing = 0;
  double combinations = 1;
  for (std::size_t c = 0; c < arity; ++c) {
    start[c] = states;
    alive[c] = &live_[graph_.first_state[scope[c].variable]];
    states += scope[c].states;
    missing += size_[scope[c].variable];
    combinations *= size_[scope[c].variable];
  }
  supported_.assign(states, 0);
  work_ += states + 16;
  const auto support = [&](std::size_t c, std::size_t state) {
    missing -= 1 - supported_[start[c] + state];
    supported_[start[c] + state] = 1;
  };

  const Table& table = graph_.table_of(f);
  if (table.sparse && static_cast<double>(table.allowed) < combinations) {
    const std::uint32_t* tuple = &graph_.tuples[table.first_tuple];
    for (std::size_t t = 0; t < table.allowed && missing > 0; ++t, ++work_, tuple += arity + 1) {
      bool possible = true;
      for (std::size_t c = 0; c < arity && possible; ++c) possible = alive[c][tuple[c]] != 0;
      for (std::size_t c = 0; c < arity && possible; ++c) support(c, tuple[c]);
    }
    return;
  }

  choices_.resize(states);
  for (std::size_t c = 0; c < arity; ++c) {
    std::size_t next = start[c];
    for (State s = 0; s < scope[c].states; ++s) {
      if (alive[c][s] != 0) choices_[next++] = s;
    }
  }
  const double* energies = graph_.energies_of(f);
  if (constexpr double kManyCombinations = 1U << 16; combinations > kManyCombinations) {
    std::array<DenseAxis, kMostArity> axes;
    for (std::size_t c = 0; c < arity; ++c) {
      axes[c] = {std::span(choices_).subspan(start[c], size_[scope[c].variable]),
                 &supported_[start[c]], scope[c].stride};
    }
    work_ += support_by_rows({axes.data(), arity}, energies, missing);
    return;
  }
  std::array<std::size_t, kMostArity> at = start;
  for (bool more = true; more && missing > 0; ++work_) {
    std::size_t entry = 0;
    for (std::size_t c = 0; c < arity; ++c) entry += std::size_t{scope[c].stride} * choices_[at[c]];
    if (energies[entry] < kInfinity) {
      for (std::size_t c = 0; c < arity; ++c) support(c, choices_[at[c]]);
    }
    more = false;
    for (std::size_t c = arity; c-- > 0 && !more;) {
      more = ++at[c] < start[c] + size_[scope[c].variable];
      if (!more) at[c] = start[c];
    }
  }
}

}  // namespace sepset::reduced
