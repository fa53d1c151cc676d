"""`fit` with hidden numbers, against dense algebra and quadrature."""

import itertools
import math
import random
import statistics
import unittest

from test_fit import FitTest, table

WALK = """\
data t = records("t.csv")
const T = len(t)
param drift, noise : positive
var level[T], y[T] : real
level[0] ~ Normal(0, WIDE)
plate i in 1..<T { level[i] ~ Normal(level[i - 1], drift) }
plate i in 0..<T { y[i] ~ Normal(level[i], noise) }
observe y = t.y
"""


def whiten(covariance, vector):
    """L^-1 vector and ln det L, where L L' is the covariance."""
    factor: list[list[float]] = []
    white: list[float] = []
    for i, row in enumerate(covariance):
        own: list[float] = []
        for j in range(i):
            own.append((row[j] - dot(own, factor[j])) / factor[j][j])
        pivot = math.sqrt(row[i] - dot(own, own))
        white.append((vector[i] - dot(own, white)) / pivot)
        factor.append([*own, pivot])
    return white, sum(math.log(row[-1]) for row in factor)


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=False))


def log_normal(y, mean, covariance):
    """Of the elements of y that are not blank. The other two are functions of positions."""
    seen = [i for i, value in enumerate(y) if value != ""]
    matrix = [[covariance(i, j) for j in seen] for i in seen]
    white, log_root = whiten(matrix, [y[i] - mean(i) for i in seen])
    return -dot(white, white) / 2 - log_root - len(seen) * math.log(2 * math.pi) / 2


