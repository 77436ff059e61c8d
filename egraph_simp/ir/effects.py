"""Says what memory a statement may change, and whether it may jump."""

from __future__ import annotations

from collections.abc import Container

from egraph_simp.ir.statements import (
    Allocate,
    Barrier,
    Block,
    Buffer,
    Call,
    For,
    If,
    Jump,
    Loop,
    Opaque,
    Statement,
    Store,
)
from egraph_simp.ir.structure import regions, statements


def touched(statement: Statement) -> list[Buffer]:
    """Returns the buffers that are handed to code that we cannot see."""
    match statement:
        case Call(args=parts) | Opaque(touches=parts):
            return [part for part in parts if isinstance(part, Buffer)]
    return []


def memory_of(buffer: Buffer) -> Buffer | None:
    """Returns what a write may disturb: one local buffer, or None for all that threads share."""
    return buffer if buffer.space == "local" else None


def writes(statement: Statement) -> list[Buffer | None]:
    """Returns the memories that may differ after the statement itself."""
    match statement:
        case Store(buffer=buffer) | Allocate(buffer=buffer):
            return [memory_of(buffer)]
        case Call() | Opaque() | Barrier():
            return [None, *map(memory_of, touched(statement))]
    return []


def writes_in(body: Block) -> set[Buffer | None]:
    return {memory for statement in statements(body) for memory in writes(statement)}


def may_jump(body: Block) -> bool:
    """Returns whether anything in the block, at any depth, may cut it short."""
    return any(
        isinstance(s, Jump | Call | Loop) or (isinstance(s, Opaque) and s.jumps)
        for s in statements(body)
    )


def always_jumps(body: Block) -> bool:
    """Returns whether the end of the block is never reached."""
    match body[-1:]:
        case [If(then=then, otherwise=otherwise)]:
            return always_jumps(then) and always_jumps(otherwise)
        case [Jump()]:
            return True
    return False


def may_leave_trip(body: Block, kinds: Container[str] = ("break", "continue")) -> bool:
    """Returns whether a jump of one of these kinds may belong to the loop around `body`."""
    for statement in body:
        if isinstance(statement, Jump) and statement.kind in kinds:
            return True
        if isinstance(statement, Opaque) and statement.jumps:
            return True
        inner = [] if isinstance(statement, For | Loop) else regions(statement)
        if any(may_leave_trip(region.body, kinds) for region in inner):
            return True
    return False
