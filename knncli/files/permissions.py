"""Keep a new file from people who could not read the files that it was made from."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PRIVATE, GROUP, OTHERS = 0o600, 0o060, 0o006


def mode_as_private_as(sources: Iterable[str], destination: str) -> int:
    """The mode to create it with, before the umask. Who can read a pipe's source is unknown."""
    final = Path(os.path.realpath(destination))
    paths = {Path(os.path.realpath("/dev/stdin" if path == "-" else path)) for path in sources}
    # A folder that also holds the new file keeps the same people out of both.
    folders = {folder for path in paths for folder in path.parents} - set(final.parents)
    with suppress(OSError, AttributeError):
        if all(path.is_file() for path in paths):
            home, mode = final.parent.stat(), PRIVATE | GROUP | OTHERS
            group = home.st_gid if home.st_mode & stat.S_ISGID else os.getegid()
            for path in paths | folders:
                found, needed = path.stat(), stat.S_IROTH if path in paths else stat.S_IXOTH
                for_group = found.st_mode >> 3 & needed
                if not (for_group and found.st_mode & needed):
                    mode &= PRIVATE | GROUP if for_group and found.st_gid == group else PRIVATE
            return mode
    return PRIVATE
