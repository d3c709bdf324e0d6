import contextlib
import socket
from unittest.mock import Mock

import pytest

from benchmarks.browser import free_address
from benchmarks.served import ServedPage
from uav_runtime.edge import page_process
from uav_runtime.report.web import connections
from uav_runtime.report.web.server import MAX_BODY_BYTES, ROUTES
from uav_runtime.system import page_link


@pytest.fixture
def off_loopback(monkeypatch):
    """The test's loopback address stands in for one on the team's network."""
    monkeypatch.setattr(page_link, "is_loopback", lambda host: False)


@pytest.fixture
def guarded(off_loopback, served):
    return served


def cookie_from(page):
    reply = page.get(f"/?key={page.link.secret}")
    assert (reply.status, reply.headers["Location"]) == (303, "/")
    assert "HttpOnly" in reply.headers["Set-Cookie"] and page.link.secret not in reply.headers["Set-Cookie"]
    return reply.headers["Set-Cookie"].split(";")[0]


def connect(page, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", page.link.port), 30, (source, 0))


def test_a_foreign_host_header_is_refused(served):
    for host in ("localhost:80", "127.0.0.1", "[::1]:8080"):
        assert served.get("/metrics", Host=host)[:2] == (200, b"up 1")
    for host in ("example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", "", "["):
        assert served.get("/fleet", Host=host).status in (400, 403)


def test_the_page_may_load_nothing_foreign_and_may_not_be_framed(served):
    for path in ("/", "/fleet", "/nothing"):
        policy = served.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_only_the_page_itself_can_act(served):
    done = []
    served.commands["act"] = done.append
    for headers in (
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{served.link.port + 1}"},
        {"Sec_Fetch_Site": "same-site"},
        {"Content_Type": "text/plain"},
        {"Content_Type": "application/x-www-form-urlencoded"},
        {"Content_Type": ""},
    ):
        assert served.post("/edge/act", {}, **headers).status in (403, 415), headers
    assert served.get("/edge/act").status == 405 and not done
    assert served.post("/edge/act", {}, Origin=served.url.rstrip("/"), Sec_Fetch_Site="same-origin").status == 200
    assert done == [{}]


def test_another_site_may_link_to_the_page_but_not_load_from_it(served):
    def status(path, kind):
        return served.get(path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest=kind).status

    assert [status("/", "document"), status("/", "iframe"), status("/fleet", "script")] == [200, 403, 403]


def test_off_loopback_every_route_but_the_metrics_needs_the_secret(guarded):
    routes = [route for route in ROUTES if route.path != "/metrics"]
    assert len(routes) > 5
    for route in routes:
        path = route.path.partition("{")[0] + "?key=guess"
        reply = guarded.get(path) if route.method == "GET" else guarded.post(path, {})
        assert reply.status == 401 and "link" in reply.text, route
    assert guarded.get("/metrics").status == 200
    assert guarded.get("/fleet", Authorization="Bearer é").status == 401
    assert guarded.get("/fleet", Authorization=f"Bearer {guarded.link.secret}").status == 200


def test_the_link_and_its_cookie_outlast_a_restart_until_the_secret_is_deleted(off_loopback, tmp_path):
    address = free_address()
    with ServedPage(tmp_path, address) as page:
        cookie, links = cookie_from(page), page.link.for_viewers()
    assert (tmp_path / "page.json").stat().st_mode & 0o077 == 0
    with ServedPage(tmp_path, address) as page:
        assert page.get("/fleet", Cookie=cookie).status == 200 and page.link.for_viewers() == links
    (tmp_path / "page.json").unlink()
    with ServedPage(tmp_path, address) as page:
        assert page.get("/fleet", Cookie=cookie).status == 401


def test_a_secret_that_was_blanked_is_made_anew(off_loopback, tmp_path):
    (tmp_path / "page.json").write_text('{"url": "http://127.0.0.1:7480/", "secret": "", "host": "127.0.0.1"}')
    with ServedPage(tmp_path) as page:
        assert page.get("/?key=").status == 401 and cookie_from(page)


def test_a_cookie_works_only_from_the_address_that_it_was_given_to(guarded):
    request = f"GET /fleet HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie_from(guarded)}\r\n\r\n".encode()
    for source, status in (("127.0.0.1", b"200"), ("127.0.0.2", b"401")):
        with connect(guarded, source) as sock:
            sock.sendall(request)
            assert sock.recv(100).split()[1] == status


@pytest.mark.parametrize(("mode", "shown"), [(0o600, True), (0o640, False), (0o644, False)])
def test_the_link_is_printed_only_where_others_cannot_read_it(off_loopback, tmp_path, caplog, mode, shown):
    path, link = tmp_path / "log", page_link.PageLink("http://127.0.0.1:7480/", "SECRET", "127.0.0.1")
    with path.open("w") as log, contextlib.redirect_stderr(log), caplog.at_level("INFO"):
        path.chmod(mode)
        page_process.show_secret_links(link)
    assert ("http://127.0.0.1:7480/?key=SECRET" in path.read_text()) == shown and "SECRET" not in caplog.text


def test_a_body_past_the_limit_is_refused_before_it_is_sent(served):
    assert served.post("/edge/fleet", b"", Content_Length=str(MAX_BODY_BYTES + 1)).status == 413


def test_idle_callers_make_way_for_viewers(served, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4)
    request = b"HEAD /fleet HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with contextlib.ExitStack() as stack:
        viewer = stack.enter_context(connect(served))
        viewer.sendall(request)
        assert b" 200 " in viewer.recv(4096)
        idle = []
        for _ in range(8):
            idle.append(stack.enter_context(connect(served)))
            assert served.get("/fleet").status == 200
        assert idle[0].recv(1) == b""
        viewer.sendall(request)
        assert b" 200 " in viewer.recv(4096)


def test_callers_who_come_together_are_not_taken_for_the_oldest(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4)
    limit, server = connections.Connections(), Mock(side_effect=Mock, connections=[])
    for count in (1, 1, 2, 1):  # Those that are accepted together are listed only afterwards.
        server.connections += [limit.new(server) for _ in range(count)]
    server.connections.pop(0).force_close.assert_called_once()
    limit.new(server)
    assert [each.force_close.called for each in server.connections] == [True, False, False, False]
