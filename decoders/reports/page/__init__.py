"""The frame of every report: the HTML document, its tables and its figures."""
