"""Device selection. CUDA's behaviour is injected, except in the last test."""

import warnings

import pytest
import torch

from tests.activity.factories import (
    load_training_data,
    make_tiles,
    make_visit_chains,
    make_visit_labels,
)
from urban_assets.activity import device
from urban_assets.activity.model import PurposeModel
from urban_assets.errors import UserError
from urban_assets.settings.activity import ActivitySettings
from urban_assets.tables.inputs import LABELS
from urban_assets.tables.places import LAND_COVER

KERNEL_ERROR = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def inject_cuda(monkeypatch):
    """Return a function that simulates a CUDA device, whose kernels raise `error` if it is set."""

    def inject(is_available=True, error=None):
        def allocate_ones(*shape, device):
            if error:
                warnings.warn("The GPU's CUDA capability is not supported.", stacklevel=1)
                raise error
            return torch.full(shape, 1.0)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
        monkeypatch.setattr(torch, "ones", allocate_ones)

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    device._probe_cuda.cache_clear()
    yield inject
    device._probe_cuda.cache_clear()


@pytest.mark.parametrize(("name", "expected"), [("auto", "cuda"), ("cuda", "cuda"), ("cpu", "cpu")])
def test_working_cuda_device_is_selected_unless_cpu_is_forced(inject_cuda, name, expected):
    inject_cuda()
    assert device.select_device(name).type == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("is_available", "error", "reason"),
    [
        (False, None, "none was found"),
        (True, torch.AcceleratorError(f"{KERNEL_ERROR}\nCompile with..."), KERNEL_ERROR),
        (True, torch.OutOfMemoryError("CUDA out of memory."), "CUDA out of memory"),
        (True, torch.cuda.DeferredCudaCallError("CUDA call failed"), "CUDA call failed"),
    ],
)
def test_unusable_cuda_falls_back_for_auto_and_raises_for_cuda(
    inject_cuda, is_available, error, reason
):
    inject_cuda(is_available, error)
    assert device.select_device("auto").type == "cpu"
    with pytest.raises(
        UserError, match=rf"`compute.device` is `cuda`.*: {reason}\. Set it to `cpu`"
    ):
        device.select_device("cuda")


def test_cuda_enables_deterministic_algorithms_until_settings_are_restored():
    torch.set_num_threads(2)
    torch.use_deterministic_algorithms(False)
    with device.preserve_numeric_settings():
        device.enable_determinism(torch.device("cuda"))
        assert torch.are_deterministic_algorithms_enabled() and torch.get_num_threads() == 1
    assert not torch.are_deterministic_algorithms_enabled() and torch.get_num_threads() == 2


def test_training_on_cuda_is_reproducible_and_model_runs_on_cpu(tmp_path):
    if device.select_device("auto").type != "cuda":
        pytest.skip("No usable CUDA device")
    labels = make_visit_labels({"T": "G", "B": "S", "U": "O"}, range(20))
    frames = {LAND_COVER: make_tiles(), LABELS: labels}
    data = load_training_data(tmp_path, make_visit_chains("TBU", 400), frames)
    with device.preserve_numeric_settings():
        first, second = (PurposeModel.fit(data, ActivitySettings(), 0, "cuda")[0] for _ in range(2))
        assert first.to_bytes() == second.to_bytes()
        on_cuda, on_cpu = (
            model.predict_probabilities(data.chains, data.nodes, data.cover)
            for model in (first, PurposeModel.from_bytes(first.to_bytes(), "cpu"))
        )
    assert on_cuda == pytest.approx(on_cpu, abs=1e-4)
