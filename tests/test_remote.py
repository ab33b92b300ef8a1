"""Stores behind a URL: on a web server, the service, SeaweedFS, and a stand-in for Google's."""

import http.server
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from starlette.applications import Starlette
from starlette.responses import FileResponse, Response
from starlette.routing import Route

import embstore
from embstore import InputError, StoreError
from embstore.schemas.tables import UTTERANCES
from embstore.service.app import create_app
from embstore.service.guard import Access
from embstore.store.backends import client, remote
from tests.support import servers
from tests.support.docs import example
from tests.support.shared_store import MODEL, corpus, plain_means, vowels, write_shared_store
from tests.support.stores import DAMAGE, random_states, write_store

SHARD = "features.zarr/*/hidden/c.0.0.0"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not (shutil.which("weed") and shutil.which("rclone")):
        pytest.skip("SeaweedFS or rclone is not installed")
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(scope="module", params=["web server", "service", "s3"])
def place(request, tmp_path_factory):
    """A store's `root` and `url`. `publish` brings one file's state across."""
    root = tmp_path_factory.mktemp("remote") / "my store"
    write_shared_store(root)
    for name, settings in {"int8": {"precision": "int8"}, "packed": {"compress": True}}.items():
        write_shared_store(root, name, **settings)
    if request.param == "s3":
        request.getfixturevalue("s3")

        def publish(path):
            target = f"lab:bucket/my store/{path.relative_to(root)}"
            action = ["copyto", "--ignore-times", path] if path.exists() else ["deletefile"]
            servers.rclone(*action, target)

        servers.rclone("copy", root, "lab:bucket/my store")
        yield SimpleNamespace(root=root, url="s3://bucket/my store", publish=publish)
    else:
        is_plain = request.param == "web server"
        app = servers.static_files(root.parent) if is_plain else create_app(root, Access())
        with servers.running(app) as url:
            url += "/my store/" if is_plain else ""
            yield SimpleNamespace(root=root, url=url, publish=lambda path: None)


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(client._request.retry, "sleep", lambda seconds: None)
    monkeypatch.setitem(remote.RETRIES, "initial_delay", "0.001s")
    for cached in (remote._open, remote._shared_context):
        cached.cache_clear()


def pooled(location):
    return embstore.open(location).pool(MODEL, vowels(), "token").values


def test_a_url_gives_what_the_folder_gives(place):
    there, here = embstore.open(place.url), embstore.open(place.root)
    assert there.phones.equals(here.phones)
    np.testing.assert_allclose(pooled(place.url), plain_means(vowels()), atol=1e-6)
    for model in here.models:
        assert there.hidden(model, "u0007").equals(here.hidden(model, "u0007"))
        for statistic in ("std", "centre", "frames"):
            asked = {"window": "token", "layers": [2, 0], "statistic": statistic}
            assert there.pool(model, vowels(), **asked).equals(here.pool(model, vowels(), **asked))


def test_reading_commands_take_a_url(cli, place, monkeypatch):
    monkeypatch.setenv("EMBSTORE_STORE", place.url)
    assert "48 utterances" in cli("info").stdout
    assert "is sound" in cli("verify").stdout
    assert "192 tokens" in cli("tokens", "ccr", "--out", "tokens.csv").stdout
    assert (
        "192 tokens" in cli("export", "--tokens", "ccr", "--window", "CC", "--out", "o.npz").stdout
    )
    assert "not a URL" in cli("serve", status=1).stderr


def test_an_error_suggests_no_command_that_cannot_work(place):
    store = embstore.open(place.url)
    with pytest.raises(embstore.InputError, match=r"--model other --store ITS_FOLDER$"):
        store.pool("other", vowels(), "token")
    with pytest.raises(embstore.InputError, match="one at a time"):
        store.pool(f"{MODEL}+int8", vowels(), "token")


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["shard", "table", "manifest"])
def test_damage_is_an_error_that_names_the_file(place, kind, damage):
    features = embstore.open(place.root).manifest.sets[0]
    names = {"table": features.index[0].path, "manifest": "manifest.json"}
    (path,) = place.root.glob(names.get(kind, SHARD.replace("*", features.id)))
    sound = path.read_bytes()
    try:
        DAMAGE[damage](path)
        place.publish(path)
        with pytest.raises(StoreError, match=rf"{path.name} is (missing|damaged)|no {path.name}"):
            pooled(place.url)
    finally:
        path.write_bytes(sound)
        place.publish(path)


@pytest.mark.parametrize("position", [-1, -3000, -8197, -8201])
def test_a_flipped_bit_in_a_shards_index_or_seal_is_an_error(position):
    write_shared_store(Path("store"))
    DAMAGE["bit-flipped"](next(Path("store").glob(SHARD)), position)
    with pytest.raises(StoreError, match="is damaged"):
        pooled("store")


