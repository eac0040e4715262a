"""Reading, selecting, scaling and damaging data."""
