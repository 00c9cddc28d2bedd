"""Check that each common mistake draws one error, in plain words, from CXX with CXXFLAGS."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().with_name("mistakes.cpp")
ERROR = re.compile(r"^\S+: (?:fatal )?error: ", re.MULTILINE)


def diagnose(compiler: list[str], *flags: str) -> str:
    command = [*compiler, f"-I{SOURCE.parents[2] / 'include'}", "-Wall", "-Werror", *flags]
    command += ["-S", "-o", os.devnull, str(SOURCE)]  # GCC finds a discarded value only late.
    english = os.environ | {"LC_ALL": "C"}
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, env=english).stderr


def faults_in_mistakes(compiler: list[str]) -> Iterator[str]:
    output = diagnose(compiler, "-std=c++20", "-DMAKE_MISTAKES")
    print(output)
    text = SOURCE.read_text()
    if "clang" not in subprocess.check_output([*compiler, "--version"], text=True):
        print("Skipped: the warnings of dangling buffers, which only Clang gives.")
        text = text.partition("#ifdef __clang__")[0]
    lines = text.splitlines()
    said = {n + 2: line.split("// says: ")[1] for n, line in enumerate(lines) if "// says:" in line}
    if (errors := len(ERROR.findall(output))) != len(said):
        yield f"{len(said)} mistakes drew {errors} errors"

    # The line is named by the error, or by a trail of templates that comes before or after it.
    reports = re.split(r"^(?=\S+: (?:error: |In instantiation))", output, flags=re.MULTILINE)
    for number, words in said.items():
        for report, following in zip(reports, [*reports[1:], ""]):
            whole = report if ERROR.search(report) else report + following
            if f"{SOURCE.name}:{number}:" in report and words in whole:
                break
        else:
            yield f'no error says "{words}" of line {number}'


def faults_in_refusal(compiler: list[str], standard: str, words: str) -> Iterator[str]:
    output = diagnose(compiler, standard)
    if len(ERROR.findall(output)) != 1 or words not in output:
        yield f'{compiler[-1]} {standard} should draw one error, with "{words}":\n{output[:2000]}'


def main() -> int:
    compiler = shlex.split(f"{os.environ['CXX']} {os.environ.get('CXXFLAGS', '')}")
    faults = [*faults_in_mistakes(compiler)]
    faults += faults_in_refusal(compiler, "-std=c++17", "compile with -std=c++20")
    if shutil.which("g++-12"):
        for standard in ("-std=c++17", "-std=c++20"):
            faults += faults_in_refusal(["g++-12"], standard, "needs Clang 19+ or GCC 13+")
    else:
        print("Skipped: the refusal of GCC 12, which is not installed.")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
