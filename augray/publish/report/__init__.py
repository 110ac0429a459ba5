"""The tables, text, charts and HTML page that present an analysis."""
