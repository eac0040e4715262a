"""What the service stores and answers with: jobs, results, figures, data sets, models and problems."""
