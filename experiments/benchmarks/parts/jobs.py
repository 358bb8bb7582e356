"""The jobs of `revisions.py`, and the process that runs one of them: jobs.py NAME

A job prepares its inputs and returns a function, which does the timed work and returns one number
that describes its result. The process runs it once to compile, and then once for each line of its
input.
"""

import functools
import importlib.util
import json
import logging
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

import numpy as np

import jaxbn as bn

REFERENCE = Path(os.environ.get("JAXBN_REFERENCE_DATA", Path(__file__).parents[4] / "shared"))
SAMPLED = ["insurance", "alarm", "hailfinder", "hepar2", "win95pts", "andes", "pigs"]
REAL = ["nltcs", "baudio", "accidents", "dna"]
CLIMB = ("--score", "bdeu", "--search", "hill-climb")
JOBS = {}


def job(name, *arguments):
    def register(prepare):
        JOBS[name] = functools.partial(prepare, *arguments)
        return prepare

    return register


def table_path(name):
    return (
        REFERENCE / "tables" / (f"{name}.train.data.gz" if name in REAL else f"{name}_10k.csv.gz")
    )


def table(name):
    """A function that gives a new copy of the table, so that no run reuses another's work."""
    data = bn.read_table(table_path(name), no_header=name in REAL)
    data = data.select([name for name in data.variables if len(data.domain.states(name)) > 1])
    return lambda: bn.Dataset(data.domain, data.codes)


def learn(name, search, score=None):
    data, score = table(name), score or ("bic" if name in REAL else "bdeu")
    return lambda: bn.learn(data(), score=score, search=search).log_score


for each in SAMPLED + REAL:
    job(f"default search, {each}", each, "auto")(learn)
for each in SAMPLED:
    job(f"hill climbing, {each}", each, "hill-climb")(learn)
for each in ("tabu", "ges"):
    job(f"{each}, alarm", "alarm", each)(learn)


SEEDS = 2


@job("annealing, alarm", {}, {})
@job("annealing to the same score, alarm", {}, {"gamma": 0.92, "delta": 75})
def annealing(on_the_host, compiled):
    """The result is the mean score over seeds. Compiled annealing may have its own schedule."""
    data, seeds = table("alarm"), iter([1])  # the first run only compiles
    options = compiled if importlib.util.find_spec("jaxbn.kernels._chains") else on_the_host

    def score(seed):
        return bn.search.anneal(bn.ScoreCache(data(), bn.BDe()), seed=seed, **options).log_score

    return lambda: np.mean([score(seed) for seed in range(next(seeds, SEEDS))])


@job("mcmc, 1,000 effective samples, alarm")
def mcmc():
    """The result is a run's effective sample size, and the time is scaled to 1,000 of it.

    It is the geometric mean of two sizes: the log score's, and the median of those of the arcs
    whose probability is between 0.05 and 0.95. Sizes and times are averaged over seeds.
    """
    data, runs = table("alarm"), iter([[{"samples": 20}]])  # the first run only compiles

    def measured(options):
        began = time.perf_counter()
        found = bn.search.mcmc(bn.ScoreCache(data(), bn.BDe()), chains=4, **options)
        seconds, n = time.perf_counter() - began, len(found.dag.variables)
        scores = np.reshape([draw.log_score for draw in found._draws], (-1, 4))
        parents = np.reshape([draw.parents for draw in found._draws], (-1, 4, n, 1))
        arcs = (parents >> np.arange(n) & 1).reshape(-1, 4, n * n).transpose(2, 0, 1)
        of_arcs = [effective_size(arc) for arc in arcs if 0.05 < arc.mean() < 0.95]
        return seconds, np.sqrt(effective_size(scores) * np.median(of_arcs))

    def run():
        seeded = [{"seed": seed, "samples": 500} for seed in range(SEEDS)]
        seconds, size = np.mean([measured(options) for options in next(runs, seeded)], axis=0)
        return {"seconds": seconds * 1000 / size, "result": size}

    return run


