#include "runtime/engines/gaussian/filter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "runtime/engines/gaussian/frontier.hpp"
#include "runtime/engines/gaussian/instances.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous::gaussian {
namespace {

constexpr Index kWidestFrontier = 2000;

// Puts events in an order that keeps the frontier small. An event is a factor, or the reading of a
// target. One that arrives at step 0 is early: it is put off until its variables come up.
class Agenda {
 public:
  // `steps` are those of arrival, and then the targets'; kNone is never.
  Agenda(const Lists& scopes, Buffer<Index> steps, Index factors, VarId variables)
      : scopes_(scopes), steps_(std::move(steps)), times_(variables, kNone) {
    Buffer<Index> late;
    for (Index e = 0; e < scopes.size(); ++e) {
      if (steps_[e] == kNone || scopes[e].empty()) continue;
      (e < factors && steps_[e] == 0 ? early_ : late).push_back(e);
      if (e < factors && steps_[e] == 0) continue;
      for (const VarId v : scopes[e]) times_[v] = std::min(times_[v], steps_[e]);
    }
    put_off_early();
    std::ranges::reverse(order_);
    order_.insert(order_.end(), late.begin(), late.end());
    sort_by([&](Index e) { return steps_[e]; });
    DisjointSets parts(variables);
    for (const Index e : order_) {
      for (const VarId v : scopes[e].subspan(1)) parts.unite(scopes[e][0], v);
    }
    sort_by([&](Index e) { return parts.find(scopes[e][0]); });
  }

  [[nodiscard]] Buffer<Index> order() && { return std::move(order_); }

 private:
  template <class Key>
  void sort_by(Key key) {
    Index largest = 0;
    for (const Index e : order_) largest = std::max(largest, key(e));
    const Buffer<Index> unsorted = order_;
    sort_by_key<Index>(largest + 1, order_, [&](auto add) {
      for (const Index e : unsorted) add(key(e), e);
    });
  }

  // Breadth first from the variables that have a time, but not through hubs.
  void put_off_early() {
    constexpr std::size_t kMostFactors = 64;
    const Lists factors_of(times_.size(), [&](auto add) {
      for (const Index e : early_) {
        for (const VarId v : scopes_[e]) add(v, e);
      }
    });
    std::vector<bool> met(scopes_.size());
    const auto meet = [&](Index e) {
      if (!met[e]) order_.push_back(e);
      met[e] = true;
    };
    const auto is_hub = [&](VarId v) { return factors_of[v].size() > kMostFactors; };
    const auto has_time = [&](VarId v) { return times_[v] != kNone && !is_hub(v); };
    for (const Index e : early_) {
      if (std::ranges::any_of(scopes_[e], has_time)) meet(e);
    }
    for (std::size_t next = 0, seed = 0; next < early_.size(); ++next) {
      while (next == order_.size()) meet(early_[seed++]);
      const Index e = order_[next];
      for (const VarId v : scopes_[e]) {
        if (has_time(v)) steps_[e] = std::max(steps_[e], times_[v]);
      }
      for (const VarId v : scopes_[e]) {
        if (times_[v] != kNone || is_hub(v)) continue;
        times_[v] = steps_[e];
        std::ranges::for_each(factors_of[v], meet);
      }
    }
  }

  const Lists& scopes_;
  Buffer<Index> steps_;
  Buffer<Index> times_;  // per variable: the step at which it comes up
  Buffer<Index> early_;
  Buffer<Index> order_;
};

// Events are numbered: the terms' instances, the linear rows, the targets. Variables are deviations
// from the posterior's mean, which meets every constraint and keeps large levels out of the sums.
class Filter {
 public:
  Filter(const Density& density, const Posterior& posterior, const Request& request,
         const Context& context)
      : density_(density),
        context_(context),
        timeline_(*request.timeline),
        means_(posterior.means()),
        rows_(posterior.rows()),
        instances_(density.terms, unobserved(), means_, context),
        scopes_(instances_.unknowns),
        factors_(scopes_.size() + rows_.size()) {
    for (Index r = 0; r < rows_.size(); scopes_.close(), ++r) {
      if (child_of(r) != kNone) scopes_.push(child_of(r));
      for (const Multiple parent : rows_.parents[r]) scopes_.push(parent.variable);
    }
    Buffer<Index> steps = timeline_.arrivals;
    for_each_variable(request.targets, [&](VarId v) {
      if (density.roles[v] == Role::observed) return;
      scopes_.add({&v, 1});
      steps.push_back(timeline_.asked_at[v]);
    });
    order_ = Agenda(scopes_, std::move(steps), factors_, density.variable_count()).order();
    find_lifetimes();
  }

  Moments run() {
    try {
      return run(instances_.hessians, 1e-7, false);
    } catch (const Cancellation&) {
      const Buffer<sparse::Doubled> hessians = instances_.doubled_hessians();
      return hessians.empty() ? run(instances_.hessians, 1e-14, true) : run(hessians, 1e-27, true);
    }
  }

 private:
  [[nodiscard]] Buffer<Index> unobserved() const {
    Buffer<Index> numbers(density_.variable_count());
    for (VarId v = 0; v < numbers.size(); ++v)
      numbers[v] = density_.roles[v] == Role::observed ? kNone : v;
    return numbers;
  }

