"""The linear head that a probe ships and that a fine-tune starts from, in NumPy."""
