"""Formulas with a part for each of many things: sparse matrices, large tables and long priors."""

import itertools
import json
import math
import random
import unittest

from harness import CommandTest

N = 9
ROWS = 6
# The chance of y[i] as it is written, and from the row of the matrix and the states.
CHANCES = {
    "NoisyOr(0.1, A[i], x)": lambda a, x: (
        1 - 0.9 * math.prod(1 - w * s for w, s in zip(a, x, strict=True))
    ),
    "Bernoulli(sigmoid(sum(A[i] * x) - 1))": lambda a, x: 1 / (1 + math.exp(1 - dot(a, x))),
    "Bernoulli(exp(-0.2 - sum(x[j] * A[i, j] / 2 for j in 0..<N)))": (
        lambda a, x: math.exp(-0.2 - dot(a, x) / 2)
    ),
    "Bernoulli(0.9 * product(1 - A[i] * x))": (
        lambda a, x: 0.9 * math.prod(1 - w * s for w, s in zip(a, x, strict=True))
    ),
    "Bernoulli(0.9 * product((1 - A[i, j])^x[j] for j in 0..<N))": (
        lambda a, x: 0.9 * math.prod(1 - w * s for w, s in zip(a, x, strict=True))
    ),
    "Bernoulli(sigmoid(" + " - ".join(f"A[i, {j}] * x[{j}]" for j in range(N)) + "))": (
        lambda a, x: 1 / (1 + math.exp(dot(a, x) - 2 * a[0] * x[0]))
    ),
}


def dot(a, x):
    return sum(w * s for w, s in zip(a, x, strict=True))


def sparse_rows(rng, rows, columns, share):
    return [[rng.random() * (rng.random() < share) for _ in range(columns)] for _ in range(rows)]


def network(matrix, distribution):
    return (
        f"const A = {matrix}\nconst N = len(A[0])\nvar x[N], y[len(A)] : 0..1\n"
        "plate j in 0..<N { x[j] ~ Bernoulli(0.3) }\n"
        f"plate i in 0..<len(A) {{ y[i] ~ {distribution} }}\n"
    )


class IdleOperands(CommandTest):
    def test_against_enumeration(self):
        rng = random.Random(1)
        for distribution, chance in CHANCES.items():
            matrix = [[0] * N, *sparse_rows(rng, ROWS - 1, N, 0.3)]
            seen = [rng.randrange(2) for _ in range(ROWS - 1)]
            total = last = 0.0
            for x in itertools.product((0, 1), repeat=N):
                weight = math.prod(0.3 if s else 0.7 for s in x)
                for a, y in zip(matrix, seen, strict=False):
                    weight *= chance(a, x) if y else 1 - chance(a, x)
                total += weight
                last += weight * chance(matrix[-1], x)
            model = network(matrix, distribution) + f"observe y[0..<{ROWS - 1}] = {seen}\n"
            model += f"query z = log_z()\nquery last = probability(y[{ROWS - 1}] == 1)"
            got = self.json("run", self.write("m.sep", model))["queries"]
            self.assertAlmostEqual(got["z"]["value"], math.log(total), 11, distribution)
            self.assertAlmostEqual(got["last"]["value"], last / total, 11, distribution)

    def test_band_matrix_is_a_chain(self):
        n = 60
        band = [[math.sqrt(2 + i + j) / 20 * (0 <= j - i < 2) for j in range(n)] for i in range(n)]
        dense = network(band, "Bernoulli(sigmoid(w * sum(A[i] * x)))")
        short = network(band, "Bernoulli(sigmoid(w * sum((A[i] * x)[i..min(i + 1, N - 1)])))")
        rest = f"param w : real\nobserve y = {[int(i % 4 > 0) for i in range(n)]}"
        got, wanted = (
            self.json("fit", self.write("m.sep", model + rest), "--memory", "64M")["fit"]
            for model in (dense, short)
        )
        self.assertTrue(got["exact"])
        self.assertAlmostEqual(got["log_likelihood"], wanted["log_likelihood"], 8)
        fixed = ("--set", f"w={wanted['parameters']['w']}", "--memory", "64M")
        value = self.ask(self.write("m.sep", dense + rest), "log_z()", *fixed)["value"]
        self.assertAlmostEqual(value, wanted["log_likelihood"], 8)

    def test_findings_that_are_off_tie_nothing_in_cases(self):
        matrix = sparse_rows(random.Random(3), 150, 50, 0.15)
        self.write("m.sep", network(matrix, "NoisyOr(0.1, A[i], x)"))
        self.write("c.csv", ",".join(f"y[{i}]" for i in range(150)) + "\n" + ",".join("0" * 150))
        got = self.json("run", "m.sep", "--cases", "c.csv", "--query", "log_z()")["queries"][
            "log_z"
        ]
        misses = (math.prod(1 - row[j] for row in matrix) for j in range(50))
        wanted = 150 * math.log(0.9) + sum(math.log(0.7 + 0.3 * miss) for miss in misses)
        self.assertTrue(got["exact"])
        self.assertAlmostEqual(got["value"], wanted, 10)

    def test_zero_hides_no_error(self):
        matrix = [[1] + [0] * (N - 1)] * 2
        for addend in ("A[i, j] * log(x[j] + (j < 5))", "A[i, j] * x[j] / (j < 5)"):
            model = network(matrix, f"Bernoulli(sigmoid(sum({addend} for j in 0..<N)))")
            self.assertIn("m.sep:5", self.refusal("run", self.write("m.sep", model)))


