"""Modes of models with hidden numbers, against optima that are known."""

import math
import random
import statistics
import unittest
from typing import Any

from harness import CommandTest

POSES = """\
data steps = array("steps.csv")
var x[N], y[N], heading[N] : real
fn ahead(i, j) = cos(heading[i]) * (x[j] - x[i]) + sin(heading[i]) * (y[j] - y[i])
fn aside(i, j) = cos(heading[i]) * (y[j] - y[i]) - sin(heading[i]) * (x[j] - x[i])
fn wrapped(a) = atan2(sin(a), cos(a))
plate k in 0..<len(steps) {
  energy (ahead(steps[k, 0], steps[k, 1]) - steps[k, 2])^2
  energy (aside(steps[k, 0], steps[k, 1]) - steps[k, 3])^2
  energy 4 * wrapped(heading[steps[k, 1]] - heading[steps[k, 0]] - steps[k, 4])^2
}
"""
WELLS = "var x, y : real\nenergy (x^2 - 4)^2 + (y^2 - 1)^2\n"


class NewtonTest(CommandTest):
    def mode(self, text: str, options: str = "", targets: str = "") -> Any:
        found = self.ask(self.write("m.sep", text), f"map({targets}) using newton({options})")
        self.assertEqual((found["exact"], found["converged"]), (False, True), text)
        return found

    def check(self, text: str, options: str = "", delta: float = 1e-7, **wanted: Any) -> Any:
        found = self.mode(text, options)
        for name, value in wanted.items():
            got = found["energy"] if name == "energy" else found["assignment"][name]
            pairs = zip(got, value, strict=True) if isinstance(value, list) else [(got, value)]
            for one, other in pairs:
                self.assertAlmostEqual(one, other, delta=delta, msg=f"{name} of {text}")
        return found

    def refused(self, text: str, query: str = "map() using newton", status: int = 3) -> str:
        done = self.sepset("run", self.write("m.sep", text), "--query", query, status=status)
        return done.stderr


