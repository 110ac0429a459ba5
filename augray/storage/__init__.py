"""The artifact store, the tasks that fill it, and the files of a sweep directory."""