def effective_size(draws):
    """Of [sweeps, chains] values, by Geyer's initial monotone sequence, and at most their number.

    The chains share one mean, so a difference between them counts as correlation.
    """
    n = len(draws)
    power = abs(np.fft.rfft(draws - draws.mean(), 2 * n, axis=0)) ** 2
    covariances = np.fft.irfft(power.mean(axis=1))[: n - n % 2]
    pairs = np.minimum.accumulate(covariances.reshape(-1, 2).sum(axis=1) / covariances[0])
    return draws.size / max(1, 2 * pairs[pairs > 0].sum() - 1)


@job("pc, alarm")
def pc():
    data = table("alarm")
    return lambda: len(bn.learn(data(), score="bdeu", search="pc").dag.arcs)


PRIOR_ESS, SMALL_PRIORS = 64, ("alarm", "hailfinder", "win95pts")
CONFIGS = ("figure6", "figure7", "prior_weight")


@functools.cache
def noisy_prior(name):
    return bn.evaluation.noisy_prior(REFERENCE / "networks" / f"{name}.bif", 2)


def score_with_prior(name, score):
    """A function that gives the score with a new copy of the prior, of which nothing is known."""
    stored = pickle.dumps(noisy_prior(name))
    make = bn.scores.Auto if score == "auto" else functools.partial(bn.BDe, ess=PRIOR_ESS)
    return lambda: make(prior=pickle.loads(stored))


def learn_with_prior(name, score, search, data=None):
    data, make = data or table(name), score_with_prior(name, score)

    def run():
        found = bn.learn(data(), score=make(), search=search)
        return {"result": found.log_score, "arcs": found.dag.arcs}

    return run


for each in SMALL_PRIORS:
    for kind in ("bde", "auto"):
        job(f"prior network, default search, {kind}, {each}", each, kind, "auto")(learn_with_prior)


@job("prior network, fill to 3 parents, alarm")
def fill_with_prior():
    data = table("alarm")

    def run():
        prior = bn.load(REFERENCE / "networks" / "alarm_prior.bif")
        cache = bn.ScoreCache(data(), bn.BDe(ess=16, prior=prior))
        cache.fill(3)
        return cache.extensions([(0, 0b110)])[0, 3:].sum()

    return run


def sweep(name):
    """The result is the mean KL of the runs under BDe. An earlier commit may lack heat maps."""
    config = tomllib.loads(
        (Path(__file__).parents[3] / "configs" / f"{name}.toml").read_text("utf-8")
    )
    config["plot"] = [each for each in config["plot"] if each.get("kind") != "heatmap"]
    first = iter([{"repeats": 1, "seed": 1}])  # the first run only compiles

    def run():
        with tempfile.TemporaryDirectory() as folder:
            rows = bn.sweep.run(config | next(first, {}), folder).rows
        return np.mean(
            [row["kl"] for row in rows if row["score"] == "bde" and row["kl"] is not None]
        )

    return run


for each in CONFIGS:
    job(f"prior network, sweep, {each}", each)(sweep)


@job("prior network, divergences")
def divergences():
    """Each figure is the KL under the auto score, as a mean over samples and priors."""
    networks = iter([()])  # nothing here is timed, so nothing need be compiled first

    def mean(gold, rows, eta):
        def kl(seed):
            prior = None if eta is None else bn.evaluation.noisy_prior(gold, eta, seed=seed)
            found = bn.learn(bn.sample(gold, rows, seed=seed), score="auto", prior=prior)
            return bn.evaluation.kl_divergence(gold, found.network)

        return np.mean([kl(seed) for seed in range(10, 13)])

    def run():
        found = {"with": {}, "without": {}}
        for name in next(networks, ("alarm", "child", "hepar2")):
            path = REFERENCE / "networks" / f"{name}.bif"
            gold = bn.load(path) if path.exists() else bn.example(name)
            for rows in (100, 1000):
                without = mean(gold, rows, None)
                for eta in (0, 1, 2, 4):
                    key = f"{name}, {rows}, {eta}"
                    found["with"][key], found["without"][key] = mean(gold, rows, eta), without
        return found | {"result": sum(found["with"].values())}

    return run


