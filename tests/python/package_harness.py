"""What the package's tests share. The command is their reference."""

import math
import os
import warnings

from harness import CommandTest

import sepset

CLINIC = """\
var smoke, lung, cough : {no, yes}
var age : 0..2
age ~ [0.3, 0.4, 0.3]
smoke ~ Bernoulli(0.2 + 0.1 * age)
lung ~ Bernoulli(if smoke == yes then 0.1 + 0.05 * age else 0.01)
cough ~ Bernoulli(if lung == yes then 1 else 0.2)
"""


def differences(got, wanted, tolerance=1e-9, place=""):
    if isinstance(wanted, dict) and isinstance(got, dict) and got.keys() == wanted.keys():
        return [d for k in got for d in differences(got[k], wanted[k], tolerance, f"{place}/{k}")]
    if isinstance(wanted, list) and isinstance(got, list) and len(got) == len(wanted):
        return differences(dict(enumerate(got)), dict(enumerate(wanted)), tolerance, place)
    numbers = all(type(x) in (int, float) for x in (got, wanted))
    close = numbers and math.isclose(got, wanted, rel_tol=tolerance, abs_tol=tolerance)
    return [] if close or got == wanted else [f"{place}: {got!r:.200} is not {wanted!r:.200}"]


class PackageTest(CommandTest):
    """In the scratch folder, where a warning that no test expects is an error."""

    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", sepset.SepsetWarning)

    def assert_same(self, got, wanted, tolerance=1e-9):
        self.assertEqual(differences(got, wanted, tolerance)[:5], [])

    def refuses(self, pattern, kind=sepset.InputError):
        return self.assertRaisesRegex(kind, pattern)

    def warns(self, pattern):
        return self.assertWarnsRegex(sepset.SepsetWarning, pattern)
