"""What the user's options ask of each column of the training table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from knncli.errors import UsageError, quoted
from knncli.options import Columns, Selection
from knncli.table.batch import Origin
from knncli.table.infer.column_names import has_id_name
from knncli.table.names import is_unnamed, match_names

TIME = "the --time column"
# What pandas calls an index in Parquet, and one that was read back from CSV as a column.
_SAVED_INDEX = r"__index_level_\d+__|Unnamed: 0(\.\d+)*"


def named_columns(options: Columns, selection: Selection) -> tuple[str, ...]:
    single = [
        name
        for name in (options.target, selection.group, selection.time, selection.row_weight)
        if name
    ]
    return (*single, *options.features, *options.ignore, *options.id, *options.categorical)


@dataclass(frozen=True)
class Roles:
    """Every name here is spelled as in the header."""

    header: Sequence[str]
    target: str | None
    group: str | None
    time: str | None  # only tuning may use it as a feature, and then only its calendar parts
    row_weight: str | None
    ids: tuple[str, ...]
    forced: frozenset[str]  # features, even if they look like identifiers
    categorical: frozenset[str]
    excluded: dict[str, str]  # with the reason
    declared_categorical: frozenset[str]  # by the file itself
    index: frozenset[str]  # a DataFrame's
    features: tuple[str, ...]  # from --features

    @classmethod
    def of(cls, origin: Origin, options: Columns, selection: Selection) -> Roles:
        header = origin.located.header
        own = match_names(named_columns(options, selection), header)
        target, group, time = (
            own.get(name or "") for name in (options.target, selection.group, selection.time)
        )
        row_weight = own.get(selection.row_weight or "")
        features, ignored, ids, categorical = (
            tuple(dict.fromkeys(own[name] for name in names))
            for names in (options.features, options.ignore, options.id, options.categorical)
        )
        for flag, names in (
            ("--features", features),
            ("--ignore", ignored),
            ("--id", ids),
            ("--group", [group]),
            ("--time", [time]),
            ("--row-weight", [row_weight]),
        ):
            if target and target in names:
                raise UsageError(f"The target {quoted(target)} cannot also be in {flag}.")

        chosen = set(features)
        excluded = {name: "not in --features" for name in header if chosen and name not in chosen}
        excluded |= {name: "the --group column" for name in [group] if name and name not in chosen}
        excluded |= dict.fromkeys(ignored, "in --ignore")
        excluded |= {name: "identifier, from --id" for name in ids if name not in chosen}
        if time and not selection.tune:
            excluded.setdefault(time, TIME)
        excluded |= {name: "the --row-weight column" for name in [row_weight] if name}
        excluded.pop(target or "", None)
        forced = frozenset(features + categorical)
        saved_index = (name for name in header if re.fullmatch(_SAVED_INDEX, name))
        index = frozenset([*takewhile(is_unnamed, header), *saved_index, *origin.index])
        return cls(
            header,
            target,
            group,
            time,
            row_weight,
            ids,
            forced,
            frozenset(categorical),
            excluded,
            origin.categorical,
            index,
            features,
        )

    @property
    def candidates(self) -> list[str]:
        return [name for name in self.header if name != self.target and name not in self.excluded]

    @property
    def bystanders(self) -> list[str]:
        """Columns outside --features that may still name the rows."""
        spare = [name for name, reason in self.excluded.items() if reason == "not in --features"]
        return [] if self.ids else [name for name in spare if has_id_name(name)]
