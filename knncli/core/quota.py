"""The cores that a container may use, which it can see more of than it is given."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path

_LIMITS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # in cgroups 2 and 1


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The least along this process's control groups, rounded up."""
    quotas = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            mount, own = (
                root / "sys/fs/cgroup" / ("cpu" if controllers else ""),
                Path(group.lstrip("/")),
            )
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such group here, or 'max'
                    texts = (
                        (mount / folder / name).read_text() for name in _LIMITS[bool(controllers)]
                    )
                    quota, period = map(int, " ".join(texts).split())
                    quotas += [math.ceil(quota / period)] * (quota > 0)
    return min(quotas, default=None)
