import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.collector import Collector  # noqa: E402
from support.jaeger import Jaeger  # noqa: E402
from support.programs import Programs, is_telemetry_variable  # noqa: E402

# Before otel_timers is imported, so that the developer's own settings start no run here.
for name in [name for name in os.environ if is_telemetry_variable(name)]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def programs(tmp_path):
    programs = Programs(tmp_path)
    yield programs
    for process in programs.started:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
    shutil.rmtree(programs.temporary, ignore_errors=True)


@pytest.fixture
def collector(request):
    collector = Collector(getattr(request, "param", "http/protobuf"))
    yield collector
    collector.stop()


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    jaeger = Jaeger(tmp_path_factory.mktemp("jaeger"))
    yield jaeger
    jaeger.stop()


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """Time stands still until advanced, and the thread's timers start empty."""
    import otel_timers
    import otel_timers.timers.generators  # now, so that it gets the fake clock
    from otel_timers.core import set_clock

    clock = Clock()
    for name, module in list(sys.modules.items()):
        if name.startswith("otel_timers.") and hasattr(module, "perf_counter"):
            monkeypatch.setattr(module, "perf_counter", clock)
    set_clock(clock)
    otel_timers.reset_timers()
    yield clock
    set_clock(time.perf_counter)
