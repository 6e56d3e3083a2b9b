"""A toy training loop, timed. Writes demo_timers.json.

With OTEL_EXPORTER_OTLP_ENDPOINT set, its traces go to Jaeger as well.
"""

import random
import time

from otel_timers import hierarchical_timer, set_gauge, timed, write_timing_tree


@timed
def choose_action() -> None:
    time.sleep(0.001)


@timed
def step_environment(step: int) -> float:
    with hierarchical_timer("physics"):
        time.sleep(0.08 if step == 170 else 0.002)  # one stall, to find in the timeline
    with hierarchical_timer("observe"):
        time.sleep(0.0005)
    return step / 200 + random.gauss(0, 0.1)


@timed
def update_policy() -> None:
    for _ in range(4):
        with hierarchical_timer("minibatch"):
            time.sleep(0.01)


def train() -> None:
    for step in range(1, 201):
        with hierarchical_timer("advance"):
            choose_action()
            set_gauge("reward", step_environment(step))
            if step % 50 == 0:
                update_policy()


if __name__ == "__main__":
    try:
        with hierarchical_timer("train"):
            train()
    finally:
        write_timing_tree(".", "demo")
