"""Client call to result on loopback, for us and the peers side by side: python -m benchmarks.round_trip

Needs the `bench` extra, and root for a network namespace. The workload returns its payload's length.
"""

import asyncio
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.peers import clients
from benchmarks.peers.servers import GRPC_OPTIONS, TRIVIAL
from uav_runtime.system import tls
from uav_sitl.bench import Bench
from uav_sitl.namespaces import Namespace
from uav_training.papers.claims import resamples

CALLS = {100_000: 200, 7_000_000: 10}  # in each round
ROUNDS = 25


def timed(call, payload, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        answer = call(payload)
        times.append(time.perf_counter() - began)
        assert int(answer) == len(payload)
    return times


async def timed_async(call, payload, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        answer = await call(payload)
        times.append(time.perf_counter() - began)
        assert int(answer) == len(payload)
    return times


def on_loop(loop, call):
    return lambda payload, count: loop.run(timed_async(call, payload, count))


def gabriel(port, credentials, cleanup):
    loop = cleanup.enter_context(asyncio.Runner())  # it cancels the client's task, which closes its ZeroMQ context
    return on_loop(loop, loop.run(clients.gabriel("127.0.0.1", port)))


def grpc_tls(port, credentials, cleanup):
    import grpc

    files = [(credentials / name).read_bytes() for name in (tls.AUTHORITY_FILE, tls.KEY_FILE, tls.CERTIFICATE_FILE)]
    options = [*GRPC_OPTIONS, ("grpc.ssl_target_name_override", tls.EDGE_ROLE), ("grpc.enable_http_proxy", 0)]
    channel = grpc.secure_channel(f"127.0.0.1:{port}", grpc.ssl_channel_credentials(*files), options)
    call = cleanup.enter_context(channel).unary_unary("/bench/run")
    return lambda payload, count: timed(call, payload, count)


def imagezmq_sender(port, credentials, cleanup):
    import imagezmq

    # A ZeroMQ context that is left to the garbage collector waits for ever for its socket to close.
    sender = cleanup.enter_context(imagezmq.ImageSender(f"tcp://127.0.0.1:{port}"))
    return lambda payload, count: timed(lambda data: sender.send_jpg("drone", data), payload, count)


def asyncio_tls(port, credentials, cleanup):
    context = tls.context(str(credentials), server=False)
    loop = cleanup.enter_context(asyncio.Runner())
    call = loop.run(clients.streams(host="127.0.0.1", port=port, ssl=context, server_hostname=tls.EDGE_ROLE))
    cleanup.callback(call.writer.transport.abort)
    return on_loop(loop, call)


PEERS = {
    "Gabriel over ZeroMQ, unencrypted": ("gabriel", gabriel),
    "gRPC with TLS, no worker process": ("grpc", grpc_tls),
    "imagezmq, unencrypted, no worker process": ("imagezmq", imagezmq_sender),
    "Bare asyncio TLS, no worker process": ("asyncio", asyncio_tls),
}


def measure():
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(cleanup.enter_context(Namespace("bench")).inside())
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = cleanup.enter_context(Bench(folder, radios=False, common=TRIVIAL))
        bench.start()
        client = cleanup.enter_context(bench.drones[0].client())
        runners = {
            "uav-runtime": lambda payload, count: timed(
                lambda data: client.run("trivial", data, route="wifi").output, payload, count
            )
        }
        for label, (name, connect) in PEERS.items():
            port = clients.start_server(cleanup, name, bench)
            runners[label] = connect(port, bench.drones[0].folder / "credentials", cleanup)
        medians = {(label, size): [] for label in runners for size in CALLS}
        for size, count in CALLS.items():
            payload = os.urandom(size)
            for _ in range(ROUNDS):  # in turns, so that a change in the machine's load falls on all alike
                for label, run in runners.items():
                    run(payload, count // 10)
                    medians[label, size].append(1000 * statistics.median(run(payload, count)))
                    time.sleep(0.1)
    return list(runners), medians


def main():
    labels, medians = measure()
    picks = resamples(ROUNDS)
    print(f"Median ms over {ROUNDS} rounds, and the median ratio to Gabriel in the same round (95 % interval)\n")
    print("| | 100 kB | 7 MB |\n|---|---|---|")
    for label in labels:
        cells = []
        for size in CALLS:
            ratios = np.divide(medians[label, size], medians[labels[1], size])
            low, high = np.percentile(np.median(ratios[picks], axis=1), [2.5, 97.5])
            cells.append(f"{np.median(medians[label, size]):.3g}, {np.median(ratios):.2f}× ({low:.2f}-{high:.2f})")
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