class Smooth(NewtonTest):
    def test_valleys_and_scales(self) -> None:
        for scale in ("1", "1e-14", "1e9"):
            text = f"var x, y : real\nenergy {scale} * ((1 - x)^2 + 100 * (y - x^2)^2)"
            self.check(text, "start = {x: -1.2, y: 1}", x=1, y=1)
        self.check("var x : real\nenergy log(1 + (x - 1e6)^2)", delta=1e-5, x=1e6)
        self.check("var x : real\nenergy x^4", delta=1e-5, x=0)
        self.check("var x : real\nenergy x - 3 * log(x)", x=3)

    def test_a_saddle_or_a_maximum_is_left(self) -> None:
        self.check(WELLS, energy=0)
        self.check("var a, b : real\nenergy (a * b - 2)^2 + (a - b)^2", energy=0)
        self.check("var x : real\nenergy x^3 + x^4", x=-0.75)
        self.check("var x[50] : real\nplate i in 0..<50 { energy (x[i]^2 - 1)^2 }", energy=0)

    def test_the_parts_of_a_mixture_come_apart(self) -> None:
        text = """const y = [-0.1, 0, 0.1, 9.9, 10, 10.1]\nvar w : probability\nvar a, b : real
                  var s : positive\nfn part(y, m) = exp(-((y - m) / s)^2 / 2) / s
                  plate i in 0..5 { factor w * part(y[i], a) + (1 - w) * part(y[i], b) }"""
        self.check(text, w=0.5, s=math.sqrt(2 / 3) / 10)

    def test_a_rate_far_from_its_start(self) -> None:
        text = """var a, k : positive
                  plate t in 0..5 { energy (a * exp(-k * 100 * t) - 50 * exp(-0.4 * t))^2 }"""
        self.check(text, a=50, k=0.004)

    def test_the_mode_is_in_the_declared_space(self) -> None:
        energy = 2 - math.log(4)
        self.check("var x : positive\nx ~ Gamma(3, 2)", x=1, energy=energy)
        self.check("var x : real\nx ~ Gamma(3, 2)", x=1, energy=energy)
        self.check("var x : positive\nx ~ LogNormal(1, 0.5)", x=math.exp(0.75))
        self.check("var p : probability\np ~ Beta(3, 7)", p=0.25)
        self.check("var p : simplex(3)\np ~ Dirichlet([2, 3, 6])", p=[1 / 8, 2 / 8, 5 / 8])

    def test_mean_and_spread_of_any_size(self) -> None:
        for scale in (1e-7, 1, 1e6):
            y = [scale * value for value in (3.1, 4.7, 2.2, 5.9, 4.0)]
            text = f"""var m : real\nvar s : positive\nvar y[5] : real\nobserve y = {y}
                       plate i in 0..4 {{ y[i] ~ Normal(m, s) }}"""
            self.check(text, delta=1e-7 * scale, m=statistics.mean(y), s=statistics.pstdev(y))

    def test_regressions_on_two_groups(self) -> None:
        head = "var a, b : real\nconst g = [0, 0, 0, 1, 1, 1, 1]\n"
        text = """var y[7] : bool\nobserve y = [true, false, false, true, true, true, false]
                  plate i in 0..6 { y[i] ~ Bernoulli(sigmoid(a + b * g[i])) }"""
        self.check(head + text, a=-math.log(2), b=math.log(6))
        text = """var y[7] : int\nobserve y = [1, 2, 3, 900, 1000, 1100, 1000]
                  plate i in 0..6 { y[i] ~ Poisson(exp(a + b * g[i])) }"""
        self.check(head + text, a=math.log(2), b=math.log(500))

    def test_pose_graph(self) -> None:
        count = 200
        turn = 2 * math.pi / 50
        pairs = [(i, i + 1) for i in range(count - 1)] + [(i, i + 3) for i in range(0, 190, 7)]
        pairs += [(i, i + 50) for i in range(0, 150, 10)]
        rows = [
            f"{i},{j},{10 * math.sin((j - i) * turn)},{10 - 10 * math.cos((j - i) * turn)},"
            f"{(j - i) * turn}\n"
            for i, j in pairs
        ]
        self.write("steps.csv", "".join(rows))
        text = f"const N = {count}\n" + POSES
        anchor = "observe x[0] = 0; observe y[0] = 0\n"
        x = [10 * math.sin(i * turn) for i in range(count)]
        self.check(text + anchor + "observe heading[0] = 0", energy=0, x=x)
        self.assertIn("improper", self.refused(text + anchor))

    def test_definitions(self) -> None:
        text = """var r, c : real\nvar level[6], y[6] : real\nvar twice : real\ntwice := 2 * r
                  level[0] := c\nplate t in 1..5 { level[t] := r * level[t - 1] + 1 }
                  plate t in 0..5 { y[t] ~ Normal(level[t], 1) }
                  observe y = [10, 6, 4, 3, 2.5, 2.25]"""
        self.check(text, r=0.5, c=10, twice=1, level=[10, 6, 4, 3, 2.5, 2.25])

    def test_the_limit_on_steps(self) -> None:
        model = self.write("m.sep", "var x : real\nenergy exp(x) - 1000 * x")
        done = self.sepset("run", model, "--query", "map() using newton(iterations = 1)", "--json")
        self.assertIn('"converged":false', done.stdout.replace(" ", ""))


