import contextlib
import json
import os
import pty
import signal
import subprocess
import unittest

from harness import GARDEN, IMAGE, ROOT, SEPSET, CommandTest

ENDLESS = "q = marginals(x[0, 0]) using gibbs(sweeps = 10^11)"
SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopping(CommandTest):
    def test_time_limit_gives_the_best_so_far(self):
        model = (self.write("m.sep", IMAGE), "--set", "n=4")
        got = self.json("run", *model, "--query", ENDLESS, "--time-limit", 2)["queries"]["q"]
        self.assertEqual((got["stopped"], got["exact"]), (True, False))

    def test_a_stopped_sample_has_only_the_draws_made(self):
        query = "sample(x[0, 0], count = 1000) using gibbs(burn_in = 0, sweeps = 10^11)"
        got = self.ask(self.write("m.sep", IMAGE), query, "--set", "n=4", "--time-limit", 2)
        self.assertTrue(got["stopped"] and 0 < len(got["samples"]) < 1000)

    def test_a_signal_gives_the_best_so_far(self):
        command = ("run", self.write("m.sep", IMAGE), "--query", ENDLESS, "--set", "n=4")
        for number in SIGNALS:
            self.assertIn(b"STOPPED EARLY", self.interrupt_after_progress(number, *command))

    def test_an_interrupted_fit_is_printed_and_written(self):
        command = ("fit", ROOT / "models/learning/hmm.sep", "-o", "out.sep", "--json")
        endless = ("--iterations", 10**12, "--tolerance", 0, "--starts", 1, "--method", "em")
        fit = json.loads(self.interrupt_after_progress(signal.SIGINT, *command, *endless))["fit"]
        self.assertEqual((fit["stopped"], fit["converged"]), (True, False))
        self.assertEqual(os.listdir(self.folder), ["out.sep"])
        self.assertAlmostEqual(self.ask("out.sep", "log_z()")["value"], fit["log_likelihood"], 6)

    def interrupt_after_progress(self, number, *arguments):
        terminal, device = pty.openpty()
        self.addCleanup(os.close, terminal)
        command = [str(SEPSET), *map(str, arguments), "--time-limit", "120"]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=device
        ) as run:
            os.close(device)
            shown = b""
            while b"%" not in shown:
                shown += os.read(terminal, 100)
            run.send_signal(number)
            with contextlib.suppress(OSError):
                while os.read(terminal, 1000):
                    pass
            output = run.communicate()[0]
        self.assertEqual(run.returncode, 0)
        return output

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        run = subprocess.Popen([str(SEPSET), *arguments], cwd=self.folder, **options)
        self.enterContext(run)
        self.addCleanup(run.kill)
        return run

    def assert_gave_up(self, run, cause):
        self.assertEqual(run.wait(60), 3)
        self.assertIn(cause, run.stderr.read())

    def test_an_input_that_never_comes(self):
        os.mkfifo(self.folder / "pipe.csv")
        self.write("m.sep", GARDEN)
        self.write("d.sep", 'data d = array("pipe.csv")\nvar a : bool')
        for arguments in [
            ("check", "pipe.csv"),
            ("convert", "d.sep", "d.uai"),
            ("graph", "m.sep", "--evidence", "pipe.csv", "-o", "m.dot"),
            ("run", "m.sep", "--cases", "pipe.csv"),
        ]:
            with self.subTest(arguments):
                self.assert_gave_up(self.start(*arguments, "--time-limit", "0.1"), b"time limit")
        for number in SIGNALS:
            run = self.start("fmt", "pipe.csv")
            with open(self.folder / "pipe.csv", "w"):  # returns once the command is reading
                run.send_signal(number)
                self.assert_gave_up(run, b"interrupted")
        self.assertEqual(sorted(os.listdir(self.folder)), ["d.sep", "m.sep", "pipe.csv"])

    def test_an_output_that_nobody_reads(self):
        run = self.start("run", self.write("m.sep", IMAGE), "--json", "--engine", "mean_field")
        os.read(run.stdout.fileno(), 1)
        run.send_signal(signal.SIGTERM)
        self.assert_gave_up(run, b"interrupted")

    def test_the_rows_before_a_stop_are_whole(self):
        self.write("m.sep", GARDEN)
        self.write("c.csv", "wet\n" + "yes\n" * 1_000_000)
        run = self.start("run", "m.sep", "--cases", "c.csv", bufsize=0)
        first = run.stdout.readline()
        run.send_signal(signal.SIGTERM)
        lines = [first, *run.communicate()[0].splitlines()]
        self.assertEqual(run.returncode, 3)
        self.assertEqual([json.loads(n)["row"] for n in lines], list(range(1, len(lines) + 1)))

    def test_nothing_is_left_half_written(self):
        model = self.write("m.sep", "var x[10^6] : bool\nplate i in 0..<10^6 { energy x[i] }")
        run = self.start("run", model, "--engine", "mean_field", "--out", "out")
        while run.poll() is None and not list(self.folder.glob("out/*")):
            pass
        run.send_signal(signal.SIGHUP)
        run.wait()
        for path in self.folder.glob("out/*"):
            self.assertEqual((path.name, path.stat().st_size // 10**6), ("marginals.x.npy", 16))

        log = self.folder / self.write("log", "before\n")
        with log.open("a") as file:
            run = self.start("run", model, "--engine", "mean_field", "--json", stdout=file)
        while run.poll() is None and log.stat().st_size == len("before\n"):
            pass
        run.send_signal(signal.SIGHUP)
        run.wait()
        self.assertIn(self.read("log")[-7:], ("before\n", "\n  }\n}\n"))

    def test_graphviz_with_children_ignored(self):
        self.write("bin/dot", "#!/bin/sh\necho '<svg/>'\n")
        (self.folder / "bin/dot").chmod(0o755)
        run = self.start(
            *("graph", self.write("m.sep", GARDEN), "-o", "m.svg"),
            env=os.environ | {"PATH": str(self.folder / "bin")},
            preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        )
        self.assertEqual((run.wait(), self.read("m.svg")), (0, "<svg/>\n"))


if __name__ == "__main__":
    unittest.main()
