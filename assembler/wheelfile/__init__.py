"""Read and write wheels as files."""
