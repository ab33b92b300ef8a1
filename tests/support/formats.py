"""One set of recordings, written in each corpus format by code that embstore does not use."""

import csv
import gzip
import json
from dataclasses import dataclass, replace
from functools import partial
from xml.sax.saxutils import escape

import soundfile

RATE = 16_000

_SPELLINGS = """
    AE1 ae æ {  AH0 ax ə @  AH1 ah ɐ V  AO1 ao ɒ O:  AY1 ay aj aI  EH1 eh ɛ E  EY1 ey ej eI
    IH1 ih ɪ I  IY1 iy iː i:  OW1 ow ow oU  B b b b  D d d d  DH dh ð D  F f f f  G g ɡ g
    HH hh h h  K k k k  L l l l  M m m m  N n n n  P p pʰ p  S s s s  SH sh ʃ S  T t t t
    V v v v  W w w w  Z z z z""".split()
PHONE_SETS = {
    "arpabet": str,
    "unstressed": lambda phone: phone.rstrip("012"),
    **{
        name: dict(zip(_SPELLINGS[::4], _SPELLINGS[column::4], strict=True)).__getitem__
        for column, name in enumerate(("timit", "ipa", "sampa"), 1)
    },
}


@dataclass(frozen=True)
class Take:
    """A recording of one speaker. `words` and `phones` are lists of (start, end, label)."""

    name: str
    speaker: str
    wave: object
    words: list
    phones: list

    @property
    def seconds(self):
        return len(self.wave) / RATE

    @property
    def text(self):
        return " ".join(label for _, _, label in self.words)

    def spelt(self, phone_set):
        spell = PHONE_SETS[phone_set]
        return replace(self, phones=[(start, end, spell(p)) for start, end, p in self.phones])


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def sound(root, take, suffix=".wav", format=None):
    path = root / take.speaker / f"{take.name}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, take.wave, RATE, "PCM_16", format=format)
    return path


def gapless(rows, seconds, silence):
    filled, time = [], 0
    for start, end, label in [*rows, (seconds, seconds, None)]:
        filled += [(time, start, silence)] * (start > time) + [(start, end, label)]
        time = end
    return filled[:-1]


def textgrid(tiers, seconds, *, short=False, silence=""):
    def field(name, value):
        text = '"{}"'.format(value.replace('"', '""')) if isinstance(value, str) else value
        return f"{text}" if short else f"{name} = {text} "

    span = [field("xmin", 0), field("xmax", seconds)]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["<exists>" if short else "tiers? <exists>", field("size", len(tiers))]
    lines += ["item []:"] * (not short)
    for number, (name, rows) in enumerate(tiers.items(), 1):
        rows = gapless(rows, seconds, silence)
        lines += [f"item [{number}]:"] * (not short)
        lines += [field("class", "IntervalTier"), field("name", name), *span]
        lines.append(field("intervals: size", len(rows)))
        for position, row in enumerate(rows, 1):
            lines += [f"intervals [{position}]:"] * (not short)
            lines += map(field, ("xmin", "xmax", "text"), row, strict=True)
    return "\n".join(lines) + "\n"


def eaf(tiers):
    """`tiers` maps (name, participant) to rows."""
    slots, body = [], []
    for (name, speaker), rows in tiers.items():
        body.append(f'<TIER TIER_ID="{name}" PARTICIPANT="{speaker}">')
        for start, end, label in rows:
            n = len(slots)
            slots += [
                f'<TIME_SLOT TIME_SLOT_ID="ts{n + edge}" TIME_VALUE="{round(time * 1000)}"/>'
                for edge, time in enumerate((start, end))
            ]
            body.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="ts{n}" '
                f'TIME_SLOT_REF2="ts{n + 1}"><ANNOTATION_VALUE>{escape(label)}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body.append("</TIER>")
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><TIME_ORDER>'
    return "\n".join([head, *slots, "</TIME_ORDER>", *body, "</ANNOTATION_DOCUMENT>"])


