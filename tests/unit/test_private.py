"""The list of private files, finding secrets, and masking them."""

import base64
import io
import json
import random

import pytest

from bridge.agents import privacy
from bridge.config import settings
from bridge.config.home import Home
from bridge.outbound import secrets as secrets_module
from bridge.outbound.env_files import EnvFiles
from bridge.outbound.secrets import Secrets
from bridge.rules import masking
from bridge.rules.private import is_never_sent, is_private

BODY = base64.encodebytes(random.Random(1).randbytes(57 * 3 + 14)).decode().split()
KEY = ["-----BEGIN RSA PRIVATE KEY-----", *BODY, "-----END RSA PRIVATE KEY-----"]
LONG = "dummy-0123456789abcdef"


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.fixture
def secrets_from(tmp_path):
    def gather(variables):
        home = Home(tmp_path)
        put(home.work, ".env")
        (home.work / ".env").write_text(variables)
        secrets = Secrets(home, settings.LiveSettings(settings.load(home, {})[0]), lambda: None)
        secrets.watch_every_project()
        return secrets

    return gather


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "a/b/.ENV.local",
        "prod.env",
        ".envrc",
        ".env.distant",
        "ID_RSA",
        "a.PEM",
        "x/.npmrc",
        "a/.git/config",
    ],
)
def test_these_are_private(path):
    assert is_private(path)


@pytest.mark.parametrize(
    "path",
    [".env.example", "sample.env", ".env.dist.local", "id_rsa.pub", "keys.py", "config", ".environment"],
)
def test_these_are_not_private(path):
    assert not is_private(path)


def test_what_was_never_sent_still_is_not():
    assert all(map(is_never_sent, [".env", "a/.env.local", ".env.example.local", "other/.claw/pairing.json"]))
    assert not any(map(is_never_sent, [".env.example", "prod.env", "id_rsa"]))


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SMTP_PASS", LONG, LONG),
        ("smtpPass", "Tr0ub4dor", "Tr0ub4dor"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T01", "https://hooks.example/T01"),
        ("DB_DSN", "postgres://shop:Tr0ub4dor@db/shop", "Tr0ub4dor"),
        ("DATABASE_URL", "postgres://shop:Tr0ub4dor@db/shop", "Tr0ub4dor"),
        ("DB_PASSWORD", "$ecret123", "$ecret123"),
    ],
)
def test_these_are_masked(name, value, secret):
    assert masking.masked(f"It is {secret}.", masking.secrets_in({name: value})) == f"It is <${name}>."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BYPASS_CACHE", "enabled-for-everyone"),
        ("DB_PASSWORD", "secret_redis"),
        ("KEY_PREFIX", "shop2027"),
        ("PIN_SECRET", "20270102"),
        ("DB_PASSWORD", "${POSTGRES_PASSWORD}"),
        ("DB_DSN", "postgres://shop:${POSTGRES_PASSWORD}@db/shop"),
    ],
)
def test_these_garble_no_answer(name, value):
    assert masking.masked(value, masking.secrets_in({name: value})) == value


def test_a_value_with_two_names_is_masked_if_either_says_so():
    for names in (("DB_PASSWORD", "KEY_PREFIX"), ("KEY_PREFIX", "DB_PASSWORD")):
        assert (
            masking.masked("shop2027", masking.secrets_in(dict.fromkeys(names, "shop2027")))
            == "<$DB_PASSWORD>"
        )


def test_a_failure_masks_a_plain_word_but_no_program(secrets_from):
    secrets = secrets_from("DB_PASSWORD=postgres-db\nTOOL_KEY=basename")
    assert secrets.in_failure("basename: postgres-db") == "basename: ***"


@pytest.mark.parametrize(
    "quoted",
    [
        "\n".join(KEY),
        "\r\n".join(KEY),
        " ".join(KEY),
        "\n".join(KEY[:-1]),
        "\n".join(KEY[1:]),
        json.dumps("\n".join(KEY)),
        json.dumps("\n".join(KEY)).replace("/", "\\/"),
        "\n".join(f"+{line}" for line in KEY),
        "\n".join(f"    > {line}" for line in KEY),
        "\n".join(f"tls.key:{number}:{line}" for number, line in enumerate(KEY)),
        "\n".join([KEY[0], "Proc-Type: 4,ENCRYPTED", f"DEK-Info: AES-128-CBC,{'A1' * 16}", "", *KEY[1:]]),
    ],
)
def test_a_private_key_is_masked_however_it_is_quoted(quoted):
    masked = masking.without_keys(f"Here it is:\n{quoted}\nKeep it safe.")
    assert [line for line in BODY if line[2:10] in masked.replace("\\", "")] == []
    assert masked.startswith("Here it is:")
    assert masked.endswith("Keep it safe.")


@pytest.mark.parametrize(
    "text",
    [
        f"It must begin with\n{KEY[0]}\nand end with\n{KEY[-1]}\nbut yours does not.",
        f"I took the {KEY[0]} out in commit {'4b825dc642' * 4}.",
        "\n".join(
            [f"Not a {KEY[0]} but:", "-----BEGIN CERTIFICATE-----", *BODY, "-----END CERTIFICATE-----"]
        ),
    ],
)
def test_talk_of_a_key_stays_whole(text):
    assert masking.without_keys(text) == text


def test_a_command_keeps_a_key_and_any_other_question_does_not(secrets_from):
    secrets, text = secrets_from(""), "\n".join(KEY)
    assert secrets.in_command(text) == text
    assert BODY[0] not in secrets.in_question(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_secret_is_found_anywhere_in_a_file(secrets_from, encoding):
    secret_in = secrets_from(f"API_KEY={LONG}").file_checker()
    across_two_chunks = "x" * (secrets_module.CHUNK - 5) + LONG
    assert secret_in(io.BytesIO(across_two_chunks.encode(encoding))) == "the secret $API_KEY"
    assert secret_in(io.BytesIO("\n".join(KEY).encode(encoding))) == "a private key"
    assert secret_in(io.BytesIO("password".encode(encoding))) == ""


def test_env_files_are_found_three_folders_deep_and_new_ones_too(tmp_path):
    put(tmp_path, ".env.example", "a/b/c/.env", "a/b/c/d/.env", "node_modules/x/.env")
    finder = EnvFiles()
    assert finder.of(tmp_path) == [tmp_path / "a/b/c/.env"]
    put(tmp_path, "a/new.env")
    assert finder.of(tmp_path) == [tmp_path / "a/new.env", tmp_path / "a/b/c/.env"]


@pytest.mark.parametrize(
    ("path", "includes", "reached"),
    [
        ("src/cart.py", None, []),
        ("src/link.txt", None, ["src/link.txt"]),
        ("deploy", None, []),
        ("deploy", [], ["deploy/tls.key"]),
        (".", ["*.py", "*.{js,ts}"], []),
        (".", ["*.{py,key}"], ["deploy/tls.key"]),
        (".", ["conf*"], [".git/config"]),
        ("deploy", ["[^a]*"], ["deploy/tls.key"]),
    ],
)
def test_what_a_read_or_a_search_would_reach(tmp_path, path, includes, reached):
    put(tmp_path, "src/cart.py", "deploy/tls.key", ".git/config")
    (tmp_path / "src/link.txt").symlink_to("../deploy/tls.key")
    found = privacy.reached_by_reading(str(tmp_path / path), includes)
    assert found.paths == [str(tmp_path / name) for name in reached]
