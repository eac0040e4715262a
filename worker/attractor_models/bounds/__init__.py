"""One file a theory: numbers in, numbers out."""
