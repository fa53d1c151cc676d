"""Fits find known answers and planted parameters, and name what has no estimate."""

import itertools
import math
import random
import statistics
import unittest

from harness import CommandTest

MIXTURE = """\
const K = 3
param weight : simplex(K)
param centre[K] : real
param spread[K] : positive
var z : 0..<K
var y : real
z ~ weight
y ~ Normal(centre[z], spread[z])
"""

LOGISTIC = """\
param a, b, c : real
var x, w : real
var y : bool
y ~ Bernoulli(sigmoid(a + b * x + c * w))
"""

ISING = """\
data seen = array("x.csv", header = false)
const G = grid(shape(seen))
param J : real
var x[G] : 0..1
plate (p, q) in edges(G) { energy J * (x[p] != x[q]) }
observe x = seen
"""


def draw(rng, chances):
    return rng.choices(range(len(chances)), chances)[0]


def potts_picture(rng, size, labels, coupling, sweeps=40):
    x = [[rng.randrange(labels) for _ in range(size)] for _ in range(size)]
    for _, r, c in itertools.product(range(sweeps), range(size), range(size)):
        around = [x[r - 1][c], x[(r + 1) % size][c], x[r][c - 1], x[r][(c + 1) % size]]
        x[r][c] = draw(rng, [math.exp(coupling * around.count(k)) for k in range(labels)])
    return x


class FitTest(CommandTest):
    def table(self, header, rows, name="cases.csv"):
        lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
        return self.write(name, "\n".join(([header] if header else []) + lines) + "\n")

    def fit(self, text, *options):
        return self.json("fit", self.write("m.sep", text), *options)["fit"]

    def fit_rows(self, text, header, rows, *options):
        return self.fit(text, "--cases", self.table(header, rows), *options)

    def logistic(self, rows):
        return self.fit_rows(LOGISTIC, "x,w,y", rows, "--given", "x,w")

    def assert_close(self, got, wanted, tolerance):
        if not isinstance(wanted, list):
            return self.assertAlmostEqual(got, wanted, delta=tolerance)
        self.assertEqual(len(got), len(wanted))
        for one, other in zip(got, wanted, strict=True):
            self.assert_close(one, other, tolerance)

    def assert_planted(self, fit, name, truth):
        self.assertTrue(fit["converged"])
        self.assert_close(fit["parameters"][name], truth, 4 * fit["standard_errors"][name])


