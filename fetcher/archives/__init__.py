"""Read archives, within limits, into trees."""
