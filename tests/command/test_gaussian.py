"""The gaussian engine, against dense algebra in covariance form with 80 digits."""

import decimal
import math
import random
import unittest
from decimal import Decimal
from statistics import NormalDist
from typing import Any

from harness import CommandTest

decimal.getcontext().prec = 80
SEEDS = 18
# So many more targets that variances come from selected inversion, and not from solves.
CROWD = "\nvar crowd[500] : real\nplate i in 0..<500 { factor exp(-crowd[i]^2 * 3.1415926535898) }"
Form = dict[str, float]


class Dense:
    """A joint normal that grows by one variable at a time, and is conditioned likewise."""

    def __init__(self) -> None:
        self.mean: dict[str, Decimal] = {}
        self.cov: dict[str, dict[str, Decimal]] = {}
        self.log_z = 0.0

    def add(self, name: str, form: Form, offset: float = 0, sd: float = 0) -> None:
        terms = [(v, Decimal(str(c))) for v, c in form.items()]
        row = {u: sum((c * self.cov[v][u] for v, c in terms), Decimal()) for u in self.mean}
        for u, value in row.items():
            self.cov[u][name] = value
        row[name] = sum((c * row[v] for v, c in terms), Decimal(str(sd)) ** 2)
        self.cov[name] = row
        self.mean[name] = sum((c * self.mean[v] for v, c in terms), Decimal(str(offset)))

    def observe(self, name: str, value: float | Decimal) -> None:
        row, miss = dict(self.cov[name]), Decimal(str(value)) - self.mean[name]
        if row[name] < 1e-50:
            return
        self.log_z -= float(miss**2 / row[name]) / 2 + math.log(2 * math.pi * float(row[name])) / 2
        for u, shared in row.items():
            gain = shared / row[name]
            self.mean[u] += gain * miss
            for v in row if gain else ():
                self.cov[u][v] -= gain * row[v]

    def square(self, form: Form) -> None:
        """Adds the energy form^2 / 2."""
        name = f"square {len(self.mean)}"
        self.add(name, form, sd=1)
        self.observe(name, 0)
        self.log_z += math.log(2 * math.pi) / 2

    def moments(self, name: str) -> tuple[float, float]:
        return float(self.mean[name]), math.sqrt(max(float(self.cov[name][name]), 0.0))


def spelt(form: Form, offset: float = 0) -> str:
    return " + ".join([f"({offset})", *(f"({c}) * {v}" for v, c in form.items())])


class GaussianTest(CommandTest):
    def answers(self, text: str, *queries: str, exact: bool = True) -> list[Any]:
        lines = [f"query q{k} = {query}" for k, query in enumerate(queries)]
        found = self.json("run", self.write("m.sep", "\n".join([text, *lines])))["queries"]
        for answer in found.values():
            # Where the evidence leaves no number hidden, tables do.
            self.assertIn(answer["engine"], ("gaussian", "jt"), text)
            self.assertEqual(answer["exact"], exact, text)
        return list(found.values())

    def near(self, got: float, wanted: float, what: str = "", share: float = 1e-7) -> None:
        self.assertAlmostEqual(got, wanted, delta=share * max(abs(wanted), 1e-300), msg=what)

    def check(self, answer: Any, name: str, wanted: tuple[float, float], what: str = "") -> None:
        array, _, index = name.rstrip("]").partition("[")
        summary = answer["summary"].get(name) or answer["summary"][array]
        summary = summary[int(index)] if isinstance(summary, list) else summary
        mean, sd = summary["mean"], summary["sd"]
        slack = 1e-7 * wanted[1] if wanted[1] > 1e-20 else 1e-6
        self.assertAlmostEqual(sd, wanted[1], delta=slack, msg=f"sd of {name} in {what}")
        slack += 1e-12 * abs(wanted[0])
        self.assertAlmostEqual(mean, wanted[0], delta=slack, msg=f"mean of {name} in {what}")

    def refused(self, text: str, query: str) -> str:
        return self.sepset("run", self.write("m.sep", text), "--query", query, status=3).stderr


