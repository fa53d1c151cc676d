"""The ways to get a model."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _core
from ._errors import refusal
from ._fit import Fit, fit_cases, fit_settings
from ._inputs import (
    Evidence,
    Limits,
    Names,
    Path,
    cases_of,
    load_options,
    naming_rows,
    optional_whole,
)
from ._model import Model, Network
from ._reports import Report

Values = Mapping[str, Any] | None
Edges = str | Iterable[str | tuple[str, str]] | None


def _load(path: Path, text: str | None, options: Any, limits: Limits) -> Model:
    return Model(_core.load(os.fsencode(path), text, options, limits.of_call()), limits)


def load(
    path: Path,
    *,
    data: Values = None,
    constants: Values = None,
    seed: int = 1,
    threads: int | None = None,
    memory: int | None = None,
) -> Model:
    """Compiles a .sep file, or reads .bif, .xmlbif, .net, .xdsl, .uai, .fg or .dagitty.

    `data` replaces the model's data files by paths, arrays or DataFrames, and `constants` its
    constants or parameters by values. The model keeps the numbers that it was given, whatever
    becomes of the arrays. The rest hold for all its calls: by default there is a thread for each
    core, and one call's tables may take 4 GiB.
    """
    return _load(path, None, load_options(constants, data), Limits(seed, threads, memory))


def compile(
    text: str,
    *,
    name: Path = "model.sep",
    data: Values = None,
    constants: Values = None,
    seed: int = 1,
    threads: int | None = None,
    memory: int | None = None,
) -> Model:
    """As `load`, from source text. Errors use `name`, and paths lead from its folder."""
    return _load(name, text, load_options(constants, data), Limits(seed, threads, memory))


def fit(
    path: Path,
    cases: Any = None,
    evidence: Evidence = None,
    *,
    data: Values = None,
    constants: Values = None,
    weights: str | None = None,
    ignore: Names | None = None,
    given: Names | None = None,
    pseudocount: float = 0,
    method: str = "auto",
    iterations: int | None = None,
    tolerance: float | None = None,
    starts: int | None = None,
    seed: int = 1,
    threads: int | None = None,
    memory: int | None = None,
    time_limit: float | None = None,
) -> Fit:
    """`load` and then `Model.fit`, also for a sketch that loads only with the cases' domains."""
    limits = Limits(seed, threads, memory)
    settings = fit_settings(given, pseudocount, method, iterations, tolerance, starts)
    options = (*fit_cases(cases, weights, ignore, limits), *settings)

    def observe(core: _core.Model) -> _core.Model:
        return Model(core, limits).observe(evidence)._core

    model = os.fsencode(path), load_options(constants, data), observe
    with naming_rows(cases):
        core = _core.fit_file(*model, options, limits.of_call(time_limit=time_limit))
    return Fit(Model(core, limits))


def _arrows(edges: Edges) -> list[str]:
    arrows = [edges] if isinstance(edges, str) else list(edges or ())
    if any(not isinstance(edge, str) and len(edge) != 2 for edge in arrows):
        raise refusal("an edge is 'a->b', or a pair (a, b)")
    return [edge if isinstance(edge, str) else f"{edge[0]}->{edge[1]}" for edge in arrows]


def learn(
    cases: Any,
    *,
    method: str = "search",
    score: str = "bic",
    require: Edges = None,
    forbid: Edges = None,
    max_parents: int | None = None,
    alpha: float = 0.01,
    weights: str | None = None,
    ignore: Names | None = None,
    pseudocount: float = 0,
    seed: int = 1,
    threads: int | None = None,
    memory: int | None = None,
    time_limit: float | None = None,
) -> Network:
    """Finds a network and its tables from a DataFrame, a dict of columns or a CSV file.

    The options are those of `sepset learn`. An edge is "a->b" or (a, b), and * is every column.
    """
    if cases is None:
        raise refusal("there are no cases to learn from")
    limits = Limits(seed, threads, memory)
    with naming_rows(cases):
        core, *report = _core.learn(
            cases_of(cases, weights, ignore),
            method,
            score,
            _arrows(require),
            _arrows(forbid),
            optional_whole(max_parents, "max_parents="),
            alpha,
            pseudocount,
            limits.of_call(time_limit=time_limit),
        )
    return Network(core, limits, Report(*report))


def convert(source: Path, target: Path, *, data: Values = None, constants: Values = None) -> None:
    """As `sepset convert`: the formats go by the extensions, and a .sep file gets tables."""
    model = load(source, data=data, constants=constants)
    model._core.save(os.fsencode(target), True, model._usual)


def format(text: str) -> str:
    """Source text in the standard layout."""
    return _core.format(text)
