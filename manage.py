#!/usr/bin/env python
"""The same as the `toolcrib` command."""

from assistant.cli import main

if __name__ == "__main__":
    main()
