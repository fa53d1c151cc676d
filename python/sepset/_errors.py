"""Exceptions and warnings. The extension raises them by name."""

import inspect
import os
import warnings
from collections.abc import Sequence
from typing import NamedTuple


class Diagnostic(NamedTuple):
    """One error. A line or a column counts from 1, and is 0 where there is none."""

    file: str
    line: int
    column: int
    message: str
    hint: str


class Error(Exception):
    """What Sepset's exceptions have in common: the command's text, and `diagnostics`."""

    def __init__(self, text: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = list(diagnostics)


class InputError(Error, ValueError):
    """A wrong model, query, file or table."""


class AssertionFailed(InputError):
    """The model is well formed, but an `assert` in it is false."""


class NoAnswer(Error):
    """A sound question has no answer.

    `reason` is "impossible", "none_found", "too_large", "stopped" or "unsupported".
    """

    def __init__(
        self, text: str, diagnostics: Sequence[Diagnostic] = (), reason: str = "unsupported"
    ) -> None:
        super().__init__(text, diagnostics)
        self.reason = reason


class SepsetWarning(UserWarning):
    """What the command would print as a warning."""


def warn(text: str) -> None:
    """From the line that called the package."""
    level, frame = 1, inspect.currentframe()
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, SepsetWarning, stacklevel=level)


def refusal(message: str, hint: str = "", place: str = "") -> InputError:
    text = f"{place}: " * bool(place) + f"error: {message}" + f"\n   = hint: {hint}" * bool(hint)
    return InputError(text, [Diagnostic(place, 0, 0, message, hint)])
