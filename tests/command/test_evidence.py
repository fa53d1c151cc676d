"""Conditions as evidence, slices and interventions, against enumeration."""

import itertools
import json
import math
import random
import unittest

from harness import GARDEN, CommandTest

FLU = """\
var age : 0..4
var cough, fever, flu : bool
var risk : {low, medium, high}
age ~ [0.1, 0.2, 0.3, 0.25, 0.15]
flu ~ Bernoulli(0.05 + 0.04 * age)
cough ~ Bernoulli(if flu then 0.8 else 0.2)
fever ~ Bernoulli(if flu then 0.7 else 0.05)
risk := if age < 2 then low else if age < 4 then medium else high
"""
AGES = [0.1, 0.2, 0.3, 0.25, 0.15]
CHAIN = """\
const T = 6
var z[T] : 0..1
var y[T] : 0..2
z[0] ~ [0.6, 0.4]
plate t in 1..<T { z[t] ~ [[0.8, 0.2], [0.3, 0.7]][z[t - 1]] }
plate t in 0..<T { y[t] ~ [[0.6, 0.3, 0.1], [0.1, 0.4, 0.5]][z[t]]; observe y[t] = t % 3 }
"""


def coin(p, side):
    return p if side else 1 - p


def flu(event):
    return sum(
        AGES[age]
        * coin(0.05 + 0.04 * age, ill)
        * coin(0.8 if ill else 0.2, cough)
        * coin(0.7 if ill else 0.05, fever)
        for age in range(5)
        for ill, cough, fever in itertools.product((0, 1), repeat=3)
        if event(age, ill, cough, fever)
    )


class Network:
    """A random network x, with a plate y below it, and a random question about it."""

    SIZE = 4

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = [f"{array}[{i}]" for array in "xy" for i in range(self.SIZE)]
        self.text = f"var x[{self.SIZE}] : 0..2\nvar y[{self.SIZE}] : 0..1\n"
        self.terms = []
        for i in range(self.SIZE):
            parents = self.random.sample(range(i), min(i, self.random.randint(0, 2)))
            table = self.table(len(parents), 3)
            self.terms.append((parents, table))
            self.text += f"x[{i}] ~ {table}" + "".join(f"[x[{p}]]" for p in parents) + "\n"
        tables = [self.table(1, 2) for _ in range(self.SIZE)]
        self.terms += [([i], table) for i, table in enumerate(tables)]
        self.text += f"plate i in 0..<{self.SIZE} {{ y[i] ~ {tables}[i, x[i]] }}\n"

    def table(self, depth, states):
        if depth > 0:
            return [self.table(depth - 1, states) for _ in range(3)]
        cuts = [0, *sorted(self.random.sample(range(1, 10), states - 1)), 10]
        return [(b - a) / 10 for a, b in itertools.pairwise(cuts)]

    def condition(self):
        i, j = self.random.sample(range(self.SIZE), 2)
        k = self.random.randrange(2)
        return self.random.choice(
            [
                (f"x[{i}] >= {k + 1}", lambda s: s[i] >= k + 1),
                (f"x[{i}] != {k}", lambda s: s[i] != k),
                (f"x[{i}] == {k} and y[{j}]", lambda s: s[i] == k and s[4 + j]),
                (f"not (y[{i}] or x[{j}] == 2)", lambda s: not (s[4 + i] or s[j] == 2)),
                (f"x[{i}] < x[{j}] or y[{i}]", lambda s: s[i] < s[j] or s[4 + i]),
                (f"sum(x[{k}..2]) >= 3", lambda s: sum(s[k:3]) >= 3),
                (f"not any(y[{k}..<3])", lambda s: not any(s[4 + k : 7])),
                (f"y[{i}] and x[{i}] != x[{j}]", lambda s: s[4 + i] and s[i] != s[j]),
                (f"y[{i}] = {k}", lambda s: s[4 + i] == k),
            ]
        )

    def question(self):
        """What follows the bar, and the weight of each state under it."""
        chosen = self.random.sample(range(len(self.names)), self.random.randint(0, 2))
        forced = {v: self.random.randrange(2) for v in chosen}
        conditions = [self.condition() for _ in range(self.random.randint(1, 2))]
        weights = {}
        for state in itertools.product(*[range(3)] * self.SIZE, *[range(2)] * self.SIZE):
            if any(state[v] != value for v, value in forced.items()):
                continue
            if not all(holds(state) for _, holds in conditions):
                continue
            weights[state] = 1.0
            for v, (parents, table) in enumerate(self.terms):
                row = table
                for parent in parents:
                    row = row[state[parent]]
                weights[state] *= 1 if v in forced else row[state[v]]
        settings = [f"{self.names[v]} = {value}" for v, value in forced.items()]
        return settings, [text for text, _ in conditions], weights


