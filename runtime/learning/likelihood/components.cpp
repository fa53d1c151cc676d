#include "runtime/learning/likelihood/components.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::learning {
namespace {

constexpr Index kPatternFollows = kNone - 1;  // in a signature

// Builds one piece after another, each with the tables of its own components.
class PieceMaker {
 public:
  PieceMaker(const Plan& plan, const std::vector<DistinctLists<double>>& rows)
      : plan_(plan), rows_(rows), places_(rows.size()), taken_(rows.size()), starts_(rows.size()) {
    for (std::size_t f = 0; f < rows.size(); ++f) places_[f].assign(rows[f].size(), kNone);
  }

  [[nodiscard]] bool is_empty() const { return piece_.batches.empty(); }
  [[nodiscard]] bool is_full() const {
    constexpr std::size_t kNumbers = 1U << 16;
    constexpr double kWork = 1e6;
    return (numbers_ >= kNumbers || piece_.work >= kWork) && piece_.work >= 50 * setup_;
  }

  void add(std::span<const Index> words, double weight, Index line) {
    const Index shape = words[0];
    if (is_empty() || piece_.batches.back().shape != shape) piece_.batches.push_back({shape, 0});
    ++piece_.batches.back().count;
    piece_.work += shape == kNone ? 2 : plan_.shapes[shape].work();
    piece_.arrays.numbers.push_back(weight);
    piece_.arrays.lines.push_back(line);
    for (std::size_t k = 1; k < words.size(); k += 2) {
      const Index f = words[k];
      const Form& form = plan_.forms[f];
      Index entry = words[k + 1];
      if (!form.is_shared()) {
        const auto size = static_cast<Index>(form.entries());
        Index& place = places_[f][entry / size];
        if (place == kNone) {
          place = static_cast<Index>(taken_[f].size());
          if (place == 0) setup_ += form.setup();
          taken_[f].push_back(entry / size);
          piece_.entries += size;
          numbers_ += 2 * std::size_t{size} + form.width();
          piece_.work += form.work();
        }
        entry = place * size + entry % size;
      }
      forms_.push_back(f);
      piece_.arrays.offsets.push_back(static_cast<Offset>(entry));
    }
  }

  Piece finish() {
    require_offsets(piece_.entries);
    Buffer<double>& numbers = piece_.arrays.numbers;
    std::size_t offset = 0;
    for (Index f = 0; f < taken_.size(); ++f) {
      starts_[f] = taken_[f].empty() ? plan_.uses[f].offset : static_cast<Offset>(offset);
      if (taken_[f].empty()) continue;
      const std::size_t count = taken_[f].size();
      const std::size_t first = numbers.size();
      piece_.slices.push_back({f, static_cast<Index>(count), starts_[f], first});
      offset += count * plan_.forms[f].entries();
      numbers.resize(first + count * plan_.forms[f].width());
      for (std::size_t i = 0; i < count; ++i) {
        const std::span<const double> row = rows_[f][taken_[f][i]];
        for (std::size_t k = 0; k < row.size(); ++k) numbers[first + k * count + i] = row[k];
        places_[f][taken_[f][i]] = kNone;
      }
      taken_[f].clear();
    }
    for (std::size_t k = 0; k < forms_.size(); ++k) piece_.arrays.offsets[k] += starts_[forms_[k]];
    forms_.clear();
    numbers_ = 0;
    piece_.work += std::exchange(setup_, 0);
    numbers.shrink_to_fit();
    piece_.arrays.offsets.shrink_to_fit();
    piece_.arrays.lines.shrink_to_fit();
    return std::exchange(piece_, {});
  }

 private:
  const Plan& plan_;
  const std::vector<DistinctLists<double>>& rows_;
  Piece piece_;
  double setup_ = 0;
  std::size_t numbers_ = 0;            // that a pass has to keep in the cache
  Buffer<Index> forms_;                // per offset
  std::vector<Buffer<Index>> places_;  // per form and row: in this piece
  std::vector<Buffer<Index>> taken_;   // per form: its rows in this piece
  std::vector<Offset> starts_;
};

}  // namespace

ComponentPacker::ComponentPacker(const Problem& problem, bool priors, std::span<const double> probe,
                                 Limits limits, Plan& plan, const Context& context)
    : problem_(problem),
      priors_(priors),
      probe_(probe),
      limits_(limits),
      plan_(plan),
      context_(context),
      groups_((priors ? problem.priors : problem.factors).size()),
      numbers_(priors ? 0 : problem.cardinality.size(), kNone) {}

