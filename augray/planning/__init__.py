"""Turn a sweep and its dataset into candidates, trials and a task graph. Nothing here runs a task."""
