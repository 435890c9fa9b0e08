"""Arguments, progress, printing and exit codes. The only package that prints."""
