"""What tracemill raises and warns of."""


class TraceError(Exception):
    """A trace was refused, or could not be read."""


class SelectionError(TraceError, ValueError):
    """A time, name or filter is wrong."""


class TraceWarning(UserWarning):
    """Something is odd about a trace."""


class LossWarning(TraceWarning):
    """The tracer dropped events, and said so."""


class DamageWarning(TraceWarning):
    """Part of a trace could not be read."""


def printable(text: str) -> str:
    """The text with escapes for the characters that could steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
