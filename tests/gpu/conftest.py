import pytest

from jaxbn.core._errors import DeviceError
from jaxbn.kernels import choose_device
from jaxbn.kernels._counting._tuning import best_kernel


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.on_card)])
def device(request):
    """Every kernel runs on the CPU too, so that CI covers it."""
    try:
        choose_device(request.param)
    except DeviceError:
        pytest.skip("JAX sees no GPU")
    return request.param


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield tmp_path / "jaxbn"
    best_kernel.cache_clear()
