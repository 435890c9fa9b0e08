"""A resolved SDK: what the copy steps make of the archives, as data. Nothing is written."""
