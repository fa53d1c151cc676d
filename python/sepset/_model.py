"""A compiled model."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from . import _core
from ._answer import Answer
from ._cells import is_from
from ._errors import Error, refusal
from ._fit import Fit, fit_cases, fit_settings
from ._inputs import (
    Evidence,
    Limits,
    Names,
    Path,
    cases_of,
    layer_of,
    names,
    naming_rows,
    optional_whole,
    whole,
)
from ._reports import Picture, Report
from ._tables import TableRequest, answer_table
from ._variable import Variable


def _sides(left: Names, right: Names) -> tuple[list[str], list[str]]:
    sides = names(left), names(right)
    if not all(sides):
        raise refusal("each side of the question needs a variable")
    return sides


class Model:
    """A compiled model, from `load`, `compile`, `learn` or a fit.

    It never changes, so threads may share it. It pickles with its imports, data and evidence.
    """

    def __init__(self, core: _core.Model, limits: Limits) -> None:
        self._core = core
        self._limits = limits
        self._usual = limits.of_call()

    def _call(self, seed: int | None = None, time_limit: float | None = None) -> _core.Limits:
        plain = seed is None and time_limit is None
        return self._usual if plain else self._limits.of_call(seed, time_limit)

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        """By name, in the order of their declarations."""
        return {row[0]: Variable(*row) for row in self._core.variables()}

    @property
    def queries(self) -> list[str]:
        """The names of the model's own queries."""
        return self._core.queries()

    def ask(
        self,
        query: str | None = None,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        engine: str | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
    ) -> Answer:
        """Answers a query such as "marginals(x)", or one of the model's by its name.

        `evidence` lies over the model's own. It is a dict from variables, elements or slices to
        their values; or conditions such as "age >= 3"; or the path of an evidence file. A value may
        be an array, None for unobserved, or a dict of the states' likelihoods. `do` sets variables
        by intervention. At `time_limit` seconds, an iterative engine gives its best so far.
        """
        if not isinstance(query, str | None):
            raise refusal("the query is not a text", "ask_all takes a list of them")
        queries = [] if query is None else [query]
        if query is None and len(own := self.queries) > 1:
            raise refusal(f"the model has the queries {', '.join(own)}", "name one, or use ask_all")
        layer, limits = layer_of(self, evidence, do), self._call(seed, time_limit)
        results = self._core.ask(queries, engine or "", layer, limits)
        if len(results) > 1:
            raise refusal("the model has states and numbers", "name a query, or use ask_all")
        return Answer(results[0])

    def ask_all(
        self,
        queries: Names | None = None,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        engine: str | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
    ) -> dict[str, Answer]:
        """As `ask`, for several queries that share their work. By default, the model's own."""
        texts = names(queries)
        if queries is not None and not texts:
            return {}
        layer, limits = layer_of(self, evidence, do), self._call(seed, time_limit)
        results = self._core.ask(texts, engine or "", layer, limits)
        return {result.name(): Answer(result) for result in results}

    def observe(self, evidence: Evidence = None, *, do: Evidence = None) -> "Model":
        """A model that has this evidence too, in all its calls. The arguments are as for `ask`."""
        return Model(self._core.observe(layer_of(self, evidence, do), self._usual), self._limits)

    def ask_cases(
        self,
        cases: Any,
        query: Names | None = None,
        evidence: Evidence = None,
        *,
        do: Evidence = None,
        engine: str | None = None,
        echo: Names | None = None,
        status: bool = False,
        seed: int | None = None,
        time_limit: float | None = None,
    ) -> Any:
        """Answers one query, or several, with each row of a table as evidence.

        `cases` is a DataFrame, a dict of columns or a CSV file. A blank is unobserved, and a query
        does not see the column of its own target. The result has the same index, and columns such
        as "lung=yes". Those named in `echo` are copied to it, and not observed.

        A row without an answer raises. With `status`, it has blanks instead, and the columns
        "exact", "converged" and "error" are added. A Dask DataFrame gives a lazy Dask DataFrame.
        """
        core = self._core.observe(layer_of(self, evidence, do), self._usual)
        request = TableRequest(names(query), engine or "", names(echo), status)
        if not is_from(cases, "dask"):
            return answer_table(core, cases, request, self._call(seed, time_limit))
        from ._dask import answer_partitions

        limits = self._limits if seed is None else self._limits._replace(seed=seed)
        return answer_partitions(core, cases, request, limits, time_limit)

    def fit(
        self,
        cases: Any = None,
        evidence: Evidence = None,
        *,
        weights: str | None = None,
        ignore: Names | None = None,
        given: Names | None = None,
        pseudocount: float = 0,
        method: str = "auto",
        iterations: int | None = None,
        tolerance: float | None = None,
        starts: int | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
    ) -> Fit:
        """Fits the parameters, and a table or a regression for each variable that has no term.

        `cases` has an independent case in each row: a DataFrame of pandas or Dask, a dict of
        columns or a CSV file. Without it, the model's evidence is the one case. `weights` names a
        column that says how often each row counts. The rest are the options of `sepset fit`.
        """
        settings = fit_settings(given, pseudocount, method, iterations, tolerance, starts)
        options = (*fit_cases(cases, weights, ignore, self._limits), *settings)
        with naming_rows(cases):
            core = self.observe(evidence)._core.fit(options, self._call(seed, time_limit))
        return Fit(Model(core, self._limits))

    def separated(self, left: Names, right: Names, given: Names | None = None) -> bool:
        """Whether the graph makes the two sides independent. `given` may hold "observed"."""
        return _core.separated(self._core, *_sides(left, right), names(given), self._usual)

    def blanket(self, variables: Names) -> list[str]:
        """The Markov blanket."""
        return _core.blanket(self._core, names(variables), self._usual)

    def separator(
        self, left: Names, right: Names, given: Names | None = None, *, exclude: Names | None = None
    ) -> list[str] | None:
        """A smallest set that separates the two sides, beside `given`. None if no set does."""
        sides = _sides(left, right)
        return _core.separator(self._core, *sides, names(given), names(exclude), self._usual)

    def independence(
        self,
        left: Names,
        right: Names,
        given: Names | None = None,
        *,
        cases: Any = None,
        weights: str | None = None,
        ignore: Names | None = None,
    ) -> Report:
        """As `separated`, with the reason; and with `cases`, a test of it in them."""
        question = *_sides(left, right), names(given), cases_of(cases, weights, ignore)
        with naming_rows(cases):
            return Report(*_core.independence(self._core, *question, self._usual))

    def independencies(
        self,
        cases: Any = None,
        *,
        weights: str | None = None,
        ignore: Names | None = None,
        limit: int = 8,
    ) -> Report:
        """What the graph implies, with `limit` statements for each array, tested in any `cases`."""
        question = whole(limit, "limit=", 1), cases_of(cases, weights, ignore)
        with naming_rows(cases):
            return Report(*_core.independencies(self._core, *question, self._usual))

    def effect(
        self,
        exposure: Names | None = None,
        outcome: Names | None = None,
        given: Names | None = None,
        *,
        exclude: Names | None = None,
        cases: Any = None,
        weights: str | None = None,
        ignore: Names | None = None,
        limit: int | None = None,
        time_limit: float | None = None,
    ) -> Report:
        """How a causal effect can be found, and with `cases`, its estimate.

        `given` is an adjustment set to check and use, and `exclude` what is unobserved.
        """
        question = names(exposure), names(outcome), names(exclude)
        proposed = None if given is None else names(given)
        rest = optional_whole(limit, "limit=", 1), cases_of(cases, weights, ignore)
        with naming_rows(cases):
            limits = self._call(time_limit=time_limit)
            return Report(*_core.effect(self._core, *question, proposed, *rest, limits))

    def check(self, queries: Names | None = None, *, time_limit: float | None = None) -> Report:
        """Checks the numbers and the assertions, and says what each query would cost."""
        return Report(*_core.check(self._core, names(queries), self._call(time_limit=time_limit)))

    def compare(
        self,
        engines: Names,
        queries: Names | None = None,
        *,
        seed: int | None = None,
        time_limit: float | None = None,
    ) -> Report:
        """Runs engines side by side, against the exact answer where there is one."""
        limits = self._call(seed, time_limit)
        return Report(*_core.compare(self._core, names(engines), names(queries), limits))

    def graph(
        self,
        view: str = "model",
        *,
        format: str = "svg",
        posteriors: bool = False,
        engine: str | None = None,
        path: tuple[str, str] | None = None,
        given: Names | None = None,
        exposure: Names | None = None,
        outcome: Names | None = None,
        adjusted: Names | None = None,
        latent: Names | None = None,
    ) -> Any:
        """Draws the model, with the options of `sepset graph`.

        "svg" gives a Picture, "dot" a str, "json" a dict, and "png" and "pdf" bytes. All but "dot"
        and "json" need Graphviz.
        """
        if format not in ("svg", "dot", "json", "png", "pdf"):
            raise refusal(f"there is no format '{format}'", "it is svg, dot, json, png or pdf")
        if len(names(path)) != (0 if path is None and given is None else 2):
            raise refusal("a path has two ends, and 'given' needs a path")
        marks = [
            [] if m is None else names(m) or [""] for m in (exposure, outcome, adjusted, latent)
        ]
        lists = [names(path), names(given), *marks]
        drawn = _core.draw(self._core, format, view, posteriors, engine or "", lists, self._usual)
        if format in ("png", "pdf"):
            return drawn
        text = drawn.decode(errors="replace")
        return Picture(text) if format == "svg" else json.loads(text) if format == "json" else text

    def save(self, path: Path) -> None:
        """Writes the model in the format of the extension, whole or not at all.

        A .sep file has the model's own text, with the constants and any fitted numbers in it. A
        file that the model was read from is not replaced.
        """
        self._core.save(os.fsencode(path), False, self._usual)

    def __repr__(self) -> str:
        shown = [repr(variable) for variable in list(self.variables.values())[:12]]
        more = len(self.variables) - len(shown)
        lines = [f"Model {self._core.name()}", *shown, *[f"... and {more} more"] * (more > 0)]
        return "\n  ".join(lines)

    def _repr_svg_(self) -> str | None:
        most_shown = 300
        try:
            return str(self.graph()) if len(self.variables) <= most_shown else None
        except Error:  # too large, or Graphviz is missing
            return None

    def __getstate__(self) -> dict[str, Any]:
        core = self._core
        return {"packed": core.pack(), "inputs": core.inputs(), "limits": tuple(self._limits)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        limits = Limits(*state["limits"])
        core = _core.unpack(state["packed"], state["inputs"], limits.of_call())
        Model.__init__(self, core, limits)


class Network(Model):
    """A model that `learn` has found and fitted. `report` has the edges' gains and more."""

    def __init__(self, core: _core.Model, limits: Limits, report: Report) -> None:
        super().__init__(core, limits)
        self.report = report

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Each is (parent, child)."""
        return [(parent, child) for parent, child in self.report.edges]

    @property
    def score(self) -> float:
        """BIC or BDeu. Higher is better."""
        return float(self.report.score)

    def __repr__(self) -> str:
        return repr(self.report)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"report": self.report}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.report = state["report"]
