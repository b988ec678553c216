"""Dependency order for graphs that have cycles and may be too deep for recursion."""

from collections.abc import Iterable, Mapping

Edges = Mapping[str, Iterable[str]]


def components(needs: Edges) -> list[list[str]]:
    """The groups of names that all need one another, each after the groups that it needs.

    This is Tarjan's algorithm. Names that are not keys of `needs` are ignored.
    """
    found: list[list[str]] = []
    pending: list[str] = []
    place: dict[str, int] = {}
    lowest: dict[str, int] = {}
    settled: set[str] = set()
    for root in needs:
        path = [] if root in place else [(root, iter(needs[root]))]
        while path:
            name, rest = path[-1]
            if name not in place:
                place[name] = lowest[name] = len(pending)
                pending.append(name)
            for other in rest:
                if other in needs and other not in place:
                    path.append((other, iter(needs[other])))
                    break
                if other in needs and other not in settled:
                    lowest[name] = min(lowest[name], place[other])
            else:
                path.pop()
                if lowest[name] == place[name]:
                    found.append(pending[place[name] :])
                    settled.update(found[-1])
                    del pending[place[name] :]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[name])
    return found


def stages(needs: Edges, needs_now: Edges) -> list[list[str]]:
    """`components(needs)`, each in an order that satisfies the undelayed edges if it can."""

    def in_order(loop: list[str]) -> list[str]:
        parts = components({name: needs_now[name] for name in loop})
        return [name for part in parts for name in part]

    return [in_order(group) if len(group) > 1 else group for group in components(needs)]
