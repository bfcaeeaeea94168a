"""llama.cpp's server for one model: python -m assistant.embedded.llama_server WEIGHTS PORT

The xllamacpp wheel is llama.cpp built with vector instructions, or for a GPU.
"""

import os
import signal
import sys
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]

from assistant.embedded.model import LOCAL_CONTEXT_TOKENS
from assistant.embedded.web import LOOPBACK

PREFIX = "LLAMA_ARG_"
TEMPERATURE = 0.3  # Low, since ids and other arguments must be copied exactly.
CPU_BATCH_TOKENS = 128  # The server reports its progress, and notices Stop, between batches.


def parameters(weights: str, port: int, tuning: dict[str, str]) -> xllamacpp.CommonParams:
    """Build llama.cpp's server parameters. Each option that is used is removed from `tuning`."""
    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.hostnames, params.port = [LOOPBACK], port
    params.api_keys = [os.environ["LLAMA_API_KEY"]]
    params.ui = params.endpoint_slots = False
    params.ctx_shift = False  # A prompt that doesn't fit is refused, and never cut.
    params.n_parallel = int(tuning.pop("N_PARALLEL", 1))
    params.n_ctx = params.n_parallel * int(tuning.pop("CTX_SIZE", LOCAL_CONTEXT_TOKENS))
    params.cache_ram_mib = int(tuning.pop("CACHE_RAM", 2048))
    params.n_gpu_layers = int(tuning.pop("N_GPU_LAYERS", params.n_gpu_layers))
    threads = int(tuning.pop("THREADS", params.cpuparams.n_threads))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    gpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU
    if all(device["type"] != gpu for device in xllamacpp.get_device_info()):
        params.n_batch = params.n_ubatch = CPU_BATCH_TOKENS
    if tuning.pop("REASONING", "off") == "off":  # On a CPU, thinking takes minutes.
        params.enable_reasoning = 0
        params.default_template_kwargs = {"enable_thinking": "false"}
    params.sampling.temp = float(tuning.pop("TEMPERATURE", TEMPERATURE))
    if template := tuning.pop("CHAT_TEMPLATE_FILE", ""):
        params.chat_template = Path(template).read_text()
    return params


def main(weights: str, port: str) -> None:
    tuning = {k.removeprefix(PREFIX): v for k, v in os.environ.items() if k.startswith(PREFIX)}
    params = parameters(weights, int(port), tuning)
    for name in tuning:
        print(f"{PREFIX}{name} is not one of the options that are read.", flush=True)
    server = xllamacpp.Server(params)
    print(xllamacpp.get_system_info(), server.listening_address, flush=True)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The server's handler would leave us running.
    while True:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
