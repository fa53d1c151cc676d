#pragma once

#include <filesystem>
#include <span>

#include "compiler/syntax/ast.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// After the first `import` of each file, puts that file's statements, less its queries and
// assertions. `folder` is that of `file`. Throws InputError, and then has moved no statement.
// An `unsaved` text stands for the file that it names. With `whole`, it leaves out what is wrong in
// place of throwing, and then clears that flag.
void expand_imports(ast::File& file, const std::filesystem::path& folder, const Context& context,
                    std::span<const Source> unsaved = {}, bool* whole = nullptr);

}  // namespace sepset
