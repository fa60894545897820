import pytest

from robustkit.attacks import scheduler
from robustkit.attacks.scheduler import Scheduler, Service
from robustkit.core.errors import halving


def recording(function=str.upper):
    batches = []
    return batches, Service(lambda items: batches.append(items) or [function(i) for i in items])


def test_rows_share_sorted_batches_without_duplicates():
    batches, service = recording()
    tasks = [service.ask(["ccc", "a"]), service.ask(["a", "dddd"]), service.ask(["bb", "bb"])]
    assert list(Scheduler(3).run(tasks)) == [["CCC", "A"], ["A", "DDDD"], ["BB", "BB"]]
    assert batches == [["a", "bb", "ccc"], ["dddd"]]


def test_results_come_in_the_order_of_the_tasks():
    _, service = recording()

    def task(number):
        for step in range(900 if number == 0 else number % 7):
            yield from service.ask([f"{number}.{step}"])
        return number

    assert list(Scheduler(4).run(map(task, range(600)))) == list(range(600))


def test_rows_start_only_as_there_is_room():
    _, service = recording()
    started = []
    tasks = (started.append(n) or service.ask([str(n)]) for n in range(10_000))
    next(Scheduler(4).run(tasks))
    assert len(started) == 32


def test_memory_of_answers_is_bounded(monkeypatch):
    monkeypatch.setattr(scheduler, "_REMEMBERED", 2)
    batches, service = recording()

    def task():
        for item in "abacda":
            yield from service.ask([item])

    list(Scheduler(4).run([task()]))
    assert batches == [["a"], ["b"], ["c"], ["d"], ["a"]]


def test_an_item_that_raises_fails_only_the_row_that_asked():
    _, service = recording(int)

    def task(item):
        try:
            return (yield from service.ask([item]))[0]
        except ValueError:
            return None

    assert list(Scheduler(8).run(map(task, "12x45"))) == [1, 2, None, 4, 5]
    with pytest.raises(ValueError, match="invalid literal"):
        list(Scheduler(8).run([service.ask(["x"])]))


def test_a_batch_that_is_too_large_is_halved():
    def small_batches_only(items):
        if len(items) > 2:
            raise MemoryError
        return items

    assert list(Scheduler(8).run([Service(small_batches_only).ask(list("abcde"))])) == [
        list("abcde")
    ]


def failing(fails, error=ConnectionError):
    """A service that raises when `fails(number of the call, items)` holds."""
    sizes = []

    def run(items):
        sizes.append(len(items))
        if fails(len(sizes), items):
            raise error
        return items

    return sizes, Service(run)


def test_a_batch_that_fails_once_is_tried_once_more():
    sizes, service = failing(lambda call, items: call == 1)
    items = [str(number) for number in range(32)]
    assert list(Scheduler(32).run([service.ask(items)])) == [items]
    assert sizes == [32, 32]


def test_a_model_that_is_down_is_waited_for_and_not_flooded(monkeypatch):
    waits = []
    monkeypatch.setattr(scheduler.time, "sleep", waits.append)
    sizes, service = failing(lambda call, items: call > 1 and len(waits) < 3)
    items = [str(number) for number in range(64)]
    assert list(Scheduler(32).run([service.ask(items)])) == [items]
    assert waits == [0.5, 1, 2]
    assert sizes == [32, 32, 32, 1, 1, 1, 1, 32]


def test_a_failure_is_not_remembered():
    _, service = failing(lambda call, items: call <= 2)
    shared = Scheduler(8)
    with pytest.raises(ConnectionError):
        list(shared.run([service.ask(["a"])]))
    assert list(shared.run([service.ask(["a"])])) == [["a"]]


def test_a_batch_size_that_ran_out_of_memory_is_not_tried_again():
    sizes, service = failing(lambda call, items: len(items) > 8, MemoryError)
    items = [str(number) for number in range(96)]
    assert list(Scheduler(32).run([service.ask(items)])) == [items]
    assert sizes == [32, 16, *[8] * 12]


def test_halving_blames_only_the_bad_items_and_keeps_the_order():
    tried = []

    def attempt(part, is_half):
        tried.append(("".join(part), is_half))
        return ValueError() if "x" in part else [item.upper() for item in part]

    found = halving(attempt, "abxde", most=lambda: 3)
    assert [each if isinstance(each, str) else "!" for each in found] == list("AB!DE")
    assert tried == [("abx", False), ("ab", True), ("x", True), ("de", False)]
