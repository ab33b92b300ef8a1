"""Servers for remote readers. Each listens on loopback only, and stops when its block ends."""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from embstore.service.stalls import Impatient

LOOPBACK = "127.0.0.1"
KEY, SECRET = "made-up-key", "made-up-secret"


@contextmanager
def running(app):
    """The URL of an ASGI application that runs on a thread."""
    config = uvicorn.Config(app, log_level="error", lifespan="off", http=Impatient, ws="none")
    server = uvicorn.Server(config)
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def static_files(folder):
    """A plain web server: Range, and no listing."""
    return Starlette(routes=[Mount("/", StaticFiles(directory=folder))])


@contextmanager
def serving(root, *options):
    """`embstore serve` as a process of its own, with its `url`."""
    command = [sys.executable, "-m", "embstore", "serve", "--store", root, "--port", "0", *options]
    with _process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.url = line.split()[-1]
        yield process


@contextmanager
def relay(url, delay=0.0):
    """A link to a server that delays each request, records them, and counts the bytes answered."""
    link = SimpleNamespace(requests=[], answered=[])
    target = (LOOPBACK, httpx.URL(url).port)

    def forward(source, sink, note):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(2**18):
                note(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def note_request(data):
        if data.startswith((b"GET ", b"HEAD ", b"POST ", b"PUT ", b"DELETE ")):
            link.requests.append(data.partition(b"\r\n\r\n")[0].decode())
            time.sleep(delay)

    def handle(client, *_):
        with socket.create_connection(target) as upstream:
            back = (upstream, client, lambda data: link.answered.append(len(data)))
            threading.Thread(target=forward, args=back, daemon=True).start()
            forward(client, upstream, note_request)

    class Relay(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with in_background(Relay((LOOPBACK, 0), handle)) as link.url:
        yield link


@contextmanager
def in_background(server):
    """The URL of a `socketserver` that runs on a thread."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def s3_settings(endpoint):
    """Point embstore and rclone's remote `lab:` at this server, and at nothing else."""
    rclone = {"TYPE": "s3", "PROVIDER": "SeaweedFS", "ENDPOINT": endpoint, "ENV_AUTH": "false"}
    rclone |= {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings |= {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "RCLONE_CONFIG": os.devnull,
        **{f"RCLONE_CONFIG_LAB_{name}": value for name, value in rclone.items()},
    }
    with mock.patch.dict(os.environ, settings, clear=True):
        yield


@contextmanager
def seaweedfs(folder):
    """The endpoint of a real S3 server with the private bucket `lab:bucket`, and its settings."""
    identity = {"name": "lab", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    names = [f"{part}.port" for part in ("master", "volume", "filer", "s3")]
    ports = dict(zip([*names, *(f"{name}.grpc" for name in names)], _free_ports(8), strict=True))
    options = ports | {
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", "-s3"]
    command += [f"-{name}={value}" for name, value in options.items()]
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    with (
        s3_settings(endpoint),
        _process(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
    ):
        for _ in range(1200):
            with suppress(OSError), socket.create_connection((LOOPBACK, ports["s3.port"])):
                break
            time.sleep(0.05)
        rclone("mkdir", "lab:bucket")  # The first upload then waits out a warm-up of 15 s.
        yield endpoint
    for name in names:  # It has no option for where these go.
        part, port = name.removesuffix(".port"), ports[f"{name}.grpc"]
        Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


def rclone(*arguments):
    subprocess.run(["rclone", *arguments], check=True)


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def _process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
