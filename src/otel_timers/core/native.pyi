from otel_timers.core.twin import Call as Call
from otel_timers.core.twin import Counts as Counts
from otel_timers.core.twin import Stack as Stack
from otel_timers.core.twin import as_factory as as_factory
from otel_timers.core.twin import hooks as hooks
from otel_timers.core.twin import new_call as new_call
from otel_timers.core.twin import set_clock as set_clock
