"""The recipes `fast` and `paper`: train every layer of a pretrained backbone."""
