import functools

import jax
import numpy as np
import pytest

import jaxbn as bn
from jaxbn.core._engine import Engine
from jaxbn.core._errors import DeviceError, TooLargeError
from jaxbn.kernels import GPU_KERNELS, Cases, counter_for, fetch, float64, place_rows
from jaxbn.kernels._counting import _choice, _gpu
from jaxbn.kernels._counting._batch import BatchShape
from jaxbn.kernels._counting._cpu import CpuCounter
from jaxbn.kernels._counting._gpu import GpuCounter, count_and_reduce
from jaxbn.kernels._scoring._table import scoring
from jaxbn.learning import pc
from jaxbn.scores._cache._cache import replicate_caches
from jaxbn.scores._self_check import bdeu, count_fault, made_up_table, score_fault

SHAPE = BatchShape(families=16, table_rows=2048, chunk_rows=256)
SPARSE = [(3, 0b1110000), (6, 0b0110110), (0, 0b1111110)]
DENSE = [(c, m) for c in range(7) for m in (0, 0b1, 0b10110, 0b1001) if not m >> c & 1]
every_kernel = pytest.mark.parametrize("kernel", GPU_KERNELS)


class SmallCounter(GpuCounter):
    """One small shape of launch, and so little memory that the cases take several blocks."""

    memory = 2**17

    def __init__(self, rows, kernel, _, grid):
        super().__init__(rows, kernel, self.memory, grid)
        self.shapes = (SHAPE,)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(_choice, "GpuCounter", SmallCounter)
    monkeypatch.setattr(_choice, "usual_shape", lambda _: SHAPE)


def cache_of(data, score=None, **engine):
    return (score or bn.BDe()).scorer(data, engine=Engine(**engine))


@pytest.fixture(scope="module")
def asia():
    return bn.sample("asia", 2000, seed=0)


@every_kernel
def test_counts_equal_numpys_with_heavy_weights_and_interventions(kernel, device, small):
    engine = Engine(device=device, kernel=kernel)
    assert count_fault(made_up_table(), DENSE + SPARSE, engine) is None


@every_kernel
def test_a_last_block_that_overlaps_counts_each_case_once(kernel, device, small, monkeypatch):
    data = made_up_table().take(np.arange(690))
    monkeypatch.setattr(SmallCounter, "memory", {"vmapped": 2**21, "product": 2**22}[kernel])
    assert count_fault(data, DENSE, Engine(device=device, kernel=kernel)) is None


def test_fractional_weights_are_summed_in_float64_and_never_multiplied(device, small):
    data = made_up_table(fractional=True)
    engine = Engine(device=device, kernel="product")
    assert counter_for(place_rows(Cases.of(data), engine)).kernel_for(2048).digits == 0
    assert score_fault(data, DENSE[:6] + SPARSE, engine) is None


@every_kernel
def test_each_replicate_is_scored_with_its_own_weights(kernel, device, small):
    data = made_up_table()
    weights = np.random.default_rng(1).integers(0, 300, (3, len(data))).astype(float)
    families = [(2, 0b10011), SPARSE[0]]
    caches = replicate_caches(data, bn.BDe(), weights, engine=Engine(device=device, kernel=kernel))
    found = bn.ScoreCache.extensions_together([(cache, families) for cache in caches])
    for own, scores in zip(weights, found, strict=True):
        table = data.with_weights(own)
        expected = bdeu(table, 2, [0, 1, 4, 3]), bdeu(table, 3, [4, 5, 6])
        assert scores[:, 3] == pytest.approx(expected, rel=1e-11)


@every_kernel
def test_streamed_rows_and_one_state_variables(kernel, device, small):
    table = made_up_table()
    states = table.domain.to_dict() | {"x7": ["only"]}
    data = bn.Dataset(bn.Domain(states), np.pad(table.codes, ((0, 0), (0, 1))))
    cache = cache_of(data, row_budget=1, device=device, kernel=kernel)
    scores = cache.extensions([(7, 0b11), (1, 0b10000101)])
    assert scores[0, 7] == pytest.approx(0, abs=1e-9)
    assert scores[1, 1] == pytest.approx(bdeu(data, 1, [0, 2]), rel=1e-11)


