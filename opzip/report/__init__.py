"""Shows results: in the terminal, as HTML and as JUnit XML."""
