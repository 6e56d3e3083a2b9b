"""What `@timed` returns behaves as what it was given."""

import asyncio
import dataclasses
import functools
import gc
import inspect
import pickle
import weakref
from typing import NamedTuple

import pytest

from otel_timers import get_timer_tree, hierarchical_timer, timed
from support.trees import counts


def called():
    return {path.rpartition(">.")[2]: count for path, count in counts(get_timer_tree()).items()}


def test_descriptors_stay_descriptors(clock):
    class Model:
        @timed
        @staticmethod
        def static(value):
            return value

        @timed
        @classmethod
        def make(cls):
            return cls

        @timed
        @property
        def size(self):
            return self.stored

        @size.setter
        def size(self, value):
            self.stored = value

        @timed
        @functools.cached_property
        def once(self):
            return object()

        def add(self, a, b):
            return a + b

        add_one = timed(functools.partialmethod(add, 1))

    class Child(Model):
        pass

    model = Child()
    model.size = 7
    assert (model.static(1), Child.make(), model.size, model.add_one(2)) == (1, Child, 7, 3)
    assert model.once is model.once
    assert called() == {f"Model.{name}": 1 for name in ("static", "make", "size", "once", "add")}


@timed
@dataclasses.dataclass
class Point:
    x: int


@timed
class Pair(NamedTuple):
    a: int
    b: int


@timed
class Settings(dict):
    pass


@pytest.mark.parametrize(
    ("kind", "arguments"), [(Point, [1]), (Pair, [1, 2]), (Settings, [{1: 2}])]
)
def test_a_class_stays_a_class_and_its_construction_is_timed(clock, kind, arguments):
    instance = kind(*arguments)
    assert (type(instance), called()) == (kind, {kind.__name__: 1})
    assert pickle.loads(pickle.dumps(instance)) == instance
    assert isinstance(type("Child", (kind,), {})(*arguments), kind)


class Plain:
    scale = 2

    def __call__(self, value):
        return self.scale * value


def test_a_class_that_exists_already_is_left_alone(clock):
    class Local:
        pass

    assert isinstance(timed(Plain)(), timed(Plain))
    Plain(), timed(Local)(), timed(Local)()
    assert called() == {"Plain": 1, "Local": 2}


def test_a_callable_object_keeps_its_attributes_and_is_not_bound(clock):
    class Holder:
        double = timed(Plain())
        load = timed(functools.partial(max, 1))

    assert (Holder().double(3), Holder.load(5), Holder.load.args) == (6, 5, (1,))
    Holder.double.scale = 3
    copy = pickle.loads(pickle.dumps(Holder.double))
    assert (copy(3), isinstance(copy, Plain), called()) == (9, True, {"Plain": 2, "max": 1})


@timed
@functools.cache
def cached(*arguments):
    """Its own text."""
    return arguments


def test_a_cached_function_keeps_its_cache_its_name_and_its_binding(clock):
    holder = type("Holder", (), {"method": cached})()
    cached.cache_clear()
    assert (cached(1), cached(1), holder.method(2)) == ((1,), (1,), (holder, 2))
    assert (cached.cache_info().hits, cached.__doc__) == (1, "Its own text.")
    assert (pickle.loads(pickle.dumps(cached)), called()) == (cached, {"cached": 3})


def test_what_awaits_is_timed_across_its_waits(clock):
    async def wait(seconds):
        await asyncio.sleep(0)
        clock.advance(seconds)

    class Waiter:
        async def __call__(self):
            await wait(1)

    partial = hierarchical_timer("wait")(functools.partial(wait, 2))
    assert inspect.iscoroutinefunction(partial)
    asyncio.run(partial()), asyncio.run(hierarchical_timer("wait")(Waiter())())
    assert get_timer_tree()["children"]["wait"]["total"] == 3


def test_what_cannot_be_called_is_refused():
    with pytest.raises(TypeError, match="expected something callable, not int"):
        timed(5)


class Tensor:
    pass


@pytest.fixture
def alive():
    gc.disable()
    yield weakref.WeakSet()
    gc.enable()


def new_tensor(alive):
    alive.add(tensor := Tensor())
    return tensor


@pytest.mark.parametrize("leave", ["close", "throw", "drop"])
def test_a_generator_keeps_nothing_alive(alive, leave):
    @timed
    def batches(given):
        del given
        kept = new_tensor(alive)
        while kept:
            yield new_tensor(alive)

    generator = batches(new_tensor(alive))
    next(generator)
    generator.send(new_tensor(alive))
    assert len(alive) == 1
    if leave == "throw":
        try:  # noqa: SIM105  # `suppress` would keep the traceback
            generator.throw(KeyError)
        except KeyError:
            pass
    elif leave == "close":
        generator.close()
    del generator
    assert len(alive) == 0


def test_coroutines_and_async_generators_keep_nothing_alive(alive):
    @timed
    async def batches(given):
        del given
        kept = new_tensor(alive)
        while kept:
            yield new_tensor(alive)

    @timed
    async def main(given):
        del given
        generator = batches(new_tensor(alive))
        await anext(generator)
        await generator.asend(new_tensor(alive))
        assert len(alive) == 1
        await generator.aclose()
        assert len(alive) == 0

    running = main(new_tensor(alive))
    asyncio.run(running)


def test_a_timed_closure_and_a_failed_call_keep_nothing_alive(alive):
    def make(captured):
        @timed
        def fail(given):
            raise KeyError(bool(captured))

        return fail

    for _ in range(5):
        try:  # noqa: SIM105
            make(new_tensor(alive))(new_tensor(alive))
        except KeyError:
            pass
    assert len(alive) == 0


def test_autoreload_reaches_functions_and_methods_that_were_imported_before(programs):
    source = '''
        from IPython import InteractiveShell

        MODULE = """
        import functools
        from otel_timers import timed
        timed = timed if {1} else lambda function: function
        VERSION = {0}
        @timed
        def step(): return {0}
        class Base:
            @timed
            def get(self): return -1
        class Model(Base):
            @functools.wraps(Base.get)
            @timed
            def get(self): return {0}
            @timed
            def items(self): yield {0}
        """
        def save(version):
            with open("edited.py", "w") as file:
                file.write(MODULE.format(version, sys.argv[1]))
            os.utime("edited.py", (time.time() + 10 * version,) * 2)

        shell = InteractiveShell.instance()
        save(1)
        shell.run_cell("%load_ext autoreload\\n%autoreload 2")
        shell.run_cell("from edited import step, Model; model = Model(); items = model.items")
        for version in (2, 3):
            save(version)
            shell.run_cell("print(step(), model.get(), *items())")
    '''
    plain, ours = (programs.run(source, on, IPYTHONDIR=programs.folder) for on in (False, True))
    assert ours.quiet().stdout == plain.stdout  # IPython 9 misses some second edits of any function
    assert ours.stdout.startswith("2 2 2\n")
    assert programs.calls("step") == 2
