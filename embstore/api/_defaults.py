"""Defaults that `--help` shows, so this imports nothing."""

MODELS = ("facebook/wav2vec2-base", "openai/whisper-small")
DEMO_MODEL = "facebook/wav2vec2-base-960h"
TASK = "ccr-detection"
SEED = 42
