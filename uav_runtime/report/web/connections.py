"""Limits the page's connections, so that callers who connect and wait cannot shut out the operator."""

import itertools

from aiohttp import web

MAX_CONNECTIONS = 200  # A browser opens six. macOS lets a process have 256 files.


class Connections:
    """At the limit the oldest stranger is closed, or else the viewer that has been idle the longest."""

    def __init__(self) -> None:
        self._turns = itertools.count()
        self._ranks: dict[web.RequestHandler, tuple[bool, int]] = {}  # whether it was admitted, and its last turn

    def new(self, server: web.Server) -> web.RequestHandler:
        # Of connections that are accepted together, the server lists none yet, so some get their rank only now.
        listed = (each for each in server.connections if each.transport)
        self._ranks = {each: self._ranks.get(each) or (False, next(self._turns)) for each in listed}
        excess = max(len(self._ranks) + 1 - MAX_CONNECTIONS, 0)
        for each in sorted(self._ranks, key=self._ranks.__getitem__)[:excess]:
            each.force_close()
        connection = server()
        self._ranks[connection] = False, next(self._turns)
        return connection

    def admitted(self, request: web.Request) -> None:
        self._ranks[request.protocol] = True, next(self._turns)
