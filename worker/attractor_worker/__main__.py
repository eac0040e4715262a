"""`python -m attractor_worker LANE [GPU]` runs one Celery worker, and `spare` one spare process."""

import sys

if __name__ == "__main__":
    from attractor.errors import AttractorError
    from attractor.loading import loading

    try:
        if sys.argv[1] == "spare":
            from attractor_worker.runtime.slot import run_spare

            run_spare()
        else:
            with loading():
                from attractor_worker.runtime.node import main

            main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None)
    except AttractorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(3)
