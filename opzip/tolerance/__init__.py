"""What passes: the one comparison for generating, running and exporting."""
