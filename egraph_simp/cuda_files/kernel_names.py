"""Checks the names of the kernels that a user has chosen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.errors import Error


class UnknownKernel(Error):
    def __init__(self, name: str, known: Sequence[str]) -> None:
        super().__init__(name, known)
        self.name, self.known = name, known

    def __str__(self) -> str:
        return f"no kernel is called {self.name}; known: {', '.join(self.known) or 'none'}"


def check_names(chosen: Iterable[str], known: Sequence[str]) -> None:
    for name in chosen:
        if name not in known:
            raise UnknownKernel(name, list(dict.fromkeys(known)))
