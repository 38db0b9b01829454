"""Estimates the cycles that the accelerator's architecture can reach with a good schedule.

These are modelled figures, from the timing table of docs/accelerator.md. They guide the choice of a profile's
parameters; only the RTL's own counter measures.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

MEMORY_EFFICIENCY = 0.95  # bursts are long and aligned, so only instructions are overhead
IDLE_CYCLES = 1000  # for each stage
MIN_PASS = 16
TILE_PIXELS = 64


@dataclass(frozen=True)
class Profile:
    """The parameters that decide speed."""

    name: str
    inputs: int
    outputs: int
    activation_bytes: int
    weight_bytes: int
    ddr_rate: int


@dataclass(frozen=True)
class Layer:
    """A square layer. `size` is the side of its output; `outputs` is 0 for work of the vector engine."""

    size: int
    inputs: int
    outputs: int
    kernel: int = 1
    stride: int = 1

    @property
    def weights(self) -> int:
        """Bytes of constants."""
        return self.kernel**2 * self.inputs * max(self.outputs, 1) + 8 * (self.outputs or self.inputs)


Stage = list[Layer]  # layers that run band by band, at once


def matrix_cycles(layer: Layer, profile: Profile, fold: int) -> int:
    """A convolution with `fold` neighbouring pixels folded into its output channels."""
    pixels = layer.size * ceil(layer.size / fold)
    steps = layer.kernel * ceil((layer.kernel + (fold - 1) * layer.stride) * layer.inputs / profile.inputs)
    groups = ceil(layer.outputs * fold / profile.outputs)
    passes = steps * groups * max(MIN_PASS * ceil(pixels / TILE_PIXELS), ceil(pixels / 2))
    return max(passes, steps * ceil(groups / 2) * pixels, groups * pixels)


def vector_cycles(layer: Layer, profile: Profile, fold: int) -> int:
    """Depthwise convolution, pooling or an add, folded likewise."""
    lanes = 2 * profile.inputs
    reads = ceil(layer.inputs * fold / lanes) * layer.kernel**2
    return layer.size * ceil(layer.size / fold) * max(reads, ceil(layer.inputs * fold / profile.outputs))


def layer_cycles(layer: Layer, profile: Profile) -> int:
    """The cycles of the best fold."""
    if layer.outputs:
        return min(matrix_cycles(layer, profile, fold) for fold in (1, 2, 4))
    return min(vector_cycles(layer, profile, fold) for fold in ((1, 2, 4, 8) if layer.stride == 1 else (1,)))


def traffic(stage: Stage, profile: Profile) -> int:
    """DDR bytes. Tensors that do not fit together pass through DDR, and large weights stream once for each band."""
    first, last = stage[0], stage[-1]
    tensors = (first.size * first.stride) ** 2 * first.inputs + last.size**2 * (last.outputs or last.inputs)
    weights = sum(layer.weights for layer in stage)
    bands = ceil(tensors / profile.activation_bytes)
    return weights * (bands if weights > profile.weight_bytes else 1) + (tensors if bands > 1 else 0)


def network_cycles(stages: Iterator[Stage], profile: Profile) -> int:
    """Each stage takes as long as its busiest resource. Spare memory time prefetches half the weight ring."""
    rate = profile.ddr_rate * MEMORY_EFFICIENCY
    total = prefetched = 0.0
    for stage in stages:
        matrix = sum(layer_cycles(layer, profile) for layer in stage if layer.outputs)
        vector = sum(layer_cycles(layer, profile) for layer in stage if not layer.outputs)
        memory = traffic(stage, profile) / rate - prefetched
        cycles = max(matrix, vector, memory) + IDLE_CYCLES
        prefetched = min(cycles - memory, profile.weight_bytes / 2 / rate)
        total += cycles
    return round(total)


def classifier(channels: int) -> Stage:
    """Global average and fully connected layer."""
    return [Layer(1, channels, 0, 7, 7), Layer(1, channels, 1000)]


def resnet(repeats: tuple[int, ...], *, bottleneck: bool) -> Iterator[Stage]:
    """ResNet v1.5."""
    yield [Layer(112, 3, 64, 7, 2), Layer(56, 64, 0, 3, 2)]
    channels = 64
    for level, count in enumerate(repeats):
        size, width = 56 >> level, 64 << level
        wide = 4 * width if bottleneck else width
        for index in range(count):
            stride = 2 if level and not index else 1
            stage = [Layer(size, channels, width, 3, stride), Layer(size, width, width, 3)]
            if bottleneck:
                stage = [Layer(size * stride, channels, width), Layer(size, width, width, 3, stride)]
                stage.append(Layer(size, width, wide))
            if channels != wide:
                stage.append(Layer(size, channels, wide, 1, stride))
            yield [*stage, Layer(size, wide, 0)]
            channels = wide
    yield classifier(channels)


def mobilenet_v1() -> Iterator[Stage]:
    """MobileNet v1. The first convolution joins the first pair."""
    size, channels, head = 112, 32, [Layer(112, 3, 32, 3, 2)]
    pairs = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]
    for width, stride in pairs:
        size //= stride
        yield [*head, Layer(size, channels, 0, 3, stride), Layer(size, channels, width)]
        channels, head = width, []
    yield classifier(channels)


def mobilenet_v2() -> Iterator[Stage]:
    """MobileNet v2."""
    yield [Layer(112, 3, 32, 3, 2), Layer(112, 32, 0, 3), Layer(112, 32, 16)]
    size, channels = 112, 16
    for width, count, first_stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for stride in [first_stride] + [1] * (count - 1):
            stage = [Layer(size, channels, 6 * channels), Layer(size // stride, 6 * channels, 0, 3, stride)]
            size //= stride
            yield [*stage, Layer(size, 6 * channels, width), *([Layer(size, width, 0)] if width == channels else [])]
            channels = width
    yield [Layer(7, channels, 1280)]
    yield classifier(1280)


def yolo_v3() -> Iterator[Stage]:
    """YOLOv3 at 416 x 416."""
    yield [Layer(416, 3, 32, 3)]
    for level, count in enumerate((1, 2, 8, 8, 4)):
        size, width = 208 >> level, 64 << level
        yield [Layer(size, width // 2, width, 3, 2)]
        for _ in range(count):
            yield [Layer(size, width, width // 2), Layer(size, width // 2, width, 3), Layer(size, width, 0)]
    for size, width, joined in [(13, 512, 1024), (26, 256, 768), (52, 128, 384)]:
        for inputs in (joined, 2 * width, 2 * width):
            yield [Layer(size, inputs, width), Layer(size, width, 2 * width, 3)]
        yield [Layer(size, 2 * width, 255)]
        if size < 52:
            yield [Layer(size, width, width // 2), Layer(2 * size, width // 2, 0)]


PROFILES = (Profile("fz3", 32, 16, 448 << 10, 256 << 10, 19), Profile("fz5", 64, 32, 1536 << 10, 512 << 10, 38))
NETWORKS: dict[str, tuple[Callable[[], Iterator[Stage]], tuple[int, int]]] = {
    "ResNet-50": (lambda: resnet((3, 4, 6, 3), bottleneck=True), (4_700_000, 1_450_000)),
    "ResNet-18": (lambda: resnet((2, 2, 2, 2), bottleneck=False), (1_930_000, 640_000)),
    "MobileNet v1": (mobilenet_v1, (780_000, 260_000)),
    "MobileNet v2": (mobilenet_v2, (640_000, 280_000)),
    "YOLOv3": (yolo_v3, (33_500_000, 8_700_000)),
}


def main() -> None:
    """Prints modelled cycles beside the goals."""
    print(f"{'profile':8}{'network':14}{'modelled':>12}{'goal':>12}{'ratio':>7}")
    for column, profile in enumerate(PROFILES):
        for name, (stages, goals) in NETWORKS.items():
            cycles = network_cycles(stages(), profile)
            print(f"{profile.name:8}{name:14}{cycles:12,}{goals[column]:12,}{cycles / goals[column]:7.2f}")


if __name__ == "__main__":
    main()
