"""Typing errors."""

from random import Random

_SHORTEST = 4  # A slip in a shorter word mostly gives another word.


def mistyped(word: str, random: Random) -> str:
    """With one inner letter dropped, doubled, changed, or swapped with the next."""
    if len(word) < _SHORTEST or not word.isalpha():
        return word
    place = random.randrange(1, len(word) - 1)
    own, following = word[place], word[place + 1]
    other = random.choice(word if word.isupper() else word.lower())
    slip = random.choice((following, own + own + following, other + following, following + own))
    return word[:place] + slip + word[place + 2 :]
