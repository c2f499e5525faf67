"""File formats. `registry` lists each format with its writer and reader, and `reading` reads any annotation file."""
