// The grid kernels beside plain loops written for one model: a noisy picture under a Potts prior.
// Then a volume, and many labels under other priors. Each SIMD target has a column.
// Usage: grid_engines [SIDE]...   (default: 1024 4096)
#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "bench/image_models.hpp"
#include "runtime/engines/bp/bp.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/mean_field/mean_field.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/random.hpp"

namespace sepset {
namespace {

using Clock = std::chrono::steady_clock;
constexpr double kCoupling = 0.6;

// An edge costs kCoupling min(|a - b| / cut, 1)^power, which for a cut of 1 is Potts.
struct Prior {
  std::string_view name = "Potts";
  double cut = 1;
  int power = 1;
};

Lattice noisy_picture(const Grid& grid, State labels, Prior prior) {
  const std::size_t side = grid.cols;
  Random random(1);
  Buffer<double> unary;
  unary.reserve(grid.sites() * labels);
  for (std::size_t p = 0; p < grid.sites(); ++p) {
    const std::size_t truth = (p / side / 40 + p % side / 56) % labels;
    const double seen = static_cast<double>(truth) + 3 * (random.uniform() - 0.5);
    for (State k = 0; k < labels; ++k) unary.push_back(std::min((seen - k) * (seen - k), 6.0));
  }
  Buffer<double> table;
  for (State a = 0; a < labels; ++a) {
    for (State b = 0; b < labels; ++b) {
      table.push_back(kCoupling *
                      std::pow(std::min(std::abs(a - b) / prior.cut, 1.0), prior.power));
    }
  }
  FactorGraph graph = bench::image_model(grid, std::move(unary),
                                         Tables::shared(Tables::Scale::energy, std::move(table)));
  if (grid.volume()) graph.blocks[0].slices = grid.slices;
  return recognize_lattice(graph, {}).value();
}

// The median time between ticks, which leaves out setting up and reading off.
class Laps {
 public:
  void tick() { ticks_.push_back(Clock::now()); }
  [[nodiscard]] double median_ms() const {
    std::vector<double> gaps;
    for (std::size_t i = 1; i < ticks_.size(); ++i) {
      gaps.push_back(std::chrono::duration<double, std::milli>(ticks_[i] - ticks_[i - 1]).count());
    }
    std::sort(gaps.begin(), gaps.end());
    return gaps[gaps.size() / 2];
  }

 private:
  std::vector<Clock::time_point> ticks_;
};

// Binary models in single precision, on arrays with a border of one site. Each step returns a
// value that depends on its work.
class PlainLoops {
 public:
  explicit PlainLoops(const Lattice& lattice)
      : side_(lattice.grid.cols), pitch_(side_ + 2), log_odds_(pitch_ * pitch_) {
    const double* unary = lattice.unary->data();
    for_each_site(0, 1, [&](std::size_t p) {
      log_odds_[p] = static_cast<float>(unary[0] - unary[1]);
      unary += 2;
    });
  }

  double gibbs(std::size_t sweeps) {
    std::vector<std::int8_t> spins(log_odds_.size());
    std::vector<std::uint32_t> ones(spins.size());
    Random random(1);
    return time(sweeps, [&] {
      for (const std::size_t colour : {0, 1}) {
        for_each_site(colour, 2, [&](std::size_t p) {
          const bool one = static_cast<float>(random.uniform()) < probability(spins, p);
          spins[p] = static_cast<std::int8_t>(2 * one - 1);
          ones[p] += one;
        });
      }
      return static_cast<float>(ones[pitch_ + 1]);
    });
  }

  double mean_field(std::size_t sweeps) {
    std::vector<float> means(log_odds_.size());
    return time(sweeps, [&] {
      for (const std::size_t colour : {0, 1}) {
        for_each_site(colour, 2, [&](std::size_t p) { means[p] = 2 * probability(means, p) - 1; });
      }
      return means[pitch_ + 1];
    });
  }

  double bp(std::size_t iterations) {
    using Inbox = std::array<float, 4>;  // odds from the left, the right, above and below
    std::vector<Inbox> old(log_odds_.size(), {1, 1, 1, 1});
    std::vector<Inbox> next = old;
    std::vector<float> odds = log_odds_;
    for (float& value : odds) value = std::exp(value);
    const auto t = static_cast<float>(std::exp(-kCoupling));
    return time(iterations, [&] {
      for_each_site(0, 1, [&](std::size_t p) {
        const Inbox in = old[p];
        const float belief = odds[p] * in[0] * in[1] * in[2] * in[3];
        Inbox reply;
        for (std::size_t n = 0; n < 4; ++n) reply[n] = (belief + t * in[n]) / (t * belief + in[n]);
        next[p - 1][1] = reply[0];
        next[p + 1][0] = reply[1];
        next[p - pitch_][3] = reply[2];
        next[p + pitch_][2] = reply[3];
      });
      old.swap(next);
      return old[pitch_ + 1][1];
    });
  }

