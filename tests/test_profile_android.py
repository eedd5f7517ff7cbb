"""`profile --device` against a fake adb. No phone has run these."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from cli import refusal, run
from pocketburst import PocketburstError, load_bundle, read_burst
from pocketburst.profile.android import app
from pocketburst.profile.android.adb import Device
from pocketburst.profile.android.tools import TOOLS, choose_program, push_program, time_graph

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fake adb is a bash script")

SMALL = ("--size", "96x64", "--frames", 2)
ODD = "it's $(touch hacked) `touch hacked`; touch hacked & {model} é"
FROM_APP = Path(__file__).with_name("frozen") / "profile-1.json"
EXTRAS = {"runs": 2, "crop": None}

PERF_TEST = """Session creation time cost: 0.05 s
Total inference time cost: 0.625 s
Average inference time cost total: 12.500000 ms
Min Latency: 0.011 s
P50 Latency: 0.012 s
P95 Latency: 0.015 s
"""
LITERT = """VERBOSE: Replacing 40 out of 42 node(s) with delegate (TfLiteXNNPackDelegate) node
INFO: count=5 first=9000000 curr=1300000 min=1200000 max=9000000 avg=2.8e+06 std=3000000\r
INFO: count=50 first=1250000 curr=1240000 min=1230000 max=1260000 avg=1.24027e+06 std=9000\r
"""


@pytest.fixture
def phone(tmp_path, monkeypatch):
    folder = tmp_path / "phone"
    for name in ("bin", "app", "sys/devices/system/cpu/cpufreq"):
        (folder / name).mkdir(parents=True)
    for core in range(8):
        (folder / f"sys/devices/system/cpu/cpu{core}").mkdir()
    (folder / "bin/adb").symlink_to(Path(__file__).with_name("fake_adb.sh"))
    (folder / "devices").write_text("S8\tdevice")
    shutil.copy(FROM_APP, folder / "app/profile.json")
    (folder / "app/photo.jpg").write_bytes(b"the phone's picture")
    monkeypatch.setenv("PHONE", str(folder))
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def odd_bundle(tmp_path):
    """Its folder and its graphs' files are named to trip a shell."""
    folder = shutil.copytree(load_bundle().folder, tmp_path / f"-{ODD}")
    manifest = json.loads((folder / "manifest.json").read_text())
    for entry in manifest["graphs"].values():
        entry["file"] = (folder / entry["file"]).rename(folder / (ODD + entry["file"])).name
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("devices", "serial", "message"),
    [
        ("", "", "no Android device is connected"),
        ("A\tdevice\nB\tdevice", "", "several devices are connected; give --device one of A, B"),
        ("A\tdevice\nB\tunauthorized", "B", "device B is unauthorised: unlock it"),
        ("A\toffline", "", "device A is offline"),
        ("A\tno permissions (user in plugdev group); see [a page]", "A", "udev rule"),
        ("A\trecovery", "A", "its state is recovery"),
        ("A\tdevice", "B", "device B is not connected; adb sees A"),
    ],
)
def test_a_device_that_cannot_be_used_is_named_with_the_cause(phone, devices, serial, message):
    (phone / "devices").write_text(devices)
    with pytest.raises(PocketburstError, match=message):
        Device(serial, 60)


def test_one_of_several_devices_is_chosen_by_serial_or_by_adbs_variable(phone, monkeypatch):
    (phone / "devices").write_text("A\tunauthorized\r\nB 2\tdevice\r\nC\tdevice\r")
    monkeypatch.setenv("ANDROID_SERIAL", "C")
    assert Device("", 60).serial == "C"
    assert Device("B 2", 60).describe()["cores"] == 8
    assert (phone / "log").read_text().splitlines()[-1].startswith("-s B 2 shell")


def test_the_command_refuses_before_simulating(phone, monkeypatch):
    (phone / "devices").write_text("S8\tunauthorized")
    assert refusal("profile", "--device").startswith("pocketburst: device S8 is unauthorised")
    monkeypatch.setenv("PATH", str(phone / "app"))
    with pytest.raises(PocketburstError, match="needs adb on the PATH"):
        Device("", 60)


