"""Running tasks on Dask: an embedded cluster, someone else's scheduler, or batch jobs."""
