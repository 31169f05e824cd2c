"""A few labelled lines about an object, for a console, a notebook or a report."""

from collections.abc import Mapping
from html import escape

LABEL_WIDTH = 11


class Summary:
    """Labelled lines that print as text, and as a table in a notebook. Empty ones are left out."""

    def __init__(self, title: str, lines: Mapping[str, str]) -> None:
        self.title = title
        self.lines = {label: text for label, text in lines.items() if text}

    def __repr__(self) -> str:
        width = max([LABEL_WIDTH, *map(len, self.lines)])
        rows = (f"  {label:<{width}} {text}" for label, text in self.lines.items())
        return "\n".join([self.title, *rows])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>"
            for label, text in self.lines.items()
        )
        caption = f"<caption {left}><b>{escape(self.title)}</b></caption>"
        # The classes keep MathJax from reading a name between dollar signs as a formula.
        return f'<table class="summary tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'

    #: Tells the report's templates that the table is escaped already.
    __html__ = _repr_html_
