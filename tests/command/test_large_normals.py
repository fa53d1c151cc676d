"""A MultiNormal of over 100 dimensions, against dense algebra in covariance form."""

import json
import math
import random
import unittest
from typing import Any

from harness import CommandTest

Matrix = list[list[float]]
SIZES = (12, 104)  # with the factor written out, and with it computed
HEAD = """data x = array("x.json")
data values = array("y.json")
const N = len(x)
fn kernel(i, j) = exp(-(x[i] - x[j])^2 / (2 * reach^2))
fn matrix(extra) = [[kernel(i, j) + extra * (i == j) for j in 0..<N] for i in 0..<N]
"""
ROW = "var y[N] : real\nobserve y = values\n"
PLAIN = ROW + "y ~ MultiNormal([0 for _ in 0..<N], matrix(0.09))\n"


def condition(cov: Matrix, mean: list[float], seen: list[Any]) -> tuple[list[Any], float]:
    """The mean and sd of each element given those that are seen, and the log density of these."""
    cov, mean, log_z = [row[:] for row in cov], mean[:], 0.0
    for k, value in enumerate(seen):
        if value is None:
            continue
        pivot, miss = cov[k][:], value - mean[k]
        log_z -= (miss**2 / pivot[k] + math.log(2 * math.pi * pivot[k])) / 2
        for i, entry in enumerate(pivot):
            gain = entry / pivot[k]
            mean[i] += gain * miss
            cov[i] = [a - gain * b for a, b in zip(cov[i], pivot, strict=True)]
    return [(m, math.sqrt(max(cov[i][i], 0))) for i, m in enumerate(mean)], log_z