class KnownAnswers(FitTest):
    def test_least_squares_at_any_scale(self):
        text = "param a, b : real\nparam s : positive\nvar x, y : real\ny ~ Normal(a + b * x, s)"
        rng = random.Random(1)
        for method, (origin, unit) in itertools.product(
            ("auto", "lbfgs"), ((0, 1), (2000, 1e4), (0, 1e-7))
        ):
            with self.subTest(method=method, origin=origin, unit=unit):
                x = [origin + rng.gauss(0, 3) for _ in range(50)]
                y = [unit * (1 + 2 * v + rng.gauss(0, 1)) for v in x]
                b, a = statistics.linear_regression(x, y)
                s = math.dist(y, [a + b * v for v in x]) / math.sqrt(50)
                error = s / statistics.pstdev(x) / math.sqrt(50)
                fit = self.fit_rows(
                    text, "x,y", zip(x, y, strict=True), "--method", method, "--given", "x"
                )
                self.assertEqual((fit["converged"], fit["doubts"]), (True, {}))
                self.assert_close(fit["parameters"]["b"], b, 1e-4 * error)
                self.assert_close(fit["parameters"]["s"], s, 1e-5 * s)
                self.assert_close(fit["standard_errors"]["b"], error, 1e-2 * error)

    def test_closed_forms_are_found_however_they_are_spelt(self):
        rng = random.Random(2)
        rows = [(rng.uniform(1, 3), rng.uniform(0.1, 5), rng.randrange(9)) for _ in range(40)]
        t, y, n = map(list, zip(*rows, strict=True))
        weighted = math.fsum((v / u) ** 2 for u, v, _ in rows) / 40
        for space, terms, wanted in (
            ("positive", "n ~ Poisson(t * p)", sum(n) / sum(t)),
            ("positive", "y ~ Exponential(1 / p)", statistics.mean(y)),
            ("positive", "y ~ Exponential(p); p ~ Gamma(3, 2)", 42 / (sum(y) + 2)),
            ("positive", "y ~ Normal(0, t * sqrt(p))", weighted),
            ("positive", "y ~ Normal(0, t / sqrt(p))", 1 / weighted),
            ("positive", "y ~ Laplace(0, p)", statistics.mean(y)),
            ("positive", "y ~ Gamma(2, p)", 80 / sum(y)),
            ("probability", "n ~ Binomial(8, p)", sum(n) / 320),
            ("probability", "n ~ Binomial(8, 1 - p)", 1 - sum(n) / 320),
            ("real", "y ~ LogNormal(p, 1)", statistics.mean(map(math.log, y))),
            ("real", "y ~ Normal(p, 2); p ~ Normal(0, 1)", sum(y) / 44),
            (
                "real",
                "y ~ if t > 2 then Normal(p, 1) else Exponential(1)",
                statistics.mean(v for u, v, _ in rows if u > 2),
            ),
        ):
            with self.subTest(terms):
                given = "n" if "y ~" in terms else "y"
                text = f"param p : {space}\nvar t, y : real\nvar n : int\n{terms}"
                fit = self.fit_rows(text, "t,y,n", rows, "--given", given + ",t")
                self.assert_close(fit["parameters"]["p"], wanted, 1e-9)
                self.assertEqual(fit["method"], "em")

    def test_a_predictor_far_from_0_is_no_doubt(self):
        rng = random.Random(17)
        x = [1.7e9 + rng.uniform(0, 86400) for _ in range(60)]
        y = [1e-4 * (v - 1.7e9) + rng.gauss(0, 1) for v in x]
        fit = self.fit_rows("var x, y\nx -> y", "x,y", zip(x, y, strict=True), "--given", "x")
        error = fit["parameters"]["sd(y)"] / statistics.pstdev(x) / math.sqrt(60)
        self.assertEqual(fit["doubts"], {})
        self.assert_close(fit["standard_errors"]["slope(y on x)"], error, 0.01 * error)

    def test_the_lasso_is_a_soft_threshold(self):
        seen = [3, -0.2, 0.9, -1.5, 0.4, 1.01]
        fit = self.fit(
            f"""param b[6] : real\nvar y[6] : real\nobserve y = {seen}
            plate i in 0..5 {{ y[i] ~ Normal(b[i], 1); b[i] ~ Laplace(0, 1) }}"""
        )
        self.assertTrue(fit["converged"])
        self.assert_close(fit["parameters"]["b"], [2, 0, 0, -0.5, 0, 0.01], 1e-4)

    def test_unused_numbers_and_structural_zeros_are_not_free(self):
        text = """param w[3] : real\nparam p : simplex(3) = [0.5, 0.5, 0]
            var y : real\nvar k : 0..2\ny ~ Normal(w[1], 1)\nk ~ p"""
        self.assertEqual(self.fit_rows(text, "y,k", [(0.5, 0), (1.5, 1)])["free_parameters"], 2)

    def test_a_covariance_with_blanks(self):
        """Where only the second column has blanks, the estimate is a regression on the first."""
        rng = random.Random(3)
        x = [rng.gauss(5, 2) for _ in range(200)]
        y = [v + rng.gauss(0, 1) if v < 6 else None for v in x]
        slope, intercept = statistics.linear_regression([v for v in x if v < 6], [*filter(None, y)])
        text = "param m[2] : real\nparam c : covariance(2)\nvar y[2] : real\ny ~ MultiNormal(m, c)"
        got = self.fit_rows(text, "y[0],y[1]", zip(x, y, strict=True))["parameters"]
        mean = statistics.mean(x)
        self.assert_close(got["m"], [mean, intercept + slope * mean], 1e-5)
        self.assert_close(got["c"][0], [k * statistics.pvariance(x) for k in (1, slope)], 1e-4)

    def test_many_patterns_of_blanks_agree_with_run(self):
        rng = random.Random(4)
        common = [rng.gauss(0, 1) for _ in range(80)]
        rows = [
            [None if k and rng.random() < 0.3 else c + rng.gauss(k, 1) for k in range(6)]
            for c in common
        ]
        self.table("", rows, "y.csv")
        text = """data seen = array("y.csv")\nparam m[6] : real\nparam c : covariance(6)
            var y[80, 6] : real\nplate n in 0..<80 { y[n] ~ MultiNormal(m, c) }\nobserve y = seen"""
        got = self.json("run", self.write("m.sep", text), "--query", "z = log_z()")
        self.assertTrue(got["fit"]["converged"])
        self.assert_close(got["fit"]["log_likelihood"], got["queries"]["z"]["value"], 1e-8)


