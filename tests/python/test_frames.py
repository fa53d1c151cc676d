"""Tables of cases: answering them, fitting to them and learning from them."""

import io
import pickle
import unittest

import numpy as np
import pandas as pd
from harness import ROOT
from package_harness import CLINIC, PackageTest

import sepset


def patients(count, seed=1):
    frame = sepset.compile(CLINIC).ask(f"sample(count = {count})", seed=seed).to_frame()
    return frame.reset_index(drop=True)


class Answering(PackageTest):
    def setUp(self):
        super().setUp()
        self.model = sepset.compile(CLINIC)

    def test_the_numbers_are_those_of_the_command(self):
        cases = patients(200).drop(columns="lung").astype(object)
        cases = cases.mask(np.random.default_rng(1).random(cases.shape) < 0.3)
        cases.to_csv("cases.csv", index=False)
        arguments = "--cases", "cases.csv", "--query", "marginals(lung)", "--format", "csv"
        printed = self.sepset("run", self.write("clinic.sep", CLINIC), *arguments).stdout
        wanted = pd.read_csv(io.StringIO(printed))["value"].to_numpy().reshape(-1, 2)
        forms = [cases, cases.astype("category"), cases.convert_dtypes(), "cases.csv"]
        forms += [cases.to_dict("list"), cases.to_records(index=False)]
        for form in forms:
            got = self.model.ask_cases(form, "marginals(lung)")
            self.assertEqual(list(got), ["lung=no", "lung=yes"])
            np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=1e-12)

    def test_each_kind_of_query_is_as_alone(self):
        cases = pd.DataFrame({"cough": ["yes", None, "no"], "smoke": [None, "yes", "no"]})
        queries = ["p = probability(lung == yes)", "log_z()", "joint(age, lung)", "mean(2 * age)"]
        queries += [
            "summary(age)",
            "marginals()",
            "covariance(age)",
            "information(age)",
            "mpm(age)",
        ]
        for query in queries:
            got = self.model.ask_cases(cases, query)
            for row, evidence in cases.iterrows():
                alone = self.model.ask(query, evidence)
                if query == "marginals()":
                    wanted = self.model.ask("marginals(smoke, lung, cough, age)", evidence)
                    wanted = np.concatenate([values for _, values in wanted.items()])
                else:
                    wanted = np.ravel(alone.value)
                with self.subTest(query=query, row=row):
                    np.testing.assert_allclose(got.loc[row].astype(float), wanted, atol=1e-12)
        both = self.model.ask_cases(cases, ["a = joint(age, lung)", "b = summary(age)"])
        self.assertEqual(list(both)[5:8], ["a.age=2,lung=yes", "b.age.mean", "b.age.sd"])
        for query in ("sample(age, count = 2)", "separated(age, cough)", "joint()"):
            with self.refuses("not the same columns for each case"):
                self.model.ask_cases(cases, query)

    def test_the_index_the_categories_and_the_blanks_are_kept(self):
        index = pd.MultiIndex.from_tuples([("b", 2), ("a", 1), ("a", 1)], names=["ward", "bed"])
        size = pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True)
        cases = pd.DataFrame({"Cough": ["yes", pd.NA, "no"], "size": size, "lung": "yes"}, index)
        got = self.model.ask_cases(cases, "map(lung, age)", echo=["size", "lung"])
        self.assertTrue(got.index.equals(index))
        self.assertEqual(list(got), ["size", "columns.lung", "lung", "age"])
        pd.testing.assert_series_equal(got["size"], cases["size"])
        self.assertEqual(list(got["lung"].cat.categories), ["no", "yes"])
        self.assertEqual(got["age"].tolist(), [1, 1, 1])
        self.assertEqual(self.model.ask_cases(cases[["Cough"]][:0], "marginals(age)").shape, (0, 3))

    def test_columns_that_are_not_evidence(self):
        with self.warns("(?s)'id' names no variable.*'lung' is a target"):
            got = self.model.ask_cases({"id": [7], "lung": ["yes"], "age": [0]}, "marginals(lung)")
        self.assertAlmostEqual(got["lung=yes"][0], 0.028)
        with self.refuses("(?s)echo= 'smoker'.*did you mean 'smoke'"):
            self.model.ask_cases({"smoker": ["yes"], "age": [0]}, "marginals(lung)")

    def test_a_row_without_an_answer(self):
        cases = pd.DataFrame({"lung": ["no", "yes", "ys"], "cough": "no"}, ["x", "y", "z"])
        with self.refuses("(?s):2: error: .*lung = yes.*the index y", sepset.NoAnswer):
            self.model.ask_cases(cases, "marginals(age)")
        with self.refuses("(?s)'ys' is not a state of 'lung'.*the index z"):
            self.model.ask_cases(cases.drop("y"), "marginals(age)")
        got = self.model.ask_cases(cases, ["marginals(age)", "mpm(smoke)"], status=True)
        self.assertEqual(got["exact"].tolist(), [True, False, False])
        self.assertEqual(got["error"].isna().tolist(), [True, False, False])
        self.assertIn("did you mean 'yes'", got["error"]["z"])
        self.assertEqual(got.iloc[:, :4].isna().sum(axis=1).tolist(), [0, 4, 4])

    def test_approximate_rows_say_so(self):
        with self.warns("approximate in 2 of the rows"):
            self.model.ask_cases({"cough": ["yes", "no"]}, "marginals(age)", engine="mean_field")

    def test_single_precision_finds_its_state(self):
        model = sepset.compile(
            "var dose : {0.1, 0.3}\nvar well : bool\ndose ~ Uniform()\nwell ~ Bernoulli(dose)"
        )
        got = model.ask_cases({"dose": np.float32([0.3, 0.1])}, "p = probability(well)")
        np.testing.assert_allclose(got["p"], [0.3, 0.1])

    def test_measurements_and_booleans(self):
        model = sepset.compile(
            "var on : 0..1\nvar mu, y : real\non ~ Uniform()\n"
            "mu ~ Normal(2 * on, 1)\ny ~ Normal(mu, 1)"
        )
        got = model.ask_cases(pd.DataFrame({"on": [True, False], "y": [4.0, np.nan]}), "mean(mu)")
        np.testing.assert_allclose(got["mu"], [3, 0], atol=1e-9)


