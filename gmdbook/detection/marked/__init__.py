"""Learning to find objects from marks in scenes: a scan for candidates, and a second look."""
