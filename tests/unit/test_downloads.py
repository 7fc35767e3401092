"""The path for an address that is not the media server's, with loopback standing in for a public one."""

import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from bridge.clawchat import downloads

MEDIA = "https://media.invalid"


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(dict(self.headers))
        plain = f"http://localhost:{self.server.server_port}/file"
        location = {"/moved": "/file", "/circle": "/circle", "/downgrade": plain}.get(self.path)
        self.send_response(302 if location else int(self.path[1:]) if self.path[1:].isdigit() else 200)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"data")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("files.invalid").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        server.socket, server.seen, server.resolved = tls.wrap_socket(server.socket, server_side=True), [], []
        real = downloads.socket.getaddrinfo

        def resolve(host, *arguments, **options):
            server.resolved.append(host)
            return real("127.0.0.1", *arguments, **options)

        monkeypatch.setattr(downloads.socket, "getaddrinfo", resolve)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(site, path, host="files.invalid", seconds=600):
    chunks = []
    downloads.fetch(
        f"https://{host}:{site.server_port}{path}", MEDIA, chunks.append, time.monotonic() + seconds
    )
    return b"".join(chunks)


def test_a_name_that_resolves_to_a_private_address_is_never_dialled(site):
    with pytest.raises(downloads.NotFetched, match="not public"):
        fetch(site, "/file")
    assert site.seen == []


def test_it_connects_to_the_address_that_it_judged_and_checks_the_name(site, monkeypatch):
    monkeypatch.setattr(downloads, "is_public", "127.0.0.1".__eq__)
    assert fetch(site, "/moved") == b"data"
    assert site.resolved == ["files.invalid", "127.0.0.1"] * 2
    assert site.seen[-1]["Host"] == f"files.invalid:{site.server_port}"
    with pytest.raises(downloads.NotFetched, match="SSLError"):
        fetch(site, "/file", host="other.invalid")


@pytest.mark.parametrize(
    ("path", "seconds", "cause"),
    [("/circle", 600, "5 times"), ("/downgrade", 600, "HTTPS"), ("/file", -1, "too long")],
)
def test_each_redirect_is_judged_and_time_is_capped(site, monkeypatch, path, seconds, cause):
    monkeypatch.setattr(downloads, "is_public", "127.0.0.1".__eq__)
    with pytest.raises(downloads.NotFetched, match=cause):
        fetch(site, path, seconds=seconds)


@pytest.mark.parametrize(
    ("status", "may_pass"), [(403, False), (404, False), (408, True), (429, True), (503, True)]
)
def test_which_refusals_are_worth_another_try(site, monkeypatch, status, may_pass):
    monkeypatch.setattr(downloads, "is_public", "127.0.0.1".__eq__)
    with pytest.raises(downloads.NotFetched) as raised:
        fetch(site, f"/{status}")
    assert (raised.type is downloads.Unavailable, site.seen[0]["User-Agent"][:12]) == (
        may_pass,
        "claw-bridge/",
    )


def test_each_address_of_a_name_is_tried(site, monkeypatch):
    resolve = downloads.socket.getaddrinfo

    def two_addresses(host, *arguments, **options):
        if host == "127.0.0.2":
            raise ConnectionRefusedError
        found = resolve(host, *arguments, **options)
        return [(*found[0][:4], ("127.0.0.2", 0)), *found] if host == "files.invalid" else found

    monkeypatch.setattr(downloads.socket, "getaddrinfo", two_addresses)
    monkeypatch.setattr(downloads, "is_public", lambda address: True)
    assert fetch(site, "/file") == b"data"


@pytest.mark.parametrize(
    ("url", "asked_for"),
    [(f"{downloads.PRODUCTION_FILES}/a", "media.clawling.chat"), ("/media/a", "media.invalid")],
)
def test_the_media_servers_are_reached_through_the_proxy_without_a_lookup(monkeypatch, url, asked_for):
    """The proxy is on loopback and refuses, so nothing else is dialled."""
    asked = []

    class Proxy(Site):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        real = downloads.socket.getaddrinfo
        monkeypatch.setattr(
            downloads.socket,
            "getaddrinfo",
            lambda host, *rest, **options: real({"127.0.0.1": host}[host], *rest, **options),
        )
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        with pytest.raises(downloads.NotFetched, match="ProxyError"):
            downloads.fetch(url, MEDIA, print, time.monotonic() + 600)
    assert asked == [f"{asked_for}:443"]
