"""The Celery worker and the mathematics that it runs."""
