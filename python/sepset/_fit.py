"""A fit's options, and its result."""

import itertools
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._cells import is_from, text_of
from ._inputs import Limits, Names, cases_of, names, optional_whole

if TYPE_CHECKING:
    from pandas import DataFrame

    from ._model import Model


def fit_cases(cases: Any, weights: str | None, ignore: Names | None, limits: Limits) -> Any:
    """The cases, or for a Dask DataFrame its header; and the way to its partitions."""
    if not is_from(cases, "dask"):
        return cases_of(cases, weights, ignore), None
    from ._dask import link_to

    return cases_of(cases._meta, weights, ignore), link_to(cases, limits.threads)


def fit_settings(
    given: Names | None,
    pseudocount: float,
    method: str,
    iterations: int | None,
    tolerance: float | None,
    starts: int | None,
) -> Iterable[Any]:
    passes, tries = optional_whole(iterations, "iterations="), optional_whole(starts, "starts=")
    precision = None if tolerance is None else float(tolerance)
    return names(given), float(pseudocount), str(method), passes, precision, tries


class Fit:
    """The result of a fit.

    `model` has the fitted numbers. `parameters` and `standard_errors` are read-only arrays by name;
    an error is NaN, or left out, where there is none. `log_likelihood`, `aic` and `bic` are None
    where the method does not give them. `doubts` names the parameters that the data leave open.
    """

    def __init__(self, model: "Model") -> None:
        fields = model._core.fit_fields()
        self.model = model
        self.parameters: dict[str, Any] = {}
        self.standard_errors: dict[str, Any] = {}
        self._axes: dict[str, list[_core.Domain]] = {}
        for name, (values, errors, axes) in fields["parameters"].items():
            self.parameters[name] = np.asarray(values)[()]
            self._axes[name] = axes
            if errors is not None:
                self.standard_errors[name] = np.asarray(errors)[()]
        self.log_likelihood: float | None = fields["log_likelihood"]
        self.aic: float | None = fields["aic"]
        self.bic: float | None = fields["bic"]
        self.method: str = fields["method"]
        self.iterations: int = fields["iterations"]
        self.converged: bool = fields["converged"]
        self.exact: bool = fields["exact"]
        self.hidden: list[str] = fields["hidden"]
        self.doubts: dict[str, list[str]] = fields["doubts"]

    def to_dict(self) -> dict[str, Any]:
        """The "fit" of the command's JSON."""
        return dict(json.loads(self.model._core.fit_written(True))["fit"])

    def to_frame(self) -> "DataFrame":
        """A row for each number, by its parameter and its indices there."""
        import pandas

        frames = {}
        for name, values in self.parameters.items():
            indices = itertools.product(*(axis.states() for axis in self._axes[name]))
            errors = self.standard_errors.get(name, np.full(values.shape, np.nan))
            frames[name] = pandas.DataFrame(
                {"value": np.ravel(values), "standard_error": np.ravel(errors)},
                index=[",".join(map(text_of, index)) for index in indices],
            )
        return pandas.concat(frames, names=["parameter", "index"])

    def __repr__(self) -> str:
        return self.model._core.fit_written(False).rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model,)
