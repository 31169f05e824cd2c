import pandas as pd

from sdmkit.data.lifting import as_matrix, species_of


def observed_matrix(observed, table):
    species = species_of(table)
    if isinstance(observed, pd.DataFrame) and species is not None:
        return as_matrix(pd.DataFrame(observed).reindex(columns=species))
    return as_matrix(observed)
