"""Hidden numbers between the user and the engines: routing, defaults, output and old features."""

import csv
import io
import itertools
import json
import math
import struct
import unittest

from harness import GARDEN, CommandTest
from test_schema import VALIDATOR

PRIOR = {(a, b): p * (0.25 if b else 0.75) for a, p in enumerate([0.2, 0.3, 0.5]) for b in (0, 1)}
COSTS = """\
var a : 0..2
var b : bool
var cost, y : real
a ~ [0.2, 0.3, 0.5]
b ~ Bernoulli(0.25)
cost := 3 * a + b
y ~ Normal(cost, 1)
"""
# Given y, mu is Normal(2, 0.5).
LEVEL = """\
const scale = 1
var mu, y[3], next : real
mu ~ Normal(0, scale)
plate i in 0..<3 { y[i] ~ Normal(mu, scale) }
next ~ Normal(mu, scale)
observe y = [1, 3, 4] * scale
"""
# Given the counts, rate is Gamma(11, 4).
RATE = """\
const prior = 2
var rate : positive
var n[3] : int
var busy : bool
rate ~ Gamma(prior, 1)
plate i in 0..<3 { n[i] ~ Poisson(rate) }
busy ~ Bernoulli(1 - exp(-rate / 4))
observe n = [2, 3, 4]
"""


def cost_of(a, b):
    return 3 * a + b


def expectation(of, weight=lambda a, b: 1):
    total = sum(p * weight(*state) for state, p in PRIOR.items())
    return sum(p * weight(*state) * of(*state) for state, p in PRIOR.items()) / total


def npy_of(path):
    content = path.read_bytes()
    start = 10 + struct.unpack_from("<H", content, 8)[0]
    numbers = struct.unpack_from(f"<{(len(content) - start) // 8}d", content, start)
    return content[:start].decode("latin1"), numbers


