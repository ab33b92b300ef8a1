"""`embstore serve`, from Python, curl and plain HTTP."""

import asyncio
import io
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import cloudpickle
import httpx
import numpy as np
import polars as pl
import pytest

import embstore
from embstore import StoreError
from embstore.service.app import create_app
from embstore.service.guard import Access
from embstore.store.backends import protocol
from embstore.store.read import pooling
from embstore.store.read.array import read_ahead
from tests.support import servers
from tests.support.docs import example
from tests.support.shared_store import MODEL, corpus, plain_means, vowels, write_shared_store
from tests.support.stores import DAMAGE

TOKEN = "a-made-up-token-0123456789"
SHEET = vowels().write_csv()
DOCUMENTED_URL = "http://127.0.0.1:8000"


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("EMBSTORE_TOKEN", raising=False)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    root = tmp_path_factory.mktemp("service") / "store"
    write_shared_store(root)
    app = create_app(root, Access())
    with servers.running(app) as url, httpx.Client(base_url=url, timeout=60) as http:
        yield SimpleNamespace(root=root, url=url, http=http)


@pytest.fixture
def guarded(monkeypatch):
    """The URL of ./store, behind a token that this process has."""
    monkeypatch.setenv("EMBSTORE_TOKEN", TOKEN)
    write_shared_store(Path("store"))
    with servers.running(create_app(Path("store"), Access.for_address("127.0.0.1", []))) as url:
        yield url


def post(service, body=SHEET, **query):
    return service.http.post("/pool", params={"model": MODEL} | query, content=body)


def test_a_table_of_tokens_gets_its_vectors_in_both_formats(service):
    array = np.load(io.BytesIO(post(service, format="npy").content))
    np.testing.assert_allclose(array, plain_means(vowels()), atol=1e-6)
    table = pl.read_ipc_stream(post(service, layers="2").content)
    np.testing.assert_array_equal(table.select(r"^feature_\d+$"), array[:, 2])
    assert table["utterance"].equals(vowels()["utterance"])


def test_a_table_as_r_or_excel_saves_it_gets_the_same(service):
    saved = vowels().rename({"utterance": "recording"}).with_row_index("")
    text = saved.write_csv(quote_style="non_numeric", line_terminator="\r\n", include_bom=True)
    assert post(service, text, format="npy").content == post(service, format="npy").content


def test_a_table_under_other_headers_gets_the_same(service):
    names = {"start": "Tmin", "end": "End time"}
    saved = vowels().select(pl.col("utterance").alias("File") + ".wav", *names).rename(names)
    text = saved.write_csv(separator=";", decimal_comma=True)
    assert post(service, text, format="npy").content == post(service, format="npy").content


def test_pool_fetches_vectors_in_batches_that_fit_and_no_frames(service, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_RESULT_BYTES", 2**14)
    monkeypatch.setattr(pooling, "_REQUEST_BYTES", 2**13)
    assert post(service).status_code == 413
    with servers.relay(service.url) as link:
        vectors = embstore.open(link.url).pool(MODEL, vowels(), "token").values
    np.testing.assert_allclose(vectors, plain_means(vowels()), atol=1e-6)
    assert sum(each.startswith("POST /spans") for each in link.requests) == 5
    assert not any("features.zarr" in each for each in link.requests)


def test_a_window_past_the_limits_is_read_by_range(service, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_VECTOR_BYTES", 16)
    vectors = embstore.open(service.url).pool(MODEL, vowels(), "token").values
    np.testing.assert_allclose(vectors, plain_means(vowels()), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "query", "status", "message"),
    [
        (SHEET, {"where": "1=1"}, 400, "The parameters are"),
        (SHEET, {"model": "other"}, 400, "has no model"),
        (SHEET, {"window": "C1"}, 400, "no part"),
        (SHEET, {"layers": "7"}, 400, "has layers 0-2"),
        (SHEET, {"format": "xml"}, 400, "The formats are"),
        ("", {}, 400, "The body must be"),
        (b"\xff\xfd", {}, 400, "UTF-8"),
        (SHEET.replace("\n", "")[:200], {}, 400, "--data-binary"),
        (SHEET.replace("\n", ""), {}, 413, "--data-binary"),
        ("name,start,end\nu0001,0,1", {}, 400, "no column recording or utterance"),
        ("utterance,start,end\nu0001,soon,0.2", {}, 400, "Give times in seconds"),
        ("utterance,start,end\nu0001,50,51", {}, 400, "outside its utterance"),
        ("utterance,start,end\nnobody,0,1", {}, 400, "does not have: nobody"),
        ("utterance,start,end\n" + "u0001,0.1,0.2\n" * 50_001, {}, 413, "50,000 tokens"),
        ("x" * (protocol.MAX_REQUEST_BYTES + 1), {}, 413, "4,194,304 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 25 else "",
)
def test_a_bad_request_is_told_why(service, body, query, status, message):
    answer = post(service, body, **query)
    assert (answer.status_code, message in answer.text) == (status, True), answer.text
    assert str(service.root) not in answer.text


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 200),
        ({"starts": [-1]}, 400),
        ({"columns": [3]}, 400),
        ({"counts": [1, 1]}, 400),
        ({"counts": [2**40], "longest": 2**40}, 413),
        ({"statistic": "frames", "longest": 2**30}, 413),
        ({"starts": [30_000]}, 400),
        ({"set": "none"}, 400),
    ],
)
def test_spans_must_name_rows_that_exist(service, changes, status):
    request = {"set": service.http.get("/").json()["sets"][0]["id"], "statistic": "mean"}
    request |= {"columns": [0], "starts": [0], "counts": [1], "longest": 1}
    assert service.http.post("/spans", json=request | changes).status_code == status


