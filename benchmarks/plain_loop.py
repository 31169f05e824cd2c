"""The baseline: the published recipe as a plain PyTorch loop: dense targets and a DataLoader."""

import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self, n_inputs, n_species):
        super().__init__()
        self.first = nn.Linear(n_inputs, 250)
        self.blocks = nn.ModuleList(nn.Linear(250, 250) for _ in range(2))
        self.head = nn.Linear(250, n_species)

    def forward(self, x):
        hidden = self.first(x).relu()
        for block in self.blocks:
            hidden = hidden + block(hidden).relu()
        return self.head(hidden)


class PlainLoop:
    def __init__(self, epochs=100, seed=0, device="cpu"):
        self.epochs, self.seed, self.device = epochs, seed, device

    def fit(self, sites):
        torch.manual_seed(self.seed)
        numbers = sites.covariates.select_dtypes("number")
        self.mean, self.scale = numbers.mean(), numbers.std().replace(0, 1)
        self.categories = sites.covariates.select_dtypes("category").dtypes
        self.species = sites.species
        X = self.encode(sites.covariates)
        Y = torch.from_numpy(sites.counts.astype("float32").toarray())
        self.net = Net(X.shape[1], Y.shape[1]).to(self.device)
        optimiser = torch.optim.Adam(self.net.parameters(), lr=2e-4, weight_decay=3e-4)
        loader = DataLoader(TensorDataset(X, Y), batch_size=250, shuffle=True)
        for _ in range(self.epochs):
            for x, y in loader:
                loss = -(y.to(self.device) * self.net(x.to(self.device)).log_softmax(0)).mean()
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        self.net.cpu()
        return self

    def encode(self, table):
        parts = [(table[self.mean.index] - self.mean) / self.scale]
        for name, dtype in self.categories.items():
            parts.append(
                pd.DataFrame({c: table[name].astype(object) == c for c in dtype.categories})
            )
        return torch.tensor(pd.concat(parts, axis=1).to_numpy("float32"))

    @torch.no_grad()
    def predict(self, table, output="link"):
        return pd.DataFrame(self.net(self.encode(table)).numpy(), table.index, self.species)
