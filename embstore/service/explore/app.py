"""The routes: the page's files, and a method of the explorer for each question that it asks."""

import json
import struct
from base64 import b64encode
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from anyio import to_thread
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from embstore.api._explore.explorer import Explorer
from embstore.api._public import our_errors
from embstore.schemas.errors import EmbstoreError, InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.service.explore.admission import POLICY, Admission
from embstore.service.guard import Access, Guard

_PAGE = Path(__file__).parent / "page"
# Python would ask Windows, where .js can be text/plain.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_READS = "overview map marks values rows sheet token_at token sound neighbours".split()


def create_app(explorer: Explorer, admission: Admission) -> Starlette:
    """A question's arguments are JSON in the query, whose length the server bounds."""
    files = {each.name: each for each in _PAGE.iterdir() if each.suffix in _TYPES}
    methods = {("GET", name): getattr(explorer, name) for name in _READS}
    if coder := explorer.coder:
        methods["GET", "progress"] = coder.progress
        methods |= {("POST", "answer"): coder.answer, ("POST", "undo"): coder.undo}
    questions = {key: validate_call(method) for key, method in methods.items()}

    def page(request: Request) -> Response:
        # Either way it is the page, which has no data and says how to get in.
        is_known = admission.has_cookie(request) or admission.has_key(request)
        return admission.exchange(request) or _file(files["index.html"], 200 if is_known else 401)

    def file(request: Request) -> Response:
        found = files.get(request.path_params["name"])
        return _file(found) if found else PlainTextResponse("There is no such file.", 404)

    async def ask(request: Request) -> Response:
        if refusal := admission.refusal(request):
            return refusal
        if not (question := questions.get((request.method, request.path_params["name"]))):
            return PlainTextResponse("There is no such question.", 404)
        return await to_thread.run_sync(_answer, question, request.query_params)

    return Starlette(
        routes=[
            Route("/", page),
            Route("/page/{name}", file),
            Route("/api/{name}", ask, methods=["GET", "POST"]),
        ],
        middleware=[Middleware(Guard, Access(), POLICY)],
    )


def _file(path: Path, status: int = 200) -> Response:
    return Response(path.read_bytes(), status, media_type=_TYPES[path.suffix])


def _answer(question: Callable[..., Any], query: Mapping[str, str]) -> Response:
    try:
        arguments = dict(json.loads(query.get("with", "{}")))
    except ValueError, TypeError, RecursionError:
        return PlainTextResponse("The arguments are not a JSON object.", 400)
    try:
        with our_errors():
            answer = question(**arguments)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(map(str, first["loc"]))
        return PlainTextResponse(f"The address has a wrong {place}: {first['msg']}.", 400)
    except EmbstoreError as error:
        return PlainTextResponse(str(error), 400 if isinstance(error, InputError) else 500)
    if isinstance(answer, bytes):
        return Response(answer, media_type="text/csv")
    if isinstance(answer, np.ndarray):
        return Response(_wav(answer.astype("<f4").tobytes()), media_type="audio/wav")
    text = json.dumps(answer, default=lambda array: b64encode(array.tobytes()).decode())
    return Response(text, media_type="application/json")


def _wav(floats: bytes) -> bytes:
    shape = struct.pack("<IHHIIHH", 16, 3, 1, SAMPLE_RATE, 4 * SAMPLE_RATE, 4, 32)
    body = b"WAVEfmt " + shape + b"data" + struct.pack("<I", len(floats)) + floats
    return b"RIFF" + struct.pack("<I", len(body)) + body