def bar(settings, conditions):
    return ", ".join([f"do({', '.join(settings)})"] * bool(settings) + conditions)


def mean_of(weights, v):
    return sum(weight * state[v] for state, weight in weights.items()) / sum(weights.values())


class RandomQuestions(CommandTest):
    def check(self, seed, engine):
        network = Network(seed)
        settings, conditions, weights = network.question()
        model = self.write("m.sep", network.text)
        kinds = {"z": "log_z(", "best": "map(x, y", "mean": "mean(x, y", "draws": "sample(x, y"}
        given = "" if seed % 2 else " | " + bar(settings, conditions)
        arguments = ["run", model, "--engine", engine]
        for name, start in kinds.items():
            arguments += ["--query", f"{name} = {start}{given})"]
        if not given:
            arguments += [f"--do={setting}" for setting in settings]
            arguments += [f"--observe={condition}" for condition in conditions]
        if not weights:
            # Two values for one variable are a mistake; the rest is only impossible.
            values = [text.split(" = ") for text in settings + conditions if " = " in text]
            clash = len(dict(values)) < len(set(map(tuple, values)))
            error = self.refusal(*arguments, status=2 if clash else 3)
            self.assertRegex(error, "two different|as both" if clash else "probability 0")
            return False
        got = self.json(*arguments)["queries"]
        self.assertAlmostEqual(got["z"]["value"], math.log(sum(weights.values())), 10)
        self.assertAlmostEqual(got["best"]["energy"], -math.log(max(weights.values())), 10)
        for v, value in enumerate(got["mean"]["mean"]["x"] + got["mean"]["mean"]["y"]):
            self.assertAlmostEqual(value, mean_of(weights, v), 10)
        draw = got["draws"]["samples"][0]
        self.assertIn(tuple(draw["x"] + draw["y"]), weights)
        return True

    def test_exact_engines_agree_with_enumeration(self):
        answered = 0
        for seed in range(60):
            with self.subTest(seed=seed):
                answered += self.check(seed, ("auto", "ve", "enumerate")[seed % 3])
        self.assertGreater(answered, 40)

    def test_other_engines_agree_with_enumeration(self):
        engines = {
            "gibbs(sweeps = 20000)": 0.05,
            "importance(count = 40000)": 0.05,
            "gbp(width = 10)": 1e-6,
            "conditioning": 1e-10,
        }
        for seed in range(100, 106):
            network = Network(seed)
            settings, conditions, weights = network.question()
            model = self.write("m.sep", network.text)
            for engine, tolerance in engines.items() if weights else ():
                with self.subTest(seed=seed, engine=engine):
                    query = f"mean(x | {bar(settings, conditions)}) using {engine}"
                    for v, value in enumerate(self.ask(model, query)["mean"]["x"]):
                        self.assertAlmostEqual(value, mean_of(weights, v), delta=tolerance)


class EvidenceTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.flu = self.write("flu.sep", FLU)
        self.chain = self.write("chain.sep", CHAIN)

    def value(self, model, query, *arguments):
        return self.ask(model, query, *arguments)["value"]

    def cases(self, text, query, *arguments):
        done = self.sepset(
            "run", self.flu, "--cases", self.write("c.csv", text), "--query", query, *arguments
        )
        rows = [json.loads(line)["queries"] for line in done.stdout.splitlines()]
        return [next(iter(row.values()))["value"] for row in rows]


