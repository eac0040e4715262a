"""What can go wrong, as the SDK raises it and as the service names it."""


class AttractorError(Exception):
    """The base of every error that attractor raises."""


class DataWarning(UserWarning):
    """One of a result's warnings: the job could go on, but its result is not to be trusted yet."""


class InvalidInput(AttractorError):
    """A refused request or an unreadable file. `errors` maps each field at fault to its remedy."""

    def __init__(self, message: str, *, field: str | None = None, errors: dict[str, str] | None = None):
        super().__init__(f"{field}: {message}" if field else message)
        self.errors = {field: message} if field else errors or {}

    @property
    def field(self) -> str | None:
        return next(iter(self.errors), None)

    @classmethod
    def of_fields(cls, errors: dict[str, str]) -> "InvalidInput":
        sentences = [f"{field}: {message}" if field else message for field, message in errors.items()]
        return cls(" ".join(sentences), errors=errors)

    def within(self, parent: str) -> "InvalidInput":
        """The same refusal, for a spec that sits in the field `parent`."""
        errors = self.errors or {"": str(self)}
        return self.of_fields({f"{parent}.{field}".rstrip("."): text for field, text in errors.items()})


class TooLarge(InvalidInput):
    """A request body or a file is past a stated limit."""


class NotFound(InvalidInput):
    """No job, data set, model or file has that name."""


class Conflict(InvalidInput):
    """The request does not fit the present state, such as deleting a job that still runs."""


class Forbidden(InvalidInput):
    """Only the owner or the administrator may do that."""


class OverQuota(InvalidInput):
    """The user has reached a limit on stored bytes, unfinished jobs or running time."""


class Unauthorized(AttractorError):
    """The token is missing or wrong."""


class Unavailable(AttractorError):
    """The service cannot be reached or started."""


class QueueFull(Unavailable):
    """The service holds as many unfinished jobs as it accepts."""


class StoreDown(Unavailable):
    """The blob store does not answer, which should pass."""
