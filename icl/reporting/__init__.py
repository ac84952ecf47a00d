"""From a study to sentences, tables, figures and the page."""
