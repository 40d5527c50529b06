import json

import numpy as np
import pytest

import lite


def report(cli, *arguments):
    return json.loads(cli("bench", *arguments, "--json", "--runs", 5).out)


def test_json_holds_every_figure(cli, classifier):
    found = report(cli, classifier, "--threads", 3)
    assert (found["runs"], found["threads"], found["isa"]) == (5, 3, lite.cpu_info().isa)
    assert found["inputs"] == {"x": [1, 3]}
    assert list(found["latency_ms"]) == ["min", "p50", "p90", "p99", "max"]
    assert list(found["latency_ms"].values()) == sorted(found["latency_ms"].values())
    assert found["memory_bytes"].pop("peak_rss") > 10_000_000
    with lite.LiteSession(classifier, lite.Context(threads=3)) as session:
        assert found["memory_bytes"] == session.memory_usage()._asdict()


def test_the_profile_has_a_row_for_each_compiled_node(cli, classifier):
    (fused,) = report(cli, classifier, "--profile")["profile"]
    assert (fused["node"], fused["fused"], fused["share"]) == ("make_h", ["make_scores"], 1)
    assert fused["gflops"] > 0
    apart = report(cli, classifier, "--profile", "--no-optimize")["profile"]
    assert {row["node"] for row in apart} == {"make_h", "make_scores"}
    assert sum(row["share"] for row in apart) == pytest.approx(1)


def test_the_text_report(cli, classifier):
    result = cli("bench", classifier, "--profile")
    assert ["min", "p50", "p90", "p99", "max", "load", "first", "run"] in result.rows
    assert "peak RSS" in result.out
    assert result.rows[-2] == ["ms", "share", "GFLOP/s", "kernel", "node"]
    assert result.out.endswith("make_h (+1 fused)\n")


@pytest.mark.parametrize(
    ("declared", "shape", "message"),
    [
        ("int64[N,T]", [1, 128], "N=1, T=128"),
        ("float[N,3,H,W]", [1, 3, 224, 224], "N=1, H=224, W=224"),
        ("uint8[N,H,W,3]", [1, 224, 224, 3], "N=1, H=224, W=224"),
        ("float[N,C,H,W]", [1, 3, 224, 224], "N=1, C=3, H=224, W=224"),
    ],
)
def test_free_dimensions_get_usual_sizes_and_are_reported(cli, onnx_file, declared, shape, message):
    model = onnx_file(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    result = cli("bench", model, "--json", "--runs", 1)
    assert json.loads(result.out)["inputs"] == {"x": shape}
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [(["--input-shape", "b=4,9"], [4, 9]), (["--input-shape", "a=N,9"], [1, 9]), (["b=b.npy"], [1, 2])],
)
def test_a_given_size_holds_for_the_inputs_that_share_it(cli, pair, arguments, shape):
    assert report(cli, pair, *arguments)["inputs"] == {"a": shape, "b": shape}


def test_a_fixed_batch_can_be_changed(cli, classifier):
    assert report(cli, classifier, "--input-shape", "x=8,3")["inputs"] == {"x": [8, 3]}


def test_made_up_indices_are_valid_and_given_ones_are_used(cli, onnx_file):
    graph = "(int64[1,4] ids) => (float[1,4,8] y) { y = Gather(table, ids) }"
    model = onnx_file(graph, table=np.ones((2, 8), np.float32))
    assert report(cli, model)["runs"] == 5
    np.save("ids.npy", [[0, 1, 77, 0]])
    assert "make_y" in cli.error("bench", model, "ids.npy")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--runs", "0"], 2, "from 1 up"),
        (["--threads", "many"], 2, "from 1 up"),
        (["--input-shape", "c=1,2"], 1, "no input named 'c'"),
        (["--input-shape", "a=2"], 1, "another rank"),
        (["--input-shape", "a=1,2", "--input-shape", "b=1,3"], 1, "Dimension 'T'"),
        (["--input-shape", f"a=1,{10**30}"], 1, str(10**30)),
    ],
)
def test_bad_options_are_named(cli, pair, arguments, status, message):
    assert message in cli.error("bench", pair, *arguments, status=status)
