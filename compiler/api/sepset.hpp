#pragma once

// The library's public interface: see docs/library.md.
#include "compiler/api/analysis.hpp"
#include "compiler/api/case_tests.hpp"
#include "compiler/api/cases.hpp"
#include "compiler/api/comparison.hpp"
#include "compiler/api/effect.hpp"
#include "compiler/api/query_plan.hpp"
#include "compiler/api/results.hpp"
#include "compiler/api/structure.hpp"
#include "compiler/api/sweep.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/independence/overview.hpp"
#include "compiler/independence/separation.hpp"
#include "compiler/syntax/format.hpp"
#include "runtime/support/vocabulary.hpp"
