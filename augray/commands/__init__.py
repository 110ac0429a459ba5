"""One module for each subcommand but `run`, which is `augray.pipeline`. The CLI and the Python API both call these."""