class LargeNormals(CommandTest):
    def points(self, n: int, level: float = 0) -> None:
        rng = random.Random(n)
        self.x = [rng.uniform(0, 10) for _ in range(n)]
        self.y = [
            level + math.sin(x) + rng.gauss(0, 0.3) if i % 10 else None
            for i, x in enumerate(self.x)
        ]
        self.write("x.json", json.dumps(self.x))
        self.write("y.json", json.dumps(self.y))

    def kernel(self, extra: float, reach: float = 1) -> Matrix:
        return [
            [math.exp(-(((a - b) / reach) ** 2) / 2) + extra * (a == b) for b in self.x]
            for a in self.x
        ]

    def model(self, text: str, reach: str = "const reach = 1") -> str:
        return self.write("m.sep", f"{reach}\n{HEAD}{text}")

    def agree(self, model: str, cov: Matrix, mean: list[float]) -> None:
        moments, log_z = condition(cov, mean, self.y)
        queries = ("--query", "s = summary(y)", "--query", "z = log_z()")
        found = self.json("run", model, *queries)["queries"]
        self.assertTrue(found["s"]["exact"])
        self.assertAlmostEqual(found["z"]["value"], log_z, delta=1e-6)
        for got, wanted, seen in zip(found["s"]["summary"]["y"], moments, self.y, strict=True):
            self.assertAlmostEqual(got["mean"], wanted[0], delta=1e-6)
            self.assertAlmostEqual(got["sd"], wanted[1] if seen is None else 0, delta=1e-6)

    def test_regression(self) -> None:
        for n in SIZES:
            self.points(n)
            self.agree(self.model(PLAIN), self.kernel(0.09), [0] * n)

    def test_a_covariance_from_an_observed_variable(self) -> None:
        self.points(104)
        model = self.model(PLAIN, "var reach : positive\nobserve reach = 2")
        self.agree(model, self.kernel(0.09, 2), [0] * 104)

    def test_a_hidden_trend_far_from_zero(self) -> None:
        text = ROW + "var a, b, trend[N] : real\na ~ Normal(1e6, 3)\nb ~ Normal(0, 2)\n"
        text += "plate i in 0..<N { trend[i] := a - x[i] * b / 4 }\n"
        text += "y ~ MultiNormal(trend, matrix(0.09))"
        for n in SIZES:
            self.points(n, 1e6)
            cov = self.kernel(0.09)
            for i, j in ((i, j) for i in range(n) for j in range(n)):
                cov[i][j] += 9 + self.x[i] * self.x[j] / 4
            self.agree(self.model(text), cov, [1e6] * n)

    def test_a_hidden_curve(self) -> None:
        self.points(104)
        text = ROW + "var f[N] : real\nf ~ MultiNormal([1 for _ in 0..<N], matrix(1e-6))\n"
        text += "plate i in 0..<N { y[i] ~ Normal(f[i], 0.3) }"
        self.agree(self.model(text), self.kernel(0.090001), [1] * 104)

    def test_a_nearly_singular_curve_about_a_hidden_level(self) -> None:
        self.points(104, 100)
        text = ROW + "var level, f[N] : real\nlevel ~ Normal(0, 100)\n"
        text += "f ~ MultiNormal([level for _ in 0..<N], matrix(1e-8))\n"
        text += "plate i in 0..<N { y[i] ~ Normal(f[i], 0.3) }"
        cov = [[entry + 1e4 for entry in row] for row in self.kernel(0.09 + 1e-8)]
        self.agree(self.model(text), cov, [0] * 104)

    def test_a_mean_that_is_not_linear(self) -> None:
        self.points(104, 2)
        text = ROW + "var a : real\nenergy (M - 2)^2\n"
        text += "y ~ MultiNormal([M for _ in 0..<N], matrix(0.09))"
        exact = self.ask(self.model(text.replace("M ", "a ")), "summary(a)")["summary"]["a"]
        mode = self.ask(self.model(text.replace("M ", "exp(a) ")), "map(a, y)")
        self.assertAlmostEqual(math.exp(mode["assignment"]["a"]), exact["mean"], delta=1e-5)

    def test_a_sampler(self) -> None:
        self.points(104)
        mean, sd = condition(self.kernel(0.09), [0] * 104, self.y)[0][0]
        drawn = self.ask(self.model(PLAIN), "summary(y[0]) using gibbs")["summary"]["y[0]"]
        self.assertAlmostEqual(drawn["mean"], mean, delta=0.04)
        self.assertAlmostEqual(drawn["sd"], sd, delta=0.04)

    def test_rows_with_their_own_blanks_and_covariances(self) -> None:
        self.points(104)
        rows = [self.y, self.y[::-1], self.y, self.y]
        self.write("rows.json", json.dumps(rows))
        text = 'data rows = array("rows.json")\nvar y[4, N] : real\nobserve y = rows\n'
        text += "plate r in 0..3 { y[r] ~ MultiNormal([r for _ in 0..<N], matrix(1 + (r > 2))) }"
        wanted = [condition(self.kernel(1 + (r > 2)), [r] * 104, rows[r]) for r in range(4)]
        model = self.model(text)
        self.assertAlmostEqual(self.ask(model, "log_z()")["value"], sum(z for _, z in wanted))
        found = self.ask(model, "summary(y)")["summary"]["y"]
        self.assertAlmostEqual(found[3][0]["mean"], wanted[3][0][0][0])

    def test_a_mixture_with_one_covariance(self) -> None:
        self.points(104)
        text = ROW + "var z : 0..1\nz ~ [0.5, 0.5]\n"
        text += "y ~ MultiNormal([z for _ in 0..<N], matrix(0.09))"
        logs = [condition(self.kernel(0.09), [z] * 104, self.y)[1] for z in (0, 1)]
        wanted = 1 / (1 + math.exp(logs[0] - logs[1]))
        self.assertAlmostEqual(self.ask(self.model(text), "probability(z == 1)")["value"], wanted)

    def test_refusals(self) -> None:
        self.points(104)
        query = ("--query", "summary(y)")
        hidden = "var reach : positive\nreach ~ Gamma(2, 2)"
        self.assertIn(
            "'reach', which is not", self.refusal("run", self.model(PLAIN, hidden), *query)
        )
        fitted = self.model(PLAIN, "param reach : positive = 1")
        self.assertIn("limit of 100 in a fit", self.refusal("fit", fitted))
        for reach in ("const reach = 1", "var reach : positive\nobserve reach = 1"):
            for extra, complaint in (("-0.5", "positive definite"), ("i / 9", "symmetric")):
                matrix = f"[[kernel(i, j) + {extra} for j in 0..<N] for i in 0..<N]"
                model = self.model(PLAIN.replace("matrix(0.09)", matrix), reach)
                self.assertIn(complaint, self.refusal("run", model, *query))


if __name__ == "__main__":
    unittest.main()
