"""Expressions as targets, summaries, information and numeric assertions, against enumeration."""

import ast
import csv
import io
import itertools
import json
import math
import random
import struct
import unittest

import jsonschema
from harness import GARDEN, IMAGE, ROOT, CommandTest

EXACT = ["auto", "enumerate", "ve", "jt", "conditioning"]
LEVELS = ["0.025", "0.5", "0.975"]

# Each with the same function of the list x.
EXPRESSIONS = {
    "x[0] - 2 * x[3]": lambda x: x[0] - 2 * x[3],
    "x[1] * x[2]": lambda x: x[1] * x[2],
    "sum(x)": sum,
    "abs(mean(x))": lambda x: abs(sum(x) / len(x)),
    "max(x) + (x[0] == x[5])": lambda x: max(x) + (x[0] == x[5]),
    "if x[2] > 0 then sum(x) else -1": lambda x: sum(x) if x[2] > 0 else -1,
    "sum(x[i] * x[i + 1] for i in 0..6)": lambda x: sum(a * b for a, b in itertools.pairwise(x)),
    "sum(x * x) > 9": lambda x: sum(a * a for a in x) > 9,
}

COINS = """\
const N = 100
var z[N] : 0..1
z[0] ~ [0.5, 0.5]
plate t in 1..<N { z[t] ~ [[0.8, 0.2], [0.2, 0.8]][z[t - 1]] }
fn changes() = sum(z[t] != z[t - 1] for t in 1..<N)
"""

ISING = """\
const n = 48
const J = 0.25
const G = grid(n, n, wrap = true)
var s[G] : {-1, 1}
plate (p, q) in edges(G) { energy -J * s[p] * s[q] }
fn bonds() = mean(s[p] * s[q] for (p, q) in edges(G))
"""
ONSAGER = 0.278636  # the mean of s[p] * s[q] on the infinite lattice at J = 0.25

LOANS = """\
const N = 100
const owed = [1000 + (i * 7919 % 4999) * 10.37 for i in 0..<N]
var quake, siren, d[N] : bool
quake ~ Bernoulli(2e-6)
siren ~ Bernoulli(if quake then 0.5 else 0.001)
plate i in 0..<N { d[i] ~ Bernoulli(if quake then 0.9 else 0.01) }
fn excess() = max(sum(owed * d) - 500000, 0)
"""
EXCESS = 0.9 * sum(1000 + (i * 7919 % 4999) * 10.37 for i in range(100)) - 500000  # in a quake

# The evidence says nothing, but makes the network too wide for exact inference.
PLANT = """\
const R = 40
var c[R], k[R], f[R, R], meltdown, storm : bool
var damage : 0..2
storm ~ Bernoulli(0.02)
meltdown ~ Bernoulli(if c[0] then 4e-6 else 2e-6)
damage ~ if c[1] then [0.7, 0.299998, 2e-6] else [0.9, 0.099999, 1e-6]
plate i in 0..<R {
  c[i] ~ Bernoulli(0.3)
  k[i] ~ Bernoulli(if storm then 0.95 else if c[i] then 0.02 else 0.01)
}
plate i in 0..<R, j in 0..<i { f[i, j] ~ Bernoulli(if c[i] == c[j] then 0.5 else 0.5000001) }
plate i in 0..<R, j in 0..<R { observe f[i, j] = true }
"""


def random_model(seed, loops):
    """A chain of 8 variables with some more edges: its text, and the probability of each state."""
    rng = random.Random(seed)
    states = [-1, 0, 2]
    edges = [(i, i + 1) for i in range(7)] + rng.sample([(0, 4), (2, 7), (1, 6), (3, 5)], loops)
    tables = [[[rng.randint(2, 9) for _ in states] for _ in states] for _ in edges]
    seen = rng.choice(states)
    text = f"var x[8] : {{-1, 0, 2}}\nfn at(v) = min(v + 1, 2)\nobserve x[6] = {seen}\n"
    for (a, b), table in zip(edges, tables, strict=True):
        text += f"factor {table}[at(x[{a}]), at(x[{b}])]\n"
    weights = {
        x: math.prod(
            table[states.index(x[a])][states.index(x[b])]
            for (a, b), table in zip(edges, tables, strict=True)
        )
        for x in itertools.product(states, repeat=8)
        if x[6] == seen
    }
    total = sum(weights.values())
    return text, {x: weight / total for x, weight in weights.items()}


