#pragma once

#include <string>
#include <vector>

namespace sepset {

// The files that a shell's pattern matches, in the order of their bytes. It may have `*`,
// `?`, `[a-z]`, `{a,b}` and a leading `~`. Throws InputError if there is none, or a folder cannot
// be read.
std::vector<std::string> match_files(const std::string& pattern);

}  // namespace sepset