def coraal_transcript(lines):
    """From (speaker, start, text, end)."""
    rows = ("\t".join(map(str, (number, *line))) for number, line in enumerate(lines, 1))
    return "\r\n".join(["Line\tSpkr\tStTime\tContent\tEnTime", *rows, ""])


def mfa(root, takes, phone_set="arpabet", annotations="."):
    for take in takes:
        sound(root / "wav" if annotations != "." else root, take)
        text = textgrid({"words": take.words, "phones": take.spelt(phone_set).phones}, take.seconds)
        write(root / annotations / take.speaker / f"{take.name}.TextGrid", text)


def fave(root, takes):
    for take in takes:
        words = [(start, end, label.upper()) for start, end, label in take.words]
        tiers = {f"{take.speaker} - phone": take.phones, f"{take.speaker} - word": words}
        text = textgrid(tiers, take.seconds, short=True, silence="sp").replace("\n", "\r\n")
        write(sound(root, take, ".flac").with_suffix(".TextGrid"), f"\ufeff{text}", "utf-16-be")


def maus(root, takes):
    for take in takes:
        tiers = {"ORT-MAU": take.words, "KAN-MAU": take.words, "MAU": take.spelt("sampa").phones}
        text = textgrid(tiers, take.seconds, silence="<p:>")
        write(sound(root, take).with_suffix(".TextGrid"), text, "utf-8-sig")


def elan(root, takes):
    for take in takes:
        tiers = {"words": take.words, "phones": take.spelt("ipa").phones}
        text = eaf({(f"{name}@{take.speaker}", take.speaker): tiers[name] for name in tiers})
        write(sound(root, take).with_suffix(".eaf"), text)


def _with_closures(phones):
    for start, end, label in phones:
        if label in "ptkbdg":
            middle = round((start + end) / 2, 3)
            yield from [(start, middle, f"{label}cl"), (middle, end, label)]
        else:
            yield start, end, label


def timit(root, takes, case=str.lower, format="WAV"):
    for take in takes:
        path = sound(root, take, case(".wav"), format)
        phones = gapless(list(_with_closures(take.spelt("timit").phones)), take.seconds, "h#")
        files = {".phn": phones, ".wrd": take.words, ".txt": [(0, take.seconds, take.text)]}
        for suffix, rows in files.items():
            lines = (f"{round(a * RATE)} {round(b * RATE)} {label}\n" for a, b, label in rows)
            write(path.with_suffix(case(suffix)), "".join(lines))


def buckeye(root, takes):
    for take in takes:
        path = sound(root, take)
        words = [(start, end, f"{label}; x; x; NN") for start, end, label in take.words]
        files = {
            ".words": (words, "<SIL>; S; S; null"),
            ".phones": (take.spelt("timit").phones, "SIL"),
        }
        for suffix, (rows, silence) in files.items():
            lines = (
                f"  {b:.6f}  121 {label}\n" for _, b, label in gapless(rows, take.seconds, silence)
            )
            write(path.with_suffix(suffix), "".join(["signal x\nnfields 3\n#\n", *lines]))


def kaldi(root, takes, *, aligned=True):
    """Words are on the recording's clock, and phones on the utterance's."""
    files = {name: [] for name in ("wav.scp", "segments", "utt2spk", "text", "ctm", "phones.ctm")}
    for take in takes:
        name, offset = f"{take.speaker}-{take.name}", 0.05 * aligned
        files["wav.scp"].append(f"{take.name} {sound(root, take).relative_to(root)}")
        files["segments"].append(f"{name} {take.name} {offset} {take.seconds}")
        files["utt2spk"].append(f"{name} {take.speaker}")
        files["text"].append(f"{name} {take.text.upper()}")
        if aligned:
            files["ctm"] += [f"{take.name} 1 {a:.3f} {b - a:.3f} {w} 1.0" for a, b, w in take.words]
            files["phones.ctm"] += [
                f"{name} 1 {a - offset:.3f} {b - a:.3f} {phone}_I" for a, b, phone in take.phones
            ]
    for name, lines in files.items():
        if lines:
            write(root / "data/train" / name, "\n".join(lines))


