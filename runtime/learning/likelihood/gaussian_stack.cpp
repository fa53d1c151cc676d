#include "runtime/learning/likelihood/gaussian_stack.hpp"

#include <algorithm>

#include "runtime/graph/columns.hpp"

namespace sepset::learning {

void GaussianStack::add_branch(std::span<const double> record) {
  const auto branch = static_cast<Index>(constants_.size());
  constants_.push_back(record[0]);
  slice_of_.resize(forms_->size(), kNone);
  for (std::size_t at = 1; at < record.size(); ++rows_) {
    const auto f = static_cast<Index>(record[at++]);
    const GaussianForm& form = (*forms_)[f];
    if (slice_of_[f] == kNone) {
      slice_of_[f] = static_cast<Index>(slices_.size());
      slices_.push_back({f});
    }
    Slice& slice = slices_[slice_of_[f]];
    slice.branches.push_back(branch);
    for (std::size_t k = 0; k < form.unknowns(); ++k)
      slice.unknowns.push_back(starts_.back() + static_cast<Index>(record[at++]));
    if (form.factors().is_definition) {
      anchors_.push_back(form.hidden().back() ? slice.unknowns.back() : kNone);
      slice.unknowns.push_back(static_cast<Index>(anchors_.size() - 1));
    }
    for (std::size_t k = 0; k < form.features().size(); ++k)
      slice.rows.features.push_back(record[at++]);
  }
  starts_.push_back(starts_.back() + components_.back().unknowns);
  multiplier_starts_.push_back(static_cast<Index>(anchors_.size()));
}

bool GaussianStack::is_full() const {
  constexpr std::size_t kRows = 1U << 13;
  constexpr std::size_t kRowsPerForm = 256;
  return rows_ >= std::max(kRows, kRowsPerForm * slices_.size());
}

void GaussianStack::find_columns(Slice& slice) const {
  const GaussianForm& form = (*forms_)[slice.form];
  const std::size_t count = slice.rows.count = slice.branches.size();
  const std::size_t unknowns = slice.unknowns.size() / count;
  for (std::size_t k = 0; k < unknowns; ++k) {
    const Index first = k == form.unknowns() ? starts_.back() : 0;
    Buffer<VarId> own(count);
    for (std::size_t i = 0; i < count; ++i) own[i] = slice.unknowns[i * unknowns + k] += first;
    slice.rows.unknowns.push_back(compact_column(0, std::move(own)));
  }
  const std::size_t width = form.features().size();
  Buffer<double> features(count * width);
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t k = 0; k < width; ++k)
      features[k * count + i] = slice.rows.features[i * width + k];
  }
  slice.rows.features = std::move(features);
}

void GaussianStack::find_pattern() {
  const Index size = starts_.back() + multiplier_starts_.back();
  const auto for_each_pair = [&](const Slice& slice, GaussianForm::Pair pair, auto visit) {
    const std::size_t width = slice.rows.unknowns.size();
    for (std::size_t at = 0; at < slice.unknowns.size(); at += width) {
      const auto [low, high] =
          std::minmax(slice.unknowns[at + pair.first], slice.unknowns[at + pair.second]);
      visit(high, low);
    }
  };
  pattern_ = sparse::pattern_of(size, [&](auto add) {
    for (const Slice& slice : slices_) {
      for (const GaussianForm::Pair pair : (*forms_)[slice.form].pairs()) {
        if (pair.first != pair.second) for_each_pair(slice, pair, add);
      }
    }
  });
  for (Slice& slice : slices_) {
    for (const GaussianForm::Pair pair : (*forms_)[slice.form].pairs()) {
      Buffer<VarId> entries;
      entries.reserve(slice.branches.size());
      for_each_pair(slice, pair, [&](Index row, Index column) {
        entries.push_back(pattern_.place(row, column));
      });
      slice.rows.entries.push_back(compact_column(0, std::move(entries)));
    }
  }
}

void GaussianStack::plan(const Context& context) {
  double bytes = 64.0 * starts_.back();
  for (const Slice& slice : slices_) {
    const GaussianForm& form = (*forms_)[slice.form];
    const std::size_t each = 16 + 8 * (form.features().size() + form.pairs().size());
    bytes += static_cast<double>(each * slice.branches.size());
  }
  context.require_memory(bytes, "the integrals of the fit");
  for (Slice& slice : slices_) find_columns(slice);
  find_pattern();
  for (Slice& slice : slices_) {
    const GaussianForm& form = (*forms_)[slice.form];
    work_ += form.setup() + form.work() * static_cast<double>(slice.rows.count);
    slice.unknowns = {};
  }
  slice_of_ = {};
  work_ += 3 * cholesky_.emplace(pattern_, context, anchors_).work();
  if (components_[0].is_curved) work_ *= 5;
}

}  // namespace sepset::learning
