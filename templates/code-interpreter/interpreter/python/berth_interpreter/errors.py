"""The failures that callers are told about."""


class Refusal(Exception):
    """Ends a request with an HTTP status, before any code has run."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class KernelLost(Exception):
    """Ends a run with an error event of this name."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name