@job("prior network, alarm")
def with_prior():
    data, prior = table("alarm"), REFERENCE / "networks" / "alarm_prior.bif"
    return lambda: bn.learn(data(), prior=prior, ess=16, search="hill-climb").log_score


@job("hill climbing, a million rows")
def long_table():
    data = bn.sample("alarm", 1_000_000)
    return lambda: (
        bn.learn(bn.Dataset(data.domain, data.codes), score="bdeu", search="hill-climb").log_score
    )


@job("hill climbing, 40 states")
def many_states():
    """A chain of 30 variables, each of which is its parent plus a little noise."""
    noise = np.random.default_rng(0).binomial(8, 0.5, (100_000, 30))
    noise[:, 0] = np.arange(len(noise))
    domain = bn.Domain({f"x{i:02}": list(map(str, range(40))) for i in range(30)})
    codes = noise.cumsum(axis=1) % 40
    return lambda: bn.learn(bn.Dataset(domain, codes), score="bdeu", search="hill-climb").log_score


@job("exact, 14 variables")
def exact():
    data = table("alarm")
    return lambda: (
        bn.learn(data().select(data().variables[:14]), score="bdeu", search="exact").log_score
    )


@job("structural EM, alarm")
def structural_em():
    data = bn.read_table(REFERENCE / "tables" / "alarm_5k_missing20.csv.gz")
    return lambda: bn.learn(data, score="bdeu", search="hill-climb", em_starts=1).log_score


@job("predict, alarm")
def predict():
    network, data = bn.example("alarm"), bn.sample("alarm", 100_000)
    seen = data.select(data.variables[1::3])
    return lambda: bn.inference.log_likelihood(network, seen)


@job("sample, alarm")
def sample():
    network = bn.example("alarm")
    return lambda: bn.sample(network, 1_000_000).codes.mean()


@job("queries, alarm", "auto", 300)
@job("queries by weighting, alarm", "weighting", 5)
def queries(method, n):
    network, asked = bn.example("alarm"), {"given": {"BP": "LOW", "CVP": "HIGH"}, "method": method}
    return lambda: np.mean([bn.query(network, "HYPOVOLEMIA", **asked).values[0] for _ in range(n)])


@job("impute, alarm")
def impute():
    network = bn.example("alarm")
    data = bn.read_table(REFERENCE / "tables" / "alarm_5k_missing20.csv.gz", domain=network)
    return lambda: bn.inference.impute(network, data).probabilities.mean()


# An earlier commit would read whole numbers as states.
CREDIT_NUMBERS = [
    "Seniority",
    "Time",
    "Age",
    "Expenses",
    "Income",
    "Assets",
    "Debt",
    "Amount",
    "Price",
]


@job("mixed columns with gaps, credit")
def mixed_with_gaps():
    [path] = (REFERENCE / "tables").glob("credit_data*")
    data = bn.read_table(path, numeric=CREDIT_NUMBERS)
    return lambda: bn.log_likelihood(bn.learn(data).network, data)


@job("mixed columns, predict, credit")
def mixed_predict():
    [path] = (REFERENCE / "tables").glob("credit_data*")
    data = bn.read_table(path, numeric=CREDIT_NUMBERS)
    network = bn.learn(data, search="hill-climb").network
    return lambda: bn.predict(network, data, "Income").mean.mean()


@job("hidden Markov model")
def hidden_markov():
    rng = np.random.default_rng(0)
    state = (rng.random((100, 50)) < 0.1).cumsum(axis=1).ravel() % 2
    table = {f"x{i}": rng.normal(state * (i + 1.0)) for i in range(3)}
    table["id"] = np.arange(5000) // 50
    return lambda: bn.learn(table, subject="id", hidden={"h": 2}).log_score


