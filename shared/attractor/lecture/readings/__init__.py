"""What the page reads from the jobs' arrays and tables, where no metric says it."""
