"""Training several systems alike, and reporting which is best."""
