"""The ResNet-18 for per-site cubes, after Appendix B.2 of the DeepMaxent paper."""

import torch
from torch import Tensor, nn

from sdmkit.model.schema import Schema

EMBEDDING = 1000


class CubeResNet(nn.Module):
    """The last two dimensions of the cubes form the image, and the rest its channels.

    The stem is a 3 × 3 convolution with neither stride nor pooling, as the images are tiny.
    Covariates without extra dimensions join before the two fully connected layers.
    """

    cube_inputs: Tensor
    plain_inputs: Tensor

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        cubes = {name: (1, *dims.values())[-2:] for name, dims in schema.layout.items() if dims}
        if len(set(cubes.values())) != 1:
            raise ValueError(
                "encoder='resnet18' expects covariates with extra dimensions, the last two the "
                f"same in all, such as (band, season, year); found {dict(schema.layout)}."
            )
        in_cube = torch.zeros(schema.width, dtype=torch.bool)
        for name in cubes:
            in_cube[schema.slices[name]] = True
        self.register_buffer("cube_inputs", in_cube.nonzero()[:, 0], persistent=False)
        self.register_buffer("plain_inputs", (~in_cube).nonzero()[:, 0], persistent=False)
        rows, columns = next(iter(cubes.values()))
        self.image = (len(self.cube_inputs) // (rows * columns), rows, columns)
        channels = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.backbone = nn.Sequential(
            nn.LayerNorm(list(self.image)),
            _convolution(self.image[0], 64),
            nn.ReLU(),
            *map(_Block, channels[:-1], channels[1:], strict=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, EMBEDDING),
            nn.LayerNorm(EMBEDDING),
        )
        self.top = nn.Sequential(
            nn.Linear(EMBEDDING + len(self.plain_inputs), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        embedding = self.backbone(inputs[:, self.cube_inputs].reshape(-1, *self.image))
        return self.top(torch.cat([embedding, inputs[:, self.plain_inputs]], dim=1))


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.change = nn.Sequential(
            _convolution(before, after, stride), nn.ReLU(), _convolution(after, after)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(before, after, stride, 1)

    def forward(self, image: Tensor) -> Tensor:
        return torch.relu(self.change(image) + self.shortcut(image))


def _convolution(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False), nn.BatchNorm2d(after)
    )
