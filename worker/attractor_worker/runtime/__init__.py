"""The one Celery task: claim, lease, progress, device, finish."""