@job("particle filter")
def particles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 50)).cumsum(axis=1).ravel()
    table = {"id": np.arange(2000) // 50, "x": x, "y": x + rng.normal(size=2000) > 0}
    network = bn.learn(table, subject="id").network
    table["x"] = np.where(rng.random(2000) < 0.3, np.nan, x)
    return lambda: bn.temporal.smooth(network, table, method="particles")["x_sd"].mean()


@job("fill to 4 parents, alarm")
def fill():
    data = table("alarm")

    # A fill by families compiles the same for any size, so its first run can be short.
    sizes = iter([4 if importlib.util.find_spec("jaxbn.kernels._chains") else 2])

    def run():
        cache = bn.ScoreCache(data(), bn.BDe(), max_parents=4)
        cache.fill(next(sizes, 4))
        return cache.log_score(bn.example("alarm").dag)

    return run


@job("200 replicates of hill climbing, alarm", "hill-climb")
@job("200 replicates of the default search, alarm", "auto")
def bootstrap(search):
    """The result is the squared error of the strengths against the true network's links."""
    data, true = table("alarm"), set(map(frozenset, bn.example("alarm").dag.arcs))
    # The first run only compiles, for which one batch of short searches is enough.
    runs = iter([{"replicates": 100} | ({"rounds": 1} if search == "auto" else {})])

    def run():
        found = bn.trust.bootstrap(
            data(), score="bdeu", search=search, **next(runs, {"replicates": 200})
        )
        presence = {frozenset(arc[:2]): arc.presence for arc in found.strengths}
        return sum((presence.get(link, 0) - (link in true)) ** 2 for link in true | {*presence})

    return run


def command(*arguments):
    def run():
        subprocess.run([sys.executable, "-m", "jaxbn", *arguments], check=True, capture_output=True)
        return 0

    return run


job("command: --help", "--help")(command)
job("command: query", "query", "alarm", "HYPOVOLEMIA", "--given", "BP=LOW")(command)
job("command: learn", "learn", str(table_path("alarm")), *CLIMB)(command)


@job("command: learn, as a multiple of bnlearn's Rscript")
def beside_rscript():
    """The two take turns. The result is jaxbn's time over R's, or nan without R and bnlearn."""
    path = str(table_path("alarm"))
    ours = command("learn", path, *CLIMB)
    script = (
        'bnlearn::hc(read.csv(commandArgs(TRUE), colClasses = "factor"), score = "bde", iss = 1)'
    )

    def run():
        seconds, began = timed(ours)["seconds"], time.perf_counter()
        try:
            subprocess.run(["Rscript", "-e", script, path], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            return {"seconds": seconds, "result": float("nan")}
        return {"seconds": seconds, "result": seconds / (time.perf_counter() - began)}

    return run


@job("first default search in a process, alarm")
def first_search():
    """The time comes from inside a new process, and leaves out its imports and its reading."""
    script = (
        "import sys, time, jax.numpy, jaxbn as bn"
        "\nlearn, data = bn.learn, bn.read_table(sys.argv[1])"
        "\nbegan = time.perf_counter(); found = learn(data, score='bdeu')"
        "\nprint(time.perf_counter() - began, found.log_score)"
    )

    def run():
        printed = subprocess.check_output([sys.executable, "-c", script, table_path("alarm")])
        return dict(zip(("seconds", "result"), map(float, printed.split()), strict=True))

    return run


def timed(run):
    began, busy = time.perf_counter(), time.thread_time()
    result = run()
    seconds, busy = time.perf_counter() - began, time.thread_time() - busy
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    measured = {"seconds": seconds, "share": busy / seconds, "mebibytes": kibibytes / 1024}
    return measured | (result if isinstance(result, dict) else {"result": float(result)})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    work = JOBS[sys.argv[1]]()
    print(json.dumps(timed(work)), flush=True)
    for _ in sys.stdin:
        print(json.dumps(timed(work)), flush=True)
