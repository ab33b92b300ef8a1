"""After any history of edits and commands, a store equals a fresh one and holds nothing more.

EMBSTORE_TEST_HISTORIES=200 runs that many seeds, and 50-200 those from 50 to 199.
"""

import os
import random
import re
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import embstore
from embstore.ingest.catalog.request import Request
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.execute.run import run_ingest
from embstore.ingest.planning.plan import plan_ingest
from embstore.inputs.sheets import read_sheet
from embstore.store.maintain.removal import remove
from tests.support.corpora import align, write_aligned
from tests.support.stores import every_byte, flip_a_bit

SEEDS = range(*map(int, os.environ.get("EMBSTORE_TEST_HISTORIES", "2").split("-")))
STEPS = 8
SOUNDS = 14 + STEPS
OPTIONS = {"speaker": r"/([a-z]+)_\d+\.", "word_tier": "gloss"}


def write_take(path, sound):
    tiers = align(["test:T EH1 S T"])
    write_aligned(path, 0.5, tiers | {"gloss": [(0.1, 0.34, "test-gloss")]}, sound)


def vectors(store):
    """Each encoded utterance's frames."""
    names = store.index(store.sets("mfcc")[0]).select("utterance")
    frames = store.pool("mfcc", names, "utterance", statistic="frames").values
    return dict(zip(names["utterance"], frames, strict=True))


