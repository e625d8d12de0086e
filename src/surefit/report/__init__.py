"""Results for people: summaries, plots and reports."""