// The whole table, if it is the same in all instances and not much larger than its parameters.
Index ComponentPacker::universal_form(const Factors& factors) {
  constexpr double kSmallTable = 4096;
  const auto whole = [&] {
    return Form(problem_, factors, std::vector(factors.scope.size(), true), plan_.builder);
  };
  if (factors.tables) return plan_.add_form(whole(), priors_);
  if (factors.support) return kNone;
  double entries = 1;
  for (const IndexColumn& column : factors.scope) entries *= problem_.cardinality[column[0]];
  double affordable = kSmallTable;
  for (const std::uint32_t b : blocks_in({&factors.energy, 1})) {
    affordable = std::max(affordable, 2 * static_cast<double>(problem_.blocks[b].size()));
  }
  if (entries == 0 || entries > affordable || (factors.energy.depends() & formula::kInstance) != 0)
    return kNone;
  // It may have no value for states that the evidence rules out.
  Form form = whole();
  TableRoom trial;
  trial.reserve(0, form.entries(), context_);
  if (!form.fill({}, probe_, trial.memory(), context_)) return kNone;
  return plan_.add_form(std::move(form), priors_);
}

Index ComponentPacker::form_for(FactorAt factor, std::span<const double> values) {
  Group& group = groups_[factor.group];
  const Factors& factors = (priors_ ? problem_.priors : problem_.factors)[factor.group];
  // The link of a sum keeps only its listed entries, unless a state has to be looked up in it.
  const bool listed =
      factors.tables && factors.tables->sparsity &&
      std::ranges::all_of(factor.scope, [&](VarId v) { return std::isnan(values[v]); });
  if (!listed && !std::exchange(group.decided, true)) group.universal = universal_form(factors);
  if (!listed && group.universal != kNone) return group.universal;

  const std::size_t arity = factor.scope.size();
  const auto is_axis = [&](std::size_t c) {
    return std::isnan(values[factor.scope[c]]) || (factors.normalize && c + 1 == arity);
  };
  if (group.last != kNone) {
    const std::vector<bool>& axes = plan_.forms[group.last].axes();
    std::size_t c = 0;
    while (c < arity && is_axis(c) == axes[c]) ++c;
    if (c == arity) return group.last;
  }
  axes_.resize(arity);
  for (std::size_t c = 0; c < arity; ++c) axes_[c] = is_axis(c);
  constexpr std::size_t kMostPatterns = 8;
  if (factors.multi_normal && group.forms.size() >= kMostPatterns && !group.forms.contains(axes_)) {
    const auto row = axes_.end() - static_cast<std::ptrdiff_t>(factors.children);
    std::fill(row, axes_.end(), std::find(row, axes_.end(), true) != axes_.end());
  }
  const auto [at, fresh] = group.forms.try_emplace(axes_);
  if (fresh)
    at->second = plan_.add_form(Form(problem_, factors, axes_, plan_.builder, true), priors_);
  return group.last = at->second;
}

void ComponentPacker::add_factor(FactorAt factor, std::span<const double> values) {
  const Index f = form_for(factor, values);
  const Form& form = plan_.forms[f];
  std::size_t table = form.factors().tables && form.shared_tables() > 1 ? factor.instance : 0;
  Items* items = nullptr;
  if (!form.is_shared()) {
    if (items_.size() <= f) items_.resize(f + 1);
    items = &items_[f];
    table = items->instances.size();
    items->instances.push_back(factor.instance);
    require_offsets((table + 1) * form.entries());
    waits_ = true;
  }
  std::size_t entry = table * form.entries();
  for (std::size_t c = 0; c < factor.scope.size(); ++c) {
    const VarId v = factor.scope[c];
    const Index stride = form.strides()[c];
    if (stride == 0) {
      if (items != nullptr) items->values.push_back(std::isnan(values[v]) ? kInfinity : values[v]);
    } else if (!std::isnan(values[v])) {
      entry += static_cast<std::size_t>(static_cast<State>(values[v])) * stride;
    } else {
      if (numbers_[v] == kNone) {
        numbers_[v] = static_cast<Index>(members_.size());
        members_.push_back(v);
      }
      signature_.push_back(numbers_[v]);
      signature_.push_back(static_cast<Index>(problem_.cardinality[v]));
      signature_.push_back(stride);
    }
  }
  if (form.pattern() != nullptr) signature_.insert(signature_.end(), {kPatternFollows, f});
  signature_.push_back(kNone);
  words_.push_back(f);
  words_.push_back(static_cast<Index>(entry));
}