@pytest.mark.parametrize("kernel", [*GPU_KERNELS, None])
@pytest.mark.parametrize("search", [bn.hill_climb, pc])
def test_a_search_finds_the_same_network_as_the_cpus_kernel(kernel, search, device, asia, request):
    expected = search(bn.ScoreCache(asia, bn.BDe(), device="cpu"))
    if kernel is not None:
        request.getfixturevalue("small")
    cache = cache_of(asia, device=device, kernel=kernel)
    found = search(cache)
    assert found.dag == expected.dag
    assert found.log_score == pytest.approx(expected.log_score, rel=1e-12)
    assert cache.device.startswith(device)


@every_kernel
def test_each_kernel_lowers_for_cuda(kernel):
    rows = place_rows(Cases.of(made_up_table()), Engine(device="cpu", kernel=kernel))
    counter = GpuCounter(rows, kernel, memory=2**30)
    for batch in counter.batches(DENSE + SPARSE):
        reduction = scoring(batch, bn.BDe().formula(), np.ones((7, 1)))
        function = jax.jit(functools.partial(count_and_reduce, counter.kernel(batch)))
        with float64():
            exported = jax.export.export(function, platforms=["cuda"])(
                rows.arrays, counter.keying(batch), reduction
            )
        text = exported.mlir_module()
        products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
        assert "f32>" not in text
        assert len(products) == (kernel == "product")
        assert all("xi8>) ->" in line and "xi32>" in line for line in products)


def test_launches_shrink_with_the_free_memory():
    rows = place_rows(Cases.of(made_up_table()), Engine(device="cpu"))
    largest = [GpuCounter(rows, "vmapped", 2**k).shapes[-1].families for k in (30, 24, 10)]
    assert largest[0] > largest[1] > largest[2] == 1


@pytest.mark.parametrize("n_families", [3, 40, 700, 3000])
def test_no_launch_but_the_smallest_leaves_a_request_less_than_half_full(n_families):
    rows = place_rows(Cases.of(bn.sample("alarm", 200)), Engine(device="cpu", kernel="vmapped"))
    counter, rng = GpuCounter(rows, "vmapped", 2**30), np.random.default_rng(0)
    members = (rng.choice(37, 3, replace=False).tolist() for _ in range(n_families))
    families = [(child, 1 << a | 1 << b) for child, a, b in members]
    batches = list(counter.batches(families))
    assert [family for batch in batches for family in batch.keys] == families
    assert len(batches) <= 2 * len(counter.shapes)
    used = launched = 0
    for batch in batches:
        used, launched = used + batch.n_rows, launched + batch.shape.table_rows
        assert 2 * used >= launched or batch.shape == counter.shapes[0]


@pytest.fixture
def fetches(monkeypatch):
    calls = []

    def counted(arrays):
        calls.append(arrays)
        return fetch(arrays)

    monkeypatch.setattr("jaxbn.kernels.fetch", counted)
    return calls


def test_a_step_of_a_search_makes_one_transfer_back(device, asia, fetches, small):
    cache = cache_of(asia, device=device, kernel="vmapped")
    steps = bn.hill_climb(cache).trace[-1].step
    assert steps > 5
    assert 0 < len(fetches) <= steps + 2  # the start's scores, and the result's


def test_a_large_family_is_keyed_on_the_device(device, monkeypatch):
    monkeypatch.setattr(_gpu, "_SHAPES", (SHAPE._replace(table_rows=8192),))
    codes = np.random.default_rng(0).integers(0, 11, (1500, 4))
    data = bn.Dataset(bn.Domain({f"x{j}": range(11) for j in range(4)}), codes)
    engine, family = Engine(device=device, kernel="product"), (0, 0b110)
    counter = counter_for(place_rows(Cases.of(data), engine))
    (batch,) = counter.batches([family])
    assert not batch.observed
    assert count_fault(data, [family], engine) is None


def test_a_request_of_mixed_sizes_takes_few_launches_that_are_half_full(device):
    rng = np.random.default_rng(0)
    data = bn.Dataset(
        bn.Domain({f"x{j:02}": range(3) for j in range(14)}), rng.integers(0, 3, (999, 14))
    )
    rows = place_rows(Cases.of(data), Engine(device=device, kernel="vmapped"))
    counter = GpuCounter(rows, "vmapped", 2**30, grid=5)
    masks = [mask << 1 for mask in range(2**13)]
    dense = [(0, mask) for mask in masks if mask.bit_count() == 5][:90]
    sparse = [(0, mask) for mask in masks if mask.bit_count() == 9][:9]
    batches = [*counter.batches(dense + sparse)]
    assert [key for each in batches for key in each.keys] == dense + sparse
    assert [bool(each.observed) for each in batches] == [False, False, True]
    assert 2 * sum(each.n_rows for each in batches) > sum(x.shape.table_rows for x in batches)
    assert all(each.shape.chunk_rows == each.shape.table_rows for each in batches)


