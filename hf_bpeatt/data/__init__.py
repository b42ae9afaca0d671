"""Corpora and files to datasets with the columns `source` and `target`."""
