#include "runtime/elimination/join_graph/propagation.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/elimination/join_graph/rows.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::exact {

Propagation::Propagation(const LogModel& model, const JoinGraph& graph, Rule rule,
                         const Context& context, std::span<const State> mode)
    : model_(model),
      graph_(graph),
      rule_(rule),
      mode_(mode),
      context_(context),
      pool_(walks_, context_) {
  lay_out();
  pass_up(true, 0);
  context_.deadline.reset();
  context_.interrupted = nullptr;
}

Propagation::Part Propagation::part_of(Index c, std::span<const Index> scope, std::size_t table) {
  const std::span<const Index> own = graph_.scopes[c];
  AxisSet axes = 0;
  for (const Index b : scope) axes |= AxisSet{1} << (own.end() - std::ranges::find(own, b) - 1);
  const std::span<const State> shape = clusters_[c].shape;
  return {table, axes, walks_.add(shape.first(tile_rank(shape)), axes)};
}

void Propagation::lay_out() {
  std::size_t used = 0;
  const auto take = [&](std::size_t size) { return std::exchange(used, used + size); };
  clusters_.resize(graph_.scopes.size());
  for (Index c = 0; c < clusters_.size(); ++c) {
    Cluster& cluster = clusters_[c];
    const std::span<const Index> scope = graph_.scopes[c];
    for (std::size_t i = scope.size(); i-- > 0;) cluster.shape.push_back(graph_.states[scope[i]]);
    cluster.size = static_cast<std::size_t>(graph_.entries_on(scope));
    cluster.rows = cluster.size / cluster.shape.back();
    cluster.table = take(cluster.size + 2 * cluster.rows);
    cluster.whole_walk = part_of(c, scope, 0).walk;
    if (rule_ == Rule::bound || rule_ == Rule::maximum)
      cluster.weight = 1.0 / (graph_.first_cluster[scope[0] + 1] - graph_.first_cluster[scope[0]]);
    for (const Index child : graph_.children[c]) {
      const std::size_t message = clusters_[child].table + clusters_[child].size;
      cluster.inputs.push_back(part_of(c, graph_.scopes[child].subspan(1), message));
    }
  }
  const std::size_t first_shift = used;
  for (Index l = 0; l < graph_.link_scopes.size(); shifts_.close(), ++l) {
    const std::span<const Index> scope = graph_.link_scopes[l];
    for (const Index c : graph_.link_members[l]) {
      const Part shift =
          part_of(c, scope, take(static_cast<std::size_t>(graph_.entries_on(scope))));
      shifts_.push(shift);
      clusters_[c].inputs.push_back(shift);
    }
  }
  memory_ = table_memory(used + model_.logs.size());
  std::fill(memory_.data() + first_shift, memory_.data() + used, 0.0);
  std::vector<Index> scope;
  for (Index c = 0; c < clusters_.size(); ++c) {
    for (const Index f : graph_.factors[c]) {
      scope.clear();
      for (const Index v : model_.shape.edges[f]) scope.push_back(graph_.bucket_of[v]);
      load_factor(f, &memory_[used]);
      clusters_[c].inputs.push_back(part_of(c, scope, take(model_.table(f).size())));
    }
  }
  belief_ = table_memory(static_cast<std::size_t>(graph_.largest));
}

// With its variables in the order of their buckets.
void Propagation::load_factor(Index f, double* out) const {
  const std::span<const Index> scope = model_.shape.edges[f];
  const std::vector<State>& states = model_.shape.cardinality;
  std::vector<std::size_t> strides(scope.size(), 1);
  for (std::size_t i = 0; i < scope.size(); ++i) {
    for (const Index other : scope) {
      if (graph_.bucket_of[other] > graph_.bucket_of[scope[i]]) strides[i] *= states[other];
    }
  }
  std::vector<State> x(scope.size(), 0);
  for (const double value : model_.table(f)) {
    *out = value;
    for (std::size_t i = scope.size(); i-- > 0;) {
      if (++x[i] < states[scope[i]]) {
        out += strides[i];
        break;
      }
      out -= strides[i] * (std::exchange(x[i], 0) - 1);
    }
  }
}

void Propagation::add_up(Index c, std::span<const Part> parts) {
  const Cluster& cluster = clusters_[c];
  Contraction sum{.shape = cluster.shape, .scale = Scale::log, .reduce = Reduce::max};
  sum.inputs.reserve(parts.size());
  for (const Part& part : parts) {
    sum.inputs.push_back({&memory_[part.table], &walks_[part.walk], part.axes});
  }
  sum.outputs.push_back({&memory_[cluster.table], &walks_[cluster.whole_walk],
                         (AxisSet{1} << cluster.shape.size()) - 1});
  pool_.with_workspace([&](Workspace& workspace) { pool_.contract(sum, workspace); });
}