class Conditions(EvidenceTest):
    def test_named_states_compare_by_their_order(self):
        self.assertAlmostEqual(self.value(self.flu, "probability(risk >= medium)"), 0.7)
        self.assertAlmostEqual(self.value(self.flu, 'probability("medium" > risk)'), 0.3)
        self.assertAlmostEqual(self.value(self.flu, "probability(age == 2 | risk < high)"), 6 / 17)

    def test_another_tools_network(self):
        self.sepset("convert", self.write("g.sep", GARDEN), "g.bif")
        query = "probability(rain == yes | wet > no or rain == yes)"
        self.assertAlmostEqual(self.value("g.bif", query), 0.2 / 0.28)
        self.assertAlmostEqual(
            self.value("g.bif", "log_z()", "--observe", "wet >= yes"), -1.3470736
        )
        self.assertAlmostEqual(self.value("g.bif", "probability(rain == yes)", "--do=wet=yes"), 0.2)

    def test_a_later_layer_replaces_a_condition_on_one_variable(self):
        arguments = ["run", self.flu, "--observe", "age >= 3", "--json", "--query"]
        done = self.sepset(*arguments, "probability(age == 0 | age <= 1)")
        self.assertAlmostEqual(json.loads(done.stdout)["queries"]["probability"]["value"], 1 / 3)
        self.assertIn("replaces the evidence that was given for 'age'", done.stderr)

    def test_a_condition_on_several_stays_until_all_are_withdrawn(self):
        given = ("--observe", "cough or fever")
        self.assertAlmostEqual(self.value(self.flu, "probability(fever | not cough)", *given), 1)
        either = math.log(flu(lambda a, i, c, f: c or f))
        self.assertAlmostEqual(self.value(self.flu, "log_z(| cough = _)", *given), either)
        self.assertAlmostEqual(self.value(self.flu, "log_z(| cough = _, fever = _)", *given), 0)

    def test_one_part_guards_another(self):
        query = "log_z(| age > 0 and [1, 0, 0, 1][age - 1] == 1 and flu)"
        wanted = math.log(flu(lambda a, i, c, f: i and a in (1, 4)))
        self.assertAlmostEqual(self.value(self.flu, query), wanted)

    def test_wide_conditions(self):
        model = self.write("w.sep", "var x[300] : bool\nplate i in 0..<300 { x[i] ~ [0.99, 0.01] }")
        tail = 1 - sum(math.comb(300, k) * 0.01**k * 0.99 ** (300 - k) for k in range(3))
        for condition, wanted in [
            ("sum(x) >= 3", tail),
            ("any(x)", 1 - 0.99**300),
            ("not any(x[100..<300])", 0.99**200),
            ("all(x[i] or x[i + 1] for i in [0, 2, 4])", (1 - 0.99**2) ** 3),
        ]:
            self.assertAlmostEqual(self.value(model, f"log_z(| {condition})"), math.log(wanted))

    def test_impossible_evidence_names_the_condition(self):
        for given, named in [
            ("age > 7, cough", ": the condition 'age > 7' is impossible"),
            ("age >= 3, risk = low, flu", ": age >= 3 and risk = low cannot"),
            ("flu or fever, not flu, fever = false, cough", "and the condition 'flu or fever' can"),
            (
                "do(age = 0), risk > low",
                "under do(age = 0), the evidence has probability 0: risk >",
            ),
        ]:
            error = self.refusal("run", self.flu, "--query", f"log_z(| {given})", status=3)
            self.assertIn(named, error)

    def test_cases_keep_a_condition_when_planned_once_and_when_not(self):
        def wanted(given):
            return flu(lambda a, i, c, f: i and given(c, f)) / flu(lambda a, i, c, f: given(c, f))

        rows = [wanted(lambda c, f: c or f), wanted(lambda c, f: f and not c)]
        for engine in ("auto", "enumerate"):
            options = ("--observe", "cough or fever", "--engine", engine)
            got = self.cases("cough,fever\n?,?\nfalse,\n", "probability(flu)", *options)
            for value, row in zip(got, rows, strict=True):
                self.assertAlmostEqual(value, row)

    def test_a_fit_explains_a_condition(self):
        text = "param p : probability\nvar x[4] : 0..2\nplate i in 0..3 { x[i] ~ Binomial(2, p) }\n"
        model = self.write("f.sep", text + "observe x[0] = 0")
        # With q = 1 - p, the likelihoods are q^2 (1 - q^2) and q^2 (1 - q^6).
        for condition, q in [("x[1] >= 1", 0.5**0.5), ("sum(x[1..3]) > 0", 0.25 ** (1 / 6))]:
            fit = self.json("fit", model, "--observe", condition)["fit"]
            self.assertAlmostEqual(fit["parameters"]["p"], 1 - q, 4)

    def test_a_condition_on_what_is_given_is_not_explained(self):
        text = "param p : probability\nvar a : 0..2\nvar b : bool\n"
        model = self.write("f.sep", text + "a ~ Binomial(2, p)\nb ~ Bernoulli(p)\n")
        cases = self.write("c.csv", "b\ntrue\nfalse\nfalse\nfalse\n")
        arguments = ("fit", model, "--cases", cases, "--observe", "a >= 1", "--given", "a")
        self.assertAlmostEqual(self.json(*arguments)["fit"]["parameters"]["p"], 0.25, 4)

    def test_data_after_the_bar_is_used(self):
        self.write("least.csv", "3\n1\n")
        text = 'data least = array("least.csv")\nquery q = log_z(| age >= least[0])\n'
        self.assertEqual(self.sepset("run", self.write("m.sep", FLU + text)).stderr, "")

    def test_a_condition_ties_its_variables_for_separation(self):
        query = "separated(cough, fever | flu, observed)"
        self.assertTrue(self.value(self.flu, query, "--observe", "age >= 3"))
        self.assertFalse(self.value(self.flu, query, "--observe", "cough or fever"))

    def test_a_tie_within_a_condition_passes_a_test(self):
        model = self.write("t.sep", "var a : 0..2\na ~ Uniform()\nquery q = map(a | a >= 1)\n")
        self.sepset("test", model, "--update")
        stored = json.loads(self.read("t.expected.json"))
        best = stored["queries"]["q"]["assignment"]
        for state, status in [(3 - best["a"], 0), (0, 1)]:
            best["a"] = state
            self.write("t.expected.json", json.dumps(stored))
            self.sepset("test", model, status=status)