@pytest.mark.parametrize("protocol", ["http", "s3"])
def test_only_the_ranges_needed_are_fetched(request, protocol, monkeypatch):
    table = pl.DataFrame([("a", "a", "ann", 0.0, 12.0)], UTTERANCES, orient="row")
    write_store(Path("store"), {"utterances": table}, random_states(table, 13, 768))
    starts = np.arange(0.005, 11, 0.74)
    tokens = pl.DataFrame({"utterance": "a", "start": starts, "end": starts + 0.08})
    with (
        servers.running(servers.static_files("store")) as url,
        servers.relay(request.getfixturevalue("s3") if protocol == "s3" else url) as link,
    ):
        if protocol == "s3":
            servers.rclone("copy", "store", "lab:bucket/wide")
            monkeypatch.setenv("AWS_ENDPOINT_URL", link.url)
        store = embstore.open("s3://bucket/wide" if protocol == "s3" else link.url)
        store.pool("made-up", tokens, "token").compute()
    assert 1 <= sum(link.answered) / (tokens.height * 4 * 13 * 768 * 2) < 2
    file = r"GET /(bucket/wide/)?(manifest.json|tables/\S+parquet|features.zarr/\S+/c.0.0.0) "
    assert [each for each in link.requests if not re.match(file, each)] == []


def test_publishing_as_documented_never_shows_half_a_store(cli, s3):
    def run(command):
        subprocess.run(command, shell=True, check=True)

    steps = example("sharing.md", "sh", "published.json").split("&&")
    write_shared_store(Path("store"))
    run(steps[0])
    run(steps[1])
    with pytest.raises(StoreError, match="no store"):
        embstore.open("s3://bucket/store")
    run(steps[2])

    write_shared_store(Path("store"), "second")
    run(steps[0])
    run(steps[1])
    write_shared_store(Path("store"), "committed-meanwhile")
    assert embstore.open("s3://bucket/store").models == [MODEL]
    run(steps[2])
    assert embstore.open("s3://bucket/store").models == [MODEL, "second"]
    verify = shlex.split(example("sharing.md", "sh", "embstore verify"))[1:]
    cli(*verify)

    cli("remove", "--model", "second")
    run("&&".join([*steps, example("sharing.md", "sh", "rclone sync")]).replace("\n&&", "&&"))
    cli(*verify)
    listed = subprocess.check_output(["rclone", "lsf", "-R", "--files-only", "lab:bucket/store"])
    assert b"committed-meanwhile" in listed
    assert b"second" not in listed and b"writer" not in listed


def test_a_wrong_key_is_named_and_not_repeated(s3, monkeypatch, capfd):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
    with pytest.raises(StoreError, match=r"was refused.*AWS_SECRET_ACCESS_KEY") as caught:
        embstore.open("s3://bucket/store")
    assert servers.KEY not in str(caught.value) and caught.value.__context__ is None
    assert capfd.readouterr().err == ""


def test_google_storage_is_read_with_the_users_credentials():
    write_shared_store(Path("store"))

    def download(request):
        path = Path(request.path_params["name"])
        if request.headers.get("Authorization") != "Bearer made-up" or not path.is_file():
            return Response(status_code=404)
        return FileResponse(path, headers={"x-goog-generation": "1"})

    routes = [Route("/storage/v1/b/bucket/o/{name:path}", download)]
    with servers.running(Starlette(routes=routes)) as url:
        # In a process of its own, since tensorstore reads these only once.
        settings = {
            "TENSORSTORE_GCS_HTTP_URL": url,
            "GCE_METADATA_ROOT": url.removeprefix("http://"),
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "made-up",
            "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
            "CLOUDSDK_CONFIG": os.devnull,
        }
        vowels().write_csv("sheet.csv")
        command = "export --store gs://bucket/store --tokens sheet.csv --window token --out o.npz"
        subprocess.run(
            [sys.executable, "-m", "embstore", *command.split()],
            env=os.environ | settings,
            check=True,
        )
    np.testing.assert_allclose(np.load("o.npz")["vectors"], plain_means(vowels()), atol=1e-6)


@pytest.mark.parametrize("failing", ["manifest.json", "c.0.0.0"])
def test_a_busy_server_is_tried_again_but_not_for_ever(failing, no_pauses):
    write_shared_store(Path("store"))
    files, failures = servers.static_files("store"), [503] * 2

    async def flaky(scope, receive, send):
        fails = scope["path"].endswith(failing) and failures
        await (Response(status_code=failures.pop()) if fails else files)(scope, receive, send)

    with servers.running(flaky) as url:
        np.testing.assert_array_equal(pooled(url), pooled("store"))
        failures += [503] * 100
        with pytest.raises(StoreError, match="the server answers 503"):
            pooled(url)
    assert len(failures) == 95


def test_a_server_that_is_gone_is_an_error(no_pauses):
    write_shared_store(Path("store"))
    with servers.running(servers.static_files("store")) as url:
        hidden = embstore.open(url).hidden(MODEL, "u0001")
    with pytest.raises(StoreError, match="there is no answer"):
        hidden.compute()
    with pytest.raises(StoreError, match="cannot be reached"):
        embstore.open(url)


def test_a_server_without_ranges_is_named():
    write_shared_store(Path("store"))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory="store")
    with servers.in_background(http.server.HTTPServer((servers.LOOPBACK, 0), handler)) as url:
        assert embstore.open(url).phones.equals(corpus()[0]["phones"])
        with pytest.raises(StoreError, match="does not answer Range"):
            pooled(url)


@pytest.mark.parametrize(
    "url", ["http://ann:secret@127.0.0.1/", "http://127.0.0.1/?key=secret", "ftp://secret", "s3://"]
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="A store's URL") as caught:
        embstore.open(url)
    assert "secret" not in str(caught.value)
