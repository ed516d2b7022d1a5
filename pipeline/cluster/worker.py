"""The program that each worker of the embedded cluster runs."""

import asyncio
import logging
from typing import Any

from msf.pipeline.children import connect_to_parent


async def serve(address: str, cpus: int, config: dict[str, Any], options: dict[str, Any]) -> None:
    import dask
    from distributed import Worker

    dask.config.set(config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    async with Worker(address, **options) as worker:
        worker.msf_cpus = cpus
        await worker.finished()


if __name__ == "__main__":
    receive, _ = connect_to_parent()
    import torch  # noqa: F401 (loads while the scheduler starts)

    asyncio.run(serve(*receive()))
