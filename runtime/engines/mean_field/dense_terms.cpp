#include "runtime/engines/mean_field/dense_terms.hpp"

#include <algorithm>

#include "runtime/support/parallel.hpp"

namespace sepset::reduced {
namespace {

void expect_table(const Interaction& v, const double* q, float* out) {
  const State labels = v.labels;
  if (v.form == Interaction::Form::potts) {
    for (State k = 0; k < labels; ++k) out[k] = static_cast<float>(v.offset + v.slope * (1 - q[k]));
    return;
  }
  constexpr double kNegligible = 1e-9;
  std::fill_n(out, labels, 0.0F);
  for (State a = 0; a < labels; ++a) {
    if (q[a] < kNegligible) continue;
    for (State k = 0; k < labels; ++k) out[k] += static_cast<float>(q[a] * v(a, k));
  }
}

}  // namespace

DenseTerms::DenseTerms(const ReducedGraph& graph, std::span<const GaussianPairs> pairs,
                       const Context& context)
    : graph_(graph), context_(context) {
  for (const GaussianPairs& term : pairs) {
    const double scale = largest_size(term.table);
    if (scale == 0) continue;
    std::vector<double> table = term.table;
    for (double& entry : table) entry /= scale;
    const std::size_t width = gauss::padded_width(term.labels);
    const std::size_t size = width * term.sites.count;
    context.require_memory(3.0 * sizeof(float) * static_cast<double>(size), "a dense field");
    kernels_.push_back({term.sites, scale, find_form(term.labels, table), width,
                        gauss::Transform(term.features, term.shape, context), Buffer<float>(size)});
    means_.resize(std::max(means_.size(), size), 0.0F);
  }
}

bool DenseTerms::covers(VarId v) const {
  return std::ranges::any_of(kernels_, [v](const Kernel& k) { return k.sites.contains(v); });
}

void DenseTerms::update(std::span<const double> beliefs) {
  constexpr std::size_t kGrain = 4096;
  const Kernel* last = nullptr;
  for (Kernel& kernel : kernels_) {
    const double* const q = &beliefs[graph_.first_state[kernel.sites.first]];
    if (last == nullptr || last->sites != kernel.sites || last->table.table != kernel.table.table) {
      parallel_for(context_, kernel.sites.count, kGrain, [&](std::size_t begin, std::size_t end) {
        for (std::size_t p = begin; p < end; ++p)
          expect_table(kernel.table, q + p * kernel.table.labels, &means_[p * kernel.width]);
      });
    }
    kernel.transform.apply(means_.data(), kernel.width, kernel.field.data());
    last = &kernel;
  }
}

double DenseTerms::mean_energy(std::span<const double> beliefs) {
  update(beliefs);
  long double total = 0;
  std::vector<double> field;
  for (VarId v = 0; !kernels_.empty() && v < graph_.variable_count(); ++v) {
    field.assign(graph_.states(v), 0.0);
    add_field(v, field.data());
    for (std::size_t k = 0; k < field.size(); ++k)
      total += beliefs[graph_.first_state[v] + k] * field[k];
  }
  return static_cast<double>(total / 2);  // each pair is met from both ends
}

}  // namespace sepset::reduced