class Slices(EvidenceTest):
    def test_targets_are_keyed_by_element(self):
        whole = self.ask(self.chain, "mean(z)")["mean"]["z"]
        part = self.ask(self.chain, "mean(z[1..<3], z[5..5])")["mean"]
        self.assertEqual(list(part), ["z[1]", "z[2]", "z[5]"])
        self.assertAlmostEqual(part["z[2]"], whole[2])

    def test_evidence(self):
        for sliced, spelt in [
            ("y[3..5] = _", "y[3] = _, y[4] = _, y[5] = _"),
            ("y[1..<3] = [2, 0]", "y[1] = 2, y[2] = 0"),
            ("y[2..<2] = []", "y[0] = 0"),
        ]:
            wanted = self.value(self.chain, f"log_z(| {spelt})")
            self.assertEqual(self.value(self.chain, f"log_z(| {sliced})"), wanted)
            self.assertEqual(self.value(self.chain, "log_z()", "--observe", sliced), wanted)

    def test_expressions_equal_their_comprehensions(self):
        self.write("a.csv", "1,2,3,4\n5,6,7,8\n9,1,2,3\n")
        start = (
            'data a = array("a.csv")\nconst w = [3, 1, 4, 1, 5, 9, 2]\n'
            "var k : 1..2\nvar x[2, 4] : 0..1\nvar u[1..4] : 0..1\nenergy 0.01 * a[0, 0]\n"
        )
        for sliced, spelt in [
            ("sum(w[k - 1..k + 2])", "sum(w[k + i] for i in -1..2)"),
            ("sum(w[2 * k..<2 * (k + 1)])", "w[2 * k] + w[2 * k + 1]"),
            ("sum(x[0, k..k + 1])", "x[0, k] + x[0, k + 1]"),
            ("sum(x[0..1, t] * a[1..2, 3])", "x[0, t] * a[1, 3] + x[1, t] * a[2, 3]"),
            ("sum(a[t, 1..<3] * x[1, t..t + 1])", "a[t, 1] * x[1, t] + a[t, 2] * x[1, t + 1]"),
            ("a[1..2, 1..3][x[0, 0], t]", "a[1 + x[0, 0], 1 + t]"),
            ("sum(x[1, 0..<t]) * k", "sum(x[1, i] for i in 0..<t) * k"),
            ("sum(u[2..4] * w[4..6])", "5 * u[2] + 9 * u[3] + 2 * u[4]"),
            ("sum(a[k - 1..k, t..t + 1])", "sum(a[k - i, t + j] for i in 0..1, j in 0..1)"),
        ]:
            with self.subTest(sliced):
                texts = [f"plate t in 0..2 {{ energy 0.1 * ({e}) }}" for e in (sliced, spelt)]
                got = [self.value(self.write("m.sep", start + text), "log_z()") for text in texts]
                self.assertAlmostEqual(got[0], got[1], 12)

    def test_a_slice_of_data_keeps_its_states_and_blanks(self):
        self.write("d.csv", "day,sky\n1,rain\n2,sun\n3,\n4,rain\n")
        text = 'data d = records("d.csv")\nvar s[4] : {sun, rain}\n'
        text += "plate i in 0..3 { s[i] ~ [0.75, 0.25] }\nobserve s[0..2] = d.sky[1..3]\n"
        self.assertAlmostEqual(self.value(self.write("m.sep", text), "log_z()"), math.log(3 / 16))

    def test_lists_of_variables(self):
        self.assertTrue(
            self.json("indep", self.chain, "y[0..1]", "y[3..<T]", "--given=z[2]")["value"]
        )
        self.assertFalse(self.json("indep", self.chain, "y[0..3]", "y[4]", "--given=z[2]")["value"])


