"""The geometry of convolution and pooling."""

from dataclasses import dataclass, replace

from expctl.core.streams import Shape
from expctl.graph.ops.images import margins
from expctl.importers.cntk.geometry import Slide
from expctl.importers.cntk.network.terms import (
    ONE,
    ZERO,
    Const,
    Term,
    Unsupported,
    either,
    formula,
    suffix,
    unless,
)

Margins = list[tuple[int, int]]


def _pair(given: Const) -> list[Const]:
    """[height, width] from CNTK's `width:height`; one value stands for both."""
    items = given.items()
    if not items:
        raise Unsupported("an empty array is no window")
    return [items[min(1, len(items) - 1)], items[0]]


def _sizes(given: Const, least: int = 0) -> Shape:
    sizes = tuple(item.integer() for item in _pair(given))
    if min(sizes) < least:
        raise Unsupported(f"{given} must be at least {least}")
    return sizes


@dataclass
class Window:
    """A window as the config gives it. A third element of each array concerns the channels."""

    kernel: Const
    stride: Const = ONE
    pad: Const = ZERO
    lower: Const = ZERO
    upper: Const = ZERO
    dilation: Const = ONE
    round_up: bool = False
    planar: bool = True
    """False for the legacy layout [channels, width, height], whose memory is as ours."""
    all_square: bool = False
    """Whether the network's windows are all square, so that no array needs reversing."""

    def __post_init__(self) -> None:
        if len(self.kernel.items()) not in (2, 3):
            raise Unsupported(f"the window {self.kernel} does not slide over width and height")
        _sizes(self.pad)
        self.is_square = len(set(self.size)) == len(set(self.steps)) == 1

    @property
    def size(self) -> Shape:
        return _sizes(self.kernel, 1)

    @property
    def steps(self) -> Shape:
        return _sizes(self.stride, 1)

    def check_channels(self, channels: int, covered: int) -> None:
        """Check that the window covers all channels (convolution) or each by itself (pooling)."""
        if len(self.kernel.items()) == 3:
            kernel, stride, pad = (
                c.items()[-1].number() for c in (self.kernel, self.stride, self.pad)
            )
            if covered > 1:
                in_place = stride >= channels or not pad
            else:
                in_place = stride == 1 or channels == 1
            if kernel not in (0, covered) or not in_place:
                raise Unsupported(f"the window {self.kernel} also slides over the channels")

    def written(self, given: Const) -> Const:
        """One of the window's arrays, as our functions take it."""
        height, width = _pair(given)
        if given.origin is None:
            alike = height.value == width.value and height.origin is width.origin
            return height if alike else Const((height, width))
        if len(given.items()) == 1:
            return height
        if len(given.items()) == 2 and self.all_square:
            return given
        bounds = "[::-1]" if len(given.items()) == 2 else "[1::-1]"
        value = (Const(height.value), Const(width.value))
        return Const.derived(value, suffix(given, bounds), given, folds=True)

    def keyword(self, given: Const) -> Const | None:
        return unless(self.written(given), 1)

    @property
    def slides(self) -> list[Slide]:
        """How the window slides along the height and along the width."""
        centred = [bool(item.value) for item in _pair(self.pad)]
        gaps, lower, upper = _sizes(self.dilation, 1), _sizes(self.lower), _sizes(self.upper)
        axes = zip(self.size, self.steps, gaps, centred, lower, upper, strict=True)
        return [replace(Slide(*axis), round_up=self.round_up) for axis in axes]

    def margins(self, image: Shape) -> tuple[Margins, Shape]:
        """CNTK's padding on each side, which before may be negative, and the result's size."""
        sides, counts = [], []
        for slide, n in zip(self.slides, image[:2], strict=True):
            before, reach = slide.margins(n)
            after = 0 if slide.centred else slide.upper
            # A window that does not fit gets no more, so that checking the network reports it.
            sides.append((before, max(after, reach) if slide.room(n) >= 0 else after))
            counts.append(slide.count(n))
        return sides, tuple(counts)

    def cropped(self, x: Term, image: Shape) -> Term:
        """The image without the first rows and columns that widely spaced, centred windows skip."""
        top, left = (max(-before, 0) for before, _ in self.margins(image)[0])
        return suffix(x, "[{}:, {}:]", top, left) if top or left else x

    def padding(self, image: Shape) -> Term | None:
        """The shortest way to write the margins that also suits other calls of the same macro."""
        sides, counts = self.margins(image)
        automatic = all(slide.centred for slide in self.slides)
        spans = tuple(slide.span for slide in self.slides)
        switch = self.pad if self.pad.origin and isinstance(self.pad.value, bool) else None
        same = sides == margins(image, spans, self.steps, True)
        halves = [k // 2 for k in self.size]
        centred = [before for before, _ in sides] == halves and counts == tuple(
            (n + 2 * half - span) // step + 1
            for n, half, span, step in zip(image, halves, spans, self.steps, strict=False)
        )
        unpadded = not automatic and not any(map(any, sides))
        varies = any(any(item.frames()) for item in (self.stride, *self.stride.items()))
        if (automatic and centred and (varies or not same)) or (unpadded and switch and varies):
            half = self._halves()
            if not switch:
                return half
            value = half.value if automatic else 0
            return Const.derived(value, either(half, switch, 0), folds=True)
        if automatic and same:
            return switch or True
        return switch if unpadded else [[max(before, 0), after] for before, after in sides]

    def _halves(self) -> Const:
        height, width = (formula(k.integer() // 2, k, "//", 2) for k in _pair(self.kernel))
        return width if self.all_square else Const((height, width))
