"""Every kind of connection, through tinyproxy and microsocks on loopback, to a sandbox with a private authority."""

import shutil
import socket
import ssl
import subprocess

import pytest
import trustme

from bridge.clawchat.http import proxy_for
from bridge.sandbox.routes import store_file
from tests.mischief import Sandbox
from tests.rig import Rig, until

PASSWORD = "s3cret-word"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def rig(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Sandbox(tls=tls) as sandbox:
        rig = Rig(tmp_path, sandbox)
        rig.env |= {"CLAW_BASE_URL": f"https://127.0.0.1:{sandbox.server_address[1]}"}
        assert "unspent" in rig.cli("pair", sandbox.world.code).stderr
        rig.env["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
        assert rig.cli("pair", sandbox.world.code).returncode == 0
        yield rig
        rig.kill()
        assert PASSWORD not in rig.log


@pytest.fixture(params=["http", "socks5"])
def proxy(request, rig):
    """Starts a proxy that wants a password, and returns its address."""
    port, config = free_port(), rig.folder / "tinyproxy.conf"
    config.write_text(f"Port {port}\nListen 127.0.0.1\nBasicAuth me {PASSWORD}\nTimeout 600\n")
    argv = {
        "http": ["tinyproxy", "-d", "-c", config],
        "socks5": ["microsocks", "-i", "127.0.0.1", "-p", str(port), "-u", "me", "-P", PASSWORD],
    }[request.param]
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        until(lambda: is_listening(port))
        yield f"{request.param}://me:{PASSWORD}@127.0.0.1:{port}"
        process.kill()


def use_every_kind_of_connection(rig):
    world = rig.world
    rig.start()
    assert rig.ask(action="list_friends")["status"] == "done"
    (rig.home.root / "up.txt").write_text("up")
    assert rig.ask(chat_id="owner", files=["up.txt"])["status"] == "sent"
    file = store_file(world, rig.env["CLAW_BASE_URL"], "down.txt", "text/plain", b"down")
    assert rig.turn_with(world.say(world.direct, world.owner, file))["messages"][0]["attachments"][0]["path"]


WATCH = """
import sys
sys.addaudithook(lambda event, given: event == "socket.connect" and print("dials", given[1][1], file=sys.stderr))
"""


def ports_dialled(rig):
    return {int(line.split("dials ")[1]) for line in rig.log.splitlines() if line.startswith("dials ")}


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "all_proxy"])
def test_every_kind_of_connection_goes_through_the_proxy(rig, proxy, name):
    rig.env[name] = proxy
    rig.patch(WATCH)
    use_every_kind_of_connection(rig)
    assert ports_dialled(rig) == {int(proxy.rpartition(":")[2])}


def test_no_proxy_holds_for_every_kind(rig):
    rig.env |= {"ALL_PROXY": f"socks5://127.0.0.1:{free_port()}", "NO_PROXY": "example.org, 127.0.0.0/8"}
    use_every_kind_of_connection(rig)


def test_doctor_tells_a_wrong_password_and_a_dead_proxy_from_a_dead_server(rig, proxy):
    def doctor(address):
        rig.env["HTTPS_PROXY"] = address
        said = " ".join(rig.cli("doctor").stdout.split())
        assert PASSWORD not in said
        return said

    shown = proxy.replace(f"me:{PASSWORD}@", "").replace("socks5", "socks5h")
    assert f"ok proxy {shown} answers" in doctor(proxy) and "FAIL" not in doctor(proxy)
    assert "refuses the login" in doctor(proxy.replace("me:", "you:"))
    assert "FAIL proxy The proxy" in doctor(f"{proxy.rpartition(':')[0]}:{free_port()}")
    assert "cannot be read" in doctor(proxy.replace("@", "/x@"))
    rig.sandbox.shutdown()
    rig.sandbox.server_close()
    assert "ok proxy" in (said := doctor(proxy)) and "fails behind the proxy" in said


@pytest.mark.parametrize(
    ("variables", "url", "chosen"),
    [
        ({"https_proxy": "p:3128", "all_proxy": "socks5://s"}, "wss://a.example", "http://p:3128"),
        ({"all_proxy": "socks://u:p%40w@s/"}, "https://a.example", "socks5h://u:p%40w@s:1080"),
        ({"http_proxy": "http://p"}, "https://a.example", None),
        ({"http_proxy": "http://p"}, "ws://a.example", "http://p:80"),
        ({"all_proxy": "http://p", "no_proxy": ".example"}, "wss://a.example", None),
        ({"all_proxy": "http://p", "no_proxy": "*"}, "https://a.example", None),
        *(
            ({"all_proxy": "http://p"}, url, None)
            for url in ("ws://localhost:1", "http://127.0.0.9", "http://[::1]")
        ),
    ],
)
def test_the_choice(monkeypatch, variables, url, chosen):
    monkeypatch.setattr("os.environ", variables)
    assert proxy_for(url) == chosen
