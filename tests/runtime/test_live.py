import pytest

from support.collector import values
from support.programs import wait_for
from support.spans import of_kind


def test_a_live_run_shows_in_windows_that_add_up_to_it(programs, collector):
    source = """
        threading.Thread(target=input).start()
        with hierarchical_timer("train"):
            while threading.active_count() > 1:
                with hierarchical_timer("step"):
                    time.sleep(0.001)
    """
    quick = {"OTEL_TIMERS_PROFILE_INTERVAL": 50, "OTEL_BSP_SCHEDULE_DELAY": 20}
    process = programs.start(source, **quick, **collector.variables)
    wait_for(lambda: len({span.trace for span in of_kind(collector.spans, "window")}) > 3)
    programs.finish(process, "\n").quiet()
    step = programs.tree()["children"]["train"]["children"]["step"]
    windows = [
        span.attributes for span in of_kind(collector.spans, "window") if span.name == "step"
    ]
    assert sum(window["timers.count"] for window in windows) == step["count"]
    assert sum(window["timers.total"] for window in windows) == pytest.approx(step["total"])


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_counts_totals_and_gauges_go_out_as_metrics(programs, collector):
    source = """
        for reward in range(5):
            with hierarchical_timer("train"), hierarchical_timer("step"):
                set_gauge("reward", reward)
        input()
    """
    metrics = {"OTEL_METRICS_EXPORTER": "otlp", "OTEL_METRIC_EXPORT_INTERVAL": 50}
    process = programs.start(source, **metrics, **collector.variables)
    wait_for(lambda: len(collector.metrics) > 1)
    programs.finish(process, "\n").quiet()
    count, total, gauge = collector.metrics[-1].resource_metrics[0].scope_metrics[0].metrics
    counts = {values(p.attributes)["timers.path"]: p.as_int for p in count.sum.data_points}
    assert (count.name, counts) == ("timers.count", {"train": 5, "train/step": 5})
    assert total.sum.data_points[0].as_double == programs.tree()["children"]["train"]["total"]
    assert [point.as_double for point in gauge.gauge.data_points] == [4]


def test_metrics_outlast_a_reset_and_keep_the_branches_merged_by_hand(programs, collector):
    source = """
        timed(int)(), reset_timers(), timed(int)()
        other = TimerNode()
        other.get_child("remote").add_time(1.0)
        get_timer_root().merge(other, "merged")
    """
    programs.run(source, OTEL_METRICS_EXPORTER="otlp", **collector.variables).quiet()
    count, _ = collector.metrics[-1].resource_metrics[0].scope_metrics[0].metrics
    counts = {values(p.attributes)["timers.path"]: p.as_int for p in count.sum.data_points}
    assert counts == {"int": 2, "merged": 0, "merged/remote": 1}
