"""Run one Python tool on one table: worker.py TOOL FOLDER SEARCH SCORE [OPTIONS AS JSON]

For each line on its input, a worker prepares a run, prints "@" and the tool's version, runs, and
prints "@" and the seconds and arcs as JSON. `worker.R` does the same for bnlearn.
"""

import json
import os
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np


def read_states(folder):
    lines = (folder / "states.tsv").read_text(encoding="utf-8").splitlines()
    return {name: states for name, *states in (line.split("\t") for line in lines)}


def read_codes(folder, states):
    return np.fromfile(folder / "codes.bin", np.int8).reshape(len(states), -1).T


def prepare_jaxbn(folder, states, search, score, options):
    import jaxbn as bn

    data = bn.Dataset(bn.Domain(states), read_codes(folder, states))
    if "prior" in options:
        options = options | {"prior": bn.load(options["prior"])}
    settings = {"search": search, "score": score, "device": "cpu", "progress": False}
    return lambda: bn.learn(data, **settings, **options).dag.arcs


def prepare_pyagrum(folder, states, search, score, options):
    import pyagrum

    learner = pyagrum.BNLearner(str(folder / "codes.csv"))
    learner.useGreedyHillClimbing()
    learner.useNoPrior()  # its BDeu score has N' = 1 built in, and a prior would add to that
    if score == "bic":
        learner.useScoreBIC()
    else:
        learner.useScoreBDeu()
    learner.setNumberOfThreads(cores())
    name = learner.nameFromId
    return lambda: [(name(parent), name(child)) for parent, child in learner.learnDAG().arcs()]


def prepare_pgmpy(folder, states, search, score, options):
    import pandas
    from pgmpy.causal_discovery import HillClimbSearch
    from pgmpy.structure_score import BIC, BDeu

    frame = pandas.DataFrame(read_codes(folder, states), columns=list(states)).astype("category")

    def run():
        scorer = BIC(frame) if score == "bic" else BDeu(frame, equivalent_sample_size=1)
        climb = HillClimbSearch(scorer, tabu_length=0, return_type="dag", show_progress=False)
        return list(climb.fit(frame).causal_graph_.edges())

    return run


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def version(tool):
    if tool != "jaxbn":
        return metadata.version(tool)
    return f"{sys.modules['jaxbn'].__version__} (JAX {metadata.version('jax')})"


def main(tool, folder, search, score, options="{}"):
    prepare = {"jaxbn": prepare_jaxbn, "pyagrum": prepare_pyagrum, "pgmpy": prepare_pgmpy}[tool]
    states = read_states(Path(folder))
    position = {name: i for i, name in enumerate(states)}
    while sys.stdin.readline():
        run = prepare(Path(folder), states, search, score, json.loads(options))
        print("@" + version(tool), flush=True)
        began = time.perf_counter()
        arcs = run()
        seconds = time.perf_counter() - began
        arcs = [(position[parent], position[child]) for parent, child in arcs]
        print("@" + json.dumps({"seconds": seconds, "arcs": arcs}), flush=True)
        del run


if __name__ == "__main__":
    main(*sys.argv[1:])
