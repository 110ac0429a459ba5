"""Arrays, hashes, files and process settings that every layer uses."""
