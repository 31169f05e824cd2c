"""The steps of ``write``: labels, chunks, formats, and the folder that they are made in."""
