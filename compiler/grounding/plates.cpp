#include "compiler/grounding/plates.hpp"

#include <fmt/core.h>

#include <numeric>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/limits.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kChunk = 1U << 18;  // instances filtered at a time

void require_plate_size(double count, Span span) {
  if (count <= limits::kPlateSize) return;
  throw InputError(
      error_at(span, fmt::format("this plate has {} instances, past the limit of {}",
                                 format_count(count), format_count(limits::kPlateSize))));
}

// Refuses a product of fixed lengths before any part of it is listed.
void check_size_ahead(Session& session, const FramePtr& outer, const ast::Clauses& clauses,
                      Span head) {
  Specializer s(session, std::make_shared<const Frame>());
  std::vector<Local> unknown = outer->indices;
  for (const ast::Binder& binder : clauses.binders) {
    for (const ast::Name& name : binder.names) unknown.push_back({name.text});
  }
  const Local* locals = nullptr;
  for (Local& local : unknown) {
    local = {local.name, Value(Bare{std::string(local.name)}, {}), std::exchange(locals, &local)};
  }
  auto count = static_cast<double>(outer->space.count);
  try {
    for (const ast::Binder& binder : clauses.binders) {
      count *= static_cast<double>(length_of(s, evaluate(s, *binder.over, locals)));
    }
  } catch (const Error&) {
    return;  // a length depends on an index, or has an error that is still to be found
  }
  require_plate_size(count, head);
}

// Pairs of an outer instance and a position in what the binder runs over.
struct Pairs {
  Selection outer;
  Selection inner;
};

// Adds one binder to a frame.
class Extension {
 public:
  Extension(Specializer& s, const ast::Binder& binder, Span head)
      : session_(s.session),
        head_(head),
        frame_(*s.frame()),
        outer_inputs_(frame_.space.inputs.size()) {
    const Value given = evaluate(s, *binder.over, s.locals());
    const Value& over = s.decide(given, "what a plate runs over");
    require_known(dependence_of(over) & kParameter, over.span, "what a plate runs over");
    const auto* range = over.as<Range>();
    if (range != nullptr && range->count.depends() == kInstance) {
      lengths_ = tabulate(range->count, frame_.space, session_.context()).values;
    } else {
      length_ = length_of(s, over);
    }
    total_ = lengths_.empty()
                 ? static_cast<double>(length_) * static_cast<double>(frame_.space.count)
                 : std::accumulate(lengths_.begin(), lengths_.end(), 0.0);
    // The pairs of a grid are listed only when a later stage has to, which then checks their
    // number.
    const auto* edges = over.as<Edges>();
    if (edges == nullptr || !edges->grid.every_pair) require_plate_size(total_, head_);
    if (total_ == 0) return;

    frame_.indices = s.indices();
    frame_.arenas.push_back(s.arena());
    for (Local& name : bind_names(s, binder, element(s, over))) {
      frame_.indices.push_back(std::move(name));
    }
  }

  // Null if no instance is left.
  FramePtr finish(const ast::Expr* filter) {
    if (total_ == 0) return nullptr;
    const auto total = static_cast<std::size_t>(total_);
    const std::size_t outer_count = frame_.space.count;
    if (outer_count == 1 && filter == nullptr) return whole(total);
    require_plate_size(total_, head_);
    if (filter == nullptr) price(total);

    Pairs kept;
    Pairs chunk;
    const auto flush = [&] {
      if (filter != nullptr) apply_filter(*filter, chunk);
      price(kept.outer.size() + chunk.outer.size());
      kept.outer.insert(kept.outer.end(), chunk.outer.begin(), chunk.outer.end());
      kept.inner.insert(kept.inner.end(), chunk.inner.begin(), chunk.inner.end());
      chunk.outer.clear();
      chunk.inner.clear();
    };
    for (std::uint32_t i = 0; i < outer_count; ++i) {
      const std::size_t length = lengths_.empty() ? length_ : static_cast<std::size_t>(lengths_[i]);
      for (std::uint32_t k = 0; k < length; ++k) {
        chunk.outer.push_back(i);
        chunk.inner.push_back(k);
        if (chunk.outer.size() == kChunk) flush();
      }
    }
    if (!chunk.outer.empty()) flush();
    if (kept.outer.empty()) return nullptr;
    if (outer_count == 1 && kept.outer.size() == total) return whole(total);
    return std::make_shared<const Frame>(frame_of(kept));
  }

 private:
  Scalar add_input(Specializer& s, IndexColumn column) {
    frame_.space.inputs.push_back({std::move(column)});
    return s.arena()->leaf(Op::input, frame_.space.inputs.size() - 1);
  }

  Value element(Specializer& s, const Value& over) {
    const auto* edges = over.as<Edges>();
    if (edges == nullptr) {
      return element_at(s, over, add_input(s, IndexColumn::affine(0, 1)), over.span);
    }
    std::vector<Value> ends;
    for (const int end : {0, 1}) {
      const Scalar site = add_input(s, IndexColumn::edge_end(0, edges->grid, end));
      ends.emplace_back(Site{edges->grid, site}, over.span);
    }
    return {List{make_items(std::move(ends))}, over.span};
  }

  FramePtr whole(std::size_t count) {
    frame_.space.count = count;
    for (std::size_t c = 0; c < outer_inputs_; ++c) {
      IndexColumn& column = frame_.space.inputs[c].column;
      column = IndexColumn::single(column[0]);
    }
    return std::make_shared<const Frame>(std::move(frame_));
  }

