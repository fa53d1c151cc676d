"""Models whose tables are large or many, against plain dynamic programs."""

import itertools
import math
import random
import unittest
from typing import Any

from harness import CommandTest


def binomial(n: int, k: int, p: float) -> float:
    return math.comb(n, k) * p**k * (1 - p) ** (n - k) if 0 <= k <= n else 0.0


def numbers_of(answer: Any) -> list[float]:
    summary = answer["summary"]["t"]
    return [summary["mean"], summary["sd"], *summary["quantiles"].values()]


class WideModels(CommandTest):
    def answer(self, text: str, query: str, *arguments: object) -> Any:
        return self.ask(self.write("m.sep", text), query, *arguments)

    def test_pairs_without_a_coupling_are_no_factors(self) -> None:
        n = 40
        rng = random.Random(1)
        couplings = [rng.uniform(-1, 1) for _ in range(n)]
        head = (
            f"const w = {couplings}\nvar s[{n}] : {{-1, 1}}\n"
            f"const J = [[w[i] * (j == i - 1) for j in 0..<{n}] for i in 0..<{n}]\n"
        )
        chain = math.log(2) + sum(math.log(2 * math.cosh(w)) for w in couplings[1:])
        for term, offset in [
            ("energy -J[i, j] * s[i] * s[j]", 0),
            ("factor 3 * exp(J[i, j] * s[i] * s[j])", math.log(3) * n * (n - 1) / 2),
        ]:
            text = head + f"plate i in 0..<{n}, j in 0..<i {{ {term} }}\n"
            found = self.answer(text, "log_z() using bp")
            self.assertTrue(found["exact"], term)  # only on a forest
            self.assertAlmostEqual(found["value"], chain + offset, places=7)

    def test_a_level_table_of_weight_zero_stays(self) -> None:
        text = (
            "var s[20] : bool\n"
            "plate i in 0..<20, j in 0..<i {\n"
            "factor if i == 7 then 0 else 1 + (j == 0) * s[i] * s[j]\n}\n"
        )
        self.refusal("run", self.write("m.sep", text), "--query", "log_z()", status=3)

    def test_summary_of_many_independent_addends(self) -> None:
        # Binomials with one chance add up to a binomial. Partial sums would not fit the memory.
        n, trials, p = 1500, 60, 0.25
        text = (
            f"var x[{n}] : 0..{trials}\nplate i in 0..<{n} {{ x[i] ~ Binomial({trials}, {p}) }}\n"
        )
        total = n * trials
        log_masses = (
            math.lgamma(total + 1)
            - math.lgamma(k + 1)
            - math.lgamma(total - k + 1)
            + k * math.log(p)
            + (total - k) * math.log1p(-p)
            for k in range(total + 1)
        )
        sums = list(itertools.accumulate(map(math.exp, log_masses)))
        quantiles = [next(k for k, c in enumerate(sums) if c >= q) for q in (0.025, 0.5, 0.975)]
        for target, slope, shift in [
            ("sum(x)", 1, 0),
            ("7 - 3 * sum(x)", -3, 7),
            (f"sum(x) / {n}", 1 / n, 0),
        ]:
            found = self.answer(text, f"summary(t = {target})", "--memory", "64M")
            self.assertTrue(found["exact"], target)
            wanted = [
                shift + slope * total * p,
                abs(slope) * math.sqrt(total * p * (1 - p)),
                *sorted(shift + slope * k for k in quantiles),
            ]
            for got, value in zip(numbers_of(found), wanted, strict=True):
                self.assertAlmostEqual(got / value, 1, places=9, msg=target)

    def test_addends_with_a_common_cause_are_not_independent(self) -> None:
        text = (
            "var c : bool\nvar x[70] : 0..100\nc ~ Bernoulli(0.5)\n"
            "plate i in 0..<70 { x[i] ~ [k == 100 * c for k in 0..100] }\n"
        )
        mean, deviation, *_ = numbers_of(self.answer(text, "summary(t = sum(x))"))
        self.assertAlmostEqual(mean / 3500, 1, delta=0.05)
        self.assertAlmostEqual(deviation / 3500, 1, delta=0.05)

    def test_steps_share_one_copy_of_a_large_table(self) -> None:
        # Each step's evidence rules out other states. A copy for each would not fit the memory.
        size, steps = 1100, 12
        text = (
            f"var z[{steps}] : 0..<{size}\n"
            f"plate t in 1..<{steps} {{ factor 1 + z[t - 1] * z[t] / 1000000 }}\n"
            f"plate t in 0..<{steps} {{ require z[t] >= 3 * t + 1 }}\n"
        )
        message = [float(s >= 1) for s in range(size)]
        for t in range(1, steps):
            mass, moment = sum(message), sum(s * m for s, m in enumerate(message))
            message = [(mass + moment * s / 1e6) * (s >= 3 * t + 1) for s in range(size)]
        found = self.answer(text, "log_z() using jt", "--memory", "64M")
        self.assertAlmostEqual(found["value"], math.log(sum(message)), places=8)

    def test_zeros_of_a_large_table_reach_the_local_engines(self) -> None:
        text = (
            "var a, b, c : 0..<45\nrequire a + b + 30 <= c * 2 or a + b + c == 7\n"
            "require a >= 2\nrequire c <= 40\n"
        )
        allowed = [
            (a, b, c)
            for a, b, c in itertools.product(range(2, 45), range(45), range(41))
            if a + b + 30 <= c * 2 or a + b + c == 7
        ]
        found = self.answer(text, "log_z() using bp")
        self.assertAlmostEqual(found["value"], math.log(len(allowed)), places=8)

    def test_two_terms_on_each_pair(self) -> None:
        # Enough tables to be merged. The two on a pair are turned against each other.
        n = 2100
        text = (
            f"var a[{n}] : 0..1\nvar b[{n}] : 0..2\nplate i in 0..<{n} {{\n"
            "factor [[1, 2, 3], [4, 5, 7]][a[i], b[i]]\n"
            "factor [[3, 1], [0, 2], [5, 1]][b[i], a[i]]\n}\n"
        )
        found = self.answer(text, "log_z() using gbp")
        self.assertAlmostEqual(found["value"], n * math.log(3 + 15 + 4 + 10 + 7), places=6)

    def test_fit_through_a_hidden_count(self) -> None:
        n, seen = 150, [36.0, 24.5, 41.25, 30.0]
        text = (
            f"param p : probability = 0.3\nvar x[{n}] : bool\nvar y : real\n"
            f"plate i in 0..<{n} {{ x[i] ~ Bernoulli(p) }}\ny ~ Normal(sum(x), 2)\n"
        )

        def log_likelihood(p: float, last: int | None) -> float:
            def mass(k: int) -> float:
                if last is None:
                    return binomial(n, k, p)
                return (p if last else 1 - p) * binomial(n - 1, k - last, p)

            return sum(
                math.log(sum(mass(k) * math.exp(-((y - k) ** 2) / 8) for k in range(n + 1)))
                - math.log(8 * math.pi) / 2
                for y in seen
            )

        model = self.write("m.sep", text)
        for last in (None, 1):
            rows = "".join(f"{y},{last or ''}\n" for y in seen)
            cases = self.write("y.csv", f"y,x[{n - 1}]\n{rows}")
            fit = self.json("fit", model, "--cases", cases, "--memory", "32M")["fit"]
            p, best = fit["parameters"]["p"], fit["log_likelihood"]
            self.assertAlmostEqual(best, log_likelihood(p, last), places=6)
            self.assertGreater(best, max(log_likelihood(p + d, last) for d in (-1e-3, 1e-3)))


if __name__ == "__main__":
    unittest.main()
