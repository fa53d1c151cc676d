"""Runs the ```pycon blocks of the docs and the package's docstrings, beside a copy of models/."""

import doctest
import re
import shutil
import unittest

from harness import ROOT
from package_harness import PackageTest

import sepset

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Examples(PackageTest):
    def run_examples(self, name, text):
        examples = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
        report = []
        failed, tried = doctest.DocTestRunner(optionflags=FLAGS).run(examples, out=report.append)
        self.assertEqual(failed, 0, "".join(report))
        self.assertGreater(tried, 2)

    def test_the_docs(self):
        shutil.copytree(ROOT / "models", "models")
        for page in ("README.md", "docs/python.md"):
            blocks = re.findall(r"^```pycon\n(.*?)^```$", (ROOT / page).read_text(), re.S | re.M)
            with self.subTest(page):
                self.run_examples(page, "\n".join(blocks))

    def test_the_package_is_documented(self):
        self.run_examples("sepset", sepset.__doc__)
        page = (ROOT / "docs/python.md").read_text()
        public = {name: getattr(sepset, name) for name in sepset.__all__ if name[0] != "_"}
        for kind in (sepset.Model, sepset.Answer, sepset.Fit, sepset.Network, sepset.Report):
            public |= {name: value for name, value in vars(kind).items() if name[0] != "_"}
        self.assertEqual([name for name, value in public.items() if not value.__doc__], [])
        self.assertEqual([name for name in public if not re.search(rf"[`.]{name}\b", page)], [])


if __name__ == "__main__":
    unittest.main()
