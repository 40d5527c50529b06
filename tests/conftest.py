import pytest

import lite


@pytest.fixture(params=["scalar", "avx2", "avx512", "neon"])
def isa(request, monkeypatch):
    """Runs a test once for each instruction set that this CPU has."""
    monkeypatch.setenv("LITE_ISA", request.param)
    return request.param


@pytest.fixture(params=["scalar", "avx2", "avx_vnni", "avx512", "neon"])
def integer_isa(request, monkeypatch):
    """The same, with the one that differs only in its integer products."""
    monkeypatch.setenv("LITE_ISA", request.param)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Drops the cases for absent instruction sets, which would otherwise be thousands of skips."""
    available = lite.cpu_info().available_isas

    def can_run(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("isa", params.get("integer_isa", "scalar")) in available

    items[:] = filter(can_run, items)
    for item in items:
        # With --dist loadgroup, the tests that share a build go to one process.
        shares_a_build = item.path.parent.name in ("arm", "embed")
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name if shares_a_build else item.path.stem))


def pytest_report_header():
    return f"instruction sets: {', '.join(lite.cpu_info().available_isas)}"
