"""Where a model's files are: a folder, or one commit of a model on the Hugging Face hub."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from embstore.ingest.paths import absolute
from embstore.schemas.errors import InputError

CONFIG = "config.json"

# The hub's client lets the errors of its transports through, and they have no common class.
_AnyFault = Exception


@dataclass(frozen=True)
class Repository:
    folder: Path
    names: frozenset[str]
    """Its files, downloaded or not. If the hub is out of reach, those that the cache holds."""
    hub_id: str | None = None
    unreachable: str = ""
    """Why the hub is out of reach, if it is."""

    @property
    def revision(self) -> str | None:
        return self.folder.name if self.hub_id else None

    def fetch(self, name: str) -> Path:
        """A file that has arrived whole stays in the cache, so the next run goes on from there."""
        if name not in self.names:
            raise self.lacks(name)
        if self.hub_id and not (self.folder / name).exists():
            try:
                _download(self.hub_id, name, self.revision)
            except _AnyFault as error:
                raise InputError(
                    f"{name} of {self.hub_id} could not be downloaded. {_explain(error)}"
                ) from error
        return self.folder / name

    def lacks(self, what: str, remedy: str = "") -> InputError:
        if self.unreachable:
            return InputError(f"The cache has no {what} of {self.hub_id}. {self.unreachable}")
        return InputError(f"{self.hub_id or self.folder} has no {what}. {remedy}".strip())

    def unchanged_since(self, revision: str, names: Sequence[str]) -> bool:
        """Whether the hub says that another commit has the same files. It downloads none."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        def versions(commit: str | None) -> list[str | None]:
            urls = (hf_hub_url(str(self.hub_id), name, revision=commit) for name in names)
            return [get_hf_file_metadata(url).etag for url in urls]

        try:
            return revision == self.revision or versions(revision) == versions(self.revision)
        except _AnyFault:
            return False


def open_repository(base: str) -> Repository:
    folder = Path(base).expanduser()
    if folder.is_dir():
        return Repository(absolute(folder), _names(folder))

    from huggingface_hub import HfApi, constants

    try:
        folder = _download(base, CONFIG).parent
    except _AnyFault as error:
        if (cached := _cached_folder(base)) is None:
            raise InputError(
                f'"{base}" is not a folder, and could not be fetched from the Hugging Face hub. '
                + _explain(error)
            ) from error
        return Repository(cached, _names(cached), base, _explain(error))
    try:
        found = HfApi().model_info(
            base, revision=folder.name, timeout=constants.HF_HUB_ETAG_TIMEOUT
        )
    except _AnyFault as error:
        return Repository(absolute(folder), _names(folder), base, _explain(error))
    names = frozenset(file.rfilename for file in found.siblings or ())
    return Repository(absolute(folder), names, base)


def _names(folder: Path) -> frozenset[str]:
    return frozenset(path.name for path in folder.iterdir() if path.exists())


def _cached_folder(hub_id: str) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return absolute(Path(hf_hub_download(hub_id, CONFIG, local_files_only=True)).parent)
    except OSError, ValueError:
        return None


def _download(hub_id: str, name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # Only weights take long enough to deserve a bar.
    with disable_progress_bars() if name.endswith(".json") else nullcontext():
        return Path(hf_hub_download(hub_id, name, revision=revision))


def _explain(error: BaseException) -> str:
    """A remedy, and the cause in the client's words."""
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    login = 'log in with "hf auth login" or set HF_TOKEN.'
    if isinstance(error, errors.GatedRepoError):
        return f"It is gated: accept its terms on its page there, and then {login}"
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return "The hub has it without that file, so it is not in transformers' format."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return f"Check the name. If the model is private, {login}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set. Run the same command once without it."
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status == 401:
        return f"The hub refused the token: {login}"
    if status == 403:
        return f"The hub, or a proxy, forbids it (403). If your account may read it, {login}"
    cause = str(error).strip().partition("\n")[0]
    return (
        "Check the connection, any proxy in HTTPS_PROXY and the cache's disk, and run the same "
        f"command again.\n{type(error).__name__}: {cause}"
    )
