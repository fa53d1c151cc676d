"""A term that is a sum, a product or a conjunction means the same in parts as it does whole."""

import math
import unittest

from harness import CommandTest

# A function's argument is never taken apart.
HEAD = """\
const G = grid(2, 3)
const w = [0.3, -0.2, 0.7, 0.1]
const a = [1, 0]
var x[4] : 0..2
var s[G] : {-1, 1}
var z : bool
fn whole(e) = e
fn rough(v, c) = c * sum(abs(v[i] - v[i - 1]) for i in 1..<len(v))
plate i in 0..<4 { energy w[i] * x[i] }
plate p in G { energy 0.1 * p.col * s[p] * (1 + z) }
"""
BONDS = "sum(s[p] * s[q] for (p, q) in edges(G))"
# Each keeps x[0] and x[3] apart, given the rest.
APART = [
    f"energy 3 - sum(x[i] * x[i - 1] for i in 1..3) / 7 + 0.2 * {BONDS}",
    "energy -(z - rough(x, 0.4)) * 2 + rough(x, 0.1)",
    "energy mean((x[i] - x[j])^2 for i in 0..3, j in 0..<i if i - j < 3)",
    "energy sum(w[i] * sum(x[i] == x[j] for j in 0..<i if i - j < 3) for i in 0..3)",
    "energy sum(x) + sum(w * x) - mean(s) + sum(s[1]) / 3",
    "energy sum(x[1..3] != x[0..2]) + sum(s[0..1, 1..2] * s[0..1, 0..1])",
    "energy (1 + z) * sum(x[i] == x[i - 1] for i in 1..3)",
    "energy if z then rough(x, 1) else 0.5 - sum(x)",
    "energy table(z) { true: sum(x); false: 2 }",
    "energy sum(s[r] for r in 0..1) + sum(v for v in [x[0], x[3], z])",
    "energy sum(if x[i] == x[i - 1] then inf else 0 for i in 1..3)",
    "plate i in 0..3 { energy if i > 0 then sum(x[i - 1] * s[0, c] for c in 0..2) else z }",
    "plate i in 1..3 { energy i * mean(x[j] * z for j in 0..i) }",
    "plate r in 0..1 { energy (r + 1) * sum(s[r] * z) + sum(x[r..r + 2]) }",
    f"factor exp(-(rough(x, 0.3) + {BONDS} / 4))",
    "factor (1 + z) * product(1 + x[i] * x[i - 1] for i in 1..3) * exp(sum(x)) / 3",
    "factor product(exp(-400 * x[i]) + 1e-200 for i in 0..3)",
    "require all(x[i] != x[i - 1] for i in 1..3) and not any(x[i] == i for i in 0..3) and z",
    "require not z or all(x > 0)",
    "require not (any(x == 2) or any(s[0] == s[1]))",
]
TOGETHER = [
    "plate r in 0..1 { energy if z > r then sum(x * s[r + 1, 0]) else x[0] * x[3] }",
    "energy sum(x)^2 / 9",
    "energy sum(x) * sum(w * x) / 9",
    "energy rough(x, 1) + sqrt(rough(x, 2))",
    "energy rough([x[0], x[3], rough(x, 1)], 1)",
    "energy if z then inf * (1 + sum(x)) else 0",
    "energy (1 + sum(x)) / z",
    "factor product(x[i] - 5 for i in 0..3)",
    "require all(x < 2) and all(a[x[i]] == 1 for i in 0..3)",
    "require all(x < 2) and a[x[0]] == 1",
    "require any(x == 2)",
]


def kept_whole(statement):
    kind = next(word for word in ("energy ", "factor ", "require ") if word in statement)
    before, after = statement.split(kind, 1)
    end = " }" if before else ""
    return f"{before}{kind}whole({after.removesuffix(end)}){end}"


