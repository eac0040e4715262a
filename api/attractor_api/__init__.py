"""The HTTP service: routes, figures and pages."""
