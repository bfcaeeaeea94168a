"""Long results and files: stored whole under a name such as `result_1`, and previewed."""
