import csv
import io
import itertools
import json
import math
import unittest

from harness import GARDEN, IMAGE, CommandTest

CHAIN = """\
var x[3] : 0..1
x[0] ~ [0.5, 0.5]
plate i in 1..2 { x[i] ~ if x[i - 1] == 1 then [0.1, 0.9] else [0.8, 0.2] }
"""


class Cases(CommandTest):
    def rows(self, model, cases, *options, status=0):
        self.write("m.sep", model)
        self.done = self.sepset(
            "run", "m.sep", "--cases", self.write("c.csv", cases), *options, status=status
        )
        return [json.loads(line) for line in self.done.stdout.splitlines()]

    def assert_close(self, got, wanted):
        if isinstance(wanted, dict):
            self.assertEqual(list(got), list(wanted))
            self.assert_close(list(got.values()), list(wanted.values()))
        elif isinstance(wanted, list):
            for a, b in zip(got, wanted, strict=True):
                self.assert_close(a, b)
        else:
            self.assertAlmostEqual(got, wanted, 12)

    def test_rows_match_single_runs(self):
        model = GARDEN + "observe wet = no\nquery a = marginals()\nquery b = log_z()\n"
        model += "query c = map()\nquery d = probability(rain == yes or puddles > 0)\n"
        model += "query e = joint()\nquery f = mpm(rain | wet = yes)"
        rows = list(itertools.product(["", "yes"], ["", "0", "2"]))
        text = "wet,puddles\n" + "".join(f"{a},{b}\n" for a, b in rows)
        for engine in ("auto", "ve"):
            lines = self.rows(model, text, "--engine", engine)
            for line, (wet, puddles) in zip(lines, rows, strict=True):
                seen = ["--observe", f"wet={wet or '_'}", "--observe", f"puddles={puddles or '_'}"]
                single = self.json("run", "m.sep", *seen, "--engine", engine)
                self.assert_close(line["queries"], single["queries"])

    def test_row_whose_evidence_is_too_wide_is_approximated(self):
        model = "var x[40], y[40, 40] : bool\nplate i in 0..<40 { x[i] ~ Bernoulli(0.3) }\n"
        model += "plate i in 0..<40, j in 0..<40 {\n"
        model += "  y[i, j] ~ Bernoulli(if x[i] and x[j] then 0.501 else 0.5)\n}\n"
        model += "query q = marginals(x[0]) using auto(effort = 0.1)"
        pairs = [f'"y[{i},{j}]"' for i in range(40) for j in range(i)]
        text = ",".join(pairs) + "\n1" + "," * (len(pairs) - 1) + "\n" + ",".join("1" * len(pairs))
        narrow, wide = (line["queries"]["q"] for line in self.rows(model, text))
        self.assertEqual((narrow["exact"], wide["exact"]), (True, False))
        # Each of the 39 others raises the odds by 0.2% where it is true.
        odds = 0.3 / 0.7 * (1 + 0.002 * 0.305) ** 39
        self.assertAlmostEqual(wide["marginals"]["x[0]"]["true"], odds / (1 + odds), delta=0.002)

    def test_real_columns(self):
        model = "var a : 0..1\nvar y : real\na ~ Uniform()\ny ~ Normal(a, 1)"
        lines = self.rows(model, "id;y\n1;0,5\n2;\n3;100\n")
        got = [line["queries"]["marginals"]["marginals"]["a"]["1"] for line in lines]
        self.assert_close(got, [0.5, 0.5, 1.0])

    def test_targets_and_strangers_are_echoed(self):
        text = 'Id,RAIN,Wet,note\n"a ""1""",no,yes,2\n'
        (line,) = self.rows(GARDEN, text, "--query", "marginals(rain)")
        self.assertEqual(line["columns"], {"Id": 'a "1"', "RAIN": "no", "note": "2"})
        self.assertAlmostEqual(line["queries"]["marginals"]["marginals"]["rain"]["yes"], 18 / 26)
        self.assertEqual(self.done.stderr.count("warning:"), 1)

    def test_each_query_is_answered_as_if_alone(self):
        text = "rain,wet,puddles\nno,yes,2\nyes,,0\n,no,\n"
        queries = ["marginals(rain)", "mpm(wet)", "joint(rain, puddles)", "mean(puddles)"]
        queries += ["log_z()", "map()", "probability(wet == yes)", "sample(rain, count = 9)"]
        asked = [("--query", f"q{i} = {query}") for i, query in enumerate(queries)]
        for engine in ("auto", "enumerate"):
            together = self.rows(GARDEN, text, "--engine", engine, *itertools.chain(*asked))
            self.assertEqual(together[0]["columns"], {"rain": "no", "wet": "yes", "puddles": "2"})
            self.assertAlmostEqual(together[0]["queries"]["q4"]["value"], math.log(0.04))
            for i, query in enumerate(asked):
                alone = self.rows(GARDEN, text, "--engine", engine, *query)
                self.assertEqual(
                    [line["queries"][f"q{i}"] for line in together],
                    [line["queries"][f"q{i}"] for line in alone],
                )

    def test_an_element_is_evidence_for_its_array(self):
        kinds = ("marginals", "joint", "map", "mpm", "mean")
        model = CHAIN + "".join(f"query {kind} = {kind}(x)\n" for kind in kinds)
        for engine in ("auto", "ve"):
            lines = self.rows(model, "x[0],x[2]\n1,\n0,0\n", "--engine", engine)
            for line, seen in zip(lines, [("x[0]=1", "x[2]=_"), ("x[0]=0", "x[2]=0")], strict=True):
                options = ("--observe", seen[0], "--observe", seen[1], "--engine", engine)
                self.assert_close(line["queries"], self.json("run", "m.sep", *options)["queries"])
        (line,) = self.rows(CHAIN, "x[0],x[1]\n1,0\n", "--query", "mean(x[1])")
        self.assertEqual(line["columns"], {"x[1]": "0"})
        self.assertAlmostEqual(line["queries"]["mean"]["mean"]["x[1]"], 0.9)

    def test_a_column_that_nearly_spells_a_variable(self):
        model = (
            GARDEN + CHAIN + "var soil_type, hail[2, 2] : bool\nfactor 1 + soil_type + sum(hail)"
        )
        for column, meant in [
            ("pudles", "'puddles'"),
            ("Rian", "'rain'"),
            ("rain?", "'rain'"),
            ("Soil Type", "'soil_type'"),
            ("x_1", "'x[1]'"),
            ("x1", "'x[1]'"),
            ("hail.0.1", "'hail[0,1]'"),
            ("hial[1,1]", "'hail[1,1]'"),
            ("x[3]", "x[0] to x[2]"),
        ]:
            with self.subTest(column):
                text = f'wet,"{column}"\nyes,1\n'
                self.assertEqual(self.rows(model, text, status=2), [])
                self.assertIn(meant, self.done.stderr)
                self.assertIn(f"--echo '{column}'", self.done.stderr)
                (line,) = self.rows(model, text, "--echo", column)
                self.assertEqual((line["columns"], self.done.stderr), ({column: "1"}, ""))
        (line,) = self.rows(model, "id,wet,wet2\n1,yes,no\n")
        self.assertEqual(line["columns"], {"id": "1", "wet2": "no"})

    def test_echo_keeps_a_variable_unobserved(self):
        options = ("--query", "probability(rain == yes)", "--echo")
        (line,) = self.rows(GARDEN, "wet,puddles\nyes,2\n", *options, "wet", "--echo", "PUDDLES")
        self.assertAlmostEqual(line["queries"]["probability"]["value"], 0.2)
        self.rows(GARDEN, "wet\nyes\n", *options, "wett", status=2)
        self.assertIn("no column 'wett' to echo", self.done.stderr)
        self.assertIn("--cases", self.refusal("run", "m.sep", "--echo", "wet"))

    def test_a_query_that_no_row_can_answer(self):
        for bad in ("log_z(| wet = no, puddles = 2)", "marginals(wet) using icm"):
            queries = ("--query", "bad = " + bad, "--query", "good = mpm(wet)")
            lines = self.rows(GARDEN, "rain\nyes\nno\n", *queries, status=3)
            got = [line["queries"]["good"]["assignment"]["wet"] for line in lines]
            self.assertEqual(got, ["yes", "no"])
            self.assertTrue(all("error" in line["queries"]["bad"] for line in lines))
        self.refusal("run", "m.sep", "--cases", "c.csv", "--engine", "icm", status=3)

    def test_echoed_names_are_their_own(self):
        cases = self.write("c.csv", "row,value,columns.row,wet\na,b,c,yes\n")
        options = ("--cases", cases, "--query", "mean(puddles)", "--format", "csv")
        text = self.sepset("run", self.write("m.sep", GARDEN), *options).stdout
        (row,) = csv.DictReader(io.StringIO(text))
        names = ("row", "value", "columns.row.1", "columns.value", "columns.row")
        self.assertEqual([row[name] for name in names], ["1", "1.25", "a", "b", "c"])

    def test_a_failed_row_keeps_its_place(self):
        lines = self.rows(GARDEN, "wet,puddles\nno,2\nyes,1\n", status=3)
        self.assertIn("c.csv:2: error: the evidence has probability 0", lines[0]["error"])
        self.assertEqual((lines[1]["row"], list(lines[1])), (2, ["format", "row", "queries"]))
        lines = self.rows(GARDEN, "wet,puddles\nyess,2\nyes,1,1\nyes,NA\n", status=2)
        self.assertIn("did you mean 'yes'?", lines[0]["error"])
        self.assertEqual(["error" in line for line in lines], [True, True, False])

    def test_a_failed_query_leaves_the_others(self):
        model = "var a, b : bool; a ~ [0.5, 0.5]; b := a\n"
        model += "query p = mpm(b); query q = log_z(| b = true)"
        (line,) = self.rows(model, "a\nfalse\n", status=3)
        self.assertEqual(line["queries"]["p"]["assignment"], {"b": False})
        self.assertIn("probability 0", line["queries"]["q"]["error"])
        text = self.sepset("run", "m.sep", "--cases", "c.csv", "--format", "csv", status=3).stdout
        good, bad = csv.DictReader(io.StringIO(text))
        self.assertEqual(good["state"], "false")
        self.assertIn("query 'q' has no answer", bad["error"])

    def test_rows_too_wide_for_a_tree_are_approximated(self):
        model = IMAGE + "var c : bool; factor 1 + c * x[0, 0]\nquery q = marginals(x[0, 0])"
        (line,) = self.rows(model, "c\ntrue\n")
        self.assertFalse(line["queries"]["q"]["exact"])
        alone = self.json("run", "m.sep", "--observe", "c=true", "--engine", "auto(effort = 1/32)")
        self.assertEqual(line["queries"], alone["queries"])
        self.rows(model, "c\ntrue\n", "--engine", "bp(iterations = 1)")
        self.assertIn("in 1 of 1 row, an engine stopped or did not converge", self.done.stderr)

    def test_samples_are_independent_across_rows_and_queries(self):
        model = "var a, b : bool; a ~ [0.5, 0.5]; b ~ [0.5, 0.5]\n"
        model += "query s = sample(a); query t = sample(a)"
        for engine in ("auto", "enumerate", "gibbs(sweeps = 8, burn_in = 0)"):
            lines = self.rows(model, "b\n" + "true\n" * 100, "--engine", engine)
            pairs = {tuple(q["samples"][0]["a"] for q in n["queries"].values()) for n in lines}
            self.assertEqual(len(pairs), 4)

    def test_which_columns_are_targets(self):
        text = "rain,wet\nno,yes\n"
        (line,) = self.rows(GARDEN, text, "--query", "probability(rain == yes)")
        self.assertAlmostEqual(line["queries"]["probability"]["value"], 18 / 26)
        (line,) = self.rows(GARDEN, text, "--query", "blanket(wet)", "--query", "mpm(puddles)")
        self.assertNotIn("columns", line)

    def test_files_as_spreadsheets_save_them(self):
        clean = self.rows(GARDEN, "wet,puddles\nyes,2\nno,0\n")
        for text in (
            "Garden log,May\n\nwet,puddles\nYES,2.0\nNo,0\n",
            "Seen,\nWet,puddles\nyes,2\nno,0\n",
        ):
            self.assertEqual(self.rows(GARDEN, text), clean)
        self.assertEqual(len(self.rows(GARDEN, "Log\nwet\nyes\nno\n")), 2)
        model = 'var a : {"1", "2", x, X, "NaN"}; var b : bool; b := a == "2"; a ~ Uniform()'
        good, bad = self.rows(model, "a\n2.0\n3\n", "--query", "mpm(b)", status=2)
        self.assertEqual(good["queries"]["mpm"]["assignment"], {"b": True})
        self.assertIn("not a state", bad["error"])
        self.write("e.json", '{"a": "NaN", "b": NaN}')
        got = self.ask("m.sep", "mpm(a)", "--evidence", "e.json")
        self.assertEqual(got["assignment"], {"a": "NaN"})

    def test_wrong_headers(self):
        model = self.write("m.sep", GARDEN + "var x[2] : bool\nfactor 1 + x[0] + x[1]")
        for header, words in [
            ("a,b", "no column"),
            ("x,wet", "whole array"),
            ("x[0],x[ 0]", "both"),
        ]:
            cases = self.write("c.csv", header + "\n1,1\n")
            self.assertIn(words, self.refusal("run", model, "--cases", cases))

    def test_order_is_kept_across_threads_and_batches(self):
        text = "id,wet\n" + "".join(f"{i},{'yes' if i % 3 else 'no'}\n" for i in range(5000))
        one = self.rows(GARDEN, text, "--threads", 1)
        self.assertEqual([line["columns"]["id"] for line in one], [str(i) for i in range(5000)])
        self.assertEqual(one, self.rows(GARDEN, text, "--threads", 2))

    def test_csv(self):
        cases = self.write("c.csv", "id,wet\n=1+1,yes\nb,wot\n")
        options = ("--cases", cases, "--query", "mpm(rain)", "--format", "csv")
        text = self.sepset("run", self.write("m.sep", GARDEN), *options, status=2).stdout
        good, bad = csv.DictReader(io.StringIO(text))
        self.assertEqual((good["id"], good["state"], good["error"]), ("'=1+1", "yes", ""))
        self.assertEqual((bad["row"], bad["value"]), ("2", ""))
        self.assertIn("'wot' is not a state", bad["error"])


if __name__ == "__main__":
    unittest.main()
