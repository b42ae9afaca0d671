"""What a run is asked to do: its inputs and settings, resolved into one plan."""
