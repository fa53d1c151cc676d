import itertools
import unittest
from pathlib import Path

from harness import GARDEN, ROOT, CommandTest

FULL = r"""dag "night study" {
bb="-3,-0.5,2,1.2"
"shift \"B\" & <C>" [exposure,pos="-2,1",label="Nights"]
y.1 [outcome,pos="1,1"]
age [adjusted,pos="0,0"]
"größe" [latent,pos="0,2"]
s [selected,pos="2,2"]
"shift \"B\" & <C>" -> y.1 [beta="-.5",pos="0,1.5"]
age -> y.1
age <-> "shift \"B\" & <C>"
"größe" -> s
s <-> s
}
"""
PLAIN = "dag {\nx [exposure]\ny [outcome]\nz\nx -> y\nz -> x\nz -> y\n}\n"


class Dagitty(CommandTest):
    def rewritten(self, text: str) -> str:
        self.sepset("convert", self.write("in.dagitty", text), "out.dagitty")
        return self.read("out.dagitty")

    def statements(self, text: str, *arguments: str) -> list[object]:
        model = self.write("g.dagitty", text)
        listed = self.json("indep", model, "--list", *arguments)["statements"]
        return [(one["variable"], one["others"], one["given"]) for one in listed]

    def test_a_file_is_written_back_whole(self) -> None:
        done = self.sepset("convert", self.write("in.dagitty", FULL), "out.dagitty")
        self.assertEqual((self.read("out.dagitty"), done.stderr), (FULL, ""))

    def test_every_spelling_gives_one_graph(self) -> None:
        marks = "x [exposure] y [outcome] "
        for text in [
            "dag{x[e]y[o]x->y;x<-z->y}",
            f"strict DAG {{ {marks} x -> y, z -> {{x, y}} }}",
            f"dag {{ {marks} z -> {{x -> y}} z -> x }}",
            f"{marks} x -> y {{x y}} <- z",
            "dag { x [Source] y [target=1] x -> y; x <- z -> y }",
            "\ufeff" + PLAIN.replace("\n", "\r\n"),
            PLAIN.replace(" ", "\u00a0").replace("z ", '"" + "z" '),
            "# a title\n" + PLAIN.replace("z\n", "z // a note\n/* {\n */"),
            f"library(dagitty)\ng <- dagitty::dagitty('{PLAIN}', layout = TRUE)\n",
            f'dagitty(x = "{PLAIN}")'.replace("z\n", '\\"z\\"\n'),
            f'structure("{PLAIN}", class = "dagitty")'.replace("\n", "\\n"),
        ]:
            with self.subTest(text):
                self.assertEqual(self.rewritten(text), PLAIN)

    def test_what_is_not_supported_is_refused_by_name(self) -> None:
        cases = {f"{kind} {{ a -> b }}": f"a '{kind}'" for kind in ["pdag", "mag", "pag", "graph"]}
        cases |= {f"dag {{ a {e} b }}": f"'{e}'" for e in ["--", "@->", "<-@", "@-@", "@--", "--@"]}
        cases |= {
            "digraph G { a -> b }": "a 'digraph'",
            "a%20b E @0,1\nc O @1,1\n\na%20b c\n": "'model text data'",
            "dag { a -> b\nb -> c -> a }": ":2:6: error: the graph has a directed cycle: a -> b",
            "dag { a -> a }": "cycle: a -> a",
            "dag { a [latent=false] }": "takes no value",
            "dag { a } dag { b }": "a second graph",
            "My study\ndag { a -> b }": ":2:1: error: a graph starts here",
            "My study\ndag { a b }": "expected 'dag {'",
            "dag { node [shape=box] a }": "Graphviz's 'node'",
            "dag { pre-term -> b }": "goes in double quotes",
            'dag { "a -> b\n}': "never closed",
            "dagitty('dag { a -> b }": "never closed",
            "dag { a -> }": "expected a variable",
            "dag { a -> b": "the file ends here",
            "dag { }": "declares no variable",
            "dag {" + "{" * 300: "nested past the limit",
            "": "expected 'dag {'",
        }
        for text, message in cases.items():
            with self.subTest(text):
                self.assertIn(message, self.refusal("check", self.write("g.dagitty", text)))
        self.assertIn("end in .dagitty", self.refusal("check", self.write("g.sep", PLAIN)))
        self.assertIn("only a .sep file", self.refusal("fmt", self.write("g.dagitty", PLAIN)))

    def test_a_mark_after_an_edge_is_refused(self) -> None:
        model = self.write("g.dagitty", "dag { x -> y <- u  x <- u [latent] }")
        self.assertIn("marks a variable", self.refusal("effect", model, "x", "y"))

    def test_groups_that_multiply_past_the_memory_limit(self) -> None:
        group = [" ".join(f"{side}{i}" for i in range(3000)) for side in "ab"]
        model = self.write("g.dagitty", f"dag {{ {{{group[0]}}} -> {{{group[1]}}} }}")
        self.assertIn("memory limit", self.refusal("check", model, "--memory", "200M", status=3))

    def test_nothing_is_dropped_silently(self) -> None:
        warnings = self.sepset("convert", self.write("g.dagitty", FULL + "# c"), "g.sep").stderr
        for lost in ["exposure", "outcome", "latent ('größe')", "adjusted", "selected", "'bb'"]:
            self.assertIn(lost, warnings)
        for lost in ["'beta'", "'label'", "'pos'", "'night study'", "to itself", "comments"]:
            self.assertIn(lost, warnings)
        mine, theirs = (self.json("graph", model) for model in ["g.sep", "g.dagitty"])
        for key in ["nodes", "directed", "confounded"]:
            self.assertEqual(mine[key], theirs[key])
        self.assertIn("comments", self.sepset("convert", "g.dagitty", "h.dagitty").stderr)
        self.assertIn("has only a graph", self.refusal("convert", "g.dagitty", "g.bif"))
        for text, warning in [
            ("dag { x [exposur] }", "did you mean 'exposure'?"),
            ("g <- dagitty('dag { x }')\nlatents(g) <- 'x'", ":2:1: warning: the R code"),
        ]:
            self.assertIn(warning, self.sepset("check", self.write("w.dagitty", text)).stderr)

    def test_any_directed_model_is_written(self) -> None:
        names = ['a" -> "b', "back\\", 'q\\"', "node", "x [latent]", "dag", "-1", "#", "dagitty("]
        quoted = ["`" + name.replace("\\", "\\\\") + "`" for name in names]
        text = f"var {', '.join(quoted)}, z[2]\n{' -> '.join(quoted)} -> z[0] <-> z[1]"
        self.assertIn(
            "'node'", self.sepset("convert", self.write("m.sep", text), "m.dagitty").stderr
        )
        got = self.json("graph", "m.dagitty")
        self.assertEqual(got["directed"], [list(e) for e in itertools.pairwise([*names, "z[0]"])])
        self.assertEqual(got["confounded"], [["z[0]", "z[1]"]])
        self.assertNotIn("latent", got)

        unfitted = self.write(
            "p.sep", GARDEN + "param p : probability\nvar c : bool\nc ~ Bernoulli(p)"
        )
        self.assertIn("distributions", self.sepset("convert", unfitted, "p.dagitty").stderr)
        self.assertEqual(
            self.read("p.dagitty"), "dag {\nrain\nwet\npuddles\nc\nrain -> wet\nwet -> puddles\n}\n"
        )
        self.assertIn("undirected", self.refusal("convert", ROOT / "models/chain.sep", "c.dagitty"))
        self.assertFalse(Path(self.folder, "c.dagitty").exists())

    def test_latent_variables_are_in_no_statement_or_separator(self) -> None:
        text = "dag { a -> b <- u -> c <- d; u [latent] }"
        self.assertEqual(self.statements("dag { a -> u -> b; u [latent] }"), [])
        self.assertIn(("d", ["a", "b"], []), self.statements(text))
        self.assertIsNone(self.json("indep", "g.dagitty", "b", "c", "--separator")["variables"])

    def test_selected_variables_are_always_given(self) -> None:
        text = "dag { a -> s <- b; a -> c; s [selected] }"
        self.assertEqual(self.statements(text), [("c", ["b"], ["a", "s"])])
        rows = "".join(f"{a},{b},{b}\n" for a in (0, 1) for b in (0, 1)) * 20
        cases = self.write("d.csv", "a,b,c\n" + rows)
        tested = self.json("indep", "g.dagitty", "--list", "--cases", cases)["statements"][0]
        self.assertLess(tested["p_value"], 1e-9)
        self.assertIn("selected on 's'", self.refusal("fit", "g.dagitty", "--cases", cases))

    def test_a_fit_sums_latent_variables_out(self) -> None:
        cases = self.write("d.csv", "x 1,y\n" + "no,a\n" * 3 + "no,b\nyes,b\nyes,a\n")
        model = self.write("g.dagitty", 'dag { e -> "x 1" -> m -> y; e [u] m [u] y [outcome] }')
        warnings = self.sepset("fit", model, "--cases", cases, "-o", "f.sep").stderr
        self.assertIn("'e' and 'm'", warnings)
        self.assertIn("outcome ('y')", warnings)
        got = self.ask("f.sep", "marginals(y | `x 1` = no)")["marginals"]["y"]
        self.assertAlmostEqual(got["a"], 0.75)

        for text, message in [
            ('dag {\nu [latent]\nu -> {"x 1" y} }', ":2:1: error: a fit has no parameters"),
            ('dag {\n\n"x 1" <-> y }', ":3:1: error: a fit has no parameters"),
            ('dag { "x 1" -> y\n -> z }', ":2:5: error: 'z' has no domain"),
        ]:
            refusal = self.refusal("fit", self.write(model, text), "--cases", cases)
            self.assertIn("g.dagitty" + message, refusal)

    def test_graph_shows_marks(self) -> None:
        model = self.write("g.dagitty", FULL)
        got = self.json("graph", model)
        marks = [got[key] for key in ["outcome", "adjusted", "latent", "selected"]]
        self.assertEqual(marks, [["y.1"], ["age"], ["größe"], ["s"]])
        got = self.json("graph", model, "--exposure", "age,s", "--adjusted", "")
        self.assertEqual((got["exposure"], got["outcome"]), (["age", "s"], ["y.1"]))
        self.assertNotIn("adjusted", got)

        dot = self.sepset("graph", model).stdout
        self.assertRegex(dot, r"&quot;B&quot; &amp; &lt;C&gt;<br/>.*exposure.*pos=")
        self.assertRegex(dot, r"größe.*latent.*dashed")
        self.assertNotIn("pos=", self.sepset("graph", model, "--view", "factor").stdout)

        chain = self.write("m.sep", "var z[3]\nz[0] -> z[1] -> z[2]")
        self.assertEqual(self.json("graph", chain, "--outcome", "z[2]")["outcome"], ["z"])
        unrolled = self.json("graph", chain, "--view", "unrolled", "--latent", "z[1]")
        self.assertEqual(unrolled["latent"], ["z[1]"])
        self.refusal("graph", chain, "--outcome", "w")
        self.refusal("graph", chain, "--outcome", "z", "--view", "junction-tree")


if __name__ == "__main__":
    unittest.main()
