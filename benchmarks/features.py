"""Every feature through every interface, on a small and a large study, beside a peer.

pip install -e ".[benchmark]"
python benchmarks/features.py [--rscript "micromamba run -p ./.conda Rscript"] [GROUP ...]

With --rscript, the R package is timed too: name the R of environment.yml, and run from the clone.
"""

import argparse
import csv
import shlex
import subprocess
import tempfile
import warnings
from pathlib import Path

import matplotlib
from feature_cases import GROUPS
from feature_study import SIZES, Study
from measuring import measure


def best_of(function):
    """The fastest of up to ten calls that together take about a second."""
    runs = [measure(function)._replace(result=None)]
    while len(runs) < 10 and sum(run.seconds for run in runs) < (2.5 if len(runs) == 1 else 0.5):
        runs.append(measure(function)._replace(result=None))
    return min(run.seconds for run in runs), max(run.peak for run in runs)


def time_case(case):
    """Our seconds, the peer's, and our peak resident bytes."""
    ours, peak = best_of(case.ours)
    if case.peer is None:
        return ours, None, peak
    if case.interface != "command":
        return ours, best_of(case.peer)[0] * case.times, peak
    # A peer's command prints the seconds that its other species would take.
    peer = measure(case.peer)
    return ours, peer.seconds + float(peer.result.stdout or 0), None


def time_size(size, groups, rscript):
    with tempfile.TemporaryDirectory() as folder:
        study = Study(size, Path(folder))
        for group in groups:
            for case in GROUPS[group](study):
                yield (case.feature, case.interface, case.peer_name), time_case(case)
    if rscript:
        command = [*rscript, Path(__file__).with_name("r_features.R"), size]
        lines = subprocess.check_output(command, text=True).splitlines()
        for feature, peer, ours, theirs in csv.reader(lines):
            yield (feature, "R", peer), (float(ours), float(theirs), None)


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def cells(ours, theirs, peak):
    ratio = theirs and theirs / ours
    return [figure(1000 * ours), f"{figure(ratio)}×" if ratio else ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--size", choices=SIZES, help="by default both")
    parser.add_argument("--rscript", type=shlex.split, help="the command that runs Rscript")
    options = parser.parse_args()
    matplotlib.use("agg")
    warnings.simplefilter("ignore", UserWarning)
    sizes = [options.size] if options.size else list(SIZES)
    results = [dict(time_size(size, options.groups or GROUPS, options.rscript)) for size in sizes]
    header = [f"{size}, ms | speed-up" for size in sizes]
    print("| feature | through | beside |", " | ".join(header), "| peak, GB |")
    print("| --- " * (4 + 2 * len(sizes)) + "|")
    for key, (*_, peak) in results[-1].items():
        timings = [cell for result in results for cell in cells(*result[key])]
        print("|", " | ".join([*key, *timings, f"{peak / 1e9:.1f}" if peak else ""]), "|")


if __name__ == "__main__":
    main()
