"""From records to a study: its cells, their differences and the headlines. Needs no model."""
