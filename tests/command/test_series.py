"""filtered(...) against its definition, and map(count = k) against the joint table."""

import json
import math
import random
import struct
import unittest

from harness import GARDEN, IMAGE, SANITIZED, CommandTest
from test_schema import VALIDATOR

T = 5
HEAD = f"const T = {T}\nvar z[T] : 0..2\n"
CHAIN = "z[0] ~ {p3}\nplate t in 1..<T {{ z[t] ~ [{p3}, {p3}, {p3}][z[t - 1]] }}\n"
SEEN = "var y[T] : 0..1\nplate t in 0..<T {{ y[t] ~ [{p2}, {p2}, {p2}][z[t]] }}\n"
GAUGE = "var y[T] : real\nplate t in 0..<T {{ y[t] ~ Normal(z[t], 0.7) }}\n"
BITS = "observe y = [{bit}, {bit}, {bit}, {bit}, {bit}]\n"

# Each has hidden z and a series y.
SERIES = {
    "plain": CHAIN + SEEN + BITS,
    "blanks": CHAIN + SEEN + "observe y[0] = {bit}; observe y[3] = {bit}\n",
    "normal": CHAIN + GAUGE + BITS,
    "counts": CHAIN + "var y[T] : int\nplate t in 0..<T {{ y[t] ~ Poisson(1 + z[t]) }}\n" + BITS,
    "later evidence": CHAIN + GAUGE + BITS + "observe z[3] = {bit}\n",
    "second order": "plate t in 0..1 {{ z[t] ~ {p3} }}\n"
    "plate t in 2..<T {{ z[t] ~ [{p3}, {p3}, {p3}][(z[t - 1] + 2 * z[t - 2]) % 3] }}\n"
    + SEEN
    + BITS,
    "static": CHAIN + "var c, y[T] : 0..1\nc ~ {p2}\n"
    "plate t in 0..<T {{ y[t] ~ [{p2}, {p2}, {p2}, {p2}][z[t] + c] }}\n" + BITS,
    "feedback": "z[0] ~ {p3}\n"
    "plate t in 1..<T {{ z[t] ~ [{p3}, {p3}, {p3}, {p3}][z[t - 1] + y[t - 1]] }}\n"
    + SEEN
    + BITS
    + "observe z[4] = {bit}\n",
    "autoregressive": CHAIN + "var y[T] : 0..1\ny[0] ~ {p2}\n"
    "plate t in 1..<T {{ y[t] ~ [{p2}, {p2}, {p2}, {p2}][z[t] + y[t - 1]] }}\n" + BITS,
    "backwards": CHAIN + "var y[T] : 0..1\ny[T - 1] ~ {p2}\n"
    "plate t in 0..<T - 1 {{ y[t] ~ [{p2}, {p2}, {p2}, {p2}][z[T - 1 - t] + y[t + 1]] }}\n" + BITS,
    "field": "var y[T] : 0..1\nplate t in 0..<T {{ factor [{p2}, {p2}, [3, 4]][z[t], y[t]]\n"
    "energy 0.8 * abs(z[t] - z[(t + 1) % T]) }}\n" + BITS,
    "noisy or": CHAIN + "var y[T] : 0..1\nvar c[T, 13] : bool\n"
    "plate t in 0..<T {{ plate i in 0..12 {{ c[t, i] ~ Bernoulli(0.1 + 0.1 * z[t]) }}\n"
    "y[t] ~ NoisyOr(0.1, 0.2, c[t]) }}\n" + BITS,
    "rows": CHAIN + "var y[T, 2] : real\n"
    "plate t in 0..<T {{ y[t] ~ MultiNormal([z[t], 1], [[1, 0.5], [0.5, 1]])\n"
    "observe y[t, t % 2] = t / 3 }}\nobserve y[2, 1] = 0.3\n",
}

HMM = """\
const T = 6
var z[T] : 0..1
var y[T] : 0..2
z[0] ~ [0.6, 0.4]
plate t in 1..<T { z[t] ~ [[0.8, 0.2], [0.3, 0.7]][z[t - 1]] }
plate t in 0..<T { y[t] ~ [[0.6, 0.3, 0.1], [0.1, 0.4, 0.5]][z[t]]; observe y[t] = t * t % 3 }
"""


