"""Ingestion: index the user's files, decode them into shards, find duplicates and create leak-free splits."""