def distribution(posterior, function):
    chances: dict[float, float] = {}
    for x, p in posterior.items():
        chances[function(x)] = chances.get(function(x), 0) + p
    return chances


def summary(chances):
    mean = sum(p * value for value, p in chances.items())
    sd = math.sqrt(sum(p * (value - mean) ** 2 for value, p in chances.items()))
    values = sorted(chances)
    running = list(zip(values, itertools.accumulate(chances[v] for v in values), strict=True))
    return [mean, sd, *(next(v for v, c in running if c >= float(q) - 1e-12) for q in LEVELS)]


def listed(found):
    return [found["mean"], found["sd"], *(found["quantiles"][q] for q in LEVELS)]


def entropy(posterior, places):
    chances = distribution(posterior, lambda x: tuple(x[i] for i in places))
    return -sum(p * math.log2(p) for p in chances.values())


def binomial(n, p):
    return {k: math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)}


class TargetTest(CommandTest):
    def near(self, found, wanted, delta=1e-10):
        for a, b in zip(found, wanted, strict=True):
            self.assertAlmostEqual(a, b, delta=delta, msg=(found, wanted))

    def model(self, text):
        return self.write("m.sep", text)


class Expressions(TargetTest):
    def test_exact_engines_agree_with_enumeration(self):
        targets = ", ".join(EXPRESSIONS)
        for seed in range(3):
            text, posterior = random_model(seed, loops=seed)
            wanted = {e: summary(distribution(posterior, f)) for e, f in EXPRESSIONS.items()}
            text += f"query m = mean({targets})\nquery s = summary({targets})\n"
            for engine in EXACT:
                with self.subTest(seed=seed, engine=engine):
                    got = self.json("run", self.model(text), "--engine", engine)["queries"]
                    self.assertTrue(got["m"]["exact"] and got["s"]["exact"])
                    self.assertEqual(list(got["m"]["mean"]), list(EXPRESSIONS))
                    for name, numbers in wanted.items():
                        self.near([got["m"]["mean"][name]], numbers[:1])
                        self.near(listed(got["s"]["summary"][name]), numbers)

    def test_samplers_are_within_their_stated_errors(self):
        text, posterior = random_model(5, loops=3)
        for engine in ["gibbs", "importance(count = 4000, width = 1)"]:
            got = self.ask(self.model(text), f"summary({', '.join(EXPRESSIONS)}) using {engine}")
            self.assertFalse(got["exact"])
            for name, function in EXPRESSIONS.items():
                with self.subTest(engine=engine, target=name):
                    mean, sd = summary(distribution(posterior, function))[:2]
                    found = got["summary"][name]
                    self.near([found["mean"]], [mean], 5 * found["standard_error"])
                    self.near([found["sd"]], [sd], 0.1 * sd)
                    self.assertLess(found["standard_error"], sd / 15)

    def test_the_standard_error_of_a_sum_is_its_spread_over_seeds(self):
        text, posterior = random_model(6, loops=3)
        mean = summary(distribution(posterior, sum))[0]
        for engine in ["gibbs(sweeps = 400)", "importance(count = 800, width = 1)"]:
            query = f"mean(t = sum(x)) using {engine}"
            runs = [self.ask(self.model(text), query, "--seed", seed) for seed in range(16)]
            squares = [((r["mean"]["t"] - mean) / r["standard_error"]) ** 2 for r in runs]
            self.assertTrue(0.3 < sum(squares) / len(runs) < 2.5, (engine, squares))

    def test_message_passing_gives_sums_of_local_terms(self):
        local = ["x[0] - 2 * x[3]", "x[1] * x[2]", "sum(x[i] * x[i + 1] for i in 0..6)"]
        for loops, engine in [(0, "bp"), (2, "gbp(width = 6)")]:
            text, posterior = random_model(7, loops)
            got = self.ask(self.model(text), f"mean({', '.join(local)}) using {engine}")
            wanted = [summary(distribution(posterior, EXPRESSIONS[e]))[0] for e in local]
            self.near(got["mean"].values(), wanted, 1e-6)
        got = self.ask("m.sep", "mean(x[1], x[2], both = x[1] * x[2]) using mean_field")["mean"]
        self.near([got["both"]], [got["x[1]"] * got["x[2]"]])

    def test_bp_has_the_joint_of_any_variables_in_one_term(self):
        rng = random.Random(3)
        for states in [2, 3]:
            text = f"var x[5] : 0..<{states}\nrequire x[3] + x[4] > 0\n"
            for scope in [(0, 1, 2), (1, 0), (2, 3), (3, 2), (4, 3), (0,), (3,)]:
                weights = [f"{rng.uniform(-3, 3):.2f} * x[{v}]" for v in scope]
                text += f"energy sin({' + '.join(weights)} + 1) * 3\n"
            query = "summary(x[0] * x[2], x[2] - x[3], x[3] / (x[3] + x[4]), max(x[0], x[1], x[2]))"
            got = self.ask(self.model(text), query, "--engine", "bp")
            self.assertTrue(got["exact"])
            for name, wanted in self.ask("m.sep", query, "--engine", "enumerate")[
                "summary"
            ].items():
                self.near(listed(got["summary"][name]), listed(wanted), 1e-9)

    def test_an_engine_that_cannot_is_named(self):
        self.model(COINS)
        for query, words in [
            ("mean(z[0] * z[9]) using bp", "bp cannot answer 'z[0] * z[9]'"),
            ("summary(t = sum(z)) using mean_field", "mean_field cannot answer 't'"),
            ("mean(z[0] + 1) using icm", "icm cannot answer"),
        ]:
            self.assertIn(words, self.refusal("run", "m.sep", "--query", query, status=3))

    def test_a_long_sum_needs_no_joint_table(self):
        query = "mean(t = sum(z), c = changes(), d = 3 - 2 * mean(z == 1))"
        for engine in ["auto", "bp"]:
            got = self.ask(self.model(COINS), query, "--set", "N=20001", "--engine", engine)
            self.assertTrue(got["exact"])
            self.near(got["mean"].values(), [10000.5, 4000, 2], 1e-6)

    def test_long_sums_of_each_form_agree_with_their_addends(self):
        text = COINS + "const w = [sqrt(t) for t in 0..<N]\nvar u[2, N] : bool\n"
        text += "plate t in 0..<N if t % 7 == 0 { observe z[t] = t % 3 == 0 }\n"
        text += "plate k in 0..1, t in 0..<N { u[k, t] ~ Bernoulli(0.1 + 0.3 * k + 0.5 * z[t]) }\n"
        z = self.ask(self.model(text), "mean(z)")["mean"]["z"]
        ones = self.ask("m.sep", "summary(t = sum(z))")["summary"]["t"]
        square = ones["sd"] ** 2 + sum(z) ** 2
        wanted = {
            "sum(w * z)": sum(math.sqrt(t) * p for t, p in enumerate(z)),
            "sum(u[1]) - mean(u)": 40 + sum(z) / 2 - 0.25 - sum(z) / 200,
            "sum(if t > 0 then z[t - 1] else 5 for t in 0..<N if t != 9)": 5 + sum(z[:99]) - z[8],
            "mean([z[t], 1] for t in 0..<N)": (sum(z) + 100) / 200,
            "sum(z[j] for t in 0..<N, j in 0..<t % 3)": 66 * z[0] + 33 * z[1],
            "sum(z)^2": square,
            "sum((z - mean(z))^2)": sum(z) - square / 100,
        }
        for engine in ["auto(effort = 0.01)", "gibbs"]:
            for target, mean in wanted.items():
                with self.subTest(engine=engine, target=target):
                    got = self.ask("m.sep", f"mean(t = {target}) using {engine}")
                    self.near([got["mean"]["t"]], [mean], 1e-9 + 5 * got.get("standard_error", 0))

    def test_a_function_of_a_long_sum_is_exact_while_that_is_affordable(self):
        got = self.ask(self.model(COINS), "summary(c = changes())")
        self.assertTrue(got["exact"])
        self.near(listed(got["summary"]["c"]), summary(binomial(99, 0.2)))

        more = ["--set", "N=40001"]
        got = self.ask("m.sep", "summary(c = changes()) using auto(effort = 0.01)", *more)
        found = got["summary"]["c"]
        self.assertFalse(got["exact"])
        self.near([found["mean"], found["sd"]], [8000, 80], 5 * found["standard_error"])
        self.near([found["standard_error"]], [found["sd"] / math.sqrt(got["ess"])], 0.01)
        query = ["--query", "summary(changes())", *more]
        self.assertIn("from draws", self.sepset("check", "m.sep", *query).stdout)
        self.assertIn("use auto", self.refusal("run", "m.sep", *query, "--engine", "jt", status=3))

    def test_an_image_past_the_exact_limit(self):
        query = "mean(e = bonds(), m = abs(mean(s))) using auto(effort = 0.2)"
        got = self.ask(self.model(ISING), query)
        self.assertEqual((got["engine"], got["exact"], got["converged"]), ("gibbs", False, True))
        self.near([got["mean"]["e"]], [ONSAGER], 5 * got["standard_error"])
        self.assertTrue(0.02 < got["mean"]["m"] < 0.05)
        self.assertEqual(self.ask("m.sep", query, "--threads", 1), got)
        # Where sampling would be slow, the beliefs of the edges do.
        got = self.ask("m.sep", "mean(e = bonds()) using auto(effort = 0.001)")
        self.assertEqual(got["engine"], "bp")
        self.near([got["mean"]["e"]], [math.tanh(0.25)], 1e-4)

    def test_chains_that_disagree_have_not_converged(self):
        # A run this short makes no cluster moves.
        query = "mean(mean(s)) using gibbs(sweeps = 90)"
        got = self.ask(self.model(ISING), query, "--set", "J=0.7")
        self.assertFalse(got["converged"])

    def test_arrays(self):
        text, posterior = random_model(1, loops=1)
        steps = "[x[i + 1] - x[i] for i in 0..6]"
        got = self.ask(self.model(text), f"summary(x, x > 0, d = {steps}, c = x - mean(x))")
        self.assertEqual(list(got["summary"]), ["x", "x > 0", "d", "c"])
        for name, size, element in [
            ("x", 8, lambda x, i: x[i]),
            ("x > 0", 8, lambda x, i: x[i] > 0),
            ("d", 7, lambda x, i: x[i + 1] - x[i]),
            ("c", 8, lambda x, i: x[i] - sum(x) / 8),
        ]:
            self.assertEqual(len(got["summary"][name]), size)
            for i, found in enumerate(got["summary"][name]):
                chances = distribution(posterior, lambda x, i=i, f=element: f(x, i))
                self.near(listed(found), summary(chances))

    def test_an_array_keeps_its_labels(self):
        text = "type Town = {Oslo, Rome}\nvar up[Town] : bool\n"
        text += "plate t in Town { up[t] ~ [0.75, 0.25] }"
        got = self.ask(self.model(text), "mean(cost = 8 * up)")
        self.assertEqual(got["mean"], {"cost": {"Oslo": 2, "Rome": 2}})

    def test_a_quantile_at_an_exact_tie_is_the_lower_value(self):
        text = "var a : 1..40\nvar b : 0..9\na ~ Uniform()\nb ~ Uniform()\n"
        got = self.ask(self.model(text), "summary(a, b)")["summary"]
        self.assertEqual(got["a"]["quantiles"], {"0.025": 1, "0.5": 20, "0.975": 39})
        got = self.ask("m.sep", "summary(-a, b / 10)")["summary"]
        self.assertEqual(got["-a"]["quantiles"], {"0.025": -40, "0.5": -21, "0.975": -2})
        self.assertEqual(got["b / 10"]["quantiles"]["0.5"], 0.4)

    def test_only_a_possible_state_needs_a_value(self):
        self.model("var a, b : 0..2\nrequire a > b\n")
        for engine in ["auto", "enumerate", "bp", "importance", "gibbs"]:
            with self.subTest(engine=engine):
                got = self.ask("m.sep", f"mean(r = b / a, s = sqrt(a - b - 1)) using {engine}")
                self.near(got["mean"].values(), [1 / 6, 1 / 3], 0.05)
                for target in ["a / b", "sqrt(b - 1) * a"]:
                    error = self.refusal(
                        "run", "m.sep", "--query", f"mean({target}) using {engine}"
                    )
                    self.assertIn(f"'{target}' needs a value", error)
                    self.assertIn("b = 0", error)

    def test_a_fault_inside_a_long_sum_names_its_place(self):
        text = COINS + "fn total() = sum(log(z[t] + (t != 70)) for t in 0..<N)\n"
        for query in ["mean(total())", "mean(abs(total())) using gibbs"]:
            error = self.refusal("run", self.model(text), "--query", query)
            self.assertIn("when z[70] = 0", error)

    def test_parameters_and_observed_numbers(self):
        text = "param p : probability\nvar c[5] : bool\nvar y : real\nobserve y = 2.5\n"
        text += (
            "plate i in 0..4 { c[i] ~ Bernoulli(p) }\nplate i in 0..3 { observe c[i] = i > 0 }\n"
        )
        for engine, delta in [("auto", 1e-6), ("gibbs", 0.1)]:
            got = self.ask(self.model(text), f"mean(v = y * c[4] + p) using {engine}")
            self.near([got["mean"]["v"]], [2.5 * 0.75 + 0.75], delta)


