"""gibbs on hidden numbers: posteriors against exact ones, and what it refuses or flags."""

import math
import unittest

from harness import CommandTest

EFFECTS = [28, 8, -3, 7, -1, 1, 18, 12]
ERRORS = [15, 10, 16, 11, 9, 11, 10, 18]


def moments(log_density, low, high, steps=4000):
    xs = [low + (high - low) * (i + 0.5) / steps for i in range(steps)]
    logs = [log_density(x) for x in xs]
    top = max(logs)
    weights = [math.exp(value - top) for value in logs]
    mean = sum(w * x for w, x in zip(weights, xs, strict=True)) / sum(weights)
    squares = sum(w * (x - mean) ** 2 for w, x in zip(weights, xs, strict=True))
    return mean, math.sqrt(squares / sum(weights))


def schools(errors, unit=1.0):
    return f"""
var mu, theta[8], y[8] : real
var tau : positive
const error = {[e * unit for e in errors]}
mu ~ StudentT(1000000, 0, {5 * unit})
tau ~ Normal(0, {10 * unit})
plate j in 0..7 {{ theta[j] ~ Normal(mu, tau); y[j] ~ StudentT(1000000, theta[j], error[j]) }}
observe y = {[y * unit for y in EFFECTS]}
"""


def spread_of_schools(errors):
    def log_density(tau):
        weights = [1 / (e * e + tau * tau) for e in errors]
        precision = 1 / 25 + sum(weights)
        pull = sum(w * y for w, y in zip(weights, EFFECTS, strict=True))
        fit = sum(math.log(w) - w * y * y for w, y in zip(weights, EFFECTS, strict=True))
        return (fit + pull * pull / precision - math.log(precision) - tau * tau / 100) / 2

    return moments(log_density, 0, 60)


