"""Loading a model, and asking it."""

import importlib.util
import itertools
import os
import pickle
import random
import shutil
import tracemalloc
import unittest
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import GARDEN, IMAGE, ROOT
from package_harness import CLINIC, PackageTest

import sepset

ECHO = """\
data y = array("none.npy")
var x[shape(y)[0], shape(y)[1]] : real
plate i in 0..<shape(y)[0], j in 0..<shape(y)[1] { x[i, j] ~ Normal(y[i, j], 1) }
"""
SERIES = """\
type Town = {Oslo, Bergen}
var rainy[Town] : bool
var y[2, 3] : 0..2
plate t in Town { rainy[t] ~ Bernoulli(0.3) }
plate i in 0..<2, j in 0..<3 { y[i, j] ~ if rainy[Oslo] then [0.2, 0.3, 0.5] else [0.6, 0.3, 0.1] }
observe y[0, 0] = 2
"""


class Asking(PackageTest):
    def test_each_example_gives_the_commands_json_also_after_a_pickle(self):
        warnings.simplefilter("ignore", sepset.SepsetWarning)
        compared = 0
        for path in sorted(ROOT.glob("models/**/*.sep")):
            with self.subTest(path.name):
                if not self.json("check", path)["has_numbers"]:
                    continue
                model = sepset.load(path)
                wanted = self.json("run", path)["queries"]
                answers = pickle.loads(pickle.dumps(model)).ask_all()
                self.assert_same({name: a.to_dict() for name, a in answers.items()}, wanted)
                for answer in answers.values():
                    copy = pickle.loads(pickle.dumps(answer))
                    self.assertEqual(repr(copy), repr(answer))
                    self.assertTrue(copy.to_frame().equals(answer.to_frame()))
                compared += 1
        self.assertGreater(compared, 30)

    def test_each_kind_of_answer_as_arrays_and_as_a_frame(self):
        model = sepset.compile(GARDEN).observe({"wet": "yes"})
        rain = 0.18 / 0.26
        answer = model.ask("marginals(rain, puddles)")
        self.assertEqual(
            (answer.exact, answer.kind, list(answer)), (True, "marginals", ["rain", "puddles"])
        )
        np.testing.assert_allclose(answer["rain"], [1 - rain, rain])
        self.assertEqual(answer.states("puddles"), [0, 1, 2])
        self.assertAlmostEqual(answer.to_frame().loc[("rain", "yes"), "probability"], rain)
        self.assertAlmostEqual(model.ask("probability(rain == yes)").value, rain)
        self.assertAlmostEqual(model.ask("mean(puddles)").value, 1.25)
        self.assertAlmostEqual(
            model.ask("summary(puddles)").to_frame().loc["puddles", "sd"], 0.6875**0.5
        )
        joint = model.ask("joint(rain, puddles)")
        self.assertAlmostEqual(joint.value[1, 2], rain / 2)
        self.assertAlmostEqual(joint.to_frame().loc[("yes", 2), "probability"], rain / 2)
        best = model.ask("map(rain, puddles)")
        self.assertEqual(dict(best), {"rain": "yes", "puddles": 2})
        self.assertAlmostEqual(best.energy, -np.log(0.09))
        ranked = model.ask("map(rain, puddles, count = 4)")
        self.assertEqual(ranked["rain"].tolist(), ["yes", "yes", "yes", "no"])
        self.assertEqual(ranked.to_frame()["puddles"].tolist()[::3], [2, 2])
        draws = model.ask("sample(rain, puddles, count = 4000)")
        self.assertAlmostEqual((draws["rain"] == "yes").mean(), rain, delta=0.03)
        self.assertAlmostEqual(draws["puddles"].mean(), 1.25, delta=0.05)
        self.assertEqual(list(draws.to_frame()["rain"].cat.categories), ["no", "yes"])
        self.assertTrue(model.ask("separated(rain, puddles | wet)"))
        self.assertFalse(model.ask("separated(rain, puddles)"))
        self.assertEqual(model.ask("blanket(rain)").value, ["wet"])
        with self.refuses("rain, puddles", KeyError):
            answer["wet"]

    def test_a_site_is_its_coordinates(self):
        model = sepset.compile(
            "const G = grid(3, 4)\nvar at : G\nenergy abs(at.row - 2) + abs(at.col - 1)"
        )
        self.assertEqual(model.ask("map(at)")["at"].tolist(), [2, 1])
        self.assertEqual(model.ask("marginals(at)", {"at": (1, 3)})["at"].argmax(), 7)

    def test_a_repeated_query_equals_one_that_is_planned_anew(self):
        model, rng = sepset.compile(CLINIC), random.Random(1)
        queries = [
            "marginals()",
            "marginals(lung)",
            "joint(age, lung)",
            "log_z()",
            "map()",
            "mpm()",
        ]
        queries += [
            "probability(lung == yes)",
            "probability(age > 0 and smoke == no)",
            "summary(age)",
        ]
        for query in queries * 30:
            chosen = rng.sample(list(model.variables.values()), rng.randrange(4))
            evidence = {variable.name: rng.choice(variable.states) for variable in chosen}
            settings = [f"{name}={state}" for name, state in evidence.items()]
            with self.subTest(query=query, evidence=evidence):
                if (evidence.get("lung"), evidence.get("cough")) == ("yes", "no"):
                    with self.refuses("lung = yes.*cough = no", sepset.NoAnswer):
                        model.ask(query, evidence)
                    continue
                got = model.ask(query, evidence)
                self.assertEqual(got.to_dict(), model.ask(query, evidence).to_dict())
                self.assert_same(got.to_dict(), model.ask(query, settings, engine="auto").to_dict())

    def test_evidence_in_each_form(self):
        model = sepset.compile(SERIES)
        self.write("series.sep", SERIES)

        def check(evidence, *arguments):
            wanted = self.ask("series.sep", "marginals(rainy)", *arguments)
            self.assert_same(model.ask("q = marginals(rainy)", evidence).to_dict(), wanted)

        check(
            {"y[1,1]": np.int8(2), "rainy[Bergen]": True},
            "--observe",
            "y[1,1]=2",
            "--observe",
            "rainy[Bergen]=true",
        )
        check("y[1,1] > 0", "--observe", "y[1,1] > 0")
        check({"y[0,0]": None}, "--observe", "y[0,0]=_")
        check({"y[0,0]": pd.NA}, "--observe", "y[0,0]=_")
        check({"y": "_"}, "--observe", "y=_")
        check({"y[1]": [0, 1, 2]}, "--observe", "y[1]=[0, 1, 2]")
        check(pd.Series({"y[0,1]": 1.0, "y[0,2]": np.nan}), "--observe", "y[0,1]=1")
        check({"rainy": pd.Series({"Bergen": True})}, "--observe", "rainy[Bergen]=true")
        self.write("e.json", '{"y": [["_", 0, 1], [2, null, 2]]}')
        gappy = [[None, 0, 1], [2, None, 2]]
        masked = np.ma.masked_invalid(np.array(gappy, float))
        for evidence in (
            {"y": gappy},
            {"y": np.array(gappy, float)},
            {"y": masked},
            "e.json",
            Path("e.json"),
        ):
            check(evidence, "--evidence", "e.json")
        self.write("soft.json", '{"y[1,1]": {"0": 0.2, "2": 0.9}}')
        check({"y[1,1]": {0: 0.2, 2: 0.9}}, "--evidence", "soft.json")
        clinic = sepset.compile(CLINIC)
        self.assertAlmostEqual(
            clinic.ask("probability(smoke == yes)", do={"lung": "yes"}).value, 0.3
        )

    def test_labels_count_wherever_an_axis_is_not_numbered_from_0(self):
        text = "type Town = {Oslo, Bergen}\nvar x[2, Town], y[1..2], z[Town] : 0..1\n"
        text += "param p : probability\np ~ Beta(2, 2)\nz[Oslo] ~ Bernoulli(p)"
        towns = pd.Series({"Bergen": 0, "Oslo": 1})
        evidence = {"x[1]": towns, "y": pd.Series({2: 0, 1: 1}), "z": towns}
        with warnings.catch_warnings(action="ignore"):  # some variables have no term
            answer = sepset.compile(text).ask("map(x, y, z)", evidence)
            fit = sepset.fit(self.write("m.sep", text), evidence={"z": towns})
        self.assertEqual(
            [a.tolist() for a in (answer["x"][1], answer["y"], answer["z"])], [[1, 0]] * 3
        )
        self.assertAlmostEqual(float(fit.parameters["p"]), 2 / 3, 5)
        costs = pd.DataFrame({"b": [1, 2], "a": [3, 4]}, index=["Bergen", "Oslo"])
        model = sepset.compile(
            "const c = 0\nvar x : bool\nx ~ Bernoulli(c.Oslo.b / 10)", constants={"c": costs}
        )
        self.assertAlmostEqual(model.ask("probability(x)").value, 0.2)

    def test_wrong_evidence_names_the_place(self):
        model = sepset.compile(SERIES)
        for evidence, pattern in [
            ({"rany[Oslo]": True}, r"evidence=: error: .*\n.*did you mean 'rainy'"),
            ({"y": np.zeros((3, 2))}, r"takes the shape \[2, 3\], but is given the shape \[3, 2\]"),
            ({"y": 1}, "but is given one value"),
            ({"y": [[0, 0, 0], [0, 7, 0]]}, r"'7' is not a state of 'y'\n.*y\[1,1\]"),
            ({"y[1,1]": 1, "y[1, 1]": 2}, "two different values"),
            ({"y[1,1]": {0: -1}}, "from 0 up"),
            ({"rainy": pd.Series({"Paris": True})}, "'Paris' is not an index of 'rainy'"),
            (pd.DataFrame({"y[1,1]": [1]}), "ask_cases"),
        ]:
            with self.subTest(pattern), self.refuses(pattern):
                model.ask("marginals(rainy)", evidence)

    def test_arrays_of_any_type_and_stride(self):
        numbers = np.arange(24).reshape(4, 6)
        types = ["?", "u1", ">i2", "i8", "f2", "f4", "f8", ">f8", "g", object]
        layouts = [
            lambda a: a,
            np.asfortranarray,
            lambda a: a[::-2, 1::2],
            lambda a: np.broadcast_to(a[0], (2, 6)),
        ]
        for kind, layout in itertools.product(types, [*layouts, pd.DataFrame, np.ndarray.tolist]):
            given = numbers.astype(kind)
            if layout is pd.DataFrame and not given.dtype.isnative:
                continue
            with self.subTest(kind):
                means = sepset.compile(ECHO, data={"y": layout(given)}).ask("mean(x)")["x"]
                np.testing.assert_allclose(means, np.asarray(layout(given), float), atol=1e-9)
        for wrong in (numbers * 1j, [["a"]], [[1], [2, 3]]):
            with self.refuses("data= y: error: this is no array of real numbers"):
                sepset.compile(ECHO, data={"y": wrong})

    def test_arrays_are_not_copied_on_the_way_and_the_model_keeps_its_own(self):
        text = 'data y = array("y.npy")\nvar x[len(y)] : 0..1\n'
        text += "plate i in 0..<len(y) { energy y[i] * x[i] }"
        given = np.zeros(1_000_000)
        tracemalloc.start()
        model = sepset.compile(text, data={"y": given})
        given += 5
        answer = model.ask("marginals(x)")
        marginals = answer["x"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        self.assertLess(peak, given.nbytes / 10)
        self.assertTrue(np.shares_memory(marginals, answer["x"]))
        copy = pickle.loads(pickle.dumps(model))
        del answer, model
        self.assertEqual((marginals[-1, 1], copy.ask("marginals(x[0])").value[1]), (0.5, 0.5))

    def test_constants_are_values(self):
        text = 'const c = 0\nconst word = no\nvar x : real\nvar s : {no, "a \\" b"}\n'
        text += "s ~ Uniform()\nx ~ Normal({}, 1)"
        for formula, value, wanted in [
            ("c", np.float32(-0.5), -0.5),
            ("c", 1e-300, 1e-300),
            ("c", True, 1),
            ("c[1, 0]", np.array([[1, 2], [3, 4]]), 3),
            ('c["b"]', {"a": 1, "b": 2}, 2),
            ('c["b"]', pd.Series({"a": 1, "b": 2}), 2),
            ("sum(c)", range(5), 10),
            ("c", sepset.Expression("2 + 3"), 5),
        ]:
            model = sepset.compile(
                text.replace("{}", formula), constants={"c": value, "word": 'a " b'}
            )
            self.assertAlmostEqual(model.ask("mean(x)").value, wanted)
            self.assertEqual(model.ask("map(s | s = word)").value, 'a " b')
        with self.refuses("constants= c: error: nan"):
            sepset.compile(text.replace("{}", "c"), constants={"c": np.nan})

    def test_errors_have_the_commands_text_in_pythons_words(self):
        wrong = self.write("wrong.sep", "var a : bool\na ~ Bernouli(0.5)\n")
        with self.assertRaises(sepset.InputError) as caught:
            sepset.load(wrong)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual(f"{error}\n", self.refusal("run", wrong))
        self.assertEqual(error.diagnostics[0][:3], ("wrong.sep", 2, 5))
        with self.refuses("evidence= gives evidence"):
            sepset.compile(GARDEN, constants={"rain": 1})
        with self.refuses("assertion failed", sepset.AssertionFailed):
            sepset.compile(GARDEN + "assert probability(rain == yes) > 0.5").ask("marginals(rain)")
        with self.assertRaises(sepset.NoAnswer) as caught:
            sepset.compile(IMAGE, memory=1 << 20).ask("marginals(x)", engine="jt")
        self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).reason, "too_large")
        self.assertNotIn("--", str(caught.exception))
        for options in ({"seed": -1}, {"threads": 0}, {"memory": "4G"}):
            with self.refuses("whole number"):
                sepset.compile(GARDEN, **options)

    def test_warnings_come_from_the_callers_line(self):
        with self.warns("nothing uses the values of 'y'") as caught:
            sepset.compile(GARDEN + 'data y = array("y.csv")', data={"y": [1]})
        self.assertEqual(caught.filename, __file__)
        with self.warns("NOT CONVERGED"):
            answer = sepset.compile(IMAGE).ask("marginals(x)", engine="bp(iterations = 1)")
        self.assertEqual(
            (answer.exact, answer.converged, answer["x"].shape), (False, False, (48, 48, 3))
        )

    def test_declared_parameters_are_fitted_to_the_evidence_of_each_call(self):
        model = sepset.compile(
            "param p : probability\nvar flip[4], next : bool\nnext ~ Bernoulli(p)\n"
            "plate i in 0..<4 { flip[i] ~ Bernoulli(p) }"
        )
        for heads in (1, 3):
            flips = np.arange(4) < heads
            self.assertAlmostEqual(model.ask("probability(next)", {"flip": flips}).value, heads / 4)

    def test_a_pickle_needs_no_file(self):
        self.write(
            "in/base.sep",
            'data t = records("t.csv")\nvar x : distinct(t.name)\nx ~ normalize(t.w)\n',
        )
        self.write("in/t.csv", "name;w\n007;0,5\nb;1,5\n")
        self.write(
            "in/top.sep",
            'import "base.sep"\nvar y : bool\ny ~ Bernoulli(if x == b then 0.9 else 0.3)',
        )
        self.sepset("convert", "in/top.sep", "in/top.xmlbif")
        models = [sepset.load("in/top.sep").observe("y == true")]
        models.append(sepset.load("in/top.xmlbif").observe({"y": True}))
        packed = pickle.dumps(models)
        shutil.rmtree("in")
        for model in pickle.loads(packed):
            self.assertEqual(model.variables["x"].states, ["007", "b"])
            np.testing.assert_allclose(model.ask("marginals(x)")["x"], [0.1, 0.9])

    def test_a_model_outlives_a_change_of_folder(self):
        self.write("base.sep", CLINIC)
        self.write("top.sep", 'import "base.sep"')
        self.write("far/empty", "")
        model = sepset.load("top.sep")
        os.chdir("far")
        with self.refuses("input"):
            model.save("../base.sep")
        model.save("copy.sep")
        self.assertEqual(list(sepset.load("copy.sep").variables), list(model.variables))
        self.assertEqual(pickle.loads(pickle.dumps(model.variables["lung"])).states, ["no", "yes"])

    def test_a_stored_pickle_still_opens(self):
        with (Path(__file__).parent / "stored/format-1.pickle").open("rb") as file:
            fit = pickle.load(file)
        np.testing.assert_allclose(fit.parameters["P(b | a)"], [[1 / 3, 2 / 3], [1, 0]])
        self.assertAlmostEqual(fit.model.ask("probability(a == x)").value, 0.5)

    def test_a_notebook_shows_the_graph_and_the_table(self):
        model = sepset.compile('var `<b>` : {"<i>", b}\n`<b>` ~ Uniform()')
        self.assertIn("<svg", model._repr_svg_())
        shown = model.ask("marginals()")._repr_html_()
        for part in ("<table", "exact", "&lt;b&gt;", "&lt;i&gt;"):
            self.assertIn(part, shown)
        self.assertNotIn("<i>", shown)

    def test_draws_are_by_chain(self):
        model = sepset.compile(
            "type T = {a, b}\nvar mu[T] : real\nvar s : positive\ns ~ Exponential(1)\n"
            "plate t in T { mu[t] ~ Normal(if t == a then 0 else 20, 1 + s) }"
        )
        answer = model.ask("sample(mu, s, count = 2000)", {"mu[a]": 1.0}, engine="gibbs")
        draws = answer.draws()
        chains = answer.to_frame().index.get_level_values("chain").nunique()
        self.assertGreater(chains, 1)
        self.assertEqual(draws["mu"].shape, (chains, 2000 // chains, 2))
        self.assertAlmostEqual(draws["mu"][..., 1].mean(), 20, delta=0.5)
        if importlib.util.find_spec("arviz"):
            posterior = answer.to_arviz().posterior
            self.assertEqual(float(posterior["mu"].sel(mu_dim_0="a").mean()), 1)
            self.assertEqual(posterior["s"].dims, ("chain", "draw"))

    def test_reports_are_the_commands(self):
        path = ROOT / "models/sprinkler.sep"
        model = sepset.load(path)
        self.assertTrue(model.separated("rain", "sprinkler", given=["cloudy"]))
        self.assertFalse(model.separated("rain", "sprinkler", given=["cloudy", "wet"]))
        self.assertEqual(model.separator("rain", "sprinkler"), ["cloudy"])
        self.assertIsNone(model.separator("rain", "wet"))
        self.assertEqual(
            model.blanket("cloudy"), self.json("indep", path, "--blanket", "cloudy")["variables"]
        )
        self.assertEqual(
            model.independence("rain", "sprinkler").to_dict(),
            self.json("indep", path, "rain", "sprinkler"),
        )
        self.assertEqual(model.independencies().to_dict(), self.json("indep", path, "--list"))
        self.assertEqual(f"{model.check()!r}\n", self.sepset("check", path).stdout)
        self.assertEqual(
            model.graph("moral", format="json"), self.json("graph", path, "--view", "moral")
        )
        self.assertIn("mean_field", repr(model.compare(["bp", "mean_field"])))
        with self.assertRaises(TypeError):
            bool(model.independence("rain", "sprinkler"))

    def test_saving_and_converting(self):
        source = self.write("clinic.sep", "const base = 0.2\n" + CLINIC.replace("0.2 +", "base +"))
        for name in ("out.bif", "out.xmlbif", "out.sep"):
            self.sepset("convert", source, f"command.{name}")
            sepset.convert(source, name)
            self.assertEqual(self.read(name), self.read(f"command.{name}").replace("command.", ""))
        model = sepset.load(source, constants={"base": 0.5})
        model.save("own.sep")
        self.assertEqual(self.read("own.sep"), self.read(source).replace("= 0.2", "= 0.5"))
        with self.refuses("would overwrite the input"):
            model.save(source)
        with self.warns("does not have the evidence"):
            model.observe({"age": 1}).save("own.bif")
        self.assertEqual(sepset.format("var a:bool"), "var a : bool\n")


if __name__ == "__main__":
    unittest.main()
