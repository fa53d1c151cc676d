#include "runtime/dispatch/continuous.hpp"

#include <fmt/core.h>

#include "runtime/dispatch/engines.hpp"
#include "runtime/engines/gaussian/gaussian.hpp"
#include "runtime/engines/mcmc/mcmc.hpp"
#include "runtime/engines/newton/newton.hpp"

namespace sepset::continuous {

std::string_view choose_engine(const Density& density, const Request& request, const Engine& engine,
                               std::string_view asked) {
  const std::string_view named = about(engine).name;
  // The one that needs no Gaussian model.
  const std::string_view general = request.kind == Request::Kind::map ? NewtonOptions::kName
                                   : request.kind == Request::Kind::log_z || request.timeline
                                       ? std::string_view()
                                       : GibbsOptions::kName;
  if (named == general) return named;
  const std::optional<Failure> obstacle = why_not_gaussian(density, request);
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
  const std::string_view name = choose_engine(density, request, engine, asked);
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
