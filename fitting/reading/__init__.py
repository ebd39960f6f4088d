"""Reading behaviour from files and DataFrames."""
