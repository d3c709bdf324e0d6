"""Runs the page's server as a child process, and answers what it asks of the edge."""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
import stat
import sys
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.report.web.channel import Channel, Commands, PageSetup, answer_questions
from uav_runtime.system import service
from uav_runtime.system.address import join_address, split_address
from uav_runtime.system.page_link import PageLink, read_link, write_link
from uav_runtime.transport.listen import listen
from uav_runtime.workloads.process import WorkerProcess

log = logging.getLogger(__name__)

PAGE_PORTS = range(7480, 7580)
RESTART_S = 1.0
ENDING_S = 3.0  # for it to close the store, before it is killed


class PageProcess:
    """It outlasts a reload, so that open pages keep their place.

    The edge holds the listening socket, so a viewer only waits while the process is started again.
    """

    def __init__(self) -> None:
        self._setup: PageSetup | None = None
        self._commands: Commands = {}
        self._answering, self._ending = asyncio.Event(), asyncio.Event()
        self._channel: Channel | None = None
        self._running: asyncio.Task[None] | None = None

    async def open(self, config: EdgeConfig, commands: Commands) -> PageLink:
        """Call it at the start, and after each reload."""
        old = self._setup
        if old and (old.config.page, old.config.state_dir) == (config.page, config.state_dir):
            self._setup = PageSetup(config, old.link)
            if self._channel:
                self._channel.send(self._setup)
        else:
            await self.close()
            try:
                listener, link = open_listener(config)
            except UserError as error:
                if old is None:
                    raise
                log.error("%s; the page stays where it was", error)  # The drones must not lose their edge for this.
                config = replace(config, page=old.config.page)
                listener, link = open_listener(config)
            self._setup = PageSetup(config, link)
            self._ending.clear()
            self._running = asyncio.create_task(self._keep_running(listener))
        self._commands = commands
        self._answering.set()
        return self._setup.link

    def pause(self) -> None:
        """Until the next `open`, questions wait."""
        self._answering.clear()
        self._commands = {}

    async def close(self) -> None:
        if running := self._running:
            self._running = None
            self._ending.set()
            if self._channel and self._channel.heard:  # One that is still starting has nothing to close.
                self._channel.finish()
                await asyncio.wait([running], timeout=ENDING_S)
            running.cancel()
            await asyncio.wait([running])

    async def _keep_running(self, listener: socket.socket) -> None:
        with listener:
            while not self._ending.is_set():
                try:
                    how = await self._run_once(listener)
                except TimeoutError:
                    how = "it hung, and was killed"
                except (OSError, *MALFORMED) as error:  # It could not start, or sent what cannot be read.
                    how = repr(error)
                if not self._ending.is_set():
                    log.error("the page's process ended (%s), and is started again", how)
                    await service.wait_at_most(self._ending, RESTART_S)

    async def _run_once(self, listener: socket.socket) -> str:
        process = WorkerProcess(1, "uav_runtime.report.web", [listener])
        try:
            with contextlib.closing(await Channel.over(process.channel.dup())) as self._channel:
                if self._setup and not self._ending.is_set():
                    self._channel.send(self._setup)
                    await answer_questions(self._channel, self._current_commands)
        finally:
            self._channel = None
            how = await process.end()
        return how

    async def _current_commands(self) -> Commands:
        await self._answering.wait()
        return self._commands


def open_listener(config: EdgeConfig) -> tuple[socket.socket, PageLink]:
    """Also writes down where it listens, for the command line."""
    for address in [config.page] if config.page else [f"127.0.0.1:{port}" for port in PAGE_PORTS]:
        host, port = split_address(address)
        try:
            listener = listen(host, port)
        except UserError as error:
            failure = error
        else:
            url = f"http://{join_address({'0.0.0.0': '127.0.0.1', '::': '::1'}.get(host, host), port)}/"
            return listener, _kept_link(Path(config.state_dir), url, host)
    raise UserError(f"cannot serve the page: {failure}") from failure


def show_secret_links(link: PageLink) -> None:
    """The secret is never logged: a journal, a pipe or a shared file may be read by others."""
    if not link.needs_secret:
        return
    if _only_for_us(sys.stderr):
        print(*(f"Open the page at {each}" for each in link.for_viewers()), sep="\n", file=sys.stderr, flush=True)
    else:
        log.info("the page needs its secret link, which `uav-runtime status` shows, given the edge's config")


def _only_for_us(output: TextIO) -> bool:
    mode = os.fstat(output.fileno()).st_mode
    return output.isatty() or (stat.S_ISREG(mode) and not mode & (stat.S_IRGRP | stat.S_IROTH))


def _kept_link(state_dir: Path, url: str, host: str) -> PageLink:
    link = PageLink(url, secrets.token_urlsafe(16), host)
    try:
        if old := read_link(state_dir):
            link = PageLink(url, old.secret, host)
        if link != old:
            write_link(state_dir, link)
    except OSError as error:
        log.error(
            "cannot keep the page's link in %s, so commands may not find this edge: %s", state_dir, error.strerror
        )
    return link
