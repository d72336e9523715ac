"""Parse and expand `LLVM_PROFILE_FILE` patterns as the profile runtime does."""

import re
from collections.abc import Mapping
from typing import NamedTuple

DEFAULT_NAME = "default.profraw"
# `%15x`: Apple's and Swift's runtimes write the profile and exit on that signal.
EXIT_ON_SIGNAL = "[1-9][0-9]?x"


class Token(NamedTuple):
    text: str
    specifier: str = ""  # its letter; "?" if the runtime does not support it; "" for literal text
    pool: int = 0  # N of `%Nm`; 0 for other tokens

    def expand_specifier(self, values: Mapping[str, str]) -> str:
        if self.specifier == "?":  # the runtime drops `%` and one byte, not one character
            return self.text.encode(errors="surrogateescape")[2:].decode(errors="surrogateescape")
        return values.get(self.specifier, "") if self.specifier else self.text


class ProfilePattern(NamedTuple):
    tokens: list[Token]

    @staticmethod
    def parse_pattern(text: str, letters: str, supports_large_pools: bool) -> ProfilePattern:
        """Tokenize `text`. `letters` are the specifiers other than `%m` that the runtime supports.

        If `supports_large_pools`, N in `%Nm` may have more than one digit.
        """
        digits = "[0-9]*" if supports_large_pools else "[1-9]?"
        supported = "|".join(EXIT_ON_SIGNAL if letter == "x" else letter for letter in letters)
        tokens = []
        for match in re.finditer(rf"%({digits})m|%({supported})|(%.?)|[^%]+", text, re.DOTALL):
            pool, letter, unknown = match.groups()
            if pool is not None:
                # Only the last 32 digits matter modulo 2^32.
                tokens.append(Token(match[0], "m", int(pool[-32:] or 1) % (1 << 32) or 1))
            else:
                tokens.append(Token(match[0], letter[-1] if letter else "?" if unknown else ""))
        return ProfilePattern(tokens)

    def count_specifier(self, letter: str) -> int:
        return sum(token.specifier == letter for token in self.tokens)

    @property
    def pool(self) -> int:
        """The merge pool size N of the first `%Nm`, or 0 if there is none."""
        return next((token.pool for token in self.tokens if token.pool), 0)

    @property
    def is_literal(self) -> bool:
        """Whether there is no supported specifier; the runtime then keeps even the percent
        signs.
        """
        return all(token.specifier in ("", "?") for token in self.tokens)

    @property
    def repeated_specifier(self) -> str | None:
        """The specifier whose repetition makes the runtime reject the pattern, or None."""
        return next((letter for letter in "mc" if self.count_specifier(letter) > 1), None)

    def expand_specifiers(self, values: Mapping[str, str]) -> str:
        """Return the file name. `values` maps the letter of each specifier to its expansion."""
        if self.is_literal:
            return "".join(token.text for token in self.tokens)
        return "".join(token.expand_specifier(values) for token in self.tokens)
