"""Time each feature through each interface, and print Markdown tables.

Inputs are generated from a seed, the model is a loopback server that answers at once, and a run
that lacks the expected output fails. Seconds are the median of the calls after the first; a
job that has taken 20 s is not called again. MCP and Python keep one process, whose start is in the
first call. A hook's seconds are what it adds to a push. Memory is that of the largest process.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.features import FEATURES, SIZES, UNSIZED_FEATURES
from benchmarks.measuring import Job, Result, create_empty_repository, measure_scenario
from benchmarks.tables import render_report

_COMPILE = "import compileall, devskills; compileall.compile_dir(devskills.__path__[0], quiet=1)"


def parse_arguments(args: list[str]) -> argparse.Namespace:
    def resolve_path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=FEATURES, default=list(FEATURES), help="features to time")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES)[:3], help="by default, three")
    add("--rounds", type=int, default=2, help="calls after the first; 2 by default")
    add(
        "--peers",
        nargs="+",
        type=resolve_path,
        default=[],
        metavar="DIR",
        help="peers' directories, before PATH",
    )
    add("--no-peers", action="store_true", help="time devskills alone")
    add("--clone", type=resolve_path, help="a real repository, which is not changed")
    add("--ranges", nargs="+", default=[], metavar="A..B", help="its usual and ten-times changes")
    add("--latency", type=float, default=0, metavar="MS", help="of the service for api-check")
    add(
        "--documents",
        nargs="+",
        type=resolve_path,
        default=[],
        metavar="FILE",
        help="for api-documents",
    )
    options = parser.parse_args(args)
    if bool(options.clone) != bool(options.ranges) or len(options.ranges) > 2:
        parser.error("--clone goes with one or two --ranges")
    if any(
        len(revision_range.split("..")) != 2 or "..." in revision_range
        for revision_range in options.ranges
    ):
        parser.error("write each of --ranges as BASE..HEAD")
    directories = [*map(str, options.peers), os.environ["PATH"]]
    options.peers = "" if options.no_peers else os.pathsep.join(directories)
    return options


def run_benchmarks(options: argparse.Namespace) -> Iterator[tuple[str, str, str, Job]]:
    for feature in dict.fromkeys(options.only):
        for size in ["small"] if feature in UNSIZED_FEATURES else options.sizes:
            print(f"{feature}, {size}", file=sys.stderr)
            # Startup is short and is the denominator of other ratios, so it gets more rounds.
            rounds = options.rounds * (10 if feature == "start" else 1)
            with create_empty_repository() as repo:
                for scenario in FEATURES[feature](repo, size, options):
                    measure_scenario(scenario, rounds)
                    yield from ((feature, size, scenario.input, job) for job in scenario.jobs)


def main(options: argparse.Namespace) -> str | None:
    """Print the tables, and return the failure messages."""
    # An installed wheel has its bytecode; a checkout may not.
    subprocess.run([sys.executable, "-P", "-c", _COMPILE], check=True)
    results, failures = [], []
    for *labels, job in run_benchmarks(options):
        if job.failure:
            failures.append(f"Failed: {', '.join([*labels, job.name])}. {job.failure}")
        else:
            results.append(Result(*labels, job.name, job.compute_metrics()))
    print(render_report(results))
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main(parse_arguments(sys.argv[1:])))
