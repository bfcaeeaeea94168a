"""Text to vectors, in process, with a sentence-transformer in ONNX form."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # The first that exists.
MAX_TOKENS = 256


class ModelUnavailable(Exception):
    """The embedding model could not be fetched or loaded."""


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))
    return scaled


class Embedder:
    """Takes one text at a time: in an int8 model, a vector would depend on its batch."""

    def __init__(self, model: str) -> None:
        import onnxruntime
        import tokenizers

        # More threads would spin, and take a core from the streams.
        tokenizers.set_max_threads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            tokenizer = tokenizers.Tokenizer.from_file(_fetch(model, ["tokenizer.json"]))
            self._session = onnxruntime.InferenceSession(_fetch(model, WEIGHTS), options)
        except Exception as error:  # These libraries share no narrower class.
            raise ModelUnavailable(
                f"The embedding model {model} could not be loaded: {error} "
                "Set TOOLCRIB_EMBEDDING_MODEL to a Hugging Face model or a folder."
            ) from error
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._start, *_, self._end = self._tokenizer.encode("").ids

    def embed(self, text: str) -> Floats:
        return unit(self._run(self._ids(text)[:MAX_TOKENS]).mean(axis=0))

    def read(self, parts: Sequence[str], *, budget: int) -> list[Floats]:
        """Each part's token vectors, from one pass over at most `budget` tokens shared fairly."""
        ids = [self._ids(part) or [self._end] for part in parts]
        share = budget
        while sum(min(len(each), share) for each in ids) > budget:
            share -= 1
        ids = [each[:share] for each in ids]
        vectors = self._run([token for each in ids for token in each])[1:-1]
        return np.split(vectors, np.cumsum([len(each) for each in ids[:-1]], dtype=int))

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _run(self, ids: list[int]) -> Floats:
        row = np.array([[self._start, *ids, self._end]], dtype=np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row}
        vectors: Floats = self._session.run(None, {key: feed[key] for key in self._inputs})[0][0]
        return vectors


def _fetch(model: str, names: Sequence[str]) -> str:
    """The first of these files that the model has. A file on disk never costs a request."""
    folder = Path(model).expanduser()
    for name in names:
        if (folder / name).is_file():
            return str(folder / name)
    if not folder.is_absolute() and not folder.is_dir():
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError

        for name in names:
            cached = hub.try_to_load_from_cache(model, name)
            if isinstance(cached, str):
                return cached
            if cached is None:  # Otherwise, the cache knows that there is no such file.
                with suppress(EntryNotFoundError):
                    return str(hub.hf_hub_download(model, name))
    raise FileNotFoundError(f"it can't be reached, or has no {' or '.join(names)}.")
