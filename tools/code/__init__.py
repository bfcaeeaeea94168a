"""`run_code`: a model's Python, run in a sandbox that can read stored results and call tools."""
