"""sepset lsp, as an editor speaks to it."""

import json
import random
import re
import subprocess
import unittest

from editor import Editor, edited, offset_of
from harness import ROOT, SEPSET, CommandTest

FARM = """\
# Whether it has rained.
var rain : {dry, wet}
var `😀`, mud[3] : bool
const slip = 0.4
fn chance(weather, low) = if weather == wet then slip else low
fn usual() = chance(rain, low = 0.1)

rain ~ [0.5, 0.5]
`😀` ~ table(rain) { dry: [0.1, 0.9]; wet: Bernoulli(slip) }
plate i in 0..<3 { mud[i] ~ Bernoulli(usual() * (1 - `😀`)) }
query q = mean(sum(mud[i] for i in 0..<3) | do(rain = wet)) using bp(damping = slip)
"""
PICTURE = """\
const G = grid(1000, 1000)
var x[G] : 0..1
var light : bool
light ~ Bernoulli(0.5)
plate p in G { energy x[p] * light }
"""


class LanguageServer(CommandTest):
    def setUp(self):
        super().setUp()
        self.folder = self.folder / "a földer"
        self.folder.mkdir()
        self.editor = Editor(SEPSET, self.folder)
        self.addCleanup(lambda: self.assertEqual(self.editor.close(), 0))

    def problems(self, text, name="a.sep"):
        self.editor.type(name, text)
        return self.editor.diagnostics(name)

    def hover(self, after, name="a.sep"):
        return self.editor.ask("hover", name, after)["contents"]["value"]

    def covered(self, place, name="a.sep"):
        text = self.editor.texts[name]
        return text[
            offset_of(text, place["range"]["start"]) : offset_of(text, place["range"]["end"])
        ]

    def renamed(self, after, new, name="a.sep"):
        answer = self.editor.ask("rename", name, after, newName=new)
        if "message" in answer:
            return answer["message"]
        return edited(self.editor.texts[name], answer["changes"][self.editor.uri(name)])

    def test_diagnostics_follow_the_text_in_utf16_columns(self):
        self.assertEqual(self.problems(FARM), [])
        [error] = self.problems(FARM.replace("`😀`)) }", "`😀`) + slep) }").replace("\n", "\r\n"))
        self.assertEqual((self.covered(error), error["severity"]), ("slep", 1))
        self.assertIn("did you mean 'slip'?", error["message"])
        [warning] = self.problems("var a, b : bool\nb ~ Bernoulli(if a then 0.1 else 0.2)")
        self.assertEqual((self.covered(warning), warning["severity"]), ("a", 2))
        self.assertEqual(self.problems(""), [])
        self.assertIn("sum to", self.problems("var a : bool\na ~ [0.5, 0.6]")[0]["message"])
        self.editor.send(
            "textDocument/didClose", {"textDocument": {"uri": self.editor.uri("a.sep")}}
        )
        del self.editor.versions["a.sep"]
        self.assertEqual(self.editor.diagnostics("a.sep"), [])

    def test_a_change_may_come_as_a_range(self):
        self.problems(FARM)
        place = {"start": {"line": 2, "character": 10}, "end": {"line": 2, "character": 13}}
        document = {"uri": self.editor.uri("a.sep"), "version": 2}
        self.editor.versions["a.sep"] = 2
        changes = [{"range": place, "text": "mood"}]
        self.editor.send(
            "textDocument/didChange", {"textDocument": document, "contentChanges": changes}
        )
        self.assertIn("'mud'", self.editor.diagnostics("a.sep")[0]["message"])

    def test_each_quick_fix_mends_the_model(self):
        head = 'var rain, mud : bool\nvar sky : {clear, "very dark"}\n'
        head += "sky ~ Uniform()\nrain ~ Uniform()\n"
        for wrong, right in [
            ("mud := rian", "mud := rain"),
            (
                "mud ~ Bernouli(if rain then 0.5 else 0.1)",
                "mud ~ Bernoulli(if rain then 0.5 else 0.1)",
            ),
            ('mud := sky == "very drak"', 'mud := sky == "very dark"'),
            ("mud := sky == claer", "mud := sky == clear"),
            ("mud := rain == True", "mud := rain == true"),
            ("mud ~ Bernoulli(expit(rain))", "mud ~ Bernoulli(sigmoid(rain))"),
            ("mud := rain&&rain", "mud := rain and rain"),
            ("mud := (!rain)", "mud := (not rain)"),
            ("mud ~ Bernoulli(.5)", "mud ~ Bernoulli(0.5)"),
            ("mud ~ Bernoulli(1.e3 / 2000)", "mud ~ Bernoulli(1.0e3 / 2000)"),
            ("mud ~ Bernoulli(0.5 ** 2)", "mud ~ Bernoulli(0.5 ^ 2)"),
            (
                "mud := if sky = clear then rain else rain",
                "mud := if sky == clear then rain else rain",
            ),
            ("// wet\nmud := rain", "# wet\nmud := rain"),
            ("mud := rain\nconst in = 1", "mud := rain\nconst `in` = 1"),
            ("mud := rain\nobserv mud = true", "mud := rain\nobserve mud = true"),
            ("mud := rain\nquery q = marginal(mud)", "mud := rain\nquery q = marginals(mud)"),
            (
                "mud := rain\nquery q = map() using anael",
                "mud := rain\nquery q = map() using anneal",
            ),
        ]:
            with self.subTest(wrong):
                problem = self.problems(head + wrong)[0]
                [action] = self.editor.ask("codeAction", "a.sep", range=problem["range"])
                fixed = edited(head + wrong, action["edit"]["changes"][self.editor.uri("a.sep")])
                self.assertEqual(fixed, head + right)
                self.assertEqual(self.problems(fixed), [])

    def test_hover(self):
        self.problems(FARM)
        for after, parts in [
            (
                "table(ra",
                ["# Whether it has rained.", "{dry, wet}", "Parents: none", "rain ~ [0.5, 0.5]"],
            ),
            ("{ mu", ["bool, shape [3]", "Parents: `rain`, `😀`", "mud[i] ~ Bernoulli("]),
            ("Bern", ["Bernoulli(p, on = ...)", "distribution over two states"]),
            ("then sl", ["const slip = 0.4"]),
            ("== we", ["var rain : {dry, wet}"]),
            ("{ mud[i", ["i in 0..<3"]),
            ("using b", ["`damping`"]),
            ("= mea", ["posterior mean"]),
        ]:
            for part in parts:
                self.assertIn(part, self.hover(after))
        self.assertIsNone(self.editor.ask("hover", "a.sep", "# Whe"))

    def test_a_local_name_hides_a_declared_one(self):
        text = "const i = 2\nvar x[3] : bool\nplate i in 0..<i + 1 { x[i] ~ Uniform() }\n"
        text += "observe x[(i)] = true"
        self.problems(text)
        self.assertEqual(
            self.renamed("{ x[i", "k"), text.replace("e i in", "e k in").replace("x[i]", "x[k]")
        )
        self.assertEqual(
            self.renamed("const i", "n"),
            text.replace("t i", "t n").replace("<i", "<n").replace("(i)", "(n)"),
        )
        self.assertIn("already means", self.renamed("{ x[i", "x"))

    def test_rename_reaches_every_use_and_keeps_the_meaning(self):
        self.problems(FARM)
        self.assertEqual(
            self.renamed("var rain", "rain fall"), re.sub(r"\brain\b", "`rain fall`", FARM)
        )
        self.assertEqual(self.renamed("weather, low", "base"), FARM.replace("low", "base"))
        self.assertEqual(self.renamed("{dry, wet", "in"), FARM.replace("wet", "`in`"))
        self.assertEqual(self.renamed("var `", "joy"), FARM.replace("`😀`", "joy"))
        for after, new, why in [
            ("var rain", "slip", "already means"),
            ("var rain", "wet", "already means"),
            ("const slip", "low", "already means"),
            ("fn usual", "sum", "already means"),
            ("Bern", "coin", "does not declare"),
        ]:
            self.assertIn(why, self.renamed(after, new))
        self.problems(FARM + "var sea : {wet, rough}")
        self.assertIn("several domains", self.renamed("{dry, wet", "damp"))
        self.problems(FARM + "observe rain =")
        self.assertIn("syntax error", self.renamed("var rain", "storm"))

    def test_a_state_that_may_be_named_elsewhere_is_not_renamed(self):
        self.write("t.csv", "sky\nclear\n")
        head = "var sky : {clear, max}\nsky ~ Uniform()\n"
        for more, after in [
            ('data t = records("t.csv")\nobserve sky = t.sky[0]', "{cle"),
            ("const m = {clear: 1, max: 2}\nenergy m.clear * (sky == clear)", "{cle"),
            ("energy max(1, 2) * (sky == max)", ", ma"),
        ]:
            with self.subTest(more):
                self.assertEqual(self.problems(head + more), [])
                self.assertIn("may have other uses", self.renamed(after, "fine"))

    def test_an_argument_is_renamed_in_the_files_that_call_its_function(self):
        top = 'import "base.sep"\nconst c = twice(n = 2)\n'
        self.write("top.sep", top)
        self.write("base.sep", "fn twice(n) = 2 * n\n")
        self.problems("fn twice(n) = 2 * n\n", "base.sep")
        changes = self.editor.ask("rename", "base.sep", "twice(n", newName="k")["changes"]
        self.assertEqual(
            edited(top, changes[self.editor.uri("top.sep")]), top.replace("n =", "k =")
        )

    def test_imports_that_change_on_the_disk_or_fail(self):
        self.write("base.sep", "const low = 0.1\n")
        top = 'import "base.sep"\nconst high = 1 - low\n'
        self.assertEqual(self.problems(top), [])
        self.write("base.sep", "\nconst low = 0.2\nconst (")
        self.assertEqual(
            self.editor.ask("definition", "a.sep", "- lo")[0]["range"]["start"]["line"], 1
        )
        [error] = self.editor.diagnostics("a.sep")
        self.assertEqual(self.covered(error), '"base.sep"')
        self.write("sound.sep", "const other = 1\n")
        [error] = self.problems('import "sound.sep"\n' + top)
        self.assertEqual(self.covered(error), '"base.sep"')
        self.assertIn("0.8", self.hover("const hi"))

    def test_errors_that_only_a_table_shows(self):
        text = "var sky : {clear, dark}\nvar n : 0..2\nsky ~ Uniform()\n"
        [error] = self.problems(text + "n ~ Binomial(2, 0.7 + (sky == dark))")
        self.assertIn("1.7", error["message"])

    def test_names_across_imports(self):
        base = "var rain : bool\nrain ~ Uniform()\nquery own = marginals(rain)\n"
        top = 'import "lib/base.sep"\nvar mud : bool\nmud := rain\n'
        other = 'import "../lib/base.sep"\nobserve rain = true\n'
        files = {"lib/base.sep": base, "top.sep": top, "far/other.sep": other}
        for name, text in {**files, "apart.sep": "var rain : bool"}.items():
            self.write(name, text)
        self.assertEqual(self.problems(top, "top.sep"), [])
        [place] = self.editor.ask("definition", "top.sep", ":= ra")
        self.assertEqual(
            (place["uri"], place["range"]["start"]),
            (self.editor.uri("lib/base.sep"), {"line": 0, "character": 4}),
        )
        self.assertEqual(self.editor.ask("definition", "top.sep", '"lib')[0]["uri"], place["uri"])
        for declaration in (True, False):
            found = self.editor.ask(
                "references", "top.sep", ":= ra", context={"includeDeclaration": declaration}
            )
            self.assertEqual(len(found), 4 + declaration)
        changes = self.editor.ask("rename", "top.sep", ":= ra", newName="storm")["changes"]
        self.assertEqual(len(changes), 3)
        for name, text in files.items():
            self.assertEqual(
                edited(text, changes[self.editor.uri(name)]), text.replace("rain", "storm")
            )

        self.editor.type("lib/base.sep", base.replace("rain", "snow"))  # and not saved
        self.assertIn("'rain'", self.editor.diagnostics("top.sep")[0]["message"])
        self.editor.type("lib/base.sep", base + "var (")
        [error] = self.editor.diagnostics("top.sep")
        self.assertEqual(self.covered(error, "top.sep"), '"lib/base.sep"')
        self.assertIn("base.sep:4: ", error["message"])

    def test_completion_suits_its_place(self):
        self.write("t.csv", "dose,blood type\n1,a\n")
        head = FARM + 'data t = records("t.csv")\n'
        for line, first, among, not_among in [
            ("observe rain = ", ["dry", "wet"], ["slip"], []),
            ("energy rain == w", ["dry", "wet"], [], []),
            ("const c = t.", ["dose", "`blood type`"], [], ["rain"]),
            ("const m = {big: 2, small: 1}\nconst c = m.", ["big", "small"], [], ["rain"]),
            ("query r = ", ["marginals"], ["map"], ["rain"]),
            ("query r = map() using ", ["auto"], ["trws"], ["rain"]),
            ("query r = map() using bp(", [], ["damping"], ["rain"]),
            ("plate k in 0..2 {\n  energy mud[", ["k"], ["rain", "`😀`"], ["i", "weather"]),
            ("energy sum(1 for (p, r) in edges(G) if ", [], ["p", "r", "Normal", "then"], []),
            ("fn f(u, v) = ", [], ["u", "v", "chance"], []),
            ("var late : {x\nra", [], ["late", "rain", "plate"], []),
            ("# ra", [], [], ["rain"]),
            ("var ra", [], [], ["rain"]),
        ]:
            with self.subTest(line):
                self.problems(head + line)
                labels = [
                    item["label"] for item in self.editor.ask("completion", "a.sep", head + line)
                ]
                self.assertEqual(labels[: len(first)], first)
                self.assertEqual(
                    (set(among) - set(labels), set(not_among) & set(labels)), (set(), set())
                )

    def test_outline_and_formatting(self):
        self.problems(FARM)
        outline = self.editor.ask("documentSymbol", "a.sep")
        self.assertEqual(
            [one["name"] for one in outline], ["rain", "😀", "mud", "slip", "chance", "usual", "q"]
        )
        self.assertEqual(self.covered(outline[2]["location"]), "mud")
        self.sepset("fmt", self.write("b.sep", FARM))
        self.assertEqual(edited(FARM, self.editor.ask("formatting", "a.sep")), self.read("b.sep"))
        for text in (self.read("b.sep"), "var a:bool\na ~ ("):
            self.problems(text)
            self.assertEqual(self.editor.ask("formatting", "a.sep"), [])

    def test_a_large_model_is_grounded_when_it_is_saved_and_not_as_one_types(self):
        self.assertEqual(self.problems(PICTURE), [])
        self.assertEqual(self.editor.diagnostics("a.sep"), [])  # of the whole check
        self.assertEqual(self.problems(PICTURE + "observe x[1000, 0] = 1"), [])
        self.assertIn("shape [1000, 1000] (when last checked)", self.hover("energy x"))
        self.editor.send(
            "textDocument/didSave", {"textDocument": {"uri": self.editor.uri("a.sep")}}
        )
        self.assertEqual(self.editor.diagnostics("a.sep"), [])
        self.assertIn("1000", self.editor.diagnostics("a.sep")[0]["message"])
        self.assertIn(
            "did you mean 'light'",
            self.problems(PICTURE.replace("* light", "* ligth"))[0]["message"],
        )
        self.assertIn("2", self.problems(PICTURE.replace("(0.5)", "(2)"))[0]["message"])

    def test_a_long_computation_is_left_out_as_one_types(self):
        self.problems(FARM)
        endless = "const c = sum(sum(i * j for j in 0..<90000) for i in 0..<90000)\n"
        self.assertIn("'slep'", self.problems(FARM + endless + "energy slep")[0]["message"])
        self.assertEqual(self.problems(FARM + endless), [])

    def test_nothing_is_inferred(self):
        self.assertEqual(self.problems(FARM + "assert probability(rain == wet) > 0.9"), [])

    def test_half_written_text(self):
        rng = random.Random(1)
        methods = [
            "hover",
            "definition",
            "references",
            "completion",
            "documentSymbol",
            "formatting",
        ]
        for path in sorted(ROOT.glob("models/*.sep")):
            whole = path.read_text()
            for _ in range(8):
                cut, gap = rng.randrange(len(whole)), rng.choice([1, 5, len(whole)])
                before = whole[:cut] + rng.choice(["", "", "(", "{", '"', "`", "\\", "\0"])
                self.problems(before + whole[cut + gap :])
                for method in methods:
                    answer = self.editor.ask(method, "a.sep", before)
                    self.assertFalse(isinstance(answer, dict) and "code" in answer, answer)

    def test_wrong_messages_get_errors_and_the_server_goes_on(self):
        for body, code in [(b"{", -32700), (b"[]", -32600), (b'"\xff"', -32700)]:
            self.editor.write(body)
            self.assertEqual(self.editor.response()["code"], code)
        self.assertEqual(self.editor.request("no/such", {})["code"], -32601)
        self.assertEqual(self.editor.request("textDocument/hover", {})["code"], -32602)
        self.editor.send("$/cancelRequest", {"id": 7})
        self.problems(FARM)
        far = {
            "textDocument": {"uri": self.editor.uri("a.sep")},
            "position": {"line": 99, "character": 99},
        }
        self.assertIsNone(self.editor.request("textDocument/hover", far))

    def test_an_input_that_ends_or_is_no_message(self):
        for given, status in [(b"", 1), (b"hello\n\n", 2), (b"Content-Length: 9e99\r\n\r\n", 2)]:
            done = subprocess.run([SEPSET, "lsp", "--stdio"], input=given, capture_output=True)
            self.assertEqual((done.returncode, done.stdout), (status, b""))

    def test_the_extension_starts_the_server(self):
        manifest = json.loads((ROOT / "editors/package.json").read_text())
        self.assertIn('args: ["lsp"]', (ROOT / "editors" / manifest["main"]).read_text())
        self.assertIn("vscode-languageclient", manifest["dependencies"])


if __name__ == "__main__":
    unittest.main()
