#include "runtime/learning/structure/counts.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "runtime/support/parallel.hpp"

namespace sepset::structure {
namespace {

constexpr std::size_t kLane = 16;         // bytes that any processor adds at once
constexpr std::size_t kPanelBytes = 128;  // as many as its registers hold
constexpr std::size_t kTabulated = 4096;
constexpr std::size_t kKnownBytes = std::size_t{1} << 28;

// The sums must fit in bytes.
template <std::size_t Width>
void add_bytes(const std::uint8_t* bytes, std::size_t stride, std::span<const Index> rows,
               double* counts) {
  using Lane [[gnu::vector_size(kLane)]] = std::uint8_t;
  Lane sums[Width / kLane] = {};
  for (const Index row : rows) {
    for (std::size_t i = 0; i < Width / kLane; ++i) {
      Lane lane;
      __builtin_memcpy(&lane, bytes + row * stride + i * kLane, kLane);
      sums[i] += lane;
    }
  }
  const auto flat = std::bit_cast<std::array<std::uint8_t, Width>>(sums);
  for (std::size_t i = 0; i < Width; ++i) counts[i] += flat[i];
}

constexpr std::array kAdders{add_bytes<16>, add_bytes<32>, add_bytes<48>,  add_bytes<64>,
                             add_bytes<80>, add_bytes<96>, add_bytes<112>, add_bytes<128>};

}  // namespace

double CellSums::Term::compute(double weight) const {
  if (weight <= least) return 0;
  const double n = weight * unit;
  int sign = 0;
  return prior == 0 ? n * std::log(n) : lgamma_r(n + prior, &sign) - lgamma_r(prior, &sign);
}

inline double CellSums::Term::operator()(double weight) const {
  if (weight >= 0 && weight < kTabulated) {
    const auto whole = static_cast<int>(weight);
    if (whole == weight) return table[whole];
  }
  return compute(weight);
}

CellSums::CellSums(const Sample& sample, StructureScore score, const Context& context)
    : sample_(sample),
      score_(score),
      context_(context),
      least_(std::ranges::min(sample.weights) / 2) {
  for (const double weight : sample.weights) {
    const bool fits = weight <= UINT8_MAX && weight == std::floor(weight);
    light_.push_back(fits ? static_cast<std::uint8_t>(weight) : 0);
    total_ += weight;
  }
  for (Index v = 0; v < sample.width(); ++v) {
    if (!sample.columns[v].discrete()) continue;
    const std::size_t bytes = sample.columns[v].states - 1;
    if (panels_.empty() || panels_.back().stride + bytes > kPanelBytes) panels_.emplace_back();
    panels_.back().columns.push_back(v);
    panels_.back().stride += bytes;
  }
  for (Panel& panel : panels_) {
    panel.stride = (panel.stride + kLane - 1) / kLane * kLane;
    row_bytes_ += panel.stride;
  }
  context.require_memory(static_cast<double>(row_bytes_ * sample.rows()), "counting the cases");
  for (Panel& panel : panels_) fill(panel);
}

void CellSums::fill(Panel& panel) const {
  panel.bytes.assign(panel.stride * sample_.rows(), 0);
  for (std::size_t row = 0; row < sample_.rows(); ++row) {
    std::size_t at = row * panel.stride;
    for (const Index v : panel.columns) {
      const Column& column = sample_.columns[v];
      if (column.codes[row] + 1U < column.states) panel.bytes[at + column.codes[row]] = light_[row];
      at += column.states - 1;
    }
  }
  panel.totals.resize(panel.stride);
  add_rows(panel, Cells(sample_, {})[0], panel.totals);
}

// Returns the rows' weight.
double CellSums::add_rows(const Panel& panel, std::span<const Index> rows,
                          std::span<double> counts) const {
  double weight = 0;
  const auto add_heavy = [&](Index row) {
    std::size_t at = 0;
    for (const Index v : panel.columns) {
      const Column& column = sample_.columns[v];
      if (column.codes[row] + 1U < column.states) {
        counts[at + column.codes[row]] += sample_.weights[row];
      }
      at += column.states - 1;
    }
    weight += sample_.weights[row];
  };
  while (!rows.empty()) {
    unsigned load = 0;
    std::size_t run = 0;
    for (; run < rows.size() && load + light_[rows[run]] <= UINT8_MAX; ++run) {
      load += light_[rows[run]];
      if (light_[rows[run]] == 0) [[unlikely]] {
        add_heavy(rows[run]);
      }
    }
    for (std::size_t at = 0; load > 0 && at < panel.stride; at += kPanelBytes) {
      kAdders[std::min(kPanelBytes, panel.stride - at) / kLane - 1](&panel.bytes[at], panel.stride,
                                                                    rows.first(run), &counts[at]);
    }
    weight += load;
    rows = rows.subspan(run);
  }
  return weight;
}

void CellSums::sum_panel(const Panel& panel, const Cells& cells, std::span<const Term* const> terms,
                         std::vector<double>& sums) const {
  const auto add_terms = [&](const std::vector<double>& counts, double weight) {
    const double* count = counts.data();
    for (const Index v : panel.columns) {
      const Term& term = *terms[v];
      double last = weight;
      double sum = 0;
      for (const double* end = count + sample_.columns[v].states - 1; count != end; ++count) {
        sum += term(*count);
        last -= *count;
      }
      sums[v] += sum + term(last);
    }
  };
  // The largest cell is what the others leave.
  std::size_t largest = 0;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    if (cells[cell].size() > cells[largest].size()) largest = cell;
  }
  std::vector<double> rest = panel.totals;
  double rest_weight = total_;
  std::vector<double> counts(panel.stride);
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    if (cell == largest) continue;
    std::ranges::fill(counts, 0);
    const double weight = add_rows(panel, cells[cell], counts);
    add_terms(counts, weight);
    for (std::size_t i = 0; i < rest.size(); ++i) rest[i] -= counts[i];
    rest_weight -= weight;
  }
  add_terms(rest, rest_weight);
}