class RareValues(TargetTest):
    BRIEFLY = " using auto(effort = 0.1)"

    def close(self, found, error, wanted, ratio):
        self.near([found], [wanted], 5 * error)
        self.assertLess(error, ratio * wanted)

    def test_draws_meet_a_rare_cause(self):
        for evidence, chance in [("", 2e-6), (" | siren", 1e-6 / (1e-6 + 0.001 * (1 - 2e-6)))]:
            got = self.ask(self.model(LOANS), f"mean(e = excess(){evidence}){self.BRIEFLY}")
            self.close(got["mean"]["e"], got["standard_error"], chance * EXCESS, 0.05)

    def test_the_error_of_weighted_draws_is_their_spread_over_seeds(self):
        query = "mean(e = excess()) using auto(effort = 0.02)"
        runs = [self.ask(self.model(LOANS), query, "--seed", seed) for seed in range(16)]
        squares = [((r["mean"]["e"] - 2e-6 * EXCESS) / r["standard_error"]) ** 2 for r in runs]
        self.assertTrue(0.2 < sum(squares) / len(runs) < 2.5, squares)

    def test_a_value_that_no_draw_met_cannot_pass_a_bound(self):
        for target in ["excess()", "sqrt(excess())^2 / 2", "exp(20 * quake) + sum(d)"]:
            for engine in ["auto(effort = 0.1)", "gibbs"]:
                with self.subTest(target=target, engine=engine):
                    self.model(f"{LOANS}assert mean({target}) < 1.5 using {engine}\n")
                    self.assertIn("assertion failed", self.refusal("check", "m.sep", status=1))
        self.sepset("check", self.model(f"{LOANS}assert mean(excess()) < 5{self.BRIEFLY}\n"))

    def test_a_summary_has_the_mean_that_mean_gives(self):
        target = "t = 1e9 * quake + sum(owed * d) / 1e4"
        wanted = self.ask(self.model(LOANS), f"mean({target})")
        self.assertTrue(wanted["exact"])
        found = self.ask("m.sep", f"summary({target}){self.BRIEFLY}")["summary"]["t"]
        self.assertEqual(found["mean"], wanted["mean"]["t"])
        self.near([found["sd"] / (1e9 * math.sqrt(2e-6))], [1], 0.1)
        self.assertFalse(self.ask("m.sep", f"summary({target}) using gibbs")["converged"])

    def test_a_rare_addend_past_the_exact_limit(self):
        self.model(PLANT)
        for targets, wanted in [
            ("t = 1e9 * meltdown + 10 * sum(c)", 2600 + 120),
            ("t = 1e9 * meltdown, 10 * sum(c)", 2600),
            ("t = [0, 10, 1e9][damage]", 1300 + 1.6),
        ]:
            with self.subTest(targets=targets):
                query = f"mean({targets}){self.BRIEFLY}"
                got = self.ask("m.sep", query)
                self.close(got["mean"]["t"], got["standard_error"], wanted, 0.05)

    def test_a_common_cause_past_the_exact_limit(self):
        got = self.ask(self.model(PLANT), f"mean(t = sum(k) > 20){self.BRIEFLY}")
        self.close(got["mean"]["t"], got["standard_error"], 0.02, 0.25)
        got = self.ask("m.sep", f"summary(t = sum(k)){self.BRIEFLY}")["summary"]["t"]
        self.close(got["mean"], got["standard_error"], 40 * (0.02 * 0.95 + 0.98 * 0.013), 0.25)

    def test_the_mean_of_a_condition_is_its_probability(self):
        self.model("var x[2000] : bool\nplate i in 0..<2000 { x[i] ~ Bernoulli(1e-7) }\n")
        got = self.ask("m.sep", "mean(t = sum(x) >= 3)")
        self.assertTrue(got["exact"])
        self.near([got["mean"]["t"] / (math.comb(2000, 3) * 1e-21)], [1], 1e-3)

    def test_only_addends_that_cancel_are_rounded_to_zero(self):
        text = "var a, b, c : bool\na ~ Bernoulli(1e-9)\nb ~ Bernoulli(1e-8)\n"
        text += "c ~ Bernoulli(0.7)\nassert mean(a and b) > 0\nassert mean(a * b - a) < 0\n"
        text += "assert mean(a * b - 1e-9 * a) != 0\nassert mean(3 * c - 2.1) == 0\n"
        self.sepset("check", self.model(text))


