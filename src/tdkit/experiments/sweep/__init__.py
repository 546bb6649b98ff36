"""Running a sweep: its grid, its workers and its folder."""