 private:
  template <class Visit>
  void for_each_site(std::size_t colour, std::size_t step, Visit visit) const {
    for (std::size_t row = 1; row <= side_; ++row) {
      for (std::size_t col = 1 + (row + colour) % step; col <= side_; col += step) {
        visit(row * pitch_ + col);
      }
    }
  }

  template <class Spin>
  [[nodiscard]] float probability(const std::vector<Spin>& spins, std::size_t p) const {
    const auto pull = spins[p - 1] + spins[p + 1] + spins[p - pitch_] + spins[p + pitch_];
    return 1 / (1 + std::exp(-log_odds_[p] - static_cast<float>(kCoupling) * pull));
  }

  double time(std::size_t steps, FunctionRef<float()> step) {
    Laps watch;
    watch.tick();
    for (std::size_t i = 0; i < steps; ++i) {
      sink_ = step();
      watch.tick();
    }
    return watch.median_ms();
  }

  std::size_t side_;
  std::size_t pitch_;
  std::vector<float> log_odds_;
  volatile float sink_ = 0;
};

// `plain_ms` is 0 where there is no plain loop.
void report(std::string_view engine, std::string_view model, double plain_ms,
            FunctionRef<std::optional<Solution>(const Context&)> run) {
  const auto time = [&](int threads) {
    Laps watch;
    run({.threads = threads, .progress = [&](auto, double) { watch.tick(); }}).value();
    return watch.median_ms();
  };
  fmt::print("| {} | {} | {} |", engine, model,
             plain_ms > 0 ? fmt::format("{:.2f}", plain_ms) : "");
  double best_target_ms = 0;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const double ms = time(1);
    if (best_target_ms == 0) best_target_ms = ms;
    fmt::print(" {:.2f} {}|", ms, plain_ms > 0 ? fmt::format("({:.1f}x) ", plain_ms / ms) : "");
  }
  hwy::SetSupportedTargetsForTest(0);
  fmt::print(" {:.1f} |\n", best_target_ms / time(2));
}

void measure(const Grid& grid, State labels, Prior prior = {}) {
  const Lattice lattice = noisy_picture(grid, labels, prior);
  std::string model;
  for (const std::size_t size : grid.shape()) {
    model += fmt::format("{}{}", model.empty() ? "" : " x ", size);
  }
  model += fmt::format(", {}-connected, {} labels, {}", grid.connect, labels, prior.name);
  const std::size_t work = lattice.unary->size() * grid.connect * (prior.cut > 1 ? 16 : 1);
  const std::size_t steps = std::max<std::size_t>(32, 400'000'000 / work);
  std::array<double, 3> plain{};
  if (labels == 2 && !grid.volume()) {
    PlainLoops loops(lattice);
    plain = {loops.gibbs(steps / 8 + 2), loops.bp(steps / 8 + 2), loops.mean_field(steps / 8 + 2)};
  }
  const Task task{Task::Kind::marginals, {{0, 1}}};
  const FixedPointOptions parallel{Schedule::parallel, 0, 0, steps};
  const FixedPointOptions sequential{Schedule::sequential, 0, 0, steps};
  report("gibbs", model, plain[0], [&](const Context& context) {
    return grid_gibbs(lattice, task, {2 * steps, 0, 1}, context);
  });
  report("bp", model, plain[1],
         [&](const Context& context) { return grid_bp(lattice, task, {parallel}, context); });
  report("mean field", model, plain[2], [&](const Context& context) {
    return grid_mean_field(lattice, task, {sequential}, context);
  });
  if (labels == 2) return;
  report("max-product bp", model, 0, [&](const Context& context) {
    return grid_bp(lattice, {Task::Kind::map, {lattice.sites}}, {sequential}, context);
  });
}

}  // namespace
}  // namespace sepset

int main(int argc, char** argv) {
  std::vector<std::string> sides(argv + 1, argv + argc);
  if (sides.empty()) sides = {"1024", "4096"};
  fmt::print("ms per sweep, on one thread\n\n| Engine | Model | Plain loop |");
  std::string rule = "|---|---|--:|--:|";
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    fmt::print(" {} |", hwy::TargetName(target));
    rule += "--:|";
  }
  fmt::print(" Gain from 2 threads |\n{}\n", rule);
  for (const std::string& text : sides) {
    const auto side = static_cast<std::uint32_t>(std::stoul(text));
    sepset::measure({side, side}, 2);
  }
  for (const int connect : {6, 26}) {
    sepset::measure({.rows = 128 * 128, .cols = 128, .connect = connect, .slices = 128}, 2);
  }
  sepset::measure({512, 512}, 16);
  sepset::measure({64, 64}, 256, {"linear up to 40", 40, 1});
  sepset::measure({64, 64}, 256, {"quadratic up to 14", 14, 2});
  sepset::measure({64, 64}, 256, {"quadratic", 255, 2});
}