class Networks(GaussianTest):
    def network(self, rng: random.Random, scales: list[float]) -> tuple[str, Dense, list[str]]:
        """Some variables are defined, and some observed, at values that the model allows."""
        names = [f"v{k}" for k in range(rng.randint(3, 12))]
        lines, dense = [f"var {', '.join(names)} : real"], Dense()
        truth: dict[str, float] = {}
        for k, name in enumerate(names):
            parents = rng.sample(names[:k], min(k, rng.randint(1, 3)))
            form = {v: rng.choice([1, 1, -1, 0.5, 2, -0.75]) for v in parents}
            offset, sd = rng.randint(-3, 3), rng.choice(scales + [0] * (2 if k else 0))
            mean = spelt(form, offset)
            lines.append(f"{name} ~ Normal({mean}, {sd})" if sd else f"{name} := {mean}")
            dense.add(name, form, offset, sd)
            noise = rng.randint(-2, 2) if sd >= 0.1 else 0
            truth[name] = offset + sum(c * truth[v] for v, c in form.items()) + noise
        for name in names:
            # The density of an implied value depends on which one is left out.
            if rng.random() < 0.3 and dense.cov[name][name] > 1e-50:
                lines.append(f"observe {name} = {truth[name]}")
                dense.observe(name, truth[name])
        return "\n".join(lines), dense, names

    def test_random_networks(self) -> None:
        for seed in range(SEEDS):
            rng = random.Random(seed)
            scales = [1e-3, 1, 1e3] if seed % 3 == 0 else [0.5, 1, 3]
            text, dense, names = self.network(rng, scales)
            some = rng.sample(names, 3)
            listed = ", ".join(names + ["crowd"] * (seed % 2))
            text += CROWD * (seed % 2)
            summary, log_z, covariance = self.answers(
                text, f"summary({listed})", "log_z()", f"covariance({', '.join(some)})"
            )
            for name in names:
                self.check(summary, name, dense.moments(name), text)
            self.assertAlmostEqual(log_z["value"], dense.log_z, delta=1e-6, msg=text)
            for i, a in enumerate(some):
                for j, b in enumerate(some):
                    delta = 1e-6 * (dense.moments(a)[1] + 1e-4) * (dense.moments(b)[1] + 1e-4)
                    got = covariance["covariance"][i][j]
                    self.assertAlmostEqual(got, float(dense.cov[a][b]), delta=delta, msg=text)

    def test_the_energy_of_a_map_is_that_of_the_marginal(self) -> None:
        text = "var a, b, s, y : real\na ~ Normal(1, 2)\nb ~ Normal(a, 3)\ns := a + 2 * b\n"
        text += "y ~ Normal(s, 1)\nobserve y = 4"
        for targets in (["a"], ["s"], ["a", "b"], ["a", "b", "s"]):
            dense = Dense()
            dense.add("a", {}, 1, 2)
            dense.add("b", {"a": 1}, 0, 3)
            dense.add("s", {"a": 1, "b": 2})
            dense.add("y", {"s": 1}, 0, 1)
            dense.observe("y", 4)
            (found,) = self.answers(text, f"map({', '.join(targets)})")
            for name in targets:
                self.near(found["assignment"][name], float(dense.mean[name]))
                dense.observe(name, dense.mean[name])
            self.near(found["energy"], -dense.log_z, str(targets))

    def test_spellings(self) -> None:
        for term in (
            "energy (x - 1)^2 / 2",
            "energy x * x / 2 - x",
            "energy abs(x - 1)^2 / 2",
            "energy 2 * (abs(1 - x) / 2)^2",
            "energy sqrt((x - 1)^2 + 3)^2 / 2",
            "factor 3 * exp(-(x - 1)^2 / 2) / 2",
            "plate i in 0..1 { energy if i == 0 then x^2 / 2 else -x }",
            "energy sum((x - i)^2 for i in 0..2) / 6",
        ):
            self.check(self.answers(f"var x : real\n{term}", "summary(x)")[0], "x", (1, 1), term)

    def test_rows_of_a_multivariate_normal(self) -> None:
        self.write("y.csv", "1,\n")
        text = "var m[2], y[1, 2] : real\nm ~ MultiNormal([0, 1], [[4, 2], [2, 2]])\n"
        text += "y[0] ~ MultiNormal(m, [[1, 0], [0, 1]])\nobserve y[0, 0] = 1"
        for query in ("summary(m)", "summary(m, y)"):
            self.check(self.answers(text, query)[0], "m[1]", (1.4, math.sqrt(1.2)))

    def test_a_regression_on_many_columns(self) -> None:
        rng, dense, width = random.Random(1), Dense(), 12
        rows = [[rng.randint(-3, 3) for _ in range(width)] for _ in range(20)]
        text = f"const X = {rows}\nvar b[{width}], y[20] : real\n"
        text += f"plate k in 0..<{width} {{ b[k] ~ Normal(0, 2) }}\nplate i in 0..<20 {{\n"
        text += f"y[i] ~ Normal(sum(X[i, k] * b[k] for k in 0..<{width}), 0.5) }}\n"
        for k in range(width):
            dense.add(f"b[{k}]", {}, 0, 2)
        for i, row in enumerate(rows):
            dense.add(f"y[{i}]", {f"b[{k}]": c for k, c in enumerate(row)}, 0, 0.5)
        for i in range(15):
            text += f"observe y[{i}] = {i % 4}\n"
            dense.observe(f"y[{i}]", i % 4)
        summary, log_z = self.answers(text, "summary(b, y)", "log_z()")
        for name in dense.mean:
            self.check(summary, name, dense.moments(name))
        self.near(log_z["value"], dense.log_z)


