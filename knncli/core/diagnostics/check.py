"""What every audit check gives."""

from dataclasses import dataclass

from knncli.core.arrays import Mask


@dataclass(frozen=True)
class RowCheck:
    """A check that flags rows."""

    issue: str  # its name in a row's list of issues
    flags: Mask

    @property
    def summary(self) -> float | None:
        """The figure that is reported, and that a gate can limit."""
        return float(self.flags.mean()) if len(self.flags) else None