class Numbers(dict[str, object]):
    """Fills each {p2}, {p3} and {bit} of a template with new numbers."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __missing__(self, key):
        if key == "bit":
            return self.random.randrange(2)
        return f"normalize({[self.random.randint(1, 9) for _ in range(int(key[1]))]})"


def forward(first, move, likelihoods):
    belief, beliefs = first, []
    for row in likelihoods:
        weights = [p * q for p, q in zip(belief, row, strict=True)]
        beliefs.append([w / sum(weights) for w in weights])
        belief = [sum(p * move[a][b] for a, p in enumerate(beliefs[-1])) for b in range(len(move))]
    return beliefs


class Filtering(CommandTest):
    def assert_near(self, got, wanted, delta=1e-11):
        self.assertEqual(len(got), len(wanted))
        for one, other in zip(got, wanted, strict=True):
            values = other.values() if isinstance(other, dict) else other
            for p, q in zip(one.values(), values, strict=True):
                self.assertAlmostEqual(p, q, delta=delta)

    def check_definition(self, model, *arguments, given="", on=("y",)):
        queries = ["--query", f"f = filtered(z, on = [{', '.join(on)}] | {given})"]
        for t in range(T):
            later = [f"{name}[{s}] = _" for name in on for s in range(t + 1, T)]
            evidence = ", ".join(filter(None, [given, *later]))
            queries += ["--query", f"q{t} = marginals(z[{t}] | {evidence})"]
        got = self.json("run", model, *queries, *arguments)["queries"]
        self.assertTrue(got["f"]["exact"])
        wanted = [got[f"q{t}"]["marginals"][f"z[{t}]"] for t in range(T)]
        self.assert_near(got["f"]["marginals"]["z"], wanted)

    def test_it_equals_a_query_for_each_step(self):
        for name, template in SERIES.items():
            for seed in range(2):
                with self.subTest(name, seed=seed):
                    text = HEAD + template.format_map(Numbers(seed))
                    self.check_definition(self.write("m.sep", text))

    def test_likelihoods_conditions_and_interventions(self):
        model = self.write("m.sep", HEAD + SERIES["blanks"].format_map(Numbers(0)))
        soft = self.write("e.json", json.dumps({"y[2]": {"0": 0.2, "1": 0.7}}))
        self.check_definition(model, "--evidence", soft)
        self.check_definition(model, given="z[3] + z[4] > 2, do(z[2] = 1)")
        self.check_definition(model, "--observe", "y[2] != y[4]", "--observe", "y[1] <= z[4]")
        self.check_definition(model, "--do", "y[2]=1")

    def test_several_series_and_targets(self):
        more = "var w[T, 2] : 0..1\nvar u[T] : real\nobserve u = [1, 0, 2, 0, 1]\n"
        more += "plate t in 0..<T, i in 0..1 { w[t, i] ~ Bernoulli(sigmoid(z[t] - u[t] + i)) }\n"
        more += "plate t in 0..<T { observe w[t, 0] = t % 2 }\n"
        model = self.write("m.sep", HEAD + SERIES["normal"].format_map(Numbers(1)) + more)
        self.check_definition(model, on=("y", "w"))
        whole = self.ask(model, "filtered(z, w, on = [y, w, u])")["marginals"]
        one = self.ask(model, "marginals(w[3, 1] | y[4] = _, w[4] = _)")["marginals"]
        self.assert_near(whole["w"][3], [[0, 1], one["w[3,1]"]])
        part = self.ask(model, "filtered(z[3], z[1], on = [y, w])")["marginals"]
        self.assert_near([part["z[1]"], part["z[3]"]], whole["z"][1:4:2])

    def test_a_shared_variable_is_followed_through_a_long_series(self):
        steps = 3000
        text = f"""const T = {steps}
