"""Atomic writing, and the rule for replacing a path."""

import pytest

from sdmkit.core.files import PathKind, atomic_write, move_into_place

MAPS = PathKind(
    "a folder of maps", lambda path: all(f.suffix == ".map" for f in path.iterdir()), True
)


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def write_maps(path, name, overwrite):
    with atomic_write(path, MAPS, overwrite=overwrite) as draft:
        draft.mkdir()
        (draft / name).write_text(name)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(FileExistsError, match="overwrite"), atomic_write(path, overwrite=False):
        pytest.fail("The work must not begin.")
    with pytest.raises(KeyboardInterrupt), atomic_write(path, overwrite=True) as draft:
        draft.write_text("ha")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.txt": "old"}
    with atomic_write(path, overwrite=True) as draft:
        draft.write_text("new")
    assert contents(tmp_path) == {"a.txt": "new"}


def test_a_folder_is_replaced_only_if_it_is_empty_or_holds_nothing_else(tmp_path):
    path = tmp_path / "maps"
    path.mkdir()
    write_maps(path, "a.map", overwrite=False)
    write_maps(path, "b.map", overwrite=True)
    assert contents(tmp_path) == {"maps/b.map": "b.map"}
    (path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not a folder of maps"):
        write_maps(path, "c.map", overwrite=True)
    with pytest.raises(FileExistsError, match="not a file"), atomic_write(path, overwrite=True):
        pass
    assert contents(tmp_path) == {"maps/b.map": "b.map", "maps/notes.txt": "mine"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False) as draft:
        draft.write_text("ours")
        path.write_text("mine")
    assert contents(tmp_path) == {"a.txt": "mine"}


def test_a_refused_rename_puts_the_old_folder_back(tmp_path):
    write_maps(tmp_path / "maps", "a.map", overwrite=False)
    with pytest.raises(FileNotFoundError):
        move_into_place(tmp_path / "absent", tmp_path / "maps", backup=tmp_path / "backup")
    assert contents(tmp_path) == {"maps/a.map": "a.map"}