class Interventions(EvidenceTest):
    def test_arrays_and_slices(self):
        prior = 0.6 * 0.6 + 0.4 * 0.1
        for given, wanted in [
            ("do(y = 0)", 1),
            ("do(y[1..5] = [0, 0, 1, 1, 2])", prior),
            ("y = _, y[0] == 0, do(z[1..<T] = 1)", prior),
            ("do(z = [0, 0, 0, 1, 1, 1])", 0.6 * 0.3 * 0.1 * 0.1 * 0.4 * 0.5),
        ]:
            self.assertAlmostEqual(self.value(self.chain, f"log_z(| {given})"), math.log(wanted))
        self.assertAlmostEqual(self.value(self.chain, "log_z()", "--do", "y=2"), 0)

    def test_a_definition_is_dropped(self):
        self.assertAlmostEqual(self.value(self.flu, "probability(age == 0 | do(risk = high))"), 0.1)

    def test_a_later_layer_ends_it(self):
        seen = self.value(self.flu, "probability(flu | cough)")
        self.assertAlmostEqual(self.value(self.flu, "probability(flu)", "--do=cough=true"), 0.136)
        self.assertEqual(self.value(self.flu, "probability(flu | cough)", "--do=cough=true"), seen)

    def test_continuous_variables(self):
        text = "var a : bool\nvar v[2] : real\nvar b : bool\na ~ Bernoulli(0.3)\n"
        text += "v ~ MultiNormal([a, 0], [[1, 0.5], [0.5, 1]])\nb ~ Bernoulli(sigmoid(v[0]))\n"
        model = self.write("m.sep", text)
        self.assertAlmostEqual(self.value(model, "probability(a and b | do(v = [0, 4]))"), 0.15)
        self.assertIn("shares a distribution", self.refusal("run", model, "--do", "v[0]=1"))

    def test_undirected_terms(self):
        model = self.write("m.sep", FLU + "factor 1 + cough\n")
        self.assertIn("undirected term", self.refusal("run", model, "--do", "cough=true"))
        self.assertAlmostEqual(self.value(model, "probability(cough | do(flu = true))"), 1.6 / 1.8)

    def test_factors_without_directions(self):
        self.sepset("convert", self.flu, "flu.uai")
        self.assertIn("read as undirected", self.refusal("run", "flu.uai", "--do", "v3=1"))

    def test_a_fit_comes_first(self):
        text = "param p : probability\nvar x[4] : bool\nvar other : bool\n"
        text += "plate i in 0..3 { x[i] ~ Bernoulli(p) }\nother ~ Bernoulli(p)\n"
        model = self.write("m.sep", text + "observe x = [1, 0, 0, 0]")
        self.assertAlmostEqual(self.value(model, "probability(other)", "--do=x[0]=false"), 0.25, 5)

    def test_cases(self):
        for engine in ("auto", "enumerate"):
            options = ("--do", "flu=true", "--engine", engine)
            for value in self.cases("cough\ntrue\nfalse\n", "probability(age == 0)", *options):
                self.assertAlmostEqual(value, 0.1)
        error = self.refusal("run", self.flu, "--cases", "c.csv", "--do", "cough=true")
        self.assertIn("'cough' is intervened on, but the cases observe it", error)

    def test_a_sweep(self):
        options = (
            "--query=log_z()",
            "--do=y[1..<T]=0",
            "--observe=z[0] < z[1]",
            "--sweep=T=[2, 5]",
        )
        rows = self.sepset("run", self.chain, *options).stdout.splitlines()
        values = [json.loads(row)["queries"]["log_z"]["value"] for row in rows]
        self.assertEqual([round(math.exp(value), 12) for value in values], [0.072, 0.072])

    def test_filtering(self):
        given = "do(z[2] = 0), y[4] >= 1"
        got = self.ask(self.chain, f"filtered(z, on = y | {given})")["marginals"]["z"]
        later = self.value(self.chain, f"probability(z[4] == 1 | {given}, y[5] = _)")
        self.assertAlmostEqual(got[4]["1"], later)

    def test_separation_in_the_mutilated_graph(self):
        model = self.write("g.sep", "var w, x, y, u\nw -> x -> y; x <-> u; u -> y")
        self.assertFalse(self.value(model, "separated(w, y | x)"))
        self.assertTrue(self.value(model, "separated(w, y | do(x))"))
        self.assertTrue(self.value(model, "separated(x, u | do(x))"))
        self.assertFalse(self.value(model, "separated(x, y | do(x))"))
        self.assertTrue(self.json("indep", model, "w", "y", "--given", "do(x)")["value"])

    def test_the_picture_lacks_the_arrows(self):
        before, after = (
            len(self.json("graph", self.flu, *given)["edges"]) for given in ([], ["--do=flu=true"])
        )
        self.assertEqual(after, before - 1)

    def test_do_is_no_reserved_word(self):
        model = self.write("v.sep", FLU.replace("flu", "do"))
        self.assertAlmostEqual(self.value(model, "log_z(| do)"), math.log(0.136))
        self.assertAlmostEqual(self.value(model, "probability(cough | do(do = true))"), 0.8)
        model = self.write("f.sep", FLU + "fn do(n) = age >= n\n")
        self.assertAlmostEqual(self.value(model, "log_z(| do(n = 3))"), math.log(0.4))
        self.assertAlmostEqual(self.value(model, "log_z(| do(age = 3))"), 0)


