"""What a column's name says about it."""

import re

from knncli.table.names import is_unnamed

_ID_WORDS = ("id", "uuid", "guid")
_ROW_NAME = re.compile(r"idx|index|key|row([ _.]?(names?|no|num|number))?|#", re.IGNORECASE)
_CODE_WORDS = ("code", "zip", "zip5", "zipcode", "postcode", "postalcode", "plz", "fips", "sku")
# Ordinary words, unlike 'userid'.
_WORD_ENDING_IN_ID = re.compile(
    r".*(acid|paid|valid|humid|liquid|solid|fluid|lipid|rapid|hybrid|[a-z]{3}oid|covid|pyramid"
    r"|rigid|vivid|timid|resid|plasmid|aphid|orchid|madrid|squid|turbid|morbid|grid)"
    r"|(max|min|best|high|low|open|last|top|over|under|out)?bid"
    r"|aid|arid|avid|did|kid|lid|mid|raid|said|laid|maid|void|avoid|david|skid"
)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _is_named_id(parts: list[str]) -> bool:
    is_joined = parts[-1].endswith("id") and not _WORD_ENDING_IN_ID.fullmatch(parts[-1])
    return parts[0] in _ID_WORDS or is_joined


def is_row_name(name: str) -> bool:
    """Whether it would only number the rows as they stand."""
    return is_unnamed(name) or (name.lower() != "key" and bool(_ROW_NAME.fullmatch(name)))


def has_id_name(name: str) -> bool:
    """Whether values that all differ would name the rows."""
    return is_unnamed(name) or bool(_ROW_NAME.fullmatch(name)) or _is_named_id(words(name))


def has_code_name(name: str) -> bool:
    """Whether whole numbers would stand for things, rather than count them."""
    parts = words(name)
    is_amount = bool({"of", "per", "num", "n", "count"} & set(parts))  # as in lines_of_code
    return not is_amount and (parts[-1] in _CODE_WORDS or _is_named_id(parts))
