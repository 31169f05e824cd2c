"""Tables as people save them: formats, encodings, headers, columns and cells."""
