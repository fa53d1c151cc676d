#include "runtime/posterior/draw_log.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <boost/sort/spreadsort/integer_sort.hpp>
#include <cmath>
#include <numeric>

#include "runtime/posterior/convergence.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::continuous {
namespace {

constexpr std::size_t kMostKeptNumbers = 1U << 25;
constexpr std::size_t kFewestKeptDraws = 512;  // in all chains
constexpr double kLongestTail = 0.7;

// The positions of the draws, from the least to the largest.
void sort_positions(std::span<const double> draws, std::vector<std::uint32_t>& order) {
  // Bits that order as the numbers do. Boost's float_sort overflows on numbers of both signs.
  using Entry = std::pair<std::uint64_t, std::uint32_t>;
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  std::vector<Entry> entries(draws.size());
  for (std::uint32_t i = 0; i < draws.size(); ++i) {
    const auto bits = std::bit_cast<std::uint64_t>(draws[i] + 0.0);
    entries[i] = {bits >= kSign ? ~bits : bits | kSign, i};
  }
  boost::sort::spreadsort::integer_sort(
      entries.begin(), entries.end(),
      [](const Entry& x, unsigned offset) { return x.first >> offset; },
      [](const Entry& a, const Entry& b) { return a.first < b.first; });
  order.resize(draws.size());
  std::ranges::transform(entries, order.begin(), &Entry::second);
}

// The shape k of the longer tail, as Hill's estimate from the distances to the median. There is no
// mean from k = 1, and from 0.7 no number of draws will find it (Vehtari et al. 2024, "Pareto
// smoothed importance sampling"). The far end has to agree, since a rare second mode is no tail.
double tail_shape(std::span<const double> draws, std::span<const std::uint32_t> order) {
  const std::size_t count = order.size();
  const auto hill = [&](bool upper, std::size_t size) {
    const auto distance = [&](std::size_t rank) {
      return std::abs(draws[order[upper ? count - 1 - rank : rank]] - draws[order[count / 2]]);
    };
    double sum = 0;
    for (std::size_t rank = 0; rank < size && distance(size) > 0; ++rank)
      sum += std::log(distance(rank) / distance(size));
    return sum / static_cast<double>(size);
  };
  const std::size_t size = std::min(count / 5, static_cast<std::size_t>(3 * std::sqrt(count)));
  const auto shape = [&](bool upper) {
    return std::min(hill(upper, size), 1.5 * hill(upper, size / 4));
  };
  return size < 20 ? 0 : std::max(shape(false), shape(true));
}

}  // namespace

struct DrawLog::Statistics {
  std::array<double, kSummarySize> summary{};
  double error = 0;
  double tail_size = kInfinity;
  bool long_tail = false;
  Convergence mixing;
};

DrawLog::DrawLog(const Density& density, const Request& request, std::size_t chains,
                 const Context& context, const VarRanges& watched)
    : density_(density),
      request_(request),
      context_(context),
      independent_(chains == 0),
      targets_(count_variables(request.targets)),
      chains_(std::max<std::size_t>(chains, 1)) {
  for (const VarRanges* ranges : {&request.targets, &watched})
    for_each_variable(*ranges, [&](VarId v) { variables_.push_back(v); });
  // Just after a thinning, half of it is in use.
  const std::size_t needed =
      request.kind == Request::Kind::sample ? 2 * request.count : kFewestKeptDraws;
  const std::size_t draws = std::max(needed, kMostKeptNumbers / (variables_.size() + 8));
  capacity_ = 2 * std::max(kShortestChain, (draws / 2 + chains_.size() - 1) / chains_.size());
  context.require_memory(
      static_cast<double>(needed) * static_cast<double>(variables_.size()) * sizeof(double),
      "keeping the draws");
}

void DrawLog::record(std::size_t chain, const double* point) {
  Chain& own = chains_[chain];
  const std::size_t width = variables_.size();
  if (own.seen++ % own.stride != 0) return;
  if (own.kept == capacity_) {
    own.kept /= 2;
    own.stride *= 2;
    for (std::size_t i = 1; i < own.kept; ++i)
      std::copy_n(own.rows.data() + 2 * i * width, width, own.rows.data() + i * width);
  }
  if (own.rows.size() <= own.kept * width)
    own.rows.resize(std::min(capacity_, 2 * own.kept + 16) * width);
  std::ranges::transform(variables_, own.rows.data() + own.kept++ * width,
                         [point](VarId v) { return point[v]; });
}

