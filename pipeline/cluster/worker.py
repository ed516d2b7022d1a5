"""The program that each worker of the embedded cluster runs."""

import asyncio
import gc
import importlib
import logging
from typing import Any

from msf.pipeline.cluster.children import connect_to_parent
from msf.pipeline.system.allocator import collect_garbage_seldom


async def serve(address: str, rank: int, config: dict[str, Any], options: dict[str, Any]) -> None:
    collect_garbage_seldom()
    import dask
    from distributed import Worker

    dask.config.set(config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    async with Worker(address, **options) as worker:
        worker.msf_rank = rank
        await worker.finished()


if __name__ == "__main__":
    receive, _ = connect_to_parent()
    for module in ("torch", "distributed"):  # while the scheduler starts
        importlib.import_module(module)
    gc.freeze()  # later collections need not search them either

    asyncio.run(serve(*receive()))
