"""Install packages from conda-forge: python conda.py PREFIX CACHE PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def install(prefix, cache, *packages):
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # rattler's threads are still running, and can crash an interpreter that shuts down.
    os._exit(0)
