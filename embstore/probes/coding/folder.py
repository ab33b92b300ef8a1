"""A coding's folder."""

from pathlib import Path

from embstore.inputs.sheets import write_csv
from embstore.probes.coding import saved
from embstore.probes.coding.coding import Coding
from embstore.probes.coding.report import render_report
from embstore.probes.coding.textgrids import textgrids
from embstore.probes.output.folder import REPORT
from embstore.schemas.window import Window
from embstore.tokens.corrections import CODED_FILE

ALWAYS = (CODED_FILE, "rates.csv", "next.csv", REPORT)


def write_coding(coding: Coding, folder: Path) -> None:
    tables = {CODED_FILE: coding.coded, "rates.csv": coding.rates.table, "next.csv": coding.next}
    if quality := coding.quality:
        tables |= {"scores.csv": quality.scores, "doubted.csv": quality.doubted}
    for name, table in tables.items():
        write_csv(table, folder / name)
    coding.coder.save(folder / saved.FOLDER)
    part = Window.parse(coding.coder.views.windows[0]).part
    for name, content in textgrids(coding.coded, coding.job.label, part, coding.store.utterances):
        path = folder / "textgrids" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (folder / REPORT).write_text(render_report(coding), encoding="utf-8")
