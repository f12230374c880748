"""How a measurement refuses to give a figure."""


class BenchError(Exception):
    """A program failed or a reply was wrong, so its timing means nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchError(complaint)
