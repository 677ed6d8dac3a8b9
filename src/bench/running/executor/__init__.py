"""Where calls are made: on this machine, or on a Dask cluster."""
