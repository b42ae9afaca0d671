"""A generated German-English corpus for demonstrations and tests. No line of it is real text.

A small grammar inflects articles, adjectives, nouns and verbs, and forms compounds. Every validation and test
sentence has a compound that no training sentence has, so a model must translate it from its parts.
"""

import random
from itertools import product

from .lines import Pair, Reading
from .splits import TEST, TRAIN, VALIDATION, Split

SIZES = {TRAIN: 8000, VALIDATION: 200, TEST: 200}

# German singular, plural and gender, then English singular and plural.
_PEOPLE = """Bäcker Bäcker m baker bakers, Frau Frauen f woman women, Kind Kinder n child children,
    Lehrer Lehrer m teacher teachers, Ärztin Ärztinnen f doctor doctors, Mädchen Mädchen n girl girls,
    Gast Gäste m guest guests, Tante Tanten f aunt aunts"""
_THINGS = """Kiste Kisten f box boxes, Tisch Tische m table tables, Haus Häuser n house houses,
    Lampe Lampen f lamp lamps, Stuhl Stühle m chair chairs, Boot Boote n boat boats, Tür Türen f door doors,
    Korb Körbe m basket baskets, Buch Bücher n book books, Tasche Taschen f bag bags, Turm Türme m tower towers,
    Bild Bilder n picture pictures, Brücke Brücken f bridge bridges, Schrank Schränke m cupboard cupboards,
    Fenster Fenster n window windows, Flasche Flaschen f bottle bottles, Hut Hüte m hat hats,
    Dach Dächer n roof roofs, Uhr Uhren f clock clocks, Wagen Wagen m cart carts"""
_MODIFIERS = """Holz wood, Glas glass, Stein stone, Papier paper, Garten garden, Winter winter, Sommer summer,
    Küchen kitchen, Schul school, Gold gold, Silber silver, Wasser water, Stadt city, Dorf village, Eisen iron,
    Reise travel, Markt market, Berg mountain, Fluss river, Nacht night"""
_ADJECTIVES = "alt old, neu new, klein small, groß big, schön beautiful, ruhig quiet, rot red, grün green"
_VERBS = "such seek, kauf buy, mal paint, verkauf sell, lieb love, brauch need, zeig show, bau build"
_ARTICLES = {"m": ("der", "den"), "f": ("die", "die"), "n": ("das", "das")}


def demo_splits(reading: Reading) -> dict[str, Split]:
    if set(reading.languages) != {"de", "en"}:
        raise ValueError("the demo corpus is German and English; use --src de --tgt en, or the reverse")
    chance = random.Random(0)
    compounds = [
        [first + one.lower(), first + many.lower(), gender, f"{english} {thing}", f"{english} {things}"]
        for (first, english), (one, many, gender, thing, things) in product(_entries(_MODIFIERS), _entries(_THINGS))
    ]
    chance.shuffle(compounds)
    objects = {TRAIN: compounds[60:] + 4 * _entries(_THINGS), VALIDATION: compounds[:30], TEST: compounds[30:60]}

    def split(name: str) -> Split:
        pairs = [_sentence(objects[name], chance) for _ in range(SIZES[name])]
        oriented = pairs if reading.languages[0] == "de" else [(english, german) for german, english in pairs]
        return Split("the generated demo corpus", lambda: ("demo", name), lambda: oriented)

    return {name: split(name) for name in SIZES}


def _entries(table: str) -> list[list[str]]:
    return [entry.split() for entry in table.split(",")]


def _sentence(objects: list[list[str]], chance: random.Random) -> Pair:
    plural = chance.random() < 0.4
    who = _phrase(chance.choice(_entries(_PEOPLE)), plural, is_object=False, chance=chance)
    what = _phrase(chance.choice(objects), chance.random() < 0.4, is_object=True, chance=chance)
    stem, verb = chance.choice(_entries(_VERBS))
    german, english = (stem + "en", verb) if plural else (stem + "t", verb + "s")
    if chance.random() < 0.3:  # The German verb stays second.
        return f"Heute {german} {who[0]} {what[0]}.", f"Today {who[1]} {english} {what[1]}."
    return f"D{who[0][1:]} {german} {what[0]}.", f"T{who[1][1:]} {english} {what[1]}."


def _phrase(noun: list[str], plural: bool, is_object: bool, chance: random.Random) -> Pair:
    article = "die" if plural else _ARTICLES[noun[2]][is_object]
    german, english = [article, noun[plural]], ["the", noun[3 + plural]]
    if chance.random() < 0.5:
        stem, adjective = chance.choice(_entries(_ADJECTIVES))
        german.insert(1, stem + ("en" if plural or article == "den" else "e"))
        english.insert(1, adjective)
    return " ".join(german), " ".join(english)
