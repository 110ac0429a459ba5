"""Choose a sweep's methods in rounds, within a time budget. docs/search.md describes the rounds."""