def integral(f, low, high, steps=2000):
    """By Simpson's rule."""
    h = (high - low) / steps
    inner = sum((4 if k % 2 else 2) * f(low + k * h) for k in range(1, steps))
    return (f(low) + inner + f(high)) * h / 3


def log_sum(logs):
    logs = list(logs)
    top = max(logs)
    return top + math.log(sum(math.exp(x - top) for x in logs))


def above(x, mean, sd):
    return math.erfc((x - mean) / sd / math.sqrt(2)) / 2


def log_poisson(k, rate):
    return k * math.log(rate) - rate - math.lgamma(k + 1)


def log_binomial(k, n, p):
    return math.log(math.comb(n, k)) + k * math.log(p) + (n - k) * math.log1p(-p)


class Censoring(CommandTest):
    CLINIC = FLU + (
        "var temp : real\nvar visits : int\n"
        "temp ~ if flu then Normal(39, 0.7) else Laplace(37, 0.5)\n"
        "visits ~ Poisson(1 + 2 * flu)\n"
    )

    def log_masses(self, domain, distribution, conditions):
        queries = "".join(f"query q{k} = log_z(| {c})\n" for k, c in enumerate(conditions))
        model = self.write("m.sep", f"var x : {domain}\nx ~ {distribution}\n{queries}")
        return [query["value"] for query in self.json("run", model)["queries"].values()]

    def test_each_count_against_its_masses(self):
        counts = {
            "Poisson(2.5)": lambda k: log_poisson(k, 2.5),
            "Poisson(1500)": lambda k: log_poisson(k, 1500),
            "Binomial(3000, 0.4)": lambda k: log_binomial(k, 3000, 0.4),
            "NegativeBinomial(3, 2)": lambda k: math.log((k + 1) * 0.16) + k * math.log(0.6),
        }
        ranges = {
            "x >= 3": (3, 3000),
            "3 < x": (4, 3000),
            "x != 0": (1, 3000),
            "x < 2.5": (0, 2),
            "not (x > 0)": (0, 0),
            "x > -4": (0, 3000),
            "x >= 1, x <= 6, x < 5": (1, 4),
            "x > 1190 and x <= 1510": (1191, 1510),
            "x >= 2900": (2900, 3000),
        }
        for distribution, log_mass in counts.items():
            logs = [log_mass(k) for k in range(3001)]
            got = self.log_masses("int", distribution, ranges)
            for value, (text, (low, high)) in zip(got, ranges.items(), strict=True):
                with self.subTest(distribution=distribution, condition=text):
                    self.assertAlmostEqual(value, log_sum(logs[low : high + 1]), places=7)

    def test_each_density_against_its_integral(self):
        densities = {
            "Normal(0.2, 2)": lambda x: math.exp(-((x - 0.2) ** 2) / 8) / math.sqrt(8 * math.pi),
            "Laplace(-1, 2)": lambda x: math.exp(-(x + 1) / 2) / 4,
            "Cauchy(1, 2)": lambda x: 2 / math.pi / (4 + (x - 1) ** 2),
            "StudentT(2, 0, 1)": lambda x: (2 + x * x) ** -1.5,
            "Uniform(-1, 4)": lambda x: 0.2,
            "Exponential(3)": lambda x: 3 * math.exp(-3 * x),
            "Gamma(2, 3)": lambda x: 9 * x * math.exp(-3 * x),
            "Weibull(2, 0.5)": lambda x: 8 * x * math.exp(-4 * x * x),
            "LogNormal(0, 1)": lambda x: (
                x and math.exp(-(math.log(x) ** 2) / 2) / x / math.tau**0.5
            ),
            "Beta(2, 3)": lambda x: 12 * x * (1 - x) ** 2,
        }
        conditions = ["x > 0.3 and x < 0.8", "x <= 0.3", "x >= 0.8"]
        for distribution, density in densities.items():
            with self.subTest(distribution=distribution):
                masses = [math.exp(x) for x in self.log_masses("real", distribution, conditions)]
                self.assertAlmostEqual(masses[0], integral(density, 0.3, 0.8))
                self.assertAlmostEqual(sum(masses), 1)
                below = math.exp(self.log_masses("probability", distribution, ["x < 0.3"])[0])
                self.assertAlmostEqual(below, integral(density, 0, 0.3) / integral(density, 0, 1))

    def test_far_tails(self):
        for distribution, condition, wanted in [
            ("Gamma(2, 3)", "x > 1000", math.log(3001) - 3000),
            ("Gamma(2, 3)", "x > 1000 and x < 2000", math.log(3001) - 3000),
            ("Beta(500, 1)", "x < 0.01", 500 * math.log(0.01)),
            ("Normal(0, 1)", "x > 100", -5000 - math.log(100.009998 * math.tau**0.5)),
        ]:
            self.assertAlmostEqual(self.log_masses("real", distribution, [condition])[0], wanted)

    def test_it_weighs_the_parents(self):
        model = self.write("m.sep", self.CLINIC)
        ill = above(38, 39, 0.7) * (1 - 8.5 * math.exp(-3))
        ill *= flu(lambda age, ill, cough, fever: ill and age >= 3 and (cough or fever))
        well = math.exp(-2) / 2 * (1 - 2.5 * math.exp(-1))
        well *= flu(lambda age, ill, cough, fever: not ill and age >= 3 and (cough or fever))
        for given, options in [
            ("temp > 38, visits >= 3, age >= 3, cough or fever", []),
            ("temp > 38 and (cough or fever) and not (visits < 3 or age < 3)", []),
            ("temp > 38, visits > 2 and age > 2", ["--observe=temp > 30 and (cough or fever)"]),
            ("temp = _, temp > 38, visits > 2, age > 2, cough or fever", ["--observe=temp=36"]),
        ]:
            got = self.ask(model, f"probability(flu | {given})", *options)
            self.assertTrue(got["exact"])
            self.assertAlmostEqual(got["value"], ill / (ill + well))

    def test_each_element_is_filtered_at_its_step(self):
        text = CHAIN + "var u[T] : real\nplate t in 0..<T { u[t] ~ Normal(z[t] + t, 1) }\n"
        model = self.write("m.sep", text)
        got = self.ask(model, "filtered(z, on = u | all(u[t] > t for t in 0..<T))")
        alone = self.ask(model, "probability(z[1] == 1 | u[0] > 0, u[1] > 1)")
        self.assertAlmostEqual(got["marginals"]["z"][1]["1"], alone["value"])

    def test_a_fit_counts_the_survivors(self):
        model = self.write(
            "m.sep",
            "param rate : positive\nvar t[5] : positive\nobserve t[0..2] = [1, 2, 4]\n"
            "plate i in 0..<5 { t[i] ~ Gamma(1, rate) }\n",
        )
        got = self.ask(model, "log_z()", "--observe=all(t[i] > 6.5 for i in 3..4)")
        self.assertAlmostEqual(got["value"], 3 * math.log(3 / 20) - 3)

    def test_what_is_refused(self):
        more = "var free, pair[2] : real\npair ~ MultiNormal([0, 0], [[1, 0], [0, 1]])\n"
        model = self.write("m.sep", self.CLINIC + more)
        for given, status, words in [
            ("temp > 38 or cough", 3, "needs a Gaussian model"),
            ("temp > visits", 3, "needs a Gaussian model"),
            ("visits != 2", 3, "needs a Gaussian model"),
            ("free > 0", 3, "needs a Gaussian model"),
            ("pair[0] > 0", 3, "needs a Gaussian model"),
            ("visits < 0", 3, "visits < 0"),
            ("temp > 39, temp < 38", 3, "temp < 38"),
        ]:
            self.assertIn(
                words, self.refusal("run", model, f"--query=log_z(| {given})", status=status)
            )
        model = self.write("m.sep", self.CLINIC + "var hot : bool\nhot := temp > 39\n")
        self.assertEqual(self.ask(model, "probability(hot | temp > 38)")["engine"], "gibbs")


