"""The answer to one query."""

import html
import importlib.util
import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import refusal
from ._recording import Recording

if TYPE_CHECKING:
    from pandas import DataFrame

_DIAGNOSTICS = ("standard_error", "ess", "r_hat")
_MOST_SHOWN = 10_000  # numbers, in a notebook's table


def states_at(domain: _core.Domain, positions: NDArray[Any]) -> NDArray[Any]:
    """A site's coordinates take a last axis."""
    if grid := domain.grid():
        return np.stack(np.unravel_index(positions, grid), axis=-1)
    states = np.array(domain.states())
    plain = states.dtype.kind == "i" and np.array_equal(states, np.arange(len(states)))
    return positions if plain else np.asarray(states[positions])


def categorical(domain: _core.Domain, positions: NDArray[Any]) -> Any:
    """Named states are categories, and the others numbers or booleans. -1 is a blank."""
    import pandas

    states = domain.states()
    if isinstance(states[0], str):
        return pandas.Categorical.from_codes(positions, pandas.Index(states))
    return pandas.array(states).take(positions, allow_fill=True)


class Answer:
    """The answer to one query. `answer["x"]` is the result for the target x, as a NumPy array.

    Its axes are those of x. Before them, a sample or a map with a `count` has one for its rows.
    After them, marginals have one for the states, and a summary one for the mean, the standard
    deviation and the quantiles 0.025, 0.5 and 0.975. The arrays are read-only.
    """

    __slots__ = ("_result",)

    def __init__(self, result: _core.Result) -> None:
        self._result = result

    @property
    def name(self) -> str:
        """The query's name."""
        return self._result.name()

    @property
    def kind(self) -> str:
        """Such as "marginals" or "map"."""
        return self._result.kind()

    @property
    def engine(self) -> str:
        """The engine that ran."""
        return self._result.engine()

    @property
    def exact(self) -> bool:
        """Whether the answer is proven, and not an approximation."""
        return self._result.exact()

    @property
    def converged(self) -> bool:
        """False if an engine stopped early, or did not converge."""
        return self._result.converged()

    def __getitem__(self, target: str) -> Any:
        try:
            values, domain = self._result.values(target)
        except (KeyError, TypeError):
            others = ", ".join(self.keys()[:20]) or "none: see its value"
            raise KeyError(f"'{target}' is no target of this answer, which has {others}") from None
        array = np.asarray(values) if domain is None else states_at(domain, np.asarray(values))
        return array if array.ndim else array[()]

    def keys(self) -> list[str]:
        """The targets' names."""
        return self._result.names()

    def items(self) -> list[tuple[str, Any]]:
        """Each target with its result."""
        return [(target, self[target]) for target in self]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __bool__(self) -> bool:
        return bool(self.value) if self.kind == "separated" else True

    def states(self, target: str) -> list[Any]:
        """The target's states, in the order of its last axis."""
        return list(self._result.describe(target)["domain"].states())

    @property
    def value(self) -> Any:
        """The one result, whatever its form.

        It is a number for `probability` and `log_z`, an array for `joint` and `covariance`, a bool
        for `separated`, names for `blanket`, and otherwise the result for the only target.
        """
        if self.kind != "map" and (value := self._whole()) is not None:
            return value
        if len(targets := self.keys()) != 1:
            raise refusal(f"this answer has {len(targets)} targets", "take one, as in answer['x']")
        return self[targets[0]]

    @property
    def energy(self) -> Any:
        """Of a map: -ln of its state's weight, or that for each row. Otherwise None."""
        return self._whole() if self.kind == "map" else None

    def _whole(self) -> Any:
        value = self._result.value()
        return np.asarray(value) if isinstance(value, _core.View) else value

    def to_dict(self) -> dict[str, Any]:
        """This query's part of the command's JSON."""
        return dict(json.loads(self._result.written(True))["queries"][self.name])

    def to_frame(self) -> "DataFrame":
        """A row for each element, or for each state of each; a sample has one for each draw."""
        import pandas

        result = self._result
        if self.kind == "joint":
            states = [domain.states() for domain in result.domains()]
            index = pandas.MultiIndex.from_product(states, names=result.variables())
            return pandas.DataFrame({"probability": self.value.ravel()}, index=index)
        if self.kind == "covariance":
            return pandas.DataFrame(self.value, result.elements(), result.elements(), copy=True)
        if self.kind == "blanket":
            return pandas.DataFrame({"variable": self.value})
        if self.kind in ("probability", "log_z", "separated"):
            return pandas.DataFrame({"value": [self.value]}, index=[self.name])
        elements = iter(result.elements())
        frames = [self._frame_of(target, elements) for target in self] or [pandas.DataFrame()]
        if not result.has_rows():
            return pandas.concat(frames)
        frame = pandas.concat(frames, axis=1).rename_axis("rank")
        if self.kind == "sample":
            lengths = result.chain_lengths() or [len(frame)]
            chains = np.repeat(np.arange(len(lengths)), lengths)
            draws = np.concatenate([np.arange(length) for length in lengths])
            frame.index = pandas.MultiIndex.from_arrays([chains, draws], names=["chain", "draw"])
        return frame

    def _frame_of(self, target: str, elements: Iterator[str]) -> "DataFrame":
        import pandas

        about = self._result.describe(target)
        view, domain = self._result.values(target)
        values = np.asarray(view)
        rows = self._result.has_rows()
        shape = values.shape[rows : rows + len(about["axes"])]
        names = [next(elements) for _ in range(math.prod(shape))]
        if rows:
            columns = values.reshape(len(values), len(names))
            if domain is None:
                return pandas.DataFrame(columns, columns=names, copy=True)
            pairs = zip(names, columns.T, strict=True)
            return pandas.DataFrame({name: categorical(domain, column) for name, column in pairs})
        if about["form"] == "distribution":
            levels: list[Any] = [names, pandas.Index(about["domain"].states(), dtype=object)]
            index = pandas.MultiIndex.from_product(levels, names=["variable", "state"])
            return pandas.DataFrame({"probability": values.ravel()}, index=index)
        if about["form"] == "summary":
            table = dict(zip(_core.STATISTICS, values.reshape(len(names), -1).T, strict=True))
        elif self.kind in ("map", "mpm"):
            flat = values.ravel()
            table = {"value": flat if domain is None else categorical(domain, flat)}
        else:
            table = {self.kind: values.ravel()}
        table |= {key: np.ravel(about[key]) for key in _DIAGNOSTICS if about[key] is not None}
        return pandas.DataFrame(table, index=pandas.Index(names, name="variable"))

    def draws(self) -> dict[str, NDArray[Any]]:
        """Of a sample: each target with the axes (chain, draw, ...), as ArviZ takes them.

        A named state is its position. Chains of different lengths are cut to the shortest.
        """
        if self.kind != "sample":
            raise refusal(f"a '{self.kind}' has no draws", "ask for sample(..., count = 1000)")
        draws = {}
        for target, values in self.items():
            if values.dtype.kind == "U":
                values = np.asarray(self._result.values(target)[0])
            lengths = self._result.chain_lengths() or [len(values)]
            if min(lengths) < max(lengths):
                chains = np.split(values, np.cumsum(lengths)[:-1])
                values = np.concatenate([chain[: min(lengths)] for chain in chains])
            draws[target] = values.reshape(len(lengths), min(lengths), *values.shape[1:])
        return draws

    def to_arviz(self) -> Any:
        """The draws as ArviZ's `posterior` group, with the axes' labels as coordinates."""
        import arviz

        draws = self.draws()
        dims: dict[str, list[str]] = {}
        coords = {}
        for target in draws:
            for k, axis in enumerate(self._result.describe(target)["axes"]):
                dims.setdefault(target, []).append(f"{target}_dim_{k}")
                coords[dims[target][k]] = axis.states()
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=draws, coords=coords, dims=dims)
        return arviz.from_dict({"posterior": draws}, coords=coords, dims=dims)

    def __repr__(self) -> str:
        return self._result.written(False).rstrip()

    def _repr_html_(self) -> str | None:
        arrays = [self._whole(), *(self._result.values(target)[0] for target in self)]
        if sum(np.size(array) for array in arrays) > _MOST_SHOWN:
            return None
        if not importlib.util.find_spec("pandas"):
            return None
        heading = f"<b>{html.escape(self.name)}</b> ({self.engine}, {self._result.summary()})"
        return f"<p>{heading}</p>\n{self.to_frame().to_html(max_rows=60, max_cols=20)}"

    def __reduce__(self) -> tuple[Any, ...]:
        plain = "name kind engine exact converged summary chain_lengths has_rows names elements"
        calls: list[tuple[Any, ...]] = [(method,) for method in plain.split()]
        calls += [("value",), ("variables",), ("domains",), ("written", False), ("written", True)]
        calls += [(method, target) for target in self for method in ("values", "describe")]
        return Answer, (Recording(self._result, calls),)