  [[nodiscard]] VarId child_of(Index row) const {
    return density_.roles[rows_.children[row]] == Role::observed ? kNone : rows_.children[row];
  }

  void find_lifetimes() {
    firsts_.assign(density_.variable_count(), kNone);
    lasts_.resize(firsts_.size());
    for (Index k = 0; k < order_.size(); ++k) {
      for (const VarId v : scopes_[order_[k]]) {
        firsts_[v] = std::min(firsts_[v], k);
        lasts_[v] = k;
      }
    }
    for (Index k = 0, width = 0; k < order_.size(); ++k) {
      for (const VarId v : scopes_[order_[k]]) width += firsts_[v] == k ? 1 : 0;
      if (width > kWidestFrontier) {
        throw NoAnswer(NoAnswer::Reason::too_large,
                       fmt::format("this filter would have to hold more than {} hidden numbers at "
                                   "one step; ask for a summary with the evidence up to that step",
                                   kWidestFrontier));
      }
      for (const VarId v : scopes_[order_[k]]) width -= lasts_[v] == k ? 1 : 0;
    }
  }

  [[nodiscard]] bool is_reading(std::size_t k) const {
    return k < order_.size() && order_[k] >= factors_;
  }
  [[nodiscard]] VarId target_at(std::size_t k) const { return scopes_[order_[k]][0]; }
  // Whether it is the last of some readings that follow each other at one step.
  [[nodiscard]] bool ends_readings(std::size_t k) const {
    if (!is_reading(k) || !is_reading(k + 1)) return is_reading(k);
    const VarId next = target_at(k + 1);
    return timeline_.asked_at[target_at(k)] != timeline_.asked_at[next] || firsts_[next] > k;
  }

  template <class Real>
  void add_factor(Index e, const Buffer<Real>& hessians, Frontier<Real>& frontier) const {
    const Lists& terms = instances_.unknowns;
    if (e >= terms.size())
      return frontier.add_constraint(child_of(e - terms.size()), rows_.parents[e - terms.size()]);
    frontier.add_energy(terms[e], &instances_.gradients[terms[e].data() - terms.items().data()],
                        &hessians[instances_.starts[e]]);
  }

  // What the early factors after each reading say of the variables before it; the last first.
  template <class Real>
  [[nodiscard]] std::vector<std::pair<Index, Frontier<Real>>> messages(
      const Buffer<Real>& hessians, Frontier<Real> future) const {
    std::vector<std::pair<Index, Frontier<Real>>> found;
    double bytes = 0;
    for (auto k = static_cast<Index>(order_.size()); k-- > 0;) {
      const Index e = order_[k];
      if (e < factors_ && timeline_.arrivals[e] == 0) add_factor(e, hessians, future);
      if (future.size() == 0) continue;
      if (k % 256 == 0) context_.throw_if_stopped();
      if (ends_readings(k)) {
        bytes += 800 + 3 * sizeof(Real) * std::pow(future.size() + 2, 2);
        context_.require_memory(bytes, "filtering");
        found.emplace_back(k, future);
      }
      for (const VarId v : scopes_[e]) {
        if (firsts_[v] == k && future.find(v) < future.size()) future.integrate_out(v);
      }
    }
    return found;
  }

  template <class Real>
  Moments run(const Buffer<Real>& hessians, double rounding, bool decides) const {
    Moments moments{{means_.begin(), means_.end()}, Buffer<double>(means_.size(), 0.0)};
    Frontier<Real> past(rounding, decides);
    Frontier<Real> present = past;
    auto future = messages(hessians, past);
    for (Index k = 0, done = 0; k < order_.size(); ++k) {
      if (k % 256 == 0 || past.size() > 100) context_.throw_if_stopped();
      if (!is_reading(k)) {
        add_factor(order_[k], hessians, past);
      } else {
        past.place(target_at(k));
        if (!ends_readings(k)) continue;
        present = past;
        if (!future.empty() && future.back().first == k) {
          present.add(future.back().second);
          future.pop_back();
        }
        read(present, done, k, moments);
      }
      for (; done <= k; ++done) {
        for (const VarId v : scopes_[order_[done]]) {
          if (lasts_[v] == done) past.integrate_out(v);
        }
      }
    }
    return moments;
  }

  // The targets of the events from `first` to `last`.
  template <class Real>
  void read(Frontier<Real>& present, Index first, Index last, Moments& moments) const {
    present.read([&](VarId v, double mean, double variance) {
      for (Index k = first; k <= last; ++k) {
        if (target_at(k) != v) continue;
        if (variance == kInfinity) {
          throw Failure(
              NoAnswer::Reason::unsupported,
              "the filtered posterior is improper: nothing holds {variables} by its step; "
              "give the first step a prior",
              {v});
        }
        moments.means[v] = means_[v] + mean;
        moments.variances[v] = variance;
      }
    });
  }

  const Density& density_;
  const Context& context_;
  const Timeline& timeline_;
  std::span<const double> means_;
  const LinearRows& rows_;
  Instances instances_;
  Lists scopes_;  // per event
  Index factors_;
  Buffer<Index> order_;
  // Per variable, in the order.
  Buffer<Index> firsts_;
  Buffer<Index> lasts_;
};

}  // namespace

Moments filter(const Density& density, const Posterior& posterior, const Request& request,
               const Context& context) {
  return Filter(density, posterior, request, context).run();
}

}  // namespace sepset::continuous::gaussian
