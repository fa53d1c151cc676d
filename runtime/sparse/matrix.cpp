#include "runtime/sparse/matrix.hpp"

#include "runtime/support/no_answer.hpp"

namespace sepset::sparse {

void tidy_columns(SymmetricMatrix& pattern) {
  Index* const rows = pattern.rows.data();
  Index kept = 0;
  for (Index j = 0, begin = 0; j < pattern.size(); ++j) {
    const Index end = pattern.starts[j + 1];
    if (!std::is_sorted(rows + begin, rows + end)) std::sort(rows + begin, rows + end);
    for (Index last = kNone; begin < end; ++begin) {
      if (rows[begin] != last) last = rows[kept++] = rows[begin];
    }
    pattern.starts[j + 1] = kept;
  }
  pattern.rows.resize(kept);
}

void require_entries(double entries, double bytes_each, const Context& context) {
  context.require_memory(entries * bytes_each, "the linear system of the hidden numbers");
  if (2 * entries >= kNone) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   "the linear system of the hidden numbers has more than 2 billion entries");
  }
}

}  // namespace sepset::sparse
