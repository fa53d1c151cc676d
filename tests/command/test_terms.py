"""Terms whose rows are summed into one table, or that are split by their branches."""

import itertools
import json
import math
import random
import statistics
import unittest
from collections.abc import Callable, Sequence
from typing import Any

from harness import IMAGE, CommandTest

Domains = dict[str, Sequence[float]]


def log(p: float) -> float:
    return math.log(p) if p > 0 else -math.inf


def normal(y: float, mean: float, sd: float) -> float:
    return -0.5 * ((y - mean) / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))


def poisson(y: float, rate: float) -> float:
    return (y * log(rate) if y else 0) - rate - math.lgamma(y + 1)


def log_sum(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(math.fsum(math.exp(x - top) for x in logs))


def grid(low: float, step: float, count: int) -> list[float]:
    return [round(low + step * k, 6) for k in range(count)]


class TermsTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = random.Random(1)

    def numbers(self, count: int, mean: float = 0) -> list[float]:
        return [round(self.random.gauss(mean, 1), 3) for _ in range(count)]

    def counts(self, count: int, most: int = 6) -> list[int]:
        return [self.random.randint(0, most) for _ in range(count)]

    def model(self, domains: Domains, body: str, kind: str = "real", **data: Any) -> str:
        """`body` is in a plate over the rows t, and the last of the data is observed as y."""
        *_, seen = data
        lines = [f"const {name} = {values}" for name, values in data.items()]
        lines += [f"var {name} : {list(states)}" for name, states in domains.items()]
        lines += [f"const N = len({seen})", f"var y[N] : {kind}", f"observe y = {seen}"]
        return self.write("m.sep", "\n".join([*lines, f"plate t in 0..<N {{ {body} }}", ""]))

    def agrees(self, model: str, domains: Domains, log_weight: Callable[..., float]) -> None:
        """ln Z and every mean, against enumeration."""
        states = list(itertools.product(*domains.values()))
        logs = [log_weight(*state) for state in states]
        log_z = log_sum(logs)
        queries = ["--query", "z = log_z()", "--query", f"m = mean({', '.join(domains)})"]
        found = self.json("run", model, *queries)["queries"]
        self.assertAlmostEqual(found["z"]["value"], log_z, delta=1e-11 * abs(log_z))
        for k, name in enumerate(domains):
            mean = math.fsum(s[k] * math.exp(x - log_z) for s, x in zip(states, logs, strict=True))
            self.assertAlmostEqual(found["m"]["mean"][name], mean, delta=1e-9 * (1 + abs(mean)))

    def append(self, model: str, text: str) -> None:
        self.write(model, self.read(model) + text + "\n")


class Rows(TermsTest):
    def test_regressions(self) -> None:
        x, seen = self.numbers(160), self.numbers(160)
        domains: Domains = {
            "a": grid(-0.4, 0.1, 9),
            "b": grid(-0.4, 0.1, 9),
            "s": grid(0.7, 0.1, 6),
        }
        laws: dict[str, Callable[..., float]] = {
            "Normal(a + b * x[t], s)": lambda x, y, a, b, s: normal(y, a + b * x, s),
            "Normal(a, s * exp(b * x[t]))": lambda x, y, a, b, s: normal(y, a, s * math.exp(b * x)),
            "Laplace(a + b * x[t], s)": lambda x, y, a, b, s: -abs(y - a - b * x) / s - log(2 * s),
        }
        for text, law in laws.items():

            def total(*state: float, law: Callable[..., float] = law) -> float:
                return math.fsum(law(*row, *state) for row in zip(x, seen, strict=True))

            with self.subTest(text):
                self.agrees(self.model(domains, f"y[t] ~ {text}", x=x, seen=seen), domains, total)

    def test_counts_with_a_rate_of_0_and_with_a_range(self) -> None:
        seen = self.counts(300)
        domains: Domains = {"r": grid(0, 0.25, 20)}
        model = self.model(domains, "y[t] ~ Poisson(r)", "int", seen=seen)
        self.agrees(model, domains, lambda r: sum(poisson(y, r) for y in seen))

        def truncated(r: float) -> float:
            share = log_sum([poisson(k, r) for k in range(7)])
            return sum(poisson(y, r) - share for y in seen)

        model = self.model(domains, "y[t] ~ truncated(Poisson(r))", "0..6", seen=seen)
        self.agrees(model, domains, truncated)

    def test_data_far_from_0(self) -> None:
        seen = [1e9 + self.random.randint(-2000, 2000) / 1024 for _ in range(600)]
        domains: Domains = {"m": [1e9 + k / 16 for k in range(-8, 8)], "s": grid(0.8, 0.05, 12)}
        model = self.model(domains, "y[t] ~ Normal(m, s)", seen=seen)
        self.agrees(model, domains, lambda m, s: math.fsum(normal(y, m, s) for y in seen))

    def test_groups_have_a_table_each(self) -> None:
        school, seen = self.counts(900, 2), self.numbers(900)
        means, spreads = grid(-0.5, 0.05, 20), grid(0.8, 0.05, 8)
        body = "y[t] ~ Normal(a[school[t]], s)"
        model = self.model({"a[3]": means, "s": spreads}, body, school=school, seen=seen)

        def of_school(k: int, s: float) -> float:
            own = [y for j, y in zip(school, seen, strict=True) if j == k]
            return log_sum([sum(normal(y, a, s) for y in own) for a in means])

        log_z = log_sum([sum(of_school(k, s) for k in range(3)) for s in spreads])
        self.assertAlmostEqual(self.ask(model, "log_z()")["value"], log_z, delta=1e-9)

    def test_little_memory_and_any_threads(self) -> None:
        x, seen = self.numbers(3000), self.counts(3000, 1)
        domains: Domains = {"a": grid(-1, 0.05, 40), "b": grid(-1, 0.05, 40)}
        body = "y[t] ~ Bernoulli(sigmoid(a + b * x[t]))"
        model = self.model(domains, body, "0..1", x=x, seen=seen)
        one, two = (self.ask(model, "log_z()", "--memory", "24M", "--threads", n) for n in (1, 2))
        self.assertEqual(one["value"], two["value"])

    def test_an_error_names_its_row(self) -> None:
        w = [1.0] * 500
        w[321] = -1
        domains: Domains = {"m": grid(0, 0.1, 20), "s": grid(1, 0.1, 20)}
        model = self.model(domains, "y[t] ~ Normal(m, s * w[t])", w=w, seen=self.numbers(500))
        error = self.refusal("run", model, "--query", "log_z()")
        self.assertIn("with t = 321", error)
        self.assertIn("when m = 0, s = 1", error)

    def test_impossible_rows_are_named(self) -> None:
        seen = [0.5] * 200
        seen[17], seen[150] = 0.01, 1.9
        model = self.model({"m": grid(0, 0.01, 90)}, "y[t] ~ Uniform(m, m + 1)", seen=seen)
        error = self.refusal("run", model, "--query", "log_z()", status=3)
        self.assertIn("y[150] = 1.9", error)

    def test_a_filter_takes_one_row_at_a_time(self) -> None:
        seen = self.numbers(60)
        domains: Domains = {"m": grid(-2, 0.05, 80)}
        model = self.model(domains, "y[t] ~ Normal(m, 1); u[t] := m > 0", seen=seen)
        self.write(model, "var u[60] : bool\n" + self.read(model))
        logs = [sum(normal(y, m, 1) for y in seen[:3]) for m in domains["m"]]
        found = self.ask(model, "filtered(u, on = y)")["marginals"]["u"]
        self.assertAlmostEqual(found[2]["true"], math.exp(log_sum(logs[41:]) - log_sum(logs)))


class Branches(TermsTest):
    def test_two_change_points_however_written(self) -> None:
        seen = self.counts(16)
        rates = [0, 2, 3.5]
        domains: Domains = {"c": range(16), "d": range(16), "p": rates, "q": rates, "r": rates}
        logs = {rate: [poisson(y, rate) for y in seen] for rate in rates}

        def nested(c: int, d: int, p: float, q: float, r: float) -> float:
            return sum(logs[p if t < c else q if t < d else r][t] for t in range(16))

        def ordered(c: int, d: int, *rest: float) -> float:
            return nested(c, d, *rest) if c < d else -math.inf

        spellings = [
            "Poisson(if t < c then p else if t < d then q else r)",
            "if c > t then Poisson(p) else if d <= t then Poisson(r) else Poisson(q)",
            "Poisson(if t - c < 0 then p else if t - d < 0 then q else r)",
            "Poisson([p, q, r][(t >= c) + (t >= d)])",
            "Poisson((t < c) * p + (c <= t and t < d) * q + (t >= d) * r)",
        ]
        self.agrees(
            self.model(domains, f"y[t] ~ {spellings[0]}", "int", seen=seen), domains, nested
        )
        for text in spellings:
            with self.subTest(text):
                model = self.model(domains, f"y[t] ~ {text}", "int", seen=seen)
                self.append(model, "require c < d")
                self.agrees(model, domains, ordered)

    def test_many_ordered_change_points_in_a_long_series(self) -> None:
        n, rates, seen = 260, grid(1, 0.25, 18), self.counts(260)
        body = "y[t] ~ Poisson(r[sum(t >= c[k] for k in 0..<3)])"
        model = self.model({"c[3]": range(n), "r[4]": rates}, body, "int", seen=seen)
        self.append(model, "plate k in 1..<3 { require c[k - 1] < c[k] }")
        sums = [[0, *itertools.accumulate(poisson(y, r) for y in seen)] for r in rates]

        def stretch(begin: int, end: int) -> float:
            return log_sum([s[end] - s[begin] for s in sums])

        between = [[stretch(a, b) for a in range(b)] for b in range(n)]
        ending = [stretch(0, b) for b in range(n)]
        for k in (0, 1):
            ending = [
                log_sum([ending[a] + between[b][a] for a in range(k, b)]) if b > k else -math.inf
                for b in range(n)
            ]
        log_z = log_sum([ending[a] + stretch(a, n) for a in range(n)])
        found = self.ask(model, "log_z() using jt", "--memory", "32M")["value"]
        self.assertAlmostEqual(found, log_z, delta=1e-9)

    def test_a_threshold_on_unsorted_data(self) -> None:
        x, seen = [round(v, 1) for v in self.numbers(40)], self.numbers(40)
        domains: Domains = {"c": grid(-1, 0.1, 21), "a": grid(-1, 0.2, 15), "b": grid(-1, 0.2, 15)}
        model = self.model(domains, "y[t] ~ Normal(if x[t] <= c then a else b, 1)", x=x, seen=seen)

        def total(c: float, a: float, b: float) -> float:
            return sum(normal(y, a if v <= c else b, 1) for v, y in zip(x, seen, strict=True))

        self.agrees(model, domains, total)

    def test_a_mixture(self) -> None:
        seen, means, spreads = self.numbers(5), grid(-1, 0.3, 7), [0.5, 1, 2]
        domains: Domains = {"z[5]": range(3), "m[3]": means, "s[3]": spreads}
        model = self.model(domains, "y[t] ~ Normal(m[z[t]], s[z[t]])", seen=seen)

        def of_cluster(own: list[float]) -> float:
            return log_sum([sum(normal(y, m, s) for y in own) for m in means for s in spreads])

        logs = [
            sum(of_cluster([y for y, j in zip(seen, z, strict=True) if j == k]) for k in range(3))
            for z in itertools.product(range(3), repeat=5)
        ]
        self.assertAlmostEqual(self.ask(model, "log_z()")["value"], log_sum(logs), delta=1e-10)

    def test_a_branch_fails_only_where_it_is_chosen(self) -> None:
        seen = self.counts(20)
        domains: Domains = {"c": range(1, 20), "p": grid(1, 0.1, 16), "q": grid(1, 0.1, 16)}
        body = "y[t] ~ Poisson(if t < c then p * sqrt({} - t) else q)"

        def total(c: int, p: float, q: float) -> float:
            return sum(poisson(y, p * (18 - t) ** 0.5 if t < c else q) for t, y in enumerate(seen))

        self.agrees(self.model(domains, body.format(18), "int", seen=seen), domains, total)
        model = self.model(domains, body.format(17), "int", seen=seen)
        error = self.refusal("run", model, "--query", "log_z()")
        self.assertIn("with t = 18", error)
        self.assertIn("c = 19", error)

    def test_a_hidden_child_stays_a_conditional(self) -> None:
        model = self.write(
            "m.sep",
            "var z : 0..2\nvar a, b, c, d, e, f : 0..<20\nvar y : 0..<20\n"
            + "".join(f"{v} ~ Uniform()\n" for v in "zabcdef")
            + "y ~ if z == 0 then Normal(a - b, 2) else if z == 1 then Normal(c, 1 + d)"
            " else Binomial(e, f / 20)\n",
        )

        def chance(y: int, mean: float, sd: float) -> float:
            return math.exp(normal(y, mean, sd) - log_sum([normal(k, mean, sd) for k in range(20)]))

        pairs = list(itertools.product(range(20), repeat=2))
        sums = [
            sum(chance(7, u - v, 2) for u, v in pairs),
            sum(chance(7, u, 1 + v) for u, v in pairs),
            sum(math.comb(u, 7) * (v / 20) ** 7 * (1 - v / 20) ** (u - 7) for u, v in pairs),
        ]
        found = self.ask(model, "marginals(y)")["marginals"]["y"]["7"]
        self.assertAlmostEqual(found, sum(sums) / 1200, delta=1e-12)
        self.assertLess(
            self.json("check", model, "--query", "q = mean(a)")["queries"]["q"]["width"], 1
        )

    def test_a_conjunction_may_guard_its_second_half(self) -> None:
        text = (
            "const w = [i for i in 0..<30]\nvar a, b, c : 0..<40\nrequire a < 30 and w[a] < b + c\n"
        )
        count = sum(a < b + c for a in range(30) for b in range(40) for c in range(40))
        self.assertAlmostEqual(self.ask(self.write("m.sep", text), "log_z()")["value"], log(count))

    def test_cases_are_lowered_with_their_evidence(self) -> None:
        rows = [self.counts(50), self.counts(50)]
        domains: Domains = {"c": range(50), "p": range(1, 20), "q": range(1, 20)}
        body = "y[t] ~ Poisson(if t < c then p else q)"
        model = self.model(domains, body, "0..60", seen=rows[1])
        header = [f"y[{t}]" for t in range(50)]
        lines = [header, *([str(count) for count in row] for row in rows)]
        self.write("rows.csv", "".join(",".join(line) + "\n" for line in lines))
        done = self.sepset("run", model, "--cases", "rows.csv", "--query", "q = log_z()", "--json")
        last = json.loads(done.stdout.splitlines()[-1])["queries"]["q"]["value"]
        self.assertAlmostEqual(last, self.ask(model, "log_z()")["value"], delta=1e-9)


class Fits(TermsTest):
    def test_a_spread_beside_gridded_parents(self) -> None:
        x, seen = self.numbers(3000), self.numbers(3000, 1e6)
        domains: Domains = {"b": grid(-0.2, 0.001, 400)}
        model = self.model(domains, "y[t] ~ Normal(a + b * x[t], s)", x=x, seen=seen)
        self.write(model, "param a : real\nparam s : positive\n" + self.read(model))
        self.append(model, "b ~ Uniform()")
        fit = self.json("fit", model, "--memory", "32M")["fit"]
        a, s = (fit["parameters"][name] for name in "as")
        base = math.fsum(normal(y, a, s) for y in seen)
        xy = math.fsum(u * (y - a) for u, y in zip(x, seen, strict=True))
        xx = math.fsum(u * u for u in x)
        logs = [base + (b * xy - b * b * xx / 2) / s**2 for b in domains["b"]]
        self.assertAlmostEqual(fit["log_likelihood"], log_sum(logs) - log(400), delta=1e-6)
        self.assertAlmostEqual(a, sum(seen) / 3000, delta=1e-3)
        self.assertAlmostEqual(s, statistics.pstdev(seen), delta=1e-3)

    def test_rates_on_both_sides_of_a_change(self) -> None:
        seen = self.counts(400, 2) + self.counts(700, 9)
        body = "y[t] ~ Poisson(r[t >= c])"
        model = self.model({"c": range(1100)}, body, "int", seen=seen)
        self.write(model, "param r[2] : positive\n" + self.read(model) + "c ~ Uniform()\n")
        fit = self.json("fit", model, "--memory", "16M")["fit"]
        rates = fit["parameters"]["r"]
        before, after = ([0, *itertools.accumulate(poisson(y, r) for y in seen)] for r in rates)
        logs = [before[c] + after[-1] - after[c] for c in range(1100)]
        self.assertAlmostEqual(fit["log_likelihood"], log_sum(logs) - log(1100), delta=1e-8)
        self.assertAlmostEqual(rates[1], sum(seen[400:]) / 700, delta=0.02)


GRID = """\
const G = grid(17, 17)
var x[G] : 0..1
plate p in G { energy 0.1 * (p.row - p.col) * x[p] }
plate (p, q) in edges(G) { energy 0.3 * (x[p] != x[q]) }
"""
MIXTURE = """\
var z[40] : 0..3
var y[40] : real
plate i in 0..<40 { z[i] ~ Uniform(); observe y[i] = i / 10 }
plate i in 0..<40 { y[i] ~ Normal(m[z[i]], 1) }
"""
PAIRS = "plate i in 0..<40, j in 0..<i { %s }"
FIVE = "plate k in 0..<5 { v[k] ~ Normal(0, 1) }\nvar y : real\nobserve y = 1\n"
FIVE += "y ~ Normal(v[0] * exp(v[1]) + sin(v[2] * v[3]), 1 + v[4]^2)"


class CostlyTerms(CommandTest):
    def plan(self, text: str) -> Any:
        model = self.write("m.sep", text + "\n")
        return self.json("check", model, "--query", "q = log_z()", "--memory", "128M")["queries"][
            "q"
        ]

    def assert_cheap(self, text: str) -> None:
        plan = self.plan(text)
        self.assertTrue(plan.get("fits", True))
        self.assertNotIn("costly_terms", plan)

    def test_each_cause_is_named_and_its_rewrite_works(self) -> None:
        numbers, bits = "var x[40] : 0..<50\n", "var x[40] : 0..1\n"
        cases = [
            ("sum", 5, GRID + "require sum(x) == 140", GRID + "plate p in G { energy x[p] }"),
            (
                "pairs",
                2,
                numbers + PAIRS % "require x[i] != x[j]",
                numbers + "plate i in 1..<40 { require x[i - 1] < x[i] }",
            ),
            (
                "pairs",
                2,
                bits + PAIRS % "energy 0.1 * x[i] * x[j]",
                bits + "energy 0.1 * sum(x) * (sum(x) - 1) / 2",
            ),
            ("shared", 5, "var m[4] : 0..<200\n" + MIXTURE, "var m[4] : 0..<8\n" + MIXTURE),
        ]
        for cause, line, text, rewritten in cases:
            with self.subTest(text):
                (term,) = self.plan(text)["costly_terms"]
                self.assertEqual((term["cause"], term["line"]), (cause, line))
                self.assert_cheap(rewritten)

    def test_a_table_past_the_limit(self) -> None:
        parts = "var a, b, c, d, e, f : 0..<40\n"
        cases = [
            (
                "var v[5] : [k / 10 for k in -40..40]\n" + FIVE,
                "'real'",
                "var v[5] : real\n" + FIVE,
            ),
            (
                parts + "energy sin(a % (b + 1) + c % (d + 1) * atan2(e, f))",
                "variables of their own",
                parts + "var p, q : 0..<40\np := a % (b + 1)\nq := c % (d + 1)\n"
                "energy sin(p + q * atan2(e, f))",
            ),
        ]
        for text, hint, rewritten in cases:
            with self.subTest(text):
                for command in ("check", "run"):
                    model = self.write("m.sep", text + "\n")
                    error = self.refusal(
                        command, model, "--query", "log_z() using jt", "--memory", "128M", status=3
                    )
                    self.assertRegex(
                        error, rf"m.sep:{text.count(chr(10)) + 1}:1: error: .*\n.*\n.*\^"
                    )
                    self.assertIn(hint, error)
                self.assert_cheap(rewritten)

    def test_the_text_and_a_refusal_point_at_the_statement(self) -> None:
        model = self.write(
            "m.sep",
            "var x[40] : 0..1\n" + PAIRS % "energy x[i] * x[j]" + "\nquery z = log_z() using jt\n",
        )
        self.assertIn(
            "m.sep:2:33: warning: this statement ties x[0]", self.sepset("check", model).stdout
        )
        self.assertIn("m.sep:2:33: error: query 'z'", self.refusal("run", model, status=3))

    def test_an_image_has_no_culprit(self) -> None:
        for text in (IMAGE, IMAGE + "require sum(x[0, k] for k in 0..<n) == 40"):
            plan = self.plan(text)
            self.assertFalse(plan["fits"])
            self.assertNotIn("costly_terms", plan)


if __name__ == "__main__":
    unittest.main()