class Information(TargetTest):
    def test_one_spin_does_not_order_an_image(self):
        self.model(ISING)
        near_critical = ["--set", "J=0.39"]
        got = self.ask("m.sep", "information(s[30, 30], about = s[5, 5])", *near_critical)
        self.assertLess(got["information"]["s[30,30]"], 0.01)
        got = self.ask("m.sep", "mean(s[30, 30] | s[5, 5] = 1)", *near_critical)
        self.near(got["mean"].values(), [0], 0.1)

    def test_conditionals_that_miss_the_marginals_have_not_converged(self):
        self.model(ISING + "plate p in G { energy -0.01 * s[p] }\n")
        query = "information(s[2, 2], about = s[0, 0]) using bp"
        for coupling, converged in [(0.1, True), (0.4, False)]:
            options = ["--set", "n=4", "--set", f"J={coupling}"]
            got = self.ask("m.sep", query, *options)
            self.assertEqual(got["converged"], converged)
            self.assertTrue(self.ask("m.sep", "mean(s) using bp", *options)["converged"])

    def test_an_element_is_not_ranked_against_itself(self):
        got = self.ask(self.model(COINS), "information(about = z[0])")["information"]["z"]
        self.near(got[:2], [0, 1 + 0.8 * math.log2(0.8) + 0.2 * math.log2(0.2)])

    def test_against_enumeration(self):
        for seed, engine in enumerate([*EXACT, "bp", "gibbs"]):
            text, posterior = random_model(seed, loops=0 if engine == "bp" else 2)
            for about in [[], [2], [0, 7], [6]]:
                with self.subTest(engine=engine, about=about):
                    setting = ", ".join(f"x[{i}]" for i in about)
                    setting = setting and f", about = [{setting}]"
                    got = self.ask(self.model(text), f"information(x{setting}) using {engine}")
                    wanted = [entropy(posterior, [i]) for i in range(8)]
                    for i in range(8 if about else 0):
                        wanted[i] += entropy(posterior, about) - entropy(posterior, [i, *about])
                    self.near(got["information"]["x"], wanted, 0.03 if engine == "gibbs" else 1e-9)
                    self.assertEqual(got["exact"], engine != "gibbs")

    def test_the_text_ranks_all_other_variables(self):
        lines = self.sepset("run", self.model(GARDEN), "--query", "information(about = puddles)")
        self.assertEqual(
            [line.split()[0] for line in lines.stdout.splitlines()[1:]], ["wet", "rain"]
        )

    def test_too_many_states_are_refused(self):
        query = "information(z[0], about = z)"
        self.assertIn(
            "joint states", self.refusal("run", self.model(COINS), "--query", query, status=3)
        )


