"""Starts the other runtimes' servers, and calls them. A call that is cancelled before its turn sends nothing."""

import asyncio
import itertools
import os
import signal
import socket
import sys

from benchmarks.peers.servers import LENGTH
from uav_sitl.namespaces import EDGE_ADDRESS, INTERFACES, drone_address
from uav_sitl.processes import free_port, spawn, wait_for


def start_server(cleanup, name, bench, *workload):
    """In the calling thread's network namespace. Returns its port."""
    port, credentials = free_port(), bench.edge.folder / "credentials"
    server = spawn(
        [sys.executable, "-m", "benchmarks.peers.servers", name, str(port), credentials, *workload],
        bench.folder / f"{name}.log",
    )
    cleanup.callback(server.wait)
    cleanup.callback(os.killpg, server.pid, signal.SIGKILL)

    def listening():
        with socket.socket() as sock:
            return not sock.connect_ex(("127.0.0.1", port))

    wait_for(listening, name, 120)
    return port


async def gabriel(host, port):
    from gabriel_client.gabriel_client import InputProducer
    from gabriel_client.zeromq_client import ZeroMQClient
    from gabriel_protocol.v1 import gabriel_pb2

    frames, answers, numbers = asyncio.Queue(), {}, itertools.count(1)

    async def produce():
        while (frame := await frames.get())[1].cancelled():
            pass
        answers[next(numbers)] = frame[1]
        return gabriel_pb2.InputFrame(payload_type=gabriel_pb2.PayloadType.IMAGE, byte_payload=frame[0])

    def consume(result):
        if not (answer := answers.pop(result.frame_id)).cancelled():
            answer.set_result(result.bytes_result)

    async def call(payload):
        frames.put_nowait((payload, answer := asyncio.get_running_loop().create_future()))
        return await answer

    def skip_waiting():
        while not frames.empty():
            frames.get_nowait()[1].cancel()

    client = ZeroMQClient(f"tcp://{host}:{port}", [InputProducer(produce, ["local_engine"])], consume, free_port())
    call.running, call.skip_waiting = asyncio.create_task(client.launch_async()), skip_waiting
    return call


async def streams(**where):
    """Length-prefixed requests and replies on one kept connection."""
    reader, writer = await asyncio.open_connection(**where)
    turn = asyncio.Lock()

    async def exchange(payload):
        try:
            writer.write(LENGTH.pack(len(payload)) + payload[: 1 << 18])
            for at in range(1 << 18, len(payload), 1 << 18):
                await writer.drain()
                writer.write(memoryview(payload)[at : at + (1 << 18)])
            return await reader.readexactly(*LENGTH.unpack(await reader.readexactly(LENGTH.size)))
        finally:
            turn.release()

    async def call(payload):
        await turn.acquire()
        return await asyncio.shield(exchange(payload))

    call.writer = writer
    return call


def allow_mptcp(bench):
    """A second subflow over LTE, as the kernel's documentation sets one up."""
    for namespace in bench.namespaces.values():
        namespace.ip("mptcp limits set subflows 2 add_addr_accepted 2")
    bench.namespaces["drone-1"].ip(f"mptcp endpoint add {drone_address(1, 'lte')} dev {INTERFACES['lte']} subflow")


async def mptcp(port):
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.connect((EDGE_ADDRESS, port))
    return await streams(sock=sock)
