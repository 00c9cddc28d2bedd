"""Run local ranks under Open MPI, and check their sum and threads: check_ranks.py PROGRAM."""

import os
import re
import shutil
import subprocess
import sys

SKIPPED = 77

# Shared memory and loopback only, whatever else the machine has.
SETTINGS = {
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-gl",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}

# Asks the kernel for the binding before the program, or any runtime, has started.
REPORT_BINDING = """
echo "rank $OMPI_COMM_WORLD_RANK: given" $(grep Cpus_allowed_list /proc/$$/status)
exec "$0"
"""


def cpus_in(text: str) -> set[int]:
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


def run(program: str, ranks: int, binding: str) -> list[set[int]]:
    """Check one launch, and return the CPUs that each rank was given."""
    command = ["mpirun", "--host", f"localhost:{ranks}", "-n", str(ranks), *binding.split()]
    command += ["sh", "-c", REPORT_BINDING, program]
    output = subprocess.check_output(command, env=os.environ | SETTINGS, text=True, timeout=300)
    print(output)
    bindings = []
    for rank in range(ranks):
        require(f"rank {rank}: pi is 3.1415926536" in output, f"rank {rank} has a wrong sum")
        given = cpus_in(re.findall(rf"rank {rank}: given \S+ (\S+)", output)[0])
        threads = re.findall(rf"rank {rank}: (\S+) may use CPUs (\S+)", output)
        for name, cpus in threads:
            require(cpus_in(cpus) <= given, f"{name} of rank {rank} left its binding")
        for pool in ("cpu", "io", "mpi"):
            count = sum(bool(re.fullmatch(rf"{pool}-\d+", name)) for name, _ in threads)
            require(1 <= count <= len(given), f"rank {rank} has {count} threads in {pool}")
        bindings.append(given)
    return bindings


def main(program: str) -> int:
    if not shutil.which("ompi_info") or not shutil.which("mpirun"):
        print("Skipped: the MPI example is tested with Open MPI's mpirun.")
        return SKIPPED
    if len(os.sched_getaffinity(0)) < 2:
        print("Skipped: two bound MPI ranks need two CPUs.")
        return SKIPPED
    first, second = run(program, 2, "--use-hwthread-cpus --map-by hwthread --bind-to hwthread")
    require(not first & second, "mpirun did not bind the ranks apart, so nothing was shown")
    run(program, 1, "--bind-to socket")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
