"""Ranges whose place or length a variable decides, against the same thing spelt with `if`."""

import unittest

from harness import CommandTest

HEAD = """\
const n = 8
const a = [i * i % 5 - 1 for i in 0..<n]
var y[n] : 0..1
var m[3, 4] : bool
var k, j : 0..3
plate i in 0..<n { y[i] ~ Bernoulli(0.15 + i / 11) }
plate r in 0..2, c in 0..3 { m[r, c] ~ Bernoulli(0.1 + r * c / 9) }
k ~ [0.1, 0.2, 0.3, 0.4]
j ~ Uniform()
"""
ALL = "for i in 0..<n"
PAIRS = [
    ("sum(a[i] for i in 0..<k)", f"sum((i < k) * a[i] {ALL})"),
    ("sum(y[k..<n])", f"sum((i >= k) * y[i] {ALL})"),
    (
        "sum(a[j..k + 2] * y[j..k + 2])",
        f"sum((j <= i and i <= k + 2) * a[i] * y[i] {ALL})",
    ),
    ("mean(y[0..k])", f"sum((i <= k) * y[i] {ALL}) / (k + 1)"),
    ("max(a[i] for i in 0..k)", f"max(if i <= k then a[i] else -9 {ALL})"),
    ("product(1 + y[0..<k])", f"product(1 + (i < k) * y[i] {ALL})"),
    ("all(y[0..<k]) + any(y[i] for i in 0..<k)", "(sum(y[0..<k]) == k) + (sum(y[0..<k]) > 0)"),
    (f"sum(a[i] {ALL} if y[i] == 1)", "sum(a * y)"),
    ("if k < 3 then sum(m[0..k, 1]) else 0", "(k < 3) * sum((r <= k) * m[r, 1] for r in 0..2)"),
    ("sum(y[k..k + 4])", f"sum((k <= i and i <= k + 4) * y[i] {ALL})"),
    (
        "sum(a[c] * y[k + c] for c in 0..4)",
        f"sum(if k <= i and i <= k + 4 then a[i - k] * y[i] else 0 {ALL})",
    ),
    ("min(2 + y[k..k + 4])", f"2 + all(y[i] or i < k or i > k + 4 {ALL})"),
    (
        "sum(m[j % 2..j % 2 + 1, k % 2..k % 2 + 2])",
        "sum(m[r, c] * (r != 2 - 2 * (j % 2)) * (c != 3 - 3 * (k % 2)) for r in 0..2, c in 0..3)",
    ),
]


class Windows(CommandTest):
    def test_they_mean_what_the_guarded_sum_does(self):
        for short, long in PAIRS:
            with self.subTest(short):
                text = HEAD + f"query q = probability(abs(({short}) - ({long})) < 1e-9)"
                got = self.json("run", self.write("m.sep", text))["queries"]["q"]
                self.assertAlmostEqual(got["value"], 1, delta=1e-12)

    def test_in_a_plate_and_as_an_energy(self):
        found = []
        for term in ("sum(y[k..t])", f"sum((k <= i and i <= t) * y[i] {ALL})"):
            text = HEAD + f"plate t in 2..5 {{ energy {term} / t }}"
            found.append(self.ask(self.write("m.sep", text), "log_z()")["value"])
        self.assertAlmostEqual(*found, delta=1e-12)

    def test_a_long_window_over_variables_stays_exact(self):
        text = "var y[40] : bool\nvar k : 0..15\nk ~ Uniform()\n"
        text += "plate i in 0..<40 { y[i] ~ Bernoulli(0.5) }"
        got = self.ask(self.write("m.sep", text), "probability(sum(y[k..<k + 25]) == 1) using jt")
        self.assertAlmostEqual(got["value"] * 2**25, 25, delta=1e-9)

    def test_refusals(self):
        for statement, message in (
            ("energy sum(a[i] for i in 0..k + 5)", "index 8 is out of range"),
            ("energy abs(sum(y[k..k + 5]))", "index 8 is out of range"),
            ("energy mean(y[0..<k])", "'mean' of no elements"),
            ("plate i in 0..<k { energy y[i] }", "choose with 'if i < k"),
            ("var z[0..<k] : bool", "cannot depend on a variable"),
            ("var u : int\nobserve u = 2\nenergy sum(a[0..<u])", "has no bound"),
        ):
            with self.subTest(statement):
                self.assertIn(message, self.refusal("check", self.write("m.sep", HEAD + statement)))


if __name__ == "__main__":
    unittest.main()
