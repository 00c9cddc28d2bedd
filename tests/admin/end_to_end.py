#!/usr/bin/env python3
"""Usage: end_to_end.py COMMAND PLANTED CLASS

Runs the `bulkhead` command against real processes, which have a socket directory to themselves.
"""

import ctypes
import fcntl
import http.client
import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import termios
import time
import unittest
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

COMMAND, PLANTED = (os.path.abspath(path) for path in sys.argv[1:3])
HERE = Path(__file__).resolve().parent
ODD_NAMES = {'say "hi"\\x0a# HELP x', "\\x1b[2J\\x1b]0;title\\x07", "\\xff", "\\\\xff",
             "\\xc2\\x85", "\\x85", "日本 a&b=c+d"}
# These depend on the machine's quota, load and speed, so made-up evidence tests them instead.
BY_MACHINE = {"throttled", "workers_off_cpu", "serial_section", "imbalanced_split",
              "contended_lock", "too_fine", "resumption_backlog"}
TIME_SCALE = int(os.environ.get("BULKHEAD_TIME_SCALE", "1"))


def until(holds: Callable[[], object]) -> None:
    """The case's time limit ends a wait that is in vain."""
    while not holds():
        time.sleep(0.05)


def http_get(port: int, path: str) -> bytes:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    finally:
        connection.close()


