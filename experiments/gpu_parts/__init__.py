"""The parts of `experiments/gpu.py`."""
