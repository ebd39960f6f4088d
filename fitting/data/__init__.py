"""Files and tables of behaviour, in and out."""