class Definitions(CommandTest):
    def exactly(self, text, query, engine="jt"):
        answer = self.ask(self.write("m.sep", text), query)
        self.assertEqual((answer["engine"], answer["exact"]), (engine, True))
        return answer

    def test_a_definition_is_exact_wherever_it_is_read(self):
        for more, given, weight in [
            ("", "", lambda a, b: 1),
            ("", "| y = 4", lambda a, b: math.exp(-((cost_of(a, b) - 4) ** 2) / 2)),
            ("", "| y > 4", lambda a, b: math.erfc((4 - cost_of(a, b)) / math.sqrt(2))),
            ("", "| cost > 3", lambda a, b: cost_of(a, b) > 3),
            ("observe cost = 4", "", lambda a, b: cost_of(a, b) == 4),
            ("energy cost^2 / 9", "", lambda a, b: math.exp(-(cost_of(a, b) ** 2) / 9)),
            ("energy cost", "| do(a = 1)", lambda a, b: (a == 1) * math.exp(-b)),
        ]:
            with self.subTest(more + given):
                means = self.exactly(COSTS + more, f"mean(cost, twice = 2 * cost + a {given})")
                self.assertAlmostEqual(means["mean"]["cost"], expectation(cost_of, weight))
                twice = expectation(lambda a, b: 2 * cost_of(a, b) + a, weight)
                self.assertAlmostEqual(means["mean"]["twice"], twice)

    def test_an_observed_definition_is_a_constraint(self):
        self.assertAlmostEqual(self.exactly(COSTS, "log_z(| cost = 4)")["value"], math.log(0.075))
        model = self.write("m.sep", COSTS)
        self.assertIn("cost = 5", self.refusal("run", model, "--observe", "cost=5", status=3))
        self.write("seen.sep", COSTS + "observe cost = 4")
        self.sepset("convert", "seen.sep", "seen.uai")
        self.assertAlmostEqual(self.ask("seen.uai", "log_z()")["value"], math.log(0.075))

    def test_an_observed_definition_lies_in_its_domain(self):
        text = "var x : real\nvar t : positive\nx ~ Normal(0, 1)\nt := 2 * x\nobserve t = 2\n"
        self.assertAlmostEqual(self.exactly(text, "mean(x)", "gaussian")["mean"]["x"], 1)
        density = -0.5 - math.log(8 * math.pi) / 2
        self.assertAlmostEqual(self.exactly(text, "log_z()", "gaussian")["value"], density)
        counted = self.write("m.sep", text.replace("positive", "int"))
        self.assertIn("must be a whole number", self.refusal("run", counted, "--query", "mean(x)"))

    def test_a_form_that_is_held_at_0_ties_with_it(self):
        form = "0.3 * x[0] + 0.7 * x[1] + 1.1 * x[2]"
        text = f"""var x[3], t : real\nt := {form}\nobserve t = 0
                   plate i in 0..2 {{ x[i] ~ Normal(0.1 * i + 0.37, 1.3 + i) }}"""
        for sign, chance in [("<=", 1), (">=", 1), ("<", 0), (">", 0)]:
            got = self.exactly(text, f"probability({form} {sign} 0)", "gaussian")
            self.assertEqual(got["value"], chance, sign)

    def test_a_comparison_whose_variance_is_out_of_range(self):
        model = self.write("m.sep", "var x : real\nx ~ Normal(0, 1)")
        for scale in ("1e-170", "1e170"):
            got = self.ask(model, f"probability({scale} * x > {scale})")
            self.assertAlmostEqual(got["value"], 0.1587, delta=0.01)

    def test_check_says_where_draws_may_be_needed(self):
        for target, drawn in [("2 * next", False), ("exp(mu)", True)]:
            model = self.write("m.sep", f"{LEVEL}query q = mean({target})")
            self.assertEqual("from draws" in self.sepset("check", model).stdout, drawn)

    def test_rows_work_out_their_numbers(self):
        best = self.exactly(COSTS, "map()")
        self.assertEqual(best["assignment"], {"a": 2, "b": False, "cost": 6})
        draws = self.exactly(COSTS, "sample(cost, b, count = 50)")["samples"]
        self.assertTrue(all(draw["cost"] % 3 == draw["b"] and len(draw) == 2 for draw in draws))
        self.assertIn("such as 'a'", self.refusal("run", "m.sep", "--query=map(cost)", status=3))

    def test_a_long_sum_stays_exact(self):
        text = "var x[300] : bool\nvar n : int\nn := sum(x)\n"
        text += "plate i in 0..<300 { x[i] ~ Bernoulli(0.1) }"
        self.assertAlmostEqual(self.exactly(text, "summary(n)")["summary"]["n"]["sd"], 27**0.5)

    def test_a_short_recursion(self):
        text = "var x[32] : bool\nvar s[32] : real\nplate i in 0..31 { x[i] ~ Uniform() }\n"
        text += "s[0] := x[0]\nplate i in 1..31 { s[i] := s[i - 1] + x[i] }"
        self.assertAlmostEqual(self.exactly(text, "probability(x[0] | s[31] = 8)")["value"], 0.25)

    def test_a_defined_simplex(self):
        text = "var a : bool\nvar p : simplex(2)\nvar c : 0..1\n"
        text += "a ~ Uniform()\np := normalize([1, 1 + 2 * a])\nc ~ p"
        self.assertAlmostEqual(self.exactly(text, "probability(c == 1)")["value"], 0.625)

    def test_barren_numbers_leave_a_question_exact(self):
        text = COSTS + "var z : real\nvar d : bool\nz ~ Cauchy(y, 1)\nd ~ Bernoulli(sigmoid(z))"
        self.assertAlmostEqual(self.exactly(text, "probability(a == 1 | b)")["value"], 0.3)
        self.assertAlmostEqual(self.exactly(text, "log_z(| b)")["value"], math.log(0.25))
        for query in ["probability(d)", "probability(a == 1 | d)", "marginals(a | z > y)"]:
            self.assertEqual(self.ask("m.sep", query + " using gibbs(sweeps = 50)")["exact"], False)
            plan = self.json("check", "m.sep", "--query", "q = " + query)["queries"]["q"]
            self.assertIn("hidden_numbers", plan)

    def test_covariance_of_finite_variables(self):
        answer = self.exactly(COSTS, "covariance(a, cost, far = 1e9 + a * b)")
        self.assertEqual(answer["variables"], ["a", "cost", "far"])
        targets = [lambda a, b: a, cost_of, lambda a, b: a * b]
        for (i, f), (j, g) in itertools.product(enumerate(targets), repeat=2):
            both = expectation(lambda a, b, f=f, g=g: f(a, b) * g(a, b))
            wanted = both - expectation(f) * expectation(g)
            self.assertAlmostEqual(answer["covariance"][i][j], wanted, 6)
        wide = self.write("w.sep", "var x[101] : bool\nplate i in 0..100 { x[i] ~ Uniform() }")
        self.assertIn(
            "past the limit", self.refusal("run", wide, "--query=covariance(x)", status=3)
        )
        sums = self.ask(wide, "covariance(x[0], sum(x))")["covariance"]
        self.assertEqual([[round(x, 9) for x in row] for row in sums], [[0.25] * 2, [0.25, 25.25]])


