"""Where CNTK puts the windows of a convolution or pooling, along one axis."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slide:
    size: int = 1
    stride: int = 1
    dilation: int = 1
    centred: bool = False
    """CNTK's automatic padding: the windows' centres are spread evenly over the axis."""
    lower: int = 0
    upper: int = 0
    round_up: bool = False

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def is_idle(self) -> bool:
        return (self.size, self.stride, self.lower, self.upper) == (1, 1, 0, 0)

    def room(self, length: int) -> int:
        """How far the window can move; negative if it does not fit."""
        return length - 1 if self.centred else length + self.lower + self.upper - self.span

    def count(self, length: int) -> int:
        return (max(self.room(length), 0) + self.round_up * (self.stride - 1)) // self.stride + 1

    def margins(self, length: int) -> tuple[int, int]:
        """How far the windows reach beyond each end; negative where they stop short of it."""
        travel = (self.count(length) - 1) * self.stride
        before = self.lower
        if self.centred:
            before = (self.span - 1) // 2 - int((length - 1 - travel) / 2)
        return before, travel + self.span - length - before

    def transposed_length(self, count: int) -> int:
        """The shortest axis that has this many windows."""
        return (count - 1) * self.stride + (
            1 if self.centred else self.span - self.lower - self.upper
        )
