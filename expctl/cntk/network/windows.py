"""The geometry of convolution and pooling."""

from dataclasses import dataclass

from expctl.cntk.network.terms import Const, Term, Unsupported, either, formula, suffix, unless
from expctl.core.streams import Shape
from expctl.graph.ops.images import margins

NO = Const(0)
YES = Const(1)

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
    """As the config gives it. A third element of each array concerns the channels."""

    kernel: Const
    stride: Const = YES
    pad: Const = NO
    lower: Const = NO
    upper: Const = NO
    dilation: Const = YES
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
        """Our windows cover all channels at once (convolution) or each by itself (pooling)."""
        if len(self.kernel.items()) == 3:
            kernel, stride, pad = (
                c.items()[-1].number() for c in (self.kernel, self.stride, self.pad)
            )
            steps = stride >= channels or not pad if covered > 1 else stride == 1 or channels == 1
            if kernel not in (0, covered) or not steps:
                raise Unsupported(f"the window {self.kernel} also slides over the channels")

    def written(self, given: Const) -> Const:
        """One of its arrays as our functions take it."""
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

    def margins(self, image: Shape) -> tuple[Margins, Shape]:
        """CNTK's padding on each side, which may be negative, and the result's size."""
        sides, counts = [], []
        for axis, n in enumerate(image[:2]):
            span, step = self._span[axis], self.steps[axis]
            before, after = _sizes(self.lower)[axis], _sizes(self.upper)[axis]
            padded = _pair(self.pad)[axis].value
            spare = n - 1 if padded else n + before + after - span
            count = max(-(-spare // step) if self.round_up else spare // step, 0) + 1
            if padded:
                before, after = (span - 1) // 2 - max(n - (count - 1) * step - 1, 0) // 2, 0
            if spare >= 0:
                after = max(after, (count - 1) * step + span - n - before)
            sides.append((before, after))
            counts.append(count)
        return sides, tuple(counts)

    def cropped(self, x: Term, image: Shape) -> Term:
        """Without the first rows and columns that widely spaced, centred windows skip."""
        top, left = (max(-before, 0) for before, _ in self.margins(image)[0])
        return suffix(x, "[{}:, {}:]", top, left) if top or left else x

    def transposed_cut(self) -> Shape:
        """The rows and columns that padding takes off a transposed convolution."""
        sides = zip(self.size, _pair(self.pad), _sizes(self.lower), _sizes(self.upper), strict=True)
        return tuple(k - 1 if padded.value else low + high for k, padded, low, high in sides)

    @property
    def _span(self) -> Shape:
        return tuple(
            (k - 1) * d + 1 for k, d in zip(self.size, _sizes(self.dilation, 1), strict=True)
        )

    def padding(self, image: Shape) -> Term | None:
        """The shortest way to write the margins that also suits other calls of the same macro."""
        sides, counts = self.margins(image)
        automatic = all(item.value for item in _pair(self.pad))
        switch = self.pad if self.pad.origin and isinstance(self.pad.value, bool) else None
        same = sides == margins(image, self._span, self.steps, True)
        halves = [k // 2 for k in self.size]
        centred = [before for before, _ in sides] == halves and counts == tuple(
            (n + 2 * half - span) // step + 1
            for n, half, span, step in zip(image, halves, self._span, self.steps, strict=False)
        )
        unpadded = not automatic and not any(map(any, sides))
        varies = any(any(item.frames()) for item in (self.stride, *self.stride.items()))
        if (automatic and centred and (varies or not same)) or (unpadded and switch and varies):
            half = self._halves()
            if not switch:
                return half
            return Const.derived(
                half.value if automatic else 0, either(half, switch, 0), folds=True
            )
        if automatic and same:
            return switch or True
        return switch if unpadded else [[max(before, 0), after] for before, after in sides]

    def _halves(self) -> Const:
        height, width = (formula(k.integer() // 2, k, "//", 2) for k in _pair(self.kernel))
        return width if self.all_square else Const((height, width))