class Language(CommandTest):
    def near(self, answer, key, wanted):
        self.assertLess(abs(answer["mean"][key] - wanted), 5 * answer["standard_error"])

    def test_a_chain_of_hidden_simplexes(self):
        text = (
            "type S = {calm, rough}\nvar move[S] : simplex(S)\nvar z[6] : S\nz[0] ~ Uniform()\n"
            "plate s in S { move[s] ~ Dirichlet([1, 1]) }\n"
            "plate t in 1..<6 { z[t] ~ move[z[t - 1]] }\n"
            "observe z = [calm, calm, calm, calm, rough, rough]"
        )
        answer = self.ask(self.write("m.sep", text), "mean(stay = move[calm, calm])")
        self.near(answer, "stay", 4 / 6)

    def test_a_hidden_bound(self):
        text = "var top, x : positive\ntop ~ Gamma(2, 1)\nx ~ Uniform(0, top)\nobserve x = 3"
        self.near(self.ask(self.write("m.sep", text), "mean(top)"), "top", 4)

    def test_conditions_interventions_and_assertions(self):
        model = self.write(
            "m.sep", LEVEL + "assert mean(mu) == 2\nassert probability(mu > 0) > 0.9"
        )
        self.near(self.ask(model, "mean(mu | mu > 2)"), "mu", 2 + 0.5 * math.sqrt(2 / math.pi))
        self.assertAlmostEqual(self.ask(model, "mean(next | do(mu = 7))")["mean"]["next"], 7)
        self.write("m.sep", LEVEL + "assert mean(mu) > 2.1")
        self.assertIn("the mean is 2", self.refusal("check", model, status=1))

    def test_what_is_refused_by_name(self):
        model = self.write("m.sep", RATE)
        for query, words in [
            ("mean(rate) using jt", "jt cannot answer mean with hidden numbers; use gibbs"),
            ("mean(rate) using gaussian", "gaussian cannot answer this"),
            ("map(rate, count = 3)", "a map with a count"),
            ("information(busy, about = busy)", "information with 'about'"),
            ("log_z()", "needs a Gaussian model"),
        ]:
            self.assertIn(words, self.refusal("run", model, "--query", query, status=3))
        garden = self.write("g.sep", GARDEN)
        message = self.refusal("run", garden, "--engine", "gaussian", status=3)
        self.assertIn("only finite domains", message)

    def test_impossible_evidence_is_explained(self):
        model = self.write("m.sep", RATE + "var idle : bool\nidle := not busy")
        message = self.refusal("run", model, "--observe=busy=true", "--observe=idle=true", status=3)
        self.assertIn("cannot hold together", message)


