import csv
import io
import json
import math
import random
import statistics
import subprocess
import unittest

from harness import GARDEN, ROOT, SEPSET, CommandTest
from test_schema import VALIDATOR

COIN = """\
param p : probability  # of heads
var heads : int
heads ~ Binomial(10, p)
observe heads = 7
var next : bool
next ~ Bernoulli(p)
query again = probability(next)
"""
PAIR = "var a, b\na -> b\n"
ROWS = "a,b\nx,yes\nx,yes\nx,yes\nx,no\ny,no\n"
LINE = "param a, b : real\nparam s : positive\nvar x, y : real\ny ~ Normal(a + b * x, s)\n"
POINTS = [(0, 1.1), (1, 2.9), (2, 5.2), (3, 6.8), (4, 9.3)]


def table(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()


class FitTest(CommandTest):
    def arguments(self, model, cases=None):
        name = model if "\n" not in model else self.write("m.sep", model)
        return ["fit", name] + (["--cases", self.write("c.csv", cases)] if cases else [])

    def fit(self, model, cases=None, *options):
        got = self.json(*self.arguments(model, cases), *options)
        VALIDATOR.validate(got)
        return got["fit"]

    def refused(self, model, cases=None, *options, status=2):
        return self.refusal(*self.arguments(model, cases), *options, status=status)

    def warned(self, model, cases=None, *options):
        return self.sepset(*self.arguments(model, cases), *options).stderr

    def assert_near(self, got, wanted, error=1e-6):
        if isinstance(wanted, dict):
            self.assertEqual(list(got), list(wanted))
            got, wanted = list(got.values()), list(wanted.values())
        if not isinstance(wanted, list):
            self.assertAlmostEqual(got, wanted, delta=error)
            return
        for one, other in zip(got, wanted, strict=True):
            self.assert_near(one, other, error)


class Results(FitTest):
    def test_a_coin(self):
        got = self.fit(COIN)
        log_likelihood = math.log(120 * 0.7**7 * 0.3**3)
        self.assert_near(got["parameters"], {"p": 0.7})
        self.assert_near(got["standard_errors"], {"p": math.sqrt(0.021)}, 1e-4)
        self.assert_near(
            [got["log_likelihood"], got["aic"]], [log_likelihood, 2 - 2 * log_likelihood]
        )
        self.assertEqual((got["hidden"], got["doubts"], got["converged"]), (["next"], {}, True))
        self.assertIn("p  0.7 ± 0.14", self.sepset("fit", "m.sep").stdout)

    def test_bic_counts_cases_or_rows(self):
        got = self.fit(PAIR, ROWS)
        self.assert_near(got["bic"], 3 * math.log(5) - 2 * got["log_likelihood"])
        rows = (
            "param m : real\nvar y[3, 2] : real\nobserve y = [[1, 2], [3, 4], [5, 7]]\n"
            "plate i in 0..2, j in 0..1 { y[i, j] ~ Normal(m, 1) }\n"
        )
        self.assertEqual(self.fit(rows)["sample_size"], 3)
        grid = "const G = grid(3, 2)\n" + rows.replace("y[3, 2]", "y[G]")
        self.assertEqual(self.fit(grid)["sample_size"], 6)

    def test_long_results_are_cut_short_only_in_text(self):
        model = (
            "param m[50] : real\nvar y[50] : real\n"
            "plate i in 0..<50 { y[i] ~ Normal(m[i], 1); observe y[i] = i }\n"
        )
        self.assert_near(self.fit(model)["parameters"]["m"], list(range(50)))
        self.assertIn("... 30 more elements", self.sepset("fit", "m.sep").stdout)

    def test_a_fit_that_has_not_converged_says_so(self):
        options = (ROOT / "models/learning/hmm.sep", "--iterations", 2, "--starts", 1)
        done = self.sepset("fit", *options, "-o", "out.sep")
        self.assertIn("NOT CONVERGED", done.stdout)
        self.assertIn("has not converged after 2 iterations", done.stderr)
        self.assertIn("had not converged", self.read("out.sep"))

    def test_the_time_limit_gives_the_best_so_far(self):
        endless = ("--iterations", 10**12, "--tolerance", 0, "--starts", 1, "--time-limit", 2)
        got = self.fit(str(ROOT / "models/learning/hmm.sep"), None, *endless, "-o", "out.sep")
        self.assertEqual((got["stopped"], got["converged"]), (True, False))
        self.assert_near(self.ask("out.sep", "log_z()")["value"], got["log_likelihood"])


class Cases(FitTest):
    def test_weights_count_rows(self):
        weighted = self.fit(PAIR, "a,b,n\nx,yes,3\nx,no,1\ny,no,1\ny,yes,0\n", "--weights", "N")
        self.assert_near(weighted["parameters"], self.fit(PAIR, ROWS)["parameters"])
        self.assertEqual(weighted["sample_size"], 5)

    def test_a_blank_is_unobserved_whatever_the_model_observes(self):
        model = "var a, b : {no, yes}\nobserve b = yes\n"
        got = self.fit(model, "a,b\nno,no\nno,\nyes,?\nno,yes\nyes,NA\n")
        self.assert_near(got["parameters"]["P(b)"], {"no": 0.5, "yes": 0.5})

    def test_a_file_as_a_spreadsheet_saves_it(self):
        saved = "\ufeffSurvey\r\n\r\nA;B\r\nx;yes\r\nx;Yes\r\nx; yes\r\nx;no\r\ny;no\r\n"
        self.assertEqual(self.fit(PAIR, saved), self.fit(PAIR, ROWS))

    def test_a_pipe(self):
        def piped(cases, model=PAIR):
            command = [
                str(SEPSET),
                "fit",
                self.write("m.sep", model),
                "--cases",
                "/dev/stdin",
                "--json",
            ]
            return subprocess.run(
                command, cwd=self.folder, input=cases, capture_output=True, text=True
            )

        for model in (PAIR, PAIR + "query q = probability(a == x | b = no)\n"):
            self.assertEqual(json.loads(piped(ROWS, model).stdout)["fit"], self.fit(PAIR, ROWS))
            self.assertIn(
                "/dev/stdin:7: error: this row has 3 cells", piped(ROWS + "x,no,1\n", model).stderr
            )

    def test_a_row_of_empty_cells_is_no_case(self):
        clean = self.fit(PAIR, ROWS)
        self.assertEqual(self.fit(PAIR, ROWS.replace("\n", "\n,\n", 2)), clean)
        weighted = self.fit(PAIR, "a,b,n\nx,yes,3\n,,\nx,no,1\ny,no,1\n", "--weights", "n")
        self.assertEqual(weighted, clean)

    def test_other_spellings_of_a_state(self):
        rows = "a,b\n" + "mild,1\nbad,2\n" * 12
        clean = self.fit(PAIR, rows + "mild,1\n")
        for text in ("mild.", "\uff4d\uff49\uff4c\uff44"):
            self.assertEqual(self.fit(PAIR, f"{rows}{text},1\n"), clean)
            self.assertIn(f"'{text}' is read as 'mild'", self.warned(PAIR, f"{rows}{text},1\n"))
        for text in ("mlid", "**mild**", "<b>mild</b>", "\x1b[32mmild\x1b[0m", '"mild\nmore"'):
            self.assertIn("may be a slip for 'mild'", self.warned(PAIR, f"{rows}{text},1\n"))
        self.assertNotIn("slip", self.warned(PAIR, rows + "very mild,1\n"))
        self.assertIn("'about 2', which becomes a state", self.warned(PAIR, rows + "bad,about 2\n"))
        wide = self.refusal(*self.arguments(PAIR, rows + "bad,\uff12\n"))
        self.assertIn("c.csv:26: error: column 'b' holds numbers", wide)

    def test_many_blocks(self):
        got = self.fit(PAIR, "a,b\n" + "x,no\nx,yes\ny,yes\n" * 30000)
        self.assert_near(got["parameters"]["P(a)"], {"x": 2 / 3, "y": 1 / 3})
        self.assertEqual(got["sample_size"], 90000)

    def test_wrong_cases_are_named(self):
        declared = "var a : {x, y}\nvar b : positive\n"
        for model, cases, options, message in [
            (declared, "a,b\nx,1\nz,2\n", (), "c.csv:3: error: 'z' is not a state of 'a'"),
            (declared, "a,b\nx,1\ny,-2\n", (), "c.csv:3: error: 'b' takes a number above 0"),
            (PAIR, "a,b,n\nx,no,1\nx,no,-1\n", ("--weights", "n"), "c.csv:3: error: a weight"),
            (PAIR, ROWS, ("--weights", "count"), "no column 'count'"),
            (declared, "a,b,n\nx,1,0\n", ("--weights", "n"), "no row has a weight above 0"),
            (declared, "a,b\n", (), "no row below the header"),
            (PAIR + "var c\n", ROWS, (), "'c' has no domain, and no column"),
            (PAIR, ROWS, ("--pseudocount", -1), "from 0 up"),
            (PAIR, ROWS, ("--starts", 0), "at least 1 start"),
            (GARDEN, "rain\nyes\n", (), "nothing to fit"),
            (declared, None, (), "no data to fit to"),
            (declared, "a\nx\n", ("--given", "b"), "'b' is to be given"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refused(model, cases, *options))

    def test_columns_and_variables_without_a_match(self):
        model = "var weather, b : {no, yes}\nweather -> b\n"
        self.assertIn("'id' names no variable", self.warned(model, "id,b\n1,no\n"))
        self.assertIn("--ignore 'wether'", self.refused(model, "wether,b\nno,no\n"))
        for cases, options in [
            ("wether,b\nno,no\n", ("--ignore", "wether")),
            ("weather,b\n,no\n", ()),
        ]:
            self.assertEqual(self.fit(model, cases, *options)["hidden"], ["weather"])

    def test_what_is_given_is_not_explained(self):
        slope, intercept = statistics.linear_regression(*zip(*POINTS, strict=True))
        sd = math.sqrt(statistics.fmean((y - intercept - slope * x) ** 2 for x, y in POINTS))
        got = self.fit(LINE, table("xy", POINTS), "--given", "x")
        self.assert_near(got["parameters"], {"a": intercept, "b": slope, "s": sd})
        self.assert_near(got["log_likelihood"], -2.5 * math.log(2 * math.pi * math.e * sd**2))
        self.assertEqual(self.fit(LINE, table("xy", POINTS))["free_parameters"], 5)


class Troubles(FitTest):
    def test_failures_are_named(self):
        forbidden = "var a, b : 0..1\nparam p : probability\na ~ Bernoulli(p)\nb := a\n"
        counted = LINE.replace("var x, y", "var x : int\nvar y")
        root = "param m : real\nvar x, y : real\ny ~ Normal(m + sqrt(x), 1)\n"
        for model, cases, status, message in [
            (forbidden, "a,b\n0,0\n0,1\n", 3, "line 3 of c.csv has probability 0"),
            (counted, "x,y\n1,2\n,3\n2,2\n4,1\n", 2, "c.csv:3: error: 'x' has no value"),
            (LINE, "x,y\n1,2\n2,4\n3,6\n", 3, "'s' collapses"),
            ("var x : real\n", "x\n2\n2\n", 3, "'sd(x)' collapses"),
            (root, "x,y\n1,2\n-1,3\n", 2, "line 3 of c.csv"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refused(model, cases, status=status))

    def test_doubts_are_named(self):
        logistic = "param w : real\nvar x : real\nvar y : bool\ny ~ Bernoulli(sigmoid(w * x))\n"
        summed = "param u, v : real\nvar y : real\ny ~ Normal(u + v, 1)\n"
        unused = "param m[2] : real\nvar y : real\ny ~ Normal(m[0], 1)\n"
        for model, cases, kind, element, words in [
            (logistic, "x,y\n-1,false\n1,true\n2,true\n", "unbounded", "w", "no best value"),
            (summed, "y\n1\n2\n", "unidentified", "v", "do not determine"),
            (unused, "y\n1\n2\n", "uninformed", "m[1]", "say nothing about 'm[1]'"),
        ]:
            with self.subTest(kind):
                self.assertIn(element, self.fit(model, cases)["doubts"][kind])
                self.assertIn(words, self.warned(model, cases))

    def test_a_simplex_of_one_is_in_no_doubt(self):
        got = self.json("run", ROOT / "models/learning/mixture.sep", "--set", "K=1")
        self.assertEqual(got["fit"]["doubts"], {})


class Sketches(FitTest):
    def test_tables_are_counts(self):
        rows = {"x": {"no": 0.25, "yes": 0.75}, "y": {"no": 1, "yes": 0}}
        got = self.fit(PAIR, ROWS)["parameters"]
        self.assert_near(got, {"P(a)": {"x": 0.8, "y": 0.2}, "P(b | a)": rows})
        smoothed = self.fit(PAIR, ROWS, "--pseudocount", 1)["parameters"]
        self.assert_near(smoothed["P(b | a)"]["y"], {"no": 2 / 3, "yes": 1 / 3})

    def test_a_row_without_a_case_is_uniform(self):
        model = "var a : {x, y, z}\nvar b\na -> b\n"
        self.assert_near(
            self.fit(model, ROWS)["parameters"]["P(b | a)"]["z"], {"no": 0.5, "yes": 0.5}
        )
        self.assertIn("uniform: 'P(b | a)[z]'", self.warned(model, ROWS))

    def test_measurements_get_a_regression_for_each_state(self):
        rows = [("u", x + 0.5, y) for x, y in POINTS] + [("v", x + 0.5, -y) for x, y in POINTS]
        got = self.fit("var g, x, y\ng -> y; x -> y\n", table("gxy", rows), "-o", "out.sep")
        slope, _ = statistics.linear_regression(*zip(*POINTS, strict=True))
        self.assert_near(got["parameters"]["slope(y on x | g)"], {"u": slope, "v": -slope})
        self.assert_scores_as_fitted(got)

    def test_a_state_that_depends_on_a_number(self):
        chance = random.Random(1)
        numbers = [round(chance.gauss(0, 1), 3) for _ in range(60)]
        for states in ("uv", "uvw"):
            weights = [[math.exp(k * x) for k in range(len(states))] for x in numbers]
            rows = [(x, *chance.choices(states, w)) for x, w in zip(numbers, weights, strict=True)]
            got = self.fit("var x, c\nx -> c\n", table("xc", rows), "-o", "out.sep")
            self.assertEqual(got["free_parameters"], 2 * len(states))
            self.assert_scores_as_fitted(got)

    def assert_scores_as_fitted(self, got):
        lines = self.sepset("run", "out.sep", "--cases", "c.csv", "--query", "log_z()").stdout
        scores = [json.loads(line)["queries"]["log_z"]["value"] for line in lines.splitlines()]
        self.assert_near(sum(scores), got["log_likelihood"])

    def test_a_plate_shares_one_table(self):
        model = (
            "const T = 6\nvar z[T], x[T] : 0..1\nplate t in 1..<T { z[t - 1] -> z[t] }\n"
            "plate t in 0..<T { x[t] -> z[t] }\n"
            "plate t in 0..5 { observe z[t] = [0, 0, 1, 1, 1, 0][t]; observe x[t] = 0 }\n"
        )
        got = self.fit(model, None, "-o", "out.sep")["parameters"]
        self.assertEqual(list(got), ["P(z[0] | x[0])", "P(z[t] | z[t - 1], x[t])", "P(x)"])
        rows = [by_x[0] for by_x in got["P(z[t] | z[t - 1], x[t])"]]
        self.assert_near(rows, [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])
        longer = self.ask("out.sep", "marginals(z[6])", "--set", "T=7")
        self.assert_near(longer["marginals"]["z[6]"]["1"], 0.5)

    def test_parents_from_one_statement_and_labelled_arrays(self):
        model = (
            'type T = {p, "q r"}\nvar x[T, 2], y[T]\nplate t in T, k in 0..1 { x[t, k] -> y[t] }\n'
        )
        chance = random.Random(2)
        header = ["x[p,0]", "x[p,1]", "x[q r,0]", "x[q r,1]", "y[p]", "y[q r]"]
        rows = [chance.choices(["true", "false"], k=6) for _ in range(40)]
        got = self.fit(model, table(header, rows), "-o", "out.sep")
        self.assertEqual(got["free_parameters"], 1 + 4)
        self.assert_scores_as_fitted(got)

    def test_odd_names_and_states_stay_text(self):
        model = "var `M. Work`, real, `a\\`b`  # three\n`M. Work` -> real -> `a\\`b`\n"
        rows = [('say "hi"', "-1", "if"), ("}; # no", "5", "_"), ('say "hi"', "5", "_")]
        got = self.fit(model, table(["M. Work", "real", "a`b"], rows), "-o", "out.sep")
        self.assert_near(got["parameters"]["P(M. Work)"]['say "hi"'], 2 / 3)
        self.assert_scores_as_fitted(got)
        self.sepset("fmt", "--check", "out.sep")

    def test_terms_and_queries_may_use_the_domains_of_columns(self):
        model = PAIR + "query q = probability(a == x | b = no)\n"
        self.assert_near(self.json(*self.arguments(model, ROWS))["queries"]["q"]["value"], 0.5)
        cases = table("xy", [(x + 0.5, y) for x, y in POINTS])
        bare = self.fit(LINE.replace("x, y : real", "x, y"), cases, "-o", "out.sep")
        self.assertEqual(bare, self.fit(LINE, cases))
        self.assert_scores_as_fitted(bare)

    def test_edges_that_get_no_table(self):
        for edge, words in [("a -- b", "write an 'energy'"), ("a <-> b", "hidden cause")]:
            self.assertIn(words, self.refused(f"var a, b\n{edge}\n", ROWS))
        self.assertIn(
            "whose domain is int", self.refused("var a\nvar b : int\na -> b\n", "a,b\nx,1\n")
        )


class Networks(FitTest):
    def network(self, text, extension):
        self.sepset("convert", self.write("net.sep", text), f"net.{extension}")
        return f"net.{extension}"

    def test_every_table_is_fitted_even_where_it_had_zeros(self):
        cases = "rain,wet,puddles\nno,no,2\nno,no,0\nno,yes,1\nyes,yes,1\n"
        for extension in ("bif", "xdsl", "net"):
            got = self.fit(self.network(GARDEN, extension), cases, "-o", "out." + extension)
            self.assert_near(got["parameters"]["P(rain)"], {"no": 0.75, "yes": 0.25})
            answer = self.ask("out." + extension, "marginals(puddles | wet = no)")
            self.assert_near(list(answer["marginals"]["puddles"].values()), [0.5, 0, 0.5])

    def test_a_hidden_variable_keeps_its_meaning_or_finds_one(self):
        cases = "a,b,c,n\nno,no,no,30\nyes,yes,yes,10\n"
        for rows in ("[[1, 0], [0.3, 0.7]]", "[[0.5, 0.5], [0.5, 0.5]]"):
            text = "var h, a, b, c : {no, yes}\nh ~ Uniform()\n"
            text += "".join(f"{child} ~ {rows}[h]\n" for child in "abc")
            got = self.fit(self.network(text, "bif"), cases, "--weights", "n")
            self.assert_near(got["log_likelihood"], 30 * math.log(0.75) + 10 * math.log(0.25), 1e-4)
            self.assertEqual(got["hidden"], ["h"])
            if "0.7" in rows:
                self.assert_near(got["parameters"]["P(h)"]["yes"], 0.25, 1e-4)

    def test_undirected_files_are_refused(self):
        network = self.network("var a, b : 0..1\nenergy a * b\n", "uai")
        self.assertIn("undirected factors", self.refused(network, "v0,v1\n0,1\n"))


class Writing(FitTest):
    def test_the_text_is_kept(self):
        self.fit(COIN, None, "-o", "out.sep")
        before, after = COIN.splitlines(), self.read("out.sep").splitlines()
        self.assertRegex(after[0], r"^const p : probability = 0\.(7|69)\d*  # of heads$")
        self.assertEqual(before[1:], after[1:])

    def test_each_example_runs_from_another_folder_with_the_same_answers(self):
        for name in ("hmm", "mixture", "raters", "tagger"):
            with self.subTest(name):
                out = self.write(f"deep/er/{name}.sep", "")
                got = self.json("fit", ROOT / f"models/learning/{name}.sep", "-o", out)
                again = self.json("run", out)
                self.assertNotIn("fit", again)
                numbers = [json.dumps(one["queries"]) for one in (got, again)]
                rounded = [json.loads(n, parse_float=lambda x: round(float(x), 7)) for n in numbers]
                self.assertEqual(*rounded)
                self.sepset("fmt", "--check", out)

    def test_replacements_are_written_in(self):
        model = (
            'const file = "a.csv"\nconst scale = 1\nconst mode = "slow"\ndata t = records(file)\n'
            "param m, s : positive\nm ~ Gamma(1, 1e-9)\nvar y[len(t)] : real\nobserve y = t.y\n"
            'plate i in 0..<len(t) { y[i] ~ Normal(scale * m, if mode == "fast" then s else 1) }\n'
        ).replace("\n", "\r\n")
        self.write("in/b.csv", "y\n1\n3\n8\n")
        options = ["--set", "scale=2", "--set", "mode=fast", "--set", "s=3 # fixed"]
        options += ["--data", "t=in/b.csv", "-o", self.write("out/m.sep", "")]
        got = self.fit(model, None, *options)
        self.assert_near(got["parameters"], {"m": 2})
        text = (self.folder / "out/m.sep").read_bytes().decode()
        self.assertIn('records("../in/b.csv")', text)
        self.assertEqual(text.count("\n"), text.count("\r\n"))
        self.assert_near(self.ask("out/m.sep", "log_z()")["value"], got["log_likelihood"])

    def test_a_fit_that_cannot_be_written_is_still_printed(self):
        (self.folder / "taken.sep").mkdir()
        done = self.sepset(*self.arguments(COIN), "-o", "taken.sep", status=2)
        self.assertIn("log likelihood", done.stdout)
        self.assertIn("cannot write", done.stderr)

    def test_nothing_is_lost(self):
        self.write("old.sep", "kept")
        self.assertIn("overwrite the input", self.refused(PAIR, ROWS, "-o", "./m.sep"))
        self.assertIn("overwrite the input", self.refused(PAIR, ROWS, "-o", "c.csv"))
        self.assertIn("no folder", self.refused(PAIR, ROWS, "-o", "absent/m.sep"))
        self.assertIn("no model format", self.refused(PAIR, ROWS, "-o", "m.txt"))
        self.refused(PAIR, ROWS + "x\n", "-o", "old.sep")
        self.assertEqual(
            [self.read(f) for f in ("m.sep", "c.csv", "old.sep")], [PAIR, ROWS + "x\n", "kept"]
        )


class OtherCommands(FitTest):
    def test_they_fit_first(self):
        model = self.write("m.sep", COIN)
        self.assert_near(self.ask(model, "probability(next)")["value"], 0.7)
        self.assert_near(self.ask(model, "probability(next)", "--observe", "heads=2")["value"], 0.2)
        self.assert_near(self.ask(model, "probability(next | heads = 2)")["value"], 0.7)
        self.assertIn("0.700", self.sepset("graph", model, "--posteriors").stdout)
        self.sepset("graph", model, "--view", "junction-tree")
        self.sepset("compare", model, "--engine", "bp", "--query", "marginals()")
        self.sepset("convert", model, "m.uai")
        self.assert_near(self.ask("m.uai", "probability(v0 == 1)")["value"], 0.7)
        row = self.sepset("run", model, "--cases", self.write("c.csv", "heads\n1\n")).stdout
        self.assert_near(json.loads(row)["queries"]["again"]["value"], 0.7)

    def test_an_approximate_fit_is_told_where_it_is_not_shown(self):
        done = self.sepset("run", ROOT / "models/learning/image_prior.sep", "--format", "csv")
        self.assertIn("fitted approximately", done.stderr)

    def test_a_parameter_without_evidence_points_to_fit(self):
        model = self.write("m.sep", COIN.replace("observe heads = 7\n", ""))
        error = self.refusal("run", model)
        self.assertIn("says nothing about 'p'", error)
        self.assertIn("sepset fit --cases", error)
        self.assertEqual(self.json("check", model)["parameters"], 1)
        self.assertTrue(self.ask(model, "separated(heads, next)")["value"])

    def test_a_query_that_needs_a_case_does_not_cost_the_fit(self):
        model = LINE + "var big : bool\nbig ~ Bernoulli(sigmoid(y))\nquery q = marginals(big)\n"
        self.assertIn(
            "query 'q' has no answer", self.warned(model, table("xy", POINTS), "--given", "x")
        )

    def test_test_holds_the_fit(self):
        model = self.write("m.sep", COIN)
        self.sepset("test", model, "--update")
        stored = json.loads(self.read("m.expected.json"))
        VALIDATOR.validate(stored)

        def outcome(change, status):
            fit = stored["fit"] | change
            self.write("m.expected.json", json.dumps(stored | {"fit": fit}))
            return self.sepset("test", model, status=status).stdout

        stored["queries"]["again"]["value"] += 1e-5
        outcome({"iterations": 99, "starts": 7, "method": "lbfgs", "parameters": {"p": 0.70001}}, 0)
        outcome({"tolerance": 0.1, "parameters": {"p": 0.75}}, 0)
        self.assertIn("fit: p: expected 0.71", outcome({"parameters": {"p": 0.71}}, 1))
        self.assertIn("fit: q: expected 1", outcome({"parameters": {"p": 0.7, "q": 1}}, 1))
        self.assertIn("fit: log_likelihood", outcome({"log_likelihood": -1.33}, 1))
        self.assertIn("standard error", outcome({"standard_errors": {"p": 0.3}}, 1))
        self.assertIn("fit: converged", outcome({"converged": False}, 1))
        self.write("m.expected.json", self.sepset("run", model, "--json").stdout)
        self.sepset("test", model)

    def test_test_digests_a_large_parameter(self):
        model = (
            "param m[5000] : real\nvar y[5000] : real\n"
            "plate i in 0..<5000 { y[i] ~ Normal(m[i], 1); observe y[i] = (i == 7) * 3 }\n"
        )
        self.sepset("test", self.write("m.sep", model), "--update")
        self.assertIn("digest", json.loads(self.read("m.expected.json"))["fit"]["parameters"]["m"])
        self.sepset("test", "m.sep")
        self.write("m.sep", model.replace("== 7", "== 70"))
        self.assertIn("fit: m digest blocks", self.sepset("test", "m.sep", status=1).stdout)


if __name__ == "__main__":
    unittest.main()