  [[nodiscard]] Frame frame_of(const Pairs& pairs) const {
    Frame frame = frame_;
    frame.space.count = pairs.outer.size();
    for (std::size_t c = 0; c < frame.space.inputs.size(); ++c) {
      IndexColumn& column = frame.space.inputs[c].column;
      column = select_rows(column, c < outer_inputs_ ? pairs.outer : pairs.inner);
    }
    return frame;
  }

  void price(std::size_t count) const {
    session_.context().throw_if_stopped();
    session_.context().require_memory(
        static_cast<double>(count * (frame_.space.inputs.size() + 4) * sizeof(VarId)),
        "listing a plate's instances");
  }

  void apply_filter(const ast::Expr& filter, Pairs& pairs) const {
    Frame frame = frame_of(pairs);
    frame.space.inputs.push_back({IndexColumn::affine(0, 1)});  // to know the pairs after a split
    std::vector<bool> passes(pairs.outer.size());
    specialize(session_, std::make_shared<const Frame>(std::move(frame)), [&](Specializer& s) {
      const Scalar condition = as_condition(s, evaluate(s, filter, s.locals()));
      if (condition.on_state()) {
        fail(filter.span, "a filter cannot depend on a variable", "put the condition in the term");
      }
      require_known(condition.depends(), filter.span, "a filter");
      const Space& space = s.frame()->space;
      const Buffer<double> results = tabulate(condition, space, session_.context()).values;
      const IndexColumn& rows = space.inputs.back().column;
      for (std::size_t i = 0; i < results.size(); ++i) passes[rows[i]] = results[i] != 0;
    });
    std::size_t kept = 0;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      pairs.outer[kept] = pairs.outer[i];
      pairs.inner[kept] = pairs.inner[i];
      kept += passes[i] ? 1 : 0;
    }
    pairs.outer.resize(kept);
    pairs.inner.resize(kept);
  }

  Session& session_;
  Span head_;
  Frame frame_;
  std::size_t outer_inputs_;
  std::size_t length_ = 0;
  Buffer<double> lengths_;  // per outer instance, where they differ
  double total_ = 0;
};

// A plate's own column with these very numbers: `x[p.row, p.col]` is as good as `x[p]`.
const IndexColumn* matching_edges(const Space& space, const Buffer<VarId>& offsets) {
  for (const Space::Input& input : space.inputs) {
    const IndexColumn& column = input.column;
    if (!on_edges(column) || column[0] != offsets[0]) continue;
    Buffer<VarId> sites(offsets.size());
    column.read(0, sites);
    if (sites == offsets) return &column;
  }
  return nullptr;
}

// The same for one end of all the pairs, from the value at each site.
const IndexColumn* matching_pairs(const Space& space, Scalar element, const Context& context) {
  const std::vector<const Node*> nodes = Order(element).nodes;
  if (std::ranges::count(nodes, Op::input, &Node::op) != 1) return nullptr;
  const std::uint32_t slot = (*std::ranges::find(nodes, Op::input, &Node::op))->slot;
  const IndexColumn& column = space.inputs[slot].column;
  if (!on_every_pair(column)) return nullptr;
  Space sites{column.grid.sites(), space.inputs};
  for (Space::Input& input : sites.inputs) input.column = IndexColumn::affine(0, 1);
  const Buffer<double> values = evaluate_all(element, sites, context).values;
  for (VarId p = 0; p < values.size(); ++p) {
    if (values[p] != p) return nullptr;
  }
  return &column;
}

IndexColumn shifted(IndexColumn column, VarId first) {
  column.first += first;
  return column;
}

}  // namespace

std::vector<FramePtr> enter_plate(Session& session, const FramePtr& outer,
                                  const ast::Clauses& clauses, Span head) {
  const std::vector<ast::Binder>& binders = clauses.binders;
  if (binders.size() > 2) check_size_ahead(session, outer, clauses, head);
  auto first = std::make_shared<Frame>(*outer);
  first->heads.emplace_back(head.text());
  std::vector<FramePtr> frames{first};
  for (const ast::Binder& binder : binders) {
    const ast::Expr* filter = &binder == &binders.back() ? clauses.filter.get() : nullptr;
    std::vector<FramePtr> extended;
    double count = 0;
    for (const FramePtr& frame : frames) {
      std::vector<Extension> extensions;
      specialize(session, frame, [&](Specializer& s) { extensions.emplace_back(s, binder, head); });
      for (Extension& extension : extensions) {
        FramePtr inner = extension.finish(filter);
        if (!inner) continue;
        if (count > 0) require_plate_size(count + static_cast<double>(inner->space.count), head);
        count += static_cast<double>(inner->space.count);
        extended.push_back(std::move(inner));
      }
    }
    frames = std::move(extended);
  }
  return frames;
}

IndexColumn column_of(Specializer& s, Scalar element, VarId first) {
  if (element.constant()) return IndexColumn::single(first + static_cast<VarId>(element.value));
  const Space& space = s.frame()->space;
  if (element.is(Op::input)) return shifted(space.inputs[element.node->slot].column, first);
  if (const IndexColumn* pairs = matching_pairs(space, element, s.session.context()))
    return shifted(*pairs, first);
  s.session.context().require_memory(static_cast<double>(space.count * sizeof(VarId)),
                                     "this plate");
  Buffer<VarId> offsets(space.count);
  evaluate_batch(element, space, s.session.context(), [&](const Run& run) {
    check_run(element, space, {}, run);
    std::size_t point = run.point;
    for (const double value : run.values) offsets[point++] = static_cast<VarId>(value);
  });
  if (const IndexColumn* edges = matching_edges(space, offsets)) return shifted(*edges, first);
  return compact_column(first, std::move(offsets));
}

}  // namespace sepset::semantics
