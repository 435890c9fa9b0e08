"""One function for each command, joining the parts. Progress goes to `Settings.report`."""
