"""Which keys of a result name its fields. Others may be data, as in a salary for each person, and stay hidden."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from .search.words import words

IDENTIFIER = re.compile(r"[_@$]{0,2}[a-z][a-zA-Z]*\d?(?:[_-][a-zA-Z]+\d?)*")
HEADING = re.compile(r"[^\W\d]+\d?(?:[ -][^\W\d]+\d?){0,3}")
VOCABULARY = frozenset(
    re.findall(
        r"\w+",
        """
        account action active actual address age agent amount annual answer approved area args article assigned
        assignee at attachment attempt attendee attribute author available average avg balance bank barcode base batch
        billing birth birthday body booking branch brand budget bundle business buyer by byte capacity carrier category
        cc cent change channel charge child children city class client close closed code color colour column comment
        company completed condition confidence config contact content context contract coordinate cost count country
        coupon created credit currency current cursor customer daily data date day deadline debit default deleted
        delivery department dept description destination detail device difference direction discount display distance
        doc document domain done due duration edge email emp employee enabled end entries entry error estimate eur
        event expense expire expiry extension failed fee field file filename first flag folder forecast format frequency
        from full gbp gender goal grade gross group guid has hash header headline height high hire hired history hit
        host hour humidity id image in inactive income index info input inventory invoice ip is isbn issue item job key
        keyword kg kind km label language last lat latency latitude length level limit line link list lng local
        location log login lon longitude low manager margin market match max mean median member merchant message meta
        metadata method metric min minute mode model modified month monthly more ms msg name net new next no node note
        num number of offset ok old on open option order org organization origin out output owner page paid param parent
        part path payload payment payee per percent percentage period person phone place plan point policy port position
        postal postcode prev previous price priority product profile profit project properties property provider
        published purchase qty quantity quarter query question quota range rank rate rating ratio reading reason receipt
        recipient record ref reference region remaining reply request required response result revenue review role room
        row salary sale schema score second section segment seller sender sensor sent series service session setting
        severity share shipping site size sku slug snippet source speed spend spent stage start started state status
        step stock store street subject subtotal success sum summary supplier symbol table tag target task tax team temp
        temperature tenant term text threshold ticker ticket tier time timestamp timezone title to token topic total
        tracking transaction ts type uid unit updated uri url usage usd used user username uuid valid value variant vat
        vendor version volume warehouse warning week weight width x y year z zip zone
        """,
    )
)


def field_names(kinds: Mapping[Any, str], in_all: Collection[Any], *, are_rows: bool) -> list[Any]:
    """The keys that may be shown. `kinds` has the kind of each one's values; `in_all` are in every dict.

    A key made of common field words tells nothing of the data. Any other is shown only as part of what is
    plainly a record. `are_rows` is true of a table, and of dicts in a list.
    """
    common = [key for key in kinds if is_common(key)]
    common += compounds([key for key in kinds if key not in common and key in in_all])
    rare = [key for key in kinds if key not in common]
    is_mixed = len(set(kinds.values())) > 1
    if len(rare) >= len(common) + are_rows and not is_mixed:
        return []  # A lookup, in which "max" may be a person.
    endings = set(map(ending, common))
    is_record = are_rows or not endings.isdisjoint({"id", "name"})
    if not (is_record and all(map(is_identifier, rare))):
        return [key for key in kinds if key in common]
    # A pivot has figures of one kind under each person, product or month.
    alike = Counter(kinds[key] for key in rare if kinds[key] != "str" and "id" not in endings)
    return [key for key in kinds if key in common or (key in in_all and alike[kinds[key]] < 2)]


def compounds(keys: list[Any]) -> list[str]:
    """Keys such as `rainfall_total`. Several with one ending may be a total for each person."""
    endings = {key: ending(key) for key in keys if is_identifier(key) and is_common(ending(key))}
    counts = Counter(endings.values())
    return [key for key, end in endings.items() if counts[end] == 1 or end in ("id", "name", "at")]


def ending(key: str) -> str:
    return next((word for word in reversed(words(key)) if not word.isdigit()), "")


def is_identifier(key: Any) -> bool:
    return isinstance(key, str) and len(key) <= 40 and IDENTIFIER.fullmatch(key) is not None


def is_common(key: Any) -> bool:
    if not (is_identifier(key) or (isinstance(key, str) and len(key) <= 40 and HEADING.fullmatch(key))):
        return False
    return all(
        word in VOCABULARY or word.removesuffix("s") in VOCABULARY or word.isdigit() for word in words(key)
    )
