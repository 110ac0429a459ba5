"""Run task graphs. This is the only package that imports Ray, and it does so only when a task is missing."""
