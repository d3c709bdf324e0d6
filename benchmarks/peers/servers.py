"""The other runtimes' servers, each set up as its own documentation shows. Usage: NAME PORT CREDENTIALS [WORKLOAD].

They listen on every address, so they are only ever started inside a network namespace.
"""

import asyncio
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uav_runtime.system import tls

LENGTH = struct.Struct("!I")
GRPC_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]
TRIVIAL = {"workloads": {"trivial": {"call": "benchmarks.peers.servers:trivial", "path": Path(__file__).parents[2]}}}


def trivial(payload):
    return len(payload)


def make_work(model):
    """What a task computes: its length, or the same ONNX workload that our edge runs, given as a JSON table."""
    if model is None:
        return lambda payload: str(trivial(payload)).encode()
    import msgspec

    from uav_runtime.config.workloads import WorkloadConfig
    from uav_runtime.workloads.base import Stop
    from uav_runtime.workloads.model import load

    workload = load(msgspec.json.decode(model, type=WorkloadConfig), threads=1, gpu=False)
    return lambda payload: msgspec.json.encode(workload.run(bytes(payload), Stop()))


def gabriel(port, credentials, model):
    from gabriel_protocol.v1 import gabriel_pb2
    from gabriel_server import cognitive_engine, local_engine

    class Engine(cognitive_engine.Engine):
        def __init__(self):
            self.work = make_work(model)

        def handle(self, input_frame, client_info):
            status = gabriel_pb2.Status(code=gabriel_pb2.StatusCode.SUCCESS)
            return cognitive_engine.Result(status, self.work(input_frame.byte_payload))

    local_engine.LocalEngine(Engine, input_queue_maxsize=60, port=port, num_tokens=2, use_zeromq=True).run()


def grpc_tls(port, credentials, model):
    import grpc

    work, folder = make_work(model), Path(credentials)
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: work(request))
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("bench", {"run": handler})], options=GRPC_OPTIONS
    )
    pair = ((folder / tls.KEY_FILE).read_bytes(), (folder / tls.CERTIFICATE_FILE).read_bytes())
    server.add_secure_port(
        f"127.0.0.1:{port}", grpc.ssl_server_credentials([pair], (folder / tls.AUTHORITY_FILE).read_bytes(), True)
    )
    server.start()
    server.wait_for_termination()


def imagezmq_hub(port, credentials, model):
    import imagezmq

    work, hub = make_work(model), imagezmq.ImageHub(f"tcp://127.0.0.1:{port}")
    while True:
        hub.send_reply(work(hub.recv_jpg()[1]))


def _streams(sock, context, model):
    work = make_work(model)

    async def serve(reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            while True:
                answer = work(await reader.readexactly(*LENGTH.unpack(await reader.readexactly(LENGTH.size))))
                writer.write(LENGTH.pack(len(answer)) + answer)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def main():
        await (await asyncio.start_server(serve, sock=sock, ssl=context, limit=1 << 20)).serve_forever()

    asyncio.run(main())


def asyncio_tls(port, credentials, model):
    _streams(socket.create_server(("127.0.0.1", port)), tls.context(credentials, server=True), model)


def mptcp(port, credentials, model):
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("", port))
    _streams(sock, None, model)


SERVERS = {"gabriel": gabriel, "grpc": grpc_tls, "imagezmq": imagezmq_hub, "asyncio": asyncio_tls, "mptcp": mptcp}

if __name__ == "__main__":
    name, port, credentials, *model = sys.argv[1:]
    SERVERS[name](int(port), credentials, model[0] if model else None)
