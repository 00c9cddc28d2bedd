"""Count the cases in a run of `meson test`: tally.py BUILD_DIR EXIT_STATUS_OF_THAT_RUN."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

# Printed by tests/support/main.cpp.
CASES = re.compile(r"^Cases: (\d+) passed, (\d+) failed, (\d+) skipped$", re.MULTILINE)
SKIP_NOTICE = re.compile(r"^Skipped: .*$", re.MULTILINE)
OUTCOMES = ("passed", "failed", "skipped")
OUTCOME_OF_RESULT = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def count_cases(result: str, output: str) -> Counter[str]:
    """Count one program, as a single case if it gave no count of its own."""
    outcome = OUTCOME_OF_RESULT.get(result, "failed")
    summaries = CASES.findall(output)
    if not summaries or result == "EXPECTEDFAIL":
        return Counter([outcome])
    cases = Counter(dict(zip(OUTCOMES, map(int, summaries[-1]))))
    if outcome == "failed" and not cases["failed"]:
        cases["failed"] = 1  # as when a sanitizer objects at exit
    return cases


def main(build_dir: Path, status: int) -> int:
    total: Counter[str] = Counter()
    for log in build_dir.glob("meson-logs/testlog*.json"):
        for line in log.read_bytes().splitlines():
            test = json.loads(line)
            output = test.get("stdout") or ""
            total += count_cases(test["result"], output)
            for notice in SKIP_NOTICE.findall(output):
                print(notice)
    if not total:
        print("No test ran.")
    if not total["failed"] and (status != 0 or not total):
        total["failed"] = 1
    print(", ".join(f"{total[outcome]} {outcome}" for outcome in OUTCOMES))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