def lhotse(root, takes, *, cuts=False):
    manifests = {"recordings": [], "supervisions": [], "cuts": []}
    for take in takes:
        source = {"type": "file", "channels": [0], "source": str(sound(root, take))}
        recording = {"id": take.name, "sources": [source], "sampling_rate": RATE}
        supervision = {
            **{"id": take.name, "recording_id": take.name, "speaker": take.speaker},
            **{"start": 0.05, "duration": take.seconds - 0.05, "text": take.text},
            "alignment": {
                kind: [[label, start, end - start, None] for start, end, label in rows]
                for kind, rows in (("word", take.words), ("phone", take.phones))
            },
        }
        manifests["recordings"].append(recording)
        manifests["supervisions"].append(supervision)
        in_cut = [supervision | {"start": 0.03}]
        manifests["cuts"].append({"start": 0.02, "recording": recording, "supervisions": in_cut})
    if cuts:
        write(root / "cuts.jsonl", "\n".join(map(json.dumps, manifests["cuts"])))
        return
    for kind in ("recordings", "supervisions"):
        text = "\n".join(map(json.dumps, manifests[kind]))
        (root / f"x_{kind}_all.jsonl.gz").write_bytes(gzip.compress(text.encode()))


def coraal(root, takes, *, aligned=True):
    """A take's name must be its speaker's and one more field."""
    for take in takes:
        sound(root / "audio", take)
        line = (take.speaker, 0, f"{take.text.capitalize()}. <ts>", take.seconds)
        write(root / "text" / f"{take.name}.txt", coraal_transcript([line]))
        if aligned:
            tiers = {f"{take.speaker} - words": take.words, f"{take.speaker} - phones": take.phones}
            write(root / "grids" / f"{take.name}.TextGrid", textgrid(tiers, take.seconds))


def transcripts(root, takes, suffix=".lab", encoding="utf-8"):
    for take in takes:
        write(sound(root, take).with_suffix(suffix), f"“{take.text}!”\r\n", encoding)


def utterance_tiers(root, takes):
    for take in takes:
        text = textgrid({"transcript": [(0, take.seconds, take.text)]}, take.seconds)
        write(sound(root, take).with_suffix(".TextGrid"), text)


def elan_transcripts(root, takes):
    for take in takes:
        text = eaf({("speech", take.speaker): [(0, take.seconds, take.text)]})
        write(sound(root, take).with_suffix(".eaf"), text)


def labbcat(root, takes):
    for take in takes:
        line = [(take.words[0][0], take.seconds, take.text)]
        tiers = {take.speaker: line, "transcript": take.words, "segments": take.phones}
        write(sound(root, take).with_suffix(".TextGrid"), textgrid(tiers, take.seconds))


def doreco(root, takes):
    for take in takes:
        tiers = {"ref": [(0, take.seconds, "0001_story")], "wd": take.words}
        tiers["ph"] = gapless(take.spelt("sampa").phones, take.seconds, "<p:>")
        text = eaf({(f"{name}@{take.speaker}", take.speaker): tiers[name] for name in tiers})
        write(sound(root, take).with_suffix(".eaf"), text)


def l2arctic(root, takes):
    for take in takes:
        folder = root / take.speaker
        sound(root, replace(take, speaker=f"{take.speaker}/wav"))
        write(folder / f"transcript/{take.name}.txt", take.text)
        for kind, phones in (("textgrid", take.phones), ("annotation", [(0, 1, "T,D,s")])):
            text = textgrid({"words": take.words, "phones": phones}, take.seconds)
            write(folder / kind / f"{take.name}.TextGrid", text)


def timed_text(root, takes, suffix, template):
    """`template` is a file of one line, from the start of the audio to its END, in under 10 s."""
    for take in takes:
        text = template.replace("WHO", take.speaker).replace("TEXT", take.text)
        end = f"{take.seconds:.3f}"
        for name, point in (("END_MS", ""), ("END_SRT", ","), ("END", ".")):
            text = text.replace(name, end.replace(".", point))
        write(sound(root, take).with_suffix(suffix), text)


