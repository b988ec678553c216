"""Names for the nodes. CNTK's need not be unique, and most layers have none."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from expctl.importers.cntk.model.network import Block, Kind, Network

_INTERNAL = ("_axes_subop", "_sequence_shape")
"""The endings of names that CNTK makes up."""


class Names:
    """Where names clash, inputs and outputs keep theirs, and the others get _2, _3 and so on."""

    def __init__(self, network: Network, order: Sequence[str]) -> None:
        """`order` lists the values that the outputs need, earlier layers first."""
        self.variables: dict[str, str] = {}
        self.given: dict[str, list[str]] = defaultdict(list)
        """The names of a value that must be in CNTK's element order."""
        self.layers: dict[str, str] = {}
        """Names such as dense1, for the outputs of unnamed layers."""
        self._taken: set[str] = set()
        self._network = network
        self._places = {uid: place for place, uid in enumerate(order)}
        blocks = [block for block in network.blocks if block.output in self._places]
        self._blocks = sorted(blocks, key=lambda b: (len(b.captured), self._places[b.output]))
        # A stored value belongs to the innermost block around it, which holds the fewest.
        owners = {uid: block for block in reversed(self._blocks) for uid in block.captured}
        self._name_inputs(order)
        self._name_functions()
        self._name_layers(owners)
        self._name_stored(order, owners)

    def unique(self, wish: str) -> str:
        wish = re.sub(r"[~/]", "_", wish)
        choices = (f"{wish}_{n}" if n > 1 else wish for n in count(1))
        name = next(name for name in choices if name not in self._taken)
        self._taken.add(name)
        return name

    def _name_inputs(self, order: Sequence[str]) -> None:
        for variable in filter(None, map(self._network.variables.get, order)):
            if variable.kind == Kind.INPUT:
                self.variables[variable.uid] = self.unique(variable.name or "input")

    def _name_functions(self) -> None:
        outputs = self._network.outputs
        named = [pair for pair in dict.fromkeys(self._network.names) if pair[0] in self._places]
        for uid, name in sorted(named, key=lambda p: (p[0] not in outputs, self._places[p[0]])):
            if not name.endswith(_INTERNAL):
                self.given[uid].append(self.unique(name))
        for role, uid in [*self._network.roles.items(), *(("output", uid) for uid in outputs)]:
            if not self.given[uid]:
                self.given[uid].append(self.unique(role))

    def _name_layers(self, owners: Mapping[str, Block]) -> None:
        owning = {id(block) for uid, block in owners.items() if self._belongs(uid)}
        numbers = Counter[str]()
        for block in sorted(self._blocks, key=lambda block: self._places[block.output]):
            is_layer = id(block) in owning or block.layer.endswith("Pooling")
            if is_layer and not self.given[block.output] and block.output not in self.layers:
                kind = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", block.layer).lower()
                numbers[kind] += 1
                self.layers[block.output] = self.unique(f"{kind}{numbers[kind]}")

    def _belongs(self, uid: str) -> bool:
        """Whether it is a parameter or a named constant, and so is named after its layer."""
        variable = self._network.variables.get(uid)
        return variable is not None and (bool(variable.name) or variable.kind == Kind.PARAMETER)

    def _name_stored(self, order: Sequence[str], owners: Mapping[str, Block]) -> None:
        for variable in filter(None, map(self._network.variables.get, order)):
            if variable.kind != Kind.INPUT:
                part = variable.name or variable.kind.name.lower()
                if self._belongs(variable.uid) and (block := owners.get(variable.uid)):
                    part = f"{self.layers.get(block.output) or self.given[block.output][0]}.{part}"
                self.variables[variable.uid] = self.unique(part)
