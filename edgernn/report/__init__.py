"""`report.html`: one file that works offline, and is the same for the same export."""
