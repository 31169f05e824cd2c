"""Encoded training sites, dealt into buckets that each cover the whole region.

The softmax contrasts only the sites of one batch, so a batch from one corner of a sorted table
would teach nothing about the rest. Site ``i`` goes to bucket ``i % n``: every bucket is an even
sample of all the sites, and the trainer holds one bucket at a time.
"""

import tempfile
from itertools import count
from math import isqrt
from typing import IO

import numpy as np
import torch
from torch import Tensor

from sdmkit.data.sites.columns import SiteCovariates, count_sites, iter_blocks
from sdmkit.model.deepmaxent.devices import fits_on
from sdmkit.model.schema import Schema

#: Bounds the index arrays prepared for one pass over a bucket.
MAX_BUCKET_SITES = 1 << 17
#: Three buckets are alive as one round hands over to the next. The rest of the budget is for the
#: counts, the reader's blocks and a step's own arrays.
BUCKETS_IN_BUDGET = 20
INDEX_BYTES_PER_SITE = 100


class Buckets:
    """Buckets on the device, in RAM or in a temporary file, whichever the budget allows."""

    def __init__(
        self,
        covariates: SiteCovariates,
        schema: Schema,
        budget: int,
        block_bytes: int,
        device: torch.device,
    ) -> None:
        self.n_sites, self.width = count_sites(covariates), schema.width
        n_bytes = 4 * self.n_sites * self.width
        self.streamed = n_bytes > budget / 2
        site_bytes = 4 * self.width + INDEX_BYTES_PER_SITE
        most = min(max(budget // BUCKETS_IN_BUDGET // site_bytes, 1), MAX_BUCKET_SITES)
        # One bucket in memory is used without a copy, so the budget need not shape such a fit.
        whole = self.n_sites <= (most if self.streamed else MAX_BUCKET_SITES)
        # A prime stride does not fall into step with a table's own period, such as a grid's rows.
        self.n = 1 if whole else _next_prime(self.n_sites // most)
        self._file: IO[bytes] | None = tempfile.TemporaryFile() if self.streamed else None  # noqa: SIM115
        self._inputs = torch.empty(0 if self.streamed else self.n_sites, self.width)
        for start, columns in iter_blocks(covariates, block_bytes):
            self._store(start, schema.encode(columns))
        if fits_on(device, n_bytes):
            self._inputs = self._inputs.to(device)

    def size(self, bucket: int) -> int:
        return len(range(bucket, self.n_sites, self.n))

    def load(self, bucket: int) -> Tensor:
        """The inputs of sites ``bucket::n``."""
        if self._file is None:
            return self._inputs[bucket :: self.n].contiguous()
        inputs = np.empty((self.size(bucket), self.width), np.float32)
        self._file.seek(self._offset(bucket, 0))
        self._file.readinto(inputs.data)  # type: ignore[attr-defined]
        return torch.from_numpy(inputs)

    def take(self, sites: np.ndarray) -> Tensor:
        """The inputs of any sites, on the CPU."""
        inputs = torch.empty(len(sites), self.width)
        row, bucket = np.divmod(sites, self.n)
        for each in np.unique(bucket):
            inputs[bucket == each] = self.load(each)[row[bucket == each]].cpu()
        return inputs

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _store(self, start: int, inputs: np.ndarray) -> None:
        if self._file is None:
            self._inputs.numpy()[start : start + len(inputs)] = inputs
            return
        for first in range(min(self.n, len(inputs))):
            row, bucket = divmod(start + first, self.n)
            self._file.seek(self._offset(bucket, row))
            self._file.write(np.ascontiguousarray(inputs[first :: self.n]).data)

    def _offset(self, bucket: int, row: int) -> int:
        return 4 * self.width * (int(bucket) * self.size(0) + row)


def _next_prime(number: int) -> int:
    return next(n for n in count(number + 1) if all(n % d for d in range(2, isqrt(n) + 1)))