def test_the_app_is_installed_and_run_and_its_results_are_fetched(phone, odd_bundle):
    apk = Path(f"{ODD}.apk")
    apk.write_bytes(b"apk")
    options = ("--runs", 3, "--steps", 0, "--crop", "0,0,48,32", "--json", "p.json")
    result = run("profile", *SMALL, "--device", "S8", "--apk", apk, "--model", odd_bundle, *options)
    profile = json.loads(Path("p.json").read_text())
    (row,) = profile["results"]
    assert profile["machine"]["name"] == "samsung SM-G950F" and "SM-G950F" in result.stdout
    assert profile["input"] == {"frames": 2, "width": 48, "height": 32, "scale": 2}
    assert (row["model"], row["measured"], row["median_ms"]) == (str(odd_bundle), "app", 200)
    assert row["threads"] == 4 and row["graphs"]["network_x2"]["calls"] == 1
    assert Path("out/profile/0.jpg").read_bytes() == b"the phone's picture"

    assert (phone / "installed").read_bytes() == b"apk"
    words = (phone / "intent").read_text().splitlines()
    assert words[:4] == ["start", "-S", "-n", "org.pocketburst.demo/.BenchmarkActivity"]
    assert dict(zip(words[5::3], words[6::3], strict=True)) == {
        "burst": "/data/local/tmp/pocketburst/burst",
        "model": "/data/local/tmp/pocketburst/bundle",
        **{"runs": "3", "scale": "2", "crop": "0,0,48,32", "steps": "0"},
    }
    assert [frame.pattern for frame in read_burst(phone / "seen/burst").frames] == ["GRBG"] * 2
    assert load_bundle(phone / "seen/bundle").path("network_x2").name.startswith(ODD)
    assert not list(phone.parent.rglob("hacked")) and not any((phone / "data/local/tmp").iterdir())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"app/error.txt": "frame_00.dng: too large"}, "the app failed: frame_00.dng: too large"),
        ({"app/profile.json": '{"kind": "pocketburst-profile"}'}, "app's profile.json: is damaged"),
        ({}, "the app died"),
        ({"alive": ""}, "the app did not finish in 2 s"),
    ],
)
def test_a_failure_of_the_app_is_reported(phone, tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(app, "POLL_SECONDS", 0.5 if "alive" in files else 0)
    results = phone / app.RESULTS.lstrip("/")
    results.mkdir(parents=True)
    (phone / "app/profile.json").rename(results / "profile.json")  # Left by an earlier run.
    for name, content in files.items():
        (phone / name).write_text(content)
    device = Device("", 2 if "alive" in files else 60)
    with pytest.raises(PocketburstError, match=message), device.workspace():
        app.run_app(device, load_bundle(), EXTRAS, tmp_path / "0.jpg")
    assert "am force-stop" in (phone / "log").read_text()


def test_a_missing_or_differently_signed_app_gets_advice(phone):
    device = Device("", 60)
    with pytest.raises(PocketburstError, match="make apk"):
        app.install(device, None)
    (phone / "refusal").write_text("Failure [INSTALL_FAILED_UPDATE_INCOMPATIBLE: signatures]")
    with pytest.raises(PocketburstError, match="adb uninstall org"):
        app.install(device, Path("app.apk"))
    (phone / "installed").touch()
    app.install(device, None)
    assert "package compile" in (phone / "log").read_text()


@pytest.mark.parametrize("step", ["devices", "push"])
def test_a_hang_ends_at_the_timeout_and_writes_nothing(phone, step):
    (phone / "hang").write_text(step)
    (phone / "installed").touch()
    message = refusal("profile", *SMALL, "--device", "--timeout", 2, "--json", "p.json")
    assert f"`adb {step}" in message and "did not finish in 2 s" in message
    assert not Path("p.json").exists() and not Path("out").exists()


def test_a_runtimes_tool_times_each_graph_and_file_names_stay_text(phone, odd_bundle):
    tool = Path(f"{ODD} onnxruntime_perf_test")
    script = 'for last; do :; done; test -f "$last" -a -f "$LD_LIBRARY_PATH/libort.so" || exit 1'
    tool.write_text(f"#!/bin/sh\n{script}\ncat >&2 <<END\n{PERF_TEST}END\n")
    Path("libort.so").touch()
    run("profile", *SMALL, "--device", "--tool", tool, "--model", odd_bundle, "--json", "p.json")
    (row,) = json.loads(Path("p.json").read_text())["results"]
    assert (row["measured"], row["threads"], row["median_ms"]) == ("tool", 1, None)
    assert row["graphs"].keys() == {"refine_x2"}
    for name, graph in row["graphs"].items():
        assert (graph["mean_ms"], graph["median_ms"], graph["p95_ms"]) == (12.5, 12, 15)
        assert row["stages_ms"][name] == 12.5 * graph["tiles"] < 12.5 * graph["calls"]
    for words in ("-m times -r 50 -x 1", "-f features_height:136", "-f noisy_width:130"):
        assert words in (phone / "log").read_text()
    assert not list(phone.parent.rglob("hacked"))

    tool.write_text("#!/bin/sh\necho Segmentation fault\n")
    assert "gave no time" in refusal("profile", *SMALL, "--device", "--tool", tool)


def test_executor_runners_time_is_read_from_this_runs_part_of_logcat(phone, odd_bundle):
    manifest = json.loads((odd_bundle / "manifest.json").read_text())
    manifest |= {"format": "executorch", "flexible": False, "delegate": "vulkan"}
    (odd_bundle / "manifest.json").write_text(json.dumps(manifest))
    line = "{}\tModel executed successfully 50 time(s) in {} ms.\n"
    (phone / "logcat").write_text(earlier := line.format("ExecuTorch", 9000))
    tool, logged = Path("executor_runner"), line.format("ExecuTorch", 425) + line.format("App", 1)
    tool.write_text(f"#!/bin/sh\necho 'Output 0: tensor'\nprintf '{logged}' >> $PHONE/logcat\n")
    options = ("profile", *SMALL, "--device", "--tool", tool, "--model", odd_bundle)
    run(*options, "--json", "p.json")
    (row,) = json.loads(Path("p.json").read_text())["results"]
    assert row["graphs"]["refine_x2"]["mean_ms"] == 8.5
    assert row["runtime"] == "executor_runner (vulkan)"
    assert (phone / "logcat").read_text().startswith(earlier)

    device, bundle = Device("", 60), load_bundle(odd_bundle)
    abort = "printf 'ExecuTorch\tBackend is not registered\n' >> $PHONE/logcat; exit 134"
    for script, message in (("true", "gave no time"), (abort, "logcat: Backend is not registered")):
        tool.write_text(f"#!/bin/sh\n{script}\n")
        with pytest.raises(PocketburstError, match=message), device.workspace():
            push_program(device, "executorch", tool)
            time_graph(device, bundle, "refine_x2", 50, 1)


@pytest.mark.parametrize(
    ("form", "output", "figures"),
    [
        ("onnx", PERF_TEST.replace(" total", ""), {"mean_ms": 12.5, "median_ms": 12, "p95_ms": 15}),
        ("tflite", LITERT, {"mean_ms": 1240.27, "delegated": 40, "operators": 42}),
        ("tflite", "count=1 curr=9000\ncount=1 curr=4000\n", {"mean_ms": 4}),
        ("executorch", "] Model executed successfully 50 time(s) in 425.000 ms.", {"mean_ms": 8.5}),
    ],
)
def test_each_tools_output_is_read(form, output, figures):
    assert TOOLS[form].parse(output) == pytest.approx(figures)


def test_a_tool_is_known_by_its_name():
    programs = [Path("executor_runner"), Path("android_aarch64_benchmark_model")]
    assert choose_program("tflite", programs) == programs[1]
    for form, message in (("onnx", "onnxruntime_perf_test"), ("coreml", "does not run on Android")):
        with pytest.raises(PocketburstError, match=message):
            choose_program(form, programs)
