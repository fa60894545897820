"""Pages as HTML and as Markdown, and summaries as CSV and JUnit XML."""
