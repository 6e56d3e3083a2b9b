import pytest

from support.histories import counts_in_windows

STEP = "with hierarchical_timer('step'): pass"


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("launcher", "name"),
    [
        ("RANK=0 WORLD_SIZE=2", "timers.rank0.json"),
        ("RANK=0 WORLD_SIZE=1", "timers.json"),
        ("SLURM_PROCID=0", "timers.json"),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", "timers.rank0.json"),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=11 LOCAL_RANK=3 WORLD_SIZE=16", "timers.rank11.json"),
        ("SLURM_PROCID=3 SLURM_NTASKS=8 RANK=0 WORLD_SIZE=1", "timers.rank3.json"),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", "timers.json"),
        ("OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 SLURM_PROCID=1", "timers.rank5.json"),
        ("PMI_RANK=0 PMI_SIZE=2", "timers.rank0.json"),
        ("LOCAL_RANK=1 WORLD_SIZE=2 SLURM_PROCID=0 SLURM_NTASKS=1", "timers.rank1.json"),
        ("LOCAL_RANK=1 NODE_RANK=2 WORLD_SIZE=12", "timers.node2.rank1.json"),
        ("LOCAL_RANK=1 NODE_RANK=2 LOCAL_WORLD_SIZE=4", "timers.rank9.json"),
        ("LOCAL_RANK=-1", "timers.json"),
    ],
)
def test_the_innermost_launcher_gives_the_rank(programs, launcher, name):
    programs.run(STEP, **variables(launcher)).quiet()
    assert list(programs.trees()) == [name]


@pytest.mark.parametrize("node", ["SLURM_PROCID=0 SLURM_NTASKS=1", "SLURM_PROCID=1 SLURM_NTASKS=2"])
def test_torchrun_inside_slurm(programs, node):
    programs.write(STEP, "train.py")
    source = """
        import subprocess
        for rank in "01":
            ranked = os.environ | {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "4"}
            subprocess.run([sys.executable, "train.py"], env=ranked)
    """
    result = programs.command("run", programs.write(source), "--run-id=x", **variables(node))
    assert "otel-timers:" not in result.stderr
    assert {name: found for name, found in programs.trees().items() if found} == {
        "x_timers.rank0.json": {"step": 1},
        "x_timers.rank1.json": {"step": 1},
    }


@pytest.mark.parametrize(
    ("before", "first_file"), [("pass", "x_timers.rank0.json"), ("load()", "x_timers.json")]
)
def test_a_launcher_that_is_itself_rank_0_as_lightnings_is(programs, before, first_file):
    source = f"""
        import multiprocessing, subprocess

        @timed
        def load():
            pass

        if __name__ == "__main__":
            other = None
            if "LOCAL_RANK" not in os.environ:
                {before}
                os.environ.update(LOCAL_RANK="0", NODE_RANK="0", WORLD_SIZE="2")
                second = os.environ | {{"LOCAL_RANK": "1"}}
                other = subprocess.Popen([sys.executable, *sys.argv], env=second)
            with hierarchical_timer("step"):
                worker = multiprocessing.get_context("spawn").Process(target=load)
                worker.start(), worker.join()
            other and other.wait()
    """
    result = programs.command("run", programs.write(source), "--run-id=x")
    assert "run: x, rank 1;" in result.stderr
    trees = programs.trees()
    assert sorted(trees) == [first_file, "x_timers.rank1.json"]
    assert [(tree["step"], tree["processes/load"]) for tree in trees.values()] == [(1, 1)] * 2


def test_workers_that_give_themselves_a_rank_get_files_that_hold_their_own_workers(programs):
    source = """
        import multiprocessing
        context = multiprocessing.get_context("spawn")

        @timed
        def load():
            pass

        def run(target, *arguments):
            worker = context.Process(target=target, args=arguments)
            worker.start(), worker.join()

        def train(rank):
            os.environ["RANK"] = rank
            with hierarchical_timer("step"):
                run(load)

        if __name__ == "__main__":
            run(train, "0"), run(train, "1")
    """
    programs.run(source).quiet()
    own = {"step": 1, "processes": 1, "processes/load": 1}
    launcher = {"processes": 4, "processes/step": 2, "processes/load": 2}
    assert programs.trees() == {
        "timers.json": launcher,
        "timers.rank0.json": own,
        "timers.rank1.json": own,
    }
    assert counts_in_windows(programs.history) == launcher
