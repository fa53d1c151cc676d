import ast
import csv
import io
import json
import math
import os
import resource
import signal
import struct
import subprocess
import unittest

from harness import GARDEN, IMAGE, SANITIZED, SEPSET, CommandTest


class Answers(CommandTest):
    def test_text(self):
        done = self.sepset("run", self.write("m.sep", GARDEN), "--observe", "wet=yes")
        self.assertEqual(
            done.stdout,
            "marginals (jt, exact)\n"
            "  rain     no   0.3077  ██████▏\n"
            "           yes  0.6923  █████████████▉\n"
            "  puddles  0    0.2500  █████\n"
            "           1    0.2500  █████\n"
            "           2    0.5000  ██████████\n",
        )

    def test_json_can_be_turned_off(self):
        model = self.write("m.sep", GARDEN)
        for command in ("run", "check"):
            plain = self.sepset(command, model).stdout
            self.assertEqual(self.sepset(command, model, "--json=false").stdout, plain)

    def test_states_keep_their_types(self):
        model = 'var a : {"1", "2"}; var b : 1..2; var c : bool\nfactor (a == "2") * (b == 2) * c'
        got = self.ask(self.write("m.sep", model), "map()")["assignment"]
        self.assertEqual(json.dumps(got), '{"a": "2", "b": 2, "c": true}')

    def test_named_axes_are_objects(self):
        model = "type City = {Oslo, Rome}\nvar x[City, 2] : bool\n"
        model += 'plate c in City, i in 0..1 { x[c, i] := c == "Rome" and i == 1 }'
        got = self.ask(self.write("m.sep", model), 'mpm(x, x["Rome", 1])')["assignment"]
        wanted = {"x": {"Oslo": [False, False], "Rome": [False, True]}, "x[Rome,1]": True}
        self.assertEqual(got, wanted)

    def test_numbered_axes_keep_their_numbers(self):
        model = "type Id = {10, 5}\nvar x[Id] : bool\nplate i in Id { x[i] := i == 5 }"
        got = self.ask(self.write("m.sep", model), "mpm(x)")["assignment"]
        self.assertEqual(got, {"x": {"10": False, "5": True}})

    def test_a_query_by_its_name(self):
        model = self.write("m.sep", GARDEN + "query one = mpm(rain)\nquery other = log_z()")
        self.assertEqual(list(self.json("run", model, "--query", "other")["queries"]), ["other"])
        self.assertIn("did you mean 'other'?", self.refusal("run", model, "--query", "othr"))
        self.assertIn("marginals(wet)", self.refusal("run", model, "--query", "wet"))

    def test_a_constant_is_the_state_that_rounding_misses(self):
        model = self.write("m.sep", "var x : [k * 0.1 for k in 0..10]; x ~ Uniform()")
        for event, states in [("x == 0.3", 1), ("0.3 >= x", 4), ("x > 0.3", 7), ("x < 0.35", 4)]:
            self.assertAlmostEqual(self.ask(model, f"probability({event})")["value"], states / 11)

    def test_a_huge_multiplier_is_not_multiplied_out(self):
        text = "var x[20], z : bool; require sum(x) == 10; energy 10^17 * z * (sum(x) - 10)"
        got = self.ask(self.write("m.sep", text), "probability(z)")
        self.assertAlmostEqual(got["value"], 0.5, 12)
        text = "var x[30], z : bool; energy if z then inf * (1 + sum(x)) else 0"
        self.assertEqual(self.ask(self.write("m.sep", text), "probability(z)")["value"], 0)

    def test_help_as_a_command(self):
        self.assertEqual(self.sepset("help", "run").stdout, self.sepset("run", "--help").stdout)

    def test_numbers_are_decimal(self):
        model = self.write("m.sep", GARDEN)
        ten, padded, eight = (
            self.ask(model, "sample(count = 40)", "--seed", seed, "--threads", "08")
            for seed in ("10", "010", "08")
        )
        self.assertEqual(padded, ten)
        self.assertNotEqual(eight, ten)
        self.write("c.sep", "var x[30]; plate i in 1..<30 { x[i - 1] -> x[i] }")
        lists = [self.json("indep", "c.sep", "--list", "--limit", n) for n in ("010", "10", "8")]
        self.assertTrue(lists[0] == lists[1] != lists[2])

    def test_a_path_is_only_a_path(self):
        for folder in ("[old]", "[a,b]", "[]", "{}", "%%", "++"):
            with self.subTest(folder):
                self.write(f"{folder}/m.sep", GARDEN)
                self.assertIn(f"{folder}/m.sep", self.sepset("test", folder, "--update").stdout)
                self.sepset("test", folder, folder, f"--junit={folder}/[r]")
                self.assertIn("<testsuite", self.read(f"{folder}/[r]"))
                self.sepset("fmt", folder)

    def test_layers_of_evidence(self):
        model = self.write("m.sep", GARDEN + "observe wet = no\n")
        file = ("--evidence", self.write("e.json", '{"wet": "yes"}'))

        def rain(query, *options):
            return self.ask(model, query, *options)["marginals"]["rain"]["yes"]

        self.assertAlmostEqual(rain("marginals(rain)"), 0.02 / 0.74)
        self.assertAlmostEqual(rain("marginals(rain)", *file), 0.18 / 0.26)
        self.assertAlmostEqual(rain("marginals(rain)", *file, "--observe", "wet=_"), 0.2)
        self.assertAlmostEqual(rain("marginals(rain | wet = no)", *file), 0.02 / 0.74)
        done = self.sepset("run", model, *file, "--query", "marginals(rain | wet = no)")
        self.assertIn("warning: query 'marginals' replaces the evidence", done.stderr)
        self.assertEqual(self.sepset("run", model, "--query", "log_z(| wet = yes)").stderr, "")

    def test_one_failure_costs_no_other_answer(self):
        model = GARDEN + "query bad = log_z(| wet = no, puddles = 2)\nquery good = mean(puddles)"
        got = self.json("run", self.write("m.sep", model), status=3)["queries"]
        self.assertIn("probability 0", got["bad"]["error"])
        self.assertAlmostEqual(got["good"]["mean"]["puddles"], 0.26 * 1.25)

    def test_auto_says_when_it_approximates(self):
        model = self.write("m.sep", IMAGE)
        pair = "joint(x[0, 0], x[0, 1])"
        for query, engine in [("mpm(x)", "bp"), ("log_z()", "importance"), (pair, "gibbs")]:
            got = self.ask(model, query)
            self.assertEqual((got["engine"], got["exact"]), (engine, False))
        self.assertIn("approximate", self.sepset("run", model).stdout)
        self.assertIn("auto", self.refusal("run", model, "--engine", "jt", status=3))

    def test_an_approximate_sum_states_its_error(self):
        model = self.write(
            "m.sep",
            "var s[40] : {-5, 5}\n"
            "plate i in 0..<40, j in 0..<i { energy -0.004 * s[i] * s[j] }\n"
            "query z = log_z() using auto(effort = 0.02)\n"
            "query p = probability(s[0] == 5) using auto(effort = 0.02)\n"
            "query m = mean(s[0]) using auto(effort = 0.02)\n",
        )
        got = self.json("run", model)["queries"]
        weights = (math.comb(40, k) * math.exp(0.05 * (2 * k - 40) ** 2 - 2) for k in range(41))
        truth = math.log(sum(weights))
        self.assertLess(abs(got["z"]["value"] - truth), 5 * got["z"]["standard_error"] + 1e-9)
        self.assertGreaterEqual(got["z"]["upper_bound"], truth)
        self.assertLess(abs(got["p"]["value"] - 0.5), 5 * got["p"]["standard_error"])
        self.assertLess(abs(got["m"]["mean"]["s[0]"]), 5 * got["m"]["standard_error"])
        self.assertGreater(got["m"]["standard_error"], 3 * got["p"]["standard_error"])
        text = self.sepset("run", model).stdout
        self.assertEqual((text.count("standard error"), text.count("at most")), (3, 1))
        self.sepset("test", model, "--update")
        self.sepset("test", model)

    def test_csv_keeps_text_as_text(self):
        model = self.write("m.sep", 'var `=a,b` : {"@x", "say \\"y\\""}\n`=a,b` ~ [0.25, 0.75]')
        rows = list(csv.reader(io.StringIO(self.sepset("run", model, "--format", "csv").stdout)))
        self.assertEqual(
            [row[4:] for row in rows],
            [
                ["variable", "state", "value"],
                ["'=a,b", "'@x", "0.25"],
                ["'=a,b", 'say "y"', "0.75"],
            ],
        )

    def test_uai_results(self):
        model = (self.write("m.sep", GARDEN), "--observe", "wet=yes", "--format", "uai")
        queries = ["--query", "marginals()", "--query", "log_z()", "--query", "map()"]
        lines = self.sepset("run", *model, *queries).stdout.splitlines()
        self.assertEqual(lines[::2], ["MAR", "PR", "MAP"])
        wanted = [3, 2, 8 / 26, 18 / 26, 2, 0, 1, 3, 0.25, 0.25, 0.5, math.log10(0.26), 3, 1, 1, 2]
        for got, number in zip(" ".join(lines[1::2]).split(), wanted, strict=True):
            self.assertAlmostEqual(float(got), number)
        self.assertIn("cannot hold", self.refusal("run", *model, "--query", "joint(rain)"))
        self.assertIn("approximate", self.sepset("run", *model, "--engine", "gibbs").stderr)

    def test_array_files(self):
        model = "var `../x`[2, 3] : {-1, 1}\n"
        model += "plate r in 0..1, c in 0..2 { `../x`[r, c] := if c > r then 1 else -1 }"
        got = self.ask(self.write("m.sep", model), "map()", "--out", "out/deep")
        name = got["assignment"]["../x"]["file"]
        self.assertEqual(name, "q.%2E%2E%2Fx.npy")
        raw = (self.folder / "out/deep" / name).read_bytes()
        header = ast.literal_eval(raw[10:-24].decode())
        self.assertEqual((header["descr"], header["shape"]), ("<i4", (2, 3)))
        self.assertEqual(struct.unpack("<6i", raw[-24:]), (-1, 1, 1, -1, -1, 1))
        back = f'data p = image("out/deep/{name[:-3]}png")\nvar v[2, 3] : 0..255\nobserve v = p'
        pixels = self.ask(self.write("back.sep", back), "mpm(v)")["assignment"]["v"]
        self.assertEqual(pixels, [[0, 255, 255], [0, 0, 255]])

    def test_timings_only_on_request(self):
        model = self.write("m.sep", GARDEN)
        self.assertNotIn("stats", self.json("run", model))
        self.assertGreater(self.json("run", model, "--stats")["stats"]["peak_bytes"], 0)


