"""`run_code`: a model's Python, run in a sandbox that can read stored results and call tools."""

import struct

# What the worker sends its fork server for each run: seconds of CPU, and bytes of memory.
RUN_LIMITS = struct.Struct("dQ")
