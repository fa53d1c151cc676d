"""Probabilistic graphical models: write one, ask it, and fit it to data.

>>> import sepset
>>> model = sepset.compile('''
... var rain, wet : bool
... rain ~ Bernoulli(0.2)
... wet ~ Bernoulli(if rain then 0.9 else 0.1)
... ''')
>>> round(model.ask("probability(rain)", {"wet": True}).value, 4)
0.6923
"""

from ._answer import Answer
from ._core import VERSION as __version__
from ._errors import AssertionFailed, Diagnostic, Error, InputError, NoAnswer, SepsetWarning
from ._fit import Fit
from ._functions import compile, convert, fit, format, learn, load
from ._inputs import Expression
from ._model import Model, Network
from ._reports import Picture, Report
from ._variable import Variable

__all__ = [
    "Answer",
    "AssertionFailed",
    "Diagnostic",
    "Error",
    "Expression",
    "Fit",
    "InputError",
    "Model",
    "Network",
    "NoAnswer",
    "Picture",
    "Report",
    "SepsetWarning",
    "Variable",
    "__version__",
    "compile",
    "convert",
    "fit",
    "format",
    "learn",
    "load",
]

# Pickles and tracebacks then name the package, and not the file that a class happens to be in.
for _name in __all__:
    if callable(_public := globals()[_name]):
        _public.__module__ = __name__