@pytest.fixture(scope="module")
def fresh_vectors(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("sounds")
    for sound in range(SOUNDS):
        write_take(folder / f"corpus/{sound}.wav", sound)
    cli("ingest", folder / "corpus", "--model", "mfcc", "--store", folder / "store")
    return vectors(embstore.open(folder / "store"))


@dataclass(eq=False)
class Person:
    folder: str
    code: str
    """Begins the names of their files, where the pattern finds it."""
    takes: dict = field(default_factory=dict)
    """The sound of each file, by its number."""
    has_withdrawn: bool = False


@dataclass(eq=False)
class Corpus:
    root: Path
    people: list
    options: dict = field(default_factory=dict)
    sheet: Path | None = None

    @property
    def present(self):
        return [each for each in self.people if not each.has_withdrawn]

    def name(self, person):
        return person.code if "speaker" in self.options else person.folder

    def path(self, person, take):
        return self.root / person.folder / f"{person.code}_{take}.wav"


class History:
    """Each step changes the disk and runs what a user would, who never repeats an option."""

    def __init__(self, seed, cli, fresh_vectors):
        self.chance, self.cli, self.fresh_vectors = random.Random(seed), cli, fresh_vectors
        self.numbers, self.sounds = count(100), iter(range(SOUNDS))
        self.corpora = []
        self.add_corpus(None, None)

    def word(self, kind):
        return kind + "".join(self.chance.choices("ghjkmpqrwxyz", k=8))

    def ingest(self, path, *options, status=0):
        return self.cli("ingest", path, "--model", "mfcc", *options, status=status)

    def ingest_renamed(self, corpus, *options):
        """The store keeps no rows for names that it does not have, so the sheet is given anew."""
        if corpus.sheet:
            options += ("--metadata", self.write_sheet(corpus))
        self.ingest(corpus.root, *options)

    def write_sheet(self, corpus):
        corpus.sheet = Path(f"{self.word('sheet')}.csv")
        names = [*map(corpus.name, corpus.people), "nobody"]
        rows = "".join(f"{name},{self.word('cell')}\n" for name in names)
        corpus.sheet.write_text(f"speaker,{self.chance.choice(['town', 'job'])}\n{rows}")
        return corpus.sheet

    def new_take(self, corpus, person, sound=None):
        take = next(self.numbers)
        person.takes[take] = next(self.sounds) if sound is None else sound
        write_take(corpus.path(person, take), person.takes[take])

    def a_take(self, person):
        return self.chance.choice(list(person.takes))

    def rename_take(self, corpus, person, take, folder, code):
        new = next(self.numbers)
        for suffix in (".wav", ".TextGrid"):
            target = corpus.root / folder / f"{code}_{new}{suffix}"
            target.parent.mkdir(exist_ok=True)
            corpus.path(person, take).with_suffix(suffix).rename(target)
        person.takes[new] = person.takes.pop(take)

    def add_corpus(self, corpus, person):
        if len(self.corpora) < 2:
            people = [Person(self.word("who"), self.word("code")) for _ in range(3)]
            if self.corpora and not self.corpora[0].people[0].has_withdrawn:
                people[0].folder = self.corpora[0].people[0].folder
            corpus = Corpus(Path(self.word("corpus")), people)
            for each in (*people, *people):
                self.new_take(corpus, each)
            self.corpora.append(corpus)
            self.ingest(corpus.root)

    def edit_audio(self, corpus, person):
        take = self.a_take(person)
        person.takes[take] = next(self.sounds)
        write_take(corpus.path(person, take), person.takes[take])
        self.ingest(corpus.root)

    def edit_words(self, corpus, person):
        take = self.a_take(person)
        grid = corpus.path(person, take).with_suffix(".TextGrid")
        grid.write_text(grid.read_text().replace('"test', f'"{self.word("word")}'))
        self.ingest(corpus.root / person.folder)

    def add_to_a_folder(self, corpus, person):
        self.new_take(corpus, person)
        self.ingest(corpus.root / person.folder, "--prune")

    def add_unencoded(self, corpus, person):
        self.new_take(corpus, person)
        self.ingest(corpus.root, "--where", f"utterance <> '{person.code}_{max(person.takes)}'")
        self.check(unencoded=1)
        self.ingest(corpus.root)

    def copy_a_file(self, corpus, person):
        take = self.a_take(person)
        self.new_take(corpus, person, person.takes[take])
        shutil.copy(corpus.path(person, take), corpus.path(person, max(person.takes)))
        self.ingest(corpus.root, "--where", f"utterance <> '{person.code}_{max(person.takes)}'")

    def copy_to_another_speaker(self, corpus, person):
        other = self.chance.choice([each for each in corpus.present if each is not person])
        copy = corpus.path(other, next(self.numbers))
        shutil.copy(corpus.path(person, self.a_take(person)), copy)
        assert copy.name in self.ingest(corpus.root, "--prune", status=1).stderr
        copy.unlink()
        self.check()
        self.ingest(corpus.root)

    def rename_a_file(self, corpus, person):
        self.rename_take(corpus, person, self.a_take(person), person.folder, person.code)
        self.ingest(corpus.root)

    def move(self, corpus, person):
        corpus.root = corpus.root.rename(self.word("corpus"))
        self.ingest(self.chance.choice([corpus.root, corpus.root / person.folder]))

    def give_pseudonyms(self, corpus, person):
        old, corpus.root = corpus.root, Path(self.word("corpus"))
        shutil.copytree(old, corpus.root)
        shutil.rmtree(old)
        for each in corpus.people:
            folder, code = self.word("who"), self.word("code")
            for take in list(each.takes):
                self.rename_take(corpus, each, take, folder, code)
            each.folder, each.code = folder, code
        self.ingest_renamed(corpus, *self.chance.choice([[], ["--prune"]]))

    def delete(self, corpus, person):
        if len(set(person.takes.values())) == len(person.takes) > 1:
            path = corpus.path(person, take := self.a_take(person))
            path.unlink(), path.with_suffix(".TextGrid").unlink()
            other = next(each for each in corpus.present if each is not person)
            self.ingest(corpus.root / other.folder, "--prune")
            assert path.stem in embstore.open().utterances["utterance"]
            del person.takes[take]
            self.ingest(self.chance.choice([corpus.root, path.parent]), "--prune")

    def lose_for_a_while(self, corpus, person):
        folder = corpus.root / person.folder
        aside = shutil.copytree(folder, Path("aside"))
        is_unmounted = self.chance.random() < 0.5
        if is_unmounted:
            shutil.rmtree(folder)
            folder.symlink_to("unmounted")
        else:
            for grid in folder.glob("*.TextGrid"):
                grid.write_bytes(grid.read_bytes()[:200])
        self.cli("ingest", corpus.root, "--model", "mfcc", "--prune", status=int(not is_unmounted))
        folder.unlink() if is_unmounted else shutil.rmtree(folder)
        aside.rename(folder)

    def give_a_sheet(self, corpus, person):
        self.ingest(corpus.root, "--metadata", self.write_sheet(corpus))

    def forget_the_sheet(self, corpus, person):
        corpus.sheet = None
        self.ingest(corpus.root, "--forget", "metadata")

    def switch_an_option(self, corpus, person):
        name = self.chance.choice(list(OPTIONS))
        option = name.replace("_", "-")
        if corpus.options.pop(name, None):
            self.ingest_renamed(corpus, "--forget", option)
        else:
            corpus.options[name] = OPTIONS[name]
            self.ingest_renamed(corpus, f"--{option}", OPTIONS[name])

    def withdraw(self, corpus, person):
        if len(corpus.present) > 2:
            self.cli("remove", "--speaker", f"{corpus.root.name}/{corpus.name(person)}")
            person.has_withdrawn = True
            self.check()
            self.ingest(corpus.root)

    def prune_and_withdraw(self, corpus, person):
        if len(corpus.present) > 2:
            (corpus.root / person.folder).rename("aside")
            self.ingest(corpus.root, "--prune")
            self.cli("remove", "--speaker", f"{corpus.root.name}/{corpus.name(person)}")
            Path("aside").rename(corpus.root / person.folder)
            person.has_withdrawn = True
            self.ingest(corpus.root)

    def repair(self, corpus, person):
        store = embstore.open()
        files = [store.manifest.tables[name] for name in ("utterances", "words", "sources")]
        flip_a_bit(Path("store", self.chance.choice([*files, *store.sets("mfcc")[0].index]).path))
        self.cli("verify", "--repair")
        for each in self.corpora:
            self.ingest(each.root)

    def fresh_store(self):
        """Today's corpora with today's options. Its features are those of `fresh_vectors`."""
        shutil.rmtree(root := Path("fresh"), ignore_errors=True)
        for corpus in self.corpora:
            request = Request(Reading(**corpus.options), corpus.sheet and read_sheet(corpus.sheet))
            run_ingest(plan_ingest(corpus.root, root, request=request), torch.device("cpu"))
        if gone := [
            f"{corpus.root.name}/{corpus.name(person)}"
            for corpus in self.corpora
            for person in corpus.people
            if person.has_withdrawn
        ]:
            remove(root, speakers=gone)
        return embstore.open(root)

    def check(self, unencoded=0):
        store, fresh = embstore.open(), self.fresh_store()
        for name in ("utterances", "words", "phones"):
            ours, theirs = (each.table(name) for each in (store, fresh))
            assert_frame_equal(ours, theirs, check_row_order=False, check_column_order=False)
        assert store.manifest.speaker_origins == fresh.manifest.speaker_origins

        people = [(corpus, person) for corpus in self.corpora for person in corpus.present]
        takes = {
            f"{p.code}_{take}": (p, sound) for _, p in people for take, sound in p.takes.items()
        }
        assert sorted(store.utterances["utterance"]) == sorted(takes)
        groups = store.utterances.group_by("speaker").agg(pl.col("utterance"))["utterance"]
        assert [len({takes[name][0] for name in group}) for group in groups] == [1] * len(people)
        found = vectors(store)
        assert len(found) == len(takes) - unencoded
        for name, frames in found.items():
            np.testing.assert_array_equal(frames, self.fresh_vectors[str(takes[name][1])])

        disk, live = every_byte(Path("store")).decode("latin-1"), store.utterances.write_csv()
        assert set(re.findall("cell[g-z]{8}", disk)) == set(re.findall("cell[g-z]{8}", live))
        for corpus in self.corpora:
            for person in corpus.people:
                if person.has_withdrawn:
                    assert person.code not in disk
                    assert person.folder not in disk or person.folder in live


OPERATIONS = """
add_corpus add_corpus edit_audio edit_words add_to_a_folder add_unencoded copy_a_file
copy_to_another_speaker rename_a_file move give_pseudonyms delete lose_for_a_while give_a_sheet
give_a_sheet forget_the_sheet switch_an_option switch_an_option withdraw prune_and_withdraw
repair""".split()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_store_equals_a_fresh_one_after_each_step(seed, cli, fresh_vectors):
    history = History(seed, cli, fresh_vectors)
    for operation in history.chance.sample(OPERATIONS, STEPS):
        print(operation)
        corpus = history.chance.choice(history.corpora)
        getattr(history, operation)(corpus, history.chance.choice(corpus.present))
        history.check()
