"""What a model declares."""

from functools import cached_property
from typing import Any

from . import _core
from ._recording import Recording


class Variable:
    """A declared variable, or an array of them."""

    def __init__(self, name: str, domain: _core.Domain, axes: list[_core.Domain]) -> None:
        self.name = name
        self.shape = tuple(axis.size() for axis in axes)
        self.domain = domain.describe()
        self.grid = tuple(domain.grid() or ())
        self._domain, self._axes = domain, axes

    @cached_property
    def states(self) -> list[Any]:
        """Names, numbers or booleans, in their order. A real or an int has none."""
        return self._domain.states()

    @cached_property
    def labels(self) -> list[list[Any]]:
        """The indices of each axis."""
        return [axis.states() for axis in self._axes]

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.name, *Recording.plain([self._domain, self._axes]))

    def __repr__(self) -> str:
        return f"{self.name}{list(self.shape) if self.shape else ''} : {self.domain}"