class HoistedParts(CommandTest):
    MODEL = "var n, y : 0..<48\nvar k : 1..48\nn ~ Uniform()\nk ~ Uniform()\n"

    def test_binomial_over_three_axes(self):
        model = self.MODEL + "y ~ Binomial(n, 1 - exp(-k / 20))\nenergy (y - 7)^2 / 9 + y * k / 99"
        total = 0.0
        for n, k in itertools.product(range(48), range(1, 49)):
            miss = math.exp(-k / 20)
            for y in range(n + 1):
                mass = math.comb(n, y) * (1 - miss) ** y * miss ** (n - y)
                total += mass * math.exp(-((y - 7) ** 2) / 9 - y * k / 99) / 48**2
        got = self.ask(self.write("m.sep", model), "log_z()")["value"]
        self.assertAlmostEqual(got, math.log(total), 11)

    def test_error_in_a_part_names_its_cause_unless_it_is_guarded(self):
        weight = "log(k - 2 + 1.5 * (k > 1))^2 * (1 + n * y)"
        message = self.refusal("run", self.write("m.sep", f"{self.MODEL}factor {weight}"))
        self.assertIn("log", message.splitlines()[0])
        self.assertIn("k = 1", message)
        self.write("m.sep", f"{self.MODEL}factor if k + 0 * y > 1 then {weight} else 0")
        total = sum(math.log(k - 0.5) ** 2 for k in range(2, 49)) * (1 + 23.5**2)
        self.assertAlmostEqual(self.ask("m.sep", "log_z()")["value"], math.log(total), 11)


class LongPriors(CommandTest):
    def test_dirichlet_over_a_vocabulary_has_its_closed_form(self):
        size = 600
        rng = random.Random(2)
        words = [[rng.randrange(size) for _ in range(200)] for _ in range(2)]
        model = (
            f"const V = {size}\nparam p[2] : simplex(V)\nvar word[2, 200] : 0..<V\n"
            "plate k in 0..1 {\n"
            "  p[k] ~ Dirichlet([2 + k + v % 3 / 2 for v in 0..<V])\n"
            "  plate i in 0..<200 { word[k, i] ~ p[k] }\n}\n"
            f"observe word = {json.dumps(words)}"
        )
        fit = self.json("fit", self.write("m.sep", model))["fit"]
        self.assertEqual(fit["method"], "em")
        log_prior = 0.0
        for k, row in enumerate(fit["parameters"]["p"]):
            weights = [2 + k + v % 3 / 2 for v in range(size)]
            total = 200 + sum(weights) - size
            log_prior += math.lgamma(sum(weights))
            for v, (weight, p) in enumerate(zip(weights, row, strict=True)):
                self.assertAlmostEqual(p, (words[k].count(v) + weight - 1) / total, 14)
                log_prior += (weight - 1) * math.log(p) - math.lgamma(weight)
        self.assertAlmostEqual(fit["log_prior"], log_prior, 7)


if __name__ == "__main__":
    unittest.main()
