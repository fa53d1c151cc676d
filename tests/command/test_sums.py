"""Long sums, counts and extremes, against plain dynamic programs."""

import bisect
import math
import operator
import random
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from harness import CommandTest

Law = dict[Any, float]


def fold(laws: Iterable[Law], join: Callable[[Any, Any], Any] = operator.add) -> Law:
    """The distribution of independent values, joined from the left."""
    total, *rest = laws
    for law in rest:
        joined: Law = defaultdict(float)
        for a, p in total.items():
            for b, q in law.items():
                joined[join(a, b)] += p * q
        total = joined
    return total


def expect(law: Law, function: Callable[[Any], float]) -> float:
    return math.fsum(p * function(value) for value, p in law.items())


def coins(n: int, p: float) -> str:
    return f"const n = {n}\nvar x[n] : bool\nplate i in 0..<n {{ x[i] ~ Bernoulli({p}) }}\n"


def log_binomial(n: int, k: int, p: float) -> float:
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return ways + k * math.log(p) + (n - k) * math.log1p(-p)


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


class Sums(CommandTest):
    def answers(self, text: str, *arguments: object) -> Any:
        return self.json("run", self.write("m.sep", text), *arguments)["queries"]

    def exact(self, text: str, *arguments: object) -> Any:
        found = self.answers(text, *arguments)
        for name, answer in found.items():
            self.assertTrue(answer["exact"], name)
        return found

    def close(self, found: float, wanted: float, share: float = 1e-8) -> None:
        self.assertLessEqual(abs(found - wanted), share * abs(wanted), (found, wanted))

    def test_random_weighted_sums(self) -> None:
        rng = random.Random(1)
        for _ in range(12):
            n = rng.choice([15, 30, 70])
            states = rng.choice([[0, 1], [-1, 0, 1], [0, 2, 7]])
            choices = rng.choice([[1], [1, -1], [2, 4, -6], [1, 3, 11], range(-9, 10)])
            weights = [rng.choice(choices) for _ in range(n)]
            unit = rng.choice([1, 1, 10, 3])
            rows = [[rng.randint(1, 9) for _ in states] for _ in range(n)]
            laws = [
                fold([{0: 1}, dict(zip(states, row, strict=True))], lambda _, s, w=w: w * s)  # type: ignore[misc]
                for w, row in zip(weights, rows, strict=True)
            ]
            law = fold(laws)
            law = {value: p / sum(law.values()) for value, p in law.items()}
            values = sorted(law)
            total = f"sum(w[i] / {unit} * x[i] for i in 0..<{n})"
            events: dict[str, Callable[[int], bool]] = {}
            for k in (values[2], values[-4], rng.choice(values)):
                events[f"{total} <= {k} / {unit}"] = k.__ge__
                events[f"1 - {total} == 1 - {k} / {unit}"] = k.__eq__
            events[f"{total} % 3 == 0"] = {v for v in values if v % (3 * unit) == 0}.__contains__
            text = (
                f"const w = {weights}\nconst r = {rows}\nvar x[{n}] : {states}\n"
                f"plate i in 0..<{n} {{ x[i] ~ normalize(r[i]) }}\n"
                f"query m = mean(far = abs({total}))\n"
            ) + "".join(f"query q{k} = probability({e})\n" for k, e in enumerate(events))
            with self.subTest(text):
                found = self.exact(text)
                self.close(found["m"]["mean"]["far"], expect(law, abs) / unit)
                for k, holds in enumerate(events.values()):
                    self.close(found[f"q{k}"]["value"], expect(law, holds))

    def test_a_count_of_thousands_in_little_memory(self) -> None:
        text = coins(2000, 0.3) + (
            "var total : 0..n\ntotal := sum(x)\nquery m = marginals(total)\n"
            "query best = map(total)\nquery tail = probability(sum(x) >= 1300)\n"
        )
        found = self.exact(text, "--memory", "64M")
        for k in (300, 600, 900):
            wanted = math.exp(log_binomial(2000, k, 0.3))
            self.close(found["m"]["marginals"]["total"][str(k)], wanted)
        self.assertEqual(found["best"]["assignment"]["total"], 600)
        tail = sum(math.exp(log_binomial(2000, k, 0.3)) for k in range(1300, 2001))
        self.close(found["tail"]["value"], tail)

    def test_terms_share_one_total(self) -> None:
        text = coins(600, 0.5) + (
            "require sum(x) >= 290\nrequire 600 - sum(x) >= 280\n"
            "query z = log_z()\nquery m = mean(square = sum(x)^2)\n"
        )
        found = self.exact(text, "--memory", "64M")
        law = {k: math.exp(log_binomial(600, k, 0.5)) for k in range(290, 321)}
        self.close(found["z"]["value"], math.log(sum(law.values())))
        self.close(found["m"]["mean"]["square"], expect(law, lambda k: k * k) / sum(law.values()))

    def test_a_count_along_a_chain(self) -> None:
        move = [[0.9, 0.1], [0.3, 0.7]]
        law: Law = {(0, 0): 1}
        for _ in range(199):
            before, law = law, defaultdict(float)
            for (state, count), p in before.items():
                for to in (0, 1):
                    law[to, count + to] += p * move[state][to]
        found = self.exact(
            f"var z[200] : 0..1\nz[0] ~ [1, 0]\nplate t in 1..<200 {{ z[t] ~ {move}[z[t - 1]] }}\n"
            "query q = probability(sum(z) > 100)\n"
        )
        self.close(found["q"]["value"], expect(law, lambda end: end[1] > 100))

    def test_a_count_follows_one_series_after_another(self) -> None:
        found = self.exact(
            "var z[3, 40] : bool\nplate k in 0..<40 {\n  z[0, k] ~ Bernoulli(0.5)\n"
            "  plate t in 1..2 { z[t, k] ~ Bernoulli(if z[t - 1, k] then 0.8 else 0.2) }\n}\n"
            "query q = probability(sum(z) == 70) using jt\n"
        )
        self.close(found["q"]["value"], fold([{0: 0.32, 1: 0.18, 2: 0.18, 3: 0.32}] * 40)[70])

    def test_a_count_does_not_cross_another_chain(self) -> None:
        for lag, more in (
            (2, "y ~ Bernoulli(sigmoid(sum(x[1..63] != x[0..62]) / 10))"),
            (8, "y ~ NoisyOr(0.01, 0.02, x)\nrequire sum(x) % 9 == 0"),
            (8, "require sum(x[1..63] != x[0..62]) % 9 == 0\ny := x[0]"),
        ):
            text = coins(64, 0.3) + f"plate i in {lag}..63 {{ energy x[i] != x[i - {lag}] }}\n"
            text += f"var y : bool\n{more}\nquery z = log_z(| y = true)\n"
            with self.subTest(more):
                plan = self.json("check", self.write("m.sep", text))["queries"]["z"]
                self.assertLess(plan["clique_entries"], 3e6)

    def test_the_mean_of_a_defined_sum_needs_no_helper(self) -> None:
        text = (
            "var p : [0.2, 0.6]\nvar x[3000] : bool\nvar total : 5..3005\np ~ Uniform()\n"
            "plate i in 0..<3000 { x[i] ~ Bernoulli(p) }\ntotal := 5 + sum(x)\n"
            "query m = mean(total)\nquery seen = mean(total | x[0] = true)\n"
            "query set = mean(total | do(total = 7))\n"
        )
        found = self.exact(text, "--stats")
        self.close(found["m"]["mean"]["total"], 1205)
        self.close(found["seen"]["mean"]["total"], 6 + 2999 * 0.5)
        self.close(found["set"]["mean"]["total"], 7)
        plan = self.json("check", "m.sep")
        self.assertLess(plan["queries"]["m"]["clique_entries"], 1e5)
        early = self.write("early.sep", "query first = mean(total)\n" + text)
        self.assertLess(self.json("check", early)["queries"]["first"]["clique_entries"], 1e5)
        narrow = self.write("narrow.sep", text.replace("5..3005", "5..3004"))
        self.assertIn("3005 is not a state of 'total'", self.refusal("run", narrow))

    def test_evidence_that_leaves_few_of_many_variables(self) -> None:
        head = coins(56, 0.3) + "var k : 0..50\nvar y : bool\nk ~ Uniform()\n"
        for value, k, count in (
            ("sum(x[0..<k])", 0, 0),
            ("sum(x[0..<k])", 3, 3),
            ("x[k]", 7, 1),
            ("sum(x[k..<k + 5])", 7, 5),
            ("if k > 0 then sum(x) else x[0]", 0, 1),
        ):
            with self.subTest(value):
                found = self.exact(
                    head + f"y ~ Bernoulli(sigmoid({value}))\nobserve k = {k}\n"
                    "query p = probability(y)\nquery z = log_z(| y = true)\n"
                    f"query none = probability(({value}) == 0)\n"
                )
                wanted = expect(fold([{0: 1.0}] + [{0: 0.7, 1: 0.3}] * count), sigmoid)
                self.close(found["p"]["value"], wanted)
                self.close(found["z"]["value"], math.log(wanted / 51))
                self.close(found["none"]["value"], 0.7**count)
        wrong = self.write("w.sep", head + "y ~ Bernoulli(2 * x[k])\nobserve k = 7\n")
        self.assertIn("x[7] = true", self.refusal("run", wrong, "--query", "marginals(y)"))

    def test_a_decimal_modulus_cuts_a_sum_short(self) -> None:
        found = self.exact(
            "var x[400] : {0, 0.5, 2}\nplate i in 0..<400 { x[i] ~ [0.998, 0.001, 0.001] }\n"
            "require sum(x) % 1.5 > 0\nquery z = log_z()\n"
        )
        law = fold([{0: 0.998, 1: 0.002}] * 400, lambda a, b: (a + b) % 3)
        self.close(found["z"]["value"], math.log(1 - law[0]))
        self.assertLess(self.json("check", "m.sep")["queries"]["z"]["clique_entries"], 1e5)

    def test_knapsack(self) -> None:
        rng = random.Random(2)
        items = [(rng.randint(5, 60), rng.randint(1, 99)) for _ in range(100)]
        best = [0] * 501
        for weight, value in items:
            for room in range(500, weight - 1, -1):
                best[room] = max(best[room], best[room - weight] + value)
        found = self.exact(
            f"const it = {[list(item) for item in items]}\nvar x[100] : bool\n"
            "require sum(it[i][0] * x[i] for i in 0..<100) <= 500\n"
            "energy -sum(it[i][1] * x[i] for i in 0..<100)\nquery q = map(x)\n"
        )
        self.close(found["q"]["energy"], -best[500])

    def test_extremes(self) -> None:
        found = self.exact(
            "var x[300] : 1..200\nplate i in 0..<300 { x[i] ~ Uniform() }\n"
            "query q = mean(most = max(x), least = min(x / 2))\n"
        )
        below = sum((k / 200) ** 300 for k in range(200))
        self.close(found["q"]["mean"]["most"], 200 - below)
        self.close(found["q"]["mean"]["least"], (1 + below) / 2)

    def test_a_plate_of_small_sums(self) -> None:
        found = self.exact(
            "var x[50, 15], y[50], odd[50] : bool\nplate i in 0..<50 {\n"
            "  plate j in 0..<15 { x[i, j] ~ Bernoulli(0.1) }\n"
            "  odd[i] := sum(x[i]) % 2 == 1\n  y[i] ~ Bernoulli(sigmoid(sum(x[i]) - i / 10))\n"
            "  observe y[i] = i % 2 == 0\n}\nquery z = log_z()\nquery m = mean(odd)\n"
        )
        law = fold([{0: 0.9, 1: 0.1}] * 15)
        log_z = 0.0
        for i in range(50):
            weights = {k: p * sigmoid((k - i / 10) * (-1) ** i) for k, p in law.items()}
            log_z += math.log(total := sum(weights.values()))
            self.close(found["m"]["mean"]["odd"][i], expect(weights, lambda k: k % 2) / total)
        self.close(found["z"]["value"], log_z)

    def test_a_few_weights_of_any_kind_are_exact(self) -> None:
        text = coins(60, 0.4) + (
            "var y : bool\nconst w = [if i < 20 then sqrt(2) else -log(2) for i in 0..<n]\n"
            "y ~ Bernoulli(sigmoid(sum(w * x)))\nquery q = probability(y)\n"
        )
        law = fold([fold([{0: 0.6, 1: 0.4}] * k) for k in (20, 40)], lambda a, b: (a, b))
        wanted = expect(law, lambda k: sigmoid(k[0] * math.sqrt(2) - k[1] * math.log(2)))
        self.close(self.exact(text)["q"]["value"], wanted)

    def test_arbitrary_weights_are_rounded_and_say_so(self) -> None:
        rng = random.Random(3)
        weights = [round(rng.gauss(0, 1), 8) for _ in range(30)]
        head = coins(30, 0.4) + f"const w = {weights}\nvar y : bool\n"
        found = self.answers(
            head + "y ~ Bernoulli(exp(sum(w * x) / 4 - 5))\nquery p = probability(y)\n"
        )["p"]
        wanted = math.exp(-5) * math.prod(0.6 + 0.4 * math.exp(w / 4) for w in weights)
        self.assertFalse(found["exact"])
        self.assertLess(found["rounding"], 1e-3)
        self.close(found["value"], wanted, found["rounding"] / 4)

        found = self.answers(head + "y := sum(w * x) > 1\nquery p = probability(y)\n")["p"]
        left, right = (
            fold({0: 0.6, w: 0.4} for w in half) for half in (weights[:15], weights[15:])
        )
        values = sorted(right)
        below = [0.0]
        for value in values:
            below.append(below[-1] + right[value])
        low, high = (
            expect(left, lambda a, c=c: 1 - below[bisect.bisect(values, c - a)])  # type: ignore[misc]
            for c in (1 + found["rounding"], 1 - found["rounding"])
        )
        self.assertTrue(low <= found["value"] <= high)

        # These would hang on the digits that rounding drops.
        for term in ("require sum(w * x) <= 1", "y := sum(w * x) == w[0]"):
            model = self.write("hard.sep", head + term + "\nquery z = log_z()\n")
            self.assertIn("needs a table", self.sepset("run", model, status=3).stderr)

    def test_only_answers_that_depend_on_a_rounded_sum_are_approximate(self) -> None:
        text = coins(30, 0.4) + (
            "var y, v : bool\nvar twice : real\nv ~ Bernoulli(0.1 + 0.5 * x[0])\ntwice := 2 * y\n"
            "y ~ Bernoulli(sigmoid(sum(sin(i + 1) * x[i] for i in 0..<n)))\n"
        )
        apart = ["probability(v)", "log_z()", "map(v)", "mean(v + x[0])"]
        tied = ["marginals(y)", "mean(twice)", "information(v, about = y)"]
        tied += ["log_z(| y = true)", "marginals(v | y or v)"]
        asked = "".join(f"query q{k} = {query}\n" for k, query in enumerate(apart + tied))
        found = self.answers(text + asked)
        for k, query in enumerate(apart + tied):
            self.assertEqual(found[f"q{k}"]["exact"], query in apart, query)
            self.assertEqual("rounding" in found[f"q{k}"], query in tied, query)
        self.close(found["q0"]["value"], 0.3)
        plans = self.json("check", "m.sep", "--query", "q0", "--query", "q4")["queries"]
        self.assertNotIn("rounding", plans["q0"])
        self.assertEqual(plans["q4"]["rounding"], found["q4"]["rounding"])

        # A standard error says nothing of the rounding.
        claims = "assert probability(v) == 0.3\nassert probability(y) < 0.9 using importance\n"
        error = self.sepset("check", self.write("a.sep", text + claims), status=1).stderr
        self.assertEqual(error.count("assertion failed"), 1)
        self.assertIn("an answer from a rounded sum cannot pass", error)


if __name__ == "__main__":
    unittest.main()