class Refusals(CommandTest):
    def test_wrong_commands(self):
        run = ("run", self.write("m.sep", GARDEN))
        for arguments, words in [
            ((), "no command was given"),
            (("chek",), "did you mean 'check'?"),
            (("run",), "MODEL"),
            (("run", "nowhere.sep"), "nowhere.sep"),
            (("run", self.write("empty.sep", "")), "no variables"),
            ((*run, "--jsno"), "did you mean '--json'?"),
            ((*run, "--memory", "lots"), "500M"),
            ((*run, "--threads", 0), "--threads"),
            ((*run, "--seed", -1), "--seed"),
            ((*run, "--seed", "0x10"), "--seed"),
            ((*run, "--seed", 2**64), "out of range"),
            ((*run, "--out", ""), "the path is empty"),
            ((*run, "[old]"), "unexpected '[old]'"),
            ((*run, "--time-limit", 0), "--time-limit"),
            ((*run, "--time-limit", "nan"), "--time-limit"),
            ((*run, "--set", "J"), "NAME=EXPR"),
            ((*run, "--set", "J=1", "--set", "J=2"), "'J' twice"),
            ((*run, "--observe", "wet"), "gives no value"),
            ((*run, "--observe", "rian=yes"), "did you mean 'rain'?"),
            ((*run, "--observe", "wet=Yes"), "did you mean 'yes'?"),
            ((*run, "--observe", "wet=1"), "its domain is {no, yes}"),
            ((*run, "--observe", "wet=no", "--observe", "wet=yes"), "two different values"),
            ((*run, "--query", "log_z()", "--query", "log_z()"), "two queries are called"),
            ((*run, "--engine", "gibs"), "did you mean 'gibbs'?"),
            ((*run, "--engine", "bp(dampng = 0.5)"), "did you mean 'damping'?"),
            ((*run, "--engine", "bp(damping = 1)"), "less than 1"),
            ((*run, "--engine", "gibbs(chains = 2, chains = 3)"), "set twice"),
            ((*run, "--engine", "mean_field(schedule = residual)"), "parallel, sequential"),
            ((*run, "--out", "m.sep"), "cannot make the folder"),
        ]:
            with self.subTest(arguments):
                self.assertIn(words, self.refusal(*arguments))

    def test_not_this_engines_job(self):
        run = ("run", self.write("m.sep", GARDEN))
        self.assertIn("use jt", self.refusal(*run, "--engine", "icm", status=3))
        self.assertIn("map()", self.refusal(*run, "--query", "map(wet) using icm", status=3))
        self.assertEqual(self.ask(run[1], "map(rain) using icm")["assignment"], {"rain": "no"})

    def test_false_assertion(self):
        model = self.write("m.sep", GARDEN + "assert separated(rain, puddles)")
        self.assertIn("rain -> wet -> puddles", self.refusal("run", model, status=1))

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs /dev/full")
    def test_full_disk(self):
        with open("/dev/full", "w") as full:
            command = [str(SEPSET), "run", self.write("m.sep", GARDEN)]
            done = subprocess.run(command, cwd=self.folder, stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(done.returncode, 2)
        self.assertIn(b"error: cannot write to standard output", done.stderr)

    def test_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        command = [str(SEPSET), "run", self.write("m.sep", GARDEN)]
        done = subprocess.run(command, cwd=self.folder, stdout=writer)
        os.close(writer)
        self.assertEqual(done.returncode, -signal.SIGPIPE)

    def limited(self, limit, size, *arguments):
        return subprocess.run(
            [str(SEPSET), *arguments],
            cwd=self.folder,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
        )

    def test_failed_write_leaves_the_old_file(self):
        old = self.write("out/marginals.x.npy", "old")
        model = self.write("m.sep", IMAGE)
        done = self.limited(resource.RLIMIT_FSIZE, 4096, "run", model, "--out", "out")
        self.assertEqual(done.returncode, 2)
        self.assertEqual(os.listdir(self.folder / "out"), ["marginals.x.npy"])
        self.assertEqual(self.read(old), "old")

    @unittest.skipIf(SANITIZED, "a sanitizer needs terabytes of address space")
    def test_out_of_memory(self):
        model = self.write("m.sep", IMAGE)
        options = ("--set", "n=4000", "--threads", "1", "--engine", "bp")
        done = self.limited(resource.RLIMIT_AS, 300 << 20, "run", model, *options)
        self.assertEqual(done.returncode, 3)
        self.assertIn(b"error: out of memory", done.stderr)


if __name__ == "__main__":
    unittest.main()
