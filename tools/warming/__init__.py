"""Starting a read while the model is still writing its call."""
