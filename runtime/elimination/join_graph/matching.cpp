// The steps of Propagation that make the clusters of a bucket agree.
#include <algorithm>

#include "runtime/elimination/join_graph/propagation.hpp"
#include "runtime/elimination/join_graph/rows.hpp"

namespace sepset::exact {
namespace {

// No shift is infinite, so a table's zeros are the model's own.
constexpr double kLeastConditional = 1e-9;
constexpr double kWidestLogRatio = 30;
constexpr double kLeastShift = -300;  // so that its exponential is a double

}  // namespace

// The bound's derivative by a weight is its cluster's conditional entropy.
void Propagation::reweigh(Index bucket, double damping) {
  constexpr double kLeastShare = 0.2;  // of an equal one: small weights make the steps unstable
  const std::span<Cluster> members(&clusters_[graph_.first_cluster[bucket]],
                                   graph_.first_cluster[bucket + 1] - graph_.first_cluster[bucket]);
  double mean = 0;
  for (const Cluster& cluster : members) mean += cluster.weight * cluster.entropy;
  double total = 0;
  for (Cluster& cluster : members) {
    cluster.weight *= std::exp((1 - damping) * std::clamp(mean - cluster.entropy, -1.0, 1.0));
    total += cluster.weight =
        std::max(cluster.weight, kLeastShare / static_cast<double>(members.size()));
  }
  for (Cluster& cluster : members) cluster.weight /= total;
}

void Propagation::match(Index link, double damping) {
  const std::span<const Index> members = graph_.link_members[link];
  const auto size = static_cast<std::size_t>(graph_.entries_on(graph_.link_scopes[link]));
  scratch_.resize(members.size() * size);
  for (std::size_t i = 0; i < members.size(); ++i) {
    const std::span<double> belief(&scratch_[i * size], size);
    add_up(members[i], clusters_[members[i]].inputs);
    believe(members[i]);
    project(members[i], shifts_[link].subspan(i, 1), std::array{belief.data()});
    if (rule_ == Rule::maximum) continue;
    const double scale = 1 / reduce_all(belief.data(), size, Reduce::sum);
    for (double& p : belief) p *= scale;
  }
  if (rule_ == Rule::estimate) {
    match_conditionals(link, scratch_, damping);
    return;
  }
  if (rule_ == Rule::bound) {
    for (std::size_t i = 1; i < members.size(); ++i) {
      double distance = 0;
      for (std::size_t e = 0; e < size; ++e)
        distance += std::abs(scratch_[i * size + e] - scratch_[e]);
      residual_ = std::max(residual_, distance / 2);
    }
    take_logs(scratch_, kLeastBelief);
  }
  match_marginals(link, scratch_, damping);
}

// Each member moves to the weighted mean of the members' log beliefs. The steps sum to 0.
void Propagation::match_marginals(Index link, std::span<const double> beliefs, double damping) {
  const std::span<const Index> members = graph_.link_members[link];
  const std::size_t size = beliefs.size() / members.size();
  double* const shifts = &memory_[shifts_[link][0].table];
  double total = 0;
  for (const Index c : members) total += clusters_[c].weight;
  for (std::size_t e = 0; e < size; ++e) {
    double highest = -kInfinity;
    double lowest = 0;
    for (std::size_t at = e; at < beliefs.size(); at += size) {
      highest = std::max(highest, beliefs[at]);
      if (beliefs[at] > -kInfinity) lowest = std::min(lowest, beliefs[at]);
    }
    const double least = (rule_ == Rule::maximum ? lowest : highest) - kWidestLogRatio;
    double mean = 0;
    for (std::size_t i = 0; i < members.size(); ++i) {
      mean += clusters_[members[i]].weight / total * std::max(beliefs[i * size + e], least);
    }
    for (std::size_t i = 0; i < members.size(); ++i) {
      shifts[i * size + e] += (1 - damping) * clusters_[members[i]].weight *
                              (mean - std::max(beliefs[i * size + e], least));
    }
  }
}

// For each state c of the link's other variables, member r of k tells the others
//   n_r(v) ~ b_r(v, c) / exp(shift_r),   and   exp(shift_r) = (product of the other n) / N^(1-1/k)
// where N is the sum over v of the product of all n.
void Propagation::match_conditionals(Index link, std::span<double> beliefs, double damping) {
  const std::size_t members = graph_.link_members[link].size();
  const std::size_t size = beliefs.size() / members;
  const auto states = static_cast<std::size_t>(graph_.states[graph_.link_scopes[link][0]]);
  const std::size_t rows = size / states;
  double* const shifts = &memory_[shifts_[link][0].table];
  Buffer<double> sums(rows);
  const auto sum_rows = [&](const double* values) {
    std::copy_n(values, rows, sums.begin());
    for (std::size_t at = rows; at < size; at += rows) {
      collapse(Runs::single(rows, false), Reduce::sum, values + at, true, sums.data());
    }
  };
  Buffer<double> work(size);
  Buffer<double> product(size, 0.0);
  Buffer<double> first(beliefs.begin(), beliefs.begin() + static_cast<std::ptrdiff_t>(size));
  for (std::size_t i = 0; i < members; ++i) {
    const std::span<double> told = beliefs.subspan(i * size, size);
    for (std::size_t e = 0; e < size; ++e) work[e] = -shifts[i * size + e];
    exponentiate(work.data(), size, work.data());
    for (std::size_t e = 0; e < size; ++e) told[e] *= work[e];
    sum_rows(told.data());
    for (std::size_t at = 0; at < size; at += rows) {
      for (std::size_t r = 0; r < rows; ++r) told[at + r] /= std::max(sums[r], kLeastBelief);
    }
    take_logs(told, kLeastConditional);
    for (std::size_t e = 0; e < size; ++e) product[e] += told[e];
  }
  Buffer<double> peaks(product.begin(), product.begin() + static_cast<std::ptrdiff_t>(rows));
  for (std::size_t at = rows; at < size; at += rows) {
    collapse(Runs::single(rows, false), Reduce::max, &product[at], true, peaks.data());
  }
  for (std::size_t at = 0; at < size; at += rows) {
    for (std::size_t r = 0; r < rows; ++r) work[at + r] = product[at + r] - peaks[r];
  }
  exponentiate(work.data(), size, work.data());
  sum_rows(work.data());
  Buffer<double> log_norms(rows);
  add_logs(peaks.data(), sums.data(), rows, false, log_norms.data());
  const double share = 1 - 1 / static_cast<double>(members);
  for (std::size_t i = 0; i < members; ++i) {
    double change = 0;
    for (std::size_t at = 0; at < size; at += rows) {
      for (std::size_t r = 0, e = at; r < rows; ++r, ++e) {
        const double proposed =
            std::max(product[e] - beliefs[i * size + e] - share * log_norms[r], kLeastShift);
        const double step = proposed - shifts[i * size + e];
        shifts[i * size + e] += (1 - damping) * step;
        change += first[e] * std::abs(step);
      }
    }
    residual_ = std::max(residual_, change);
  }
}

}  // namespace sepset::exact
