"""The Dask worker, which runs the networks on one device."""
