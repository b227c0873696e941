"""A one-stage detector with YOLOv8-s's structure and sizes: 11 million weights, 29 GFLOP at 640x640."""

import torch
from torch import nn
from torch.nn import functional

CLASSES = 80
BINS = 16  # each side of a box is a distribution over this many distances


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class Stage(nn.Module):
    """Splits the channels, passes one half through a chain of blocks, and merges everything seen on the way."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False):
        super().__init__()
        self.half_width, self.residual = outputs // 2, residual
        half = self.half_width
        self.enter = conv(inputs, outputs)
        self.blocks = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth))
        self.merge = conv((2 + depth) * half, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.enter(x).split(self.half_width, 1))
        for block in self.blocks:
            y = block(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.merge(torch.cat(parts, 1))


class Pyramid(nn.Module):
    """Merges three successive max pools."""

    def __init__(self, width: int):
        super().__init__()
        self.enter, self.merge = conv(width, width // 2), conv(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.merge(torch.cat(parts, 1))


class Head(nn.Module):
    """Predicts a box's corners, in pixels, and class scores at each cell of one feature map."""

    def __init__(self, width: int, stride: int):
        super().__init__()
        self.stride = stride
        self.sides = nn.Sequential(conv(width, 64, 3), conv(64, 64, 3), nn.Conv2d(64, 4 * BINS, 1))
        self.classes = nn.Sequential(conv(width, 128, 3), conv(128, 128, 3), nn.Conv2d(128, CLASSES, 1))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        batch, _, height, width = map(int, x.shape)
        cell = torch.arange(height * width, device=x.device)
        centre = torch.stack([cell % width, cell // width]).to(x.dtype) + 0.5
        bins = torch.arange(BINS, device=x.device).to(x.dtype).view(BINS, 1)
        distances = (self.sides(x).reshape(batch, 4, BINS, -1).softmax(2) * bins).sum(2)
        before, after = distances.split(2, 1)
        boxes = torch.cat([centre - before, centre + after], 1) * self.stride
        return boxes, self.classes(x).flatten(2).sigmoid()


def level(inputs: int, outputs: int, depth: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, 3, 2), Stage(outputs, outputs, depth, residual=True))


def upsampled(coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
    return torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], 1)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.to8 = nn.Sequential(conv(3, 32, 3, 2), level(32, 64, 1), level(64, 128, 2))
        self.to16 = level(128, 256, 2)
        self.to32 = nn.Sequential(level(256, 512, 1), Pyramid(512))
        self.up16, self.up8 = Stage(768, 256), Stage(384, 128)
        self.halve8, self.down16 = conv(128, 128, 3, 2), Stage(384, 256)
        self.halve16, self.down32 = conv(256, 256, 3, 2), Stage(768, 512)
        self.heads = nn.ModuleList([Head(128, 8), Head(256, 16), Head(512, 32)])

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x8 = self.to8(image)
        x16 = self.to16(x8)
        x32 = self.to32(x16)
        x16 = self.up16(upsampled(x32, x16))
        x8 = self.up8(upsampled(x16, x8))
        x16 = self.down16(torch.cat([self.halve8(x8), x16], 1))
        x32 = self.down32(torch.cat([self.halve16(x16), x32], 1))
        boxes, scores = zip(*(head(x) for head, x in zip(self.heads, (x8, x16, x32))))
        return torch.cat(boxes, 2), torch.cat(scores, 2)