var c, z[T], y[T], so_far[T] : 0..1
c ~ [0.5, 0.5]; z[0] ~ [0.5, 0.5]
plate t in 1..<T {{ z[t] ~ [[0.9, 0.1], [0.1, 0.9]][z[t - 1]] }}
plate t in 0..<T {{ y[t] ~ Bernoulli(0.2 + 0.5 * z[t] + 0.01 * c); so_far[t] := c }}
observe y = [if t % 5 < 2 then 1 else 0 for t in 0..<T]
"""
        pairs = [(c, z) for c in (0, 1) for z in (0, 1)]
        move = [[(c == d) * (0.9 if z == w else 0.1) for d, w in pairs] for c, z in pairs]
        on = [0.2 + 0.5 * z + 0.01 * c for c, z in pairs]
        rows = [on if t % 5 < 2 else [1 - p for p in on] for t in range(steps)]
        wanted = [[sum(b[:2]), sum(b[2:])] for b in forward([0.25] * 4, move, rows)]
        got = self.json(
            "run", self.write("m.sep", text), "--query", "filtered(so_far, on = y)", "--stats"
        )
        self.assert_near(got["queries"]["filtered"]["marginals"]["so_far"], wanted)
        self.assertLess(got["stats"]["clique_entries"], 2000 * steps)

    def test_a_row_of_a_panel_is_a_series(self):
        text = """var z[2, 3], y[2, 3] : 0..1
