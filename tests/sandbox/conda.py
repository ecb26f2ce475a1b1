"""Install packages from conda-forge: python conda.py PREFIX CACHE PLATFORM PACKAGE...

An empty PLATFORM is this machine's.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix, cache, platform, *packages):
    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    system = [] if platform else rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], packages, platforms=[target, "noarch"], virtual_packages=system
    )
    await rattler.install(
        records, prefix, cache_dir=cache, platform=target, show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # rattler's threads are still running, and can crash an interpreter that shuts down.
    os._exit(0)