class Assertions(TargetTest):
    def check(self, text, *options, status=0):
        return self.sepset("check", self.model(text), *options, status=status).stderr

    def test_each_comparison(self):
        for relation, outcomes in {
            "<": [1, 1, 0],
            "<=": [1, 0, 0],
            ">": [0, 1, 1],
            ">=": [0, 0, 1],
            "==": [1, 0, 1],
            "!=": [0, 1, 0],
        }.items():
            lines = [f"probability(wet == yes) {relation} {b}\n" for b in ["0.25", "0.26", "0.27"]]
            text = "".join(f"assert {no}{line}" for no in ["", "not "] for line in lines)
            errors = self.check(GARDEN + text, status=1)
            failed = [int(f"m.sep:{6 + k}:1:" in errors) for k in range(6)]
            self.assertEqual(failed, outcomes + [1 - one for one in outcomes], relation)
            self.assertEqual(errors.count("the probability is 0.26\n"), 3)

    def test_kinds_evidence_and_engines(self):
        text = GARDEN + "const limit = 0.7\nassert probability(rain == yes | wet = yes) < limit\n"
        text += "assert log_z(| wet = yes) == log(0.26) using ve\nassert log_z() == 0\n"
        text += "assert mean(puddles) == 0.325\nassert mean(puddles^2) < 0.8 using gibbs\n"
        self.check(text)
        self.check(text, "--observe", "rain=yes")
        self.assertIn("0.6923", self.check(text, "--set", "limit=0.69", status=1))

    def test_which_commands_evaluate_them(self):
        self.model(GARDEN + "assert mean(puddles) > 1\n")
        self.write("rows.csv", "wet\nyes\n")
        for command in [["check"], ["run"], ["run", "--cases", "rows.csv"]]:
            self.assertIn("the mean is 0.325", self.refusal(*command, "m.sep", status=1))
        self.assertIn(
            "the mean is 0.325", self.sepset("test", "m.sep", "--update", status=1).stdout
        )
        for command in [["graph"], ["fmt"], ["indep", "--list"]]:
            self.sepset(*command, "m.sep")

    def test_an_approximate_answer_needs_its_error_to_spare(self):
        wet = GARDEN + "assert probability(wet == yes) "
        self.check(wet + "< 0.33 using gibbs")
        self.assertIn("to spare", self.check(wet + "< 0.285 using gibbs", status=1))
        self.assertIn("converged", self.check(wet + "< 0.99 using gibbs(sweeps = 4)", status=1))
        self.assertIn("only an exact", self.check(wet + "== 0.26 using gibbs", status=1))
        errors = self.check(IMAGE + "assert mean(x[0, 0]) < 5 using bp", status=1)
        self.assertIn("without a standard error", errors)
        # Mean field proves a lower bound only.
        self.check(IMAGE + "assert log_z() > -1000 using mean_field")
        self.check(IMAGE + "assert log_z() < 1e6 using mean_field", status=1)

    def test_one_without_an_answer_does_not_pass(self):
        text = GARDEN + "assert probability(rain == yes | wet = no, puddles = 2) < 2\n"
        self.assertIn("m.sep:6:8 cannot be checked", self.check(text, status=3))

    def test_parameters_are_fitted_to_the_models_own_evidence(self):
        text = "param p : probability\nvar c[5] : bool\nplate i in 0..4 { c[i] ~ Bernoulli(p) }\n"
        claim = "assert probability(c[4]) > 0.74\n"
        self.assertIn("fit", self.check(text + claim, status=2))
        self.check(text + claim + "plate i in 0..3 { observe c[i] = i > 0 }\n")
        got = self.ask("m.sep", "probability(c[4])", "--observe", "c[3]=false")
        self.near([got["value"]], [0.5], 1e-6)

    def test_each_run_of_a_sweep_is_checked(self):
        self.model(GARDEN + "const most = 1\nassert probability(wet == yes) < most\n")
        lines = self.sepset("run", "m.sep", "--sweep", "most=[0.2, 0.3]", status=1).stdout
        self.assertEqual(
            ["error" in json.loads(line) for line in lines.splitlines()], [True, False]
        )

    def test_layout(self):
        self.model(GARDEN + "assert not mean( puddles|wet=yes )<=-1 using gibbs( sweeps=9 )\n")
        self.sepset("fmt", "m.sep")
        wanted = "assert not mean(puddles | wet = yes) <= -1 using gibbs(sweeps = 9)\n"
        self.assertTrue(self.read("m.sep").endswith(wanted), self.read("m.sep"))


