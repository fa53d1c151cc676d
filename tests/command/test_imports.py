import shutil
import unittest

from harness import CommandTest

BASE = """\
data prior = array("prior.csv")
const flip = 0.1
var a : bool
a ~ prior
query theirs = marginals(a)
"""
OURS = "var b : bool\nb ~ Bernoulli(if a then 1 - flip else flip)\nquery q = probability(b)\n"
COIN = """\
# A bent coin.
data tosses = array("tosses.csv")
param p : probability
var x[len(tosses)] : 0..1
plate i in 0..<len(tosses) { x[i] ~ Bernoulli(p) }
observe x = tosses
query theirs = log_z()
"""


class Imports(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("lib/prior.csv", "0.25\n0.75\n")
        self.write("lib/base.sep", BASE)

    def value(self, model, *arguments):
        queries = self.json("run", model, *arguments)["queries"]
        self.assertEqual(list(queries), ["q"])
        return queries["q"]["value"]

    def test_a_file_comes_once_by_any_name(self):
        self.write("lib/left.sep", 'import "base.sep"\nfactor if a then 2 else 1\n')
        (self.folder / "link.sep").symlink_to("lib/base.sep")
        names = ["link.sep", "lib/left.sep", "./lib/../lib/left.sep", self.folder / "lib/base.sep"]
        model = self.write("m.sep", "".join(f'import "{name}"\n' for name in names) + OURS)
        self.assertAlmostEqual(self.value(model), (0.25 * 0.1 + 1.5 * 0.9) / 1.75)

    def test_evidence_comes_along_and_assertions_do_not(self):
        self.write("lib/seen.sep", 'import "base.sep"\nobserve a = true\nassert separated(a, b)')
        self.assertAlmostEqual(self.value(self.write("m.sep", OURS + 'import "lib/seen.sep"')), 0.9)

    def test_settings_reach_imported_names(self):
        model = self.write("m.sep", 'import "lib/base.sep"\n' + OURS)
        other = ("--data", "prior=" + self.write("other.csv", "1\n0\n"), "--set", "flip=0.2")
        self.assertAlmostEqual(self.value(model, *other), 0.2)

    def test_the_word_is_not_reserved(self):
        text = "var import, b : bool\nimport ~ Bernoulli(0.3)\nb := import\nimport -> b\n"
        model = self.write("m.sep", text + "query q = probability(import)")
        self.assertAlmostEqual(self.value(model), 0.3)

    def test_errors_name_both_places(self):
        self.write("one.sep", 'var u : bool\nimport "two.sep"')
        self.write("two.sep", 'import "m.sep"')
        self.write("lib/wrong.sep", "\nconst c = 1 +* 2")
        self.write("lib/unknown.sep", "\n\nconst c = nowhere")
        self.write("net.bif", "")
        base = 'import "lib/base.sep"\n'
        for text, *parts in [
            ('import "one.sep"', "two.sep:1:8", "line 1 of m.sep", "line 2 of one.sep"),
            ('import "m.sep"', "'m.sep' imports itself"),
            (base + "const flip = 1", "m.sep:2:7", "line 2 of lib/base.sep"),
            (base + "a ~ [0.5, 0.5]", "m.sep:2:1", "line 4 of lib/base.sep"),
            ('import "lib/wrong.sep"', "lib/wrong.sep:2:"),
            (base + 'import "lib/unknown.sep"', "lib/unknown.sep:3:"),
            ('import "lib/base"', "m.sep:1:8", "did you mean 'lib/base.sep'?"),
            ('import "lib"', "there is no file 'lib'"),
            ('import "net.bif"', "only a .sep file", "convert"),
            ("import base", "a path in double quotes"),
            ('var v : bool\nplate i in 0..1 { import "lib/base.sep" }', "cannot stand in a plate"),
        ]:
            with self.subTest(text):
                message = self.refusal("check", self.write("m.sep", text))
                for part in parts:
                    self.assertIn(part, message)

    def test_the_depth_is_limited(self):
        for i in range(202):
            self.write(f"{i}.sep", f'import "{i + 1}.sep"' if i < 201 else "var a : bool")
        self.sepset("check", "1.sep")
        self.assertIn("limited to 200 levels", self.refusal("check", "0.sep"))

    def test_layout_and_conversion(self):
        model = self.write("m.sep", 'import"lib/base.sep" ;import   "lib/base.sep"\n' + OURS)
        self.sepset("fmt", model)
        self.assertEqual(self.read(model), 'import "lib/base.sep"\n' * 2 + OURS)
        self.sepset("convert", model, "m.bif")
        self.assertAlmostEqual(self.value("m.bif", "--query", 'q = probability(b == "true")'), 0.7)

    def test_no_output_replaces_an_import(self):
        self.write("lib/tosses.csv", "1\n0\n")
        self.write("lib/coin.sep", COIN)
        model = self.write("m.sep", 'import "lib/coin.sep"')
        for command in (["fit", model, "-o"], ["convert", model]):
            self.assertIn("overwrite the input", self.refusal(*command, "lib/coin.sep"))
        self.assertEqual(self.read("lib/coin.sep"), COIN)

    def test_a_fit_writes_imported_parameters_into_its_output(self):
        self.write("lib/tosses.csv", "1\n0\n1\n1\n")
        self.write("lib/coin.sep", 'import "base.sep"\n' + COIN)
        text = (
            'import "lib/coin.sep"; import "lib/base.sep"\nvar next : bool\nnext ~ Bernoulli(p)\n'
        )
        model = self.write("m.sep", text + "query q = probability(next and a)\n")
        (self.folder / "out").mkdir()
        self.sepset("fit", model, "-o", "out/fitted.sep")
        self.assertIn("# A bent coin.", self.read("out/fitted.sep"))
        self.assertNotIn("fit", self.json("run", "out/fitted.sep"))
        self.assertAlmostEqual(self.value("out/fitted.sep"), 0.75 * 0.75, delta=1e-6)

    def test_a_fit_keeps_imports_that_it_does_not_change(self):
        text = 'import "lib/base.sep"\nparam p : probability\nvar x[2] : bool\n'
        text += "plate i in 0..1 { x[i] ~ Bernoulli(p); observe x[i] = i == 0 }\n"
        model = self.write("m.sep", text + OURS)
        (self.folder / "out").mkdir()
        self.sepset("fit", model, "-o", "out/fitted.sep")
        self.assertIn('import "../lib/base.sep"', self.read("out/fitted.sep"))
        self.assertAlmostEqual(self.value("out/fitted.sep"), 0.7)
        self.sepset("fit", model, "-o", "out/set.sep", "--set", "flip=0")
        self.assertAlmostEqual(self.value("out/set.sep"), 0.75)

    def test_a_sketch_may_span_files(self):
        cases = self.write("c.csv", "u,v,w\nno,0,x\nyes,1,x\nyes,1,y\nyes,0,y\nno,1,y\n")
        # The two arrows start at the same place in their files.
        for theirs in ["var u, v", "var u : {no, yes}; var v : 0..1"]:
            self.write("lib/graph.sep", "u -> v\n" + theirs)
            text = 'v -> w\nimport "lib/graph.sep"\nvar w\n'
            model = self.write("m.sep", text + "query q = probability(w == y | u = yes)\n")
            self.sepset("fit", model, "--cases", cases, "-o", "lib/fitted.sep")
            self.assertAlmostEqual(self.value("lib/fitted.sep"), 1 / 3 / 2 + 2 / 3 * 2 / 3)
            refused = self.refusal("fit", model, "--cases", cases, "-o", "lib/graph.sep")
            self.assertIn("overwrite the input", refused)

    def test_a_folder_of_tests_may_hold_libraries(self):
        self.write("lib/numbers.sep", "const unused = 1\n")
        self.write("lib/m.sep", 'import "base.sep"\nimport "numbers.sep"\n' + OURS)
        done = self.sepset("test", "lib", "--update")
        self.assertIn("2 updated", done.stdout)
        self.assertNotIn("numbers", done.stdout)
        shutil.copy(self.folder / "lib/numbers.sep", self.folder / "lib/stray.sep")
        self.assertIn("ERROR   lib/stray.sep", self.sepset("test", "lib", status=1).stdout)


if __name__ == "__main__":
    unittest.main()
