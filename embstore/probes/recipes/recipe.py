"""A study, as its TOML recipe declares it. See docs/recipes.md."""

from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from embstore.inputs.sheets import Sheet
from embstore.probes.recipes.learned_pooling import Contrast, PoolingText, Training
from embstore.schemas.errors import as_invalid_value
from embstore.schemas.layers import Layer, parse_layers
from embstore.schemas.window import Window, parse_pair
from embstore.tokens.finders import default_window

EACH_MODEL = "{model}"
"""In an experiment's `models`, this stands for each model that is studied."""


_layers = as_invalid_value()(lambda layers: parse_layers(layers))


def _table(table: Any) -> str | Sheet:
    if not isinstance(table, str | Sheet):
        raise ValueError("Input should be a valid string")
    return table


def _classifier(given: Any) -> Any:
    is_estimator = all(hasattr(given, each) for each in ("fit", "predict", "get_params"))
    if not isinstance(given, str) and (isinstance(given, type) or not is_estimator):
        raise ValueError("Give a name, or a scikit-learn estimator such as LinearSVC()")
    return given


def _rows(names: Any) -> Any:
    """A flat list of names is one row of panels."""
    flat = isinstance(names, list) and all(isinstance(each, str) for each in names)
    return [names] if flat else names


def takes_frames(keys: Any) -> bool:
    """Whether an experiment's keys ask for a probe of single frames."""
    return isinstance(keys, dict) and bool(keys.get("time") or keys.get("each_frame"))


_AS_TEXT = PlainSerializer(str, when_used="json")

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]{0,79}$")]
"""Safe as the name of a file."""
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]
Table = Annotated[str | Sheet, PlainValidator(_table), _AS_TEXT]
"""A name or a path. From Python it can be the table itself."""
WindowText = Annotated[
    str, AfterValidator(as_invalid_value()(lambda text: Window.parse(text).text))
]
_Pair = Annotated[str, AfterValidator(as_invalid_value()(lambda text: parse_pair(text) and text))]
LabelType = Literal["classes", "number"]
Metric = Literal["accuracy", "balanced_accuracy", "pcc", "mse"]


class _Section(BaseModel, frozen=True, extra="forbid"):
    pass


class _Named(_Section, frozen=True):
    name: Name
    title: str = ""


class Step(_Section, frozen=True):
    """One step of sampling."""

    where: str | None = None
    cap: int | None = Field(default=None, ge=1)
    minimum: int | None = Field(default=None, ge=1)
    balance: str | None = None
    per: Names = ()

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.where, self.cap, self.minimum, self.balance).count(None) != 3:
            raise ValueError("A step takes exactly one of where, cap, minimum and balance")
        if (self.cap or self.minimum) and not self.per:
            raise ValueError('It needs columns to count by, as in per = ["word"]')
        if self.where and self.per:
            raise ValueError("where takes no per")
        return self


class Folds(_Section, frozen=True):
    count: int = Field(default=4, ge=2, le=100)
    by: str = "speaker"
    """The column of the unit that folds hold out, and that intervals and tests go by."""
    unseen: str | None = None
    """A second column whose values are never both trained and tested on."""
    given: bool = True
    """Whether to take the sets from a `split` column if there is one."""
    only: int | None = Field(default=None, ge=1)
    """Test this many of the folds and not all."""

    @property
    def held_out(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.by, self.unseen))))


class _Source(_Section, frozen=True):
    """The keys with which an experiment, or a measure, picks its tokens, models and layers."""

    find: dict[str, Any] = {}
    metadata: Table | None = None
    corrections: Table | None = None
    all_speakers: bool = False
    columns: dict[str, str] = {}
    sample: tuple[Step, ...] = ()
    label_case: Literal["merge", "keep"] | None = None
    speaker_case: Literal["merge", "keep"] | None = None
    """What to do with classes, or speakers, that differ only in case. By default, stop."""
    models: Names = Field(default=(EACH_MODEL,), min_length=1)
    layers: Annotated[tuple[Layer, ...], BeforeValidator(_layers)] | None = None


