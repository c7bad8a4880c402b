"""CTF, perf, ftrace, XRay, ovni and Heph traces as events, Arrow tables and SQL.

>>> trace = tracemill.open("examples/shop", event="shop:order_*")
>>> orders = pyarrow.table(trace.table("shop:order_end"))
"""

from ._errors import DamageWarning, LossWarning, SelectionError, TraceError, TraceWarning
from ._native import Event, __version__
from ._sql import sql
from ._table import Table
from ._trace import Trace, open

__all__ = [
    "DamageWarning",
    "Event",
    "LossWarning",
    "SelectionError",
    "Table",
    "Trace",
    "TraceError",
    "TraceWarning",
    "__version__",
    "open",
    "sql",
]
