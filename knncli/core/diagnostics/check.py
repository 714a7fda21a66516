"""What every audit check gives."""

from dataclasses import dataclass

from knncli.core.arrays import Mask


@dataclass(frozen=True)
class RowCheck:
    """A check that flags rows."""

    issue: str  # its name in a row's list of issues
    flags: Mask

    def figure(self, counted: Mask) -> float:
        """The share of all rows that are flagged and count. A gate can limit it."""
        return float((self.flags & counted).mean())
