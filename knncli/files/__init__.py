"""Everything that touches a file: tables in and out, models and configs."""