def thread_status(pid: int, field: str) -> dict[str, str]:
    """By the thread's name."""
    found = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        status = dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines()
                      if ":\t" in line)
        found[status["Name"]] = status[field]
    return found


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="bulkhead-test-", dir="/tmp"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.sockets = self.folder / "sockets"
        os.environ.update(BULKHEAD_ADMIN_DIR=str(self.sockets), LC_ALL="C.UTF-8", TERM="xterm")
        signal.signal(signal.SIGALRM, lambda *_: self.fail("the time limit has passed"))
        signal.alarm(120 * TIME_SCALE)

    def start(self, *command: str, **options: Any) -> "subprocess.Popen[str]":
        process = subprocess.Popen(command, text=True, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def plant(self, *arguments: str) -> "subprocess.Popen[str]":
        process = self.start(PLANTED, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdout
        self.port = int(process.stdout.readline())
        return process

    def tell(self, process: "subprocess.Popen[str]", line: str) -> None:
        assert process.stdin and process.stdout
        print(line, file=process.stdin, flush=True)
        process.stdout.readline()

    def bulkhead(self, *arguments: str, exits: tuple[int, ...] = (0,)) -> str:
        """Gives the standard output or, if that is empty, the standard error."""
        result = subprocess.run([COMMAND, *arguments], capture_output=True, encoding="utf-8",
                                cwd=self.folder, check=False)
        self.assertIn(result.returncode, exits, result.stdout + result.stderr)
        self.assertNotRegex(result.stdout + result.stderr, "[\x00-\x09\x0b-\x1f\x7f-\x9f]")
        return result.stdout or result.stderr

    def json(self, *arguments: str, exits: tuple[int, ...] = (0,)) -> Any:
        return json.loads(self.bulkhead("--json", *arguments, exits=exits))


class Faults(Case):
    def findings(self, *options: str) -> list[Any]:
        advice = self.json("advise", "--for", "2s", *options, exits=(0, 1))
        self.advice = advice
        return [finding for finding in advice["findings"] if finding["kind"] not in BY_MACHINE]

    def diagnose(self, fault: str, *expected: tuple[str, str, str]) -> list[Any]:
        self.plant(fault)
        # Until the work has reached its pool, or has come round once.
        until(lambda: any(pool["submitted"] > 1 for pool in self.json("top", "-i", "10ms")["pools"]
                          if pool["name"] != "driver"))
        found = self.findings()
        self.assertEqual([(it["kind"], it["pool"], it["job"]) for it in found], list(expected),
                         json.dumps(self.advice, indent=1))
        return found

    def test_a_healthy_process_has_no_finding(self) -> None:
        self.diagnose("healthy")
        self.assertTrue(self.advice["saw_work"])

    def test_workers_that_sleep_between_short_jobs_are_not_blocked(self) -> None:
        self.diagnose("brisk")

    def test_a_sleep_on_a_worker(self) -> None:
        self.diagnose("sleep", ("blocking_on_compute", "cpu", "nap"))

    def test_an_undersized_pool_is_cured_by_the_advice(self) -> None:
        self.diagnose("undersized", ("undersized_pool", "db", "query"))
        # Its 24 callers wait for their answers, so each round sees only a part of the demand.
        for _ in range(5):
            for finding in self.findings("--tolerable-wait", "150ms"):
                self.bulkhead("set", "db", "max_threads=" + finding["settings"]["max_threads"])
                break
            else:
                return
        self.fail(json.dumps(self.advice, indent=1))

    def test_a_call_that_hangs(self) -> None:
        found = self.diagnose("hung-call", ("slow_downstream", "db", "query"))
        self.assertNotIn("max_threads", found[0]["settings"])
        self.assertIn("[slow_downstream]", self.bulkhead("advise", "--for", "0.5", exits=(1,)))

    def test_reads_that_hang(self) -> None:
        self.diagnose("hung-read", ("slow_downstream", "disk", "fetch"))

    def test_a_shallow_ring(self) -> None:
        found = self.diagnose("shallow", ("shallow_ring", "disk", ""))
        self.assertGreater(int(found[0]["settings"]["depth"]), 1)


class Commands(Case):
    def test_help_and_misuse(self) -> None:
        self.assertIn("Exit codes", self.bulkhead("--help"))
        for name in "topo top dump trace set reload settings advise".split():
            self.assertIn(f"  bulkhead {name} ", self.bulkhead(name, "--help"))
        for wrong in ("", "stop", "dump ../1", "trace --for 61s", "set db", "set db capacity",
                      "top -i 0", "topo -i nonsense"):
            self.bulkhead(*wrong.split(), exits=(2,))

    def test_finding_the_process(self) -> None:
        self.assertEqual(self.json("dump", exits=(3,))["exit"], 3)
        first = self.plant("idle")
        self.assertEqual(self.json("top", "-i", "1ms")["pid"], first.pid)
        second = self.plant("idle")
        self.assertIn(f"{second.pid}.0 (planted)", self.bulkhead("dump", exits=(3,)))
        self.assertEqual(self.json("top", "-i", "1ms", str(second.pid))["pid"], second.pid)
        second.kill()
        second.wait()
        self.assertEqual(self.json("top", "-i", "1ms")["pid"], first.pid)
        self.assertEqual(os.listdir(self.sockets), [f"{first.pid}.0.sock"])
        self.tell(first, "second")
        self.bulkhead("dump", str(first.pid), exits=(3,))
        self.bulkhead("dump", f"{first.pid}.1")
        self.sockets.chmod(0o755)
        self.assertIn("open to others", self.bulkhead("dump", f"{first.pid}.1", exits=(3,)))

    def test_the_socket_goes_with_the_process_and_not_with_its_child(self) -> None:
        process = self.plant("idle")
        self.tell(process, "fork")
        self.bulkhead("dump")
        self.tell(process, "exit")
        process.wait()
        self.assertEqual(os.listdir(self.sockets), [])

    def test_an_idle_endpoint_sleeps(self) -> None:
        process = self.plant("idle")
        self.bulkhead("dump")

        def wakes() -> list[str]:
            counts = thread_status(process.pid, "voluntary_ctxt_switches")
            return [counts[f"bh-admin-{number}"] for number in range(5)]

        def quiet_for_a_while() -> bool:
            before = wakes()
            time.sleep(1.5)
            return wakes() == before

        until(quiet_for_a_while)

    def test_set_and_reload(self) -> None:
        file = self.folder / "pools.toml"
        file.write_text("[[blocking]]\nname = 'db'\ncapacity = 5\n")
        self.plant("idle", str(file))
        cpu = min(os.sched_getaffinity(0))
        self.assertEqual(self.bulkhead("set", "db", "max_wait=1.5s", f"cpus=[{cpu}]"),
                         f'pool "db": max_wait never -> 1500ms\npool "db": cpus [] -> [{cpu}]\n')
        self.assertIn('nearest is "capacity"', self.bulkhead("set", "db", "capcity=1", exits=(4,)))
        self.assertIn('"driver"', self.bulkhead("set", "bd", "capacity=1", exits=(4,)))
        file.write_text("[[blocking]]\nname = 'db'\ncapacity = 6\nnice = 3\n")
        self.assertIn("pools.toml:4", self.bulkhead("reload", exits=(4,)))
        self.assertEqual(self.json("settings")["pools"]["db"]["capacity"], "5")
        file.write_text("[[blocking]]\nname = 'db'\ncapacity = 6\n")
        self.assertEqual({it["key"]: it["after"] for it in self.json("reload")["changes"]},
                         {"capacity": "6", "max_wait": "never", "cpus": "[]"})
        self.assertIn('pool "db": capacity 5 -> 6', self.bulkhead("settings"))

    def test_odd_names_stay_text_and_stay_apart(self) -> None:
        self.plant("names")
        self.assertEqual({job["name"] for job in self.json("dump")["jobs"]}, ODD_NAMES)
        for name in ODD_NAMES:
            self.assertIn(name, self.bulkhead("top", "-i", "1ms"))
            self.assertEqual(self.json("set", name, "capacity=3")["changes"][0]["pool"], name)
        self.bulkhead("dump")
        self.bulkhead("settings")

    def test_trace(self) -> None:
        self.plant("healthy")

        def has_the_job() -> bool:
            file = self.folder / self.json("trace", "--for", "500ms", "--events", "999")["file"]
            events = json.loads(file.read_text())["traceEvents"]
            return any(event.get("name") == "request" for event in events)

        until(has_the_job)
        self.bulkhead("trace", "--for", "1ms", "-o", "no/such/folder", exits=(5,))

    def test_profile(self) -> None:
        self.plant("serial")
        name = "\\x1b[2J\\x1b]0;title\\x07"
        until(lambda: name in self.bulkhead("profile", "--for", "200ms"))
        profile = self.json("profile", "--for", "200ms")
        self.assertEqual(sum(it["work_ns"] for it in profile["regions"]), profile["work_ns"])
        self.assertEqual(sum(it["on_critical_path_ns"] for it in profile["regions"]),
                         profile["span_ns"])
        self.bulkhead("profile", "--for", "0ms", exits=(2,))

    def test_a_dump_shows_a_deadlock(self) -> None:
        self.plant("deadlock")
        until(lambda: self.json("dump")["cycles"])
        dump = self.json("dump")
        jobs = {job["id"]: job for job in dump["jobs"]}
        pay, refund = (jobs[member] for member in dump["cycles"][0])
        self.assertEqual((pay["name"], refund["name"]), ("pay", "refund"))
        self.assertEqual(pay["awaits"][0]["holder"], refund["id"])
        self.assertRegex(self.bulkhead("dump"), rf'for mutex "right", held by #{refund["id"]}\n'
                                                r" +at .*planted\.cpp:\d+ in .*transfer")

    def test_topo(self) -> None:
        machine = "pack:2 numa:1 l3:2 core:4 pu:2"
        drawing = self.bulkhead("topo", "--input", machine)
        self.assertIn("+- node 1", drawing)
        self.assertEqual(len(re.findall(r"\d[Ai.][] ]", drawing.split("[ ]")[0])), 32)
        planned = self.json("topo", "--input", "pack:2 numa:1 core:4 pu:1",
                            "--config", str(HERE / "version-1.toml"))
        self.assertEqual([pool["max_threads"] for pool in planned["pools"]], [3, 2, 16])
        self.assertEqual({cpu["id"] for cpu in self.json("topo")["cpus"]}, os.sched_getaffinity(0))
        limited = subprocess.run(["sh", "-c", 'ulimit -l 0 && exec "$0" topo', COMMAND],
                                 capture_output=True, text=True, check=True)
        self.assertIn("Locked memory is limited to 0 KiB", limited.stdout)


class Stacks(Case):
    def seize(self, process: "subprocess.Popen[str]") -> None:
        ptrace_seize, nothing = 0x4206, ctypes.c_void_p()
        if ctypes.CDLL(None).ptrace(ptrace_seize, process.pid, nothing, nothing) != 0:
            self.skipTest("ptrace is denied here")

    def test_stacks_name_the_call_and_leave_the_process_running(self) -> None:
        self.seize(self.plant("idle"))
        process = self.plant("sleep")
        until(lambda: "take_a_nap<int>(int)" in self.bulkhead("dump", "--stacks", str(process.pid)))
        stacks = self.json("dump", "--stacks", str(process.pid))["stacks"]
        self.assertIn("main", [frame["function"] for frame in stacks[0]["frames"]])
        self.assertEqual(set(thread_status(process.pid, "TracerPid").values()), {"0"})
        self.assertFalse({state[0] for state in thread_status(process.pid, "State").values()}
                         & {"t", "T"})

    def test_a_denial_is_explained(self) -> None:
        self.seize(self.plant("idle"))
        self.assertIn("ptrace_scope", self.json("dump", "--stacks", exits=(5,))["error"])
        self.bulkhead("dump")


class Top(Case):
    def setUp(self) -> None:
        super().setUp()
        self.process = self.plant("hung-call")
        self.outside, self.inside = pty.openpty()
        self.addCleanup(os.close, self.outside)
        self.addCleanup(os.close, self.inside)
        self.resize(24, 80)
        self.mode = termios.tcgetattr(self.inside)
        self.unread = b""
        self.top = self.start(COMMAND, "top", "-i", "100ms", stdin=self.inside, stdout=self.inside,
                              stderr=self.inside)
        self.read_to(rb"\[\?1049h")
        self.read_to(rb"! db: .*?past their deadline")
        self.assertNotEqual(termios.tcgetattr(self.inside), self.mode)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.outside, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_to(self, pattern: bytes) -> bytes:
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            select.select([self.outside], [], [])
            self.unread += os.read(self.outside, 65536)
        self.unread = self.unread[found.end():]
        return found[0]

    def check_restored(self, status: int) -> None:
        self.read_to(rb"\[\?25h.\[\?1049l")
        self.assertEqual(self.top.wait(), status)
        self.assertEqual(termios.tcgetattr(self.inside), self.mode)

    def test_it_follows_a_resize_and_quits(self) -> None:
        self.resize(30, 40)
        self.top.send_signal(signal.SIGWINCH)
        self.read_to(rb"\[30H")
        frame = self.read_to(rb"\x1b\[1H.*?\x1b\[30H").decode()
        lines = re.sub("\x1b\\[1?[mK]", "", frame)
        self.assertEqual(max(map(len, re.split("\x1b\\[\\d+H", lines))), 40)
        os.write(self.outside, b"q")
        self.check_restored(0)

    def test_a_signal_restores_the_terminal(self) -> None:
        self.top.terminate()
        self.check_restored(-signal.SIGTERM)

    def test_the_end_of_the_process_restores_the_terminal(self) -> None:
        self.process.kill()
        self.check_restored(3)


@unittest.skipUnless(shutil.which("prometheus") and shutil.which("promtool"),
                     "prometheus and promtool are not installed")
class Prometheus(Case):
    def promtool(self, *arguments: str, text: bytes = b"") -> None:
        result = subprocess.run(["promtool", *arguments], input=text, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, check=False)
        self.assertEqual(result.returncode, 0, result.stdout.decode())

    def test_the_alerts_fire_when_they_should(self) -> None:
        self.promtool("test", "rules", str(HERE / "alerts_test.yml"))

    def test_the_metrics_are_well_formed_and_have_what_the_alerts_use(self) -> None:
        self.plant("names")
        text = http_get(self.port, "/metrics")
        self.promtool("check", "metrics", text=text)
        series = re.findall(r"^(bulkhead_.*) \S+$", text.decode(), re.MULTILINE)
        self.assertEqual(len(series), len(set(series)))
        rules = (HERE / "../../tools/admin/alerts.yml").read_text()
        self.assertLessEqual(set(re.findall(r"bulkhead_\w+", rules)),
                             {name.split("{")[0] for name in series})

    def test_a_real_server_scrapes_them(self) -> None:
        self.plant("names")
        config = self.folder / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [{
            "job_name": "planted", "scrape_interval": f"{max(TIME_SCALE, 2)}s",
            "static_configs": [{"targets": [f"127.0.0.1:{self.port}"]}]}]}))
        # Held to the end, so that no other process gets the port. Go sets SO_REUSEADDR too.
        reserved = socket.socket()
        self.addCleanup(reserved.close)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        server = self.start("prometheus", f"--config.file={config}", "--log.level=error",
                            f"--storage.tsdb.path={self.folder}/data",
                            f"--web.listen-address=127.0.0.1:{port}")

        def query(expression: str) -> Any:
            self.assertIsNone(server.poll())
            try:
                reply = http_get(port, "/api/v1/query?query=" + urllib.parse.quote(expression))
                return json.loads(reply)["data"]["result"]
            except (ConnectionError, json.JSONDecodeError):  # It is still starting.
                return []

        until(lambda: query("up == 1"))
        pools = {row["metric"]["pool"] for row in query("bulkhead_pool_threads")}
        self.assertEqual(pools, ODD_NAMES | {"cpu", "driver", "disk", "db"})
        runs = query('bulkhead_job_run_seconds_count{pool="cpu"} == 1')
        self.assertEqual({row["metric"]["name"] for row in runs}, ODD_NAMES)
        past_the_cap = query('sum(bulkhead_job_run_seconds_count{pool="db"})')
        self.assertEqual(past_the_cap[0]["value"][1], "120")


if __name__ == "__main__":
    outcome = unittest.main(argv=[sys.argv[0], "-v", *sys.argv[3:]], exit=False).result
    failed, skipped = len(outcome.failures) + len(outcome.errors), len(outcome.skipped)
    passed = max(outcome.testsRun - failed - skipped, 0)
    for case, reason in outcome.skipped:
        print(f"Skipped: {case.id()}: {reason}")
    print(f"Cases: {passed} passed, {failed} failed, {skipped} skipped")
    sys.exit(1 if failed else 0 if passed else 77)
