"""Time `read_occurrences` on a large GBIF download, beside pandas and geopandas.

    python benchmarks/reading.py            # 5 million rows of 50 columns: 2.6 GB of scratch space
    python benchmarks/reading.py --quick

The download is simulated, with GBIF's columns and line length. Each reader runs in a process of
its own, on a file that the system has cached. The baseline reads the same columns with pandas,
drops the unusable rows and builds the points with geopandas.
"""

import argparse
import csv
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from sdmkit import read_occurrences

HEADER = """gbifID datasetKey occurrenceID kingdom phylum class order family genus species
infraspecificEpithet taxonRank scientificName verbatimScientificName
verbatimScientificNameAuthorship countryCode locality stateProvince occurrenceStatus
individualCount publishingOrgKey decimalLatitude decimalLongitude coordinateUncertaintyInMeters
coordinatePrecision elevation elevationAccuracy depth depthAccuracy eventDate day month year
taxonKey speciesKey basisOfRecord institutionCode collectionCode catalogNumber recordNumber
identifiedBy dateIdentified license rightsHolder recordedBy typeStatus establishmentMeans
lastInterpreted mediaType issue"""
SELECTED = """gbifID datasetKey species occurrenceStatus decimalLatitude decimalLongitude
coordinateUncertaintyInMeters year basisOfRecord"""
BATCH = 100_000


def simulate_rows(rng, first, n):
    """A batch of the download, and how many of its rows are usable."""

    def among(values, rows=None):
        return pa.array(values).take(rng.integers(len(values), size=n) if rows is None else rows)

    taxon = rng.zipf(1.3, n) % 20_000
    names = [f"Genus{i // 8} epithet{i}" for i in range(20_000)]
    keys = [f"{i:08x}-b027-4eb5-b751-57e5d7ea4af6" for i in range(500)]
    absent, nameless, nowhere = rng.random((3, n)) < [[0.01], [0.03], [0.02]]
    ids = np.arange(first, first + n) + 1_000_000_000
    fixed = {
        "kingdom": "Plantae",
        "phylum": "Tracheophyta",
        "class": "Magnoliopsida",
        "order": "Ranunculales",
        "family": "Ranunculaceae",
        "taxonRank": "SPECIES",
        "countryCode": "FR",
        "eventDate": "2019-06-14T10:32",
        "institutionCode": "MUSEUM",
        "collectionCode": "Observations",
        "license": "CC_BY_4_0",
        "rightsHolder": "A natural history society",
        "recordedBy": "A. N. Observer",
        "lastInterpreted": "2024-01-25T05:54:49.226Z",
        "issue": "GEODETIC_DATUM_ASSUMED_WGS84;CONTINENT_DERIVED_FROM_COORDINATES",
    }
    columns = dict.fromkeys(HEADER.split(), pa.nulls(n, pa.string()))
    columns |= {name: pa.repeat(value, n) for name, value in fixed.items()}
    columns |= dict.fromkeys(["gbifID", "occurrenceID", "catalogNumber"], ids)
    columns |= dict.fromkeys(["scientificName", "verbatimScientificName"], among(names, taxon))
    columns |= dict.fromkeys(["taxonKey", "speciesKey"], taxon + 3_000_000)
    columns |= {
        "datasetKey": among(keys),
        "publishingOrgKey": among(keys),
        "species": among(names, pa.array(taxon, mask=nameless)),
        "locality": among(["`Forêt de Lente, 2 km north of the pass", "Left bank", None]),
        "occurrenceStatus": among(["PRESENT", "ABSENT"], absent.astype(int)),
        "decimalLatitude": pa.array(rng.uniform(35, 70, n).round(6), mask=nowhere),
        "decimalLongitude": pa.array(rng.uniform(-10, 40, n).round(6), mask=nowhere),
        "coordinateUncertaintyInMeters": among(["4.0", "30.0", "707.0", "7071.0", None]),
        "day": rng.integers(1, 29, n),
        "month": rng.integers(1, 13, n),
        "year": among([*range(1950, 2025), None]),
        "basisOfRecord": among(["HUMAN_OBSERVATION", "PRESERVED_SPECIMEN"]),
    }
    return pa.table(columns), int((~(absent | nameless | nowhere)).sum())


def write_download(path, rows):
    rng, usable = np.random.default_rng(0), 0
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write("\t".join(HEADER.split()).encode() + b"\n")
        for first in range(0, rows, BATCH):
            table, good = simulate_rows(rng, first, min(BATCH, rows - first))
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, options)
            file.write(text.getvalue().to_pybytes().replace(b"`", b'"'))  # GBIF's stray quotes
            usable += good
    return usable


def with_geopandas(path):
    table = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, usecols=SELECTED.split())
    table = table.dropna(subset=["species", "decimalLatitude", "decimalLongitude"])
    table = table[table["occurrenceStatus"] != "ABSENT"]
    points = geopandas.points_from_xy(table["decimalLongitude"], table["decimalLatitude"])
    return geopandas.GeoDataFrame(table, geometry=points, crs=4326)


BASELINE = "pandas and geopandas"
READERS = {BASELINE: with_geopandas, "read_occurrences": read_occurrences}


def measure(reader, path):
    """Read in this process, and print the figures."""
    read = READERS[reader]
    wall, cpu = time.perf_counter(), time.process_time()
    table = read(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(json.dumps({"wall": wall, "cpu": cpu, "peak": peak, "rows": len(table)}))


def run(reader, path):
    command = [sys.executable, "-W", "ignore", __file__, "--measure", reader, str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="200,000 rows, read once")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    rows, repeats = (200_000, 1) if options.quick else (5_000_000, 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "download.csv")
        # A process of its own, or the readers would inherit its peak of memory. It is spawned,
        # since a fork server would import this script's libraries and then fork their threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            usable = pool.submit(write_download, path, rows).result()
        print(
            f"{rows:,} rows of 50 columns, {path.stat().st_size / 1e9:.2f} GB; best of {repeats}\n"
        )
        runs = {name: [run(name, path) for _ in range(repeats)] for name in READERS}
    best = {name: min(results, key=lambda result: result["wall"]) for name, results in runs.items()}
    wrong = [name for name in READERS if best[name]["rows"] != usable]
    if wrong:
        sys.exit(f"Expected {usable:,} records, but {wrong} gave another number.")
    print("| reader | seconds | CPU seconds | speed against baseline | peak memory, GB | rows |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, result in best.items():
        print(
            f"| {name} | {result['wall']:.1f} | {result['cpu']:.1f} "
            f"| {best[BASELINE]['wall'] / result['wall']:.1f}× "
            f"| {max(other['peak'] for other in runs[name]) / 1e9:.2f} | {result['rows']:,} |"
        )


if __name__ == "__main__":
    main()
