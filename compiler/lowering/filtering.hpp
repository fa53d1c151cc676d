#pragma once

#include "compiler/lowering/lower.hpp"

namespace sepset {

// The graph that a numeric query is answered on. `evidence` includes the query's own. That of a
// `filtered` query has a timeline: its factors up to step t give each target the posterior that
// it has once the later evidence on `on` is withdrawn. Throws as lower() does.
Lowered lower_query(const Model& model, const Evidence& evidence, const Query& query,
                    const Context& context);

struct LoweredDensity;

// The same for a `filtered` query with hidden numbers, whose density has no predictions.
std::shared_ptr<const Timeline> timeline_of(const Model& model, const Evidence& evidence,
                                            const Query& query, const LoweredDensity& lowered,
                                            const Context& context);

}  // namespace sepset
