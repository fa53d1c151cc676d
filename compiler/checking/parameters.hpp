#pragma once

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// The value of one name of a `param`, which is added to the model. A `const` with a space, or a
// `param` that is given a `replacement`, is a constant instead.
Value declare_parameter(Specializer& s, const ast::ParamDecl& declaration,
                        const ast::Declarator& declarator, const ast::Expr* replacement,
                        Model& model);

// Throws Error unless `space` names one.
learning::ParameterBlock::Space space_named(const ast::Expr& space);

}  // namespace sepset::semantics