class Learning(PackageTest):
    SKETCH = "var age, smoke, lung, cough\nage -> smoke -> lung -> cough\nage -> lung\n"

    def test_a_fit_is_the_commands(self):
        cases = patients(500).astype(object)
        cases = cases.mask(np.random.default_rng(2).random(cases.shape) < 0.1).assign(n=2)
        cases.to_csv("cases.csv", index=False)
        sketch = self.write("sketch.sep", self.SKETCH)
        options = "--cases", "cases.csv", "--weights", "n", "--pseudocount", 1, "-o", "command.sep"
        wanted = self.json("fit", sketch, *options)["fit"]
        model = sepset.load(sketch)
        for form in (cases, cases.convert_dtypes(), "cases.csv"):
            fit = pickle.loads(pickle.dumps(model.fit(form, weights="n", pseudocount=1)))
            self.assert_same(fit.to_dict(), wanted)
        self.assertEqual(fit.log_likelihood, wanted["log_likelihood"])
        self.assertEqual(fit.parameters["P(smoke | age)"].shape, (3, 2))
        self.assertEqual(fit.to_frame().loc[("P(age)", "1"), "value"], fit.parameters["P(age)"][1])
        fit.model.save("fitted.sep")
        self.assertEqual(self.read("fitted.sep"), self.read("command.sep"))
        self.assertEqual(model.variables["age"].states, [])

    def test_data_frames_stand_for_data_files(self):
        path = ROOT / "models/learning/mixture.sep"
        wanted = self.json("fit", path)["fit"]
        frame = pd.read_csv(path.parent / "data/pebbles.csv")
        self.assert_same(sepset.load(path, data={"pebbles": frame}).fit().to_dict(), wanted, 1e-6)

    def test_categories_are_the_states(self):
        size = pd.Categorical(["L", "S", "L", None] * 5, ["S", "M", "L"])
        land = pd.Categorical(["NA", "DE", "NA", "DE"] * 5)
        cases = pd.DataFrame(
            {"size": size, "land": land, "dose": pd.Categorical([5, 1, 1, 1] * 5, [5, 1])}
        )
        fit = sepset.compile("var size, land, dose").fit(cases)
        for model in (
            fit.model,
            sepset.learn(cases, pseudocount=1),
            pickle.loads(pickle.dumps(fit.model)),
        ):
            states = [variable.states for variable in model.variables.values()]
            self.assertEqual(states, [["S", "M", "L"], ["DE", "NA"], [5, 1]])
        np.testing.assert_allclose(fit.parameters["P(size)"], [1 / 3, 0, 2 / 3])
        np.testing.assert_allclose(fit.parameters["P(land)"], [0.5, 0.5])

    def test_awkward_columns(self):
        cases = pd.DataFrame(
            {
                "smoker": ["smoker", "never", "smoker", "never"],
                "land": ["NA", "DE", "NA", "NA"],
                "band": pd.cut([1, 9, 9, 9], [0, 5, 10]),
                "notes": [[1], {}, [2], None],
            }
        )
        fit = sepset.compile("var smoker, land, band\nsmoker -> land").fit(cases, ignore="notes")
        fit.model.save("fitted.sep")
        for model in (fit.model, sepset.load("fitted.sep")):
            self.assertEqual(model.variables["land"].states, ["DE", "NA"])
            answer = model.ask("marginals(land)", {"smoker": "never", "band": cases["band"][0]})
            np.testing.assert_allclose(answer["land"], [0.5, 0.5])
        with self.refuses("weights=.*name of a column"):
            fit.model.fit(cases, weights=np.ones(4))

    def test_a_sketch_that_needs_its_domains_to_compile(self):
        sketch = self.write("sketch.sep", self.SKETCH + "query q = probability(lung == yes)\n")
        cases = patients(300)
        fit = sepset.fit(sketch, cases, pseudocount=1e-9)
        self.assertAlmostEqual(fit.model.ask().value, (cases["lung"] == "yes").mean(), 6)

    def test_a_network_is_refitted_and_keeps_that_in_a_pickle(self):
        sepset.compile(CLINIC).save("clinic.bif")
        cases = patients(400)
        fit = sepset.load("clinic.bif").fit(cases, pseudocount=1e-9)
        answer = pickle.loads(pickle.dumps(fit.model)).ask("marginals(smoke)")
        self.assertAlmostEqual(answer["smoke"][1], (cases["smoke"] == "yes").mean(), 6)

    def test_a_wrong_cell_names_its_row(self):
        model = sepset.compile("var a, b : {x, y}\na -> b")
        with self.refuses("(?s)memory:2: error: 'z' is not a state.*the index 20"):
            model.fit(pd.DataFrame({"a": ["x", "z"]}, [10, 20]))
        with self.refuses("no named columns"):
            model.fit(np.zeros((2, 2)))
        with self.refuses("there is no method 'newton'"):
            model.fit({"a": ["x"]}, method="newton")

    def test_a_learned_network_is_the_commands(self):
        cases = patients(4000)
        cases.to_csv("cases.csv", index=False)
        wanted = self.json("learn", "cases.csv", "--forbid", "*->age")
        network = pickle.loads(
            pickle.dumps(sepset.learn(cases, forbid=[("*", "age")], pseudocount=1))
        )
        self.assert_same(network.report.to_dict(), wanted)
        self.assertIn(("age", "smoke"), network.edges)
        self.assertTrue(network.separated("age", "cough", given="lung"))
        self.assertGreater(network.ask("probability(cough == yes)", {"lung": "yes"}).value, 0.95)
        self.assertEqual(network.fit(cases[:1000], pseudocount=1).to_dict()["sample_size"], 1000)

    def test_effects_and_tests_of_independence_are_the_commands(self):
        cases = patients(3000)
        cases.to_csv("cases.csv", index=False)
        sketch = self.write("sketch.sep", self.SKETCH)
        model = sepset.load(sketch)
        effect = model.effect("smoke", "lung", cases=cases)
        wanted = self.json("effect", sketch, "smoke", "lung", "--cases", "cases.csv")
        self.assert_same(effect.to_dict(), wanted)
        self.assertEqual(effect.adjustment_sets, [["age"]])
        self.assertAlmostEqual(effect.to_frame().loc["yes", "yes"], 0.15, delta=0.03)
        with self.assertRaises(sepset.NoAnswer):
            model.effect("smoke", "lung", exclude="age", cases=cases)
        wanted = self.json("indep", sketch, "--list", "--cases", "cases.csv")
        self.assert_same(model.independencies(cases).to_dict(), wanted)


if __name__ == "__main__":
    unittest.main()