class Amounts(CommandTest):
    def loans(self, amount):
        return self.write(
            "m.sep",
            f"const owed = [{amount} for i in 0..<40]\nvar d[40] : bool\n"
            "plate i in 0..<40 { d[i] ~ Bernoulli(0.05) }\nfn loss() = sum(owed * d)\n",
        )

    def test_cents_make_a_chain(self):
        totals = {0: 1.0}
        for i in range(40):
            before, totals = totals, {total: 0.95 * p for total, p in totals.items()}
            for total, p in before.items():
                total += 10 + 35 * (i % 3)
                totals[total] = totals.get(total, 0) + 0.05 * p
        model = self.loans("0.1 + 0.35 * (i % 3)")
        got = self.ask(model, "probability(loss() > 0.9)")
        self.assertTrue(got["exact"])
        self.assertAlmostEqual(got["value"], sum(p for total, p in totals.items() if total > 90))
        got = self.ask(model, "log_z(| loss() == 0.3)")
        self.assertAlmostEqual(got["value"], math.log(totals[30]))

    def test_an_event_without_a_chain_is_drawn(self):
        model = self.loans("1 + sqrt(i + 2) / 100")
        got = self.ask(model, "probability(loss() > 2.5)")
        self.assertEqual((got["kind"], got["exact"]), ("probability", False))
        wanted = 1 - sum(math.exp(log_binomial(k, 40, 0.05)) for k in range(3))
        self.assertLess(abs(got["value"] - wanted), 5 * got["standard_error"])
        self.assertLess(got["standard_error"], 0.01)
        self.sepset("check", model, "--query=probability(loss() > 2.5)")
        message = self.sepset("run", model, "--query=mean(loss() | loss() > 2.5)", status=3).stderr
        self.assertIn("divided by probability(loss() > 2.5)", message)