class WithOtherFeatures(TargetTest):
    QUERIES = (
        "query m = mean(x[0] * x[3], total = sum(x))\nquery s = summary(x[1], gap = x[0] - x[7])\n"
        "query v = summary(x[2])\nquery i = information(x[0], x[7], about = x[3])\n"
    )

    def test_cases_agree_with_single_runs(self):
        self.model(random_model(2, loops=2)[0] + self.QUERIES)
        rows = [("2", "0"), ("", "-1"), ("0", "")]
        self.write("rows.csv", "x[4],x[5]\n" + "".join(f"{a},{b}\n" for a, b in rows))
        schema = json.loads((ROOT / "schema/answers.schema.json").read_text())

        def numbers(value):
            if isinstance(value, dict):
                return [x for part in value.values() for x in numbers(part)]
            return [] if isinstance(value, str) else [value]

        for engine in ["auto", "ve"]:
            lines = self.sepset("run", "m.sep", "--cases", "rows.csv", "--engine", engine).stdout
            for row, line in zip(rows, map(json.loads, lines.splitlines()), strict=True):
                jsonschema.validate(line, schema)
                seen = [f"--observe=x[{4 + k}]={cell}" for k, cell in enumerate(row) if cell]
                alone = self.json("run", "m.sep", *seen)
                self.near(numbers(line["queries"]), numbers(alone["queries"]))
        jsonschema.validate(self.json("run", "m.sep", "--engine", "gibbs"), schema)

    def test_a_column_does_not_give_its_own_answer_away(self):
        self.write("rows.csv", "puddles\n2\n")
        queries = ["--query", "mean(d = puddles)", "--query", "information(about = puddles)"]
        got = json.loads(
            self.sepset("run", self.model(GARDEN), "--cases", "rows.csv", *queries).stdout
        )
        self.near([got["queries"]["mean"]["mean"]["d"]], [0.325])
        self.assertGreater(got["queries"]["information"]["information"]["wet"], 0.4)

    def test_conditions_interventions_slices_and_imports(self):
        self.write("base.sep", COINS)
        self.model(
            'import "base.sep"\nassert mean(sum(z[0..2]) | do(z[0] = 1)) == 1 + 0.8 + 0.68\n'
        )
        self.sepset("check", "m.sep")
        got = self.ask("m.sep", "summary(t = sum(z[0..1]) | z[0] + z[1] >= 1)")["summary"]["t"]
        self.near(listed(got), summary({1: 1 / 3, 2: 2 / 3}))
        got = self.ask("m.sep", "information(z[0], z[2], about = z[3] | do(z[1] = 0))")
        self.assertEqual(got["information"]["z[0]"], 0)
        self.assertGreater(got["information"]["z[2]"], 0.1)

    def test_csv(self):
        query = "summary(-max(puddles, 1) | wet = yes)"
        text = self.sepset("run", self.model(GARDEN), "--query", query, "--format", "csv").stdout
        rows = list(csv.DictReader(io.StringIO(text)))
        self.assertEqual([row["state"] for row in rows], ["mean", "sd", *LEVELS])
        self.assertEqual({row["variable"] for row in rows}, {"'-max(puddles, 1)"})
        self.near([float(row["value"]) for row in rows], [-1.5, 0.5, -2, -2, -1])
        self.assertIn("UAI", self.refusal("run", "m.sep", "--query", query, "--format", "uai"))

    def test_an_arrays_summary_is_a_file_with_a_last_axis(self):
        query = ["--query", "q = summary(x, half = x / 2)", "--set", "n=3"]
        got = self.json("run", self.model(IMAGE), *query)["queries"]["q"]["summary"]
        self.sepset("run", "m.sep", *query, "--out", "out")
        for name in ["x", "half"]:
            header, _, data = (self.folder / f"out/q.{name}.npy").read_bytes()[10:].partition(b"\n")
            self.assertEqual(ast.literal_eval(header.decode())["shape"], (3, 3, 5))
            wanted = [x for row in got[name] for one in row for x in listed(one)]
            self.assertEqual(list(struct.unpack("<45d", data)), wanted)
            self.assertTrue((self.folder / f"out/q.{name}.png").exists())

    def test_stored_answers_pass_for_another_seed_and_fail_for_another_model(self):
        for query in [
            "summary(t = 1000 + sum(z))",
            "summary(t = 1000 + sum(z)) using gibbs",
            "mean(t = 1000 + sum(z)) using gibbs",
            "information(z[1], about = z[0])",
        ]:
            with self.subTest(query=query):
                text = COINS.replace("100", "12") + f"query q = {query}\n"
                self.sepset("test", self.model(text), "--update")
                self.sepset("test", "m.sep", "--seed", 9)
                self.sepset("test", self.model(text.replace("0.8, 0.2", "0.6, 0.4")), status=1)
                (self.folder / "m.expected.json").unlink()

    def test_a_large_summary_is_stored_in_brief(self):
        text = COINS.replace("100", "2000") + "query q = summary(z, twice = 2 * z)\n"
        self.sepset("test", self.model(text), "--update")
        self.assertEqual(self.read("m.expected.json").count('"digest"'), 2)
        self.sepset("test", "m.sep")
        self.sepset("test", self.model(text.replace("2 * z", "2.001 * z")), status=1)

    def test_compare(self):
        self.model(random_model(2, loops=2)[0] + self.QUERIES)
        got = self.json("compare", "m.sep", "--engine", "ve", "--engine", "gibbs")["queries"]
        for name in "msvi":
            exact, sampled = got[name]["engines"]
            self.assertLess(exact["worst_error"], 1e-10)
            self.assertTrue(0 < sampled["worst_error"] < 0.3)

    def test_a_time_limit_leaves_the_draws_so_far(self):
        query = "mean(e = bonds()) using gibbs(sweeps = 100000000, burn_in = 20)"
        got = self.ask(self.model(ISING), query, "--time-limit", 1)
        self.assertTrue(got["stopped"])
        self.near([got["mean"]["e"]], [ONSAGER], 0.1)


if __name__ == "__main__":
    unittest.main()
