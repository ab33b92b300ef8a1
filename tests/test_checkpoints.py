"""Which files of a model are fetched, what identifies it, and what is said when that fails."""

import json
import logging
import shutil
import socketserver
import threading
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import torch

import embstore
from embstore import InputError
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.fingerprints import content_digest, digest
from tests.support.corpora import noise, write_audio
from tests.support.hub import MODEL, mock_hub
from tests.support.servers import LOOPBACK

SETTINGS = ["config.json", "preprocessor_config.json"]
INDEX = "model.safetensors.index.json"
FP32 = {"model.fp32-00001-of-00001.safetensors": b"1", "model.safetensors.index.fp32.json": b"{}"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with mock_hub(monkeypatch, tmp_path / "cache") as hub:
        yield hub


def sharded(source, is_encoders):
    """Two shards of the encoder, and a third of all else."""
    folder = shutil.copytree(source, Path("sharded"))
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    shards = {
        name: f"model-{number % 2 + 1 if is_encoders in name else 3}.safetensors"
        for number, name in enumerate(weights)
    }
    for shard in set(shards.values()):
        held = {name: weights[name] for name in weights if shards[name] == shard}
        safetensors.torch.save_file(held, folder / shard)
    (folder / INDEX).write_text(json.dumps({"weight_map": shards}))
    (folder / "model.safetensors").unlink()
    return folder


def as_bin(source):
    folder = shutil.copytree(source, Path("pickled"))
    torch.save(
        safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()
    return folder


def assert_same_weights(model, folder):
    found, expected = (find_encoder(str(each)).load().state_dict() for each in (model, folder))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("kind", "inside"), [("whisper", ".encoder."), ("qwen2.5-omni", "audio_tower.")]
)
def test_only_the_shards_of_the_encoder_are_downloaded(hub, tiny_model, kind, inside):
    hub.publish(sharded(tiny_model(kind), inside))
    assert_same_weights(MODEL, tiny_model(kind))
    assert hub.sent == [*SETTINGS, INDEX, "model-1.safetensors", "model-2.safetensors"]


def test_an_interrupted_download_goes_on_where_it_stopped(hub, tiny_model):
    hub.publish(sharded(tiny_model("whisper"), ".encoder."))
    hub.refusals["model-2.safetensors"] = 400, "Interrupted"
    with pytest.raises(InputError, match=r"model-2\S* of lab/model could not .* command again"):
        find_encoder(MODEL)
    hub.refusals.clear()
    hub.sent.clear()
    assert_same_weights(MODEL, tiny_model("whisper"))
    assert hub.sent == ["model-2.safetensors"]


def test_other_copies_of_the_weights_are_neither_fetched_nor_part_of_the_identity(hub, tiny_model):
    hub.publish(tiny_model(), FP32 | {"pytorch_model.bin": b"2"})
    identity = find_encoder(MODEL).model.identity
    assert hub.sent == [*SETTINGS, "model.safetensors"]
    for name in [*FP32, "pytorch_model.bin"]:
        huggingface_hub.hf_hub_download(MODEL, name)
    assert find_encoder(MODEL).model.identity == identity
    assert find_encoder(str(tiny_model())).model.identity == identity


def format_1_identity(self, files):
    """The digest of every file that looks like weights."""
    folder = self.repository.folder
    weights = [(path.name, content_digest(path)) for path in sorted(folder.glob("model*"))]
    return digest(json.dumps([weights, self.config, self.preprocessing], sort_keys=True))


@pytest.mark.parametrize("place", ["folder", "cache", "new cache", "new commit", "new weights"])
def test_a_store_keeps_features_that_it_identified_by_other_files(
    hub, tiny_model, cli, monkeypatch, place
):
    folder = shutil.copytree(tiny_model(), Path("model"))
    for name, content in FP32.items():
        (folder / name).write_bytes(content)
    hub.publish(folder)
    for name in FP32:
        huggingface_hub.hf_hub_download(MODEL, name)
    write_audio(Path("corpus/a.wav"), noise(0.2))
    command = ("ingest", "corpus", "--model", folder if place == "folder" else MODEL)
    with monkeypatch.context() as earlier:
        earlier.setattr(Checkpoint, "_identity_of", format_1_identity)
        cli(*command)
    before = embstore.open("store").manifest.sets
    assert before[0].model.identity != find_encoder(MODEL).model.identity

    if place.startswith("new"):
        shutil.rmtree("cache")
    if place in ("new commit", "new weights"):
        hub.publish(
            folder if place == "new commit" else tiny_model("stable-norm"), {"README": b"."}
        )
    assert ("has changed" in cli(*command).output) == (place == "new weights")
    assert (embstore.open("store").manifest.sets == before) == (place != "new weights")


def test_a_model_with_only_bin_weights_is_found_in_silence(hub, tiny_model, capfd, caplog, recwarn):
    hub.publish(as_bin(tiny_model()))
    find_encoder(MODEL)
    capfd.readouterr()
    assert_same_weights(MODEL, tiny_model())
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list + [each for each in caplog.records if each.levelno >= logging.WARNING]
    assert hub.sent == [*SETTINGS, "pytorch_model.bin"]


@pytest.mark.parametrize(
    ("name", "refusals", "message"),
    [
        (MODEL, {"*": (401, "GatedRepo")}, "gated: accept its terms.*hf auth login"),
        (MODEL, {"model.safetensors": (403, "GatedRepo")}, "gated: accept its terms.*hf auth"),
        (MODEL, {"config.json": (404, "EntryNotFound")}, "not in transformers' format"),
        (MODEL, {"*": (403, "Forbidden")}, "forbids it"),
        ("lab/modle", {}, "not a folder.*Check the name"),
        ("my/own/model", {}, "not a folder.*Check the name"),
    ],
)
def test_a_refusal_is_explained(hub, tiny_model, name, refusals, message):
    hub.publish(tiny_model())
    hub.refusals = refusals
    with pytest.raises(InputError, match=message):
        find_encoder(name)


def test_a_refusing_proxy_is_named_and_does_not_stop_a_cached_model(hub, tiny_model, monkeypatch):
    class Refuse(socketserver.StreamRequestHandler):
        def handle(self):
            self.request.recv(2**16)
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")

    hub.publish(tiny_model())
    model = find_encoder(MODEL).model
    with socketserver.TCPServer((LOOPBACK, 0), Refuse) as proxy, monkeypatch.context() as behind:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        behind.setenv("https_proxy", f"http://{LOOPBACK}:{proxy.server_address[1]}")
        behind.setenv("no_proxy", "")
        for name in ("ENDPOINT", "HUGGINGFACE_CO_URL_TEMPLATE"):
            secure = getattr(huggingface_hub.constants, name).replace("http:", "https:")
            behind.setattr(huggingface_hub.constants, name, secure)
        huggingface_hub.close_session()
        try:
            assert find_encoder(MODEL).model == model
            with pytest.raises(InputError, match=r"HTTPS_PROXY.*\nProxyError: 407"):
                find_encoder("lab/other")
        finally:
            huggingface_hub.close_session()
            proxy.shutdown()


def test_offline_the_cache_serves_or_says_what_it_lacks(hub, tiny_model, monkeypatch):
    hub.publish(sharded(tiny_model("whisper"), ".encoder."))
    encoder = find_encoder(MODEL)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert find_encoder(MODEL).model == encoder.model
    (encoder.checkpoint.repository.folder / "model-2.safetensors").unlink()
    with pytest.raises(InputError, match=r"cache has no model-2.*HF_HUB_OFFLINE"):
        find_encoder(MODEL)


def test_an_index_names_only_files_of_its_own_folder(tiny_model):
    folder = sharded(tiny_model("whisper"), ".encoder.")
    (folder / INDEX).write_text((folder / INDEX).read_text().replace("model-1", "../model-1"))
    shutil.move(folder / "model-1.safetensors", ".")
    with pytest.raises(InputError, match=r"has no \.\./model-1"):
        find_encoder(str(folder))


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("group-norm", "config", {"num_hidden_layers": "3"}),
        ("group-norm", "config", {"conv_kernel": 10}),
        ("group-norm", "config", {"conv_stride": [5, 2]}),
        ("group-norm", "config", {"hidden_act": "gleu"}),
        ("group-norm", "config", {"num_attention_heads": 5}),
        ("group-norm", "config", {"layer_norm_eps": "small"}),
        ("group-norm", "config", {"intermediate_size": 84}),
        ("group-norm", "config", {"model_type": ["wav2vec2"]}),
        ("group-norm", "preprocessor_config", {"sampling_rate": "16000"}),
        ("whisper", "preprocessor_config", {"hop_length": "160"}),
        ("whisper", "preprocessor_config", {"feature_size": 81}),
        ("parakeet", "config", {"encoder_config": "large"}),
    ],
    ids=str,
)
def test_a_mistyped_setting_is_an_error_that_names_the_model(tiny_model, cli, kind, name, change):
    path = shutil.copytree(tiny_model(kind), Path("mistyped")) / f"{name}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    write_audio(Path("corpus/a.wav"), noise(0.2))
    assert "mistyped" in cli("ingest", "corpus", "--model", "mistyped", status=1).stderr
