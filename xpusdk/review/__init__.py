"""What changed between two lockfiles and their SDKs, for the person who reviews a bump."""
