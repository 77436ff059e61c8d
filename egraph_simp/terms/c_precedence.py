"""How tightly C's operators bind. A higher level binds more tightly."""

_LEVELS = (",", "=", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
PREFIX = len(_LEVELS)
"""The level of casts and of prefix operators."""
PRIMARY = PREFIX + 1
"""The level of names, numbers, calls and subscripts."""
