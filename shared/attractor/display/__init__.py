"""What the service's pages, a job's report and the lecture share: macros, a stylesheet and wording."""
