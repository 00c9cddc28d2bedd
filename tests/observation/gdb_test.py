#!/usr/bin/env python3
"""Usage: gdb_test.py DEBUGGEE

Runs tools/gdb/bulkhead.py on a stopped process, and on its core.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEBUGGEE = os.path.abspath(sys.argv[1])
SOURCE = (HERE / "debuggee.cpp").read_text().splitlines()
QUESTIONS = [f"print {name}" for name in ("empty_task", "fresh_task", "waiting_task",
                                          "empty_future", "pending", "ready", "failed",
                                          "empty_shared", "shared")]
QUESTIONS += [f"bulkhead-awaits {name}"
              for name in ("", "pending", "waiting_task", "ready", "never")]
EXIT_SKIPPED = 77


def line_of(marker: str) -> int:
    return next(i + 1 for i, line in enumerate(SOURCE) if line.endswith("// " + marker))


def own_lines(chain: str) -> list[int]:
    return [int(line) for line in re.findall(r"#\d+ +\S*debuggee\.cpp:(\d+)", chain)]


def ask(before: list[str], after: list[str], *files: str) -> dict[str, str]:
    commands = [f"source {HERE.parents[1]}/tools/gdb/bulkhead.py", *before, "frame function main"]
    for question in QUESTIONS:
        commands += ["echo @@\\n", question]
    commands += ["echo @@\\n", *after]
    flags = [word for command in commands for word in ("-ex", command)]
    output = subprocess.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", *flags,
                             DEBUGGEE, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, timeout=300, check=False).stdout
    if "ptrace: Operation not permitted" in output:
        print("Skipped: this system does not let gdb trace a process.")
        sys.exit(EXIT_SKIPPED)
    answers = (re.sub(r"^\$\d+ = ", "", answer).strip() for answer in output.split("@@\n")[1:])
    return dict(zip(QUESTIONS, answers))


class Gdb(unittest.TestCase):
    live: dict[str, str]
    from_core: dict[str, str]

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as folder:
            cls.live = ask(["break stop_here", "run"], [f"gcore {folder}/core"])
            cls.from_core = ask([], [], f"{folder}/core")

    def test_tasks(self) -> None:
        self.assertEqual(self.live["print empty_task"], "empty Task")
        self.assertRegex(self.live["print fresh_task"], r"^Task that has not begun, .*leaf")
        self.assertRegex(self.live["print waiting_task"], rf"^Task at .*:{line_of('LEAF')} in ")

    def test_futures(self) -> None:
        self.assertEqual(self.live["print empty_future"], "empty Future")
        self.assertEqual(self.live["print pending"],
                         r'Future, not ready, of job "family\x1b" in pool "cpu"')
        self.assertRegex(self.live["print ready"], r"(?s)^Future, ready: ok, .*4711")
        self.assertEqual(self.live["print failed"], "Future, ready: failed")

    def test_shared_futures(self) -> None:
        self.assertEqual(self.live["print empty_shared"], "empty SharedFuture")
        self.assertRegex(self.live["print shared"], r"(?s)^SharedFuture, ready: ok, .*1234")

    def test_chain_of_a_future(self) -> None:
        chain = self.live["bulkhead-awaits pending"].split("2 tasks wait")[1].split("waits")[0]
        self.assertEqual(own_lines(chain), [line_of("LEAF"), line_of("PAIR"), line_of("FAMILY")])
        self.assertIn("not the future of a job", self.live["bulkhead-awaits ready"])

    def test_chain_of_a_task(self) -> None:
        self.assertEqual(own_lines(self.live["bulkhead-awaits waiting_task"])[:2],
                         [line_of("LEAF"), line_of("INNER")])

    def test_every_job(self) -> None:
        self.assertIn(self.live["bulkhead-awaits pending"], self.live["bulkhead-awaits "])
        self.assertIn(self.live["bulkhead-awaits waiting_task"], self.live["bulkhead-awaits "])

    def test_another_type(self) -> None:
        self.assertIn("never is no bulkhead::Task", self.live["bulkhead-awaits never"])

    def test_core(self) -> None:
        self.assertEqual(self.from_core, self.live)


if __name__ == "__main__":
    if not shutil.which("gdb"):
        print("Skipped: gdb is not installed.")
        sys.exit(EXIT_SKIPPED)
    unittest.main(argv=sys.argv[:1])
