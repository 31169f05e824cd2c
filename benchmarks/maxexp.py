"""MaxExp against its published procedure, compiled with numba, on the same threads.

    python benchmarks/maxexp.py [--quick] [--threads N]

The published procedure fills two full tables for each site, then raises k until the expected score
first declines. It is given every fair advantage: tables allocated once, vectorised loops, and
chances under 1e-150 set to zero, since subnormal numbers would slow it several times over.
Both sides start from unsorted float32 probabilities and end with presence.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
from scipy.special import expit

from sdmkit import MaxExp

SCORES = {"f1": (2.0, 1.0), "f2": (5.0, 4.0), "jaccard": (1.0, 1.0), "tss": (0.0, 0.0)}
TARGETS = {30: 2, 250: 5, 5000: 1000}
#: Mean species per site: as in surveys of such a pool, and in a very rich place.
RICHNESS = {30: (5, 15), 250: (12, 80), 5000: (20, 400)}

compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")


@compiled
def add_species(before, after, p):
    after[0] = before[0] * (1 - p)
    for count in range(len(after) - 1):
        chance = before[count + 1] * (1 - p) + before[count] * p
        after[count + 1] = chance if chance > 1e-150 else 0.0


@compiled
def expected_score(head, tail, k, n, hit_weight, miss_weight):
    """Equation 5 of the paper. A hit weight of zero stands for TSS."""
    total = 0.0
    for tp in range(k + 1):
        inner, hits = 0.0, hit_weight * tp
        if hit_weight:
            for fn in range(n - k + 1):
                inner += tail[fn] * hits / (hits + miss_weight * fn + k - tp)
        else:
            for fn in range(n - k + 1):
                inner += tail[fn] * (tp / max(tp + fn, 1) + (n - k - fn) / max(n - tp - fn, 1) - 1)
        total += head[tp] * inner
    return total


@compiled
def published(probabilities, hit_weight, miss_weight, tables):
    n = probabilities.shape[1]
    presence = np.zeros(probabilities.shape, np.float32)
    heads, tails = tables[0], tables[1]
    heads[0, 0] = tails[n, 0] = 1.0
    for site in range(len(probabilities)):
        p = probabilities[site]
        order = np.argsort(-p)
        for k in range(n):
            add_species(heads[k], heads[k + 1], np.float64(p[order[k]]))
            add_species(tails[n - k], tails[n - k - 1], np.float64(p[order[n - k - 1]]))
        best = -np.inf
        for k in range(1, n + 1):
            value = expected_score(heads[k], tails[k], k, n, hit_weight, miss_weight)
            if value <= best:
                break
            best = value
            presence[site, order[k - 1]] = 1
    return presence


def communities(sites, species, richness):
    """Long-tailed probabilities: common and rare species, each with a niche, at a mean richness."""
    rng = np.random.default_rng(species)
    logits = rng.standard_normal((sites, 4), np.float32) @ rng.standard_normal((4, species), "f")
    logits += 1.5 * rng.standard_normal(species, np.float32)
    shifts = np.linspace(-16, 2, 181, dtype=np.float32)
    means = [expit(logits[:100] + shift).sum(axis=1).mean() for shift in shifts]
    return expit(logits + np.float32(np.interp(richness, means, shifts)))


def fastest(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_published(p, score, tables, seconds):
    """Seconds per site and the presence, on as many sites as take about ``seconds``."""
    threads = len(tables)

    def run(sites):
        with ThreadPoolExecutor(threads) as pool:
            parts = zip(np.split(p[:sites], threads), tables, strict=True)
            return np.vstack(list(pool.map(lambda a: published(a[0], *SCORES[score], a[1]), parts)))

    sites = threads
    while True:
        taken, presence = fastest(lambda sites=sites: run(sites), 1)
        if taken > seconds / 2 or 4 * sites > len(p):
            break
        sites *= 4
    if taken < 2 * seconds:
        taken = min(taken, fastest(lambda: run(sites), 2)[0])
    return taken / sites, presence


def measure(species, richness, threads, quick):
    p = communities((2**21 if quick else 2**24) // species, species, richness)
    # The slow side sees few sites, so those of typical richness come first.
    totals = p.sum(axis=1)
    p[:32] = p[np.argsort(np.abs(totals - totals.mean()))[:32]]
    by_species = np.asfortranarray(p)
    tables = np.zeros((threads, 2, species + 1, species + 1))
    tables.fill(0)  # Touches the pages now, off the clock.
    published(p[:0], 1.0, 1.0, tables[0])
    for score in SCORES:
        ours = MaxExp(score, empty_score=0, n_jobs=threads)
        fast, presence = fastest(lambda ours=ours: ours.transform(p), 4)
        raster, _ = fastest(lambda ours=ours: ours.transform(by_species), 4)
        slow, theirs = time_published(p, score, tables, 0.05 if quick else 0.4)
        same = (presence[: len(theirs)] == theirs).all(axis=1)
        ratio = slow * len(p) / fast
        print(
            f"| {species:,} | {totals.mean():.0f} | {score} | {1 / slow:,.{1 if slow < 1 else 3}f} "
            f"| {len(p) / fast:,.0f} | {len(p) / raster:,.0f} | {ratio:,.1f}× "
            f"| {TARGETS[species]:,}× {'met' if ratio >= TARGETS[species] else 'MISSED'} "
            f"| {same.sum():,} of {len(same):,} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="fewer sites; skips the slowest rows")
    parser.add_argument("--threads", type=int, default=min(2, joblib.cpu_count()))
    options = parser.parse_args()
    print(f"Sites per second on {options.threads} thread(s).\n")
    print(
        "| species | Σp | score | published | sdmkit | sdmkit, species-major | ratio | target "
        "| same assemblage |"
    )
    print("| --- " * 9 + "|")
    for species, levels in RICHNESS.items():
        for richness in levels[:1] if options.quick and species == 5000 else levels:
            measure(species, richness, options.threads, options.quick)


if __name__ == "__main__":
    main()