class Edges(NewtonTest):
    def test_modes_on_an_edge(self) -> None:
        self.check("var x : positive\nx ~ Exponential(2)", delta=1e-14, x=0, energy=-math.log(2))
        self.check("var x : positive\nx ~ Normal(0, 1)", delta=0, x=0)
        self.check("var p : probability\np ~ Beta(4, 1)", delta=0, p=1)
        self.check("var p : simplex(3)\np ~ Dirichlet([1, 2, 4])", p=[0, 0.25, 0.75])

    def test_hard_limits(self) -> None:
        self.check("var x : real\nx ~ Uniform(1000, 1001)\nenergy x^2 / 1000", x=1000)
        self.check("var x : real\nx ~ Uniform(2, 5)\nenergy (x - 3)^2", x=3, energy=math.log(3))
        self.check("var a, b : real\nrequire a > b + 1\nenergy a^2 + (b - 3)^2", a=2, b=1)
        self.check("var a, b : real\nrequire a^2 + b^2 < 25\nenergy 3 * a + 4 * b", a=-3, b=-4)
        text = """var top : positive\nvar y[3] : real\nobserve y = [3, 7, 5]
                  plate i in 0..2 { y[i] ~ Uniform(0, top) }"""
        self.check(text, top=7)
        self.assertIn("no point", self.refused("var x : real\nrequire x > 1\nrequire x < 0"))

    def test_limits_that_are_negated_or_observed(self) -> None:
        head = "var x : real\nenergy (x - 5)^2\n"
        self.check(head + "require not (x > 2)", x=2)
        self.check(head + "require not (x > 2 or x < -9)", x=2)
        self.check(head + "var b : bool\nb := x > 2\nobserve b = false", x=2)
        self.check(head + "var b : bool\nb := x > 7\nobserve b = true", x=7)
        text = """var x[3] : real\nvar b[3] : bool\nobserve b = [true, false, true]
                  plate i in 0..2 { energy (x[i] - i)^2; b[i] := x[i] > 0.5 }"""
        self.check(text, x=[0.5, 0.5, 2])

    def test_a_start_that_is_ruled_out_is_no_mistake(self) -> None:
        text = "var x, y : real\nx ~ Uniform(10, 20)\ny ~ Uniform(0, x)\nobserve y = 25"
        self.assertIn("no point", self.refused(text))

    def test_a_mode_near_1_is_not_shown_as_a_chance(self) -> None:
        model = self.write("m.sep", "var x : real\nenergy (x - 0.9999999)^2\nquery q = map()")
        self.assertRegex(self.sepset("run", model).stdout, r"x +1\n")

    def test_many_limits(self) -> None:
        y = [i + (1 if i % 2 == 0 else -1) for i in range(200)]
        text = f"""const y = {y}\nvar x[200] : real\nplate i in 0..199 {{ energy (x[i] - y[i])^2 }}
                   plate i in 1..199 {{ require x[i] >= x[i - 1] }}"""
        self.check(text, x=[i - i % 2 + 0.5 for i in range(200)])

    def test_a_kink_that_is_not_seen_is_not_called_an_optimum(self) -> None:
        model = self.write("m.sep", "var x : real\nenergy (if x > 1 then x - 1 else 1 - x) + x / 9")
        self.assertIs(self.ask(model, "map()")["converged"], False)

    def test_kinks(self) -> None:
        text = """const y = [3, 0.4, -2, 0]\nvar b[4] : real
                  plate i in 0..3 { energy (b[i] - y[i])^2 / 2 + abs(b[i]) }"""
        self.assertEqual(self.check(text, b=[2, 0, -1, 0])["assignment"]["b"][1], 0)
        text = """const y = [1, 9, 4, 100, 2]\nvar m : real
                  plate i in 0..4 { energy abs(y[i] - m) }"""
        self.check(text, delta=1e-6, m=4)
        text = """const y = [0, 0, 0, 6, 6]\nvar x[5] : real
                  plate i in 0..4 { energy (x[i] - y[i])^2 / 2 }
                  plate i in 1..4 { energy 3 * abs(x[i] - x[i - 1]) }"""
        self.check(text, delta=1e-6, x=[1, 1, 1, 4.5, 4.5])
        self.check("var w : real\nenergy w^2 / 2 + 5 * max(0, 1 - w)", w=1)
        self.check("var a, b : real\nenergy sqrt(a^2 + b^2) + (a - 0.2)^2 + b^2", a=0, b=0)
        text = """fn huber(d) = if abs(d) < 1 then d^2 / 2 else abs(d) - 0.5\nvar m : real
                  energy huber(m - 10) + huber(m - 10.5) + huber(m - 50)"""
        self.check(text, m=10.75)