const CellSums::Term& CellSums::term_for(double cells) {
  const double prior = score_ == StructureScore::bic ? 0 : 1 / cells;
  const auto [place, fresh] = terms_.try_emplace(prior, Term{sample_.unit, least_, prior});
  Term& term = place->second;
  for (std::size_t n = 0; fresh && n < kTabulated; ++n) {
    term.table.push_back(term.compute(static_cast<double>(n)));
  }
  return term;
}

const std::vector<double>& CellSums::extended(const Set& set) {
  if (const auto found = known_.find(set); found != known_.end()) return found->second;
  if (known_.size() * sample_.width() * sizeof(double) > kKnownBytes) known_.clear();

  const double configurations = sample_.configurations(set);
  std::vector<const Term*> terms(sample_.width());
  for (Index v = 0; v < sample_.width(); ++v) {
    const std::uint32_t states = contains(set, v) ? 1 : sample_.columns[v].states;
    if (states > 0) terms[v] = &term_for(configurations * states);
  }
  const Cells cells(sample_, set);
  constexpr std::size_t kBytesPerTask = std::size_t{1} << 20;
  std::vector<double> sums(sample_.width());
  parallel_for(context_, panels_.size(), 1 + kBytesPerTask / (kPanelBytes * sample_.rows()),
               [&](std::size_t begin, std::size_t end) {
                 for (; begin < end; ++begin) sum_panel(panels_[begin], cells, terms, sums);
               });
  constexpr std::size_t kCostOfSorting = 100;  // per row
  constexpr std::size_t kCostOfTerm = 80;
  work_ += static_cast<double>(sample_.rows() * (row_bytes_ + kCostOfSorting) +
                               cells.size() * row_bytes_ * kCostOfTerm);
  return known_[set] = std::move(sums);
}

double CellSums::of(const Set& set) {
  if (set.empty()) return term_for(1)(total_);
  for (const Index v : set) {
    if (const auto found = known_.find(without(set, v)); found != known_.end()) {
      return found->second[v];
    }
  }
  return extended(set)[set[0]];
}

}  // namespace sepset::structure
