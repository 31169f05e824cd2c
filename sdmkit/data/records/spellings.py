"""Which names are spellings of one name: with an author, underscores or other capitals.

Nothing is looked up. Synonyms and typing errors stay apart, and so do subspecies, hybrids and
names such as "Carex sp. 1" and "Carex sp. 2".
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable

from sdmkit.core.names import list_names
from sdmkit.data.records.columns import name_key

#: For each species with several spellings, the name that it gets and those spellings.
type MergedNames = dict[str, list[str]]

_SMALL, _CAPITAL = "a-zß-öø-ÿ", "A-ZÀ-ÖØ-ÞČŁŠŽ"
_NO_EPITHET = r"(?:spp?|cf|aff|nr|indet|species|morpho\w*|type|group|clade|form|var|subsp)\b"
_BINOMIAL = re.compile(
    rf"(?P<genus>[A-Za-z][{_SMALL}]+)(?: \([A-Z][a-z]+\))?[ .]"
    rf"(?P<epithet>(?:× ?|x )?(?!{_NO_EPITHET})[{_SMALL}-]{{2,}})(?P<rest>[ ,].*)?"
)
_PARTICLE = r"(?:(?:d[aeiu]|de[lnr]|v[ao]n|l[ae]|ter) |d')"
_RANK = (
    r"(?i:aggr?|complex|group|gr|hybrid|hybr?|subsp|ssp|spp?|var|forma?|cv|cf|aff|sect|type|clade"
    r"|sensu|s\. ?(?:l|s|lat|str))(?!\w)"
)
_SURNAME = rf"{_PARTICLE}*(?!{_RANK})(?:[{_CAPITAL}](?:[A-Z]?\.|'?[^\W\d{_CAPITAL}])[\w.'’-]*|L\b)"
_YEAR = r"(?:1[7-9]|20)\d\d\b"
# After an author, "f." means the son, unless the name of a form follows.
_LINK = r"(?:&|et|and|ex|in|al\.|fil\.|f\.(?! [a-z]{3}))(?![a-z])"
_AUTHORS = re.compile(
    rf",? [(\[]?(?:{_SURNAME}|{_YEAR}|[a-z]+, {_YEAR})"
    rf"(?:[ ,()\[\]]+(?:{_SURNAME}|{_YEAR}|{_LINK}))*[)\]]?(?= |$)"
)
_SIGN_OF_AUTHORS = re.compile(rf"[.&]|\b(?:L|ex|et)\b|[^\W\d],? {_YEAR}|\) \w")


def merge_spellings(names: Iterable[str]) -> MergedNames:
    """The species that are spelled in several ways. A name with one spelling stays as it is."""
    groups: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    names = list(names)
    surnames = {
        surname
        for name in names
        for words in _AUTHORS.findall(name)
        if _SIGN_OF_AUTHORS.search(words)
        for surname in re.findall(r"[^\W\d]+", words)
    }
    for name in names:
        plain, remark = _without_authors(name, surnames)
        groups[_comparable(plain)][name] = plain, name_key(remark)
    merged = {}
    for group in groups.values():
        # "Salmo trutta (Lake)" and "Salmo trutta (River)" show that these words are no authors.
        if len({remark for _, remark in group.values()} - {""}) > 1:
            group = {name: parts for name, parts in group.items() if not parts[1]}
        if len(group) > 1:
            best = min((plain for plain, _ in group.values()), key=_oddness)
            merged[best] = sorted(group)
    _warn_of_possible_authors(groups)
    return merged


def _warn_of_possible_authors(groups: dict[str, dict[str, tuple[str, str]]]) -> None:
    unsure = [
        name
        for group in groups.values()
        for name, (plain, _) in group.items()
        if (parts := _BINOMIAL.fullmatch(plain)) and _AUTHORS.fullmatch(parts["rest"] or "")
        if _comparable(f"{parts['genus']} {parts['epithet']}") in groups
    ]
    if unsure:
        warnings.warn(
            f"Kept {list_names(unsure)} apart from the same name without its last words. If "
            "these are an author, remove them from the table.",
            stacklevel=2,
        )


def warn_of_merged_names(merged: MergedNames, stacklevel: int = 3) -> None:
    if merged:
        name, spellings = next(iter(merged.items()))
        others = f" Likewise for {list_names(list(merged)[1:])}." if len(merged) > 1 else ""
        warnings.warn(
            f"Read {list_names(spellings)} as one species, {name!r}.{others}", stacklevel=stacklevel
        )


def _without_authors(name: str, surnames: set[str]) -> tuple[str, str]:
    """The name alone, and any removed words that are not surely authors.

    A bare word, as in "Canis lupus Dingo", stays unless it is among the table's ``surnames``.
    """
    spaced = " ".join(name.replace("_", " ").split()) or name
    parts = _BINOMIAL.fullmatch(spaced.capitalize() if spaced.isupper() else spaced)
    if parts is None:
        return spaced, ""
    rest, remark = parts["rest"] or "", ""
    for match in reversed(list(_AUTHORS.finditer(rest))):
        words, after = match[0], rest[match.end() :]
        is_sure = (
            _SIGN_OF_AUTHORS.search(words)
            or words.strip(", ()") in surnames
            or re.match(r" (subsp|ssp|var)\b", after)
        )
        if is_sure or words.endswith((")", "]")):
            rest = rest[: match.start()] + after
            remark += "" if is_sure else words
    return f"{parts['genus'].capitalize()} {parts['epithet']}{rest}", remark


def _comparable(name: str) -> str:
    # In a code such as "CaCa" or "CAca", the capitals may carry a meaning.
    if " " not in name and name not in (name.upper(), name.capitalize()):
        return name
    name = re.sub(r" (subsp|ssp)\.? (?=[a-z]{3})", " ", name.lower())
    name = re.sub(r" (× ?|x )", " × ", name)
    return re.sub(r" (spp?|var|agg|cf|aff)(\. ?| |(?=\d)|$)", r" \1. ", name)


def _oddness(name: str) -> tuple[bool, bool, int, str]:
    """Sorts "Abies alba" before "abies alba", and "subsp." before its shorter forms."""
    return name != name.capitalize(), "×" not in name, -len(name), name
