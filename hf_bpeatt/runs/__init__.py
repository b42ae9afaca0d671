"""A whole run, stage by stage, and the folder that it writes."""
