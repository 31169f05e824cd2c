import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
import rdata
import yaml

from sdmkit import Sites, catalog
from sdmkit.data.examples.catalog_file import read_catalog

RECORDS = b"species,x,y\noak,1,2\nfir,3,4\n"


def test_every_data_set_has_its_credit_address_and_checksums():
    entries = read_catalog(None)
    assert list(catalog.available().index) == list(entries)
    assert sum(len(entry.files) for entry in entries.values()) == 88
    for entry in entries.values():
        assert entry.title and entry.citation and entry.license and entry.url
        assert entry.crs or entry.regions


def test_every_checksum_matches_the_real_file(data_dir):
    for name in catalog.available().index:
        files = catalog.fetch(name)
        assert files == {path: data_dir / name / path for path in read_catalog(None)[name].files}


@pytest.mark.parametrize(
    ("name", "records", "surveys", "layers", "categorical"),
    [
        ("norway-grassland", 1059, 122, 13, 5),
        ("new-caledonia", 57, None, 3, 1),
        ("world-mammals", 2079, 2488, 5, 0),
        ("chelsa-costa-rica", None, None, 19, 0),
        ("past-climate", None, None, 4, 1),
    ],
)
def test_real_data_sets(data_dir, name, records, surveys, layers, categorical):
    data = catalog.load(name)
    assert [None if t is None else len(t) for t in (data.records, data.surveys)] == [
        records,
        surveys,
    ]
    assert list(data.cube) == data.covariates and len(data.covariates) == layers
    assert sum(layer.attrs.get("categorical", 0) for layer in data.cube.values()) == categorical
    assert data.citation in repr(data)
    if surveys:
        assert set(data.surveys) == {*data.species, "geometry"}
        assert data.records.crs == data.surveys.crs == data.crs


# Records and surveys as in Table 1 of the DeepMaxent paper.
@pytest.mark.parametrize(
    ("region", "group", "species", "records", "surveys"),
    [("awt", "plant", 20, 701, 102), ("NSW", "birds", 10, 1781, 1839), ("SA", None, 30, 2220, 152)],
)
def test_nceas_groups(data_dir, region, group, species, records, surveys):
    data = catalog.load("nceas", region=region, group=group)
    assert (len(data.species), len(data.records), len(data.surveys)) == (species, records, surveys)
    sites = Sites.from_table(data.records, background=data.background)
    assert list(sites.covariates) == data.covariates
    assert list(sites.covariates.select_dtypes("category")) == data.categorical
    assert (sites.counts.sum(), (sites.counts.sum(axis=1) == 0).sum()) == (records, 10_000)


def test_a_merged_species_is_surveyed_by_its_own_code_alone(data_dir):
    surveys = catalog.load("nceas", region="NSW", group="birds").surveys
    own = surveys.dropna(subset="nsw16")
    found, env = (
        rdata.read_rds(data_dir / f"nceas/NSWtest_{kind}_nb.rds") for kind in ("pa", "env")
    )
    np.testing.assert_array_equal(own["nsw16"], found["nsw16"])
    np.testing.assert_array_equal(own[["rainann", "vegsys"]], env[["rainann", "vegsys"]])
    assert own["nsw08"].isna().all()


