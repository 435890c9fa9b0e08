"""One module for each entry of `xpusdk.formats`, with a function `members(stream, name)`."""