def flat(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [x for part in value for x in flat(part)] if isinstance(value, list) else [value]


def walk(count, drift, noise, seed=1):
    draws = random.Random(seed)
    levels = itertools.accumulate(draws.gauss(0, drift) for _ in range(count))
    return [level + draws.gauss(0, noise) for level in levels]


class HiddenTest(FitTest):
    def assert_peak(self, got, log_likelihood, at=None, log_prior=lambda *_: 0, exact=True):
        """The fit has this likelihood, and no slope within a thousandth of a standard error."""
        at = at or flat(got["parameters"])
        self.assertEqual((got["exact"], got["converged"], got["doubts"]), (exact, True, {}))
        self.assertAlmostEqual(got["log_likelihood"], log_likelihood(*at), delta=1e-7)
        top = log_likelihood(*at) + log_prior(*at)
        for k, value in enumerate(at):
            step = 1e-4 * abs(value) + 1e-9
            moved = ([*at[:k], value + s, *at[k + 1 :]] for s in (step, -step))
            up, down = (log_likelihood(*point) + log_prior(*point) - top for point in moved)
            self.assertLess(abs(up - down) / 2, 1e-3 * math.sqrt(abs(up + down)) + 1e-11, k)
            self.assertLess(up + down, 1e-11, k)

    def series(self, ys, model=WALK, *options, wide=10):
        self.write("t.csv", table("iy", enumerate(ys)))
        return self.fit(model.replace("WIDE", repr(wide)), None, *options)


def of_walk(ys, wide=10):
    return lambda drift, noise: log_normal(
        ys, lambda _: 0, lambda i, j: wide**2 + drift**2 * min(i, j) + noise**2 * (i == j)
    )


class Series(HiddenTest):
    def test_a_walk_with_gaps_and_its_standard_errors(self):
        ys = ["" if i % 7 == 3 else y for i, y in enumerate(walk(40, 0.7, 1))]
        got = self.series(ys)
        height = of_walk(ys)
        self.assert_peak(got, height)
        (d, s), h = flat(got["parameters"]), 1e-3
        dd = (height(d + h, s) - 2 * height(d, s) + height(d - h, s)) / h**2
        ss = (height(d, s + h) - 2 * height(d, s) + height(d, s - h)) / h**2
        ds = sum(a * b * height(d + a * h, s + b * h) for a in (1, -1) for b in (1, -1)) / 4 / h**2
        errors = [math.sqrt(-x / (dd * ss - ds**2)) for x in (ss, dd)]
        self.assert_near(flat(got["standard_errors"]), errors, 1e-3)

    def test_the_units_do_not_matter(self):
        ys = walk(40, 0.7, 1)
        wanted = flat(self.series(ys)["parameters"])
        for unit in (1e-9, 1e7):
            got = self.series([y * unit for y in ys], WALK, "--starts", 1, wide=10 * unit)
            self.assert_near([x / unit for x in flat(got["parameters"])], wanted, 1e-4)

    def test_a_start_on_the_plain_is_left(self):
        ys = walk(40, 0.7, 1)
        starts = "param drift : positive = 1\nparam noise : positive = 1e-7"
        got = self.series(ys, WALK.replace("param drift, noise : positive", starts))
        self.assert_peak(got, of_walk(ys))

    def test_a_spread_of_0(self):
        zigzag = [(-1) ** i * (1 + i % 3) for i in range(30)]
        smooth = [math.sin(i / 4) for i in range(30)]
        for ys, name in [(zigzag, "drift"), (smooth, "noise")]:
            got = self.series(ys)
            self.assertEqual((got["converged"], got["doubts"]), (True, {"boundary": [name]}))
            self.assertLess(got["parameters"][name], 1e-3)
            at_0 = of_walk(ys)(**{**got["parameters"], name: 0})
            self.assertAlmostEqual(got["log_likelihood"], at_0, delta=1e-5)
            self.assertIsNone(got["standard_errors"].get(name))

    def test_a_prior(self):
        ys = walk(25, 0.7, 1)
        got = self.series(ys, WALK + "drift ~ Gamma(5, 2)\n")
        self.assert_peak(got, of_walk(ys), log_prior=lambda d, _: 4 * math.log(d) - 2 * d)

    def test_an_autoregression_far_from_0(self):
        draws, x, ys = random.Random(2), 0.0, []
        for _ in range(50):
            x = 0.8 * x + draws.gauss(0, 1)
            ys.append(1e4 + x + draws.gauss(0, 0.7))
        model = (
            WALK.replace("param drift", "param mu, phi : real\nparam drift")
            .replace("0, WIDE", "mu, drift / sqrt(1 - phi^2)")
            .replace("(level[i - 1],", "(mu + phi * (level[i - 1] - mu),")
        )
        self.assert_peak(
            self.series(ys, model),
            lambda mu, phi, d, s: log_normal(
                ys,
                lambda _: mu,
                lambda i, j: d**2 * phi ** abs(i - j) / (1 - phi**2) + s**2 * (i == j),
            ),
        )

    def test_threads_change_nothing(self):
        ys = walk(300, 0.7, 1)
        self.assertEqual(*(self.series(ys, WALK, "--threads", n) for n in (1, 2)))


class Groups(HiddenTest):
    def test_random_intercepts_and_slopes(self):
        draws = random.Random(3)
        groups = []
        for g in range(14):
            u, v = draws.gauss(0, 3), draws.gauss(0, 1)
            xs = [draws.uniform(0, 4) for _ in range(3 + g % 4)]
            groups.append([(x, 20 + u + (2 + v) * x + draws.gauss(0, 0.5)) for x in xs])
        self.write("t.csv", table("gxy", [(g, *p) for g, own in enumerate(groups) for p in own]))
        got = self.fit("""\
data t = records("t.csv")
param a, b : real
param s : positive
param C : covariance(2)
var u[14, 2], mu[len(t)], y[len(t)] : real
plate g in 0..<14 { u[g] ~ MultiNormal([0, 0], C) }
plate i in 0..<len(t) {
  mu[i] := a + u[t.g[i], 0] + (b + u[t.g[i], 1]) * t.x[i]
  y[i] ~ Normal(mu[i], s)
}
observe y = t.y
""")

        def of_group(points, a, b, s, uu, uv, vv):
            x, y = zip(*points, strict=True)
            return log_normal(
                y,
                lambda i: a + b * x[i],
                lambda i, j: uu + uv * (x[i] + x[j]) + vv * x[i] * x[j] + s**2 * (i == j),
            )

        at = flat(got["parameters"])
        del at[5]
        self.assert_peak(got, lambda *p: sum(of_group(own, *p) for own in groups), at)
        self.assertEqual(got["hidden"], ["u"])

    def test_a_factor_with_blanks_weights_and_many_rows(self):
        draws = random.Random(4)
        rows = []
        for i in range(340):
            f = draws.gauss(0, 1)
            ys = [unit * (5 + f + draws.gauss(0, 0.8)) for unit in (1e-3, 1, 1e3)]
            rows.append([*("" if i % 40 == j else y for j, y in enumerate(ys)), 1 + i % 3 / 2])
        model = """\
param mu[3], load[3] : real
param s[3] : positive
var f, y[3], unseen : real
f ~ Normal(0, 1)
plate j in 0..<3 { y[j] ~ Normal(mu[j] + load[j] * f, s[j]) }
unseen ~ Cauchy(f^3, 1)
"""
        got = self.fit(model, table(["y[0]", "y[1]", "y[2]", "w"], rows), "--weights", "w")

        def height(*p):
            def covariance(i, j):
                return p[3 + i] * p[3 + j] + p[6 + i] ** 2 * (i == j)

            return sum(row[3] * log_normal(row[:3], p.__getitem__, covariance) for row in rows)

        self.assert_peak(got, height)

    def test_a_factor_that_is_seen_without_noise(self):
        draws = random.Random(10)
        rows = []
        for _ in range(30):
            f, e = draws.gauss(0, 1), draws.gauss(0, 1)
            rows.append([9 + f, f + e + draws.gauss(0, 0.3), f - e + draws.gauss(0, 0.3)])
        model = "param mu[3], load[3], wide : real\nparam s[3] : positive\nvar f, y[3] : real\n"
        model += "f ~ Normal(0, exp(wide))\n"
        model += "plate j in 0..<3 { y[j] ~ Normal(mu[j] + load[j] * f, s[j]) }\n"
        got = self.fit(model, table(["y[0]", "y[1]", "y[2]"], rows))
        loose = ["load[0]", "load[1]", "load[2]", "wide"]
        self.assertEqual(got["doubts"], {"unidentified": loose, "boundary": ["s[0]"]})
        error = statistics.pstdev(row[0] for row in rows) / math.sqrt(30)
        self.assert_near(got["standard_errors"]["mu"][0], error, 1e-3)

    def test_a_network_with_blanks_of_both_kinds(self):
        draws = random.Random(5)
        rows = []
        for _ in range(80):
            d = draws.randrange(2)
            x = draws.gauss(3 * d, 1)
            row = (["no", "yes"][d], x, 10 - 2 * x + draws.gauss(0, 1))
            rows.append(["" if draws.random() < 0.2 else cell for cell in row])
        got = self.fit("var d, x, y\nd -> x -> y\n", table("dxy", rows))

        def of_row(row, p, m0, m1, s0, s1, a, b, s):
            def given(mean, sd):
                means, slopes = [mean, a + b * mean], [1, b]
                return log_normal(
                    row[1:],
                    means.__getitem__,
                    lambda i, j: slopes[i] * slopes[j] * sd**2 + s**2 * (i == j == 1),
                )

            no = (row[0] != "yes") * (1 - p) * math.exp(given(m0, s0))
            return math.log(no + (row[0] != "no") * p * math.exp(given(m1, s1)))

        at = flat(got["parameters"])[1:]
        self.assert_peak(got, lambda *p: sum(of_row(row, *p) for row in rows), at)

    def test_a_long_chain_far_from_0(self):
        draws = random.Random(9)
        names = [f"v{j}" for j in range(20)]
        rows = [walk(20, 1, 0.1, seed) for seed in range(40)]
        rows = [["" if draws.random() < 0.1 else x for x in row] for row in rows]
        model = f"var {', '.join(names)}\n{' -> '.join(names)}\n"
        near, far = (
            self.fit(
                model,
                table(names, [[x and x + shift for x in row] for row in rows]),
                *("--starts", 1, "--iterations", 100),
            )
            for shift in (0, 1e4)
        )
        self.assertEqual((far["converged"], far["doubts"]), (True, {}))
        self.assert_near(far["log_likelihood"], near["log_likelihood"], 1e-6)
        for part in ("parameters", "standard_errors"):
            self.assert_near(far[part]["slope(v7 on v6)"], near[part]["slope(v7 on v6)"], 1e-4)

    def test_a_hidden_cause_of_what_is_given(self):
        draws = random.Random(6)
        truths = [draws.gauss(0, 2) for _ in range(30)]
        rows = [(x + draws.gauss(0, 1), 3 * x + draws.gauss(0, 4)) for x in truths]
        model = "param b : real\nparam s : positive\nvar x, w, y : real\n"
        model += "x ~ Normal(0, 2)\nw ~ Normal(x, 1)\ny ~ Normal(b * x, s)\n"
        self.assert_peak(
            self.fit(model, table("wy", rows), "--given", "w"),
            lambda b, s: sum(
                log_normal([y - 0.8 * b * w], lambda _: 0, lambda *_: 0.8 * b**2 + s**2)
                for w, y in rows
            ),
        )


RING = """\
data t = records("t.csv")
const T = len(t)
param tie, noise : positive
var x[T], y[T] : real
plate i in 0..<T {
  energy tie * abs(x[i] - x[(i + 1) % T])^2 / 2 + HOLD
  y[i] ~ Normal(x[i], noise)
}
observe y = t.y
"""


class Fields(HiddenTest):
    def test_the_normalizer_counts(self):
        draws, n = random.Random(8), 32
        ys = [6 * math.sin(2 * math.pi * i / n) + draws.gauss(0, 1.5) for i in range(n)]

        def height(tie, noise):
            angles = [2 * math.pi * k / n for k in range(n)]
            apart = [
                sum(math.cos(w * d) / (0.01 + tie * (2 - 2 * math.cos(w))) for w in angles) / n
                for d in range(n)
            ]
            return log_normal(ys, lambda _: 0, lambda i, j: apart[abs(i - j)] + noise**2 * (i == j))

        self.assert_peak(self.series(ys, RING.replace("HOLD", "x[i]^2 / 200")), height)
        message = self.refused(RING.replace("HOLD", "0"))
        self.assertRegex(message, r"normalizer is improper: nothing holds 'x\[\d+\]'")


class Definitions(HiddenTest):
    def test_a_line(self):
        rows = table("xy", [(0, 1.1), (1, 2.9), (2, 5.2), (3, 6.8)])
        head = "param a, b : real\nparam s : positive\nvar x, y : real\n"
        wanted = self.fit(head + "y ~ Normal(a + b * x, s)\n", rows, "--given", "x")
        model = head + "var mu, part : real\npart := b * x\nmu := a + part\ny ~ Normal(mu, s)\n"
        got = self.fit(model, rows, "--given", "x")
        self.assert_near(got["parameters"], wanted["parameters"])
        self.assertEqual((got["method"], got["hidden"]), ("em", []))
        self.sepset("check", "m.sep")
        message = self.refused(model, "x,y,mu\n1,2,2\n2,3,4\n")
        self.assertIn("':=' of 'mu'", message)

    def test_exponential_smoothing(self):
        ys = [100 + y for y in walk(40, 1, 1)]
        model = """\
data t = records("t.csv")
const T = len(t)
param first : real
param rate : probability
param s : positive
var level[T], y[T] : real
level[0] := first
plate i in 1..<T { level[i] := rate * y[i - 1] + (1 - rate) * level[i - 1] }
plate i in 0..<T { y[i] ~ Normal(level[i], s) }
observe y = t.y
"""

        def height(level, rate, s):
            total = 0
            for y in ys:
                total += log_normal([y - level], lambda _: 0, lambda *_: s**2)
                level += rate * (y - level)
            return total

        self.assert_peak(self.series(ys, model), height)
        curved = model.replace("* level[i - 1]", "* sqrt(level[i - 1])")
        self.assertIn("':=' of 'level'", self.refused(curved))

    def test_a_sum_of_hidden_steps(self):
        ys = walk(30, 0.7, 1)
        model = WALK.replace("y[T] :", "y[T], step[T] :").replace(
            "level[i] ~ Normal(level[i - 1], drift)",
            "step[i] ~ Normal(0, 1); level[i] := level[i - 1] + drift * step[i]",
        )
        self.assert_peak(self.series(ys, model + "step[0] := 0\n"), of_walk(ys))

    def test_an_observed_sum(self):
        ys = walk(30, 0.7, 1)
        model = WALK.replace("y[T] :", "y[T], error[T] :").replace(
            "y[i] ~ Normal(level[i], noise)",
            "error[i] ~ Normal(0, 1); y[i] := level[i] + noise * error[i]",
        )
        self.assert_peak(self.series(ys, model), of_walk(ys))


COUNTS = """\
param a : real
param s : positive
var u : real
var y[2] : int
u ~ Normal(0, s)
plate j in 0..<2 { y[j] ~ Poisson(exp(a + u)) }
"""


class NotGaussian(HiddenTest):
    def test_counts_get_laplaces_approximation(self):
        rows = [(0, 2), (5, 9), (3, 1), (14, 20), (1, 1), (6, 4), (40, 31), (2, 5)]

        def of_row(ys, a, s):
            u = math.log(sum(ys) / 2) - a
            for _ in range(30):
                curvature = 2 * math.exp(a + u) + 1 / s**2
                u += (sum(ys) - 2 * math.exp(a + u) - u / s**2) / curvature
            counts = sum(y * (a + u) - math.exp(a + u) - math.lgamma(y + 1) for y in ys)
            return counts - (u / s) ** 2 / 2 - math.log(s**2 * curvature) / 2

        cases = table(["y[0]", "y[1]"], rows)
        got = self.fit(COUNTS, cases)
        self.assert_peak(got, lambda *p: sum(of_row(ys, *p) for ys in rows), exact=False)
        self.assertIn("approximate", self.sepset(*self.arguments(COUNTS, cases)).stdout)

    def test_the_rest_is_refused(self):
        head = "param s : positive\nvar y : real\n"
        for terms, cause in [
            ("var x : real\nx ~ Laplace(0, 1)\ny ~ Normal(x, s)", "not Gaussian in the hidden 'x'"),
            (
                "var x : real\nx ~ Normal(0, 1)\ny ~ Normal(x^2, s)",
                "not Gaussian in the hidden 'x'",
            ),
            ("var x : real\nx ~ Normal(0, 1)\ny ~ Laplace(x, s)", "not Gaussian in the hidden 'x'"),
            ("var x : positive\nx ~ Normal(0, 1)\ny ~ Normal(x, s)", "which are 'real'"),
            (
                "var x : real\nvar z[11] : 0..1\nplate i in 0..<11 { z[i] ~ Uniform() }\n"
                "x ~ Normal(sum(z), 1)\ny ~ Normal(x, s)",
                "at most 1024 joint states",
            ),
        ]:
            with self.subTest(terms):
                message = self.refused(head + terms + "\n", "y\n1\n2.5\n7\n")
                self.assertIn(cause, message)
                self.assertIn("a 'var' with a prior", message)

    def test_an_interval_on_a_number_that_other_evidence_depends_on(self):
        model = "param m : real\nvar u, y : real\nu ~ Normal(m, 1)\ny ~ Normal(u, 1)\n"
        cause = "cannot keep 'u' within an interval"
        self.assertIn(cause, self.refused(model, "y\n1\n-3\n", "--observe", "u > 0"))
        self.assertIn(cause, self.refused(model, None, "--observe", "u > 0 and y < 1"))
        got = self.fit(model, None, "--observe", "u > 1 and u < 3")
        self.assert_near(got["parameters"]["m"], 2, 1e-4)
        self.assert_near(got["log_likelihood"], math.log(math.erf(0.5**0.5)))

    def test_an_observed_definition_with_a_narrow_domain(self):
        model = "param m : real\nvar u : real\nvar t : positive\nu ~ Normal(m, 1)\nt := 2 * u\n"
        got = self.fit(model, "t\n4\n8\n")
        self.assert_near(got["parameters"]["m"], 3)
        self.assert_near(got["log_likelihood"], -1 - math.log(8 * math.pi))

    def test_a_mistake_beside_hidden_numbers(self):
        self.write("t.csv", table("iy", enumerate([1, 2, 4])))
        model = WALK.replace("WIDE", "9").replace("], noise)", "] + sqrt(1 - i), noise)")
        self.assertRegex(self.refused(model), r"(?s)m.sep:7:.*with i = 2")

    def test_an_improper_posterior(self):
        model = "param s : positive\nvar a, b, y : real\ny ~ Normal(a + b, s)\nobserve y = 1\n"
        message = self.refusal("run", self.write("m.sep", model))
        self.assertIn("posterior is improper", message)


if __name__ == "__main__":
    unittest.main()