std::size_t DrawLog::common_length() const {
  const std::size_t stride = std::ranges::max_element(chains_, {}, &Chain::stride)->stride;
  return (std::ranges::min_element(chains_, {}, &Chain::seen)->seen + stride - 1) / stride;
}

const double* DrawLog::row(const Chain& chain, std::size_t i) const {
  const std::size_t stride = std::ranges::max_element(chains_, {}, &Chain::stride)->stride;
  return chain.rows.data() + i * (stride / chain.stride) * variables_.size();
}

std::vector<DrawLog::Statistics> DrawLog::statistics() const {
  const std::size_t length = common_length();
  const std::size_t count = length * chains_.size();
  const auto n = static_cast<double>(count);
  const bool judged = !independent_ && length >= kShortestChain;
  const RankJudge prototype(judged ? count : 0, chains_.size());
  std::vector<Statistics> all(variables_.size());
  const std::size_t grain = 1 + std::max<std::size_t>(all.size() / 64, 100000 / count);
  parallel_for(context_, all.size(), grain, [&](std::size_t begin, std::size_t end) {
    RankJudge judge = prototype;
    std::vector<double> draws(count);
    std::vector<std::uint32_t> order;
    for (std::size_t k = begin; k < end; ++k) {
      for (std::size_t c = 0; c < chains_.size(); ++c) {
        const double* const first = row(chains_[c], 0) + k;
        const std::ptrdiff_t step = length > 1 ? row(chains_[c], 1) + k - first : 0;
        for (std::size_t i = 0; i < length; ++i) draws[c * length + i] = first[i * step];
      }
      const Eigen::Map<const Eigen::ArrayXd> x(draws.data(), std::ssize(draws));
      if (!x.allFinite()) {
        throw Failure(NoAnswer::Reason::unsupported,
                      "{variables} is too large for a number in "
                      "some draws",
                      {variables_[k]});
      }
      Statistics& own = all[k];
      own.mixing.ess = n;
      if (x.minCoeff() == x.maxCoeff()) {
        own.summary.fill(x[0]);
        own.summary[1] = 0;
        const bool free = k < targets_ && density_.roles[variables_[k]] != Role::observed;
        const Support support = free ? density_.array_of(variables_[k]).support : Support::finite;
        // An outcome that n draws missed has a chance of about 1 / n.
        if (free && (x[0] == 0 || x[0] == 1)) {
          own.error = 1 / n;
          own.tail_size = 0;
        }
        if (support > Support::count && density_.roles[variables_[k]] == Role::hidden && judged)
          own.mixing = {kWorstRHat, 1};
        continue;
      }
      sort_positions(draws, order);
      own.summary[0] = x.mean();
      own.summary[1] = (x - own.summary[0]).matrix().stableNorm() / std::sqrt(n - 1);
      for (std::size_t q = 0; q < kQuantiles.size(); ++q)
        own.summary[2 + q] =
            draws[order[static_cast<std::size_t>(std::ceil(kQuantiles[q] * n)) - 1]];
      if (judged) own.mixing = judge.judge(draws, order);
      const bool averaged = request_.kind != Request::Kind::sample && k < targets_;
      const double size = judged && averaged ? effective_size(draws, chains_.size()) : n;
      own.error = own.summary[1] / std::sqrt(std::isfinite(size) ? size : own.mixing.ess);
      const double kurtosis = ((x - own.summary[0]) / own.summary[1]).square().square().mean();
      own.tail_size = std::min(size, n) / kurtosis;
      own.long_tail = averaged && tail_shape(draws, order) > kLongestTail;
    }
  });
  return all;
}

// Each chain's rows are evenly spaced, and its last draw is one.
void DrawLog::add_rows(Outcome& outcome) const {
  const std::size_t length = common_length();
  for (std::size_t c = 0; c < chains_.size(); ++c) {
    const std::size_t rows =
        std::min(length, (request_.count + chains_.size() - 1 - c) / chains_.size());
    if (!independent_) outcome.chain_lengths.push_back(rows);
    for (std::size_t r = 1; r <= rows; ++r) {
      const double* const first = row(chains_[c], r * length / rows - 1);
      outcome.numbers.insert(outcome.numbers.end(), first, first + targets_);
    }
  }
}