_SOURCE_KEYS = ("tokens", *_Source.model_fields)


class Experiment(_Source, _Named, frozen=True):
    headline: bool = False
    optional: bool = False

    tokens: Table
    where: str | None = None
    cap: int | None = Field(default=None, ge=1)
    """At most this many tokens of a class, after the steps of `sample`."""
    each: str | None = None

    label: str = ""
    labels: Names = ()
    """In place of `label`: a design for each, all with the same speakers in each fold."""
    label_type: LabelType | None = None
    scramble: str | None = None
    train: str | None = None
    test: str | None = None
    folds: Folds = Folds()

    windows: tuple[_Pair, ...] = ()
    time: WindowText | None = None
    """In place of `windows`: an anchored window, each step of which is probed."""
    generalise: bool = False
    each_frame: bool = False
    test_window: WindowText | None = None
    shifts_ms: tuple[int, ...] = Field(default=(0,), min_length=1)
    statistic: Literal["mean", "std", "max", "centre", "frames"] = "mean"
    normalise: Literal["speaker", "none"] = "none"
    """Whether each feature becomes a z-score among its speaker's tokens, before any scaling."""
    scale: Literal["min-max", "none"] | None = None
    """By default "min-max" with acoustic features, whose hertz and decibels would swamp a probe."""

    classifier: Annotated[Any, PlainValidator(_classifier), _AS_TEXT] = "mlp"
    """A name. From Python it can be a scikit-learn estimator."""
    settings: dict[str, Any] = {}
    baselines: Names | None = None
    """Columns that predict the label alone and together. None for the usual ones, where present."""

    poolings: tuple[PoolingText, ...] = ()
    """Learned over all layers and frames, in place of a classifier on each layer's mean."""
    training: Training = Training()
    contrast: tuple[Contrast, ...] = ()
    quick: dict[str, Any] = {}
    """The keys that `study --quick` changes."""

    @property
    def all_labels(self) -> list[str]:
        return list(dict.fromkeys(self.labels or [self.label]))

    @property
    def named_windows(self) -> dict[str, tuple[str, str]]:
        """Each pair of windows to train and to test on, by a name such as `C1>CC+10ms`."""
        named = {}
        for text, shift_ms in product([self.time] if self.time else self.windows, self.shifts_ms):
            train, test = (each.moved(shift_ms) for each in parse_pair(text))
            if self.test_window and ">" not in text:
                test = Window.parse(self.test_window).moved(train.shift_ms)
            unmoved = train.text.removesuffix(f"{train.shift_ms:+}ms")
            named[test.text if train == test else f"{unmoved}>{test}"] = train.text, test.text
        return named

    @model_validator(mode="before")
    @classmethod
    def _closed_form_for_frames(cls, keys: Any) -> Any:
        return {"classifier": "lda"} | keys if takes_frames(keys) else keys

    @model_validator(mode="after")
    def _has_one_use_for_frames(self) -> Self:
        if not (self.windows or self.time):
            raise ValueError("Give windows, or time")
        if self.time and not Window.parse(self.time).reach:
            raise ValueError("time takes an anchored window, such as phone@start:-200..200ms")
        if self.generalise and not self.time:
            raise ValueError("generalise needs time")
        if self.time and self.each_frame:
            raise ValueError("Give either time or each_frame")
        if self.time or self.each_frame:
            if any(train != test for train, test in self.named_windows.values()):
                raise ValueError("time and each_frame train and test on one window")
            if self.poolings or self.statistic != "mean":
                raise ValueError("time and each_frame take no poolings or statistic")
        return self

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if bool(self.label) == bool(self.labels):
            raise ValueError("Give either label or labels")
        if self.test_window and Window.parse(self.test_window).shift_ms:
            raise ValueError("test_window moves with windows, so write the shift there")
        if self.folds.by in self.all_labels:
            raise ValueError(
                f"Folds that share no {self.folds.by} cannot test a probe for {self.folds.by}. "
                "Hold out something else, as with --folds-by recording or --folds-by utterance"
            )
        if self.folds.by == self.folds.unseen:
            raise ValueError("folds.by and folds.unseen must differ")
        if self.normalise == "speaker" and "speaker" in self.all_labels:
            raise ValueError("Normalising by speaker would use the test tokens' labels")
        if not self.poolings:
            if self.training != Training() or self.contrast:
                raise ValueError("training and contrast need poolings")
        elif self.classifier != "mlp" or self.settings or self.test_window:
            raise ValueError("Poolings take no classifier, settings or test_window")
        elif any(">" in window for window in self.windows):
            raise ValueError("Poolings are trained and tested on one window")
        elif self.statistic != "mean" or self.scale or self.normalise != "none":
            raise ValueError("Poolings take no statistic, scale or normalise")
        elif self.folds.count < 3:
            raise ValueError("Poolings need 3 folds or more, since one is for development")
        return self