class Series(GaussianTest):
    def series(self, seed: int, upto: int) -> tuple[str, Dense]:
        """Three states a step, which may be defined, tied by energies, or share a constant."""
        rng, dense, steps = random.Random(seed), Dense(), 7
        start = rng.choice([1, 5, 1e6])
        lines = [f"var m, e[{steps}], a[{steps}], b[{steps}], y[{steps}] : real"]
        recipes: dict[str, tuple[Form, float]] = {
            "e": ({}, rng.choice([1, 0.01])),
            "a": ({"a[t - 1]": rng.choice([1, 0.9]), "e[t]": 1}, rng.choice([0, 0, 0.5, 1e-4])),
            "b": ({"b[t - 1]": 1, "a[t - 1]": 1, "e[t]": 0.5}, rng.choice([0, 0, 0.25])),
            "y": ({"b[t]": 1, "m": rng.choice([0, 1])}, rng.choice([0, 2, 2])),
        }
        if recipes["y"][1] == 0:
            recipes["y"][0]["e[t]"] = 2
        for name in ("m", "a[0]", "b[0]"):
            sd = 1 if name == "m" else start
            lines.append(f"{name} ~ Normal(3, {sd})")
            dense.add(name, {}, 3, sd)
        for name, (form, sd) in recipes.items():
            right = f"~ Normal({spelt(form)}, {sd})" if sd else f":= {spelt(form)}"
            lines.append(f"plate t in {int(name in 'ab')}..<{steps} {{ {name}[t] {right} }}")
        for t in range(steps):
            for name, (form, sd) in recipes.items():
                at = {
                    v.replace("t - 1", str(t - 1)).replace("t", str(t)): c for v, c in form.items()
                }
                if t or name not in "ab":
                    dense.add(f"{name}[{t}]", at, 0, sd)
        if rng.random() < 0.4:
            lines.append(f"plate t in 1..<{steps} {{ energy (a[t] + a[t - 1])^2 / 2 }}")
            for t in range(1, steps):
                dense.square({f"a[{t}]": 1, f"a[{t - 1}]": 1})
        for t in range(steps):
            value = rng.randint(-9, 9) / 8
            if t == 2 or rng.random() < 0.7:
                lines.append(f"observe y[{t}] = {value}")
                if t <= upto:
                    dense.observe(f"y[{t}]", value)
        return "\n".join(lines), dense

    def test_smoothing_and_filtering(self) -> None:
        for seed in range(SEEDS // 2):
            text, dense = self.series(seed, 6)
            summary, log_z, filtered, one = self.answers(
                text + CROWD * (seed % 2),
                f"summary(m, e, a, b, y{', crowd' * (seed % 2)})",
                "log_z()",
                "filtered(a, b, y, on = y)",
                "filtered(b[4], on = y)",
            )
            for name in (name for name in dense.mean if " " not in name):
                self.check(summary, name, dense.moments(name), text)
            self.near(log_z["value"], dense.log_z, text)
            for t in range(7):
                partial = self.series(seed, t)[1]
                for name in (f"a[{t}]", f"b[{t}]", f"y[{t}]"):
                    self.check(filtered, name, partial.moments(name), "the filter of " + text)
                if t == 4:
                    self.check(one, "b[4]", partial.moments("b[4]"), text)

    def test_a_long_forecast(self) -> None:
        text = "const T = 2000\nvar a[T], b[T] : real\na[0] ~ Normal(1, 1)\nb[0] := 0\n"
        text += "plate t in 1..<T { a[t] ~ Normal(a[t - 1], 1)\nb[t] := b[t - 1] + a[t - 1] }"
        (found,) = self.answers(text, "summary(a, b)")
        for t in (1, 2, 700, 1999):
            self.check(found, f"a[{t}]", (1, math.sqrt(t + 1)))
            self.check(found, f"b[{t}]", (t, math.sqrt(t * (t + 1) * (2 * t + 1) / 6)))

    def test_a_state_that_decays_without_noise(self) -> None:
        text = "const T = 1200\nvar x[T], y[T] : real\nx[0] ~ Normal(0, 1)\n"
        text += "plate t in 1..<T { x[t] := x[t - 1] / 2 }\n"
        text += "plate t in 0..<T { y[t] ~ Normal(x[t], 1) }\nobserve y = [1 for t in 0..<T]"
        smoothed, filtered = self.answers(text, "summary(x)", "filtered(x, on = y)")
        self.check(smoothed, "x[0]", (6 / 7, math.sqrt(3 / 7)))
        self.check(filtered, "x[0]", (0.5, math.sqrt(0.5)))
        self.check(filtered, "x[1199]", (0, 0))

    def test_a_filter_needs_only_its_target_to_be_held(self) -> None:
        text = "var x[5], y[5] : real\nplate t in 0..<5 { y[t] ~ Normal(x[t], 2) }\n"
        text += "plate t in 2..<5 { energy (x[t] - 2 * x[t - 1] + x[t - 2])^2 }\n"
        (found,) = self.answers(text + "observe y = [3, 1, 4, 1, 5]", "filtered(x, on = y)")
        self.check(found, "x[0]", (3, 2))
        self.check(found, "x[1]", (1, 2))
        text += "observe y[2] = 1\nobserve y[3] = 1"
        self.assertIn("improper", self.refused(text, "filtered(x, on = y)"))


class Limits(GaussianTest):
    WALK = "var x[1000] : real\nplate t in 1..<1000 { energy (1 + t / 7) * (x[t] - x[t - 1])^2 }\n"
    GRID = "const G = grid(24, 31)\nvar x[G] : real\n"
    GRID += "plate (p, q) in edges(G) { energy (0.3 + p.row / 7) * (x[p] - x[q])^2 }\n"

    def test_improper_posteriors_are_named(self) -> None:
        three = "var a, b, c : real\nc ~ Normal(0, 1)\n"
        for text, words in (
            (three + "energy (0.3 * a - 0.7 * b)^2", "nothing holds 'a' and 'b' when"),
            (three + "energy a^2 + b", "nothing holds 'b';"),
            (three + "energy a^2 + b^2 - 3 * a * b", "falls without bound along 'a' and 'b'"),
            (three + "energy (0.1 + 0.2) * a^2 + 0.3 * b^2\nenergy -0.6 * a * b", "'a' and 'b'"),
            (self.WALK, "'x[0]'"),
            (self.GRID, "'x[0,0]'"),
        ):
            for query in ("log_z()", "map()"):
                message = self.refused(text, query)
                self.assertIn("improper", message, text)
                self.assertIn(words, message)

    def test_scales_far_apart_keep_their_digits(self) -> None:
        for wide, narrow in ((1e3, 1e-3), (1e6, 1e-6)):
            dense = Dense()
            dense.add("x", {}, 5, wide)
            dense.add("y", {"x": 0.3}, 0, narrow)
            dense.add("z", {"y": 1}, 0, wide)
            dense.observe("z", 7 * wide)
            text = f"var x, y, z : real\nx ~ Normal(5, {wide})\ny ~ Normal(0.3 * x, {narrow})\n"
            text += f"z ~ Normal(y, {wide})\nobserve z = {7 * wide}"
            summary, log_z = self.answers(text, "summary(x, y)", "log_z()")
            self.check(summary, "y", dense.moments("y"))
            self.near(log_z["value"], dense.log_z)
        self.assertIn("too nearly so", self.refused(text.replace("1e-06", "3e-9"), "log_z()"))

    def test_large_means_keep_their_digits(self) -> None:
        text = "var x, y : real\nx ~ Normal(1e9, 1)\ny ~ Normal(x, 1)\nobserve y = 1e9 + 1"
        self.near(self.answers(text, "log_z()")[0]["value"], -0.25 - math.log(4 * math.pi) / 2)

    def test_a_long_sum_may_hold_a_walk(self) -> None:
        text = "var x[300], total : real\nplate t in 1..<300 { energy (x[t] - x[t - 1])^2 / 2 }\n"
        text += "total := sum(x[t] for t in 0..<300)\nobserve total = 600"
        summary, log_z, rows = self.answers(text, "summary(x)", "log_z()", "sample(x)")
        self.check(summary, "x[0]", (2, math.sqrt(299 * 599 / 6 / 300)))
        self.near(log_z["value"], 299 * math.log(2 * math.pi) / 2 - math.log(300))
        self.near(sum(rows["samples"][0]["x"]), 600)

    def test_the_square_of_a_long_sum(self) -> None:
        text = "var x[399], y : real\nplate i in 0..<399 { x[i] ~ Normal(0, 1) }\n"
        text += "y ~ Normal(sum(x[i] for i in 0..<399), 1)\nobserve y = 40"
        summary, log_z, mode = self.answers(text, "summary(x)", "log_z()", "map(x[0])")
        self.check(summary, "x[7]", (0.1, math.sqrt(399 / 400)))
        self.near(log_z["value"], math.log(NormalDist(0, 20).pdf(40)))
        self.near(mode["energy"], math.log(2 * math.pi * 399 / 400) / 2 - log_z["value"])

    def test_redundant_and_contradictory_constraints(self) -> None:
        text = "var a, b, s, t : real\na ~ Normal(0, 1)\nb ~ Normal(0, 1)\ns := a + b\n"
        text += "t := 0.1 * a + 0.1 * b\nobserve s = 3\n"
        (found,) = self.answers(text + "observe t = 0.3", "summary(a)")
        self.check(found, "a", (1.5, math.sqrt(0.5)))
        self.assertIn("probability 0", self.refused(text + "observe t = 0.3001", "summary(a)"))

    def test_what_is_not_gaussian_is_named(self) -> None:
        for text, words in (
            ("var x : real\nenergy x^4", "m.sep:2:1 is not quadratic"),
            ("var x : real\nenergy abs(x) * abs(x - 1)", "not quadratic"),
            ("var x : positive\nenergy x^2", "'x' is hidden and not a 'real'"),
        ):
            self.assertIn(words, self.refused(text, "log_z()"))


class Functions(GaussianTest):
    PAIR = "var a, b, y : real\na ~ Normal(1, 3)\nb ~ Normal(0, 4)\n"
    PAIR += "y ~ Normal(a, 1e9)\nobserve y = 1\n"

    def test_comparisons_are_exact(self) -> None:
        cdf = NormalDist(1, 5).cdf
        cases = {
            "a > b": 1 - cdf(0),
            "a - b > 0 and 2 * b - 2 * a >= -6": cdf(3) - cdf(0),
            "abs(a - b) > 2": cdf(-2) + 1 - cdf(2),
            "not (a - b < 101)": math.erfc(20 / math.sqrt(2)) / 2,
        }
        found = self.answers(self.PAIR, *(f"probability({event})" for event in cases))
        for answer, (event, wanted) in zip(found, cases.items(), strict=True):
            self.near(answer["value"], wanted, event)
        (high,) = self.answers(self.PAIR + "var high : bool\nhigh := a > b", "marginals(high)")
        self.near(high["marginals"]["high"]["true"], 1 - cdf(0))

    def test_a_form_that_cancels_is_a_constant(self) -> None:
        text = self.PAIR + "var c : real\nc := a + b"
        events = {
            "0.1 * c + 0.2 * c - 0.3 * a - 0.3 * b >= 0": 1,
            "0.1 * a + 0.2 * a > 0.3 * a": 0,
            "a + b == 0.3 | c = 0.3": 1,
            "a + b != 0.3 | c = 0.3": 0,
            "a == 0.3 | c = 0.3": 0,
        }
        found = self.answers(text, *(f"probability({event})" for event in events))
        self.assertEqual([answer["value"] for answer in found], list(events.values()))

    def test_a_spread_whose_square_is_out_of_range(self) -> None:
        for unit in (1e-170, 1e170):
            (found,) = self.answers(self.PAIR, f"summary(t = {unit} * a)", exact=False)
            self.near(found["summary"]["t"]["sd"], 3 * unit, share=0.02)

    def test_other_functions_come_from_draws(self) -> None:
        (found,) = self.answers(self.PAIR, "probability(a > 1 and b > 0)", exact=False)
        self.assertAlmostEqual(found["value"], 0.25, delta=4 * found["standard_error"])
        (found,) = self.answers(self.PAIR + "var c : real\nc := a^2", "summary(a, c)", exact=False)
        self.check(found, "a", (1, 3))
        self.near(found["summary"]["c"]["mean"], 10, share=0.03)

    def test_draws_meet_the_constraints_and_the_moments(self) -> None:
        text = self.PAIR + "var s : real\ns := a + b\nobserve s = 6"
        rows = self.answers(text, "sample(a, b, count = 3000)")[0]["samples"]
        self.assertLess(max(abs(row["a"] + row["b"] - 6) for row in rows), 1e-9)
        spread = NormalDist.from_samples(row["a"] for row in rows)
        self.assertAlmostEqual(spread.mean, 2.8, delta=0.15)
        self.assertAlmostEqual(spread.stdev, 2.4, delta=0.1)


if __name__ == "__main__":
    unittest.main()