class NoMode(NewtonTest):
    def test_flat_or_falling(self) -> None:
        separated = """var b, a : real\nvar y[4] : bool\nconst x = [-2, -1, 1, 2]\na ~ Normal(0, 1)
                       observe y = [false, false, true, true]
                       plate i in 0..3 { y[i] ~ Bernoulli(sigmoid(a + b * x[i])) }"""
        for text in (
            separated,
            "var a, b : real\nenergy (a - 1)^4 + 0 * b",
            "var a, b : real\nenergy a^2 + b",
            "var a, b : real\nenergy a^2 - b^2",
            "var a, b : real\nenergy (a - 1)^2 + exp(b)",
            "var a : real\nvar b : positive\nenergy a^2 + 1 / b",
        ):
            self.assertRegex(self.refused(text), "improper.* holds 'b' in", text)
        for energy in ("(a * b - 2)^2", "log(1 + (a - b - 1)^2)", "(a^2 + b^2 - 1)^2"):
            self.assertIn("improper", self.refused(f"var a, b : real\nenergy {energy}"))

    def test_unbounded_densities(self) -> None:
        schools = """var mu, theta[4], y[4] : real\nobserve y = [28, 8, -3, 7]\nmu ~ Normal(0, 5)
                     plate j in 0..3 { theta[j] ~ Normal(mu, s); y[j] ~ Normal(theta[j], 15) }"""
        for text in (
            "var s : positive\ns ~ Gamma(0.5, 1)",
            "var s : probability\ns ~ Beta(2, 0.5)",
            "var s : positive\ns ~ Cauchy(0, 5)\n" + schools,
            "var s : real\ns ~ Uniform(0, 100)\n" + schools,
        ):
            self.assertRegex(self.refused(text), "without bound.* 's';", text)

    def test_what_is_not_a_plain_maximum(self) -> None:
        self.assertRegex(self.refused(WELLS + "energy x * y", "map(x)"), r"'y'.*map\(\)")
        self.assertIn("equation", self.refused(WELLS + "require x == y"))


class Discrete(NewtonTest):
    def test_change_point(self) -> None:
        text = """var at : 1..7\nvar early, late : positive\nvar y[8] : int
                  observe y = [9, 11, 10, 2, 1, 3, 2, 2]
                  plate t in 0..7 { y[t] ~ Poisson(if t < at then early else late) }"""
        self.check(text, at=3, early=10, late=2)

    def test_mixture(self) -> None:
        draw = random.Random(1)
        y = [draw.gauss(centre, 1) for centre in (20, 30, 45) for _ in range(20)]
        text = f"""var z[60] : 0..2\nvar m[3], y[60] : real\nobserve y = {y}
                   plate k in 0..2 {{ m[k] ~ Normal(0, 1e5) }}
                   plate i in 0..59 {{ y[i] ~ Normal(m[z[i]], 1) }}"""
        for k, centre in enumerate(sorted(self.mode(text)["assignment"]["m"])):
            self.assertAlmostEqual(centre, statistics.mean(y[20 * k : 20 * k + 20]), delta=1e-6)

    def test_count(self) -> None:
        text = "var r : positive\nvar n : int\nr ~ Gamma(1000, 80)\nn ~ Poisson(r)"
        found = self.mode(text, targets="r, n")["assignment"]
        self.assertEqual(found["n"], 12)
        self.assertAlmostEqual(found["r"], 1011 / 81)


class Start(NewtonTest):
    def test_forms(self) -> None:
        self.check(WELLS, "start = -3", x=-2, y=-1)
        self.check(WELLS, "start = {x: 3, y: -3}", x=2, y=-1)
        text = """const guess = [1, -1]\nvar x[2], seen[2] : real
                  plate i in 0..1 { seen[i] ~ Normal(x[i]^2, 1) }
                  query early = map() using newton(start = guess)\nobserve seen = [4, 9]"""
        self.check(text, "start = guess", x=[2, -3])
        self.check(text, "start = {x: -1}", x=[-2, -3])

    def test_mistakes(self) -> None:
        text = """var x[2], y[2] : real\nvar s : positive\nvar p : simplex(3)\nvar o : real
                  observe o = 1"""
        for option, message in (
            ("newton(start = [1, 2])", "both 'x' and 'y'"),
            ("newton(start = [1, 2, 3, 4])", "shape"),
            ("newton(start = {x: [1, 2, 3]})", "the start of 'x' has the shape"),
            ("newton(start = -1)", "'s' takes"),
            ("newton(start = {z: 1})", "no variable 'z'"),
            ("newton(start = {o: 1})", "'o' is observed"),
            ("newton(start = {p: 0.5})", "sums to 1.5"),
            ("newton(start = s)", "cannot depend"),
            ("bp(start = 1)", "takes no start"),
        ):
            self.assertIn(message, self.refused(text, "map() using " + option, 2))
        discrete = self.refused("var c : bool", "marginals(c) using gibbs(start = 2)", 2)
        self.assertIn("a state of 'c'", discrete)


if __name__ == "__main__":
    unittest.main()
