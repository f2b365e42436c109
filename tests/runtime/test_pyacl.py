"""pyACL, as its samples, Ray and vllm-ascend call it."""

import threading

import numpy
import pytest

from harness.processes import run_fresh

TO_DEVICE, TO_HOST = 1, 2


def result_of(answer):
    value, status = answer
    assert status == 0
    return value


def round_trip():
    import acl
    from acl.rt import memcpy

    assert (acl.rt.get_device_count(), acl.get_soc_name()) == ((3, 0), "Ascend910B4")
    assert acl.rt.malloc(8, 0) == (0, 107002)
    assert "aclrtSetDevice" in acl.get_recent_err_msg()
    assert acl.init() == acl.rt.set_device(2) == 0
    assert acl.rt.set_context(result_of(acl.rt.get_context())) == 0
    stream, event = result_of(acl.rt.create_stream()), result_of(acl.rt.create_event())
    device, host = result_of(acl.rt.malloc(24, 0)), result_of(acl.rt.malloc_host(24))
    free, total, status = acl.rt.get_mem_info(1)
    assert (total - free, status) == (24, 0)

    data = numpy.arange(6, dtype="float32").tobytes()
    assert memcpy(device, 24, acl.util.bytes_to_ptr(data), 24, TO_DEVICE) == 0
    assert acl.rt.memset_async(device, 24, 0, 8, stream) == 0
    assert acl.rt.memcpy_async(host, 24, device, 24, TO_HOST, stream) == 0
    assert acl.rt.record_event(event, stream) == acl.rt.synchronize_event(event) == 0
    values = acl.util.ptr_to_numpy(host, (2, 3), numpy.dtype("float32").num).tolist()
    assert acl.util.ptr_to_bytes(host + 8, 16) == data[8:]
    assert (
        acl.rt.free(device) == acl.rt.free_host(host) == acl.rt.destroy_stream(stream) == acl.finalize() == 0
    )
    return values


def test_data_goes_to_a_device_and_back():
    assert run_fresh(round_trip, FOOTHILL_DEVICES=3) == [[0, 0, 2], [3, 4, 5]]


def call_back():
    import acl

    acl.rt.set_device(0)
    stream, heard, done = result_of(acl.rt.create_stream()), [], threading.Event()

    def serve(_):
        while not done.is_set():
            acl.rt.process_report(50)

    thread = result_of(acl.util.start_thread(serve, []))
    assert acl.rt.subscribe_report(thread, stream) == 0
    assert (
        acl.rt.launch_callback(
            lambda given: heard.append((given, threading.get_ident())), [1, "a"], 1, stream
        )
        == 0
    )
    assert acl.rt.synchronize_stream(stream) == 0
    done.set()
    assert acl.rt.unsubscribe_report(thread, stream) == acl.util.stop_thread(thread) == 0
    assert heard == [([1, "a"], thread)]

    with pytest.raises(NotImplementedError, match=r"acl\.mdl\.load_from_file is not built in Foothill"):
        acl.mdl.load_from_file("model.om")
    assert not hasattr(acl.media, "dvpp_malloc")


def test_a_callback_runs_on_its_thread_and_models_fail_by_name():
    run_fresh(call_back)
