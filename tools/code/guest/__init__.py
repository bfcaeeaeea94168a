"""The code that runs inside the sandbox, around a model's own. The worker never imports it.

None of it is a guard: a model's code can change all of it, and the worker trusts no message.
"""
