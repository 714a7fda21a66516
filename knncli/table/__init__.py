"""From the cells of a table to the numbers and codes that the core works on."""
