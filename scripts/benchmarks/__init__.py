"""xpusdk beside the tools that it replaces, on a stand-in SDK of realistic size."""