class Targets(CommandTest):
    def test_a_new_layout_keeps_the_stored_answers(self):
        query = 'query a = summary([age+k for k in 0..2], (risk=="low")+ # "why"\n age, age*2)\n'
        model = self.write("m.sep", FLU + query)
        self.sepset("test", model, "--update")
        self.sepset("fmt", model)
        self.assertIn("age + k", self.read(model))
        self.sepset("test", model)
        self.write(model, self.read(model).replace("age * 2", "2 * age"))
        self.assertIn("age*2: expected, but missing", self.sepset("test", model, status=1).stdout)

    def test_an_expression_withholds_no_column(self):
        rows = self.write("rows.csv", "age\n4\n")
        done = self.sepset(
            "run", self.write("m.sep", FLU), "--cases", rows, "--query=mean(age+0, age*flu)"
        )
        got = json.loads(done.stdout)["queries"]["mean"]["mean"]
        self.assertAlmostEqual(got["age+0"], 4)
        self.assertAlmostEqual(got["age*flu"], 4 * 0.21)

    def test_slips_get_a_hint_that_works(self):
        for line, hint in [
            ("observe age >= 3", "'require'"),
            ("observe not cough", "'require'"),
            ("observe cough or fever", "'require'"),
            ("observe age == 3", "write '='"),
            ("query q = marginals(flu | cough = true or fever = true)", "compares with '=='"),
            ("query q = mean(age = 2)", "'==' compares"),
        ]:
            self.assertIn(hint, self.refusal("check", self.write("m.sep", FLU + line)))


if __name__ == "__main__":
    unittest.main()
