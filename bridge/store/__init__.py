"""Everything that outlives the process: the database, and files that appear whole."""
