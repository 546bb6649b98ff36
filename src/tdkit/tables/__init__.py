"""Files and frames, read into typed columns. Nothing here knows about TD."""