class PlantedParameters(FitTest):
    def test_mixtures_of_many_clusters(self):
        for seed in range(3):
            rng = random.Random(seed)
            centres = list(itertools.accumulate(rng.uniform(7, 20) for _ in range(7)))
            rows = [[rng.gauss(centres[draw(rng, range(3, 10))], 1)] for _ in range(500)]
            fit = self.fit_rows(MIXTURE, "y", rows, "--set", "K=7")
            self.assert_close(sorted(fit["parameters"]["centre"]), centres, 0.8)

    def test_a_mixture_of_scales(self):
        rng = random.Random(5)
        rows = [[rng.gauss(1e6, rng.choice((1, 8)))] for _ in range(800)]
        fit = self.fit_rows(MIXTURE, "y", rows, "--set", "K=2")
        self.assert_close(sorted(fit["parameters"]["spread"]), [1, 8], 0.8)

    def test_a_mixture_without_closed_forms(self):
        rng = random.Random(6)
        rows = [[rng.weibullvariate(*rng.choice(((100, 2), (900, 6))))] for _ in range(400)]
        text = MIXTURE.replace("centre[K] : real", "centre[K] : positive").replace(
            "Normal", "Weibull"
        )
        for method in ("auto", "em", "lbfgs"):
            fit = self.fit_rows(text, "y", rows, "--set", "K=2", "--method", method, "--starts", 4)
            self.assertTrue(fit["converged"])
            self.assert_close(sorted(fit["parameters"]["spread"]), [100, 900], 50)

    def test_a_hidden_markov_model_of_symbols(self):
        rng = random.Random(7)
        move, emit = [[0.95, 0.05], [0.1, 0.9]], [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]
        states = itertools.accumulate(range(1500), lambda z, _: draw(rng, move[z]), initial=0)
        self.table("y", [[draw(rng, emit[z])] for z in states], "y.csv")
        got = self.fit(
            """data t = records("y.csv")\nconst T = len(t)\nvar z[T] : 0..1\nvar y[T] : 0..2
            param move[2] : simplex(2)\nparam emit[2] : simplex(3)\nz[0] ~ Uniform()
            plate i in 1..<T { z[i] ~ move[z[i - 1]] }\nplate i in 0..<T { y[i] ~ emit[z[i]] }
            observe y = t.y""",
            "--starts",
            6,
        )["parameters"]
        self.assert_close(sorted(got["emit"], reverse=True), emit, 0.07)
        self.assert_close(sorted(got["move"][k][k] for k in (0, 1)), [0.9, 0.95], 0.05)

    def test_a_symmetric_start_is_left(self):
        rng = random.Random(8)
        rows = [[rng.gauss(0, rng.choice((1, 6)))] for _ in range(300)]
        text = """param s[2] : positive = [2, 2]\nvar z : 0..1\nvar y : real
            z ~ Uniform()\ny ~ Normal(0, s[z])"""
        self.assert_close(sorted(self.fit_rows(text, "y", rows)["parameters"]["s"]), [1, 6], 0.7)

    def test_a_product_of_parameters_leaves_the_origin(self):
        rng = random.Random(9)
        rows = [(x / 10, rng.gauss(3 * math.tanh(0.07 * x), 0.1)) for x in range(-30, 30)]
        text = "param a, b : real\nvar x, y : real\ny ~ Normal(a * tanh(b * x), 0.1)"
        got = self.fit_rows(text, "x,y", rows, "--starts", 1)["parameters"]
        self.assert_close([abs(got["a"]), abs(got["b"])], [3, 0.7], 0.1)

    def test_a_curve_far_from_0(self):
        rng = random.Random(18)
        rows = [(x, rng.gauss(100 / (1 + math.exp((1990 - x) / 5)), 2)) for x in range(1950, 2020)]
        text = """param top, width, s : positive\nparam middle : real\nvar x, y : real
            y ~ Normal(top * sigmoid((x - middle) / width), s)"""
        fit = self.fit_rows(text, "x,y", rows, "--given", "x")
        for name, truth in (("top", 100), ("width", 5), ("middle", 1990)):
            self.assert_planted(fit, name, truth)

    def test_cut_points_need_no_start(self):
        text = """param c[6] : real\nvar y : 0..6
            fn below(k) = if k < 0 then 0 else if k > 5 then 1 else sigmoid(c[k])
            y ~ [below(k) - below(k - 1) for k in 0..6]"""
        got = self.fit_rows(text, "y", [[k] for k in range(7)])["parameters"]["c"]
        self.assert_close(got, [math.log(k / (7 - k)) for k in range(1, 7)], 1e-5)

    def test_starts_at_an_edge_or_far_from_the_data_do_no_harm(self):
        rng = random.Random(19)
        rows = [[rng.gauss(rng.choice((100, 300)), 20)] for _ in range(100)]
        text = """param p : probability = 0\nparam m[2] : real = [0, 1]\nparam s[2] : positive = 1
            var z : 0..1\nvar y : real\nz ~ Bernoulli(p)\ny ~ Normal(m[z], s[z])"""
        self.assert_close(self.fit_rows(text, "y", rows)["parameters"]["m"], [100, 300], 12)

    def test_chains_are_not_misled_by_a_smooth_picture(self):
        """Each site agrees with most of its neighbours, so the pseudolikelihood has no maximum."""
        self.table("", [[r // 4 % 2] * 12 for r in range(12)], "x.csv")
        exact, drawn = self.fit(ISING), self.fit(ISING, "--method", "stochastic")
        self.assertTrue(exact["exact"] and drawn["converged"])
        error = exact["standard_errors"]["J"]
        self.assert_close(drawn["parameters"]["J"], exact["parameters"]["J"], 0.5 * error)

    def test_logistic_regression_on_raw_units(self):
        rng = random.Random(10)
        rows = []
        for _ in range(600):
            x, w = rng.gauss(50000, 10000), rng.gauss(0, 0.001)
            rows.append((x, w, rng.random() < 1 / (1 + math.exp(5 - 1e-4 * x - 800 * w))))
        fit = self.logistic(rows)
        self.assertEqual(fit["doubts"], {})
        for name, truth in (("a", -5), ("b", 1e-4), ("c", 800)):
            self.assert_planted(fit, name, truth)

    def test_chains_find_the_exact_estimate(self):
        rng = random.Random(11)
        self.table("", potts_picture(rng, 5, 3, 0.6), "x.csv")
        text = """data seen = array("x.csv")\nconst G = grid(5, 5)\nvar x[G] : 0..2
            observe x = seen\nparam J, h : real
            plate (p, q) in edges(G) { energy J * (x[p] != x[q]) }
            plate p in G { energy h * x[p] }"""
        exact, drawn = self.fit(text), self.fit(text, "--method", "stochastic")
        self.assertEqual([exact["exact"], drawn["exact"], drawn["converged"]], [True, False, True])
        self.assertNotIn("log_likelihood", drawn)
        for name, error in exact["standard_errors"].items():
            self.assert_close(drawn["parameters"][name], exact["parameters"][name], 0.4 * error)

    def test_a_hidden_field_is_learnt_from_its_noisy_picture(self):
        rng = random.Random(12)
        labels = potts_picture(rng, 40, 2, 0.7)
        self.table("", [[rng.gauss(10 + 3 * k, 1) for k in row] for row in labels], "y.csv")
        fit = self.fit(
            """data seen = array("y.csv")\nconst G = grid(shape(seen), wrap = true)
            param J, level[2] : real\nparam noise : positive\nvar x[G] : 0..1\nvar y[G] : real
            plate (p, q) in edges(G) { energy J * (x[p] != x[q]) }
            plate p in G { y[p] ~ Normal(level[x[p]], noise) }\nobserve y = seen"""
        )
        self.assertEqual((fit["method"], fit["converged"]), ("stochastic", True))
        got = fit["parameters"]
        self.assert_close([got["J"], got["noise"], *got["level"]], [0.7, 1, 10, 13], 0.15)


class NoEstimate(FitTest):
    def test_separation_is_named(self):
        rng = random.Random(13)
        points = [(rng.gauss(0, 1), rng.randrange(2)) for _ in range(200)]
        whole = self.logistic([(x, w, x > 0.3) for x, w in points])
        self.assertFalse(whole["converged"])
        self.assertIn("b", whole["doubts"]["unbounded"])
        partly = self.logistic([(x, w, w or rng.randrange(2)) for x, w in points])
        self.assertEqual((partly["converged"], partly["doubts"]), (False, {"unbounded": ["c"]}))

    def test_parameters_that_make_up_for_each_other_are_named(self):
        rng = random.Random(14)
        rows = [(x, 2 * x, rng.randrange(2)) for x in (rng.gauss(0, 1) for _ in range(99))]
        fit = self.logistic(rows)
        self.assertEqual(fit["doubts"], {"unidentified": ["b", "c"]})
        self.assertGreater(fit["standard_errors"]["a"], 0.1)

    def test_a_column_of_zeros_says_nothing(self):
        rng = random.Random(15)
        fit = self.logistic([(k / 9, 0, rng.randrange(2)) for k in range(40)])
        self.assertEqual((fit["doubts"], fit["parameters"]["c"]), ({"uninformed": ["c"]}, 0))

    def test_a_collapsing_spread_is_named(self):
        model = self.write("m.sep", MIXTURE)
        for method, values in (
            ("em", [1.5, 4]),
            ("em", [0]),
            ("lbfgs", [0]),
            ("lbfgs", [1e9 + 0.1]),
        ):
            with self.subTest(method=method, values=values):
                cases = self.table("y", [[v] for v in values * 9])
                options = ("--cases", cases, "--set", f"K={len(values)}", "--method", method)
                self.assertRegex(
                    self.refusal("fit", model, *options, status=3), "'spread.*collapses"
                )

    def test_a_start_that_collapses_gives_way_to_another(self):
        rng = random.Random(16)
        rows = [[round(rng.gauss(rng.choice((0, 6)), 1), 1)] for _ in range(60)] + [[9.0]] * 2
        fit = self.fit_rows(MIXTURE, "y", rows, "--set", "K=2")
        self.assert_close(fit["parameters"]["spread"], [1, 1], 0.5)

    def test_a_spike_is_named(self):
        rng = random.Random(20)
        rows = [[rng.gauss(0, 1)] for _ in range(100)] + [[5], [5.01], [5.02]]
        fit = self.fit_rows(MIXTURE, "y", rows, "--set", "K=2")
        spike = fit["parameters"]["centre"].index(max(fit["parameters"]["centre"]))
        self.assertEqual(fit["doubts"], {"narrow": [f"spread[{spike}]"]})

    def test_chains_name_a_coupling_that_has_no_best_value(self):
        self.table("", [[(r + c) % 2 for c in range(8)] for r in range(8)], "x.csv")
        fit = self.fit(ISING, "--method", "stochastic")
        self.assertEqual((fit["converged"], fit["doubts"]), (False, {"unbounded": ["J"]}))

    def test_a_blank_predictor_is_not_taken_for_a_coin(self):
        model = self.write(
            "m.sep", "param b : real\nvar g : 0..1\nvar y : real\ny ~ Normal(b * g, 1)"
        )
        cases = self.table("g,y", [(1, 5.5), (None, 0.5)])
        message = self.refusal("fit", model, "--cases", cases, "--given", "g")
        self.assertIn("cases.csv:3: error: 'g' has no value here", message)

    def test_a_row_of_probability_0_is_named(self):
        text = """param p : probability\nvar a, h, b : bool\na ~ Bernoulli(p)\nh := a
            b ~ Bernoulli(if h then 1 else p)"""
        cases = self.table("a,b", [(0, 1), (0, 0), (1, 1), (1, 0), (1, 0)])
        message = self.refusal("fit", self.write("m.sep", text), "--cases", cases, status=3)
        self.assertIn("line 5 of cases.csv has probability 0", message)


if __name__ == "__main__":
    unittest.main()