Index ComponentPacker::shape_for(bool normalizer) {
  const Index shape = signatures_.add(signature_);
  if (shape < plan_.shapes.size()) return shape;
  Scopes scopes;
  for (std::size_t k = 0; k < signature_.size();) {
    if (signature_[k] == kPatternFollows) {
      scopes.patterns.resize(scopes.graph.edges.size());
      scopes.patterns.push_back(plan_.forms[signature_[k + 1]].pattern());
      k += 2;
    }
    if (signature_[k] == kNone) {
      scopes.graph.edges.close();
      scopes.strides.close();
      ++k;
      continue;
    }
    if (signature_[k] == scopes.graph.size()) {
      scopes.graph.add_variable(static_cast<State>(signature_[k + 1]));
    }
    scopes.graph.edges.push(signature_[k]);
    scopes.strides.push(signature_[k + 2]);
    k += 3;
  }
  try {
    plan_.shapes.emplace_back(std::move(scopes), limits_.entries, context_);
  } catch (TooWide& wide) {
    wide.normalizer = normalizer;
    throw;
  }
  return shape;
}

void ComponentPacker::end_component(double weight, Index line) {
  words_[0] = members_.empty() ? kNone : shape_for(weight < 0);
  if (waits_) {
    waiting_.add(words_);
    waiting_weights_.push_back(weight);
    waiting_lines_.push_back(line);
  } else if (members_.empty()) {
    Plan::Use& use = plan_.uses[words_[1]];
    if (use.observed.empty()) {
      const Form& form = plan_.forms[words_[1]];
      use.observed.assign(form.shared_tables() * form.entries(), 0.0);
      use.lines.resize(use.observed.size());
    }
    if (use.observed[words_[2]] == 0) use.lines[words_[2]] = line;
    use.observed[words_[2]] += weight;
  } else {
    tally(words_, weight, line);
  }
  for (const VarId v : members_) numbers_[v] = kNone;
  members_.clear();
  signature_.clear();
  words_.resize(1);
  waits_ = false;
  constexpr Index kMostWaiting = 1U << 15;  // so that they are merged in the cache
  if (waiting_.size() >= kMostWaiting) pack();
}

void ComponentPacker::tally(std::span<const Index> words, double weight, Index line) {
  const Index c = components_.add(words);
  if (c == tallies_.size()) tallies_.push_back({.line = line});
  (weight > 0 ? tallies_[c].positive : tallies_[c].negative) += std::abs(weight);
}

void ComponentPacker::pack() {
  items_.resize(plan_.forms.size());
  std::vector<DistinctLists<double>> rows(items_.size());
  std::vector<Buffer<Index>> row_of(items_.size());
  for (Index f = 0; f < items_.size(); ++f) {
    if (items_[f].instances.empty()) continue;
    row_of[f] = plan_.forms[f].find_rows(std::exchange(items_[f], {}), rows[f], context_);
  }
  std::vector<Index> words;
  for (Index c = 0; c < waiting_.size(); ++c) {
    words.assign(waiting_[c].begin(), waiting_[c].end());
    for (std::size_t k = 1; k < words.size(); k += 2) {
      const auto size = static_cast<Index>(plan_.forms[words[k]].entries());
      const Buffer<Index>& found = row_of[words[k]];
      if (!found.empty()) words[k + 1] = found[words[k + 1] / size] * size + words[k + 1] % size;
    }
    tally(words, waiting_weights_[c], waiting_lines_[c]);
  }
  waiting_ = {};
  waiting_weights_.clear();
  waiting_lines_.clear();

  PieceMaker maker(plan_, rows);
  const auto finish = [&] {
    Piece piece = maker.finish();
    piece.is_prior = priors_;
    plan_.add_piece(std::move(piece), limits_.bytes);
  };
  const Lists by_shape(plan_.shapes.size() + 1, [&](auto visit) {
    for (Index c = 0; c < components_.size(); ++c) visit(Index{components_[c][0] + 1}, c);
  });
  for (const Index c : by_shape.items()) {
    constexpr double kRounding = 1e-12;
    const double weight = tallies_[c].positive - tallies_[c].negative;
    if (std::abs(weight) <= kRounding * tallies_[c].positive) continue;
    const std::span<const Index> own = components_[c];
    for (std::size_t k = 1; k < own.size() && weight < 0; k += 2) {
      plan_.uses[own[k]].in_normalizer = true;
    }
    plan_.hidden = plan_.hidden || (weight > 0 && own[0] != kNone);
    maker.add(own, weight, tallies_[c].line);
    if (maker.is_full()) finish();
  }
  if (!maker.is_empty()) finish();
  components_ = {};
  tallies_.clear();
}

}  // namespace sepset::learning
