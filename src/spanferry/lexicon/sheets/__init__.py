"""Reading and updating the cells of TSV, CSV and xlsx files."""
