from otel_timers.tree.rows import MAX_DEPTH, MAX_PATHS
from support.spans import of_kind, timeline

# The standard parser cannot read a file this deep within the default recursion limit.
READ_BACK = """
    import json, json.scanner
    shutdown()
    sys.setrecursionlimit(100_000)
    decoder = json.JSONDecoder()
    decoder.scan_once = json.scanner.py_make_scanner(decoder)
    block, depth = decoder.decode(open("timers.json").read()), 0
    while "children" in block:
        (name, block), = block["children"].items()
        depth += 1
    print(depth, name, block["count"], block["total"] >= 0.05)
"""
RECURSE = """
    import pickle
    from contextlib import ExitStack
    with ExitStack() as stack:
        for _ in range(int(sys.argv[1])):
            stack.enter_context(hierarchical_timer("down"))
        time.sleep(0.05)
    get_timer_tree(), TimerNode().merge(pickle.loads(pickle.dumps(get_timer_root())))
"""


def test_depth_500_is_kept_whole(programs, collector):
    result = programs.run(RECURSE + READ_BACK, 500, **collector.variables).quiet()
    assert result.stdout == "500 down 1 True\n"
    assert len(of_kind(collector.spans, "profile")) == len(timeline(collector.spans)) == 501


def test_deeper_calls_are_counted_in_an_overflow_node(programs):
    result = programs.run(RECURSE + READ_BACK, 5000)
    assert result.stdout == f"{MAX_DEPTH + 1} (overflow) {5000 - MAX_DEPTH} True\n"
    (warning,) = result.warnings
    assert f"depth {MAX_DEPTH}" in warning


def test_names_without_end_are_counted_in_an_overflow_node(programs):
    result = programs.run("""
        for number in range(50_000):
            with hierarchical_timer(f"request {number}"):
                if number == 49_999:
                    time.sleep(0.05)
    """)
    children = programs.tree()["children"]
    assert len(children) == MAX_PATHS + 1 > 10_000
    assert children["(overflow)"]["count"] == 50_000 - MAX_PATHS
    assert children["(overflow)"]["total"] >= 0.05
    (warning,) = result.warnings
    assert f"{MAX_PATHS} paths" in warning


def test_runaway_recursion_is_still_the_programs_own_error(programs, collector):
    source = """
        @timed
        def forever():
            forever()
        try:
            forever()
        except RecursionError:
            pass
        with hierarchical_timer("after"):
            print(list(get_timer_root().children))
    """
    result = programs.run(source, **collector.variables).quiet()
    assert result.stdout == "['forever', 'after']\n"