void Propagation::send(Index c) {
  const Cluster& cluster = clusters_[c];
  if (const Index b = graph_.scopes[c][0]; rule_ == Rule::near_mode && graph_.is_split(b)) {
    std::copy_n(table(c) + mode_[graph_.order[b]] * cluster.rows, cluster.rows,
                &memory_[cluster.table + cluster.size]);
    return;
  }
  const double power = 1 / cluster.weight;
  std::array<double, kRowsAtOnce> terms;
  std::array<double, kRowsAtOnce> sums;
  for (std::size_t at = 0; at < cluster.rows; at += kRowsAtOnce) {
    const std::size_t count = std::min(kRowsAtOnce, cluster.rows - at);
    double* const peaks = &memory_[cluster.table + cluster.size + at];
    std::copy_n(table(c) + at, count, peaks);
    for (State s = 1; s < cluster.shape.back(); ++s) {
      collapse(Runs::single(count, false), Reduce::max, table(c) + s * cluster.rows + at, true,
               peaks);
    }
    if (rule_ == Rule::maximum) continue;
    std::fill_n(sums.begin(), count, 0.0);
    for (State s = 0; s < cluster.shape.back(); ++s) {
      const double* const row = table(c) + s * cluster.rows + at;
      for (std::size_t i = 0; i < count; ++i) {
        terms[i] = (row[i] - std::max(peaks[i], std::numeric_limits<double>::lowest())) * power;
      }
      exponentiate(terms.data(), count, terms.data());
      for (std::size_t i = 0; i < count; ++i) sums[i] += terms[i];
    }
    add_logs(kNoShift.data(), sums.data(), count, false, terms.data());
    for (std::size_t i = 0; i < count; ++i) peaks[i] += cluster.weight * terms[i];
  }
}

// Its largest entry is 1, or 0 as a logarithm.
void Propagation::believe(Index c) {
  const Cluster& cluster = clusters_[c];
  const double* const back = message(c) + cluster.rows;
  for (std::size_t at = 0; at < cluster.size; at += cluster.rows) {
    spread(Runs::single(cluster.rows, false), Scale::log, table(c) + at, back, &belief_[at]);
  }
  const double peak = reduce_all(belief_.data(), cluster.size, Reduce::max);
  if (peak == -kInfinity) throw NoAnswer::impossible();
  const double power = 1 / cluster.weight;
  for (std::size_t at = 0; at < cluster.size; at += kRowsAtOnce) {
    const std::span<double> some(&belief_[at], std::min(kRowsAtOnce, cluster.size - at));
    for (double& value : some) value = (value - peak) * power;
    if (rule_ != Rule::maximum) exponentiate(some.data(), some.size(), some.data());
  }
}

void Propagation::project(Index c, std::span<const Part> parts, std::span<double* const> outputs) {
  if (parts.empty()) return;
  const Cluster& cluster = clusters_[c];
  Contraction job{.shape = cluster.shape};
  if (rule_ == Rule::maximum) job = {cluster.shape, Scale::log, Reduce::max};
  job.inputs.push_back(
      {belief_.data(), &walks_[cluster.whole_walk], (AxisSet{1} << cluster.shape.size()) - 1});
  for (std::size_t i = 0; i < parts.size(); ++i) {
    job.outputs.push_back({outputs[i], &walks_[parts[i].walk], parts[i].axes});
  }
  pool_.with_workspace([&](Workspace& workspace) { pool_.contract(job, workspace); });
}

void Propagation::pass_up(bool first, double damping) {
  long double total = model_.constant;
  for (Index b = 0; b < graph_.buckets(); ++b) {
    if (!first) {
      if (rule_ == Rule::bound && graph_.is_split(b)) reweigh(b, damping);
      for (Index l = graph_.first_link[b]; l < graph_.first_link[b + 1]; ++l) match(l, damping);
    }
    for (Index c = graph_.first_cluster[b]; c < graph_.first_cluster[b + 1]; ++c) {
      const Cluster& cluster = clusters_[c];
      if (first || !graph_.settled[b]) {
        add_up(c, cluster.inputs);
        send(c);
      }
      if (graph_.scopes[c].size() > 1) continue;
      if (*message(c) == -kInfinity) throw NoAnswer::impossible();
      total += *message(c);
      memory_[cluster.table + cluster.size + 1] = 0;
    }
  }
  value_ = static_cast<double>(total);
}

