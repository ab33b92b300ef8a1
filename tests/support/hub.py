"""A stand-in for the Hugging Face hub on loopback, with an empty cache of its own."""

import hashlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import constants
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.servers import running

MODEL = "lab/model"


@dataclass
class Hub:
    """It has one model, whose last commit is its main branch."""

    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    sent: list[str] = field(default_factory=list)
    refusals: dict[str, tuple[int, str]] = field(default_factory=dict)
    """A status and an error code, by the file's name or for "*"."""
    url: str = ""

    def publish(self, folder, extra=None):
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        self.commits[f"{len(self.commits) + 1:040x}"] = files | (extra or {})

    def answer(self, request):
        given = request.path_params
        name, commit = given.get("name"), given["revision"]
        commit = list(self.commits)[-1] if commit == "main" else commit
        refusal = self.refusals.get(name) or self.refusals.get("*")
        if f"{given['owner']}/{given['model']}" != MODEL:
            refusal = 401, "RepoNotFound"
        if refusal:
            return Response(status_code=refusal[0], headers={"X-Error-Code": refusal[1]})
        files = self.commits[commit]
        if name is None:
            siblings = [{"rfilename": each} for each in files]
            return JSONResponse({"id": MODEL, "sha": commit, "siblings": siblings})
        if name not in files:
            return Response(status_code=404, headers={"X-Error-Code": "EntryNotFound"})
        if request.method == "GET":
            self.sent.append(name)
        version = hashlib.sha256(files[name]).hexdigest()
        return Response(files[name], headers={"X-Repo-Commit": commit, "ETag": version})


@contextmanager
def mock_hub(monkeypatch, cache):
    hub = Hub()
    paths = (
        "/api/models/{owner}/{model}/revision/{revision}",
        "/{owner}/{model}/resolve/{revision}/{name}",
    )
    with running(Starlette(routes=[Route(path, hub.answer) for path in paths])) as hub.url:
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        yield hub
