"""What a name or a value in a status says, going by its English words alone.

`ErrorOccurred`, `errMsg` and `HEALTH_OK` explain themselves once they are split into words. A word
belongs here only if it means the same in every product.
"""

import functools
import re
from enum import Enum, auto


class Tone(Enum):
    """How a word sounds. If a text has several tones, the first in this order counts."""

    BAD = auto()
    UNMET = auto()
    """A negated good word, as in NotReady."""
    WORKING = auto()
    WORRYING = auto()
    GOOD = auto()
    CLEARED = auto()
    """A negated bad word, as in NoErrors."""
    NONE = auto()


_TONES = {
    Tone.BAD: re.compile(
        "fail(s|ed|ing|ures?)?|err(ors?|ored)?|fatal|critical|red|broken|crash(ed|ing)?|lost|down"
        "|degraded|stalled|stuck|deadlock|blocked|abort(ed)?|terminal|faulted|corrupt(ed|ion)?"
        "|problems?|unable"
        "|invalid|misconfigured|mismatch|conflict(ed|ing)?|missing|dangling|insufficient"
        "|denied|reject(ed|ion)|refused|forbidden|exceeded|expired|timeout|timedout|backoff"
        "|un(healthy|reachable|recoverable|authorized|schedulable|successful)"
    ),
    Tone.UNMET: re.compile(
        "un(ready|available|bound|resolved|synced)|offline|outofsync|pressure|cancell?ed"
    ),
    Tone.WORKING: re.compile(
        "pending|queued|progress(ing)?|waiting|rolling"
        "|(re)?(concil|creat|updat|provision|initiali[sz]|install|upgrad|start|deploy|scal|siz"
        "|stor|sync|issu|expand|migrat|prepar|build|configur|apply|bootstrapp|process)ing"
    ),
    Tone.WORRYING: re.compile("warn(ings?)?|yellow|partial(ly)?|unknown|inconclusive"),
    Tone.GOOD: re.compile(
        "ready|healthy|available|operational|online|green|ok|normal|valid|uptodate|insync"
        "|succeeded|success(ful|fully)?|pass(ed)?|complete|completed|done|finished|running|active"
        "|accepted|admitted|approved|bound|connected|established|programmed|registered|resolved"
        "|applied|configured|created|deployed|exists|initiali[sz]ed|installed|issued|provisioned"
        "|reconciled|synced|synchroni[sz]ed"
    ),
}
_NEGATIONS = ("not", "no", "non", "never", "cannot", "without")
_TURNED_ROUND = {
    Tone.BAD: Tone.CLEARED,
    Tone.UNMET: Tone.CLEARED,
    Tone.WORRYING: Tone.CLEARED,
    Tone.GOOD: Tone.UNMET,
}
_PHRASES = re.compile(r"\b(up to date|out of sync|in sync|timed out|back off)\b")
_HARMLESS_DOWN = re.compile(r"\b(scal(?:e|ed|ing)|shut(?:ting)?|tear(?:ing)?|cool|step) down\b")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_TEXT = 200


@functools.lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """Split camelCase, SNAKE_CASE or a sentence into lower-case words."""
    spaced = " ".join(_WORD.findall(text[:_LONGEST_TEXT])).lower()
    spaced = _HARMLESS_DOWN.sub(r"\1", spaced)
    return tuple(_PHRASES.sub(lambda phrase: phrase[0].replace(" ", ""), spaced).split())


@functools.lru_cache(maxsize=4096)
def tone_of(text: str) -> Tone:
    """Return the tone of a text. A negation reverses the next word that has a tone."""
    tones, is_negated = [Tone.NONE], False
    for word in words_of(text):
        tone = next((tone for tone, words in _TONES.items() if words.fullmatch(word)), None)
        if word in _NEGATIONS:
            is_negated = True
        elif tone is not None:
            tones.append(_TURNED_ROUND.get(tone, Tone.NONE) if is_negated else tone)
            is_negated = False
    return min(tones, key=lambda tone: tone.value)


def has_word(text: str, *words: str) -> bool:
    return not set(words).isdisjoint(words_of(text))


def is_denial(text: str) -> bool:
    """Tell whether a text sounds bad by its "not" or "cannot" alone.

    This catches "credentials are not set", although kstale does not know the word "set".
    """
    is_harmless = has_word(text, "required", "needed", "applicable", "enabled", "started", "yet")
    return has_word(text, "not", "cannot") and not is_harmless
