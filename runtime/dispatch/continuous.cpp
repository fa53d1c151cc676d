#include "runtime/dispatch/continuous.hpp"

#include <fmt/core.h>

#include "runtime/dispatch/engines.hpp"
#include "runtime/engines/gaussian/gaussian.hpp"
#include "runtime/engines/mcmc/mcmc.hpp"
#include "runtime/engines/newton/newton.hpp"

namespace sepset::continuous {

namespace {

// The engine that needs no Gaussian model, if there is one.
std::string_view general_engine(const Request& request) {
  if (request.kind == Request::Kind::map) return NewtonOptions::kName;
  return request.kind == Request::Kind::log_z || request.timeline ? std::string_view()
                                                                  : GibbsOptions::kName;
}

}  // namespace

std::string_view choose_engine(const Request& request, const Engine& engine, std::string_view asked,
                               const std::optional<Failure>& obstacle) {
  const std::string_view named = about(engine).name;
  const std::string_view general = general_engine(request);
  if (named == general) return named;
  const bool automatic = named == AutoOptions::kName;
  if (!obstacle && (automatic || named == GaussianOptions::kName)) return GaussianOptions::kName;
  if (automatic && !general.empty()) return general;
  if (obstacle && (general.empty() || named == GaussianOptions::kName)) {
    throw Failure(obstacle->reason(),
                  general.empty()
                      ? fmt::format("with hidden numbers, {} needs a Gaussian model, but {}", asked,
                                    obstacle->what())
                      : fmt::format("gaussian cannot answer this, since {}; use {}",
                                    obstacle->what(), general),
                  obstacle->variables, obstacle->origin);
  }
  throw Failure(NoAnswer::Reason::unsupported,
                fmt::format("{} cannot answer {} with hidden numbers; use {}", named, asked,
                            obstacle ? general : GaussianOptions::kName));
}

Outcome solve(const Density& density, const Request& request, const Engine& engine,
              std::string_view asked, const Context& context) {
  std::string_view name = about(engine).name;
  if (name != general_engine(request))
    name = choose_engine(request, engine, asked, why_not_gaussian(density, request));
  const auto options = [&]<class Options>(const Options& usual) {
    return std::holds_alternative<Options>(engine) ? std::get<Options>(engine) : usual;
  };
  const Context keyed =
      request.kind == Request::Kind::sample ? context.keyed(request.stream) : context;
  Outcome outcome = name == GaussianOptions::kName ? solve_gaussian(density, request, keyed)
                    : name == NewtonOptions::kName
                        ? solve_newton(density, request, options(NewtonOptions()), keyed)
                        : solve_mcmc(density, request, options(GibbsOptions()),
                                     options(AutoOptions()).effort, keyed);
  outcome.summary.engine = name;
  return outcome;
}

}  // namespace sepset::continuous
