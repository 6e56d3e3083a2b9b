"""Train PPO with the real ``mlagents-learn`` machinery, without a Unity build.

Only the environment factory is replaced. The trainer, the controller, the two
worker processes and the timer report are ML-Agents' own. The report ends up in
``RESULTS_DIR/corridor/run_logs/timers.json``, replacing an earlier run's
unless ``--if-exists`` says otherwise.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from mlagents.trainers import learn
from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BaseEnv,
    BehaviorMapping,
    BehaviorSpec,
    DecisionSteps,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)
from mlagents_envs.side_channel.side_channel import SideChannel
from mlagents_envs.timers import hierarchical_timer, timed

BEHAVIOR = "Corridor?team=0"
SENSOR = ObservationSpec((1,), (DimensionProperty.NONE,), ObservationType.DEFAULT, "x")
SPEC = BehaviorSpec([SENSOR], ActionSpec.create_discrete((2,)))
AGENTS = 4  # per worker
GOAL = 8  # cells from the start to the goal
PATIENCE = 40  # moves before an episode is cut short
ROUND_TRIP_SECONDS = 0.001  # stands in for waiting on the Unity player


class CorridorEnv(BaseEnv):
    """Each agent walks left or right, and is rewarded at the far right end."""

    academy_capabilities = None  # not part of BaseEnv, but the worker reads it

    def __init__(self) -> None:
        self._position = np.zeros(AGENTS, np.int32)
        self._age = np.zeros(AGENTS, np.int32)
        self._action = np.zeros(AGENTS, np.int32)
        self._steps = DecisionSteps.empty(SPEC), TerminalSteps.empty(SPEC)

    @property
    def behavior_specs(self) -> BehaviorMapping:
        return BehaviorMapping({BEHAVIOR: SPEC})

    def reset(self) -> None:
        self._position[:] = self._age[:] = 0
        self._observe()

    @timed
    def step(self) -> None:
        with hierarchical_timer("communicator.exchange"):
            time.sleep(ROUND_TRIP_SECONDS)
            self._position = np.maximum(self._position + 2 * self._action - 1, 0)
            self._age += 1
        self._observe()

    @timed
    def _observe(self) -> None:
        """Report finished episodes, restart them, and ask every agent to act."""
        ids = np.arange(AGENTS, dtype=np.int32)
        no_group = np.zeros(AGENTS, np.int32)
        no_reward = np.zeros(AGENTS, np.float32)
        won = self._position >= GOAL
        done = won | (self._age >= PATIENCE)
        terminal = TerminalSteps(
            obs=[(self._position[done, None] / GOAL).astype(np.float32)],
            reward=won[done].astype(np.float32),
            interrupted=~won[done],
            agent_id=ids[done],
            group_id=no_group[done],
            group_reward=no_reward[done],
        )
        self._position[done] = self._age[done] = 0
        decision = DecisionSteps(
            obs=[(self._position[:, None] / GOAL).astype(np.float32)],
            reward=np.where(self._age > 0, -0.01, 0.0).astype(np.float32),
            agent_id=ids,
            action_mask=None,
            group_id=no_group,
            group_reward=no_reward,
        )
        self._steps = decision, terminal

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        return self._steps

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self._action[:] = action.discrete[:, 0]

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        self._action[agent_id] = action.discrete[0, 0]

    def close(self) -> None:
        pass


def corridor_factory(
    *_args: object, **_kwargs: object
) -> Callable[[int, list[SideChannel]], BaseEnv]:
    """Take the place of ``learn.create_environment_factory``."""
    return lambda worker_id, side_channels: CorridorEnv()


def trainer_config(steps: int, threaded: bool) -> dict[str, object]:
    ppo = {
        "trainer_type": "ppo",
        "max_steps": steps,
        "threaded": threaded,
        "summary_freq": max(steps // 10, 1),
        "time_horizon": 32,
        "hyperparameters": {"batch_size": 64, "buffer_size": 512},
        "network_settings": {"hidden_units": 32, "num_layers": 2},
    }
    return {"behaviors": {"Corridor": ppo}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000, help="agent steps")
    parser.add_argument("--results-dir", type=Path, default=Path("results"))
    parser.add_argument("--threaded", action="store_true", help="train in a thread")
    parser.add_argument("--start-method", choices=["fork", "spawn"])
    parser.add_argument(
        "--if-exists",
        choices=["force", "resume", "refuse"],
        default="force",
        help="what to do with earlier results; mlagents-learn refuses by default",
    )
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if args.start_method:
        multiprocessing.set_start_method(args.start_method)

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "corridor.yaml")  # JSON is valid YAML
        config.write_text(json.dumps(trainer_config(args.steps, args.threaded)))
        options = learn.parse_command_line(
            [
                str(config),
                f"--results-dir={args.results_dir}",
                "--run-id=corridor",
                "--env=unused",  # two workers are refused without one
                "--num-envs=2",
                "--seed=1",
                "--torch-device=cpu",
                *([] if args.if_exists == "refuse" else [f"--{args.if_exists}"]),
            ]
        )
    learn.create_environment_factory = corridor_factory
    learn.run_cli(options)


if __name__ == "__main__":
    main()
