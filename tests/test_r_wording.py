"""The R package rewords some of Python's remedies, which must therefore still exist."""

import ast
from pathlib import Path

import sdmkit
from sdmkit.r import bridge


def test_every_reworded_remedy_is_in_some_message():
    messages = [
        ast.unparse(node)
        for path in Path(sdmkit.__file__).parent.rglob("*.py")
        if path != Path(bridge.__file__)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Raise | ast.Assign)
    ]
    assert [words for words in bridge.WORDING if not any(words in m for m in messages)] == []