def test_a_read_copies_only_its_rows_of_a_large_page(device, asia, fetches, monkeypatch):
    monkeypatch.setattr(_gpu, "_SHAPES", (SHAPE._replace(families=128),))
    families = [(c, m) for c in range(8) for m in range(12) if not m >> c & 1]
    cache = cache_of(asia, device=device, kernel="vmapped")
    whole = cache.extensions(families)
    picks = [70, 3, 41, 3]
    np.testing.assert_array_equal(cache.extensions([families[i] for i in picks]), whole[picks])
    assert [[len(page) for page in pages] for pages in fetches] == [[128], [32]]


def test_a_prior_networks_exponents_stay_on_the_device(device, asia, fetches, small):
    score = bn.BDe(ess=8, prior="asia", uniform_mix=0.01)
    families = [(c, m) for c in range(8) for m in (0, 0b11, 0b1010000) if not m >> c & 1]
    expected = bn.ScoreCache(asia, score, device="cpu").extensions(families)
    cache = cache_of(asia, score, device=device, kernel="vmapped")
    fetches.clear()
    np.testing.assert_allclose(cache.extensions(families), expected, rtol=1e-11)
    assert len(fetches) == 1


class Doomed:
    """A launch that fails only when it is waited for."""

    size = 0

    def block_until_ready(self):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 GiB")


@pytest.mark.parametrize("kernel", ["in-turn", "vmapped"])
def test_running_out_of_memory_halves_the_batch_and_goes_on(kernel, asia, monkeypatch, small):
    families = [(c, m) for c in range(8) for m in range(12) if not m >> c & 1]
    expected = bn.ScoreCache(asia, bn.BDe(), device="cpu").extensions(families)
    cache = cache_of(asia, device="cpu", kernel=kernel)
    counter = CpuCounter if kernel == "in-turn" else GpuCounter
    prepare, sizes = counter.prepare, []

    def failing(self, batch, reduction):
        sizes.append(batch.shape.families)
        return prepare(self, batch, reduction) if len(sizes) == 1 or sizes[-1] <= 4 else Doomed

    monkeypatch.setattr(counter, "prepare", failing)
    np.testing.assert_allclose(cache.extensions(families), expected, rtol=1e-12)
    assert sorted(set(sizes)) == [4, 8, 16]
    assert sum(len(page.keys) for page in cache._store._pages.values()) == len(families)


def test_an_early_launch_that_runs_out_of_memory_is_made_again(asia, monkeypatch, small):
    cache = cache_of(asia, device="cpu", kernel="vmapped")
    with monkeypatch.context() as patch:
        patch.setattr(GpuCounter, "prepare", lambda *_: Doomed)
        cache.prefetch([(cache, [(0, 0b10)])])
    assert len(cache._store) == 1
    expected = bdeu(asia.select(cache.names), 0, [1])
    assert cache.extensions([(0, 0b10)])[0, 0] == pytest.approx(expected, rel=1e-11)


def test_no_memory_for_one_family_is_a_clear_error(asia, monkeypatch):
    monkeypatch.setattr(GpuCounter, "prepare", lambda *_: Doomed)
    with pytest.raises(TooLargeError, match="even one family"):
        cache_of(asia, device="cpu", kernel="vmapped").family_score("lung")


def test_other_failures_are_not_retried(asia, monkeypatch):
    def broken(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: broken")

    monkeypatch.setattr(CpuCounter, "prepare", broken)
    with pytest.raises(RuntimeError, match="INTERNAL"):
        bn.ScoreCache(asia, device="cpu").family_score("lung")


def test_asking_for_an_absent_gpu_is_an_error(asia, cli):
    if jax.default_backend() == "gpu":
        pytest.skip("there is a GPU")
    with pytest.raises(DeviceError, match="sees none"):
        bn.learn(asia, device="gpu")
    assert cli("doctor", "--device", "gpu").status == 2
