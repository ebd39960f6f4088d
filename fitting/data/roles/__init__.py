"""The second stage of reading: from DataFrames to one table, with its columns by role."""
