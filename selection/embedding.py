"""Turns text into vectors in this process, with a sentence-transformer on ONNX Runtime."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# In order of preference.
WEIGHTS = ("onnx/model_quantized.onnx", "model.safetensors", "onnx/model.onnx", "model.onnx")
EXPORTABLE = ("bert", "roberta", "xlm-roberta")
MAX_TOKENS = 128


class ModelUnavailable(Exception):
    """The embedding model could not be fetched or loaded."""


def unit(vectors: Floats) -> Floats:
    """Scale each vector to length 1. A zero vector stays zero."""
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))
    return scaled


class _Tokenizer(NamedTuple):
    ids: Callable[[str], list[int]]
    start: int
    end: int


class Embedder:
    """A loaded embedding model.

    Texts are never batched, since an int8 model's vectors would then depend on the batch.
    """

    def __init__(self, model: str) -> None:
        # Otherwise ONNX Runtime makes a device id and reports its use to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        # More threads would spin, and take a core from the streams.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            weights, architecture = _onnx_file(model)
            self._session = onnxruntime.InferenceSession(weights, options)
            self._tokenizer = _tokenizer(model, architecture)
        except Exception as error:  # These libraries share no narrower class.
            raise ModelUnavailable(
                f"The embedding model {model} could not be loaded: {error} "
                "Set TOOLCRIB_EMBEDDING_MODEL to a Hugging Face model or a folder."
            ) from error
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Floats:
        """Return the unit vector of a text's first 128 tokens."""
        return self._run(self._tokenizer.ids(text)[:MAX_TOKENS])

    def count_tokens(self, texts: Sequence[str]) -> int:
        return sum(len(self._tokenizer.ids(text)) for text in texts)

    def embed_parts(self, parts: Sequence[str], *, budget: int) -> Floats:
        """Embed each text, truncating the longest so that all total at most `budget` tokens."""
        ids = [self._tokenizer.ids(part) for part in parts]
        share = budget
        while sum(min(len(each), share) for each in ids) > budget:
            share -= 1
        return np.array([self._run(each[:share]) for each in ids])

    def _run(self, ids: Sequence[int]) -> Floats:
        row = np.array([[self._tokenizer.start, *ids, self._tokenizer.end]], dtype=np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row}
        vectors = self._session.run(None, {key: feed[key] for key in self._inputs})[0][0]
        return unit(vectors.mean(axis=0))


def _tokenizer(model: str, architecture: str) -> _Tokenizer:
    """Load a model's tokenizer, from its SentencePiece file if the architecture has one."""
    # For this family's 250,000 pieces, SentencePiece takes 60 MB and `tokenizers` over 300.
    names = ["sentencepiece.bpe.model"] if architecture == "xlm-roberta" else []
    path = _fetch(model, [*names, "tokenizer.json"])
    if path.suffix == ".model":
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor(model_file=str(path))
        # The model numbers each piece one higher, and calls the unknown piece 3.
        return _Tokenizer(lambda text: [n + 1 if n else 3 for n in pieces.encode(text)], 0, 2)

    import tokenizers

    tokenizers.set_max_threads(1)
    described = tokenizers.Tokenizer.from_file(str(path))
    described.padding = described.truncation = None
    encode = described.compile().encode
    start, *_, end = encode("").ids
    return _Tokenizer(lambda text: list(encode(text, add_special_tokens=False).ids), start, end)


def _onnx_file(model: str) -> tuple[Path, str]:
    """Return the path of a model's ONNX file, and its architecture if we exported the file."""
    weights = _fetch(model, WEIGHTS)
    if weights.suffix == ".onnx":
        return weights, ""
    config = json.loads(_fetch(model, ["config.json"]).read_bytes())
    if config["model_type"] not in EXPORTABLE or config["hidden_act"] != "gelu":
        return _fetch(model, [name for name in WEIGHTS if name.endswith(".onnx")]), ""
    pooling = json.loads(_fetch(model, ["1_Pooling/config.json"]).read_bytes())
    exported = _exported(weights, config, first_token=pooling["pooling_mode_cls_token"])
    return exported, config["model_type"]


def _exported(weights: Path, config: dict[str, Any], *, first_token: bool) -> Path:
    """Convert safetensors to ONNX once, in Hugging Face's cache, and return the file's path."""
    from huggingface_hub import cached_assets_path

    identity = f"{weights.resolve()} {weights.stat().st_mtime_ns} {first_token}"
    cache = cached_assets_path("toolcrib", "int8")
    folder = cache / hashlib.sha256(identity.encode()).hexdigest()[:16]
    if not folder.exists():
        from selection.onnx_export import export

        with FileLock(cache / "lock"), TemporaryDirectory(dir=cache) as scratch:
            if not folder.exists():
                (unfinished := Path(scratch, "model")).mkdir()
                export(weights, config, first_token=first_token, to=unfinished / "model.onnx")
                unfinished.rename(folder)
    return folder / "model.onnx"


def _fetch(model: str, names: Sequence[str]) -> Path:
    """Return the path of the first of these files that the model has, downloading if need be."""
    folder = Path(model).expanduser()
    for name in names:
        if (folder / name).is_file():
            return folder / name
    if not folder.is_absolute() and not folder.is_dir():
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError

        for name in names:
            if isinstance(cached := hub.try_to_load_from_cache(model, name), str):
                return Path(cached)
        for name in names:
            with suppress(EntryNotFoundError):
                return Path(hub.hf_hub_download(model, name))
    raise FileNotFoundError(f"it can't be reached, or has no {' or '.join(names)}.")
