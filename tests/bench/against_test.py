"""Check --against on copies of a suite whose times are scripted: against_test.py SCRIPTED_SUITE."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SUITE = Path(sys.argv.pop()).resolve()
ODD = 'a.b+[c] "d"\\ é'


class Against(unittest.TestCase):
    def setUp(self) -> None:
        # Beside the original, from where the copies find the shared libraries by a relative path.
        self.new, self.old = (SUITE.with_name(f"{name}-{os.getpid()}") for name in ("new", "old"))
        for program in (self.new, self.old):
            shutil.copy(SUITE, program)
            self.addCleanup(program.unlink)
            self.addCleanup(Path(f"{program}.script").unlink, missing_ok=True)
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def gate(self, old: dict[str, str], new: dict[str, str], *flags: str) -> tuple[int, str]:
        for program, actions in ((self.old, old), (self.new, new)):
            lines = "".join(f"{action}\t{name}\n" for name, action in actions.items())
            Path(f"{program}.script").write_text(lines, "utf-8")
        command = [str(self.new), "--against", str(self.old), "--fail-if-slower=5%", *flags]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8")
        return done.returncode, done.stdout + done.stderr

    def wrapper(self, text: str) -> str:
        path = self.folder / "wrapper"
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return f"--against={path}"

    def expect(self, outcome: tuple[int, str], status: int, text: str) -> None:
        self.assertIn(text, outcome[1])
        self.assertEqual(outcome[0], status)

    def test_rounds_alternate_between_fresh_processes(self) -> None:
        self.expect(self.gate({"a": "1000"}, {"a": "1040"}, "--rounds=3"), 0, "gate passed")
        calls = (self.folder / "calls").read_text().split()[3:]
        self.assertEqual(len(set(calls)), 16)
        for first in range(0, len(calls), 6):
            self.assertEqual(calls[first:first + 6], calls[first:first + 2] * 3)

    def test_a_regression_fails(self) -> None:
        self.expect(self.gate({ODD: "1000"}, {ODD: "1100"}, "--json=out.json"), 1, "1.10x slower")
        [change] = json.loads((self.folder / "out.json").read_text())["changes"]
        self.assertEqual((change["name"], change["baseline_ns"]), (ODD, 1000))

    def test_a_build_that_cannot_take_turns_is_compared_too(self) -> None:
        other = self.wrapper(f"unset BULKHEAD_BENCH_TURNS; exec '{self.old}' \"$@\"")
        self.expect(self.gate({"a": "1000"}, {"a": "1100"}, other), 1, "1.10x slower")

    def test_a_missing_benchmark_fails_unless_allowed(self) -> None:
        old, new = {"a": "1000", "b": "1000"}, {"a": "1000", "c": "1000"}
        self.expect(self.gate(old, new), 1, '1 new ("c"); 1 missing ("b")')
        self.expect(self.gate(old, new, "--allow-missing"), 0, "gate passed")
        self.expect(self.gate(old, new, "--filter=c"), 2, "nothing was compared")

    def test_a_benchmark_that_only_the_ordinary_run_measures_fails(self) -> None:
        both = {"a": "1000", "shy": "1000"}
        self.expect(self.gate(both, both), 1, 'did not measure "shy"')

    def test_trouble_in_the_other_build_fails(self) -> None:
        self.expect(self.gate({"a": "throw"}, {"a": "1"}), 1, "wrong answer")
        self.expect(self.gate({"a": "crash"}, {"a": "1"}), 1, "killed by signal 9")

    def test_a_hung_build_is_killed(self) -> None:
        # Under load, any process may be the one that exceeds so short a limit.
        status, output = self.gate({"a": "hang"}, {"a": "1"}, "--timeout=1")
        self.assertIn("made no progress for 1s", output)
        self.assertNotEqual(status, 0)
        calls = self.folder / "calls"
        for pid in calls.read_text().split() if calls.exists() else []:
            self.assertRaises(ProcessLookupError, os.kill, int(pid), 0)

    def test_a_program_that_is_no_suite_is_refused(self) -> None:
        one = {"a": "1"}
        self.expect(self.gate(one, one, "--against=nowhere"), 2, "No such file")
        self.expect(self.gate(one, one, self.wrapper("true")), 2, "printed no benchmarks")
        self.expect(self.gate(one, one, self.wrapper("exit 3")), 2, "exited with status 3")
        self.expect(self.gate(one, one, self.wrapper("echo a")), 1, "it is empty")


if __name__ == "__main__":
    unittest.main()
