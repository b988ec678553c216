"""From a resolved config to its commands: blocks, their actions, and the sections they inherit."""

from collections.abc import Iterator, Mapping
from typing import Any

from expctl.actions import ACTIONS, ALIASES
from expctl.actions.base import Action, Command
from expctl.config import legacy, tree
from expctl.config.merge import merged
from expctl.config.schema import SECTIONS, ActionKey, Block, Experiment, ModelKey, TopLevelKeys
from expctl.config.tree import ABSENT, Config, KeyPath
from expctl.config.unknown_keys import advise, home_of
from expctl.config.validation import Fault, shown, validate
from expctl.core.errors import Problem, suggestion
from expctl.core.settings import Settings
from expctl.plan.model_makers import with_makers_networks


def is_action(name: str) -> bool:
    return name in ALIASES or name in ACTIONS


class BlockReader:
    """Reads the commands of a config, and collects every problem on the way."""

    def __init__(self, config: Config) -> None:
        self.problems: list[Problem] = []
        self.commands: list[Command] = []
        """The commands, as far as the first that is too wrong to be made."""
        self._top: Config = {}
        self._blocks: dict[str, Any] = {}
        self._broken = False
        self._sort_keys(with_makers_networks(config))
        self.top_level = self._read_top_level()
        self.settings = Settings(
            **{key: getattr(self.top_level, key) for key in Settings.model_fields}
        )
        for name in self.top_level.command:
            self._read_command(name)
        self.unlisted = [name for name in self._blocks if name not in self.top_level.command]
        for name in self.unlisted:
            self._read_block(name, listed=False)
        for section, options in SECTIONS.items():
            faults = validate(options, self._top.get(section), (section,))[1]
            self._note((section,), [fault for fault in faults if fault.kind == "unknown"])

    def _note(self, parent: KeyPath, faults: list[Fault]) -> None:
        self.problems += [Problem(tree.dotted((*parent, *f.path)), f.message) for f in faults]

    def _sort_keys(self, config: Config) -> None:
        """Tell settings and sections from blocks, and both from mistakes."""
        listed = validate(ActionKey, {"action": config.get("command")})[0]
        names = listed.action if listed else ()
        for key, value in config.items():
            if key in Experiment.model_fields:
                self._top[key] = value
            elif is_action(key) or key in names or (isinstance(value, dict) and "action" in value):
                self._blocks[key] = value
            else:
                self._refuse_top_level(key, value)

    def _refuse_top_level(self, key: str, value: Any) -> None:
        is_mapping = isinstance(value, dict)
        valid = [*Experiment.model_fields, *(ACTIONS if is_mapping else ())]
        message, meant = advise(key, value, (), valid)
        if not (meant or legacy.is_legacy(key) or home_of(key) or "." in key):
            message = "unknown key; a command block needs action:, and free values go under vars"
        self.problems.append(Problem(key, message))
        if meant and (meant == "command" or (meant in SECTIONS and is_mapping)):
            self._top.setdefault(meant, value)

    def _read_top_level(self) -> TopLevelKeys:
        written = {
            key: value for key, value in self._top.items() if key in TopLevelKeys.model_fields
        }
        top_level, faults = validate(TopLevelKeys, written)
        self._note((), faults)
        self._broken = any(fault.path[:1] == ("command",) for fault in faults)
        top_level = top_level or TopLevelKeys()
        return top_level.model_copy(update={"command": ()}) if self._broken else top_level

    def _read_command(self, name: str) -> None:
        if name in self._blocks or is_action(name):
            commands = self._read_block(name, listed=True)
        else:
            commands = []
            hint = suggestion(name, [*self._blocks, *ACTIONS])
            hint = "; write [a,b] or a:b for several" if "," in name else hint
            self.problems.append(Problem("command", f"{name} is not a block or an action{hint}"))
        self._broken = self._broken or not commands
        if not self._broken:
            self.commands += commands

    def _read_block(self, name: str, listed: bool) -> list[Command]:
        block = self._blocks.get(name)
        if not isinstance(block := {} if block is None else block, dict):
            self.problems.append(Problem(name, f"must be a mapping of keys, not {shown(block)}"))
            return []
        block = dict(block)
        names = self._action_names(name, block)
        actions = list(self._actions(name, block, names, listed))
        sections = {section: self._section(name, block, section, listed) for section in SECTIONS}
        owner = block if "model_path" in block else self._top
        model, faults = validate(ModelKey, {"model_path": owner["model_path"]})
        self._note((name,) if owner is block else (), faults)
        if faults or None in (*actions, *sections.values()) or model is None:
            return []
        return [
            Command(
                name,
                self.settings,
                **sections,
                model_path=model.model_path,
                action_name=action_name,
                action=action,
            )
            for action_name, action in zip(names, actions, strict=True)
            if action is not None
        ]

    def _action_names(self, name: str, block: Config) -> list[str]:
        if "action" not in block and not is_action(name):
            self.problems.append(Problem(f"{name}.action", f"needs one of {', '.join(ACTIONS)}"))
            return []
        key, faults = validate(ActionKey, {"action": block.get("action", name)})
        self._note((name,), faults)
        names = [ALIASES.get(action, action) for action in key.action] if key else []
        unknown = [action for action in names if action not in ACTIONS]
        for action in unknown:
            hint = suggestion(action, ACTIONS) or f"; there are {', '.join(ACTIONS)}"
            self.problems.append(Problem(f"{name}.action", f"{action} is not an action{hint}"))
        return [] if unknown else names

    def _actions(
        self, name: str, block: Config, names: list[str], listed: bool
    ) -> Iterator[Action | None]:
        """Each action, given those of the block's keys that it has. Mends misspelt keys."""
        classes = [ACTIONS[action] for action in names]
        valid = [*Block.model_fields, *(key for cls in classes for key in cls.model_fields)]
        for key in [key for key in block if classes and key not in valid]:
            message, meant = advise(key, block[key], (name,), valid)
            self.problems.append(Problem(f"{name}.{key}", message))
            is_section = meant in SECTIONS and isinstance(block[key], dict)
            if meant and (is_section or any(_needs(cls, meant) for cls in classes)):
                block.setdefault(meant, block[key])
        for cls in classes:
            own = {key: value for key, value in block.items() if key in cls.model_fields}
            action, faults = validate(cls, own, (name,))
            self._note((name,), [fault for fault in faults if listed or fault.kind != "missing"])
            yield action

    def _section(self, name: str, block: Config, section: str, listed: bool) -> Any:
        """A block's section over the top-level one. A fault is named where its key was written."""
        inherited, own = self._top.get(section), block.get(section)
        if own is None and not listed:
            return None
        written = inherited if own is None else merged(inherited, own, (section,))
        options, faults = validate(SECTIONS[section], written, (section,))
        if faults and own is not None:
            in_block = validate(SECTIONS[section], written, (name, section))[1]
            in_block = [f for f in in_block if _is_own(own, f) and (listed or f.kind != "missing")]
            self._note((name, section), in_block)
        self._note(
            (section,), [f for f in faults if listed and (own is None or not _is_own(own, f))]
        )
        return options


def _needs(action: type[Action], key: str) -> bool:
    return key in action.model_fields and action.model_fields[key].is_required()


def _is_own(own: Mapping[str, Any], fault: Fault) -> bool:
    path = fault.path[:-1] if fault.kind == "missing" else fault.path
    return tree.at(own, path) is not ABSENT
