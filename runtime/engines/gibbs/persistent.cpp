#include "runtime/engines/gibbs/persistent.hpp"

#include "runtime/engines/gibbs/sampler.hpp"
#include "runtime/grid_kernels/field.hpp"
#include "runtime/grid_kernels/suitability.hpp"

namespace sepset {
namespace {

// Its states are those of all the graph's variables.
class PersistentField {
 public:
  PersistentField(const Lattice& lattice, const Context& context)
      : lattice_(lattice), field_(lattice, {.binary = lattice.labels == 2}, context) {}

  void write(std::span<const State> states) {
    for_each_site([&](VarId v, float& value) {
      value = static_cast<float>(lattice_.labels == 2 ? 2 * states[v] - 1 : states[v]);
    });
    for (std::size_t row = 0; row < lattice_.grid.rows; ++row) field_.values().wrap_row(row);
  }
  void read(std::span<State> states) const {
    for_each_site(
        [&](VarId v, float value) { states[v] = std::max(static_cast<State>(value), 0); });
  }
  void sweep(Random random) {
    const grids::GibbsKernels& kernels = grids::kernel_set().gibbs;
    const auto kernel = lattice_.labels == 2 ? kernels.binary : kernels.general;
    field_.sweep([&](const grids::Run<float>& run) {
      kernel(run, {random.bits_at(run.row), nullptr, nullptr});
      return false;
    });
  }

 private:
  template <class Visit>
  void for_each_site(Visit visit) const {
    VarId v = lattice_.sites.first;
    for (std::size_t row = 0; row < lattice_.grid.rows; ++row) {
      float* const values = field_.values().row(row);
      for (std::size_t col = 0; col < lattice_.grid.cols; ++col) {
        visit(v++, values[field_.layout().position(col)]);
      }
    }
  }

  const Lattice& lattice_;
  grids::Field<float> field_;
};

}  // namespace

void continue_gibbs(const FactorGraph& graph, std::vector<State>& states, std::size_t skipped,
                    std::size_t draws, FunctionRef<void(std::span<const State>)> visit,
                    const Context& context) {
  const auto run = [&](auto advance) {
    for (std::size_t draw = 0; draw < skipped + draws; ++draw) {
      context.throw_if_stopped();
      advance(draw);
      if (draw >= skipped) visit(states);
    }
  };
  const Random random(context.seed);
  const std::optional<Lattice> lattice = recognize_lattice(graph, context);
  const auto ranges = lattice ? grids::measure_edges(*lattice, context) : std::nullopt;
  if (lattice && ranges && ranges->site <= grids::kLargestSingleEnergy) {
    for (auto v = static_cast<VarId>(states.size()); v < graph.variable_count(); ++v) {
      const auto any = static_cast<State>(random.uniform_at(v) * lattice->labels);
      states.push_back(graph.clamp_of(v) == kFree ? any : graph.clamp_of(v));
    }
    PersistentField field(*lattice, context);
    field.write(states);
    const std::size_t sweeps = lattice->labels == 2 ? 8 : 2;
    return run([&](std::size_t draw) {
      for (std::size_t s = 0; s < sweeps; ++s) field.sweep(random.keyed(0).keyed(draw).keyed(s));
      field.read(states);
    });
  }

  const reduced::ReducedGraph model = reduced::reduce(graph, context);
  const reduced::Sampler sampler(model, context);
  const bool feasible = !states.empty() && model.energy(states) < kInfinity;
  reduced::Sampler::Chain chain =
      feasible ? sampler.chain_from(states, 0) : sampler.start(0, true).value();
  run([&](std::size_t /*draw*/) {
    sampler.sweep(chain);
    states = chain.states;
  });
}

}  // namespace sepset
