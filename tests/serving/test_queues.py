import queue
import sys
import threading

import numpy as np
import pytest

import lite
from lite import Message, Queue
from lite.serving.intake import WINDOW
from tests.runtime.threads import eventually
from tests.support.background import WAIT, endless, open_session, scaling, vector


def feed(requests, messages):
    """Puts them from another thread, until the queue is closed. Gives that thread and the accepted ids."""
    accepted = []

    def put_all():
        for message in messages:
            try:
                requests.put(message)
            except lite.StateError:
                return
            accepted.append(message.id)
        requests.close()

    thread = threading.Thread(target=put_all, daemon=True)
    thread.start()
    return thread, accepted


def numbered(count):
    return (Message(index, vector(index)) for index in range(count))


def sum_and_difference():
    builder = lite.ModelBuilder()
    a, b = builder.input("a", ["N"]), builder.input("b", ["N"])
    return open_session(builder.build({"sum": builder.op("add", a, b), "less": builder.op("sub", a, b)}))


def test_a_queue_is_bounded_copies_data_and_ends():
    messages, x = Queue(1), vector(1)
    with pytest.raises(queue.Empty):
        messages.get(timeout=0)
    messages.put(Message("a", x, attachment=x))
    x[0] = 2
    with pytest.raises(queue.Full):
        messages.put(Message("b", x), timeout=0.001)
    messages.close()
    with pytest.raises(lite.StateError, match="closed"):
        messages.put(Message("b", x))
    (message,) = messages
    assert message.result() == 1 and message.attachment is x
    with pytest.raises(lite.StateError, match="closed"):
        messages.get()


def test_a_chain_transforms_results_and_passes_errors_on():
    first, second, third, last = (Queue(2) for _ in range(4))

    def crop(message):
        return message._replace(data=message.attachment[: int(message.data["y"][0])], attachment="cropped")

    lite.serve(scaling(2), first, second, rename={"y": "x"})
    lite.serve(scaling(0.5), second, third)
    lite.serve(scaling(10), third, last, prepare=crop, finish=lambda message: message.data["y"].tolist())
    frame = vector(1, 2, 3)
    sent = [(vector(2), frame), ("words", frame), (vector(1), None), (vector(0), frame), (vector(3), frame)]
    feed(first, [Message(index, data, attachment=frame) for index, (data, frame) in enumerate(sent)])
    answers = list(last)
    assert [answer.id for answer in answers] == [0, 1, 2, 3, 4]
    assert [answer.data for answer in answers] == [[10, 20], None, None, [], [10, 20, 30]]
    assert answers[0].attachment == "cropped" and answers[1].attachment is frame
    assert isinstance(answers[2].error, TypeError)
    with pytest.raises(lite.InputError, match="'x' must be float32"):
        answers[1].result()


def test_a_queue_for_each_input_and_output():
    a, b, sums, differences = (Queue() for _ in range(4))
    for index in (1, 2, 3, 5):
        a.put(Message(index, vector(10 * index), attachment=-index))
    for index in (2, 1, 4):
        b.put(Message(index, vector(index)))
    b.put(Message(5, error=KeyError("upstream")))
    lite.serve(sum_and_difference(), {"a": a, "b": b}, {"sum": sums, "less": differences}).close()
    for results, factor in (sums, 11), (differences, 9):
        answers = sorted(results, key=lambda answer: answer.id)
        assert [answer.id for answer in answers] == [1, 2, 3, 4, 5]
        assert [(each.data[0], each.attachment) for each in answers[:2]] == [(factor, -1), (2 * factor, -2)]
        assert "['b'] of request 3" in str(answers[2].error) and "['a'] of request 4" in str(answers[3].error)
        assert isinstance(answers[4].error, KeyError)


@pytest.mark.parametrize("is_whole", [lambda n: n % 7, lambda n: n > 2 * WINDOW], ids=["some", "a long row"])
def test_missing_parts_do_not_stop_the_stream(is_whole, monkeypatch):
    monkeypatch.setattr("lite.serving.intake._STALL_SECONDS", 0.01)
    a, b, results, count = Queue(2), Queue(2), Queue(1000), 4 * WINDOW
    with lite.serve(sum_and_difference(), {"a": a, "b": b}, results):
        for index in range(count):
            for each in (a, b) if is_whole(index) else (a,):
                each.put(Message(index, vector(index)), timeout=WAIT)
        b.put(Message(0, vector(0)))  # too late: it has its answer
    answers = sorted(results, key=lambda answer: answer.id)
    assert [answer.data and answer.data["sum"][0] for answer in answers] == [
        2 * index if is_whole(index) else None for index in range(count)
    ]


def test_timeouts_end_a_run_and_the_wait_for_a_part():
    a, results = Queue(), Queue()
    with lite.serve(sum_and_difference(), {"a": a, "b": Queue()}, results, timeout=0.01):
        a.put(Message(1, vector(1)))
        assert "did not come" in str(results.get(timeout=WAIT).error)
    (session, _, for_ever), requests, results = endless(), Queue(), Queue()
    with lite.serve(session, requests, results, timeout=0.01):
        requests.put(Message(1, for_ever))
        assert "timeout" in str(results.get(timeout=WAIT).error)


