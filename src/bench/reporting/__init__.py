"""A summary as HTML, Markdown, JSON and a terminal table."""