def connect(service, sent):
    client = socket.create_connection((servers.LOOPBACK, httpx.URL(service.url).port), timeout=10)
    client.sendall(sent.encode())
    return client


POOL = (
    f"POST /pool?model={MODEL} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(SHEET)}\r\n\r\n"
)


def test_a_request_whose_client_has_gone_is_not_finished(service, monkeypatch):
    started, ended, slabs = Event(), Event(), []

    def many_slow_slabs(*_):
        try:
            for _ in read_ahead(slabs.append, range(1000)):
                started.set()
                time.sleep(0.01)
        finally:
            ended.set()
        return []

    monkeypatch.setattr(pooling, "read_ahead", many_slow_slabs)
    with connect(service, POOL + SHEET):
        assert started.wait(10)
    assert ended.wait(30) and len(slabs) < 1000


@pytest.mark.parametrize("sent", ["", POOL[:20], POOL + "utter"], ids=["nothing", "head", "body"])
def test_a_stalled_request_is_closed(service, monkeypatch, sent):
    monkeypatch.setattr(protocol, "MAX_STALL_SECONDS", 0.05)
    with connect(service, sent) as client, suppress(ConnectionResetError):
        assert client.recv(1) == b""


def test_a_client_may_wait_long_for_its_answer_but_not_leave_it(monkeypatch):
    monkeypatch.setattr(protocol, "MAX_STALL_SECONDS", 0.2)
    ended = Event()

    async def slow_and_long(scope, receive, send):
        await asyncio.sleep(0.5)
        await send({"type": "http.response.start", "status": 200})
        for _ in range(64):
            await send({"type": "http.response.body", "body": bytes(2**20), "more_body": True})
        ended.set()

    with (
        servers.running(slow_and_long) as url,
        connect(SimpleNamespace(url=url), "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n") as client,
    ):
        assert client.recv(12) == b"HTTP/1.1 200"
        assert ended.wait(10)


def test_only_the_stores_own_files_are_served(service):
    outside = service.root.parent / "private.txt"
    link = "tables/words-0123456789abcdef.parquet"
    for path in (outside, service.root / "notes.txt"):
        path.write_text("private")
    (service.root / link).symlink_to(outside)
    for name in ("notes.txt", "writer.lock", "tables/", link, "%2e%2e/private.txt", f"/{outside}"):
        assert service.http.get(f"{service.url}/{name}").status_code == 404, name
    for method in ("PUT", "POST", "DELETE"):
        assert service.http.request(method, "/manifest.json").status_code == 405
    part = service.http.get("/manifest.json", headers={"Range": "bytes=2-9"})
    assert part.content == (service.root / "manifest.json").read_bytes()[2:10]


def test_the_host_header_is_checked(service, monkeypatch):
    assert service.http.get("/", headers={"Host": "localhost:1"}).status_code == 200
    assert service.http.get("/", headers={"Host": "lab.example.org"}).status_code == 400
    monkeypatch.setenv("EMBSTORE_TOKEN", TOKEN)
    access = Access.for_address("127.0.0.1", ["Lab.example.org"])
    allowed = {"Authorization": f"Bearer {TOKEN}", "Host": "lab.example.org:8000"}
    assert access.refusal(allowed) is None
    assert access.refusal(allowed | {"Host": "other.example.org"}).status_code == 400


@pytest.mark.parametrize("token", ["", "short"])
@pytest.mark.parametrize(
    "options", [["--host", "0.0.0.0"], ["--host", ""], ["--allow-host", "lab"]]
)
def test_any_address_but_loopback_needs_a_token(cli, service, options, token, monkeypatch):
    monkeypatch.setenv("EMBSTORE_TOKEN", token)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    assert "needs a token" in cli("serve", "--store", service.root, *options, status=1).stderr


def test_a_port_in_use_is_named(cli, service):
    port = httpx.URL(service.url).port
    assert "Cannot listen" in cli("serve", "--store", service.root, "--port", port, status=1).stderr