// Back to a child goes  w ln b(s) - m(s).  Settled buckets matter only for their marginals.
void Propagation::pass_down(std::vector<Buffer<double>>* marginals) {
  constexpr double kNegligible = -100;
  const auto visits = [&](Index c) {
    return marginals != nullptr || !graph_.settled[graph_.scopes[c][0]];
  };
  std::vector<Part> parts;
  std::vector<double*> backs;
  for (auto c = static_cast<Index>(clusters_.size()); c-- > 0;) {
    if (!visits(c)) continue;
    Cluster& cluster = clusters_[c];
    const Index b = graph_.scopes[c][0];
    const std::span<const Index> children = graph_.children[c];
    parts.clear();
    backs.clear();
    for (std::size_t i = 0; i < children.size(); ++i) {
      if (!visits(children[i])) continue;
      parts.push_back(cluster.inputs[i]);
      backs.push_back(&memory_[cluster.inputs[i].table + clusters_[children[i]].rows]);
    }
    believe(c);
    project(c, parts, backs);
    for (const Index child : children) {
      if (!visits(child)) continue;
      const Cluster& below = clusters_[child];
      const std::span<double> back(&memory_[below.table + below.size + below.rows], below.rows);
      if (rule_ != Rule::maximum) take_logs(back, kLeastBelief);
      const double* const sent = message(child);
      for (std::size_t i = 0; i < back.size(); ++i) {
        // What a huge penalty rules out must stay out, however the two round as they cancel.
        const double margin = back[i] < kNegligible ? 1e-12 * std::abs(sent[i]) : 0;
        back[i] = sent[i] == -kInfinity ? 0 : below.weight * back[i] - sent[i] - margin;
      }
    }
    if (marginals != nullptr && c == graph_.first_cluster[b]) {
      for (std::size_t at = 0; at < cluster.size; at += cluster.rows) {
        (*marginals)[b].push_back(reduce_all(&belief_[at], cluster.rows, Reduce::sum));
      }
    }
    if (rule_ != Rule::bound || !graph_.is_split(b)) continue;
    double sum = 0;
    for (std::size_t at = 0; at < cluster.size; at += cluster.rows) {
      for (std::size_t i = 0; i < cluster.rows; ++i) {
        if (belief_[at + i] > 0) sum += belief_[at + i] * (message(c)[i] - table(c)[at + i]);
      }
    }
    cluster.entropy = sum / cluster.weight / reduce_all(belief_.data(), cluster.size, Reduce::sum);
  }
}

double Propagation::iterate(double damping) {
  residual_ = 0;
  pass_down(nullptr);
  pass_up(false, damping);
  return residual_;
}

double Propagation::tighten(double& damping) {
  const double before = value_;
  iterate(damping);
  if (value_ > before) damping = (1 + damping) / 2;
  return before - value_;
}

Buffer<double> Propagation::marginals(const Cells& cells) {
  std::vector<Buffer<double>> all(graph_.buckets());
  pass_down(&all);
  Buffer<double> result;
  for (const Index v : cells.variables) {
    const Buffer<double>& belief = all[graph_.bucket_of[v]];
    const double total = std::accumulate(belief.begin(), belief.end(), 0.0);
    for (const double weight : belief) result.push_back(weight / total);
  }
  return result;
}

std::vector<State> Propagation::decode() const {
  std::vector<State> x(graph_.buckets(), 0);
  std::vector<double> sums;
  for (Index b = graph_.buckets(); b-- > 0;) {
    sums.assign(graph_.states[b], 0);
    for (Index c = graph_.first_cluster[b]; c < graph_.first_cluster[b + 1]; ++c) {
      std::size_t row = 0;
      for (const Index u : graph_.scopes[c].subspan(1)) {
        row = row * graph_.states[u] + x[graph_.order[u]];
      }
      for (std::size_t s = 0; s < sums.size(); ++s)
        sums[s] += table(c)[s * clusters_[c].rows + row];
    }
    x[graph_.order[b]] = static_cast<State>(std::ranges::max_element(sums) - sums.begin());
  }
  return x;
}

// A link's first member takes, in place of its own shift, minus the others'.
void Propagation::finish() {
  if (rule_ != Rule::estimate) return;
  for (Index l = 0; l < shifts_.size(); ++l) {
    const auto size = static_cast<std::size_t>(graph_.entries_on(graph_.link_scopes[l]));
    double* const own = &memory_[shifts_[l][0].table];
    std::fill_n(own, size, 0.0);
    for (std::size_t at = size; at < shifts_[l].size() * size; at += size) {
      for (std::size_t e = 0; e < size; ++e) own[e] -= own[at + e];
    }
    const Index c = graph_.link_members[l][0];
    add_up(c, clusters_[c].inputs);
  }
}

}  // namespace sepset::exact
