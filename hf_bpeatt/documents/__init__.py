"""Translating a file so that only its text changes: subtitles, PO, XLIFF, HTML, Markdown and tables."""
