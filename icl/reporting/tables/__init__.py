"""The tables: what each holds, and the formats in which they are written."""
