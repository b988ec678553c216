"""What a model can generate, and what some keys ask of it. Nothing here needs a backend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.options import Options
from expctl.data.encoders.tokens.spelling import Spelling, leaders
from expctl.data.labels import NO_LABEL
from expctl.evaluation.generation.options import GenerateOptions
from expctl.graph.analysis.foresight import seen_labels
from expctl.graph.model import Model
from expctl.graph.ops.attention import rotate
from expctl.graph.ops.criteria import ctc
from expctl.graph.stepping import Stepping, predicted_tokens


@dataclass(frozen=True)
class Task:
    """A model as a producer of tokens. Problems of the options have keys such as `prompt`."""

    model: Model
    target: str
    """The stream that is produced."""
    scores: str
    spelling: Spelling
    stepping: Stepping | None = None
    """None under `ctc`, whose scores do not depend on the tokens."""
    blank: int = 0

    @classmethod
    def of(cls, model: Model, reader: Options | None = None) -> "Task":
        """`reader` tells what the model does not store of its streams. Raises `Refusal`."""
        predicted, followed = predicted_tokens(model.graph), leaders(model.streams, reader)
        target, scores = predicted.target.name, predicted.scores.name
        is_ctc = predicted.node.is_a(ctc)
        if is_ctc and target in model.graph.inputs([scores]):
            message = f"it reads {target}, so the scores see the labels that they predict"
            raise Refusal.of(f"network.nodes.{predicted.scores.owner}", message)
        if seen := list(seen_labels(replace(model.graph, criterion=predicted.node.name), followed)):
            raise Refusal(seen)
        stepping = None if is_ctc else Stepping.of(model.graph, followed)
        fed = stepping.leader if stepping and stepping.leader else target
        spelling = Spelling.of(fed, model.streams[fed], reader)
        return cls(model, target, scores, spelling, stepping, predicted.node.attrs.get("blank", 0))

    @property
    def given(self) -> list[str]:
        """The streams that must come from data."""
        if self.stepping is None:
            return self.model.graph.inputs([self.scores])
        return [node.name for node in self.stepping.given]

    @property
    def is_free(self) -> bool:
        """Whether the model decides how long a sequence is, and not the data."""
        return self.stepping is not None and self.stepping.pace is None

    @property
    def positions(self) -> int | None:
        """The most steps that the model reads, by its tables of positions and its `rotary`."""
        if self.stepping is None:
            return None
        turned = (n for n in self.model.graph if n.is_a(rotate) and n.name in self.stepping.stepped)
        limits = [self.stepping.positions, *(node.attrs["positions"] for node in turned)]
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def _is_led(self) -> bool:
        return self.stepping is not None and self.stepping.leader is not None

    def check(self, options: GenerateOptions) -> None:
        """Refuse the keys that do nothing for this model or method."""
        problems = list(options.idle_keys())
        if self.stepping is None:
            idle = filter(options.differs, ("prompt", "end", "max_length"))
            problems += [Problem(key, "does nothing with a ctc criterion") for key in idle]
        elif pace := self.stepping.pace:
            message = f"does nothing here, as {pace} has a step for each token"
            problems += [
                Problem(k, message) for k in ("prompt", "max_length") if options.differs(k)
            ]
        if problems:
            raise Refusal(problems)

    def end(self, options: GenerateOptions) -> int | None:
        """The token that ends a sequence."""
        end, spelling = options.end, self.spelling
        if end is None:
            return spelling.closing if self.is_free or self._is_led else None
        if end is False:
            return None
        if not isinstance(end, str):
            return self._in_range("end", [end])[0]
        if end in spelling.labels:
            return spelling.labels.index(end)
        tokens = self._encoded("end", end)
        if len(tokens) != 1 or tokens[0] in (NO_LABEL, spelling.unknown):
            hint = suggestion(end, spelling.labels)
            raise Refusal.of("end", f"{end!r} is not one token of {self.target}{hint}")
        return tokens[0]

    def ends(self, options: GenerateOptions) -> list[int]:
        """All tokens that end a sequence: a pretrained model may have several."""
        if (end := self.end(options)) is None:
            return []
        return [end, *(self.spelling.other_ends if options.end is None else ())]

    def prompt(self, options: GenerateOptions) -> list[int]:
        """The tokens that every sequence begins with."""
        prompt, spelling = options.prompt or (), self.spelling
        if isinstance(prompt, str):
            tokens = self._encoded("prompt", prompt)
            if NO_LABEL in tokens:
                raise Refusal.of(
                    "prompt", f"has a token that the vocabulary of {self.target} lacks"
                )
        else:
            tokens = self._in_range("prompt", prompt)
        opening = spelling.opening if self.is_free or self._is_led else None
        if opening is not None and tokens[:1] != [opening]:
            tokens = [opening, *tokens]
        if self._is_led and not tokens:
            message = "is needed, as the model has no mark that begins a text"
            raise Refusal.of("prompt", message)
        if (room := self.positions) is not None and len(tokens) > room:
            counted = f"has {len(tokens):,} tokens" + " with its mark" * (opening is not None)
            raise Refusal.of("prompt", f"{counted}, but the model has {room:,} positions")
        return tokens

    def typed(self, prompt: list[int]) -> list[int]:
        """A prompt without its opening mark."""
        return prompt[1:] if prompt[:1] == [self.spelling.opening] else prompt

    def doubts(self, options: GenerateOptions) -> list[Problem]:
        """What to warn of."""
        unknown, prompt = self.spelling.unknown, options.prompt
        if unknown is None or not isinstance(prompt, str):
            return []
        label = self.spelling.labels[unknown]
        lacking = self.prompt(options).count(unknown) - prompt.count(label)
        message = f"the vocabulary lacks {lacking} of its tokens, which the model reads as {label}"
        return [Problem("prompt", message)] if lacking > 0 else []

    def bare(self, tokens: Sequence[int], end: int | None = None) -> list[int]:
        """A whole sequence without its marks and its end."""
        tokens = list(tokens)
        if tokens[:1] == [self.spelling.opening] and not self._is_led:
            del tokens[0]
        for last in dict.fromkeys([self.spelling.closing, end]):
            if tokens[-1:] == [last]:
                del tokens[-1]
        return tokens

    def _encoded(self, key: str, text: str) -> list[int]:
        if self.spelling.tokenizer is None:
            form = "a list of numbers" if key == "prompt" else "a number"
            raise Refusal.of(key, f"the tokens of {self.target} have no names, so give {form}")
        return self.spelling.tokenizer.encode([text])[0]

    def _in_range(self, key: str, tokens: Sequence[int]) -> list[int]:
        node = self.model.graph[self.target]
        if node.shape is not None and (most := max(tokens, default=0)) >= node.size:
            raise Refusal.of(key, f"{self.target} has the tokens 0 to {node.size - 1}, not {most}")
        return list(tokens)
