"""From records to statistics, tables, figures and the report. Needs no model."""