def whisperx(root, takes):
    for take in takes:
        words = [{"word": w, "start": a, "end": b, "score": 0.9} for a, b, w in take.words]
        segment = {"start": 0, "end": take.seconds, "text": f" {take.text}", "words": words}
        text = json.dumps({"segments": [segment | {"speaker": take.speaker}], "language": "en"})
        write(sound(root, take).with_suffix(".json"), text)


TIMED_TEXTS = {
    "chat": (".cha", "@UTF8\n@Begin\n*WHO:\tTEXT . \x150_END_MS\x15\n%com:\tso\n@End\n"),
    "srt": (".srt", "1\r\n00:00:00,000 --> 00:00:0END_SRT\r\n<i>TEXT</i>\r\n"),
    "vtt": (".vtt", "WEBVTT\n\nNOTE by hand\n\n00:00.000 --> 00:0END line:0\n<v WHO>TEXT\n"),
    "fave-transcript": (".txt", "A\tWHO\t0\tEND\tTEXT\n"),
    "elan-export": (".txt", "speech\tWHO\t00:00:00.000\t0.0\t00:00:0END\tEND\tTEXT\n"),
}


def table(root, takes):
    rows = [[sound(root, each).relative_to(root), each.speaker, 0, each.text] for each in takes]
    with (root / "list.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Audio", "Speaker", "Start", "Text"], *rows])


def common_voice(root, takes):
    def tsv(name, takes):
        rows = (f'{each.speaker}\t{each.name}.wav\t"{each.text}\t2\t\ten' for each in takes)
        header = "client_id\tpath\tsentence\tup_votes\tage\tlocale"
        write(root / f"{name}.tsv", "\n".join([header, *rows, ""]))

    for take in takes:
        sound(root, replace(take, speaker="clips"))
    tables = {"validated": takes, "train": takes[:1], "dev": [], "test": takes[2:]}
    for name, rows in tables.items():
        tsv(name, rows)


def audiofolder(root, takes):
    for take in takes:
        sound(root, replace(take, speaker="data"))
    rows = (f"data/{each.name}.wav,{each.speaker},{each.text}" for each in takes)
    write(root / "metadata.csv", "\n".join(["file_name,speaker_id,transcription", *rows]))


def audiofolder_splits(root, takes):
    for split, own in {"test": takes[:2], "train": takes[2:]}.items():
        paths = [sound(root / split, each).relative_to(root / split) for each in own]
        rows = [
            {"file_name": str(path), "speaker": each.speaker, "sentence": each.text}
            for path, each in zip(paths, own, strict=True)
        ]
        if rows:
            write(root / split / "metadata.jsonl", "\n".join(map(json.dumps, rows)))


WITH_PHONES = {
    "mfa": mfa,
    "mfa-unstressed": partial(mfa, phone_set="unstressed"),
    "mfa-ipa-two-trees": partial(mfa, phone_set="ipa", annotations="grids"),
    "fave": fave,
    "maus": maus,
    "elan": elan,
    "timit": timit,
    "timit-upper-sphere": partial(timit, case=str.upper, format="NIST"),
    "buckeye": buckeye,
    "kaldi": kaldi,
    "lhotse": lhotse,
    "lhotse-cuts": partial(lhotse, cuts=True),
    "coraal": coraal,
    "labbcat": labbcat,
    "doreco": doreco,
    "l2arctic": l2arctic,
}
WORDS_ONLY = {
    "lab": transcripts,
    "txt": partial(transcripts, suffix=".txt", encoding="utf-8-sig"),
    "table": table,
    "common-voice": common_voice,
    "audiofolder": audiofolder,
    "audiofolder-splits": audiofolder_splits,
    "utterance-tier": utterance_tiers,
    "elan-transcript": elan_transcripts,
    "kaldi-text": partial(kaldi, aligned=False),
    "coraal-transcript": partial(coraal, aligned=False),
    "whisperx": whisperx,
    **{
        name: partial(timed_text, suffix=suffix, template=template)
        for name, (suffix, template) in TIMED_TEXTS.items()
    },
}
FORMATS = WITH_PHONES | WORDS_ONLY
