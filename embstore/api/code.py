from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from embstore.api._arguments import StoreLike, existing, names, path_of, store_of
from embstore.api._keywords import SEED, Case, Location, Names, Options, Out, Table
from embstore.api._progress import progress, say
from embstore.api._public import UsageError, public
from embstore.api._tables import files_among, table_of
from embstore.schemas.layers import Layers
from embstore.store.outputs import Receipts, require_outside_stores
from embstore.tokens.coding_job import coding_job
from embstore.tokens.finders import default_window, is_sheet

if TYPE_CHECKING:
    from embstore.api._coding_results import CodingResults
    from embstore.probes.recipes.recipe import LabelType


@public
def code(
    store: StoreLike,
    tokens: Table,
    label: str | None = None,
    *,
    codes: Table | Sequence[Table] | None = None,
    with_: Location | None = None,
    windows: Names = (),
    by: Names = (),
    coders: Names = (),
    model: str | None = None,
    layers: Layers | None = None,
    find: Options | None = None,
    metadata: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    label_type: LabelType | None = None,
    label_case: Case | None = None,
    seed: int = SEED,
    encoding: str | None = None,
    out: Out = None,
) -> CodingResults:
    """Learn from the tokens that a person has coded, code the rest, and give corrected rates.

    The codes are the `label` column of `tokens`, or of the sheets in `codes`. `with_` names an
    earlier coding, whose model is applied instead. Nothing is written without `out`: a folder, or
    True for a new one under ./results.
    """
    source, windows, by = table_of(tokens, "tokens"), names(windows), names(by)
    given = [] if codes is None else codes if isinstance(codes, list | tuple) else [codes]
    sheets = [table_of(each, "codes") for each in given]
    if with_ is None and label is None:
        raise UsageError("Give --label, the column of codes, or --with, an earlier coding.")
    if with_ is not None and (windows or model or layers is not None or label_type):
        raise UsageError("A saved model has its own --window, --model, --layers and --label-type.")
    if with_ is None and not sheets and not is_sheet(source):
        raise UsageError(
            f"--tokens \"{source}\" is no sheet, and a finder's labels are not a person's. Give "
            f"--codes FILE. To make one: embstore tokens FINDER --sample 200 --label {label} "
            "--out FILE"
        )

    from embstore.api._coding_results import CodingResults
    from embstore.probes.coding import coding, saved
    from embstore.probes.coding.folder import ALWAYS
    from embstore.probes.coding.rates import require_groups
    from embstore.probes.coding.views import Views
    from embstore.probes.design.studied_corpus import StudiedCorpus
    from embstore.probes.output.folder import new_folder

    opened, files, coder = store_of(store), files_among(source, *sheets), None
    if folder := None if out is None or isinstance(out, bool) else path_of(out):
        require_outside_stores(folder)
        Receipts(folder, "code", files).require_replaceable(ALWAYS)
    if with_ is not None:
        coder = saved.load(existing(with_))
        if folder and folder.resolve() == path_of(with_).resolve():
            raise UsageError("--out would replace the coding of --with. Choose another.")
    corpus = StudiedCorpus(opened, table_of(metadata, "metadata"))
    job = coding_job(
        corpus,
        source,
        sheets,
        label or (coder.label if coder else ""),
        coders=names(coders),
        find=find or {},
        all_speakers=all_speakers,
        where=where,
        needs_codes=coder is None,
    )
    windows = windows if windows or coder else (default_window(source),)
    job = coding.with_settled_codes(job, corpus, label_type, label_case)
    require_groups(job.tokens, by)
    with progress(" tokens/s") as step:

        def advance(share: float) -> None:
            step(job.label, share * job.tokens.height, job.tokens.height)

        if coder:
            done = coding.apply(opened, job, coder, by, seed, advance)
        else:
            views = Views.of(opened, model, windows, layers)
            done = coding.learn(opened, corpus, job, views, by, label_type, seed, advance)
    result = CodingResults(done, files)
    if out:
        result.save(folder or new_folder("coding"))
    else:
        for caution in done.cautions:
            say(caution)
    return result