class Sampling(CommandTest):
    def answer(self, text, query, *arguments):
        return self.ask(self.write("m.sep", text), query, *arguments)

    def assert_posterior(self, text, target, mean, sd):
        got = self.answer(text, f"summary(t = {target}) using gibbs")
        self.assertTrue(got["converged"], got)
        self.assertGreaterEqual(got["ess"], 2000)
        self.assertAlmostEqual(got["summary"]["t"]["mean"], mean, delta=0.1 * sd)
        self.assertAlmostEqual(got["summary"]["t"]["sd"], sd, delta=0.12 * sd)

    def failure(self, text, query="summary(a) using gibbs", status=3):
        model = self.write("m.sep", text)
        return self.sepset("run", model, "--query", query, status=status).stderr

    def test_weak_and_strong_effects_on_any_scale(self):
        for errors, unit in ((ERRORS, 1), ([0.1] * 8, 1), (ERRORS, 1e6), (ERRORS, 1e-6)):
            with self.subTest(errors=errors, unit=unit):
                mean, sd = spread_of_schools(errors)
                self.assert_posterior(schools(errors, unit), "tau", mean * unit, sd * unit)

    def test_funnel(self):
        text = """var v, x[9] : real
energy v^2 / 18
plate i in 0..8 { x[i] ~ Normal(0, exp(v / 2)); energy 0 * x[i] }"""
        self.assert_posterior(text, "v", 0, 3)

    def test_bounds_walls_and_jumps(self):
        pair = "var a, b : real\na ~ StudentT(1000000, 0, 1)\nb ~ StudentT(1000000, 0, 1)\n"
        larger = 1 / math.sqrt(math.pi)
        self.assert_posterior(pair + "require a < b", "b", larger, math.sqrt(1 - larger**2))
        tail = moments(lambda x: -x * x / 2, 2, 9)
        self.assert_posterior(pair + "require a > 2\nenergy 0 * b", "a", *tail)
        step = moments(lambda x: -x * x / 4 - 3 * (x > 0), -12, 12)
        self.assert_posterior(pair + "energy if a + b > 0 then 3 else 0", "a + b", *step)
        self.assert_posterior("var a, b : real\nrequire a^2 + b^2 < 1", "a", 0, 0.5)

    def test_mass_within_rounding_of_an_end(self):
        text = "var p : probability\np ~ Beta(0.05, 0.05)\nenergy 0 * sin(p)"
        self.assert_posterior(text, "p", 0.5, 0.5 / math.sqrt(1.1))

    def test_sum_to_zero(self):
        text = """var x[4], s : real
plate i in 0..3 { x[i] ~ StudentT(1000000, i, 1) }
s := sum(x)
observe s = 0"""
        for i in (0, 3):
            self.assert_posterior(text, f"x[{i}]", i - 1.5, math.sqrt(0.75))

    def test_a_label_is_summed_out(self):
        text = """var on : 0..1
var b, c, d : real
on ~ [0.7, 0.3]
b ~ Laplace(0, if on == 1 then 1 else 0.05)
c ~ Laplace(0, 1); d ~ Laplace(0, 1)
energy 0 * b * c * d"""
        self.assert_posterior(text, "on", 0.3, math.sqrt(0.21))

    def test_separate_modes_are_flagged_unless_the_target_is_the_same_in_them(self):
        text = """var a, b, c, y : real
a ~ Laplace(0, 3); b ~ Laplace(0, 0.1); c ~ Laplace(0, 0.1)
y ~ Normal(a^2 + b + c, 0.2)
observe y = 25"""
        self.assertFalse(self.answer(text, "summary(a)")["converged"])
        self.assertTrue(self.answer(text, "mean(size = abs(a))")["converged"])

    def test_modes_that_no_first_start_leads_to_are_flagged(self):
        far = "var a, y : real\na ~ Normal(0, 1000)\ny ~ Normal(abs(a - 200), 1)\nobserve y = 300"
        spike = """var on : 0..1
var a, y : real
on ~ [0.3, 0.7]
a ~ Normal(0, if on == 1 then 1e-7 else 3)
y ~ Normal(a, 1)
observe y = 1"""
        for text, using in ((far, "gibbs"), (far, "gibbs(chains = 1)"), (spike, "gibbs")):
            with self.subTest(text=text, using=using):
                self.assertFalse(self.answer(text, f"summary(a) using {using}")["converged"])

    def test_a_mode_without_mass_is_ignored(self):
        text = "var a, y : real\na ~ Normal(0, 50)\ny ~ Normal(abs(a - 200), 1)\nobserve y = 300"
        self.assert_posterior(text, "a", -100 * 2500 / 2501, 1)

    def test_a_hidden_shape_is_not_judged_by_rounded_children(self):
        text = """var a : positive
var p[3] : probability
var k[3] : 0..10
a ~ Exponential(10)
plate j in 0..2 { p[j] ~ Beta(a, a); k[j] ~ Binomial(10, p[j]) }
observe k = [0, 10, 10]"""
        got = self.answer(text, "summary(a) using gibbs(sweeps = 3000)")
        self.assertFalse(got["converged"])

    def test_a_rare_event_gets_enough_draws(self):
        got = self.answer("var a : real\nenergy abs(a)", "summary(t = a > 7) using gibbs")
        self.assertAlmostEqual(got["summary"]["t"]["mean"] / math.exp(-7), 0.5, delta=0.25)

    def test_data_between_hidden_bounds(self):
        text = """var a, b, y[6] : real
a ~ Normal(0, 10); b ~ Normal(0, 10)
plate i in 0..5 { y[i] ~ Uniform(a, b) }
observe y = [2, 3, 3, 4, 4, 5]"""

        def log_density(width):
            inside = math.erf((2 + width / 2) / 10) - math.erf((5 - width / 2) / 10)
            return math.log(inside) - width**2 / 400 - 6 * math.log(width)

        mean, sd = moments(log_density, 3, 60)
        for seed in range(4):
            got = self.answer(text, "mean(t = b - a) using gibbs(sweeps = 1000)", "--seed", seed)
            self.assertAlmostEqual(got["mean"]["t"], mean, delta=0.25 * sd)

    def test_a_correlation_may_round_to_one(self):
        text = """var r : probability
var z[2] : real
r ~ Uniform()
z ~ MultiNormal([0, 0], [[1, r], [r, 1]])
observe z[0] = 2"""
        self.assert_posterior(text, "r", 0.5, math.sqrt(1 / 12))

    def test_collinear_predictors_under_a_vague_prior(self):
        for unit in (110, 1100, 1.1e7):
            text = f"""var a, b, y[10] : real
var t : positive
a ~ Normal(0, 1000); b ~ Normal(0, 1000); t ~ Gamma(1, 1)
plate i in 0..9 {{ y[i] ~ Normal((a + 3 * b) * (i + 1) * {unit}, 1 / sqrt(t)) }}
observe y = [2.3, 3.8, 6.5, 7, 10.2, 12.1, 13.6, 16.9, 17.4, 20.1]"""
            with self.subTest(unit):
                self.assert_posterior(text, "a", 0, 1000 * math.sqrt(0.9))

    def test_improper_posteriors(self):
        for text in (
            "var a : positive",
            "var a, b, y : real\ny ~ StudentT(4, a + b, 1)\nobserve y = 1",
            "var a : real\nvar y : 0..1\ny ~ Bernoulli(sigmoid(a))\nobserve y = 1",
        ):
            with self.subTest(text):
                self.assertRegex(self.failure(text), "improper.*'a'")

    def test_no_value_is_an_error_only_where_there_is_mass(self):
        text = "var a, y : real\na ~ Normal({}, 1)\ny ~ Normal(0, a)\nobserve y = 1"
        self.assertIn("standard deviation", self.failure(text.format(1), status=2))
        far = moments(lambda a: -((a - 10) ** 2) / 2 - math.log(a) - 0.5 / a**2, 1, 20)
        self.assert_posterior(text.format(10), "a", *far)

    def test_a_mean_that_does_not_exist_has_not_converged(self):
        text = "var a : real\nvar rare : bool\nrare ~ Bernoulli(0.01)\na ~ "
        for law, settles in (
            ("Cauchy(0, 1)", False),
            ("StudentT(3, 0, 1)", True),
            ("Normal(1000 * rare, 1)", True),
        ):
            for engine in ("auto", "gibbs"):
                found = self.answer(text + law, f"mean(a) using {engine}")
                self.assertEqual(found.get("converged", True), settles, law)
        event = self.answer(text + "Cauchy(0, 1)", "probability(a > 1) using gibbs")
        self.assertTrue(event["converged"])
        ratio = self.answer(text + "Normal(0, 1)", "mean(1 / a)")
        self.assertFalse(ratio["converged"])

    def test_refusals(self):
        prior = "var a, s : real\na ~ Cauchy(0, 1)\n"
        self.assertIn("'s'", self.failure(prior + "s := sin(a)\nobserve s = 0.5"))
        self.assertIn("start", self.failure(prior + "require a > 2 and a < 1"))
        query = "summary(a) using gibbs(temperatures = 3)"
        self.assertIn("temperatures", self.failure(prior, query))

    def test_options_and_threads(self):
        query = "sample(tau, count = 90) using gibbs(chains = 3, sweeps = 60, burn_in = 200)"
        one, two = (self.answer(schools(ERRORS), query, "--threads", n) for n in (1, 2))
        self.assertEqual(one, two)
        self.assertEqual((one["iterations"], len(one["samples"])), (60, 90))
        self.assertFalse(one["converged"])

    def test_samples_are_nearly_independent(self):
        text = "var a, b : real\nrequire a^2 + b^2 < 1 and (a - b)^2 < 0.1"
        xs = [row["a"] for row in self.answer(text, "sample(a, count = 1000)")["samples"]]
        lagged = sum(x * y for x, y in zip(xs, xs[1:], strict=False))
        self.assertLess(abs(lagged) / sum(x * x for x in xs), 0.25)

    def test_time_limit_gives_the_draws_so_far(self):
        model = self.write("m.sep", schools(ERRORS))
        query = "q = summary(tau) using gibbs(sweeps = 100000000)"
        got = self.json("run", model, "--query", query, "--time-limit", 0.3)
        self.assertTrue(got["queries"]["q"]["stopped"])
        self.assertFalse(got["queries"]["q"]["converged"])


if __name__ == "__main__":
    unittest.main()
