"""Admission sees a whole Secret, so whatever it says about one may quote the data."""

import re

WITHHELD = "(reason withheld, as it may quote a Secret)"

# Each ends where the words of a policy, a webhook or a validator begin.
_REFUSER = re.compile(r'denied (the )?request|is invalid|failed calling webhook "[^"]*"')
_LACKS_RIGHT = re.compile(r'secrets "[^"]*" is forbidden: User "[^"]*" cannot \w+ resource .*')


def without_reason(message: str) -> str:
    """Who refused, but not why. A message of no known form is withheld whole."""
    if refuser := _REFUSER.search(message):
        return f"{message[: refuser.end()]}: {WITHHELD}"
    return message if _LACKS_RIGHT.fullmatch(message) else WITHHELD
