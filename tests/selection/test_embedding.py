import json
import os
import subprocess
import sys
from math import erf

import numpy as np
import pytest
from django.conf import settings
from huggingface_hub.constants import HF_HOME
from safetensors.numpy import load_file

from selection import onnx_export  # noqa: F401  # Lets numpy read bfloat16.
from selection.embedding import Embedder, ModelUnavailable, _fetch, _tokenizer, unit
from tests import ROOT

MODEL = settings.TOOLCRIB_EMBEDDING_MODEL
SAID = ["Close the ticket, please", "Wer hat heute Bereitschaft?", "部品表を見せて 𓂀", ""]


def in_full_precision(tensors, ids):
    """The default model's first token, by the textbook."""

    def dense(x, name):
        return x @ tensors[f"{name}.weight"].T.astype("f") + tensors[f"{name}.bias"].astype("f")

    def norm(x, name):
        scale, bias = (tensors[f"{name}.LayerNorm.{p}"].astype("f") for p in ("weight", "bias"))
        return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * scale + bias

    rows = {"word": ids, "position": np.arange(len(ids)) + 2, "token_type": 0}
    x = sum(tensors[f"embeddings.{k}_embeddings.weight"][at].astype("f") for k, at in rows.items())
    x = norm(x, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(6)):
        q, k, v = (
            dense(x, f"{layer}.attention.self.{part}").reshape(-1, 12, 32).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        attention = np.exp(q @ k.swapaxes(1, 2) / np.float32(32**0.5))
        mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        wide *= (1 + np.vectorize(erf)(wide / 2**0.5)) / 2
        x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
    return unit(x[0])


def test_the_exported_model_gives_the_vectors_of_the_original():
    tensors, embedder = load_file(_fetch(MODEL, ["model.safetensors"])), Embedder(MODEL)
    for said in SAID[:3]:
        ids = [0, *embedder._tokenizer.ids(said), 2]

        assert embedder.embed(said) @ in_full_precision(tensors, ids) > 0.99


def test_sentencepiece_gives_the_ids_of_the_models_own_tokenizer():
    light, own = _tokenizer(MODEL, "xlm-roberta"), _tokenizer(MODEL, "")

    assert light[1:] == own[1:]
    assert list(map(light.ids, SAID)) == list(map(own.ids, SAID))


def test_a_model_that_cannot_be_exported_is_told_to_bring_onnx_weights(tmp_path):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet"}))

    with pytest.raises(ModelUnavailable, match=r"has no onnx/model_quantized\.onnx"):
        Embedder(str(tmp_path))


def test_embedding_starts_no_telemetry(tmp_path):
    """ONNX Runtime's telemetry would leave a device id and a queue of events in the cache."""
    folders = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    # Not the whole environment, in which this process may have turned it off already.
    kept = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))}
    code = f"from selection.embedding import Embedder; Embedder({MODEL!r}).embed('hello')"

    subprocess.run([sys.executable, "-c", code], env=kept | folders, cwd=ROOT, check=True)

    assert list(tmp_path.iterdir()) == []
