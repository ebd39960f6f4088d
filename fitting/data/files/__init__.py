"""The first stage of reading: from files to DataFrames of text."""
