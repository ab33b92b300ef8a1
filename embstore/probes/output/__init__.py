"""The results folder: tables, figures and the report."""
