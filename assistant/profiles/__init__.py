"""Has a chat model write the profiles by which selection ranks tools."""
