import logging


def configure() -> None:
    """One line a record, on standard error. Lines about a job carry `job=ID`."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s[%(process)d] %(message)s")
    for package in ("attractor", "attractor_api", "attractor_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