class Defaults(CommandTest):
    def test_a_model_without_queries(self):
        for text, wanted in [
            (RATE, {"marginals": ["busy"], "summary": ["rate"]}),
            (LEVEL, {"summary": ["mu", "next"]}),
            (COSTS, {"marginals": ["a", "b"], "summary": ["cost"]}),
        ]:
            answers = self.json("run", self.write("m.sep", text))["queries"]
            self.assertEqual({name: list(one[name]) for name, one in answers.items()}, wanted)

    def test_a_missing_emission_is_no_target(self):
        model = self.write("m.sep", GARDEN + "var t : real\nt ~ Normal(puddles, 1)")
        self.assertEqual(list(self.json("run", model)["queries"]), ["marginals"])
        self.assertEqual(list(self.ask(model, "map()")["assignment"]), ["rain", "wet", "puddles"])
        self.assertNotIn("t", self.ask(model, "sample()")["samples"][0])
        self.assertEqual(list(self.ask(model, "summary()")["summary"]), ["puddles"])

    def test_blanks_are_predicted(self):
        answer = self.ask(self.write("m.sep", LEVEL), "summary(y | y[2] = _)")["summary"]["y"]
        self.assertEqual((answer[0]["mean"], answer[0]["sd"]), (1, 0))
        self.assertAlmostEqual(answer[2]["mean"], 4 / 3)
        self.assertAlmostEqual(answer[2]["sd"], math.sqrt(4 / 3))

    def test_cases_and_sweeps(self):
        model = self.write("m.sep", "var x, y : real\nx ~ Normal(0, 1)\ny ~ Normal(x, 1)")
        rows = self.sepset("run", model, "--cases", self.write("c.csv", "id,y\n1,3\n2,\n")).stdout
        found = [json.loads(row)["queries"]["summary"]["summary"] for row in rows.splitlines()]
        self.assertEqual([round(row["x"]["mean"], 9) for row in found], [1.5, 0])
        # A column that others depend on is no target of the default queries.
        model = self.write("m.sep", "var x : real\nvar d : bool\nd ~ Bernoulli(sigmoid(x))")
        row = json.loads(self.sepset("run", model, "--cases", self.write("c.csv", "x\n0\n")).stdout)
        self.assertEqual(list(row["queries"]), ["marginals"])
        sweep = "--sweep", "scale=[1, 10]", "--query", "mean(mu)"
        rows = self.sepset("run", self.write("m.sep", LEVEL), *sweep).stdout
        means = [json.loads(row)["queries"]["mean"]["mean"]["mu"] for row in rows.splitlines()]
        self.assertEqual([round(mean, 9) for mean in means], [2, 20])


