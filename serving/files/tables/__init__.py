"""Reads CSV, JSON, workbooks and Parquet as tables of text."""