plate i in 0..1 {
  z[i, 0] ~ [0.5, 0.5]
  plate t in 1..2 { z[i, t] ~ [[0.9, 0.1], [0.1, 0.9]][z[i, t - 1]] }
  plate t in 0..2 { y[i, t] ~ [[0.8, 0.2], [0.2, 0.8]][z[i, t]] }
}
observe y = [[0, 0, 0], [1, 0, 1]]
"""
        model = self.write("m.sep", text)
        rows = [[0.2, 0.8], [0.8, 0.2], [0.2, 0.8]]
        got = self.ask(model, "filtered(z[1], on = y[1])")["marginals"]
        self.assert_near(list(got.values()), forward([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], rows))
        for query, doubt in [
            ("filtered(z, on = y)", "link it along another"),
            ("filtered(z[1], on = z[1])", "no evidence in 'on'"),
        ]:
            self.assertIn(doubt, self.sepset("run", model, "--query", query).stderr)
        self.assertEqual(
            self.sepset("run", model, "--query", "filtered(z[1], on = y[1])").stderr, ""
        )

    def test_real_observations_may_depend_on_earlier_ones(self):
        text = HMM.split("plate t in 0")[0].replace("0..2", "real") + "y[0] ~ Normal(z[0], 1)\n"
        y = [0.2, 1.5, 2.1, 0.4, -1, 0.3]
        text += f"plate t in 1..<T {{ y[t] ~ Normal(z[t] + y[t - 1] / 2, 1) }}\nobserve y = {y}"
        steps = [now - before / 2 for now, before in zip(y, [0, *y], strict=False)]
        likelihoods = [[math.exp(-((step - z) ** 2) / 2) for z in (0, 1)] for step in steps]
        got = self.ask(self.write("m.sep", text), "filtered(z, on = y)")["marginals"]["z"]
        self.assert_near(got, forward([0.6, 0.4], [[0.8, 0.2], [0.3, 0.7]], likelihoods))

    def test_axes_go_together_by_index(self):
        text = HMM.replace("y[T]", "y[1..<T - 1]").replace("t in 0..<T", "t in 1..<T - 1")
        model = self.write("m.sep", text)
        got = self.ask(model, "filtered(z, on = y)")["marginals"]["z"]
        second = self.ask(model, "marginals(z[2] | y[3] = _, y[4] = _)")["marginals"]["z[2]"]
        last = self.ask(model, "marginals(z[5])")["marginals"]["z[5]"]
        self.assert_near([got[0], got[2], got[5]], [[0.6, 0.4], second, last])

    def test_a_long_series_with_a_static_variable_takes_linear_work(self):
        text = HMM.replace("[z[t]]", "[(z[t] + c) % 2]") + "var c : 0..1\nc ~ [0.5, 0.5]\n"
        star = text.replace("[z[t - 1]]", "[c]")
        for model in (self.write("chain.sep", text), self.write("star.sep", star)):
            work = []
            for steps in (2000, 8000):
                asked = ("--set", f"T={steps}", "--query", "filtered(z, on = y)", "--stats")
                work.append(self.json("run", model, *asked)["stats"]["clique_entries"])
            self.assertLess(work[1], 5 * work[0])

    def test_a_state_comes_back_from_beyond_the_range_of_a_double(self):
        text = "const T = 1000\nvar z[T], y[T] : 0..1\nz[0] ~ [0.5, 0.5]\n"
        text += "plate t in 1..<T { z[t] := z[t - 1] }\n"
        text += "plate t in 0..<T { y[t] ~ Bernoulli(0.1 + 0.8 * z[t]); observe y[t] = t >= 500 }"
        got = self.ask(self.write("m.sep", text), "filtered(z, on = y)")["marginals"]["z"]
        self.assert_near([got[499], got[998], got[999]], [[1, 0], [0.9, 0.1], [0.5, 0.5]], 1e-9)

    def test_other_engines_run_once_for_each_step(self):
        model = self.write("m.sep", HMM)
        exact = self.ask(model, "filtered(z, on = y)")["marginals"]["z"]
        for engine, delta in [("enumerate", 1e-12), ("bp", 1e-6), ("gibbs", 0.05)]:
            got = self.ask(model, f"filtered(z, on = y) using {engine}")
            self.assertEqual((got["engine"], got["exact"]), (engine, engine != "gibbs"))
            self.assert_near(got["marginals"]["z"], exact, delta)
        asked = ("--query", "filtered(z, on = y)")
        self.assertIn("icm cannot answer filtered", self.failure(model, *asked, "--engine", "icm"))
        long = ("--set", "T=20000", "--engine", "bp")
        self.assertIn("jt takes one pass", self.failure(model, *asked, *long))
        report = self.json("compare", model, *asked, "--engine", "bp")
        self.assertLess(report["queries"]["filtered"]["engines"][0]["worst_error"], 1e-6)

    def failure(self, *arguments):
        return self.sepset("run", *arguments, status=3).stderr

    def test_refusals(self):
        more = (
            "var c : bool\nvar w[{a, b}] : bool\nvar r[T] : real\nobserve r = [1, 2, 3, 4, 5, 6]\n"
        )
        model = self.write("m.sep", HMM + more + "energy r[3] * z[0]")
        for query, message in [
            ("filtered(z)", "needs the setting 'on'"),
            ("filtered(on = y)", "needs a target"),
            ("filtered(c, on = y)", "'c' is no array"),
            ("filtered(z, on = c)", "'c' is no array"),
            ("filtered(z, on = w)", "share no time axis"),
            ("filtered(z, on = r)", "'r[3]' is real, so it cannot be summed out before its step"),
        ]:
            self.assertIn(message, self.refusal("run", model, "--query", query))
        never = self.write("never.sep", HMM + "require y[5] != 1 or z[5] + z[4] > 2")
        self.assertIn("probability 0", self.failure(never, "--query", "filtered(z, on = y)"))

    def test_a_wide_slice_is_refused(self):
        text = IMAGE + "var y[n] : bool\nplate t in 0..<n { y[t] ~ Bernoulli(0.3 * x[t, 0] + 0.1) }"
        asked = (self.write("m.sep", text), "--query", "filtered(x, on = y)")
        self.assertIn("exact filtering is past the limits", self.failure(*asked))
        self.assertIn("auto has no answer", self.sepset("check", *asked).stdout)

    def test_cases_and_files(self):
        model = self.write("m.sep", HMM + "query f = filtered(z, on = y)\nquery m = marginals(z)")
        got = self.json("run", model)
        VALIDATOR.validate(got)
        self.assertNotEqual(got["queries"]["f"]["marginals"], got["queries"]["m"]["marginals"])
        rows = self.sepset("run", model, "--cases", self.write("c.csv", "y[2]\n0\n2\n")).stdout
        for line, value in zip(rows.splitlines(), (0, 2), strict=True):
            alone = self.ask(model, f"filtered(z, on = y | y[2] = {value})")
            self.assertEqual(json.loads(line)["queries"]["f"], alone)
        self.sepset("run", model, "--out", "out")
        self.assertIn(b"(6, 2", (self.folder / "out/f.z.npy").read_bytes())
        self.assertIn("cannot hold", self.refusal("run", model, "--query", "f", "--format", "uai"))


TIED = "var a, b : 0..2\nenergy [0, 1, 1][a] + [0, 5, 7][b]\nquery q = map(a, b, count = 4)\n"


def ranked(answer):
    return [answer, *answer["alternatives"]]


class Ranking(CommandTest):
    def test_it_is_the_joint_table_in_order(self):
        for name in ("static", "field", "noisy or"):
            model = self.write("m.sep", HEAD + SERIES[name].format_map(Numbers(3)))
            rows = self.ask(model, "joint(z)")["rows"]
            log_z = self.ask(model, "log_z()")["value"]
            energies = {tuple(row["states"]): -math.log(row["p"]) - log_z for row in rows}
            got = ranked(self.ask(model, "map(z, count = 1000000000)"))
            self.assertEqual({tuple(one["assignment"]["z"]) for one in got}, set(energies))
            for one, energy in zip(got, sorted(energies.values()), strict=True):
                self.assertAlmostEqual(one["energy"], energy, delta=1e-10)
                self.assertAlmostEqual(energies[tuple(one["assignment"]["z"])], energy, delta=1e-10)

    def test_fewer_if_there_are_no_more(self):
        model = self.write("m.sep", GARDEN)
        self.assertEqual(len(self.ask(model, "map(count = 20)")["alternatives"]), 7)
        self.assertEqual(self.ask(model, "map(wet, count = 3 | wet = no)")["alternatives"], [])
        self.assertNotIn("alternatives", self.ask(model, "map(wet, count = 1)"))

    def test_past_the_exact_limit(self):
        for labels, side, engine in [(2, 9, "graph_cut"), (3, 6, "search")]:
            model = self.write("m.sep", IMAGE.replace("0.3 *", "(0.3 + p.col / 97) *"))
            size = ("--set", f"n={side}", "--set", f"labels={labels}")
            exact = ranked(self.ask(model, "map(count = 4) using jt", *size))
            got = self.ask(model, f"map(count = 4) using {engine}", *size)
            self.assertTrue(got["exact"])
            for one, other in zip(ranked(got), exact, strict=True):
                self.assertAlmostEqual(one["energy"], other["energy"], delta=1e-9)
            self.assertFalse(self.ask(model, "map(count = 2) using icm", *size)["exact"])
        many = ("--query", "map(count = 100)")
        self.assertIn("ask for fewer", self.sepset("run", model, *many, status=3).stderr)
        if not SANITIZED:
            wide = self.ask(model, "map(count = 2)", "--set", "n=32", "--set", "labels=2")
            self.assertEqual((wide["engine"], len(wide["alternatives"])), ("graph_cut", 1))

    def test_every_output(self):
        model = self.write("m.sep", HMM + "query q = map(z, count = 3)")
        whole = self.json("run", model)
        VALIDATOR.validate(whole)
        best = ranked(whole["queries"]["q"])
        self.assertRegex(self.sepset("run", model).stdout, r"\n +3 +[\d.]+ +0\.\d+ +z\[\d\] = ")
        lines = self.sepset("run", model, "--format", "csv").stdout.splitlines()
        self.assertEqual(lines[15], f"q,map,true,2,,,{best[2]['energy']}")
        self.assertIn("leave out 'count'", self.refusal("run", model, "--format", "uai"))
        files = self.json("run", model, "--out", "out")
        VALIDATOR.validate(files)
        last = files["queries"]["q"]["alternatives"][1]["assignment"]["z"]
        self.assertEqual(last, {"file": "q.z.npy", "index": 2})
        stored = struct.unpack("<6i", (self.folder / "out/q.z.npy").read_bytes()[-24:])
        self.assertEqual(list(stored), best[2]["assignment"]["z"])
        row = self.sepset("run", model, "--cases", self.write("c.csv", "y[2]\n0\n")).stdout
        alone = ranked(self.ask(model, "map(z, count = 3 | y[2] = 0)"))
        for one, other in zip(ranked(json.loads(row)["queries"]["q"]), alone, strict=True):
            self.assertAlmostEqual(one["energy"], other["energy"], delta=1e-12)

    def test_a_tie_may_fall_either_way_in_a_test(self):
        model = self.write("m.sep", TIED)
        self.sepset("test", model, "--update")
        stored = json.loads(self.read("m.expected.json"))
        others = stored["queries"]["q"]["alternatives"]

        def run_test(status):
            self.write("m.expected.json", json.dumps(stored))
            return self.sepset("test", model, status=status).stdout

        others[0], others[1] = others[1], others[0]
        run_test(0)
        others[2]["assignment"]["b"] = 2
        self.assertIn("alternatives[2]: the stored assignment is no longer", run_test(1))
        others[2] = {"assignment": {"a": 0, "b": 1}, "energy": 5.5}
        self.assertIn("alternatives[2] energy: expected 5.5, got 5", run_test(1))
        others.pop()
        self.assertIn("their number: expected 2, got 3", run_test(1))


if __name__ == "__main__":
    unittest.main()