void DrawLog::add_covariance(Outcome& outcome, std::span<const Statistics> all) const {
  const auto size = static_cast<Eigen::Index>(targets_);
  outcome.numbers.assign(targets_ * targets_, 0.0);
  Eigen::Map<Eigen::MatrixXd> matrix(outcome.numbers.data(), size, size);
  Eigen::VectorXd centred(size);
  const std::size_t length = common_length();
  for (const Chain& chain : chains_) {
    for (std::size_t i = 0; i < length; ++i) {
      const double* const draw = row(chain, i);
      for (Eigen::Index k = 0; k < size; ++k) centred[k] = draw[k] - all[k].summary[0];
      matrix.noalias() += centred * centred.transpose();
    }
  }
  matrix /= std::max(static_cast<double>(length * chains_.size()) - 1, 1.0);
}

void DrawLog::add_probabilities(Outcome& outcome, std::span<const Statistics> all) const {
  const bool joint = request_.kind == Request::Kind::joint;
  std::vector<std::size_t> sizes;
  std::size_t cells = joint ? 1 : 0;
  for (const VarId v : std::span(variables_).first(targets_)) {
    sizes.push_back(density_.array_of(v).size);
    cells = joint ? cells * sizes.back() : cells + sizes.back();
  }
  outcome.numbers.assign(cells, 0.0);
  const std::size_t length = common_length();
  for (const Chain& chain : chains_) {
    for (std::size_t i = 0; i < length; ++i) {
      const double* const draw = row(chain, i);
      std::size_t at = 0;
      for (std::size_t k = 0; k < targets_; ++k) {
        const auto state = static_cast<std::size_t>(draw[k]);
        if (!joint) ++outcome.numbers[at + state];
        at = joint ? at * sizes[k] + state : at + sizes[k];
      }
      if (joint) ++outcome.numbers[at];
    }
  }
  const auto n = static_cast<double>(length * chains_.size());
  double ess = n;
  for (const Statistics& own : all.first(targets_)) ess = std::min(ess, own.mixing.ess);
  double variance = 1 / n;
  for (double& p : outcome.numbers) {
    p /= n;
    variance = std::max(variance, p * (1 - p));
  }
  outcome.summary.standard_error = std::sqrt(variance / ess);
}

Outcome DrawLog::outcome(double* tail_size) const {
  using Kind = Request::Kind;
  Outcome outcome{.summary = {.sampled = true}};
  if (request_.kind == Kind::sample) add_rows(outcome);
  if (request_.kind == Kind::sample && independent_) return outcome;

  const std::vector<Statistics> all = statistics();
  const std::span targets = std::span(all).first(targets_);
  const bool judged = !independent_ && common_length() >= kShortestChain;
  if (judged) {
    double r_hat = 1;
    double ess = kInfinity;
    for (const Statistics& own : all) r_hat = std::max(r_hat, own.mixing.r_hat);
    for (const Statistics& own : targets) ess = std::min(ess, own.mixing.ess);
    outcome.summary.r_hat = r_hat;
    if (!targets.empty()) outcome.summary.ess = ess;
  }
  if (request_.kind == Kind::covariance) add_covariance(outcome, all);
  if (request_.kind == Kind::marginals || request_.kind == Kind::joint)
    add_probabilities(outcome, all);
  if (request_.kind != Kind::mean && request_.kind != Kind::summary) return outcome;

  if (tail_size != nullptr && !targets.empty())
    *tail_size = std::ranges::min(targets, {}, &Statistics::tail_size).tail_size;
  for (const Statistics& own : targets) {
    outcome.numbers.insert(
        outcome.numbers.end(), own.summary.begin(),
        request_.kind == Kind::mean ? own.summary.begin() + 1 : own.summary.end());
    outcome.errors.push_back(own.error);
    if (own.long_tail) {
      outcome.long_tail = true;
      outcome.summary.converged = false;
    }
    outcome.summary.standard_error =
        std::max(outcome.summary.standard_error.value_or(0), own.error);
    if (!judged) continue;
    outcome.ess.push_back(own.mixing.ess);
    outcome.r_hat.push_back(own.mixing.r_hat);
  }
  return outcome;
}

}  // namespace sepset::continuous