class Output(CommandTest):
    def test_the_table_and_its_warning(self):
        model = self.write("m.sep", RATE)
        lines = self.sepset("run", model, "--query=summary(rate)").stdout.splitlines()
        self.assertEqual(
            " ".join(lines[1].split()), "mean sd 2.5% 50% 97.5% error of mean ESS R-hat"
        )
        self.assertRegex(lines[2], r"^  rate +2\.\d{2,3} +0\.\d{2,3} ")
        self.assertEqual(len(lines), 3)
        brief = "--query=summary(rate) using gibbs(sweeps = 10, burn_in = 0)"
        self.assertIn("  warning: the chains", self.sepset("run", model, brief).stdout)
        self.assertIn("note: the chains", self.sepset("run", model, brief, "--json").stderr)

    def test_tables_of_draws(self):
        model = self.write("m.sep", RATE)
        query = "--query=q = sample(rate, busy, count = 40) using gibbs(chains = 4)"
        table = self.sepset("run", model, query, "--format=csv").stdout
        rows = list(csv.DictReader(io.StringIO(table)))
        self.assertEqual(
            [(int(row["chain"]), int(row["draw"])) for row in rows],
            list(itertools.product(range(4), range(10))),
        )
        draws = self.json("run", model, query, "--out", "out")["queries"]["q"]["samples"]
        self.assertEqual(
            [{"rate": float(r["rate"]), "busy": r["busy"] == "1"} for r in rows], draws
        )
        self.assertEqual(self.read("out/q.draws.csv"), table)

    def test_arrays_as_files(self):
        text = "var x[2, 3] : real\nplate i in 0..1, j in 0..2 { x[i, j] ~ Normal(i + j, 2) }\n"
        text += "query s = summary(x)\nquery m = map()\nquery d = sample(x, count = 5)"
        model = self.write("m.sep", text)
        draws = self.json("run", model)["queries"]["d"]["samples"]
        self.sepset("run", model, "--out", "out")
        header, numbers = npy_of(self.folder / "out/s.x.npy")
        self.assertIn("(2, 3, 5", header)
        self.assertEqual([round(x, 9) for x in numbers[25:27]], [3, 2])
        best = npy_of(self.folder / "out/m.x.npy")[1]
        self.assertEqual([round(x, 9) for x in best], [0, 1, 2, 1, 2, 3])
        flat = [x for draw in draws for row in draw["x"] for x in row]
        self.assertEqual(list(npy_of(self.folder / "out/d.x.npy")[1]), flat)
        self.assertTrue((self.folder / "out/m.x.png").exists())

    def test_a_picture_of_posteriors(self):
        picture = self.sepset("graph", self.write("m.sep", LEVEL), "--posteriors", "--json")
        estimates = json.loads(picture.stdout)["estimates"]
        self.assertEqual(estimates, {"mu": "2.00 ± 0.50", "next": "2.0 ± 1.1"})

    def test_check_and_compare(self):
        level = self.write("l.sep", LEVEL + "query q = summary(mu)")
        rate = self.write("r.sep", RATE + "query q = summary(rate)")
        self.assertEqual(self.json("check", level)["queries"]["q"]["engine"], "gaussian")
        self.assertIn("auto picks gibbs", self.sepset("check", rate).stdout)
        engines = "--engine=gaussian", "--engine=gibbs", "--engine=bp"
        compared = self.json("compare", level, *engines)["queries"]["q"]
        self.assertTrue(compared["against_exact"])
        exact, sampled, refused = compared["engines"]
        self.assertEqual(exact["worst_error"], 0)
        self.assertLess(sampled["worst_error"], 5 * sampled["standard_error"])
        self.assertIn("bp cannot answer", refused["error"])


class Regression(CommandTest):
    def guard(self, text, change, queries):
        """Another seed passes, and the change fails each query."""
        listed = "".join(f"query q{k} = {query}\n" for k, query in enumerate(queries))
        model = self.write("m.sep", text + listed)
        self.sepset("test", model, "--update")
        VALIDATOR.validate(json.loads(self.read("m.expected.json")))
        self.sepset("test", model, "--seed", 2)
        for k in range(len(queries)):
            self.write("m.sep", text.replace(*change) + f"query q{k} = {queries[k]}\n")
            report = self.sepset("test", model, status=1).stdout
            self.assertRegex(report, rf"q{k}: .*expected .*, got", queries[k])

    def test_exact_answers(self):
        queries = ["summary(mu)", "mean(mu)", "map()", "log_z()", "covariance(mu, next)"]
        self.guard(LEVEL, ("scale = 1", "scale = 1.0001"), queries)

    def test_sampled_answers_on_a_small_scale(self):
        queries = ["summary(small = rate / 1e6, rate * 1e3)", "mean(rate / 1e6)"]
        queries += ["sample(rate, count = 400)", "covariance(rate)", "probability(rate > 3)"]
        self.guard(RATE, ("prior = 2", "prior = 14"), queries)

    def test_a_local_optimum(self):
        self.guard(RATE, ("prior = 2", "prior = 2.01"), ["map(rate)"])


if __name__ == "__main__":
    unittest.main()
