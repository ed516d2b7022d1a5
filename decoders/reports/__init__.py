"""Self-contained HTML reports. Every report is a `Page` of tables, figures and cards."""
