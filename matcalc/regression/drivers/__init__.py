"""Run a summary over all the rows, wherever they are: on the host, a device or shards."""
