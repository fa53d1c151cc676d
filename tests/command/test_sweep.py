import csv
import json
import os
import signal
import subprocess
import unittest
from typing import Any

from harness import IMAGE, ROOT, SANITIZED, SEPSET, CommandTest
from jsonschema import Draft202012Validator

VALIDATOR = Draft202012Validator(json.loads((ROOT / "schema/answers.schema.json").read_text()))
COINS = """\
const n = 2
const p = 0.5
var x[n] : bool
plate i in 0..<n { x[i] ~ Bernoulli(p) }
query all = probability(all(x))
"""
PRIOR = 'data w = array("absent.csv")\nvar a[2] : bool\nplate i in 0..1 { a[i] ~ normalize(w) }\n'


class Sweep(CommandTest):
    def rows(self, *arguments: object, status: int = 0) -> list[Any]:
        lines = self.sepset("run", *arguments, status=status).stdout.splitlines()
        rows = [json.loads(line) for line in lines]
        for number, row in enumerate(rows, 1):
            VALIDATOR.validate(row)
            self.assertEqual(row["row"], number)
        return rows

    def swept(self, model: str, *sweeps: str) -> list[tuple[str, ...]]:
        rows = self.rows(model, *(word for sweep in sweeps for word in ["--sweep", sweep]))
        return [tuple(row["columns"].values()) for row in rows]

    def test_the_product_in_order(self) -> None:
        rows = self.rows(self.write("m.sep", COINS), "--sweep", "p=[0.1, 1/4]", "--sweep", "n=1..3")
        wanted = [(p, n) for p in (0.1, 0.25) for n in (1, 2, 3)]
        for row, (p, n) in zip(rows, wanted, strict=True):
            self.assertEqual(row["columns"], {"p": str(p), "n": str(n)})
            self.assertAlmostEqual(row["queries"]["all"]["value"], p**n, delta=1e-15)

    def test_each_run_is_as_it_would_be_alone_on_any_threads(self) -> None:
        model = self.write("m.sep", IMAGE)
        common = ["--query", "mean(x)", "--engine", "gibbs(sweeps = 40)", "--observe", "x[0,0]=1"]
        common += ["--seed", "5", "--set", "labels=2"]
        one, two = (self.rows(model, "--sweep", "n=2..9", *common, "--threads", t) for t in (1, 2))
        self.assertEqual(one, two)
        alone = self.json("run", model, "--set", "n=7", *common)
        self.assertEqual(one[5]["queries"], alone["queries"])

    def test_conditions_interventions_and_expressions(self) -> None:
        model = self.write("m.sep", COINS + "const least = 0\n")
        run = [model, "--set", "n=3", "--sweep", "least=1..3", "--do", "x[0]=true"]
        rows = self.rows(*run, "--observe", "sum(x) >= least", "--query", "mean(s = sum(x[1..2]))")
        for row, wanted in zip(rows, [1, 4 / 3, 2], strict=True):
            self.assertAlmostEqual(row["queries"]["mean"]["mean"]["s"], wanted)
        self.write(model, COINS + "assert probability(all(x)) < 0.1")
        rows = self.rows(model, "--sweep", "n=3..4", status=1)
        self.assertEqual(["assertion failed" in json.dumps(row) for row in rows], [True, False])

    def test_values_of_every_kind(self) -> None:
        model = self.write("m.sep", COINS + "const c = 0\ntype Size = {small, `x y`}\n")
        for values, wanted in {
            "[k / 10 for k in 1..3]": ["0.1", "0.2", "0.3"],
            "[true, false]": ["true", "false"],
            '[fast, "a\\"b", "n"]': ["fast", 'a"b', "n"],
            "Size": ["small", "x y"],
            "{lo, hi}": ["lo", "hi"],
            "[[1, 2], [3, 4]]": ["[1, 2]", "[3, 4]"],
            "[{a: 1, b: -inf}, 0..2]": ['{"a": 1, "b": -inf}', "[0, 1, 2]"],
        }.items():
            with self.subTest(values):
                self.assertEqual(self.swept(model, "c=" + values), [(w,) for w in wanted])

    def test_a_list_sees_the_constants(self) -> None:
        self.write("base.sep", COINS)
        model = self.write("m.sep", 'import "base.sep"\nquery q = log_z()')
        self.assertEqual(self.swept(model, "p=[p / 2, p]"), [("0.25",), ("0.5",)])
        self.assertEqual(
            self.swept(model, "n=[1, 2]", "p=[k / n for k in 1..n]"),
            [("1", "1"), ("2", "0.5"), ("2", "1")],
        )

    def test_files(self) -> None:
        for name, text in {"b.csv": "1\n3\n", "a [1].csv": "1\n1\n", "c.csv": "1\nx\n"}.items():
            self.write("in/" + name, text)
        (self.folder / "in/folder.csv").mkdir()
        rows = self.rows(self.write("sub/m.sep", PRIOR), "--sweep", "w=in/*.csv", status=2)
        self.assertEqual([row["columns"]["w"][3] for row in rows], ["a", "b", "c"])
        self.assertAlmostEqual(rows[1]["queries"]["marginals"]["marginals"]["a"][0]["true"], 0.75)
        self.assertIn("in/c.csv:2", rows[2]["error"])
        self.assertEqual(self.swept("sub/m.sep", "w=in/a [1].csv"), [("in/a [1].csv",)])
        self.assertEqual(self.swept("sub/m.sep", "w=in/{b,b}.csv"), [("in/b.csv",)])
        self.assertIn("no file matches", self.refusal("run", "sub/m.sep", "--sweep", "w=in/*.npy"))
        listed = self.refusal("run", "sub/m.sep", "--sweep", "w=in/{b,lost}.csv")
        self.assertIn("no file 'in/lost.csv'", listed)
        self.assertEqual(self.swept("sub/m.sep", "w=in/b*.{csv,npy}"), [("in/b.csv",)])
        self.assertIn("'**'", self.refusal("run", "sub/m.sep", "--sweep", "w=**/*.csv"))

    def test_a_run_that_fails_has_its_error_in_its_row(self) -> None:
        model = self.write("m.sep", COINS)
        rows = self.rows(model, "--sweep", "n=[1, 1, 2]", "--observe", "x[1]=true", status=2)
        self.assertEqual(["error" in row for row in rows], [True, True, False])
        rows = self.rows(model, "--sweep", "p=[0, 1]", "--observe", "x[1]=true", status=3)
        self.assertIn("probability 0", rows[0]["queries"]["all"]["error"])
        self.assertEqual(rows[1]["queries"]["all"]["value"], 1)
        chain = "const k = 0\nvar a[3]\nplate i in 0..<k { a[i] -> a[i + 1] }\n"
        self.write(model, chain + "assert separated(a[0], a[2])\nquery b = blanket(a[0])")
        rows = self.rows(model, "--sweep", "k=0..2", status=1)
        self.assertEqual(["error" in row for row in rows], [False, False, True])

    def test_what_is_wrong_for_all_is_said_once(self) -> None:
        model = self.write("m.sep", COINS + "var idle : bool\n")
        refusal = self.refusal(
            "run", model, "--sweep", "n=1..5", "--query", "mean(y)", "--format=csv"
        )
        self.assertEqual(refusal.count("error:"), 1)
        self.assertEqual(self.sepset("run", model, "--sweep", "n=1..5").stderr.count("warning:"), 1)

    def test_refusals(self) -> None:
        model = self.write("m.sep", COINS)
        os.mkfifo(self.folder / "pipe")
        for message, arguments in {
            "no constant or data file 'q'": ["q=[1]"],
            "it is a variable": ["x=[1]"],
            "a list or a range": ["p=0.3"],
            "as [0.1, 0.2]": ["p=0.3,0.4"],
            "no value": ["n=3..1"],
            "--sweep p:1": ["p=[0.1,"],
            "NAME=LIST": ["p"],
            "a float cannot hold": ["p=[exp(-800)]"],
            "twice": ["n=[1]", "--sweep", "n=[2]"],
            "one value by --set": ["n=[1]", "--set", "n=2"],
            "values, past the limit": ["n=0..1e9"],
            "runs are past the limit": ["n=0..2000", "--sweep", "p=0..2000"],
            "--cases": ["n=[1]", "--cases", "rows.csv"],
            "UAI": ["n=[1]", "--format", "uai"],
            "pipe": ["n=[1]", "--evidence", "pipe"],
        }.items():
            with self.subTest(message):
                self.assertIn(message, self.refusal("run", model, "--sweep", *arguments))
        for command in ["test", "fit", "check"]:
            self.assertIn("an option of run,", self.refusal(command, model, "--sweep", "n=[1]"))

    def test_csv_holds_answers_of_any_shape(self) -> None:
        model = self.write("m.sep", COINS + "const value = 0\n")
        sweeps = ["--sweep", "n=[1, 2]", "--sweep", 'value=["=1,2"]']
        text = self.sepset("run", model, *sweeps, "--query", "mean(x)", "--format", "csv").stdout
        got = [
            (row["n"], row["columns.value"], row["variable"], row["value"])
            for row in csv.DictReader(text.splitlines())
        ]
        wanted = [("1", "x[0]"), ("2", "x[0]"), ("2", "x[1]")]
        self.assertEqual(got, [(n, "'=1,2", x, "0.5") for n, x in wanted])

    def test_out_has_a_folder_for_each_run(self) -> None:
        model = self.write("m.sep", PRIOR + 'const tag = ""\n')
        for name, text in {"a/w.csv": "1\n3\n", "b/w.csv": "1\n1\n"}.items():
            self.write(name, text)
        rows = self.rows(model, "--sweep", "w=?/w.csv", "--sweep", 'tag=["../x"]', "--out", "o")
        files = [row["queries"]["marginals"]["marginals"]["a"]["file"] for row in rows]
        self.assertEqual(files[0], "w=a%2Fw.csv,tag=..%2Fx/marginals.a.npy")
        for file, data in zip(files, ["a/w.csv", "b/w.csv"], strict=True):
            self.sepset("run", model, "--data", "w=" + data, "--out", "alone")
            alone = (self.folder / "alone/marginals.a.npy").read_bytes()
            self.assertEqual((self.folder / "o" / file).read_bytes(), alone)

        long = [f'"{"é" * 200}{end}"' for end in "ab"]
        self.rows(model, "--sweep", "w=a/*", "--sweep", f"tag=[{', '.join(long)}]", "--out", "p")
        self.assertEqual(len(list(self.folder.glob("p/w=w.csv,tag=*/*.npy"))), 2)

        (self.folder / "q/w=w.csv").mkdir(parents=True)
        (self.folder / "q/w=w.csv/marginals.a.npy").symlink_to(self.folder / "a/w.csv")
        self.assertIn("overwrite", self.refusal("run", model, "--sweep", "w=a/*", "--out", "q"))
        self.assertEqual(self.read("a/w.csv"), "1\n3\n")

    def test_each_run_fits_its_parameters(self) -> None:
        text = "const k = 1\nparam p : probability\nvar x[4] : bool\n"
        text += "plate i in 0..<4 { x[i] ~ Bernoulli(p); observe x[i] = i < k }\nquery z = log_z()"
        rows = self.rows(self.write("m.sep", text), "--sweep", "k=1..3")
        for k, row in enumerate(rows, 1):
            self.assertAlmostEqual(row["fit"]["parameters"]["p"], k / 4, delta=1e-6)
        self.assertNotIn("fit", self.rows("m.sep", "--sweep", "p=[0.5]")[0])

    @unittest.skipIf(SANITIZED, "a sanitizer has its own allocator")
    def test_runs_take_turns_where_only_one_fits(self) -> None:
        run = [self.write("m.sep", IMAGE), "--set", "labels=2", "--query", "log_z()"]
        run += ["--sweep", "n=[500, 2, 501, 502, 3000]", "--engine", "bp(iterations = 2)"]
        one, two = (self.rows(*run, "--memory", "64M", "--threads", t, status=3) for t in (1, 2))
        self.assertEqual(one, two)
        self.assertEqual(["memory" in json.dumps(row) for row in two], [False] * 4 + [True])

    def test_a_stop_keeps_the_rows_so_far(self) -> None:
        run = [self.write("m.sep", COINS), "--sweep", "n=[1 + k % 5 for k in 0..<200000]"]
        with subprocess.Popen(
            [SEPSET, "run", *run], cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            assert process.stdout and process.stderr
            first = process.stdout.readline()
            process.send_signal(signal.SIGTERM)
            lines = [first, *process.stdout]
            self.assertIn(b"interrupted", process.stderr.read())
        self.assertEqual(process.returncode, 3)
        self.assertEqual([json.loads(line)["row"] for line in lines], [*range(1, len(lines) + 1)])


if __name__ == "__main__":
    unittest.main()