class SumsAsPlates(CommandTest):
    def answers(self, statement):
        queries = (
            "\nquery z = log_z()\nquery j = joint(x[0], x[3], s[0, 1], z)"
            "\nquery apart = separated(x[0], x[3] | x[1], x[2], s, z)"
        )
        return self.json("run", self.write("m.sep", HEAD + statement + queries))["queries"]

    def test_the_parts_mean_what_the_whole_does(self):
        for statement in APART + TOGETHER:
            with self.subTest(statement):
                got, wanted = self.answers(statement), self.answers(kept_whole(statement))
                self.assertAlmostEqual(got["z"]["value"], wanted["z"]["value"], delta=1e-9)
                for ours, theirs in zip(got["j"]["rows"], wanted["j"]["rows"], strict=True):
                    self.assertAlmostEqual(ours["p"], theirs["p"], delta=1e-9 * theirs["p"])
                self.assertEqual(got["apart"]["value"], statement in APART)

    def test_huge_offsets_leave_the_addends_their_digits(self):
        for term in (
            "energy sum(1e12 + 0.3 * x[i] for i in 0..<12)",
            "energy sum(0.5 * x[i] - (i * 1e12 + 0.2 * x[i]) for i in 0..<12)",
            "factor exp(12e12 - sum(1e12 + 0.3 * x[i] for i in 0..<12))",
        ):
            model = self.write("m.sep", f"var x[12] : 0..1\n{term}\nquery q = mean(x[5])")
            got = self.json("run", model)["queries"]["q"]["mean"]["x[5]"]
            self.assertAlmostEqual(got, 1 / (1 + math.exp(0.3)), delta=1e-12, msg=term)
        log_z = self.ask(model, "log_z()")["value"]
        self.assertAlmostEqual(log_z, 12 * math.log1p(math.exp(-0.3)), delta=1e-12)

    def test_an_image_is_not_written_out(self):
        head = "const G = grid(200, 200)\nvar x[G] : 0..1\nquery best = map(x)\n"
        data, bond = "(sqrt(p.row * 200 + p.col) % 1 - x[p])^2", "(x[p] != x[q])"
        long = f"plate p in G {{ energy {data} }}\n"
        long += f"plate (p, q) in edges(G) {{ energy 0.2 * {bond} }}"
        short = f"energy sum({data} for p in G) + 0.2 * sum({bond} for (p, q) in edges(G))"
        got, wanted = (
            self.json("run", self.write("m.sep", head + form), "--memory", "32M")["queries"]["best"]
            for form in (short, long)
        )
        self.assertEqual(got, wanted)

    def test_hidden_numbers_and_a_fit(self):
        head = "const y = [sin(i) for i in 0..<200]\nvar u[200] : real\nquery q = mean(u[7])\n"
        long = "plate i in 0..<200 { energy (u[i] - y[i])^2 / 2 }\n"
        long += "plate i in 1..<200 { energy 3 * (u[i] - u[i - 1])^2 }"
        short = "energy sum((u - y)^2) / 2 + 3 * sum((u[1..199] - u[0..198])^2)"
        got, wanted = (
            self.json("run", self.write("m.sep", head + form))["queries"]["q"]["mean"]["u[7]"]
            for form in (short, long)
        )
        self.assertAlmostEqual(got, wanted, delta=1e-9)
        # 3 of the 4 bonds agree, so e^J = 3.
        text = "param J : real\nvar x[5] : bool\nobserve x = [0, 0, 0, 1, 1]\n"
        text += "energy -J * sum(x[i] == x[i - 1] for i in 1..4)"
        fit = self.json("fit", self.write("m.sep", text))["fit"]
        self.assertAlmostEqual(fit["parameters"]["J"], 1.0986123, delta=1e-4)

    def test_an_error_names_its_place_and_indices(self):
        for n in (5, 50000):
            text = f"var x[2, {n}] : bool\nfn row(v) = sum(v[i] != v[i + 1] for i in 0..<{n})\n"
            error = self.refusal(
                "check", self.write("m.sep", text + "plate r in 0..1 { energy row(x[r]) }")
            )
            self.assertIn(f"m.sep:2:27: error: index {n} is out of range", error)
            self.assertIn(f"with r = 0, i = {n - 1}", error)


if __name__ == "__main__":
    unittest.main()
