"""How results pickle, though the extension's own objects do not."""

from typing import Any

import numpy as np

from . import _core


class Recording:
    """Stands in for an object of the extension, with the results of the calls that it was given."""

    def __init__(self, source: Any, calls: list[tuple[str, ...]]) -> None:
        self.results = {call: self.plain(getattr(source, call[0])(*call[1:])) for call in calls}

    @classmethod
    def plain(cls, value: Any) -> Any:
        if isinstance(value, _core.Domain):
            return cls(value, [("states",), ("grid",), ("size",), ("describe",)])
        if isinstance(value, dict):
            return {key: cls.plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [cls.plain(item) for item in value]
        return np.asarray(value) if isinstance(value, _core.View) else value

    def __getattr__(self, method: str) -> Any:
        if method.startswith("__") or method == "results":
            raise AttributeError(method)
        return lambda *arguments: self.results[method, *arguments]
