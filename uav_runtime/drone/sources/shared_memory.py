"""Maps a client's frame."""

import asyncio
import fcntl
import mmap
import os
import socket

from uav_runtime.system.service import wait_at_most

WAIT_S = 10.0


async def receive_memory(sock: socket.socket) -> memoryview:
    """Raises OSError or ValueError."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, readable.set)
    try:
        await wait_at_most(readable, WAIT_S)
    finally:
        loop.remove_reader(sock)
    descriptors = socket.recv_fds(sock, 1, 1)[1]
    try:
        # Reading a mapping whose file has shrunk would kill the daemon.
        if not descriptors or not fcntl.fcntl(descriptors[0], fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK:
            raise ValueError("it is not a memfd sealed against shrinking")
        return memoryview(mmap.mmap(descriptors[0], 0, access=mmap.ACCESS_READ))
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