@pytest.mark.parametrize("link", [0, 1])
@pytest.mark.parametrize("ending", ["drain", "cancel", "session", "results"])
def test_every_accepted_request_is_answered_though_nobody_reads(ending, link):
    queues, sessions = [Queue(2) for _ in range(3)], [scaling(2), scaling(3)]
    servers = [lite.serve(sessions[n], queues[n], queues[n + 1], rename={"y": "x"}) for n in range(2)]
    producer, accepted = feed(queues[0], numbered(100))
    assert eventually(lambda: len(accepted) == 8)  # three full queues, and one in each server's hands
    {
        "drain": servers[link].close,
        "cancel": lambda: servers[link].close(drain=False),
        "session": sessions[link].close,
        "results": queues[link + 1].close,
    }[ending]()
    assert eventually(lambda: servers[link].closed)
    producer.join(WAIT)
    answers = list(queues[2])
    assert [answer.id for answer in answers] == accepted == list(range(8))
    assert all(answer.data["x"] == 6 * answer.id for answer in answers if not answer.error)
    errors = {type(answer.error) for answer in answers if answer.error}
    assert errors == (set() if ending in ("drain", "results") else {lite.Cancelled})


@pytest.mark.parametrize("ending", ["timeout", "session"])
def test_closing_stops_a_run_that_would_never_end(ending):
    (session, _, for_ever), requests, results = endless(), Queue(), Queue()
    server = lite.serve(session, requests, results)
    for index in range(3):
        requests.put(Message(index, for_ever))
    assert eventually(lambda: requests.qsize() == 2)
    server.close(timeout=0.01) if ending == "timeout" else session.close()
    assert [isinstance(answer.error, lite.LiteError) for answer in results] == [True] * 3


def test_servers_share_queues_and_a_hook_may_close():
    requests, results = Queue(4), Queue(4)

    def close_at_50(message):
        if message.id == 50:
            servers[0].close()
        return message

    servers = [lite.serve(scaling(), requests, results, finish=close_at_50) for _ in range(2)]
    producer, accepted = feed(requests, numbered(10_000))
    answers = sorted((answer.id, answer.data["y"][0]) for answer in results)
    producer.join(WAIT)
    assert answers == [(index, 2 * index) for index in accepted] and 50 < len(accepted) < 10_000


def test_misuse_is_refused_and_leaves_the_queues_usable():
    session, first, second = scaling(), Queue(), Queue()
    for message, call in [
        ("capacity", lambda: Queue(0)),
        ("lite.Message", lambda: first.put(vector(1))),
        ("hashable", lambda: first.put(Message([]))),
        ("exception", lambda: first.put(Message(1, vector(1), "frame"))),
        ("LiteSession", lambda: lite.serve("net.lite", first, second)),
        ("lite.Queue", lambda: lite.serve(session, queue.Queue(), second)),
        ("no input", lambda: lite.serve(session, {"z": first}, second)),
        ("no output", lambda: lite.serve(session, first, {"y": second}, rename={"y": "z"})),
        ("no output", lambda: lite.serve(session, first, second, rename={"z": "y"})),
        ("twice", lambda: lite.serve(session, first, first)),
        ("functions", lambda: lite.serve(session, first, second, finish=1)),
        ("timeout", lambda: lite.serve(session, first, second, timeout=-1)),
    ]:
        with pytest.raises(lite.InputError, match=message):
            call()
    with lite.serve(session, {"x": first}, second):
        with pytest.raises(lite.InputError, match="loop"):
            lite.serve(session, second, first)
        with pytest.raises(lite.InputError, match="shared"):
            lite.serve(session, first, Queue())
        first.put(Message(1, vector(1)))
    assert second.get().data["y"] == 2
    with pytest.raises(lite.StateError, match="closed"):
        lite.serve(session, Queue(), second)


@pytest.mark.slow
def test_100_000_requests_get_one_answer_each_in_flat_memory():
    def produce():
        bad = {3: np.zeros((2, 2), np.float32), 11: {"z": 1.0}}
        for index in range(100_000):
            requests.put(Message(index, bad.get(index % 20, vector(index))))
        requests.close()

    requests, results, blocks = Queue(64), Queue(64), []
    with lite.serve(scaling(), requests, results):
        threading.Thread(target=produce, daemon=True).start()
        for count, answer in enumerate(results):
            assert answer.id == count
            if count % 20 in (3, 11):
                assert isinstance(answer.error, lite.InputError)
            else:
                assert answer.data["y"][0] == 2 * count
            if count % 10_000 == 9_999:
                blocks.append(sys.getallocatedblocks())
    # Keeping one object for each bad request alone would add 9,000.
    assert count == 99_999 and max(blocks) - blocks[0] < 4_000