class Figure(_Named, frozen=True):
    kind: str = "lines"
    caption: str = ""
    experiments: Annotated[tuple[tuple[str, ...], ...], BeforeValidator(_rows)]
    """Rows of panels."""
    metric: Metric | None = None

    @property
    def names(self) -> set[str]:
        return {name for row in self.experiments for name in row}


class Counts(_Named, frozen=True):
    """A table of tokens, words and speakers."""

    experiment: str
    by: Names = Field(min_length=1)
    means: Names = ()


class Measure(_Source, _Named, frozen=True):
    """A measure of layers that trains nothing, and its figure."""

    kind: str
    caption: str = ""
    experiment: str | None = None
    """Whose tokens, models and layers it takes. Without one, its own keys give them."""
    tokens: Table | None = None
    where: str | None = None
    window: WindowText | None = None
    against: Names = ()
    """Models to compare with. By default its own are compared with each other."""
    label: str = Field(default="", validation_alias=AliasChoices("label", "on"))
    by: Names | None = None
    across: Names | None = None
    metric: Literal["cosine", "euclidean", "dtw"] = "cosine"
    cap: int | None = Field(default=None, ge=1)
    cap_across: int | None = Field(default=None, ge=1)

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, [self.label]), *(self.by or ()), *(self.across or ())]

    def given(self, keys: tuple[str, ...]) -> list[str]:
        """Those of these keys that differ from their defaults."""
        return [key for key in keys if getattr(self, key) != Measure.model_fields[key].default]

    def source(self) -> Experiment:
        """An experiment with its tokens, window and models, by which to find them."""
        own = {key: getattr(self, key) for key in (*_SOURCE_KEYS, "name", "where")}
        windows, labels = (self.window or default_window(own["tokens"]),), (*self.named_columns,)
        return Experiment.model_construct(
            **own, windows=windows, labels=labels, label_type="classes"
        )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.experiment is None and self.tokens is None:
            raise ValueError("Give either tokens or experiment")
        if self.experiment is not None and (own := self.given(_SOURCE_KEYS)):
            raise ValueError(f"With experiment it takes no key {own[0]}")
        return self


class Comparison(_Section, frozen=True):
    """One experiment's score less another's, on the tokens that both test."""

    title: str
    experiment: str
    minus: str


class Recipe(_Named, frozen=True):
    description: str = ""
    encode: Names = ()
    """The models that `ingest --for` takes unless told."""
    seed: int = Field(default=42, ge=0, lt=2**32)
    by: Names | None = None
    """Columns to break scores down by. None for every column that sorts speakers into groups."""
    experiment: tuple[Experiment, ...] = ()
    comparison: tuple[Comparison, ...] = ()
    figure: tuple[Figure, ...] = ()
    counts: tuple[Counts, ...] = ()
    measure: tuple[Measure, ...] = ()

    def with_settings(self, **changes: object) -> Self:
        """The recipe with these keys changed in every experiment. None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        changed = tuple(each.model_copy(update=given) for each in self.experiment)
        own = {key: value for key, value in given.items() if key in _SOURCE_KEYS}
        measures = tuple(m if m.experiment else m.model_copy(update=own) for m in self.measure)
        return self.model_copy(update={"experiment": changed, "measure": measures})
