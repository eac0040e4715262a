from attractor.errors import (
    AttractorError,
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    OverQuota,
    QueueFull,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from attractor.records.base import Record

_ERRORS: dict[str, tuple[int, type[AttractorError]]] = {
    "unauthorized": (401, Unauthorized),
    "forbidden": (403, Forbidden),
    "over-quota": (403, OverQuota),
    "not-found": (404, NotFound),
    "conflict": (409, Conflict),
    "too-large": (413, TooLarge),
    "invalid-input": (422, InvalidInput),
    "queue-full": (429, QueueFull),
    "unavailable": (503, Unavailable),
}
_PREFIX = "urn:attractor:"


class FieldError(Record):
    field: str
    message: str


class Problem(Record):
    """An RFC 9457 problem: why a request was refused, or why a job failed."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []

    @classmethod
    def named(cls, name: str, status: int, detail: str) -> "Problem":
        title = name.replace("-", " ").capitalize()
        return cls(type=_PREFIX + name, title=title, status=status, detail=detail)

    @classmethod
    def of(cls, error: AttractorError) -> "Problem":
        name, status = next(
            ((name, status) for name, (status, kind) in _ERRORS.items() if isinstance(error, kind)),
            ("internal-error", 500),
        )
        problem = cls.named(name, status, _printable(str(error)))
        if isinstance(error, InvalidInput):
            problem.errors = [
                FieldError(field=_printable(field), message=_printable(message))
                for field, message in error.errors.items()
            ]
        return problem

    def exception(self) -> AttractorError:
        unknown = InvalidInput if self.status < 500 else AttractorError
        _, kind = _ERRORS.get(self.type.removeprefix(_PREFIX), (self.status, unknown))
        if issubclass(kind, InvalidInput):
            return kind(self.detail, errors={error.field: error.message for error in self.errors})
        return kind(self.detail)


def _printable(text: str) -> str:
    """A refusal may quote input that is not valid Unicode."""
    return text.encode(errors="replace").decode()
