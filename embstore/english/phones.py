"""Phone labels. Inside embstore, English phones are ARPAbet without stress."""

import re
import unicodedata
from collections.abc import Callable

VOWELS = frozenset("AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split())
CONSONANTS = frozenset("B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split())
PHONES = VOWELS | CONSONANTS
STOPS = tuple("PTKBDG")

SILENCES = frozenset({"", "sil", "sp", "<sil>", "!sil", "<eps>", "<p:>", "<p>", "{sl}"})
"""Labels of intervals without speech, in lower case. The tables leave such intervals out."""

SILENT_PHONES = SILENCES | {"h#", "pau", "sil_b", "sil_e", "sil_i", "sil_s"}
"""With those that could be words in some language."""

UNKNOWN_SPEECH = "SPN"
"""What aligners write for the phones of a word that is not in their dictionary."""

UNKNOWN_WORD = "<unk>"

# Sounds that are not yet one ARPAbet phone: what they stand for depends on their neighbours.
GLOTTAL_STOP, FLAP, BRIEF_SILENCE = "Q", "DX", "EPI"
CLOSURES = {f"{stop}CL": stop for stop in STOPS}
SYLLABICS = {"EM": "M", "EN": "N", "ENG": "NG", "EL": "L"}


def _table(entries: str) -> dict[str, str]:
    """From entries such as "AH=ə,ʌ"."""
    pairs = (entry.split("=", 1) for entry in entries.split())
    return {label: sound for sound, labels in pairs for label in labels.split(",")}


_PLAIN = {letter: letter.upper() for letter in "bdfgklmnprstvwz"} | {"h": "HH", "j": "Y"}
_NOISES = frozenset("spn nsn <usb> <nib> <unk> br cg lg ls ns noise unknown".split())

_ARPABET = (
    {sound: sound for sound in (*PHONES, *CLOSURES, *SYLLABICS, GLOTTAL_STOP, FLAP, BRIEF_SILENCE)}
    | {f"{vowel}N": vowel for vowel in VOWELS}  # Buckeye's nasalised vowels.
    | _table("AH=AX,AX-H IH=IX ER=AXR UW=UX HH=HV N=NX Q=TQ W=WH")
)
_IPA = _PLAIN | _table(
    """AA=ɑ,a AE=æ AH=ə,ʌ,ɐ AO=ɔ,ɒ AW=aw,aʊ AY=aj,aɪ EH=ɛ,ɛə,eə ER=ɚ,ɝ,ɜ,ɹ̩,ə˞,ɜ˞ EY=e,ej,eɪ
    IH=ɪ,ɨ,ɪə IY=i OW=o,ow,oʊ,əw,əʊ OY=ɔj,ɔɪ UH=ʊ,ʊə UW=u,ʉ CH=tʃ,ʧ JH=dʒ,ʤ DH=ð,d̪ TH=θ,t̪
    G=ɡ,ɟ K=c HH=ç,ɦ L=ɫ,ʎ M=ɱ N=ɲ,ɾ̃ NG=ŋ R=ɹ,ɻ SH=ʃ ZH=ʒ W=ʍ Q=ʔ DX=ɾ EM=m̩ EN=n̩ ENG=ŋ̍ EL=l̩,ɫ̩
    T=ʈ D=ɖ V=ʋ P=kp B=ɡb,gb"""
)
_SAMPA = _PLAIN | _table(
    r"""AA=A,Q AE={ AH=@,V,6 AO=O AW=aU AY=aI EH=E,e,e@,E@ ER=3,3`,@` EY=eI IH=I,I@ IY=i
    OW=@U,oU,o OY=OI UH=U,U@ UW=u CH=tS JH=dZ DH=D TH=T HH=h\ L=5 NG=N R=r\,R SH=S ZH=Z W=W
    Q=? DX=4 N=4~ EM=m= EN=n= ENG=N= EL=l="""
)

# Each reads a label without its marks of stress, length, aspiration and so on.
PHONE_SETS: dict[str, Callable[[str], str | None]] = {
    "ARPAbet": lambda label: _ARPABET.get(re.sub(r"\+?[012]$", "", label.upper())),
    "IPA": lambda label: _IPA.get(re.sub("[ˈˌːˑʰʲʷ\u0361\u035c\u031a]", "", label)),
    "SAMPA": lambda label: _SAMPA.get(re.sub("[\"'%:]|_h$|_", "", label)),
}


def sound_of(label: str, phone_set: str) -> str | None:
    """The label in ARPAbet as TIMIT extends it, or None if the set has no such label."""
    return UNKNOWN_SPEECH if is_noise(label) else PHONE_SETS[phone_set](_bare(label))


def is_noise(label: str) -> bool:
    """Whether an aligner wrote this for a noise or an unknown word, and not for a phone."""
    return _bare(label).lower() in _NOISES


def _bare(label: str) -> str:
    return re.sub("_[BEIS]$", "", unicodedata.normalize("NFC", label))  # Kaldi's place in the word.
