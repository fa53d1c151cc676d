#pragma once

#include <future>

#include "runtime/support/context.hpp"

namespace sepset {

// The first parallel loop spends about a millisecond on starting its threads. This does so beside
// the caller's serial work, once in a process; the future's destructor waits for it.
[[nodiscard]] std::future<void> start_threads(const Context& context);

}  // namespace sepset