def test_every_route_wants_the_token(guarded, monkeypatch):
    with httpx.Client(base_url=guarded, headers={"Authorization": "Bearer wrong"}) as http:
        assert {http.get(path).status_code for path in ("/", "/manifest.json", "/x")} == {401}
        assert {http.post(path).status_code for path in ("/pool", "/spans")} == {401}
    for token, message in (("", "is not set"), ("wrong", "is not the one")):
        monkeypatch.setenv("EMBSTORE_TOKEN", token)
        with pytest.raises(StoreError, match=f"EMBSTORE_TOKEN {message}"):
            embstore.open(guarded)


def test_the_token_goes_only_to_a_server_that_asks(service, monkeypatch):
    monkeypatch.setenv("EMBSTORE_TOKEN", TOKEN)
    with servers.relay(service.url) as link:
        embstore.open(link.url).hidden(MODEL, "u0001").compute()
    assert link.requests and TOKEN not in "".join(link.requests)


def test_the_token_is_in_no_result_repr_pickle_or_error(cli, guarded, capfd, caplog):
    caplog.set_level("DEBUG", "httpx")
    probe = "probe", "--window", "C1", "--layers", "1", "--classifier", "logistic"
    seen = [
        cli(*probe, "--store", guarded, "--out", "there").output,
        cli("info", "--json", "--store", guarded).output,
    ]
    cli(*probe, "--out", "here")
    assert Path("there/scores.csv").read_text() == Path("here/scores.csv").read_text()
    assert guarded in Path("there/run.json").read_text()

    store = embstore.open(guarded)
    views = store.pool(MODEL, vowels(), "token"), store.hidden(MODEL, "u0000")
    assert pickle.loads(cloudpickle.dumps(views[0])).equals(views[0])
    seen += [
        repr((store, vars(store), views)),
        store._repr_html_(),
        cloudpickle.dumps((store, views)),
    ]
    DAMAGE["truncated"](next(Path("store").glob("features.zarr/*/hidden/c.*")))
    for view in views:
        with pytest.raises(StoreError, match="is damaged") as caught:
            view.compute()
        seen += traceback.format_exception(caught.value)
    seen += [path.read_bytes() for path in Path("there").rglob("*") if path.is_file()]
    assert TOKEN not in repr([seen, capfd.readouterr(), caplog.text])


def test_commits_are_seen_without_a_restart_and_snapshots_hold(cli, guarded):
    before = embstore.open(guarded)
    write_shared_store(Path("store"), "second")
    after = before.latest()
    assert (before.models, after.models) == ([MODEL], [MODEL, "second"])
    second = after.pool("second", vowels(), "token")
    np.testing.assert_array_equal(second, before.pool(MODEL, vowels(), "token"))
    cli("remove", "--model", "second")
    with pytest.raises(StoreError, match="was removed"):
        second.compute()


def test_32_clients_at_once_each_get_their_own_answer(service):
    def ask(number):
        tokens = vowels().sample(20, seed=number)
        answer = post(service, tokens.write_csv(), format="npy")
        np.testing.assert_allclose(
            np.load(io.BytesIO(answer.content)), plain_means(tokens), atol=1e-6
        )

    with ThreadPoolExecutor(32) as threads:
        list(threads.map(ask, range(32)))


def documented(language, text, url):
    return example("sharing.md", language, text).replace(DOCUMENTED_URL, url)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_pages_python_and_curl_agree(service):
    exec(documented("py", "embstore.open", service.url), names := {})
    subprocess.run(documented("sh", "curl --fail", service.url), shell=True, check=True)
    table = pl.read_ipc_stream("vowels.arrows")
    np.testing.assert_array_equal(table.select(r"^feature_\d+$"), names["vectors"][:, 2])


def test_plain_xarray_reads_from_it(service):
    pytest.importorskip("aiohttp")
    exec(documented("py", "xarray", service.url), names := {"store": embstore.open(service.url)})
    np.testing.assert_array_equal(names["first_frames"], corpus()[1]["u0000"][:10])


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_the_command_serves_tls_as_documented(service, monkeypatch):
    *_, certify, serve = example("sharing.md", "sh", "openssl").splitlines()
    subprocess.run(certify.replace("DNS:lab.example.org", "IP:127.0.0.1"), shell=True, check=True)
    monkeypatch.setenv("EMBSTORE_TOKEN", TOKEN)
    options = serve.replace("0.0.0.0", servers.LOOPBACK).split()[2:]
    with servers.serving(service.root, *options) as process:
        # In a process of its own, since the list of certificates is read only once.
        hidden = f"embstore.open('{process.url}').hidden('{MODEL}', 'u0000')"
        script = f"import embstore; print({hidden}.values.max())"
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"SSL_CERT_FILE": "cert.pem"}
        )
        assert np.float16(printed.decode()) == corpus()[1]["u0000"].max()
        with pytest.raises(StoreError, match=r"certificate.*SSL_CERT_FILE"):
            embstore.open(process.url)
        process.send_signal(signal.SIGINT)
        log = "".join(process.communicate())
    assert process.url.startswith("https://") and process.returncode == 0
    assert TOKEN not in log and "Traceback" not in log
