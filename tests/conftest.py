import gc
import os
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from hypothesis import settings

from embstore.cli import main

# Idle threads of torch and OpenBLAS spin, which on tiny inputs costs several times the work.
# Both read these when they are imported. A lane still sets its own number of threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


def pytest_sessionfinish():
    gc.unfreeze()  # Or triton, which comes with torch, reports its own objects as leaked.


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    """So that ./store and ./results are the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EMBSTORE_STORE", raising=False)
    # Programs that a test starts must run this checkout, whichever one is installed.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))


@pytest.fixture(autouse=True, scope="module")
def short_garbage_collections():
    """Otherwise each one, as after every ingest, goes through all the imported libraries."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def quick_pdfs():
    """Embedding a TrueType font is most of the cost of a figure. test_figures.py leaves it on."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    save = rc_context({"pdf.fonttype": 3})(Figure.savefig)
    with patch.object(Figure, "savefig", save):
        yield


@pytest.fixture
def empty_figures(monkeypatch):
    """For a test that repeats a run to compare its fits: figures are drawn but not rendered."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **named: path.touch())


@pytest.fixture
def brief_training(monkeypatch):
    """For a test that runs the MLP and reads none of its scores."""
    from embstore.probes.estimators import mlp

    monkeypatch.setattr(mlp, "train", partial(mlp.train, max_epochs=1))


@pytest.fixture(scope="session")
def cli():
    """Run `embstore` and check its exit status. An uncaught exception fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny random model of the given kind, which is also its name."""
    from tests.support.models import save_tiny_model

    folder = tmp_path_factory.mktemp("models")
    return cache(lambda kind="group-norm": save_tiny_model(kind, folder / kind))


@pytest.fixture(scope="session")
def test_data():
    """Real speech. Tests that ask for it may also download pretrained models."""
    if not os.environ.get("EMBSTORE_TEST_DATA"):
        pytest.skip("EMBSTORE_TEST_DATA is not set")
    return Path(os.environ["EMBSTORE_TEST_DATA"])


@pytest.fixture(scope="session")
def explored(tmp_path_factory):
    from tests.support.explored import write_explored

    return write_explored(tmp_path_factory.mktemp("explored"))
