"""From arrays to intervals and verdicts. It knows no files and writes no prose."""
