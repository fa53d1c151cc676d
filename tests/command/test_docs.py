"""Runs the examples in the docs, page by page, in a folder that has a copy of models/.

```sep            a whole model, which has to run and be in the standard layout
```sep fragment   left alone
```KIND a.ext     saved under that name for the commands after it
```console        `$ ` commands and their output; a line `...` stands for any lines

With --update, the output of each command that differs is rewritten in the page.
"""

import math
import os
import re
import shutil
import subprocess
import sys
import unittest

from harness import ROOT, SEPSET, CommandTest

UPDATE = "--update" in sys.argv
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/**/*.md")])
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.S | re.M)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
MEASURED = re.compile(r"[\d.]+ (µs|ms|s)\b|(?<=peak memory ).*")
SAMPLED = re.compile(
    r"  (\S+) +(\S+) +(\S+)(?: +\S+){4} +\d+ +[01]\.\d{3}"
)  # name, mean, sd ... R-hat
EFFORT = re.compile(r"^(fit \(.*) after .*")


def same_line(shown, got):
    """Equal but for spacing, timings, a fit's iterations and another processor's rounding."""
    if not UPDATE:
        shown, got = EFFORT.sub(r"\1", shown), EFFORT.sub(r"\1", got)
    a, b = (NUMBER.split(" ".join(MEASURED.sub("T", line).split())) for line in (shown, got))
    if "R-hat" in shown and not UPDATE:  # another processor's rounding gives other draws
        return ("NOT CONVERGED" in shown) == ("NOT CONVERGED" in got) and "R-hat" in got
    row, new = SAMPLED.fullmatch(shown), SAMPLED.fullmatch(got)
    if row and new and not UPDATE:
        gaps = (abs(float(row[k]) - float(new[k])) for k in (2, 3))
        return row[1] == new[1] and max(gaps) < 0.15 * float(row[3])
    return a[::2] == b[::2] and all(
        math.isclose(float(x), float(y), rel_tol=1e-5, abs_tol=1e-9)
        for x, y in zip(a[1::2], b[1::2], strict=True)
    )


def matches(shown, got):
    if not shown:
        return not got
    if shown[0].strip() == "...":
        return any(matches(shown[1:], got[i:]) for i in range(len(got) + 1))
    return bool(got) and same_line(shown[0], got[0]) and matches(shown[1:], got[1:])


class Docs(CommandTest):
    def run_command(self, found):
        done = subprocess.run(
            ["bash", "-c", found[1]],
            cwd=self.folder,
            env=os.environ | {"PATH": f"{SEPSET.parent}{os.pathsep}{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        same = matches(found[2].rstrip().splitlines(), done.stdout.rstrip().splitlines())
        if not same and UPDATE:
            return f"$ {found[1]}\n{done.stdout}"
        with self.subTest(found[1]):
            self.assertTrue(same, "it printed:\n" + done.stdout[:3000])
            self.assertTrue(done.returncode == 0 or re.search("error:|FAIL", found[2]))
        return found[0]

    def run_block(self, found):
        kind, name, body = found.groups()
        if kind == "console":
            return f"```console\n{COMMAND.sub(self.run_command, body)}```"
        if kind == "sep" and name != "fragment":
            self.write("layout.sep", body)
            self.sepset("fmt", "layout.sep")
            if UPDATE:
                body = self.read("layout.sep")
            with self.subTest(body):
                self.assertEqual(body, self.read("layout.sep"))
        if "." in name:
            self.write(name, body)
        elif kind == "sep" and not name:
            with self.subTest(body):
                model = self.write("models/from_the_docs.sep", body)
                numeric = self.json("check", model)["has_numbers"]
                if numeric or "query" in body:
                    self.sepset("run", model)
                (self.folder / model).unlink()
        return f"```{kind} {name}".rstrip() + f"\n{body}```"

    def test_examples(self):
        for page in PAGES:
            with self.subTest(page.name):
                self.setUp()
                shutil.copytree(ROOT / "models", self.folder / "models")
                text = BLOCK.sub(self.run_block, page.read_text())
                if UPDATE:
                    page.write_text(text)

    def test_links(self):
        for page in PAGES:
            for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text())):
                with self.subTest(f"{page.name}: {link}"):
                    self.assertTrue((page.parent / link).exists())

    def test_every_option_is_documented(self):
        docs = "".join(page.read_text() for page in PAGES)
        options = set(re.findall(r"-l ([a-z-]+)", self.sepset("manual", "fish").stdout))
        self.assertIn("cases", options)
        self.assertEqual({option for option in options if f"--{option}" not in docs}, set())


if __name__ == "__main__":
    unittest.main(argv=[word for word in sys.argv if word != "--update"])