def test_wrong_names_list_the_right_ones():
    assert len(catalog.groups()) == 10
    with pytest.raises(ValueError, match="'new-caledonia'"):
        catalog.load("caledonia")
    with pytest.raises(ValueError, match=r"\('NSW', 'reptiles'\)"):
        catalog.load("nceas", region="NSW")
    with pytest.raises(ValueError, match="no region="):
        catalog.load("new-caledonia", region="NSW")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_catalog_of_local_files(save, tmp_path, encoding):
    (tmp_path / "data").mkdir()
    save("art,east,north\noak,1,2\n", "data/records [1].csv")
    save("x,y,NO,rain\n1,2,1,5\n2,2,2,6\n1,3,1,7\n2,3,1,8\n", "data/now.csv")
    save("x,y,rain\n1,2,4\n2,2,5\n1,3,6\n2,3,7\n", "data/later.csv")
    text = """
datasets:
  2020:
    title: Isère
    Licence: CC0-1.0
    crs: EPSG:2154
    folder: data
    records: records [1].csv
    columns: {species: art, x: east, y: north}
    cube: no?.csv
    future: .\\later.csv
    categorical: "NO"
"""
    data = catalog.load("2020", catalog=save(text, "mine.yaml", encoding))
    assert (data.title, data.license, data.species) == ("Isère", "CC0-1.0", ["oak"])
    assert data.records.crs == "EPSG:2154"
    assert data.cube["NO"].attrs["categorical"] == 1
    assert float(data.future["rain"].sum()) == 22


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty file"),
        ("datasets:\n\ta: 1", "Expected YAML"),
        ("datasets: {a: }", "Expected fields"),
        ("datasets: {a: {categoricals: [soil]}}", "unknown field 'categoricals'"),
        (
            "datasets: {a: {categorical: NO}}",
            "'categorical' of 'a': .*False. Put it in quotes",
        ),
        ("datasets: {a: {cube: {01: a.tif}}}", "Put it in quotes"),
        ("datasets: {a: {records: [a, b]}}", "'records' of 'a': Expected text"),
        ("datasets: {a: {url: somewhere}}", "checksums"),
        ("datasets: {a: {files: {b: 123}}}", "Put it in quotes"),
        ("datasets: {a: {files: {b: abc}}}", "SHA-256"),
        ("datasets: {a: {files: {../b: " + "a" * 64 + "}}}", "within the data set's folder"),
        ("datasets: {../a: {title: b}}", "within the data set's folder"),
        ("[" * 2000, "Expected YAML"),
        ("#" * (2 << 20), "at most 1 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_faulty_catalogs(save, text, message):
    with pytest.raises(ValueError, match=rf"mine\.yaml: .*{message}"):
        catalog.available(catalog=save(text, "mine.yaml"))


def test_a_repeated_name_is_an_error(save):
    mine = save("datasets:\n  trees: {records: a.csv}\n  trees: {records: b.csv}\n", "mine.yaml")
    with pytest.raises(ValueError, match="each data set once, found 'trees'"):
        catalog.available(catalog=mine)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.content) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(save, tmp_path, monkeypatch):
    """A server on loopback. ``offer`` serves one file and gives a catalog that lists it."""
    monkeypatch.setenv("SDMKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SDMKIT_DATA", str(tmp_path / "shared"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def offer(content, name="my records.csv", **fields):
        served.content = content
        entry = {"url": f"http://127.0.0.1:{served.server_port}/v1", "records": name, **fields}
        entry["files"] = {name: hashlib.sha256(content).hexdigest()}
        return save(yaml.safe_dump({"datasets": {"trees": entry}}), "mine.yaml")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.withheld, served.offer = [], 0, offer
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(server):
    mine = server.offer(RECORDS)
    assert catalog.load("trees", catalog=mine).species == ["fir", "oak"]
    file = catalog.fetch("trees", catalog=mine)["my records.csv"]
    assert server.requests == ["/v1/my%20records.csv"]
    file.write_bytes(RECORDS[:-8])
    assert len(catalog.load("trees", catalog=mine, progress=False).records) == 2


def test_a_download_can_be_read_by_those_who_share_the_cache(server, tmp_path):
    file = catalog.fetch("trees", catalog=server.offer(RECORDS))["my records.csv"]
    (tmp_path / "ordinary").touch()
    assert file.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_files_in_place_are_verified_and_never_touched(server, tmp_path):
    mine, file = server.offer(RECORDS), tmp_path / "shared/trees/my records.csv"
    file.parent.mkdir(parents=True)
    file.write_bytes(RECORDS)
    assert catalog.fetch("trees", catalog=mine) == {file.name: file}
    file.write_bytes(b"edited")
    with pytest.raises(ValueError, match="damaged or was changed"):
        catalog.fetch("trees", catalog=mine)
    assert (file.read_bytes(), server.requests) == (b"edited", [])


@pytest.mark.parametrize(
    ("content", "withheld", "error", "message"),
    [
        (RECORDS.upper(), 0, ValueError, "does not match the known hash"),
        (RECORDS[:10], 18, OSError, "Could not download"),
        (None, 0, OSError, "404"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, content, withheld, error, message):
    mine = server.offer(RECORDS)
    server.content, server.withheld = content, withheld
    with pytest.raises(error, match=message):
        catalog.load("trees", catalog=mine)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, RECORDS)
    return content.getvalue()


def tarred(*names, link=None):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(RECORDS)
            archive.addfile(member, io.BytesIO(RECORDS))
        if link:
            member = tarfile.TarInfo("link")
            member.type, member.linkname = tarfile.SYMTYPE, link
            archive.addfile(member)
    return content.getvalue()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archives_are_unpacked(server, pack):
    mine = server.offer(pack("data/a.csv"), "all", unpack="all", records="data/a.csv")
    for _ in range(2):
        records = catalog.load("trees", catalog=mine).records
        np.testing.assert_array_equal(
            records.get_coordinates(), pd.read_csv(io.BytesIO(RECORDS))[["x", "y"]]
        )


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    def files_outside():
        files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
        return {file.name for file in files if not file.full_match("cache/trees/unpacked-*/**")}

    for content in (tarred("a.csv", "../../../out.csv"), tarred("a.csv", link=str(tmp_path))):
        with pytest.raises(ValueError, match="Nothing was unpacked"):
            catalog.fetch("trees", catalog=server.offer(content, "all", unpack="all"))
        assert {file.name for file in tmp_path.rglob("*") if file.is_file()} == {"mine.yaml", "all"}
    escapes = ["../../../out.csv", "..\\out.csv", str(tmp_path / "out.csv")]
    for content in [*(zipped("a.csv", name) for name in escapes), tarred(escapes[-1])]:
        catalog.fetch("trees", catalog=server.offer(content, "all", unpack="all"))
        assert files_outside() == {"mine.yaml", "all"}


def test_an_archive_that_breaks_off_leaves_none_of_its_files(server, tmp_path):
    whole = zipped("a.csv", "b.csv")
    start, _, end = whole.rpartition(b"oak")
    with pytest.raises(ValueError, match="Nothing was unpacked"):
        catalog.fetch("trees", catalog=server.offer(start + b"elm" + end, "all", unpack="all"))
    assert [path.name for path in (tmp_path / "cache/trees").iterdir()] == ["all"]


def test_a_file_in_a_subfolder_is_downloaded(server, tmp_path):
    files = catalog.fetch("trees", catalog=server.offer(RECORDS, "a/b/c.csv"))
    assert files == {"a/b/c.csv": tmp_path / "cache/trees/a/b/c.csv"}
    assert files["a/b/c.csv"].read_bytes() == RECORDS
