"""Turns written text into words and numbers, restoring the digits that formatting dropped."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..containment import folder_copy
from ..observers.tensorflow_torch import by_value, framework_of
from ..values import is_array, is_tracer, number_kind, shape_of
from .number_table import EXACT

# Rounded arrays larger than this are compared as they are printed.
MOST_ROUNDED = 10_000
_LONGEST_INTEGER = 15  # longer digit strings, such as bitstrings, do not fit a float

_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?|(?<![A-Za-z])(?:nan|inf)(?![A-Za-ik-z]))")
# What back ends print around the numbers of a tensor, and the addresses in default reprs.
_WRAPPING = re.compile(
    r"\b(?:Array|array|tensor|tf\.Tensor|np\.(?:float|complex|int)\d+)(?=\()"
    r"|,\s*(?:dtype=[\w.]+|weak_type=\w+|shape=\([\d, ]*\)|grad_fn=<\w+>|requires_grad=True)|\b0x[0-9a-f]{6,}"
)
_TENSORFLOW_REPR = re.compile(r"<tf\.(?:Tensor:|Variable '[^']*') shape=\([\d, ]*\),? dtype=\w+, numpy=([^>]*)>")
_BARE_IMAGINARY = re.compile(r"(?<![\w.+-])(?<![\d.] )(-?[\d.]+(?:e[-+]?\d+)?j)\b")


@dataclass(frozen=True)
class Line:
    words: str  # with "#" for each number
    values: list[float]
    steps: list[float]


def _step(token: str) -> float:
    """Return the place value of a token's last digit."""
    digits, _, exponent = token.lower().partition("e")
    return float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")


def _scalars(values: Iterable[Any]) -> list[float]:
    found: list[float] = []
    for value in values:
        if number_kind(value) in ("f", "c") and not shape_of(value) and not is_tracer(value):
            number = complex(by_value(value) if framework_of(value) else value)
            found += [number.real, number.imag] if number_kind(value) == "c" else [number.real]
    return found


class Unrounder:
    """Remembers what the script rounded, and puts it back when the rounded text is written."""

    def __init__(self) -> None:
        self.pending: dict[float, list[float]] = defaultdict(list)

    def _remember(self, shown: float, exact: float) -> None:
        earlier = self.pending.get(exact)  # rounded once, and now formatted
        self.pending[shown].append(earlier.pop() if earlier else exact)

    def note_formatted(self, text: str, values: Iterable[Any]) -> None:
        numbers = _scalars(values)
        tokens = [(_step(token), float(token)) for token in _NUMBER.findall(text)] if numbers else []
        for number in filter(math.isfinite, numbers):
            for exact in (number, 100 * number) if "%" in text else (number,):
                fitting = [(step, shown) for step, shown in tokens if abs(shown - exact) <= 0.51 * step]
                if fitting:
                    tokens.remove(min(fitting))
                    self._remember(min(fitting)[1], exact)
                    break

    def note_rounded(self, value: Any, result: Any) -> None:
        if number_kind(result) not in ("f", "c") or is_tracer(result):
            return
        if math.prod(shape_of(result)) > MOST_ROUNDED:
            return
        if not is_array(result):
            pairs = zip(_scalars([result]), _scalars([value]), strict=False)
        else:
            import numpy as np

            value, result = (by_value(x) if framework_of(x) else x for x in (value, result))
            # Through text, so that a single-precision 0.1 is found as "0.1".
            shown = [complex(str(x)) if x.dtype.kind == "c" else float(str(x)) for x in np.ravel(result)]
            pairs = zip(_scalars(shown), _scalars(np.ravel(np.asarray(value))), strict=False)
        for rounded, exact in pairs:
            self._remember(rounded, exact)

    def formatted(self, value: Any, spec: str = "") -> str:
        text = format(value, spec)
        self.note_formatted(text, [value])
        return text

    def modulo(self, left: Any, right: Any) -> Any:
        result = left % right
        if isinstance(left, str):
            values = right.values() if isinstance(right, dict) else right if isinstance(right, tuple) else [right]
            self.note_formatted(result, values)
        return result

    def replacement(self, callee: Any, name: str) -> Callable[..., Any] | None:
        """If `callee` rounds numbers, return a version of it that remembers them."""
        owner = getattr(callee, "__self__", None)
        if name == "format" and isinstance(owner, str):

            def noting_format(*args: Any, **kwargs: Any) -> str:
                text = owner.format(*args, **kwargs)
                self.note_formatted(text, [*args, *kwargs.values()])
                return text

            return noting_format
        if name in ("round", "around"):

            def noting_round(*args: Any, **kwargs: Any) -> Any:
                result = callee(*args, **kwargs)
                if is_array(owner) or args:
                    self.note_rounded(owner if is_array(owner) else args[0], result)
                return result

            return noting_round
        return self.formatted if callee is format else None

    def lines(self, text: str) -> list[Line]:
        text = _TENSORFLOW_REPR.sub(r"\1", folder_copy.plain(text))
        # Backwards, because the latest rounding belongs to the last place where its value shows.
        return [self._line(line) for line in reversed(text.splitlines()) if line.strip()][::-1]

    def _line(self, text: str) -> Line:
        text = _BARE_IMAGINARY.sub(r"0.+\1", _WRAPPING.sub("", text)) if "j" in text else _WRAPPING.sub("", text)
        tokens: list[str] = []

        def take(match: re.Match[str]) -> str:
            if match[0].isdigit() and len(match[0]) > _LONGEST_INTEGER:
                return match[0]
            tokens.append(match[0])
            return "#"

        words = _NUMBER.sub(take, text.replace("#", "##"))
        # Padding, brackets and commas depend on the digits and on the type that holds the numbers.
        words = re.sub(r" ?# ?", "#", " ".join(re.sub(r"[(),+]", " ", words).split()))
        values, steps = [], []
        for token in reversed(tokens):
            earlier = self.pending.get(float(token))
            whole = token.lstrip("+-").isdigit()
            steps.append(0.0 if earlier else EXACT if whole else _step(token))
            values.append(earlier.pop() if earlier else float(token))
        return Line(words, values[::-1], steps[::-1])
