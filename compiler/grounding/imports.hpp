#pragma once

#include <filesystem>
#include <span>

#include "compiler/syntax/ast.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// After the first `import` of each file, puts that file's statements, less its queries and
// assertions. `folder` is that of `file`. Throws InputError, and then has moved no statement.
// An `unsaved` text stands for the file that it names.
void expand_imports(ast::File& file, const std::filesystem::path& folder, const Context& context,
                    std::span<const Source> unsaved = {});

}  // namespace sepset
