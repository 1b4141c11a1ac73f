import pytest

from tuner.cli.app import run_command
from tuner.devices import discovery, presence
from tuner.model.errors import ToolError


@pytest.fixture
def no_gpu(monkeypatch):
    for module in (discovery, presence):
        for name, answer in (("nvidia_gpus", 0), ("amd_gpus", 0), ("amd_hardware", [])):
            monkeypatch.setattr(module, name, lambda answer=answer: answer)


def test_the_kernel_drivers_nodes_give_architectures(tmp_path):
    for node, version in enumerate((0, 90402, 90010, 120001)):
        (folder := tmp_path / f"sys/class/kfd/kfd/topology/nodes/{node}").mkdir(parents=True)
        (folder / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    assert presence.amd_hardware(tmp_path) == []  # a container that was not given the device
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kfd").touch()
    assert presence.amd_hardware(tmp_path) == ["gfx942", "gfx90a", "gfx1201"]


def test_a_gpu_without_its_software_is_never_a_quiet_cpu_run(no_gpu, monkeypatch):
    monkeypatch.setattr(discovery, "rocm_library", lambda name: None)
    monkeypatch.setattr(discovery, "amd_hardware", lambda: ["gfx90c"])  # a laptop's, which no kernel is for
    assert discovery.choose_target("auto").reason.startswith("no AMD or NVIDIA GPU")
    monkeypatch.setattr(discovery, "amd_hardware", lambda: ["gfx942"])
    with pytest.raises(ToolError, match="gfx942 GPU is present, but not ROCm"):
        discovery.choose_target("auto")
    assert discovery.choose_target("cpu").target.name == "cpu"
    monkeypatch.setattr(discovery, "nvidia_gpus", lambda: 1)
    monkeypatch.setattr(discovery, "installed", lambda module: False)
    with pytest.raises(ToolError, match="install the `cuda` extra"):
        discovery.choose_target("auto")


def test_a_named_gpu_is_needed_only_to_run(no_gpu):
    assert discovery.choose_target("GFX942:xnack-", need_device=False).target.name == "gfx942"
    with pytest.raises(ToolError, match="no gfx942 GPU was found"):
        discovery.choose_target("gfx942")


def test_doctor_can_insist_on_a_gpu(no_gpu, capsys):
    assert run_command(["doctor", "--require-gpu"]) == 2
    assert "no AMD or NVIDIA GPU was found" in capsys.readouterr().err


def test_make_tune_installs_only_what_the_machine_lacks(no_gpu, monkeypatch, tmp_path):
    for name in ("PATH", "ROCM_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    assert presence.wanted_extras() == ["toolchain"]
    (tmp_path / "g++").touch(0o755)
    assert presence.wanted_extras() == []
    monkeypatch.setattr(presence, "amd_gpus", lambda: 1)
    assert presence.wanted_extras() == ["hip", "toolchain"]
    monkeypatch.setattr(presence, "nvidia_gpus", lambda: 1)
    assert presence.wanted_extras() == ["cuda"]


@pytest.mark.gpu
def test_doctor_finds_the_gpu_and_its_compiler(capsys):
    assert run_command(["doctor", "--require-gpu"]) == 0
    assert " GPU 0 " in capsys.readouterr().out
