"""Threads, processes, Ctrl-C and time limits."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from harness import IMAGE
from package_harness import CLINIC, PackageTest

import sepset

ENDLESS = "gibbs(sweeps = 100000000)"


def risk(model, age):
    return model.ask("probability(lung == yes)", {"age": age}).value


class Concurrency(PackageTest):
    def interrupt_soon(self, seconds=0.3):
        """The timer's thread can do this during a call only if that has let go of the GIL."""
        timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        self.addCleanup(timer.join)

    def handle_interrupts(self, handler):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))

    def test_ctrl_c_ends_a_call_and_leaves_the_model_sound(self):
        self.handle_interrupts(signal.default_int_handler)
        model = sepset.compile(IMAGE)
        for call in (
            lambda: model.ask("marginals(x)", engine=ENDLESS),
            lambda: model.ask_cases({"x[0,0]": [0, 1]}, "marginals(x[1,1])", engine=ENDLESS),
        ):
            self.interrupt_soon()
            with self.assertRaises(KeyboardInterrupt):
                call()
        self.assertTrue(model.ask("marginals(x)", engine="bp").converged)

    def test_a_handler_that_does_not_raise_costs_no_answer(self):
        seen = []
        self.handle_interrupts(lambda *_: seen.append(1))
        model, engine = sepset.compile(IMAGE), "gibbs(sweeps = 30000)"
        self.interrupt_soon(0.05)
        answer = model.ask("marginals(x)", engine=engine)
        self.assertEqual(answer.to_dict(), model.ask("marginals(x)", engine=engine).to_dict())
        self.assertEqual(seen, [1])

    def test_a_time_limit_gives_the_best_so_far(self):
        with self.warns("STOPPED EARLY"):
            answer = sepset.compile(IMAGE).ask("marginals(x)", engine=ENDLESS, time_limit=0.3)
        self.assertFalse(answer.converged)

    def test_ctrl_c_spares_other_threads(self):
        self.handle_interrupts(signal.default_int_handler)
        model, finished = sepset.compile(IMAGE, threads=1), threading.Event()

        def work():
            answers = []
            while not finished.is_set():
                answers.append(model.ask("marginals(x)", engine="bp"))
            return answers

        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(work)
            self.interrupt_soon()
            with self.assertRaises(KeyboardInterrupt):
                model.ask("marginals(x)", engine=ENDLESS)
            finished.set()
        self.assertEqual({answer.converged for answer in other.result()}, {True})

    def test_python_may_exit_during_a_daemons_calls(self):
        script = f"""if True:
            import sepset, threading, time
            model = sepset.compile({CLINIC!r})
            def work():
                while True:
                    model.ask("marginals(lung)", engine="gibbs(sweeps = 200)")
            threading.Thread(target=work, daemon=True).start()
            time.sleep(0.2)"""
        self.assertEqual(subprocess.run([sys.executable, "-c", script], check=False).returncode, 0)

    def test_threads_and_processes_share_a_model(self):
        model, ages = sepset.compile(CLINIC), [0, 1, 2] * 200
        sepset.compile(IMAGE).ask("marginals(x)", engine="bp")  # so that a fork finds threads
        wanted = [risk(sepset.compile(CLINIC), age) for age in range(3)] * 200
        pools = [ProcessPoolExecutor(2, multiprocessing.get_context(m)) for m in ("fork", "spawn")]
        for pool in (ThreadPoolExecutor(8), *pools):
            with pool:
                self.assertEqual(list(pool.map(risk, [model] * len(ages), ages)), wanted)


if __name__ == "__main__":
    unittest.main()
