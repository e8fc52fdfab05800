"""Fit one model from several processes, each of which holds only its own rows.

With no arguments this starts two processes on 127.0.0.1. On a cluster, run it once on each host:

    python two_hosts.py COORDINATOR:PORT PROCESSES RANK
"""

import os
import socket
import subprocess
import sys

import jax
import numpy as np

import matcalc as mc


def own_rows(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of one process. Their number differs from process to process."""
    rng = np.random.default_rng(rank)
    X = rng.normal(loc=rank, size=(10_000 + 1_234 * rank, 3))
    return X, 4 + X @ [1.0, -2.0, 0.5] + rng.normal(size=len(X))


def work(address: str, processes: int, rank: int) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize(
        address,
        processes,
        rank,
        coordinator_bind_address=address,  # The default is every interface.
        cluster_detection_method="deactivate",
    )
    X, y = own_rows(rank)
    rows = mc.shard_rows(X, y)
    fit = mc.least_squares(rows.X, rows.y, weights=rows.weights)
    coefficients = np.array2string(np.asarray(fit.coef), precision=12)
    print(f"process {rank} holds {len(X)} of {fit.rows} rows: coefficients {coefficients}")
    jax.distributed.shutdown()


def launch() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}  # Two processes cannot share one GPU.
    workers = [
        subprocess.Popen([sys.executable, __file__, address, "2", str(rank)], env=environment)
        for rank in range(2)
    ]
    try:
        return max(abs(worker.wait()) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(launch())
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    work(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
