"""A run that `configure` starts after `shutdown` counts from its own start."""

import json

import pytest

from support.histories import counts_in_windows
from support.programs import START_METHODS


def test_it_counts_from_its_own_start_and_the_programs_tree_goes_on(programs):
    source = """
        from concurrent.futures import ThreadPoolExecutor

        @timed
        def step(loss):
            set_gauge("loss", loss)

        with ThreadPoolExecutor(1) as pool, hierarchical_timer("sweep"):
            for trial, pause in [(1, 0.5), (2, 0)]:
                began = time.perf_counter()
                configure(json=f"{trial}.json")
                set_gauge(f"only in {trial}", 0)
                for _ in range(trial):
                    step(trial), pool.submit(step, trial).result()
                short = threading.Thread(target=step, args=[trial])
                short.start(), short.join(), time.sleep(pause)
                shutdown()
                print(time.perf_counter() - began)
                step(100)
        assert get_timer_tree()["children"]["sweep"]["children"]["step"]["count"] == 5
        assert get_timer_tree()["gauges"]["loss"]["min"] == 1
    """
    _, seconds = programs.run(source, OTEL_TIMERS_JSON=None).quiet().stdout.split()
    for trial in (1, 2):
        expected = {"sweep": 1, "sweep/step": trial, "threads": 2, "threads/step": trial + 1}
        assert programs.trees()[f"{trial}.json"] == expected
        assert counts_in_windows(programs.folder / f"{trial}.history") == expected
    second = json.loads((programs.folder / "2.json").read_text())
    assert second["children"]["sweep"]["total"] <= second["total"] + 1e-6 <= float(seconds)
    assert second["gauges"]["loss"] == {"value": 2, "min": 2, "max": 2, "count": 5}
    assert "only in 1" not in second["gauges"]


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("setting", ["json='{run_id}.json', ", ""])
def test_in_a_worker(programs, method, setting):
    source = f"""
        import multiprocessing

        def trial(number):
            configure({setting}run_id=f"trial{{number}}")
            for _ in range(10 + number):
                with hierarchical_timer("step"):
                    pass
            shutdown()

        if __name__ == "__main__":
            pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
            pool.map(trial, range(5), 1), pool.close(), pool.join()
    """
    variables = {"OTEL_TIMERS_JSON": "{run_id}.json", "OTEL_TIMERS_RUN_ID": "sweep"}
    programs.run(source, method, **variables).quiet()
    trees = programs.trees()
    assert trees.pop("sweep.json")["processes/step"] == 60
    assert trees == {f"trial{number}.json": {"step": 10 + number} for number in range(5)}


def test_a_relative_path_is_relative_to_the_folder_at_configure(programs):
    source = """
        os.mkdir("{odd}"), os.chdir("{odd}")
        configure(json="t.json", history="kept")
        os.chdir("..")
        with hierarchical_timer("step"):
            pass
    """
    programs.run(source).quiet()
    assert programs.trees("*/*.json") == {"t.json": {"step": 1}}
    assert len(list(programs.folder.glob("{odd}/kept/t.*.history/attempt-1.jsonl"))) == 1
